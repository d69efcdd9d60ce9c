//! What a message about a release may quote, and must not show. A chart can make a password up or look it up, so the
//! values do not have them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;
use shturval_cluster::Cluster;
use shturval_helm::redact;
use shturval_policy::plan::Target;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::Values;
use shturval_util::secrets::{Names, SHORTEST_SECRET, Secrets, held_by, passwords_in};

use crate::deployed_charts::PATIENTLY;
use crate::live_secrets;
use crate::lookups::Rendition;
use crate::pass::Pass;
use crate::word_search::{Unquotable, WordSearch};

/// The values and the rendered Secrets of the revisions that a change deals with.
#[derive(Default)]
pub(crate) struct Redactor(Mutex<Sources>);

#[derive(Default)]
struct Sources {
    revisions: Vec<Arc<Release>>,
    /// The values that are being deployed.
    values: Option<Values>,
    /// What has been rendered from them.
    new: Option<Arc<Rendition>>,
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
    pub fn note_values(&self, values: &Values) {
        self.0.lock().values = Some(values.clone());
    }

    pub fn note_rendition(&self, rendition: Rendition) {
        self.0.lock().new = Some(rendition.into());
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

    /// Reads what it takes to mask these messages: the `live` Secrets of the release, and what the charts tell.
    pub async fn prepare(&self, pass: &Pass<'_>, live: &[Value], messages: &[&str]) {
        let (revisions, new, objects) = {
            let sources = &mut *self.0.lock();
            sources.parse();
            sources.secrets.extend(live.iter().flat_map(held_by));
            (sources.revisions.clone(), sources.new.clone(), sources.objects.clone())
        };
        let declared = objects.iter().filter(|object| object["kind"] == "Secret").map(|secret| Value::clone(secret));
        let search = WordSearch {
            charts: &pass.engine.deployed_charts,
            snapshot: &pass.snapshot,
            revisions: &revisions,
            new: new.as_ref(),
            known: &pass.secrets,
            passwords: &live_secrets::possible_passwords(&declared.chain(live.to_vec()).collect::<Vec<_>>()),
            patience: PATIENTLY,
        };
        let found = search.run(|| objects.clone(), messages, None).await;
        self.0.lock().unquotable = found;
    }

    /// The message without these secrets, and without those that are `known`.
    pub fn mask(&self, message: &str, known: &Secrets) -> String {
        let sources = &mut *self.0.lock();
        sources.parse();
        let Sources { revisions, values, objects, secrets, names, unquotable, .. } = sources;
        let objects = || objects.iter().map(AsRef::as_ref);
        let secrets = objects().flat_map(held_by).chain(secrets.iter().cloned()).collect();
        let names = &Names::of(objects(), &*names);
        known.set_names(names.clone());
        let stored = revisions.iter().map(|revision| &revision.values);
        let values = stored.chain(&*values);
        let values = values.enumerate().map(|(index, it)| (index.to_string(), it.clone().into()));
        unquotable.words.mask(&hiding(secrets, names).mask(&redact::message(message, &values.collect(), known)))
    }
}

/// The mask for the `texts` that a release's Secrets hold. A part of one of its `names` may be a user or a host, and is
/// left to the [`WordSearch`].
fn hiding(mut texts: BTreeSet<String>, names: &Names) -> Secrets {
    texts.retain(|text| text.len() >= SHORTEST_SECRET && !names.have(text));
    let secrets = Secrets::default();
    secrets.renew(texts, BTreeSet::new(), names.all().clone());
    secrets
}

/// The same for only the passwords in these Secrets. The words of a file or a connection string would garble a verdict.
pub(crate) fn hiding_passwords(objects: &[Value], names: &Names) -> Secrets {
    let texts: Vec<_> = objects.iter().flat_map(held_by).collect();
    let passwords = || texts.iter().flat_map(|text| passwords_in(text));
    let secrets = hiding(passwords().map(String::from).collect(), names);
    let has_words = |password: &&str| password.contains(['-', '_', '.', ';', ',']) && secrets.contains(password);
    passwords().filter(has_words).for_each(|it| secrets.add_whole(it));
    let is_new = |password: &String| !secrets.contains(password) && !names.have(password);
    objects.iter().flat_map(promised_passwords).filter(is_new).for_each(|it| secrets.add_whole(&it));
    secrets
}

/// Those that a Secret has under a key that sounds secret, however short they are.
fn promised_passwords(secret: &Value) -> Vec<String> {
    redact::passwords_of(secret, redact::promises_password)
}

/// Adds the release's own passwords to the `secrets` of a command. Fails if they cannot be read.
pub async fn add_passwords(secrets: &Secrets, cluster: &Cluster, snapshot: &Snapshot) -> Result<()> {
    let own = live_secrets::of_snapshot(cluster, snapshot).await?;
    let revisions = snapshot.history.live_revisions().into_iter();
    let names = Names::of(&revisions.flat_map(|revision| revision.known_objects()).collect::<Vec<_>>(), []);
    let texts: Vec<_> = own.iter().flat_map(held_by).collect();
    let passwords = texts.iter().flat_map(|text| passwords_in(text)).map(String::from);
    let passwords = passwords.chain(own.iter().flat_map(promised_passwords));
    passwords.filter(|it| !names.have(it)).for_each(|it| secrets.add_whole(&it));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_verdict_loses_its_passwords_and_keeps_its_words() {
        let texts = [
            "n4zVDiQl+=lZWsTR",
            "container-admin",
            "default",
            "hunter2",
            "postgres",
            "container=backups;AccountKey=c2VjcmV0a2V5",
            "receivers:\n- name: CrashLoopBackOff alerts\n  password: tr0ub4dor",
            "mysql://shop:h0rsebattery@db/container",
        ];
        let data = texts.map(|text| if text == "hunter2" { json!({"pass": text}) } else { json!({"a": text}) });
        let secrets = data.map(|data| json!({"kind": "Secret", "stringData": data}));
        let mask = hiding_passwords(&secrets, &Names::of([], [&"shop-postgresql".into()]));
        for (message, expected) in [
            ("container-admin n4zVDiQl+=lZWsTR, n4zVDiQl+=…", "*** ***, ***…"),
            ("c2VjcmV0a2V5 tr0ub4dor h0rsebattery hunter2", "*** *** *** ***"),
            ("container postgres is in CrashLoopBackOff (default-health)", ""),
        ] {
            assert_eq!(mask.mask(message), if expected.is_empty() { message } else { expected });
        }
    }
}
