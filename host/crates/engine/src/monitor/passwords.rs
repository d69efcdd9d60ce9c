//! The passwords that a chart has made up or looked up. An object's status or the refusal of a repair may quote them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use shturval_cluster::Cluster;
use shturval_policy::release::ReleaseName;
use shturval_util::secrets::{Names, Secrets};

use super::view::View;
use crate::deployed_charts::BRIEFLY;
use crate::live_secrets;
use crate::pass::Engine;
use crate::redactor::hiding_passwords;
use crate::word_search::{Unquotable, WordSearch};

/// How soon a chart or a rendering that has arrived late shows in a message.
const RETRY: Duration = Duration::from_secs(10);

/// Their masks, each with the number of the assignment that it was made under. They are made only once there is a
/// message.
#[derive(Default)]
pub(super) struct Passwords {
    in_secrets: Mutex<Option<(u64, Arc<InSecrets>)>>,
    elsewhere: Mutex<Option<(u64, Arc<Unquotable>)>>,
}

/// What the release's own Secrets have.
struct InSecrets {
    /// Each as it is stored, and as it has been seen.
    secrets: Vec<Value>,
    /// The messages at the time of the last reading. A new one may quote what a controller has filled in since.
    messages: Vec<String>,
    mask: Secrets,
    /// See [`WordSearch::passwords`].
    passwords: Vec<String>,
}

impl Passwords {
    /// Masks these texts in place. Returns when to try again, if they have lost words for want of the chart.
    pub async fn mask(&self, engine: &Engine, view: &View, mut texts: Vec<&mut String>) -> Option<Duration> {
        let messages: Vec<_> = texts.iter().map(|text| text.as_str()).collect();
        let in_secrets = self.in_secrets(&engine.cluster, view, &messages).await;
        let elsewhere = self.elsewhere(engine, view, &in_secrets.passwords, &messages).await;
        let retry = (!elsewhere.will_do_for(&messages)).then_some(RETRY);
        texts.iter_mut().for_each(|text| **text = in_secrets.mask.mask(text));
        elsewhere.mask_verdicts(&engine.cluster, &view.assignment.snapshot.release.namespace, texts).await;
        retry
    }

    async fn in_secrets(&self, cluster: &Cluster, view: &View, messages: &[&str]) -> Arc<InSecrets> {
        let earlier = self.in_secrets.lock().clone().filter(|(number, _)| *number == view.number);
        let snapshot = &view.assignment.snapshot;
        let (mut secrets, is_whole) = match earlier {
            Some((_, found)) if found.secrets.is_empty() || found.messages == messages => return found,
            Some((_, found)) => (found.secrets.clone(), true),
            None => {
                let stored = live_secrets::stored(cluster, &snapshot.release, &snapshot.history.records).await;
                let declared = view.objects.iter().filter(|object| object.reference.kind == "Secret");
                let declared = declared.map(|it| it.parse_declared(&view.release));
                (declared.chain(stored.iter().flatten().cloned()).collect(), stored.is_some())
            }
        };
        let live = live_secrets::as_they_are(cluster, &snapshot.release, &secrets).await;
        let is_whole = is_whole && live.is_some();
        for secret in live.into_iter().flatten() {
            if secrets.iter().all(|seen| seen["data"] != secret["data"]) {
                secrets.push(secret);
                // The search for words has not known its passwords.
                self.elsewhere.lock().take();
            }
        }
        let ReleaseName { namespace, name } = &snapshot.release;
        let names = Names::of([], view.objects.iter().map(|object| &object.reference.name).chain([namespace, name]));
        let mask = hiding_passwords(&secrets, &names);
        let (passwords, messages) =
            (live_secrets::possible_passwords(&secrets), messages.iter().map(|it| it.to_string()));
        let found = Arc::new(InSecrets { secrets, messages: messages.collect(), mask, passwords });
        *self.in_secrets.lock() = is_whole.then(|| (view.number, found.clone()));
        found
    }

    async fn elsewhere(
        &self,
        engine: &Engine,
        view: &View,
        passwords: &[String],
        messages: &[&str],
    ) -> Arc<Unquotable> {
        let (snapshot, revisions) = (&view.assignment.snapshot, std::slice::from_ref(&view.release));
        let (charts, known) = (&engine.deployed_charts, &engine.secrets_of(&snapshot.service));
        let search = WordSearch { charts, snapshot, revisions, new: None, known, passwords, patience: BRIEFLY };
        let objects = || view.release.parsed_objects().map(Arc::new).collect();
        let earlier = self.elsewhere.lock().clone().filter(|(number, _)| *number == view.number);
        let found = search.run(objects, messages, earlier.map(|(_, found)| found)).await;
        *self.elsewhere.lock() = Some((view.number, found.clone()));
        found
    }

    /// Frees the memory of a service that has nothing to report.
    pub fn forget(&self) {
        self.in_secrets.lock().take();
        self.elsewhere.lock().take();
    }
}
