//! The made-up words that a chart gets in the place of secrets, when it is rendered for everybody's eyes.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::MASK;
use crate::json;

/// How each begins. With its number it is valid base64, and no YAML parser takes it for anything but a string.
const PREFIX: &str = "masked0";

static WORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&format!(r"(?i){PREFIX}\d{{9}}")).ok());

/// The one with this number.
pub fn word(number: usize) -> String {
    format!("{PREFIX}{number:09}")
}

/// Those that a tree has.
pub fn all_in(tree: &Value) -> Vec<String> {
    let texts = json::scalars(tree);
    let found = texts.iter().flat_map(|text| WORD.iter().flat_map(|pattern| pattern.find_iter(text)));
    found.map(|word| word.as_str().into()).collect()
}

/// Whether a tree has one, so that no verdict on it says anything about the real one.
pub fn are_in(tree: &Value) -> bool {
    !all_in(tree).is_empty()
}

/// The text with a mask for each.
pub fn mask(text: &str) -> String {
    WORD.as_ref().map_or(text.into(), |pattern| pattern.replace_all(text, MASK).into_owned())
}
