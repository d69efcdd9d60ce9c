//! A key whose content is made up only in part, such as a connection string or a file.

use std::collections::HashSet;

use shturval_util::base64_runs;

/// Two random texts hardly have so many bytes in a row in common.
const BEYOND_CHANCE: usize = 5;

/// Two renderings of a key. The chart has not made up the words that they have in common.
pub(super) struct FixedText<'a> {
    renderings: [&'a [u8]; 2],
    common: HashSet<&'a [u8]>,
}

impl<'a> FixedText<'a> {
    pub fn of(one: &'a [u8], other: &'a [u8]) -> Self {
        let others: HashSet<_> = words(other).collect();
        Self { renderings: [one, other], common: words(one).filter(|word| others.contains(word)).collect() }
    }

    /// The other words of some content.
    pub fn made_up<'b>(&self, content: &'b [u8]) -> Vec<&'b [u8]> {
        words(content).filter(|word| !self.common.contains(word)).collect()
    }

    /// Whether some content differs from the renderings only in what is made up.
    pub fn fits(&self, content: &[u8]) -> bool {
        let [one, other] = self.renderings;
        let outlines = [one, content].map(|it| self.outline(it));
        // A password that has gaps of its own is known by its length instead.
        let is_aligned = || {
            let [of_one, of_other, own] = [one, other, content].map(|it| it.windows(BEYOND_CHANCE));
            let is_fixed_alike = of_one.zip(of_other).zip(own).all(|((one, other), own)| one != other || one == own);
            let [expected, found] = [one, content].map(|it| words(it).filter(|word| self.common.contains(word)));
            one.len() == content.len() && is_fixed_alike && expected.eq(found)
        };
        let decoded = [one, other, content].map(|it| base64_runs::decoded(&String::from_utf8_lossy(it)));
        let has_same_words = self.common.is_empty() || outlines[0] == outlines[1] || is_aligned();
        has_same_words && has_same_ends(decoded.each_ref().map(String::as_str))
    }

    /// The gaps and the words, with None for each word that is made up.
    fn outline<'b>(&self, content: &'b [u8]) -> Vec<Option<&'b [u8]>> {
        let is_fixed = |part: &&[u8]| part.iter().all(is_gap) || self.common.contains(part);
        content.chunk_by(|a, b| is_gap(a) == is_gap(b)).map(|part| Some(part).filter(is_fixed)).collect()
    }
}

/// Whether the content begins and ends as both renderings do. Text may be joined to a password without a gap.
fn has_same_ends([one, other, content]: [&str; 3]) -> bool {
    // These may be alike by chance, be the padding of base64, or stand for bytes that are no text.
    let is_of_password =
        |letter: char| letter.is_alphanumeric() || ['=', char::REPLACEMENT_CHARACTER].contains(&letter);
    let alike = |(one, other): (char, char)| (one == other).then_some(one);
    let start: String = one.chars().zip(other.chars()).map_while(alike).collect();
    let end_backwards: String = one.chars().rev().zip(other.chars().rev()).map_while(alike).collect();
    let end: String = end_backwards.trim_end_matches(is_of_password).chars().rev().collect();
    content.starts_with(start.trim_end_matches(is_of_password)) && content.ends_with(&end)
}

fn words(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split(is_gap).filter(|word| !word.is_empty())
}

fn is_gap(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b":@,;\"'/?&=<>".contains(byte)
}
