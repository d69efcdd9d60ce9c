//! Finds the signs that belong to a password, which a comparison of letters and digits leaves out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::SHORTEST_SECRET;

/// The signs that many a password begins or ends with.
const USUAL_SIGNS: &str = "!#$%&*+?@^~_";
/// How many signs count at either end of a password.
const MAX_SIGNS: usize = 6;
/// How many a template may put on either side of one, as in `"",`.
const MAX_ENCLOSING: usize = 2;

/// The signs that a password in one place may begin or end with.
pub(super) struct EndSigns(HashSet<char>);

impl EndSigns {
    /// The usual ones, and those that the `real` texts have more often than the `public` ones, if there are any.
    pub fn of(real: &[String], public: &[&Vec<String>]) -> Self {
        let mut signs: HashSet<_> = USUAL_SIGNS.chars().collect();
        let allowed: Vec<_> = public.iter().map(|texts| counts(texts)).collect();
        for (sign, count) in counts(real) {
            if !allowed.is_empty() && allowed.iter().all(|other| other.get(&sign) < Some(&count)) {
                signs.insert(sign);
            }
        }
        Self(signs)
    }

    /// A span of a line by itself, and with some or all of these signs at its ends.
    pub fn around<'a>(&self, line: &'a str, span: Range<usize>) -> Vec<&'a str> {
        let is_end = |(_, sign): &(usize, char)| self.0.contains(sign);
        let before = line[..span.start].char_indices().rev().take(MAX_SIGNS).take_while(is_end);
        let after = line[span.end..].char_indices().take(MAX_SIGNS).take_while(is_end);
        let starts = before.map(|(offset, _)| offset).chain([span.start]);
        let ends: Vec<_> = after.map(|(offset, sign)| span.end + offset + sign.len_utf8()).chain([span.end]).collect();
        starts.flat_map(|start| ends.iter().map(move |end| &line[start..*end])).collect()
    }
}

/// The passwords of signs alone that the `real` texts may have, since the `public` ones lack them.
pub(super) fn surplus_series<'a>(real: &'a [String], public: &[&Vec<String>]) -> BTreeSet<&'a str> {
    let allowed: HashSet<_> = public.iter().flat_map(|texts| series(texts)).collect();
    let mut found = BTreeSet::new();
    for signs in series(real).filter(|signs| !allowed.contains(signs)) {
        for start in 0..=MAX_ENCLOSING {
            let ends = signs.len() - MAX_ENCLOSING..=signs.len();
            found.extend(ends.filter_map(|end| signs.get(start..end)).filter(|it| it.len() >= SHORTEST_SECRET));
        }
    }
    found
}

/// The series of signs that are long enough for a password.
fn series(texts: &[String]) -> impl Iterator<Item = &str> {
    texts.iter().flat_map(|text| text.split(|it| !is_sign(it))).filter(|signs| signs.len() >= SHORTEST_SECRET)
}

fn counts(texts: &[String]) -> HashMap<char, usize> {
    let mut counts = HashMap::new();
    for sign in texts.iter().flat_map(|text| text.chars()).filter(|it| is_sign(*it)) {
        *counts.entry(sign).or_default() += 1;
    }
    counts
}

/// Whether it is neither a letter, a digit nor a space.
pub fn is_sign(character: char) -> bool {
    !character.is_alphanumeric() && !character.is_whitespace()
}
