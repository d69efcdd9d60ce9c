//! Goes on with a revision that is stored already: one that a process has left pending, or one that has failed while a
//! hook was running. A new revision would start that hook again, and a migration that outlasts the time-out would never
//! end.

use anyhow::Result;
use serde_json::Value;
use shturval_api::{ExtraArgs, Reason};
use shturval_helm::Claim;
use shturval_policy::action::Resume;
use shturval_policy::marks;
use shturval_policy::notices::Notice;
use shturval_policy::plan::{Operation, Phase, Progress};
use shturval_policy::release::{Labels, State};

use super::Transaction;
use super::revise::set_pending;
use crate::apply::Journal;

impl Transaction<'_> {
    /// Goes on with the pending revision that a process of the operator has left.
    pub async fn resume(&mut self, Resume { revision, extra, is_wanted, .. }: &Resume) -> Result<()> {
        let (mandate, stored) = (self.mandate, self.open(revision.revision).await?);
        let operation = match revision.state {
            State::PendingInstall => Operation::Install,
            State::PendingRollback => Operation::Rollback,
            _ => Operation::Upgrade,
        };
        self.note_start(operation);
        let mut progress = stored.progress().unwrap_or(Progress { phase: Phase::Before, ..Progress::default() });
        let mut draft = self.stored_draft(operation, revision, &stored.payload, extra, Some(&progress)).await?;
        draft.target.began = Some(revision.created);
        draft.target.kept_secrets.clone_from(&progress.kept_secrets);
        // A rollback always differs from the service's spec, and has to finish all the same.
        progress.is_withdrawn = !is_wanted && operation.is_rendered();
        let mut journal = Journal::new(&mandate.cluster, &mandate.tenure.writer, progress);
        journal.revision = Some(stored);
        journal.write().await?;
        if extra.no_hooks {
            // No step will wait for it.
            self.stop(&journal.progress.running).await?;
            journal.progress.running.clear();
        }
        self.hold_shared_objects(&draft.target).await;
        let (has_widened_crds, former) = (journal.progress.has_widened_crds, self.history.deployed.clone());
        self.finish(&draft, journal, None, *is_wanted).await?;
        if has_widened_crds && let Err(error) = self.narrow_crds(revision, former.as_deref()).await {
            self.notify(Notice::warning(Reason::CrdSkipped, error));
        }
        Ok(())
    }

    /// The progress of a change with this `goal` that has yet to begin.
    pub(super) fn fresh_progress(&self, goal: &Value) -> Progress {
        let request = marks::request(goal, &self.pass.snapshot.service);
        Progress { request, base: self.history.untouched_revision(), ..Progress::default() }
    }

    /// Whether a change with this `goal` is one more attempt at the one that has come this far.
    pub(super) fn repeats(&self, goal: &Value, earlier: &Progress) -> bool {
        marks::repeats(&earlier.request, goal, &self.pass.snapshot.service)
    }

    /// Makes the newest revision pending again, if it has failed at the same `goal` and has left a hook running.
    pub(super) async fn reopen(
        &mut self,
        goal: &Value,
        rolls_back_to: Option<u32>,
        labels: &Labels,
        extra: &ExtraArgs,
    ) -> Result<Option<Resume>> {
        let progress = self.history.progress_with_running_hook().filter(|earlier| self.repeats(goal, earlier));
        let (Some(progress), Some(failed)) = (progress, self.history.newest.clone()) else { return Ok(None) };
        let mut stored = self.open(failed.revision).await?;
        let progress = Progress { stalled_since: None, has_changed_nothing: false, ..progress };
        set_pending(&mut stored.payload, !failed.is_upgrade, rolls_back_to);
        self.confirm().await?;
        let claim = Claim { writer: Some(&self.mandate.tenure.writer), progress: Some(&progress) };
        stored.store(&self.mandate.cluster, labels, claim).await?;
        self.absorb(&stored, None)?;
        let is_rollout = stored.record().marks.is_verifying();
        let resume = |revision| Resume { revision, extra: extra.clone(), is_wanted: true, is_rollout };
        Ok(self.history.newest.clone().map(resume))
    }
}
