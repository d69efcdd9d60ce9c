//! Masks what an error of Helm or of the API server quotes.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;
use shturval_util::json;
use shturval_util::secrets::{MASK, SHORTEST_SECRET, Words, runs};

use super::plain;

/// A field and its value as the API server quotes them, or else any word.
static PARTS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?:([^\s"]+)(: \w+ ))?value: "((?:[^"\\]|\\.)*)"|[^\s"'`()<>]+"#).ok());
/// Where in a chart Helm has failed.
static PLACE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"templates/[^\s:]+(:\d+)*|line \d+").ok());

/// Adds what may be a secret in a tree that nothing vouches for. A message is unreadable without its other keys, and
/// without constants such as `IfNotPresent`.
pub fn add_doubtful(words: &mut Words, tree: &Value) {
    let is_constant = |text: &str| text.starts_with(char::is_uppercase) && text.chars().all(char::is_alphabetic);
    let is_harmless = |text: &str| plain::is_plain("", text) || (is_constant(text) && plain::is_wording(text));
    words.add(json::keys(tree).into_iter().filter(|key| !plain::is_key(key)));
    words.add(json::scalars(tree).into_iter().filter(|text| !is_harmless(text)));
}

/// What a message may quote.
pub struct Sources<'a> {
    /// Those of the real inputs.
    pub real: Words,
    /// Those of their public forms.
    pub public: Words,
    /// Whether it may have what `lookup` has found, or what a template has computed.
    pub is_open: bool,
    /// The object that has been sent, and its public form. Each is null if there is none.
    pub sent: [&'a Value; 2],
}

impl Sources<'_> {
    /// The message with a mask for each word that may be part of a secret.
    pub fn mask(&self, message: &str) -> String {
        let word = |word: &str| if self.may_show_word(word) { word.to_owned() } else { MASK.into() };
        let shown = |found: &Captures| {
            let Some(value) = found.get(3).map(|value| value.as_str()) else { return word(&found[0]) };
            let [field, fault] = [1, 2].map(|group| found.get(group).map_or("", |part| part.as_str()));
            format!("{}{fault}value: \"{}\"", word(field), if self.may_show_value(field, value) { value } else { MASK })
        };
        PARTS.as_ref().map_or(MASK.into(), |pattern| pattern.replace_all(message, shown).into_owned())
    }

    /// Anybody can have a secret of the sent object refused, so its being among their guesses must not show it.
    fn may_show_value(&self, field: &str, value: &str) -> bool {
        let [mut real, mut public] = self.sent;
        for step in field.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let inner =
                |tree: &'_ Value| step.parse().map_or(tree.get(step).is_some(), |at: usize| tree.get(at).is_some());
            if !inner(real) {
                break;
            }
            [real, public] = [real, public].map(|tree| step.parse().map_or(&tree[step], |at: usize| &tree[at]));
        }
        let is_field_public = !public.is_null() && real == public;
        (is_field_public && self.is_public(&value.replace("\\n", " ")))
            || (plain::is_plain(field, value) && self.may_show_word(value))
    }

    /// What the files have is shown without a search, whose masks would confirm a guess.
    fn may_show_word(&self, word: &str) -> bool {
        let private = runs(word).filter(|run| self.real.has(run) && !self.public.has(run));
        let is_private = private.map(str::len).sum::<usize>() >= SHORTEST_SECRET;
        let may_be_computed = self.is_open && !plain::is_key(word);
        self.is_public(word) || !(is_private || may_be_computed)
    }

    fn is_public(&self, text: &str) -> bool {
        runs(text).all(|run| self.public.has(run))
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
        let public = json!({"host": "My_Host!", "word": "other", "guess": "correct-horse"});
        let real = json!({"host": "My_Host!", "word": "correct-horse", "signs": "aB3$kL9#mN2!x", "old": "fine-pony"});
        for (message, is_open, expected) in [
            ("old: is immutable, was fine-pony or aB3$kL9#mN2!x", false, "old: is immutable, was *** or ***"),
            ("[host: Invalid value: \"My_Host!\": not '[a-z0-9]+'", false, ""),
            ("word: Invalid value: \"correct-horse\": too long", false, "word: Invalid value: \"***\": too long"),
            ("old: Invalid value: \"pony\"", false, "old: Invalid value: \"***\""),
            ("all.yaml:3: unknown anchor 'Sm7pKx2Lw9Qe'", true, "all.yaml:3: unknown anchor '***'"),
        ] {
            let sent = [&real, &public];
            let shown = Sources { real: Words::of([&real]), public: Words::of([&public]), is_open, sent }.mask(message);
            assert_eq!(shown, if expected.is_empty() { message } else { expected });
        }
    }
}
