//! Finds the charts that a release's objects come from, in order to tell [their words](crate::public_words) from
//! secrets. Helm stores no subcharts, so a chart may have to be downloaded. That is put off until a message needs it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_artifacts::Archive;
use shturval_helm::StoredRevision;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::Values;
use shturval_util::secrets::{PrivateWords, Secrets};

use crate::pass::Engine;
use crate::public_words::Inputs;
use crate::repository;

/// How long a message waits for the downloads.
const TIMEOUT: Duration = Duration::from_secs(5);

/// What some objects have been made from.
#[derive(Clone, Default)]
pub(crate) struct Provenance {
    pub revisions: Vec<Arc<Release>>,
    /// The chart and the values that are being deployed.
    pub new: Option<(Arc<Archive>, Values)>,
}

/// The words of those objects that no message may quote.
#[derive(Default)]
pub(crate) struct Unquotable {
    pub words: PrivateWords,
    /// Whether some may only be the words of a subchart that is not at hand.
    has_gaps: bool,
}

impl Unquotable {
    /// False if the whole charts might leave more of these messages readable.
    pub fn will_do_for(&self, messages: &[&str]) -> bool {
        !self.has_gaps || !messages.iter().any(|message| self.words.occur_in(message))
    }
}

impl Provenance {
    /// The private words of the `objects`, as exactly as these `messages` need them.
    pub async fn private_words(
        &self,
        (engine, snapshot): (&Engine, &Snapshot),
        objects: &[Arc<Value>],
        known: &Secrets,
        messages: &[&str],
    ) -> Unquotable {
        let judge = |inputs: Inputs| {
            let (has_gaps, objects) = (inputs.has_gaps, || objects.iter().map(AsRef::as_ref));
            let Some(mut public) = inputs.public_words(snapshot, known) else { return Unquotable::default() };
            public.add_names(objects());
            Unquotable { words: public.private_in(objects(), known), has_gaps }
        };
        let unquotable = judge(self.inputs(engine, snapshot).await);
        if unquotable.will_do_for(messages) {
            return unquotable;
        }
        let downloaded = tokio::time::timeout(TIMEOUT, Box::pin(self.download(engine, snapshot))).await;
        if let Err(error) = downloaded.context("the repository does not answer").flatten() {
            tracing::debug!(%error, "a message is masked without its chart");
        }
        judge(self.inputs(engine, snapshot).await)
    }

    /// What is at hand.
    async fn inputs(&self, engine: &Engine, snapshot: &Snapshot) -> Inputs {
        let mut inputs = Inputs::default();
        let mut archives: Vec<_> = self.new.iter().map(|(archive, _)| archive.clone()).collect();
        self.new.iter().for_each(|(_, values)| inputs.add_values(values));
        for revision in &self.revisions {
            inputs.add_values(&revision.values);
            let fetched = fetched(engine, snapshot, revision);
            if fetched.is_empty() {
                let stored = StoredRevision::fetch(&engine.cluster, &snapshot.release.secret(revision.revision)).await;
                inputs.add_part(stored.and_then(|stored| stored.payload.chart_files()).unwrap_or_default());
            }
            archives.extend(fetched);
        }
        archives.sort_by(|one, other| one.path.cmp(&other.path));
        archives.dedup_by(|one, other| one.path == other.path);
        for archive in archives {
            inputs.add_archive(&archive).await;
        }
        inputs
    }

    /// Brings the missing charts into the cache.
    async fn download(&self, engine: &Engine, snapshot: &Snapshot) -> Result<()> {
        let repository = repository::of_service(&engine.cluster, &snapshot.service).await?;
        for revision in self.revisions.iter().filter(|revision| fetched(engine, snapshot, revision).is_empty()) {
            repository::chart_of(&repository, &engine.charts, &snapshot.service, revision).await?;
        }
        Ok(())
    }
}

fn fetched(engine: &Engine, snapshot: &Snapshot, revision: &Release) -> Vec<Arc<Archive>> {
    engine.charts.fetched(&snapshot.service.spec.reponame, &revision.chart, &revision.version)
}
