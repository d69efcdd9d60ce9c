//! Compares what a chart's `lookup` finds with the objects that the chart has made, or with its error. Only what they
//! share is kept, since a chart may list every Secret of the cluster.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};
use shturval_helm::Observer;
use shturval_helm::redact::{evident_passwords, passwords_of, promises_password, sounds_secret};
use shturval_util::secrets::{Overlap, Surplus, contents, held_by, runs};

/// The last words of the keys under which a Secret has a name. A chart may take a password from any other key, even
/// from one that sounds like a setting, such as `superuser`.
const KEYS_OF_NAMES: [&str; 4] = ["user", "username", "host", "database"];

/// The secrets that one rendering has found, as far as a revision's objects or an error have them.
pub(crate) struct FoundSecrets {
    overlap: Overlap,
    /// The files in the revision's own Secrets. Most of their words are the chart's.
    own_files: HashSet<String>,
    /// None until an object has been found.
    shared: Mutex<Option<BTreeSet<Surplus>>>,
}

impl FoundSecrets {
    pub fn for_objects<'a>(objects: impl Iterator<Item = &'a Value> + Clone) -> Result<Arc<Self>> {
        Ok(Self::new(Overlap::of(objects.clone())?, objects))
    }

    /// For the error of a template, in a release that has the `deployed` objects.
    pub fn for_error<'a>(error: &str, deployed: impl Iterator<Item = &'a Value>) -> Result<Arc<Self>> {
        Ok(Self::new(Overlap::of([&json!({"error": error})])?, deployed))
    }

    fn new<'a>(overlap: Overlap, own_objects: impl Iterator<Item = &'a Value>) -> Arc<Self> {
        let own_files = own_objects.flat_map(held_by).filter(|text| text.contains('\n')).collect();
        Arc::new(Self { overlap, own_files, shared: Mutex::default() })
    }

    /// What tells it of each object that a rendering finds.
    pub fn observer(self: &Arc<Self>) -> Observer {
        let found = self.clone();
        Arc::new(move |object| found.note(object))
    }

    /// Takes an answer of the API server, which may be one of discovery.
    fn note(&self, found: &Value) {
        if found["metadata"].is_object() {
            let secrets = self.secrets_in(found);
            let shared: Vec<_> = secrets.iter().flat_map(|secret| self.overlap.shared_with(secret)).collect();
            self.shared.lock().get_or_insert_default().extend(shared);
        }
    }

    /// None if `lookup` has found no object.
    pub fn shared_texts(&self) -> Option<BTreeSet<Surplus>> {
        self.shared.lock().clone()
    }

    /// The evident passwords of any object, and all that a Secret holds but for names and the revision's own files.
    fn secrets_in(&self, object: &Value) -> Vec<String> {
        // Helm's records are large, and no template can unpack them.
        if object["type"] == "helm.sh/release.v1" {
            return Vec::new();
        }
        let mut secrets = evident_passwords(object);
        if object["kind"] == "Secret" {
            secrets.extend(passwords_of(object, promises_password));
            let data = contents(object).into_iter().filter(|(key, _)| !is_for_a_name(key));
            let texts = data.map(|(_, content)| String::from_utf8_lossy(&content).trim().to_owned());
            secrets.extend(texts.filter(|text| !self.own_files.contains(text)));
        }
        secrets
    }
}

fn is_for_a_name(key: &str) -> bool {
    !sounds_secret(key) && runs(key).last().is_some_and(|word| KEYS_OF_NAMES.contains(&word.to_lowercase().as_str()))
}
