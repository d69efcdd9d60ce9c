//! Finds what is left of a discarded password once its copies have been replaced.
//!
//! Whatever still differs between two renderings is either random by itself, like the token of another Secret, or
//! derived from that password in a way that cannot be repeated here. Templates have few functions for the latter, and
//! each of them shows. A sign counts only if both renderings have it, since random text may have one by chance.

use std::collections::HashSet;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex_lite::Regex;
use serde_json::Value;
use shturval_util::json;

use super::copies::{MAX_ENCODINGS, replace_base64};
use super::{CERTIFICATE, PEM, Sources};

/// The template functions whose result looks like random text.
const OPAQUE_FUNCTIONS: [&str; 4] = ["derivePassword", "encryptAES", "adler32sum", "b32enc"];
/// So many letters and digits in a row are a part of a password.
const PART: usize = 4;
/// A word that decodes to so few bytes may be no base64 at all, and is looked at as it stands too.
const DECODES_BY_CHANCE: usize = 16;

/// A PEM block, a bcrypt hash or a UUID.
static WELL_KNOWN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN .*?-----END |\$2a\$10\$.{53}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").ok()
});
/// A word that has a digest in it, or is the start of one.
static DIGEST: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("^[0-9a-f]{6,}$|[0-9a-f]{16}").ok());

/// What the discarded passwords of one rendering can be told by.
#[derive(Default)]
pub(super) struct Discarded {
    parts: HashSet<Vec<u8>>,
    has_private_key: bool,
}

impl Discarded {
    pub fn add(&mut self, password: &[u8]) {
        if password.starts_with(PEM.as_bytes()) {
            self.has_private_key = true;
            return;
        }
        let text = str::from_utf8(password).map_or_else(|_| BASE64_STANDARD.encode(password), String::from);
        for spelling in [decoded(&text, MAX_ENCODINGS), text] {
            self.parts.extend(words(&spelling).concat().as_bytes().windows(PART).map(Vec::from));
        }
    }

    fn shows_in(&self, words: &[String]) -> bool {
        words.concat().as_bytes().windows(PART).any(|part| self.parts.contains(part))
    }
}

/// The first field of an object that may be derived from a discarded password. `twin` is its second rendering.
pub(super) fn find(object: &Value, twin: &Value, discarded: &[Discarded; 2], sources: &Sources) -> Option<String> {
    let is_trace = |pointer: &str, texts: [String; 2]| {
        let [one, other] = texts.each_ref().map(|text| words(text));
        let made_up = [without(&one, &other), without(&other, &one)];
        let has_part = discarded.iter().zip(&made_up).all(|(passwords, words)| passwords.shows_in(words));
        let is_opaque = made_up.iter().all(|words| !words.is_empty())
            && OPAQUE_FUNCTIONS.iter().any(|function| sources.mention(function));
        let certifies_key = discarded[0].has_private_key && texts[0].contains(CERTIFICATE);
        // A checksum there only has to change when its source does.
        let is_metadata = pointer.contains("/metadata/");
        has_part || certifies_key || (!is_metadata && (is_opaque || are_digests(&made_up)))
    };
    let mut pending = vec![(String::new(), object, twin)];
    while let Some((pointer, one, other)) = pending.pop() {
        match (one, other) {
            _ if one == other => {}
            (Value::Object(one), Value::Object(other)) if one.keys().eq(other.keys()) => {
                let fields = one.iter().zip(other.values());
                pending.extend(fields.map(|((key, one), other)| (json::child(&pointer, key), one, other)));
            }
            (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
                let items = one.iter().zip(other).enumerate();
                pending.extend(items.map(|(index, (one, other))| (format!("{pointer}/{index}"), one, other)));
            }
            _ if is_trace(&pointer, [one, other].map(text_of)) => return Some(pointer),
            _ => {}
        }
    }
    None
}

/// Digits alone are more likely the time of day.
fn are_digests(made_up: &[Vec<String>; 2]) -> bool {
    let is_digest = |word: &&String| DIGEST.as_ref().is_some_and(|digest| digest.is_match(word));
    let [one, other] = made_up.each_ref().map(|words| words.iter().filter(is_digest).cloned().collect::<String>());
    !one.is_empty() && !other.is_empty() && (one + &other).contains(char::is_alphabetic)
}

fn text_of(value: &Value) -> String {
    decoded(&value.as_str().map_or_else(|| value.to_string(), String::from), MAX_ENCODINGS)
}

fn decoded(text: &str, depth: usize) -> String {
    let decode = |inner: &str| {
        let word = if inner.len() <= DECODES_BY_CHANCE { BASE64_STANDARD.encode(inner) } else { String::new() };
        Some(format!("{} {word}", decoded(inner, depth.checked_sub(1)?)))
    };
    replace_base64(text, decode).into_owned()
}

/// In lower case, and without those of what is well known.
fn words(text: &str) -> Vec<String> {
    let text = WELL_KNOWN.as_ref().map_or(text.into(), |well_known| well_known.replace_all(text, " "));
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn without(words: &[String], others: &[String]) -> Vec<String> {
    let others: HashSet<_> = others.iter().collect();
    words.iter().filter(|word| !others.contains(word)).cloned().collect()
}
