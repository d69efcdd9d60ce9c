//! What a message about a release may quote, and must not show. A chart can make a password up or look it up, so the
//! values do not have them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use shturval_helm::redact;
use shturval_policy::plan::Target;
use shturval_policy::release::Release;
use shturval_util::json::{Values, text};
use shturval_util::secrets::{SHORTEST_SECRET, Secrets, held_by};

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

    /// The message without these secrets, and without those that are `known`.
    pub fn mask(&self, message: &str, known: &Secrets) -> String {
        let mut sources = self.0.lock();
        for revision in std::mem::take(&mut sources.revisions) {
            revision.parsed_objects().for_each(|object| sources.add(&object));
        }
        let rendered = rendered_secrets(sources.secrets.clone(), sources.names.clone());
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

/// The mask for the `texts` that a release's Secrets hold. The `names` of its objects stay readable, even if a Secret
/// holds a part of one, as a user or a host.
pub(crate) fn rendered_secrets(mut texts: BTreeSet<String>, names: BTreeSet<String>) -> Secrets {
    texts.retain(|text| text.len() >= SHORTEST_SECRET && !names.iter().any(|name| name.contains(text)));
    let secrets = Secrets::default();
    secrets.renew(texts, BTreeSet::new(), names);
    secrets
}
