//! What a message about a release may quote, and must not show. A chart can make a password up or look it up, so the
//! values do not have them all.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use parking_lot::Mutex;
use serde_json::Value;
use shturval_api::{Kind, namespace_of};
use shturval_artifacts::Archive;
use shturval_cluster::Cluster;
use shturval_helm::{StoredRevision, redact};
use shturval_policy::plan::Target;
use shturval_policy::release::{Record, Release, ReleaseName};
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{self, Values, text};
use shturval_util::secrets::{SHORTEST_SECRET, Secrets, held_by, passwords_in};

use crate::pass::Pass;
use crate::public_words::may_exist;
use crate::survey::in_parallel;
use crate::word_search::{Unquotable, WordSearch};

/// How many revisions are searched for Secrets.
const MAX_REVISIONS: usize = 5;
/// How long a message waits for that.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// The values and the rendered Secrets of the revisions that a change deals with.
#[derive(Default)]
pub(crate) struct Redactor(Mutex<Sources>);

#[derive(Default)]
struct Sources {
    revisions: Vec<Arc<Release>>,
    /// The chart and the values that are being deployed.
    new: Option<(Arc<Archive>, Values)>,
    /// The revisions whose objects have yet to be parsed. That is put off until there is a message.
    unparsed: Vec<Arc<Release>>,
    objects: Vec<Arc<Value>>,
    secrets: BTreeSet<String>,
    /// Those of the release and its namespace.
    names: BTreeSet<String>,
    unquotable: Arc<Unquotable>,
}

impl Sources {
    fn parse(&mut self) {
        self.unparsed.drain(..).for_each(|revision| self.objects.extend(revision.parsed_objects().map(Arc::new)));
    }
}

impl Redactor {
    pub fn note_new(&self, archive: &Arc<Archive>, values: &Values) {
        self.0.lock().new = Some((archive.clone(), values.clone()));
    }

    pub fn note_revision(&self, revision: &Arc<Release>) {
        let sources = &mut *self.0.lock();
        sources.revisions.push(revision.clone());
        sources.unparsed.push(revision.clone());
    }

    pub fn note_target(&self, target: &Target) {
        self.0.lock().names.extend([&target.release.namespace, &target.release.name].map(String::clone));
        let hooks = target.hooks.iter().map(|hook| &hook.object);
        self.note_objects(target.objects.iter().chain(hooks).cloned());
    }

    pub fn note_objects(&self, objects: impl IntoIterator<Item = Arc<Value>>) {
        self.0.lock().objects.extend(objects);
    }

    pub fn note_texts(&self, texts: BTreeSet<String>) {
        self.0.lock().secrets.extend(texts);
    }

    /// Reads what the charts tell about the words in these messages.
    pub async fn read_charts(&self, pass: &Pass<'_>, messages: &[&str]) {
        let (revisions, new, objects) = {
            let sources = &mut *self.0.lock();
            sources.parse();
            (sources.revisions.clone(), sources.new.clone(), sources.objects.clone())
        };
        let Pass { engine, snapshot, secrets, .. } = pass;
        let search = WordSearch { engine, snapshot, revisions: &revisions, new: new.as_ref() };
        let found = search.run(|| objects.clone(), secrets, messages, None).await;
        self.0.lock().unquotable = found;
    }

    /// The message without these secrets, and without those that are `known`.
    pub fn mask(&self, message: &str, known: &Secrets) -> String {
        let sources = &mut *self.0.lock();
        sources.parse();
        let Sources { revisions, new, objects, secrets, names, unquotable, .. } = sources;
        let objects = || objects.iter().map(AsRef::as_ref);
        let secrets = objects().flat_map(held_by).chain(secrets.iter().cloned()).collect();
        let in_objects = objects().map(|object| text(&object["metadata"]["name"])).filter(|name| may_exist(name));
        let names = in_objects.map(String::from).chain(names.iter().cloned()).collect();
        let stored = revisions.iter().map(|revision| &revision.values);
        let values = stored.chain(new.iter().map(|(_, values)| values));
        let values = values.enumerate().map(|(index, it)| (index.to_string(), it.clone().into()));
        unquotable.words.mask(&hiding(secrets, names).mask(&redact::message(message, &values.collect(), known)))
    }
}

/// What the Secrets of a release's last revisions hold. An old Pod may quote a former password. The live ones are
/// read as well, since a controller or a revision that is long gone may have filled them. None if the cluster does not
/// answer.
pub(crate) async fn stored_secrets(
    cluster: &Cluster,
    release: &ReleaseName,
    records: &[Record],
) -> Option<BTreeSet<String>> {
    let read = async {
        let (mut texts, mut places) = (BTreeSet::new(), HashSet::new());
        for record in records.iter().rev().take(MAX_REVISIONS) {
            // It may be damaged, or have been pruned just now.
            let Ok(stored) = StoredRevision::fetch(cluster, &release.secret(record.revision)).await else { continue };
            for secret in stored.payload.secrets() {
                texts.extend(held_by(&secret));
                let place =
                    Kind::secret().at(namespace_of(&secret, &release.namespace), text(&secret["metadata"]["name"]));
                places.extend(Some(place).filter(|place| !place.name.is_empty()));
            }
        }
        for live in in_parallel(places.iter().map(|address| cluster.get(address)).collect()).await {
            texts.extend(held_by(&live.ok()?.unwrap_or_default()));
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

/// What the Secrets of the release hold, and have held. None if the cluster does not answer.
pub async fn secret_texts(cluster: &Cluster, snapshot: &Snapshot) -> Option<BTreeSet<String>> {
    stored_secrets(cluster, &snapshot.release, &snapshot.history.records).await
}

/// What a chart's `lookup` may have found: the Secrets in the release's namespace, and in those that its values name.
/// None if they cannot be read.
pub async fn secret_texts_nearby(cluster: &Cluster, home: &str, values: &[&Values]) -> Option<BTreeSet<String>> {
    let named: BTreeSet<_> = values.iter().flat_map(|values| values.values()).flat_map(json::scalars).collect();
    let namespaces = cluster.list_metadata(&Kind::of::<Namespace>(false), "", "").await.unwrap_or_default();
    let namespaces = namespaces.iter().map(|it| &*it.name).filter(|it| *it != home && named.contains(*it));
    let (mut texts, no_releases) = (BTreeSet::new(), ListParams::default().labels("owner!=helm"));
    for namespace in namespaces.chain([home]) {
        for mut secret in cluster.list::<Value>(&Kind::secret(), namespace, &no_releases).await.ok()? {
            // The items of a list do not say what they are.
            json::map_at(&mut secret, &[]).insert("kind".into(), "Secret".into());
            texts.extend(held_by(&secret));
        }
    }
    Some(texts)
}

/// Adds the release's own passwords to the `secrets` of a command. Fails if they cannot be read.
pub async fn add_passwords(secrets: &Secrets, cluster: &Cluster, snapshot: &Snapshot) -> Result<()> {
    let texts = secret_texts(cluster, snapshot).await.context("the Secrets of the release cannot be read")?;
    let objects = snapshot.history.live_revisions().into_iter().flat_map(|revision| revision.known_objects());
    let names: Vec<_> = objects.map(|object| text(&object["metadata"]["name"]).to_owned()).collect();
    let passwords = texts.iter().flat_map(|text| passwords_in(text));
    passwords.filter(|it| !names.iter().any(|name| name.contains(it))).for_each(|it| secrets.add_whole(it));
    Ok(())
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
