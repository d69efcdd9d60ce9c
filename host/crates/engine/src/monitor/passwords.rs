//! The passwords that a chart has made up or looked up. An object's status or the refusal of a repair may quote them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shturval_cluster::Cluster;
use shturval_policy::release::ReleaseName;
use shturval_util::secrets::Secrets;

use super::view::View;
use crate::live_secrets;
use crate::pass::Engine;
use crate::redactor::hiding_passwords;
use crate::word_search::{Unquotable, WordSearch};

/// How soon a chart that has arrived late shows in a message.
const RETRY: Duration = Duration::from_secs(10);

/// Their masks, each with the number of the assignment that it was made under. They are made only once there is a
/// message.
#[derive(Default)]
pub(super) struct Passwords {
    in_secrets: Mutex<Option<(u64, Secrets)>>,
    elsewhere: Mutex<Option<(u64, Arc<Unquotable>)>>,
}

impl Passwords {
    /// Masks these texts in place. Returns when to try again, if they have lost words for want of the chart.
    pub async fn mask(&self, engine: &Engine, view: &View, texts: Vec<&mut String>) -> Option<Duration> {
        let messages: Vec<_> = texts.iter().map(|text| text.as_str()).collect();
        let (in_secrets, elsewhere) =
            tokio::join!(self.in_secrets(&engine.cluster, view), self.elsewhere(engine, view, &messages));
        let retry = (!elsewhere.will_do_for(&messages)).then_some(RETRY);
        texts.into_iter().for_each(|text| *text = elsewhere.words.mask(&in_secrets.mask(text)));
        retry
    }

    async fn in_secrets(&self, cluster: &Cluster, view: &View) -> Secrets {
        if let Some((_, mask)) = self.in_secrets.lock().clone().filter(|(number, _)| *number == view.number) {
            return mask;
        }
        let snapshot = &view.assignment.snapshot;
        let stored = live_secrets::of_release(cluster, &snapshot.release, &snapshot.history.records).await;
        let declared = view.objects.iter().filter(|object| object.reference.kind == "Secret");
        let mut secrets: Vec<_> = declared.map(|it| it.parse_declared(&view.release)).collect();
        secrets.extend(stored.iter().flatten().cloned());
        let ReleaseName { namespace, name } = &snapshot.release;
        let names = view.objects.iter().map(|object| &object.reference.name).chain([namespace, name]);
        let mask = hiding_passwords(&secrets, names.cloned().collect());
        *self.in_secrets.lock() = stored.map(|_| (view.number, mask.clone()));
        mask
    }

    async fn elsewhere(&self, engine: &Engine, view: &View, messages: &[&str]) -> Arc<Unquotable> {
        let (snapshot, revisions) = (&view.assignment.snapshot, std::slice::from_ref(&view.release));
        let search = WordSearch { downloads: &engine.downloads, snapshot, revisions, new: None };
        let objects = || view.release.parsed_objects().map(Arc::new).collect();
        let earlier = self.elsewhere.lock().clone().filter(|(number, _)| *number == view.number);
        let known = engine.secrets_of(&snapshot.service);
        let found = search.run(objects, &known, messages, earlier.map(|(_, found)| found)).await;
        *self.elsewhere.lock() = Some((view.number, found.clone()));
        found
    }

    /// Frees the memory of a service that has nothing to report.
    pub fn forget(&self) {
        self.in_secrets.lock().take();
        self.elsewhere.lock().take();
    }
}
