//! Passwords that are spelt like public words, such as `postgres` or `pending`.

use std::collections::HashSet;
use std::ops::Range;

use super::mask::word_with;
use super::{Names, SHORTEST_PASSWORD, SHORTEST_SECRET, is_switch};
use crate::escape;

/// Passwords that many a chart has as a default or in a comment, and that no other text has.
pub const COMMON_PASSWORDS: [&str; 9] =
    ["changeme", "change-me", "change_me", "changeit", "letmein", "admin123", "password123", "supersecret", "qwerty"];

/// They are masked wherever a message has them, except where its [`Names`] explain them.
#[derive(Clone, Default)]
pub struct WeakPasswords {
    texts: HashSet<String>,
    names: Names,
}

impl WeakPasswords {
    /// None so far, for a release with these names.
    pub fn beside(names: Names) -> Self {
        Self { texts: HashSet::new(), names }
    }

    /// Adds those that are long enough to be told from other text.
    pub fn add(&mut self, passwords: impl IntoIterator<Item = impl AsRef<str>>) {
        for password in passwords {
            let password = password.as_ref();
            if password.len() >= SHORTEST_SECRET && !is_switch(password) && !self.texts.contains(password) {
                self.texts.extend([password.into(), escape::for_go(password)]);
            }
        }
    }

    /// Whether the message quotes any of them.
    pub fn occur_in(&self, message: &str) -> bool {
        self.places(message).next().is_some()
    }

    /// Whether this place has an ordinary word, as a part of one of the release's names.
    pub(super) fn is_word_of_a_name(&self, message: &str, place: &Range<usize>) -> bool {
        self.names.have_word(&message[place.clone()]) && self.names.explain(message, place)
    }

    /// The words of the message that have one. The rest of a word would tell what is missing.
    pub(super) fn places<'a>(&'a self, message: &'a str) -> impl Iterator<Item = Range<usize>> {
        let found = self.texts.iter().flat_map(|text| message.match_indices(text));
        let found = found.map(|(start, text)| start..start + text.len());
        found.filter_map(|place| {
            let word = word_with(message, &place);
            // A short one stands in many a longer word by chance.
            let is_quoted = word == place || place.len() >= SHORTEST_PASSWORD;
            (is_quoted && !self.names.explain(message, &place)).then_some(word)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::secrets::mask::mask_ranges;

    #[test]
    fn a_password_is_masked_except_in_a_name_or_an_everyday_verdict() {
        let container = json!({"name": "metrics", "image": "library/postgres:17"});
        let objects = [
            json!({"kind": "StatefulSet", "metadata": {"name": "postgres"}, "spec": {"containers": [container]}}),
            json!({"kind": "NetworkPolicy", "metadata": {"name": "shop-postgresql"}}),
        ];
        let mut weak = WeakPasswords::beside(Names::of(&objects, [&"shop".to_owned()]));
        weak.add(["postgres", "pending", "metrics", "admin", "shop"]);
        for (message, expected) in [
            ("log in with postgres now", "log in with *** now"),
            ("failed: postgres", "failed: ***"),
            ("pending", "***"),
            ("pending is no secret.", "*** is no secret."),
            ("pg://app:postgres@db, mysql -padmin, \"metrics\"", "pg://app:***@db, mysql -p***, \"***\""),
            ("the secret postgres is weak", "the secret *** is weak"),
            ("mypostgres1", "***"),
            ("ask an administrator", ""),
            ("StatefulSet shop/postgres is Degraded: container metrics is in CrashLoopBackOff", ""),
            ("the Pod is pending (plugin default-health)", ""),
            ("cannot apply StatefulSet shop/postgres: statefulsets.apps \"postgres\" is forbidden", ""),
            ("networkpolicies.k8s.io \"shop-postgresql\" not found in namespace shop", ""),
            ("StatefulSet.apps \"postgres\" is invalid", ""),
            ("no user (pod: \"postgres-0\", container: postgres)", ""),
            ("postgres-0 cannot pull \"library/postgres:17\"", ""),
        ] {
            let masked = mask_ranges(message, weak.places(message).collect());
            assert_eq!(masked, if expected.is_empty() { message } else { expected });
        }
    }
}
