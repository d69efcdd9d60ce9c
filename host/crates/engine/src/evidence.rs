//! Gathers what a release's objects have been made from: its charts, its values, and its last revisions.

use std::sync::Arc;

use serde_json::Value;
use shturval_helm::{Payload, StoredRevision};
use shturval_policy::release::{Record, Release};
use shturval_policy::snapshot::Snapshot;

use crate::deployed_charts::DeployedCharts;
use crate::live_secrets::MAX_REVISIONS;
use crate::lookups::{Origin, Rendition};
use crate::public_words::Inputs;

/// What a search for private words goes by.
#[derive(Default)]
pub(crate) struct Evidence {
    pub inputs: Inputs,
    /// The revisions that a message is about, and what is being deployed.
    pub current: Vec<Arc<Rendition>>,
    /// An old Pod may quote a password of these.
    pub former: Vec<Former>,
    /// Whether a subchart that is not at hand may have had a part in any of them.
    pub has_unseen_code: bool,
}

/// A revision that others have replaced.
pub(crate) struct Former {
    pub rendition: Arc<Rendition>,
    /// Those of its objects and hooks that have changed since, or are gone.
    pub objects: Vec<Arc<Value>>,
}

impl Evidence {
    /// For these `revisions` and the `new` one, as far as their charts are at hand.
    pub async fn gather(
        charts: &DeployedCharts,
        snapshot: &Snapshot,
        revisions: &[Arc<Release>],
        new: Option<&Arc<Rendition>>,
    ) -> Self {
        let (mut evidence, mut archives) = (Self::default(), Vec::new());
        // A revision may be damaged, or have been pruned just now.
        let fetch = async |number| StoredRevision::fetch(&charts.cluster, &snapshot.release.secret(number)).await.ok();
        if let Some(Origin::New { archive, values, .. }) = new.map(|new| &new.origin) {
            archives.push(archive.clone());
            evidence.inputs.add_values(values);
        }
        evidence.current.extend(new.cloned());

        let mut versions_at_hand = Vec::new();
        for revision in revisions {
            let fetched = charts.fetched(&snapshot.service, revision);
            let has_chart = !fetched.is_empty();
            archives.extend(fetched);
            versions_at_hand.extend(has_chart.then_some([&revision.chart, &revision.version]));
            evidence.inputs.has_gaps |= !has_chart;
            evidence.inputs.may_have_other_subcharts |= !revision.is_rendered_by_operator();
            let payload = fetch(revision.revision).await.map(|stored| stored.payload);
            let rendition = evidence.add_revision(snapshot, revision, payload, has_chart);
            evidence.current.push(rendition);
        }

        let is_former = |record: &&Record| revisions.iter().all(|it| it.revision != record.revision);
        for record in snapshot.history.records.iter().rev().take(MAX_REVISIONS).filter(is_former) {
            let Some(stored) = fetch(record.revision).await else { continue };
            let Ok(revision) = stored.release().map(Arc::new) else { continue };
            let changed =
                revision.objects.iter().filter(|object| revisions.iter().all(|it| !it.objects.contains(object)));
            let is_current = |hook: &Value| evidence.current.iter().flat_map(|it| &it.hooks).any(|it| **it == *hook);
            let hooks = stored.payload.hook_objects().into_iter().filter(|hook| !is_current(hook));
            let objects: Vec<_> = changed.flat_map(|it| serde_json::from_str(it)).chain(hooks).map(Arc::new).collect();
            if !objects.is_empty() {
                let has_chart = versions_at_hand.contains(&[&revision.chart, &revision.version]);
                let rendition = evidence.add_revision(snapshot, &revision, Some(stored.payload), has_chart);
                evidence.former.push(Former { rendition, objects });
            }
        }
        evidence.inputs.may_have_other_subcharts |= evidence.has_unseen_code;

        archives.sort_by(|one, other| one.path.cmp(&other.path));
        archives.dedup_by(|one, other| one.path == other.path);
        for archive in archives {
            evidence.inputs.add_archive(&archive).await;
        }
        evidence
    }

    fn add_revision(
        &mut self,
        snapshot: &Snapshot,
        revision: &Arc<Release>,
        payload: Option<Payload>,
        has_chart: bool,
    ) -> Arc<Rendition> {
        self.inputs.add_values(&revision.values);
        // It may have been installed from an edited copy of the repository's chart.
        self.inputs.add_files(payload.iter().flat_map(|it| it.chart_files()).flatten().collect());
        if !has_chart || !revision.is_rendered_by_operator() {
            self.has_unseen_code |= payload.as_ref().is_none_or(Payload::may_have_subcharts);
        }
        let hooks = payload.iter().flat_map(Payload::hook_objects).collect();
        Rendition::stored(&snapshot.release, revision, hooks).into()
    }
}
