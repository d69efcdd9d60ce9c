//! Masks a message word by word, by where each word comes from. That needs no list of the secrets, and so also catches
//! what has been computed from one.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::{MASK, SHORTEST_SECRET};
use crate::json;

/// A word ends at a space, a quote, a bracket or an escaped line break, and before the signs that end a clause.
static WORD: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\\[nrt]|(?:[^\s"'`()<>\\]|\\[^nrt"])*[^\s"'`()<>\\.,:;]"#).ok());
static MASKS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\*\*\*( \*\*\*)+").ok());

/// The runs of letters and digits in a text.
pub fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric()).filter(|run| !run.is_empty())
}

/// The [`runs`] of some texts.
#[derive(Default)]
pub struct Words(HashSet<String>);

impl Words {
    /// Those of the keys and texts in these trees.
    pub fn of<'a>(trees: impl IntoIterator<Item = &'a Value>) -> Self {
        let texts = trees.into_iter().flat_map(|tree| json::keys(tree).into_iter().chain(json::scalars(tree)));
        let mut words = Self::default();
        words.add(texts);
        words
    }

    /// Adds those of these texts.
    pub fn add(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        texts.into_iter().for_each(|text| self.0.extend(runs(text.as_ref()).map(String::from)));
    }

    /// Whether this run is one of them.
    pub fn has(&self, run: &str) -> bool {
        self.0.contains(run)
    }
}

/// The message without the words that have a private run. A small number is taken for a line or a count.
pub fn mask_words(message: &str, is_private: impl Fn(&str) -> bool) -> String {
    let is_small_number = |run: &str| run.len() < SHORTEST_SECRET && run.chars().all(|it| it.is_ascii_digit());
    let shown = |found: &Captures| {
        let word = &found[0];
        let is_escape = word.len() == 2 && word.starts_with('\\');
        let is_masked = !is_escape && runs(word).any(|run| !is_small_number(run) && is_private(run));
        if is_masked { MASK.into() } else { word.to_owned() }
    };
    let Some((word, masks)) = WORD.as_ref().zip(MASKS.as_ref()) else { return MASK.into() };
    masks.replace_all(&word.replace_all(message, shown), MASK).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_loses_each_word_with_a_private_run() {
        let private = Words::of([&json!(["wild horse nine", "aB3$kL9#", "first\nsecond", "12", "4821", "пароль"])]);
        for (message, expected) in [
            ("wild horse nine is weak", "*** is weak"),
            ("x.yaml:12: bad anchor 'aB3$kL9#', or 4821.", "x.yaml:12: bad anchor '***', or ***."),
            (r#"value: "first\nsecond\"пароль\"": too long"#, r#"value: "***\n***\"***\"": too long"#),
            ("dial pg://app:horse@db: refused", "dial ***: refused"),
        ] {
            assert_eq!(mask_words(message, |run| private.has(run)), expected);
        }
    }
}
