//! SHA-256 hashes, for checking downloads and for noticing changes.

use ring::digest::{SHA256, digest};
use serde_json::Value;

/// The SHA-256 digest in lower-case hex, without a prefix.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// A hash that is short enough for a label. Keys are sorted, so equal values give equal hashes.
pub fn fingerprint(value: &Value) -> String {
    sha256(value.to_string().as_bytes())[..32].to_owned()
}

/// Whether `expected`, with or without `sha256:` and in either case, is this digest.
pub fn matches(expected: &str, actual: &str) -> bool {
    expected.trim_start_matches("sha256:").eq_ignore_ascii_case(actual)
}
