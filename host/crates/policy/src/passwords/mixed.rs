//! A key whose content is made up only in part, such as a connection string or a file.

use std::collections::HashSet;

/// How Helm's functions `bcrypt` and `htpasswd` begin a hash, and how long that is.
const HASH_START: &str = "$2a$10$";
const HASH_LENGTH: usize = 60;
const COST: u32 = 10;
/// In bytes, of a password that Helm hashes.
const MAX_HASHED: usize = 72;

/// The words that two renderings of a key have in common, and that the chart has therefore not made up.
pub(super) struct FixedText<'a>(HashSet<&'a [u8]>);

impl<'a> FixedText<'a> {
    pub fn of(one: &'a [u8], other: &[u8]) -> Self {
        let others: HashSet<_> = words(other).collect();
        Self(words(one).filter(|word| others.contains(word)).collect())
    }

    /// The other words of some content.
    pub fn made_up<'b>(&self, content: &'b [u8]) -> Vec<&'b [u8]> {
        words(content).filter(|word| !self.0.contains(word)).collect()
    }

    /// Whether two contents differ only in what is made up.
    pub fn is_same_in(&self, one: &[u8], other: &[u8]) -> bool {
        let outline = |content| {
            let mut outline: Vec<_> = words(content).map(|word| self.0.contains(word).then_some(word)).collect();
            // A password may have any number of gaps.
            outline.dedup_by(|a, b| a.is_none() && b.is_none());
            outline
        };
        outline(one) == outline(other)
    }
}

fn words(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_gap = |byte: &u8| byte.is_ascii_whitespace() || b":@,;\"'/?&=".contains(byte);
    content.split(is_gap).filter(|word| !word.is_empty())
}

/// The bcrypt hashes in some content.
pub(super) fn hashes(content: &[u8]) -> Vec<&str> {
    let text = str::from_utf8(content).unwrap_or_default();
    text.match_indices(HASH_START).filter_map(|(start, _)| text.get(start..start + HASH_LENGTH)).collect()
}

/// It takes some 60 ms.
pub(super) fn is_hash_of(hash: &str, password: &[u8]) -> bool {
    password.len() <= MAX_HASHED && bcrypt::verify(password, hash).unwrap_or(false)
}

/// A hash of the password, with a salt that is drawn from that of another hash.
pub(super) fn hash_like(other: &str, password: &[u8]) -> Option<String> {
    let salt = *other.strip_prefix(HASH_START)?.as_bytes().first_chunk()?;
    Some(bcrypt::hash_with_salt(password, COST, salt).ok()?.format_for_version(bcrypt::Version::TwoA))
}

/// The `content` in which each chosen hash is the one that stands in the same place in `source`.
pub(super) fn with_hashes_of(source: &[u8], content: &[u8], is_chosen: &[bool]) -> Vec<u8> {
    let Ok(text) = str::from_utf8(content) else { return content.into() };
    let pairs = hashes(content).into_iter().zip(hashes(source)).zip(is_chosen).filter(|(_, is_chosen)| **is_chosen);
    pairs.fold(text.to_owned(), |text, ((own, other), _)| text.replace(own, other)).into()
}
