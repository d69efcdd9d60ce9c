//! Finds what some objects have in common with a secret, whichever part of it a chart has taken.

use aho_corasick::{AhoCorasick, BuildError};
use serde_json::Value;

use super::mask::extended;
use super::{LONGEST_PASSWORD, SHORTEST_SECRET, Surplus, surplus, with_runs};
use crate::base64_runs;

/// In bytes. A longer secret is not searched for base64, which is slow.
const LONGEST_ENCODED: usize = 16 << 10;

/// The lines, words and runs of some objects, ready to be compared with many secrets.
pub struct Overlap {
    /// The lines, words and runs that are short enough for a password.
    parts: Vec<Surplus>,
    search: AhoCorasick,
    /// The objects' lines and words, joined by line breaks.
    text: String,
}

impl Overlap {
    /// The key of a shared text that is a whole secret.
    pub const WHOLE: &str = "password";

    /// Fails if there are too many to search for.
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Self, BuildError> {
        let parts = surplus(objects, &[] as &[Value]);
        let text = parts.iter().flat_map(|part| [&part.text, "\n"]).collect();
        let mut parts = Vec::from_iter(with_runs(parts));
        parts.retain(|part| (SHORTEST_SECRET..=LONGEST_PASSWORD).contains(&part.text.len()));
        let search = AhoCorasick::builder().ascii_case_insensitive(true).build(parts.iter().map(|part| &part.text))?;
        Ok(Self { parts, search, text })
    }

    /// Each part of the objects that is a word of the secret, in any case and even in base64. A short secret is
    /// returned too if it stands in the objects, perhaps joined to another word.
    pub fn shared_with(&self, secret: &str) -> Vec<Surplus> {
        let mut shared = self.shared_with_plain(secret);
        if secret.len() <= LONGEST_ENCODED {
            shared.extend(self.shared_with_plain(&base64_runs::decoded(secret)));
        }
        shared
    }

    fn shared_with_plain(&self, secret: &str) -> Vec<Surplus> {
        let found = self.search.find_overlapping_iter(secret);
        let found = found.filter(|it| extended(secret, &it.range(), char::is_alphanumeric) == it.range());
        let mut shared: Vec<_> = found.map(|it| self.parts[it.pattern()].clone()).collect();
        for whole in shared.iter_mut().filter(|part| part.text.eq_ignore_ascii_case(secret)) {
            whole.key = Self::WHOLE.into();
        }
        if secret.len() <= LONGEST_PASSWORD && self.text.contains(secret) {
            // A mask on `secret` alone would tell a part of `my-secret-phrase`.
            let elsewhere = self.text.replace(secret, "\n");
            shared.retain(|part| elsewhere.contains(&part.text));
            shared.push(Surplus { key: Self::WHOLE.into(), text: secret.into() });
        }
        shared
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_shares_the_part_of_a_secret_that_a_chart_has_taken() {
        let overlap = Overlap::of([&json!({"run": "login SWORDFISH -padmin word my-secret-phrase"})]).unwrap();
        for (secret, expected) in [
            ("bob:swordfish:1001", "SWORDFISH"),
            ("login99", ""),
            ("admin", "admin"),
            ("bG9naW4=", "login"),
            ("db:\n  password: swordfish\n  host: some.where.far.away\n  logins: [one, two]", "SWORDFISH"),
            ("my-secret-phrase", "my-secret-phrase"),
            ("Zq7vK2mXw9Lp", ""),
        ] {
            let shared: BTreeSet<_> = overlap.shared_with(secret).into_iter().map(|it| it.text).collect();
            assert_eq!(Vec::from_iter(shared).join(" "), expected);
        }
    }
}
