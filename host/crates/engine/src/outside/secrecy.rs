//! Keeps what Secrets hold out of replies and messages, should a server or an expression repeat it.

use std::collections::BTreeSet;

use serde_json::Value;
use shturval_artifacts::secret_line;
use shturval_util::json;

const MASK: &str = "***";
/// A shorter text is as likely to be an ordinary word, and masking that in a reply would change verdicts.
const SHORTEST_IN_REPLY: usize = 8;
/// Masking a shorter one would make a message unreadable, and tell the secret.
const SHORTEST_IN_MESSAGE: usize = 4;

/// The secret texts that one check has used.
#[derive(Default)]
pub(super) struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        self.0.extend((secret.len() >= SHORTEST_IN_MESSAGE).then(|| secret.to_owned()));
    }

    /// Adds a repository's password, and every value of a Secret both as it is stored and decoded.
    pub fn add_object(&mut self, object: &Value) {
        if object["kind"] == "ShturvalRepoConfig" {
            self.add(json::text(&object["spec"]["password"]));
        }
        for (key, encoded) in json::entries(&object["data"]).filter(|_| object["kind"] == "Secret") {
            self.add(json::text(encoded));
            self.add(&secret_line(object, key));
        }
    }

    pub fn mask(&self, text: String) -> String {
        // One may be a part of another.
        let mut found: Vec<_> = self.0.iter().filter(|secret| text.contains(*secret)).collect();
        found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        found.into_iter().fold(text, |text, secret| text.replace(secret, MASK))
    }
}

/// A part of a reply without the credential that was sent.
pub(super) fn mask_reply(bytes: Vec<u8>, sent: &str) -> Vec<u8> {
    if sent.len() < SHORTEST_IN_REPLY {
        return bytes;
    }
    let mask = |chunk: std::str::Utf8Chunk| [chunk.valid().replace(sent, MASK).as_bytes(), chunk.invalid()].concat();
    bytes.utf8_chunks().flat_map(mask).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_quoted() {
        let mut secrets = Secrets::default();
        secrets.add_object(&json!({"kind": "Secret", "data": {"a": "aHVudGVy", "b": "aHVudGVyMjI=", "short": "bm8="}}));
        assert_eq!(secrets.mask("no hunter22, hunter or aHVudGVy".into()), "no ***, *** or ***");
        assert_eq!(mask_reply(b"\xffBearer long-token\xff".into(), "long-token"), b"\xffBearer ***\xff");
        assert_eq!(mask_reply(b"ready".into(), "ready"), b"ready");
    }
}
