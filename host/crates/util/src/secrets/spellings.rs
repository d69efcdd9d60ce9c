//! The ways in which Helm, its templates and the API server write a text when they quote it.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{escape, text};

/// The length in bytes from which a text is masked wherever it stands. A shorter one would garble ordinary words.
pub const SHORTEST_SECRET: usize = 4;
/// The same for a part of a secret, which is what is left when YAML has cut or folded it.
pub const SHORTEST_PART: usize = 8;

/// How one secret may show.
pub struct Spellings {
    /// These are masked where they stand whole.
    pub whole: BTreeSet<String>,
    /// Of these, any long part is masked: the text, and its base64 wherever in a longer text it may begin.
    pub in_parts: Vec<String>,
}

impl Spellings {
    pub fn of(secret: &str) -> Self {
        let trimmed = secret.trim();
        let (in_go_json, in_query) = (escape::for_go_json(trimmed), escape::for_query(trimmed));
        let mut whole = BTreeSet::from([
            trimmed.to_owned(),
            text::one_line(trimmed, usize::MAX),
            trimmed.replace('\'', "''"),
            escape::for_go(trimmed).replace("\\\"", "\"").replace('\'', r"\'"),
            escape::for_go(trimmed),
            escape::for_json(trimmed),
            escape::for_json(&escape::for_json(trimmed)),
            escape::for_json(&in_go_json),
            in_go_json,
            in_query.replace('+', "%20"),
            in_query,
            BASE64_STANDARD.encode(secret),
        ]);
        whole.extend(trimmed.parse().into_iter().flat_map(as_go_numbers));
        whole.retain(|spelling| trimmed.len().min(spelling.len()) >= SHORTEST_SECRET);
        whole.extend(trimmed.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_PART).map(String::from));
        let encoded = (0..3).filter_map(|skipped| Some(BASE64_STANDARD.encode(trimmed.as_bytes().get(skipped..)?)));
        Self { whole, in_parts: encoded.chain([trimmed.into()]).collect() }
    }
}

/// A template sees a number as a float, and the validator of a chart's schema groups its digits.
fn as_go_numbers(number: u64) -> [String; 2] {
    let scientific = format!("{:e}", number as f64);
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    let plain = number.to_string();
    let groups: Vec<_> = plain.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    [format!("{digits}e+{exponent:0>2}"), groups.join(",")]
}
