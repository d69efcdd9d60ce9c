//! The hashes of Helm's functions `bcrypt` and `htpasswd`. Each has a random salt, so two never look alike.
//!
//! A hash is meant without its prefix here, which charts rewrite for other programs.

use std::sync::LazyLock;

use regex_lite::Regex;
use shturval_util::base64_runs;

const PREFIX: &str = "$2a$10$";
/// In hex digits. The last part of a UUID has 12.
const MIN_DIGEST: usize = 16;
/// The same for one that is a whole word.
const MIN_DIGEST_ALONE: usize = 6;
const COST: u32 = 10;
/// In bytes. Helm hashes no longer password.
const MAX_PASSWORD: usize = 72;

static HASH: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$2[aby]\$+10\$+([./A-Za-z0-9]{53})").ok());

/// Those in some content.
pub(super) fn within(content: &[u8]) -> Vec<&str> {
    let found = HASH.iter().flat_map(|hash| hash.captures_iter(str::from_utf8(content).unwrap_or_default()));
    found.filter_map(|groups| Some(groups.get(1)?.as_str())).collect()
}

pub(super) fn of(password: &[u8], salt: [u8; 16]) -> Option<String> {
    let hash = bcrypt::hash_with_salt(password, COST, salt).ok()?.format_for_version(bcrypt::Version::TwoA);
    hash.strip_prefix(PREFIX).map(String::from)
}

/// Whether a word has a digest in it, as the SHA functions write one, or the start of one.
pub(super) fn has_digest(word: &[u8]) -> bool {
    let text = base64_runs::decoded(&String::from_utf8_lossy(word));
    let mut runs = text.split(|letter| !matches!(letter, '0'..='9' | 'a'..='f'));
    let shortest = text.len().clamp(MIN_DIGEST_ALONE, MIN_DIGEST);
    runs.any(|run| run.len() >= shortest && run.contains(char::is_alphabetic))
}

/// It takes some 60 ms.
pub(super) fn is_of(hash: &str, password: &[u8]) -> bool {
    password.len() <= MAX_PASSWORD && bcrypt::verify(password, &format!("{PREFIX}{hash}")).unwrap_or(false)
}

/// The `content` in which each chosen hash is the one that stands in the same place in `source`.
pub(super) fn taken_from(source: &[u8], content: &[u8], is_chosen: &[bool]) -> Vec<u8> {
    let Ok(text) = str::from_utf8(content) else { return content.into() };
    let pairs = within(content).into_iter().zip(within(source)).zip(is_chosen).filter(|(_, is_chosen)| **is_chosen);
    pairs.fold(text.to_owned(), |text, ((own, other), _)| text.replace(own, other)).into()
}
