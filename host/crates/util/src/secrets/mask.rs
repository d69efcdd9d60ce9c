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
