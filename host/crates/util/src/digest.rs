//! Hashes, for checking downloads and for noticing changes.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512, digest};
use serde_json::Value;

/// The SHA-256 digest in lower-case hex, without a prefix.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// The same with SHA-512, as a template may use it.
pub fn sha512(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA512, bytes))
}

/// The same with SHA-1, as a template may use it.
pub fn sha1(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes))
}

/// A hash that is short enough for a label. Keys are sorted, so equal values give equal hashes.
pub fn fingerprint(value: &Value) -> String {
    sha256(value.to_string().as_bytes())[..32].to_owned()
}

/// Whether `expected`, with or without `sha256:` and in either case, is this digest.
pub fn matches(expected: &str, actual: &str) -> bool {
    expected.trim_start_matches("sha256:").eq_ignore_ascii_case(actual)
}
