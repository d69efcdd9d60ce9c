//! Blanks parts of a text.

use std::ops::Range;

/// What is shown in place of a secret.
pub const MASK: &str = "***";

/// The ranges may overlap.
pub(super) fn mask_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let (mut masked, mut end) = (String::new(), 0);
    for range in ranges {
        if range.start >= end {
            masked += &text[end..range.start];
            masked += MASK;
        }
        end = end.max(range.end);
    }
    masked + &text[end..]
}

/// This range of a text, with the rest of any word that it cuts.
pub(super) fn words_around<'a>(text: &'a str, range: &Range<usize>) -> &'a str {
    let (mut before, inside, mut after) = (&text[..range.start], &text[range.clone()], &text[range.end..]);
    if inside.starts_with(char::is_alphanumeric) {
        before = before.trim_end_matches(char::is_alphanumeric);
    }
    if inside.ends_with(char::is_alphanumeric) {
        after = after.trim_start_matches(char::is_alphanumeric);
    }
    &text[before.len()..text.len() - after.len()]
}

/// The word that has a password in this range, without a one-letter option before it, as in `-padmin`.
pub(super) fn word_with(text: &str, range: &Range<usize>) -> Range<usize> {
    let word = extended(text, range, char::is_alphanumeric);
    let follows_option = word.start + 1 == range.start && text[..word.start].ends_with('-');
    if follows_option { range.start..word.end } else { word }
}

/// This range of a text, with the characters on either side for as long as they `belong` to it.
pub(super) fn extended(text: &str, range: &Range<usize>, belong: impl Fn(char) -> bool) -> Range<usize> {
    text[..range.start].trim_end_matches(&belong).len()
        ..text.len() - text[range.end..].trim_start_matches(&belong).len()
}
