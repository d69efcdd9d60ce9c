//! What the tests of this crate build their cases from.

use std::time::Instant;

/// The moment from which a test counts its time.
#[expect(clippy::disallowed_methods, reason = "there is no other way to make an Instant")]
pub fn start() -> Instant {
    Instant::now()
}
