//! What a message about a release may quote, and must not show. A chart can make a password up or look it up, so the
//! values do not have them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;
use shturval_artifacts::Archive;
use shturval_cluster::Cluster;
use shturval_helm::redact;
use shturval_policy::plan::Target;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{Values, text};
use shturval_util::secrets::{SHORTEST_SECRET, Secrets, held_by, passwords_in};

use crate::live_secrets;
use crate::pass::Pass;
use crate::public_words::{is_in_name, may_exist};
use crate::word_search::{Unquotable, WordSearch};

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
        let search = WordSearch { downloads: &engine.downloads, snapshot, revisions: &revisions, new: new.as_ref() };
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

/// The mask for the `texts` that a release's Secrets hold. The `names` of its objects stay readable, even if a Secret
/// holds a part of one, as a user or a host.
fn hiding(mut texts: BTreeSet<String>, names: BTreeSet<String>) -> Secrets {
    texts.retain(|text| text.len() >= SHORTEST_SECRET && !is_in_name(text, &names));
    let secrets = Secrets::default();
    secrets.renew(texts, BTreeSet::new(), names);
    secrets
}

/// The same for only the passwords in these Secrets. The words of a file or a connection string would garble a verdict.
pub(crate) fn hiding_passwords(objects: &[Value], names: BTreeSet<String>) -> Secrets {
    let texts: Vec<_> = objects.iter().flat_map(held_by).collect();
    let passwords = || texts.iter().flat_map(|text| passwords_in(text));
    let secrets = hiding(passwords().map(String::from).collect(), names.clone());
    let has_words = |password: &&str| password.contains(['-', '_', '.', ';', ',']) && secrets.contains(password);
    passwords().filter(has_words).for_each(|it| secrets.add_whole(it));
    let is_new = |password: &String| !secrets.contains(password) && !is_in_name(password, &names);
    objects.iter().flat_map(evident_passwords).filter(is_new).for_each(|it| secrets.add_whole(&it));
    secrets
}

/// Those that a Secret has under a key that sounds secret, however short they are.
fn evident_passwords(secret: &Value) -> Vec<String> {
    redact::passwords_of(secret, redact::promises_password)
}

/// Adds the release's own passwords to the `secrets` of a command. Fails if they cannot be read.
pub async fn add_passwords(secrets: &Secrets, cluster: &Cluster, snapshot: &Snapshot) -> Result<()> {
    let own = live_secrets::of_release(cluster, &snapshot.release, &snapshot.history.records).await;
    let own = own.context("the Secrets of the release cannot be read")?;
    let objects = snapshot.history.live_revisions().into_iter().flat_map(|revision| revision.known_objects());
    let names = objects.map(|object| text(&object["metadata"]["name"]).to_owned()).collect();
    let texts: Vec<_> = own.iter().flat_map(held_by).collect();
    let passwords = texts.iter().flat_map(|text| passwords_in(text)).map(String::from);
    let passwords = passwords.chain(own.iter().flat_map(evident_passwords));
    passwords.filter(|it| !is_in_name(it, &names)).for_each(|it| secrets.add_whole(&it));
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
        let mask = hiding_passwords(&secrets, ["shop-postgresql".into()].into());
        for (message, expected) in [
            ("container-admin n4zVDiQl+=lZWsTR, n4zVDiQl+=…", "*** ***, ***…"),
            ("c2VjcmV0a2V5 tr0ub4dor h0rsebattery hunter2", "*** *** *** ***"),
            ("container postgres is in CrashLoopBackOff (default-health)", ""),
        ] {
            assert_eq!(mask.mask(message), if expected.is_empty() { message } else { expected });
        }
    }
}
