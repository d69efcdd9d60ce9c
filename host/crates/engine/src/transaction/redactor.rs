//! What a message about a change may quote, and must not show. A chart can make a password up or look it up, so the
//! values do not have them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::Value;
use shturval_helm::redact;
use shturval_policy::plan::Target;
use shturval_policy::release::Release;
use shturval_util::json::{Values, entries, text};
use shturval_util::secrets::{SHORTEST_SECRET, Secrets};

/// The values and the rendered Secrets of the revisions that a change deals with.
#[derive(Default)]
pub(super) struct Redactor(Mutex<Sources>);

#[derive(Default)]
struct Sources {
    values: Vec<Values>,
    /// Their objects are searched only once there is a message.
    revisions: Vec<Arc<Release>>,
    secrets: BTreeSet<String>,
    /// The objects' names. They stay readable even if a Secret holds one, as a user or a host.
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

    /// The message without these secrets, and without those that are `known`.
    pub fn mask(&self, message: &str, known: &Secrets) -> String {
        let mut sources = self.0.lock();
        for revision in std::mem::take(&mut sources.revisions) {
            revision.parsed_objects().for_each(|object| sources.add(&object));
        }
        let rendered = Secrets::default();
        rendered.renew(sources.secrets.clone(), BTreeSet::new(), sources.names.clone());
        let values = sources.values.iter().enumerate().map(|(index, it)| (index.to_string(), it.clone().into()));
        rendered.mask(&redact::message(message, &values.collect(), known))
    }
}

impl Sources {
    fn add(&mut self, object: &Value) {
        self.names.insert(text(&object["metadata"]["name"]).into());
        if object["kind"] != "Secret" {
            return;
        }
        let decoded = entries(&object["data"]).filter_map(|(_, value)| BASE64_STANDARD.decode(text(value)).ok());
        let plain = entries(&object["stringData"]).map(|(_, value)| text(value).into());
        let contents = decoded.chain(plain).map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        self.secrets.extend(contents.filter(|content| content.len() >= SHORTEST_SECRET));
    }
}
