//! What a message about a release may quote, and must not show. A chart can make a password up or look it up, so the
//! values do not have them all.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use shturval_api::{Kind, namespace_of};
use shturval_cluster::Cluster;
use shturval_helm::{StoredRevision, redact};
use shturval_policy::plan::{Target, is_hook};
use shturval_policy::release::{Record, Release, ReleaseName};
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{Values, text};
use shturval_util::secrets::{SHORTEST_SECRET, Secrets, embedded, held_by};

/// How many revisions are searched for Secrets.
const MAX_REVISIONS: usize = 5;
/// How long a message waits for that.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// In bytes. A shorter word in a Secret is more likely a user or a setting.
const SHORTEST_PASSWORD: usize = 8;

/// The values and the rendered Secrets of the revisions that a change deals with.
#[derive(Default)]
pub(crate) struct Redactor(Mutex<Sources>);

#[derive(Default)]
struct Sources {
    values: Vec<Values>,
    /// Their objects are searched only once there is a message.
    revisions: Vec<Arc<Release>>,
    secrets: BTreeSet<String>,
    names: BTreeSet<String>,
}

impl Redactor {
    pub fn note_values(&self, values: &Values) {
        self.0.lock().values.push(values.clone());
    }

    pub fn note_revision(&self, revision: &Arc<Release>) {
        self.note_values(&revision.values);
        self.0.lock().revisions.push(revision.clone());
    }

    pub fn note_target(&self, target: &Target) {
        self.0.lock().names.extend([&target.release.namespace, &target.release.name].map(String::clone));
        let hooks = target.hooks.iter().map(|hook| &hook.object);
        self.note_objects(target.objects.iter().chain(hooks).map(AsRef::as_ref));
    }

    pub fn note_objects<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) {
        let mut sources = self.0.lock();
        objects.into_iter().for_each(|object| sources.add(object));
    }

    pub fn note_texts(&self, texts: BTreeSet<String>) {
        self.0.lock().secrets.extend(texts);
    }

    /// The message without these secrets, and without those that are `known`.
    pub fn mask(&self, message: &str, known: &Secrets) -> String {
        let mut sources = self.0.lock();
        for revision in std::mem::take(&mut sources.revisions) {
            revision.parsed_objects().for_each(|object| sources.add(&object));
        }
        let rendered = hiding(sources.secrets.clone(), sources.names.clone());
        let values = sources.values.iter().enumerate().map(|(index, it)| (index.to_string(), it.clone().into()));
        rendered.mask(&redact::message(message, &values.collect(), known))
    }
}

impl Sources {
    fn add(&mut self, object: &Value) {
        self.names.insert(text(&object["metadata"]["name"]).into());
        self.secrets.extend(held_by(object));
    }
}

/// What the Secrets of a release's last revisions hold. An old Pod may quote a former password. Those of hooks are read
/// as well, since they may have been made once, by a revision that is long gone. None if the cluster does not answer.
pub(crate) async fn stored_secrets(
    cluster: &Cluster,
    release: &ReleaseName,
    records: &[Record],
) -> Option<BTreeSet<String>> {
    let read = async {
        let (mut texts, mut of_hooks) = (BTreeSet::new(), HashSet::new());
        for record in records.iter().rev().take(MAX_REVISIONS) {
            // It may be damaged, or have been pruned just now.
            let Ok(stored) = StoredRevision::fetch(cluster, &release.secret(record.revision)).await else { continue };
            for secret in stored.payload.secrets() {
                texts.extend(held_by(&secret));
                let place =
                    Kind::secret().at(namespace_of(&secret, &release.namespace), text(&secret["metadata"]["name"]));
                of_hooks.extend(Some(place).filter(|place| is_hook(&secret) && !place.name.is_empty()));
            }
        }
        for address in of_hooks {
            texts.extend(held_by(&cluster.get(&address).await.ok()?.unwrap_or_default()));
        }
        Some(texts)
    };
    tokio::time::timeout(READ_TIMEOUT, Box::pin(read)).await.ok()?
}

/// The mask for the `texts` that a release's Secrets hold. The `names` of its objects stay readable, even if a Secret
/// holds a part of one, as a user or a host.
fn hiding(mut texts: BTreeSet<String>, names: BTreeSet<String>) -> Secrets {
    texts.retain(|text| text.len() >= SHORTEST_SECRET && !names.iter().any(|name| name.contains(text)));
    let secrets = Secrets::default();
    secrets.renew(texts, BTreeSet::new(), names);
    secrets
}

/// The same for only the passwords among them. The words of a file or a connection string would garble a verdict.
pub(crate) fn hiding_passwords(texts: &BTreeSet<String>, names: BTreeSet<String>) -> Secrets {
    let secrets = hiding(texts.iter().flat_map(|text| passwords_in(text)).map(String::from).collect(), names);
    let has_words = |password: &&str| password.contains(['-', '_', '.', ';', ',']) && secrets.contains(password);
    texts.iter().flat_map(|text| passwords_in(text)).filter(has_words).for_each(|it| secrets.add_whole(it));
    secrets
}

/// The passwords in the Secrets among these objects and in those that the release has had, other than those that are a
/// part of an object's name. None if the cluster does not answer.
pub async fn passwords_of(cluster: &Cluster, snapshot: &Snapshot, objects: &[&Value]) -> Option<Vec<String>> {
    let is_name = |password: &str| objects.iter().any(|it| text(&it["metadata"]["name"]).contains(password));
    let mut texts = stored_secrets(cluster, &snapshot.release, &snapshot.history.records).await?;
    texts.extend(objects.iter().flat_map(|object| held_by(object)));
    Some(texts.iter().flat_map(|text| passwords_in(text)).filter(|it| !is_name(it)).map(String::from).collect())
}

fn passwords_in(text: &str) -> Vec<&str> {
    let is_one_word = |line: &&str| line.len() >= SHORTEST_PASSWORD && !line.contains(char::is_whitespace);
    // A connection string is one word too, and so is a heading in YAML.
    let is_structured = |line: &&str| line.ends_with(':') || line.contains("://") || !embedded(line).is_empty();
    let words = text.lines().map(str::trim).filter(is_one_word).filter(|line| !is_structured(line));
    words.chain(embedded(text)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_loses_its_passwords_and_keeps_its_words() {
        let texts = [
            "n4zVDiQl+=lZWsTR",
            "container-admin",
            "default",
            "postgres",
            "container=backups;AccountKey=c2VjcmV0a2V5",
            "receivers:\n- name: CrashLoopBackOff alerts\n  password: tr0ub4dor",
            "mysql://shop:h0rsebattery@db/container",
        ];
        let mask = hiding_passwords(&texts.map(String::from).into(), ["shop-postgresql".into()].into());
        for (message, expected) in [
            ("container-admin n4zVDiQl+=lZWsTR, n4zVDiQl+=…", "*** ***, ***…"),
            ("c2VjcmV0a2V5 tr0ub4dor h0rsebattery", "*** *** ***"),
            ("container postgres is in CrashLoopBackOff (default-health)", ""),
        ] {
            assert_eq!(mask.mask(message), if expected.is_empty() { message } else { expected });
        }
    }
}
