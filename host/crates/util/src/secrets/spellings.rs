//! The ways in which Helm, its templates and the API server write a text when they quote it.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{digest, escape, text};

/// The length in bytes from which a text is masked wherever it stands. A shorter one would garble ordinary words.
pub const SHORTEST_SECRET: usize = 4;
/// The same for a part of a secret, which is what is left when YAML has cut or folded it.
pub const SHORTEST_PART: usize = 8;

/// What charts cut a digest to, to make a name of it.
const SHORTEST_DIGEST: usize = 6;

/// How one secret may show.
pub struct Spellings {
    /// These are masked where they stand whole.
    pub whole: BTreeSet<String>,
    /// Of these, any long part is masked: the text, its digests, and one or two layers of base64.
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
            data_encoding::BASE32.encode(secret.as_bytes()),
            hex::encode(secret),
            adler2::adler32_slice(secret.as_bytes()).to_string(),
            digest::sha256(secret.as_bytes())[..SHORTEST_DIGEST].into(),
        ]);
        whole.extend(trimmed.parse().into_iter().flat_map(as_go_numbers));
        whole.extend(
            [trimmed.to_uppercase(), trimmed.to_lowercase()].into_iter().filter(|it| it.len() >= SHORTEST_PART),
        );
        whole.retain(|spelling| trimmed.len().min(spelling.len()) >= SHORTEST_SECRET);
        whole.extend(trimmed.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_PART).map(String::from));
        let once: Vec<_> = in_base64(trimmed).collect();
        let encoded = once.iter().flat_map(|text| in_base64(text)).chain(once.clone());
        Self { whole, in_parts: encoded.chain(digests(secret)).chain([trimmed.into()]).collect() }
    }

    /// The same with no part of the text masked by itself. That spares ordinary words, and tells nobody that they have
    /// guessed a part.
    pub fn of_whole(secret: &str) -> Self {
        let mut whole = Self::of(secret).whole;
        // The last characters depend on what follows the text.
        let cores =
            |text: &str| in_base64(text).map(|it| it[..it.len().saturating_sub(4)].to_owned()).collect::<Vec<_>>();
        let once = cores(secret.trim());
        let encoded = once.iter().flat_map(|core| cores(core)).chain(once.clone());
        whole.extend(encoded.filter(|core| core.len() >= SHORTEST_PART));
        Self { whole, in_parts: digests(secret) }
    }
}

fn digests(secret: &str) -> Vec<String> {
    let forms = BTreeSet::from([secret, secret.trim()]).into_iter().filter(|form| !form.is_empty());
    forms.flat_map(|form| [digest::sha1, digest::sha256, digest::sha512].map(|it| it(form.as_bytes()))).collect()
}

/// One for each place at which the text may begin within a longer one.
fn in_base64(text: &str) -> impl Iterator<Item = String> {
    (0..3).filter_map(|skipped| Some(BASE64_STANDARD.encode(text.as_bytes().get(skipped..)?)))
}

/// A template sees a number as a float, and the validator of a chart's schema groups its digits.
fn as_go_numbers(number: u64) -> [String; 2] {
    let scientific = format!("{:e}", number as f64);
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    let plain = number.to_string();
    let groups: Vec<_> = plain.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    [format!("{digits}e+{exponent:0>2}"), groups.join(",")]
}
