//! Masks a message word by word, by where each word comes from. That needs no list of the secrets, and so also catches
//! what has been computed from one.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, BuildError};
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::mask::{extended, mask_ranges, word_with, words_around};
use super::{
    MASK, SEPARATORS, SHORTEST_PASSWORD, SHORTEST_SECRET, STATUS_WORDS, WeakPasswords, embedded, random_words,
};
use crate::{base64_runs, escape, json};

/// The longest word that is looked for where a chart may have joined it to a secret.
const LONGEST_JOINED: usize = 16;

/// A word ends at a space, a quote, a bracket or an escaped line break, and before the signs that end a clause.
static WORD: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\\[nrt]|(?:[^\s"'`()<>\\]|\\[^nrt"])*[^\s"'`()<>\\.,:;]"#).ok());
static MASKS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\*\*\*( \*\*\*)+").ok());

/// The runs of letters and digits in a text.
pub fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric()).filter(|run| !run.is_empty())
}

/// The [`runs`] of some texts, in any case.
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
        for text in texts {
            self.0.extend(runs(text.as_ref()).chain(signed_runs(text.as_ref())).map(str::to_lowercase));
        }
    }

    /// Whether this run is one of them.
    pub fn has(&self, run: &str) -> bool {
        self.0.contains(&run.to_lowercase())
    }

    /// Whether a word cannot have been put together from them. A small number is taken for a line or a count.
    pub fn lack(&self, word: &str) -> bool {
        let is_small_number = |run: &str| run.len() < SHORTEST_SECRET && run.chars().all(|it| it.is_ascii_digit());
        runs(word).chain(signed_runs(word)).any(|run| !is_small_number(run) && !self.has(run))
    }

    /// What these texts have that has not been put together from these words.
    pub fn private_in<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> PrivateWords {
        let parts = texts.into_iter().flat_map(str::lines).flat_map(|line| self.foreign_parts(line));
        let parts = parts.filter(|part| part.len() >= SHORTEST_SECRET);
        let foreign = parts.flat_map(|part| [part.to_owned(), escape::for_go(part)]).collect();
        PrivateWords { foreign, weak: WeakPasswords::default() }
    }

    /// The message without what these words lack and what looks like a password, by its place or by its form.
    pub fn mask_likely_passwords(&self, message: &str) -> String {
        self.private_in(embedded(message).into_iter().chain(random_words(message))).mask(message)
    }

    /// Each series of words that these lack, and each of its words and runs, since a message may quote any of them.
    fn foreign_parts<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let words = WORD.iter().flat_map(|pattern| pattern.find_iter(line));
        let words: Vec<_> = words.map(|word| (word, self.lack(word.as_str()))).collect();
        let mut parts = Vec::new();
        for series in words.chunk_by(|(_, one), (_, other)| one == other) {
            let (Some((first, true)), Some((last, _))) = (series.first(), series.last()) else { continue };
            parts.push(&line[first.start()..last.end()]);
            for word in series.iter().map(|(word, _)| word.as_str()) {
                let foreign = runs(word).chain(signed_runs(word)).filter(|run| !self.has(run));
                parts.extend(foreign.flat_map(|run| self.unjoined(run).chain([run])).chain([word]));
                parts.extend(word.split(|it| SEPARATORS.contains(it)).filter(|piece| self.lack(piece)));
            }
        }
        parts
    }

    /// What is left of a run without one of these words at its start or its end, such as the option in `-pletmein`.
    fn unjoined<'a>(&self, run: &'a str) -> impl Iterator<Item = &'a str> {
        let lengths = (1..run.len().div_ceil(2)).take(LONGEST_JOINED);
        let starts = lengths.clone().filter_map(|length| run.split_at_checked(length));
        let ends = lengths.filter_map(|length| run.split_at_checked(run.len() - length)).map(|(rest, end)| (end, rest));
        starts.chain(ends).filter(|(joined, rest)| self.has(joined) && !self.has(rest)).map(|(_, rest)| rest)
    }
}

/// Words and phrases that a message must not quote.
#[derive(Default)]
pub struct PrivateWords {
    /// Those that no public text has.
    foreign: HashSet<String>,
    /// Those that are spelt like public words.
    pub weak: WeakPasswords,
}

impl PrivateWords {
    /// A search for the foreign ones that suits long texts.
    pub(super) fn automaton(&self) -> Result<AhoCorasick, BuildError> {
        AhoCorasick::new(&self.foreign)
    }

    /// Whether the message quotes any of them.
    pub fn occur_in(&self, message: &str) -> bool {
        self.places(message).next().is_some()
    }

    /// The message without them, even in base64.
    pub fn mask(&self, message: &str) -> String {
        let message = &base64_runs::replace(message, |_, inner| self.occur_in(inner).then(|| MASK.into()));
        // A star beside the mask would be a password's.
        mask_ranges(message, self.places(message).map(|place| extended(message, &place, |it| it == '*')).collect())
    }

    fn places<'a>(&'a self, message: &'a str) -> impl Iterator<Item = Range<usize>> {
        let found = self.foreign.iter().flat_map(|part| message.match_indices(part));
        let is_digit = |it: char| it.is_ascii_digit();
        // A short number stands in many a longer one by chance.
        let is_in_number = move |place: &Range<usize>| {
            let is_short_number = place.len() < SHORTEST_PASSWORD && message[place.clone()].chars().all(is_digit);
            is_short_number
                && (message[..place.start].ends_with(is_digit) || message[place.end..].starts_with(is_digit))
        };
        let is_in_status_word = |place: &Range<usize>| {
            let word = words_around(message, place);
            word.len() > place.len() && runs(STATUS_WORDS).any(|status| status == word)
        };
        let places = found.map(|(start, part)| start..start + part.len());
        let is_chance = move |place: &Range<usize>| {
            is_in_number(place) || is_in_status_word(place) || self.weak.is_word_of_a_name(message, place)
        };
        // The rest of an ordinary word would tell which few letters are missing.
        let widened =
            |place: Range<usize>| if place.len() < SHORTEST_PASSWORD { word_with(message, &place) } else { place };
        places.filter(move |place| !is_chance(place)).map(widened).chain(self.weak.places(message))
    }
}

/// Those with the signs that make a password of ordinary words, as in `Admin@123`.
fn signed_runs(text: &str) -> impl Iterator<Item = &str> {
    let is_sign = |it: char| "!#$%&+?@^~".contains(it);
    let pieces = text.split(move |it: char| !it.is_alphanumeric() && !is_sign(it));
    // A chart joins an image's tag and digest so.
    pieces
        .filter(|piece| !piece.ends_with("@sha256"))
        .filter(move |piece| piece.contains(is_sign) && piece.contains(char::is_alphanumeric))
}

/// The message with one mask for each series of private words.
pub fn mask_words(message: &str, is_private: impl Fn(&str) -> bool) -> String {
    let shown = |found: &Captures| {
        let word = &found[0];
        let is_escape = word.len() == 2 && word.starts_with('\\');
        if !is_escape && is_private(word) { MASK.into() } else { word.to_owned() }
    };
    let Some((word, masks)) = WORD.as_ref().zip(MASKS.as_ref()) else { return MASK.into() };
    masks.replace_all(&word.replace_all(message, shown), MASK).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_loses_each_word_that_is_not_public() {
        let public = Words::of([&json!("is weak: x.yaml, Admin, bad anchor or value too long, dial pg://app@db")]);
        for (message, expected) in [
            ("wild horse nine is WEAK", "*** is WEAK"),
            ("x.yaml:12: bad anchor 'Admin@123', or 4821.", "x.yaml:12: bad anchor '***', or ***."),
            (r#"value: "first\nsecond\"пароль\"": too long"#, r#"value: "***\n***\"***\"": too long"#),
            ("dial pg://app:horse@db: or app@db", "dial ***: or app@db"),
        ] {
            assert_eq!(mask_words(message, |word| public.lack(word)), expected);
        }
    }

    #[test]
    fn a_message_loses_what_it_quotes() {
        let public = Words::of([&json!("mysql -p --user app --password, pg://db, Admin, the is v1.15.1 sha256:0d1e")]);
        for (text, message, expected) in [
            ("Zq7vK2mXw9Lp", "+ mysql -pZq7vK2mXw9Lp", "+ mysql -p***"),
            ("mysql -pZq7vK2mXw9Lp", "db refuses Zq7vK2mXw9Lp", "db refuses ***"),
            ("letmeinapp", "db refuses letmein", "db refuses ***"),
            ("pg://app:Zq7vK2mXw9Lp@db", "db refuses Zq7vK2mXw9Lp", "db refuses ***"),
            ("mysql --user app --password 'wild horse nine'", "bad \"wild horse nine\"", "bad \"***\""),
            ("pg://app:Пароль№1@db", "db refuses Пароль№1", "db refuses ***"),
            ("pg://app:#$aB3xY9!%&*@db", "db refuses #$aB3xY9!%&*", "db refuses ***"),
            ("a\npassword letmein", "letmein is weak", "*** is weak"),
            ("Admin@123", "Admin has Admin@123", "Admin has ***"),
            ("mysql --user app --password letmein", "letmein is weak", "*** is weak"),
            ("app:v1.15.1@sha256:0d1e", "no app:v1.15.1@sha256:0d1e", "no app:v1.15.1@sha256:0d1e"),
            ("app:Zq7vK2mXw9Lp", "> Basic YXBwOlpxN3ZLMm1YdzlMcA==", "> Basic ***"),
            ("blue whale sing", "using bluetooth, -pblue", "*** ***, -p***"),
            ("read", "read is not ready", "*** is not ready"),
            ("4821", "pin 4821 lags 37.048219", "pin *** lags 37.048219"),
            ("app-db", "app-db is invalid", "app-db is invalid"),
        ] {
            assert_eq!(public.private_in([text]).mask(message), expected);
        }
    }
}
