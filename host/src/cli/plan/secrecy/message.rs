//! Masks what an error of Helm or of the API server quotes.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;
use shturval_util::json;
use shturval_util::secrets::{MASK, SHORTEST_SECRET};

use super::plain::{self, runs};

/// The value of a field as the API server quotes it, or else any word.
static PARTS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(value: ")((?:[^"\\]|\\.)*)"|[^\s"'`()<>]+"#).ok());
/// Where in a chart Helm has failed.
static PLACE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"templates/[^\s:]+(:\d+)*").ok());

/// The runs of letters and digits in the keys and texts of some trees.
#[derive(Default)]
pub struct Words(HashSet<String>);

impl Words {
    pub fn of<'a>(trees: impl IntoIterator<Item = &'a Value>) -> Self {
        let texts = trees.into_iter().flat_map(|tree| json::keys(tree).into_iter().chain(json::scalars(tree)));
        let mut words = Self::default();
        words.add(texts);
        words
    }

    /// Adds what may be a secret in a tree that nothing vouches for. A message is unreadable without its other keys, and
    /// without constants such as `IfNotPresent`.
    pub fn add_doubtful(&mut self, tree: &Value) {
        let is_constant = |text: &str| text.starts_with(char::is_uppercase) && text.chars().all(char::is_alphabetic);
        let is_harmless = |text: &str| plain::is_plain(text) || (is_constant(text) && plain::is_wording(text));
        self.add(json::keys(tree).into_iter().filter(|key| !plain::is_wording(key)));
        self.add(json::scalars(tree).into_iter().filter(|text| !is_harmless(text)));
    }

    fn add(&mut self, texts: impl Iterator<Item = String>) {
        texts.for_each(|text| self.0.extend(runs(&text).map(String::from)));
    }
}

/// What a message may quote.
pub struct Sources {
    /// Those of the real inputs.
    pub real: Words,
    /// Those of their public forms.
    pub public: Words,
    /// Whether it may have what `lookup` has found, or what a template has computed.
    pub is_open: bool,
    /// Whether the object that has been sent has nothing to hide.
    pub is_sent_public: bool,
}

impl Sources {
    /// The message with a mask for each word that may be part of a secret.
    pub fn mask(&self, message: &str) -> String {
        let shown = |found: &Captures| match found.get(1).zip(found.get(2)) {
            Some((opening, value)) if !self.may_show_value(value.as_str()) => format!("{}{MASK}\"", opening.as_str()),
            None if !self.may_show_word(&found[0]) => MASK.into(),
            _ => found[0].to_owned(),
        };
        PARTS.as_ref().map_or(MASK.into(), |pattern| pattern.replace_all(message, shown).into_owned())
    }

    /// Anybody can have a secret of the sent object refused, so its being among their guesses must not show it.
    fn may_show_value(&self, value: &str) -> bool {
        (self.is_sent_public && self.is_public(&value.replace("\\n", " ")))
            || (plain::is_plain(value) && self.may_show_word(value))
    }

    /// What the files have is shown without a search, whose masks would confirm a guess.
    fn may_show_word(&self, word: &str) -> bool {
        let is_private =
            |run: &str| run.len() >= SHORTEST_SECRET && self.real.0.contains(run) && !self.public.0.contains(run);
        let may_be_computed = self.is_open && !plain::is_wording(word);
        self.is_public(word) || !(runs(word).any(is_private) || may_be_computed)
    }

    fn is_public(&self, text: &str) -> bool {
        runs(text).all(|run| self.public.0.contains(run))
    }
}

/// Whether two errors of Helm's are about the same places of a chart.
pub fn have_same_cause(one: &str, other: &str) -> bool {
    let places = |error| PLACE.iter().flat_map(move |pattern| pattern.find_iter(error)).map(|place| place.as_str());
    places(one).eq(places(other))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_keeps_its_wording_and_what_the_files_have() {
        let (public, real) = (json!({"host": "My_Host!", "word": "other"}), json!({"word": "correct-horse"}));
        for (message, [is_open, is_sent_public], expected) in [
            ("word: is immutable, was correct-horse", [false, true], "word: is immutable, was ***"),
            ("host: Invalid value: \"My_Host!\": not '[a-z0-9]+'", [false, true], ""),
            ("host: Invalid value: \"My_Host!\": not valid", [false, false], "host: Invalid value: \"***\": not valid"),
            ("word: Invalid value: \"horse\"", [false, false], "word: Invalid value: \"***\""),
            ("all.yaml:3: unknown anchor 'Sm7pKx2Lw9Qe'", [true, false], "all.yaml:3: unknown anchor '***'"),
        ] {
            let (real, public) = (Words::of([&real]), Words::of([&public]));
            let shown = Sources { real, public, is_open, is_sent_public }.mask(message);
            assert_eq!(shown, if expected.is_empty() { message } else { expected });
        }
    }
}
