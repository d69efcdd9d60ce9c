//! The list of the objects that a service's changes have spared, and their deletion on request.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use shturval_api::{ExtraArgs, Identity, KeptObject, Kind, ObjectRef, PrunePolicy, Service};
use shturval_cluster::{ApiResult, Lenient, OPERATOR, Precondition};
use shturval_helm::StoredRevision;
use shturval_policy::history::History;
use shturval_policy::holding;
use shturval_policy::plan::{Action, Operation, Phase, Plan, Progress};
use shturval_policy::release::{Release, State};
use shturval_util::json::text;

use super::draft::Draft;
use crate::shared::Sharing;

/// What has become of a kept object.
pub enum Pruning {
    /// It is deleted, or in a dry run would be.
    Deleted,
    /// It was no longer there.
    Gone,
    /// It stays, for this reason.
    Stays(String),
}

impl Sharing<'_> {
    /// Adds objects to the service's list.
    pub(super) async fn note_kept(&self, objects: &[KeptObject]) -> ApiResult<()> {
        let address = Kind::of::<Service>(false).at("", self.service.name());
        let Some(Lenient::<Service>(service)) = self.cluster.get_as(&address).await? else { return Ok(()) };
        let mut kept = service.kept_objects();
        let news: Vec<_> = objects.iter().filter(|new| kept.iter().all(|known| known.uid != new.uid)).collect();
        if news.is_empty() {
            return Ok(());
        }
        kept.extend(news.into_iter().cloned());
        // Only this service's own passes write the list, so no version has to be named.
        let patch = json!({"metadata": {"annotations": KeptObject::annotations(&kept)}});
        self.cluster.merge_briefly(&address, &patch, OPERATOR).await.map(drop)
    }

    /// Deletes each of these objects that an upgrade with `prune: all` would, unless it is in use.
    pub async fn prune(&self, history: &History, kept: &[KeptObject], dry_run: bool) -> Result<Vec<Pruning>> {
        let mut present = Vec::new();
        for revision in history.live_revisions() {
            let stored = StoredRevision::fetch(self.cluster, &self.release.secret(revision.revision)).await?;
            present.extend(revision.known_objects().chain(stored.payload.hook_objects()));
        }
        let mut results = Vec::new();
        for object in kept {
            let pruned = self.prune_one(object, &present, dry_run).await;
            results.push(pruned.unwrap_or_else(|error| Pruning::Stays(format!("{error:#}"))));
        }
        Ok(results)
    }

    /// `present` are the objects and hooks of the release.
    async fn prune_one(&self, object: &KeptObject, present: &[Value], dry_run: bool) -> Result<Pruning> {
        let (home, outline) = (&self.release.namespace, object.outline());
        let found = self.cluster.find(&outline, home, true).await.context("it cannot be read")?;
        let Some((address, Some(live))) = found else { return Ok(Pruning::Gone) };
        if live["metadata"]["uid"] != object.uid || live["metadata"]["deletionTimestamp"].is_string() {
            return Ok(Pruning::Gone);
        }
        ensure!(
            !present.iter().any(|it| Identity::possible(it, home).contains(&address.identity())),
            "the release has it"
        );
        if let Some(user) = present.iter().find(|it| holding::needs(it, &live, home)) {
            bail!("the release's {} needs it", ObjectRef::of(user));
        }
        if address.kind.namespaced {
            let pods =
                self.cluster.list::<Value>(&Kind::of::<Pod>(true), &address.namespace, &Default::default()).await;
            let pods = pods.context("the Pods that may need it cannot be listed")?;
            if let Some(pod) = pods.iter().find(|pod| holding::needs(pod, &live, home)) {
                bail!("Pod {} needs it", text(&pod["metadata"]["name"]));
            }
        }
        let plan = self.plan_removal(&outline).await;
        let step = plan.steps().next().context("it has lost the marks of the release")?;
        ensure!(matches!(step.action, Action::Delete(_)), "{}", step.reason);
        if !dry_run {
            self.cluster.delete_if(&address, Precondition::Uid(&object.uid)).await.context("it cannot be deleted")?;
        }
        Ok(Pruning::Deleted)
    }

    /// As if a revision had had nothing but this object, and the next one dropped it with `prune: all`.
    async fn plan_removal(&self, outline: &Value) -> Plan {
        let objects = vec![outline.to_string().into()];
        let former = Arc::new(Release { state: State::Superseded, objects, ..Release::default() });
        let draft = Draft::new(*self, None, Operation::CleanUp, &ExtraArgs::default());
        let mut draft = draft.after(std::slice::from_ref(&former), Some(&former));
        draft.target.prune = PrunePolicy::All;
        draft.plan(&Progress { phase: Phase::Objects, ..Progress::default() }).await
    }
}
