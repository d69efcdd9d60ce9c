//! The deletions that come after a change: objects that it has had to leave, and old revisions.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use shturval_api::{Address, ExtraArgs, Identity, names};
use shturval_cluster::Precondition;
use shturval_policy::deletion::Purpose;
use shturval_policy::plan::{self, Operation, Phase, Progress};
use shturval_policy::release::{Labels, Release, State};

use super::Transaction;
use super::draft::Draft;
use crate::apply::Journal;

/// A chart that makes up names brings new objects with every attempt.
const MAX_FAILED_KEPT: usize = 10;

impl Transaction<'_> {
    /// Removes what earlier revisions have and the newest one, which has succeeded, lacks.
    pub async fn clean_up(&mut self) -> Result<()> {
        let newest = self.history.newest.clone().context("the release is gone")?;
        ensure!(!newest.outlines.contains(&None), "there is no telling which objects revision {} has", newest.revision);
        let revisions = self.storage().inventory(&self.history).await?;
        let (_, has_leftovers) = self.remove(&revisions, Some(&newest), Purpose::Change).await?;
        if !has_leftovers {
            self.label(newest.revision, Labels::from([(names::LEFTOVERS_LABEL.into(), None)])).await?;
        }
        self.prune_history().await
    }

    /// After an uninstall: removes what it has left, and returns the objects that have yet to go.
    pub async fn remaining(&self) -> Result<Vec<Address>> {
        Ok(self.remove(&self.storage().inventory(&self.history).await?, None, Purpose::Uninstall).await?.0)
    }

    /// Deletes the objects that these revisions have and `staying` lacks. Returns those that were not gone yet, and
    /// whether any has to be judged again.
    pub(super) async fn remove(
        &self,
        revisions: &[Arc<Release>],
        staying: Option<&Release>,
        purpose: Purpose,
    ) -> Result<(Vec<Address>, bool)> {
        let draft = Draft::new(self.sharing(), None, Operation::CleanUp, &ExtraArgs::default());
        let mut draft = draft.after(revisions, self.history.deployed.as_ref());
        draft.target.objects = staying.iter().flat_map(|it| it.known_objects()).map(Arc::new).collect();
        draft.target.purpose = purpose;
        draft.target.began =
            self.history.newest.as_ref().filter(|it| it.state == State::Uninstalled).map(|it| it.since);

        let progress = Progress { phase: Phase::Objects, ..Progress::default() };
        let live = draft.survey(&progress).await;
        let mut plan = draft.plan_from(&live, &progress);
        if purpose == Purpose::Uninstall {
            // The uninstall has told of what it keeps.
            plan.stages.iter_mut().flat_map(|stage| &mut stage.steps).for_each(|step| step.notice = None);
        }
        let mut journal = Journal::new(&self.mandate.cluster, &self.mandate.tenure.writer, progress);
        self.drive(&draft, &mut journal, Some(plan), Phase::After).await?;
        Ok((plan::outstanding(&draft.target, &live), journal.progress.has_leftovers))
    }

    /// Ends an uninstall. The newest revision goes last, since it is what says that the uninstall is under way.
    pub async fn purge(&mut self) -> Result<()> {
        self.delete_revisions(self.history.records.iter().map(|record| record.revision).collect()).await
    }

    /// Keeps `--max-history` revisions. Beyond that, it keeps those that a rollback may need, and those without which
    /// some object would be forgotten.
    pub(super) async fn prune_history(&mut self) -> Result<()> {
        self.settle_history().await?;
        let targets = self.history.rollback_targets();
        let mut revisions: Vec<_> = self.history.records.iter().map(|record| record.revision).collect();
        revisions.retain(|revision| !targets.contains(revision));
        let excess = revisions.len().saturating_sub(self.mandate.max_history as usize);
        if excess == 0 {
            return Ok(());
        }
        let needed = self.needed(&self.storage().inventory(&self.history).await?);
        revisions.retain(|revision| !needed.contains(revision));
        revisions.truncate(excess);
        self.delete_revisions(revisions).await
    }

    /// The newest revision, the last that worked, and the first of the others to have each object. `after` hooks that
    /// have yet to run also need the one that was replaced.
    fn needed(&self, revisions: &[Arc<Release>]) -> BTreeSet<u32> {
        let worked = self.history.deployed.as_ref().map(|deployed| deployed.revision);
        let mut needed: BTreeSet<_> = worked.into_iter().chain([self.history.newest_number()]).collect();
        let owes_hooks =
            self.history.newest.as_ref().is_some_and(|it| it.labels.contains_key(names::AFTER_HOOKS_LABEL));
        needed.extend(self.history.replaced().filter(|_| owes_hooks));
        if revisions.iter().all(|revision| needed.contains(&revision.revision)) {
            return needed;
        }
        let (mut known, mut first_to_have) = (HashSet::new(), Vec::new());
        for revision in revisions {
            let count = known.len();
            known.extend(revision.known_objects().flat_map(|it| Identity::possible(&it, &self.release().namespace)));
            first_to_have.extend(Some(revision.revision).filter(|it| Some(*it) != worked && known.len() > count));
        }
        needed.extend(first_to_have.into_iter().rev().take(MAX_FAILED_KEPT));
        needed
    }

    pub(super) async fn delete_revisions(&mut self, revisions: Vec<u32>) -> Result<()> {
        for record in self.history.records.clone().iter().filter(|record| revisions.contains(&record.revision)) {
            // Another process may have installed the release anew, and its numbers begin at 1 again.
            let (secret, version) = (self.release().secret(record.revision), record.resource_version.to_string());
            let deleted = self.mandate.cluster.delete_if(&secret, Precondition::Version(&version)).await;
            deleted.with_context(|| format!("cannot delete {secret}"))?;
            self.history.records.retain(|other| other.revision != record.revision);
        }
        self.settle_history().await
    }

    /// Changes the labels of a revision, unless somebody else has written it since it was read.
    pub(super) async fn label(&mut self, revision: u32, labels: Labels) -> Result<()> {
        let secret = self.release().secret(revision);
        let known = self.history.records.iter().find(|record| record.revision == revision);
        let version = known.map(|record| record.resource_version);
        let lost = || plan::FaultKind::Lost.because("somebody else has changed the release");
        let labelled = shturval_helm::set_labels(&self.mandate.cluster, &secret, &labels, version).await;
        ensure!(!labelled.as_ref().is_err_and(|error| error.code == 409), lost());
        labelled.with_context(|| format!("cannot label {secret}"))?;
        let records = self.storage().probe(&self.history.records).await?;
        ensure!(shturval_policy::history::same_revisions(&records, &self.history.records), lost());
        self.history = self.storage().load_history(records, &self.history).await?;
        Ok(())
    }
}
