//! The passwords that an error quotes from what `lookup` has found. Helm does not tell which Secrets those were.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use kube::api::ListParams;
use serde_json::Value;
use shturval_api::Kind;
use shturval_cluster::Cluster;
use shturval_helm::redact::holds_secret;
use shturval_util::base64_runs;
use shturval_util::secrets::{SHORTEST_SECRET, Secrets, contents, embedded, random_words};

/// How many Secrets are in memory at once.
const PAGE_SIZE: u32 = 200;
/// How long an error waits for the search.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(10);

/// The passwords that one message may have.
#[derive(Default)]
pub struct Quoted(BTreeSet<String>);

impl Quoted {
    /// Searches the release's namespace, and then the whole cluster, which takes more time and more rights.
    pub async fn find(cluster: &Cluster, home: &str, message: &str) -> Self {
        let readings = format!("{message} {}", base64_runs::decoded(message));
        let runs: HashSet<_> = readings.as_bytes().windows(SHORTEST_SECRET).collect();
        // A part is enough, since the message may have escaped or cut the rest.
        let is_quoted = |password: &String| password.as_bytes().windows(SHORTEST_SECRET).any(|run| runs.contains(run));
        let mut found = Self::default();
        let search = async {
            for namespace in [home, ""] {
                let mut filter = ListParams::default().labels("owner!=helm").limit(PAGE_SIZE);
                while let Ok((page, next)) = cluster.list_page(&Kind::secret(), namespace, &filter).await {
                    found.0.extend(page.iter().flat_map(passwords_of).filter(is_quoted));
                    let Some(next) = next else { break };
                    filter = filter.continue_token(&next);
                }
            }
        };
        let _ = tokio::time::timeout(SEARCH_TIMEOUT, Box::pin(search)).await;
        found
    }

    /// The passwords that have been found.
    pub fn into_passwords(self) -> BTreeSet<String> {
        self.0
    }

    /// The message without them. The `names` stay readable, even if a password is a part of one.
    pub fn mask(&self, message: &str, names: &BTreeSet<String>) -> String {
        let secrets = Secrets::default();
        for password in self.0.iter().filter(|password| !names.iter().any(|name| name.contains(*password))) {
            // A part of any other may be an ordinary word.
            match random_words(password).eq([&**password]) && !password.contains(['-', '_', '.']) {
                true => secrets.add(password),
                false => secrets.add_whole(password),
            }
        }
        secrets.mask(message)
    }
}

/// Leaves out the users, hosts and settings that stand beside them.
fn passwords_of(secret: &Value) -> Vec<String> {
    let mut passwords = Vec::new();
    for (key, content) in contents(secret) {
        let Ok(text) = str::from_utf8(&content).map(str::trim) else { continue };
        let whole = holds_secret(&key).then_some(text);
        passwords.extend(whole.into_iter().chain(embedded(text)).chain(random_words(text)).map(String::from));
    }
    passwords
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_loses_the_passwords_of_a_secret_and_keeps_its_other_words() {
        let secret = json!({"stringData": {
            "username": "postgres", "role": "replication", "url": "mysql://shop:h0rsebattery@db/orders",
            "password": "hunter2", "passphrase": "correct horse 9", "root-password": "shop", "a": "*Xk9mQ2vLp7Zr4T",
        }});
        let quoted = Quoted(passwords_of(&secret).into_iter().collect());
        for (message, expected) in [
            ("hunter2, correct horse 9 and h0rsebattery are weak", "***, *** and *** are weak"),
            ("unknown anchor 'Xk9mQ2vLp7Zr4T'", "unknown anchor '***'"),
            ("shop-db: postgres needs the correct replication for orders", ""),
        ] {
            let shown = quoted.mask(message, &["shop-db".into()].into());
            assert_eq!(shown, if expected.is_empty() { message } else { expected });
        }
    }
}
