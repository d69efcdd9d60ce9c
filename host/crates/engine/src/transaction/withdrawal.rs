//! The end of a change that the service no longer asks for, and of a hook that such a change has left running.

use anyhow::Result;
use shturval_api::{ExtraArgs, ObjectRef, Reason, names};
use shturval_helm::{Claim, StoredRevision};
use shturval_policy::notices::Notice;
use shturval_policy::plan::{Fault, FaultKind, Operation, Progress, Target};
use shturval_policy::release::Labels;

use super::Transaction;
use super::draft::Draft;
use crate::apply::Journal;
use crate::edits::asks_for_something_else;

impl Transaction<'_> {
    /// Whether the edit that has begun an install or upgrade has been taken back, or has been followed by another.
    pub(super) async fn is_withdrawn(&self, target: &Target, progress: &Progress) -> bool {
        match self.history.newest.as_ref().filter(|_| target.operation.is_rendered() && !progress.is_withdrawn) {
            Some(pending) => Box::pin(asks_for_something_else(self.pass, Some(&pending.version))).await,
            None => progress.is_withdrawn,
        }
    }

    /// Whether a change that this fault has ended is withdrawn, and has left the release as it was. Nothing has to be
    /// undone then, and the fault is no longer of interest.
    pub(super) async fn gives_way(&self, fault: &Fault, target: &Target, progress: &Progress) -> bool {
        // The chart's hooks for a rollback may have to undo what a failed one has done.
        let is_undone = target.extra.rollback_on_failure && fault.kind == FaultKind::Failed;
        let may_go = progress.is_as_before && !is_undone && fault.kind != FaultKind::Passing;
        may_go && self.is_withdrawn(target, progress).await
    }

    /// Deletes the pending revision of such a change. Returns the fault that says so.
    pub(super) async fn discard_after(&mut self, fault: &Fault, progress: &Progress) -> Result<Fault> {
        if fault.kind.is_revisions() {
            self.notify(Notice::warning(Reason::ChangeWithdrawn, fault));
        }
        self.discard(progress).await.map(|()| FaultKind::Withdrawn.because(fault))
    }

    /// Deletes the newest revision, which has failed with a hook that still runs.
    pub async fn discard_failed(&mut self) -> Result<()> {
        let stored = self.open(self.history.newest_number()).await?;
        self.discard(&stored.progress().unwrap_or_default()).await
    }

    /// Ends the change of such a revision, for one that has passed its dry runs. Its hook may take minutes to stop, so
    /// the fault that it returns has the service read again.
    pub(super) async fn end_earlier_change(&mut self, earlier: &Progress) -> Result<Fault> {
        match earlier.is_as_before {
            true => self.discard_failed().await?,
            false => self.stop_newest_hook().await?,
        }
        Ok(FaultKind::Outdated.because("the hook of an earlier change has been stopped"))
    }

    /// As a failed one, the newest revision would call for an upgrade.
    async fn discard(&mut self, progress: &Progress) -> Result<()> {
        self.restore_rejection(progress).await?;
        self.stop(&progress.running).await?;
        self.delete_revisions(vec![self.history.newest_number()]).await
    }

    /// Without its rejection, a return to the former inputs would deploy them.
    pub(super) async fn restore_rejection(&mut self, progress: &Progress) -> Result<()> {
        let Some((revision, label)) = progress.lifted.clone() else { return Ok(()) };
        self.label(revision, Labels::from([(names::REJECTED_LABEL.into(), Some(label))])).await
    }

    /// Stops a hook that this revision's change has left running, and with which nobody will go on.
    pub(super) async fn stop_hook(&mut self, stored: &mut StoredRevision) -> Result<()> {
        let Some(Progress { running, .. }) = stored.progress().filter(|it| !it.running.is_empty()) else {
            return Ok(());
        };
        self.stop(&running).await?;
        stored.note(&self.mandate.cluster, Claim::default()).await?;
        self.absorb(stored, None)
    }

    /// The same for the newest revision.
    pub(super) async fn stop_newest_hook(&mut self) -> Result<()> {
        let mut stored = self.open(self.history.newest_number()).await?;
        self.stop_hook(&mut stored).await
    }

    pub(super) async fn stop(&self, running: &[ObjectRef]) -> Result<(), Fault> {
        if running.is_empty() {
            return Ok(());
        }
        // A Pod on a dead node never ends, and must not keep other services waiting.
        self.mandate.leave_queue();
        let draft = Draft::new(self.sharing(), None, Operation::CleanUp, &ExtraArgs::default());
        let mut journal = Journal::new(&self.mandate.cluster, &self.mandate.tenure.writer, Progress::default());
        let stopping = async {
            for stage in draft.plan_stop(running).await?.stages {
                self.executor(&draft.target).run(&stage, &mut journal).await?;
            }
            Ok(())
        };
        self.mandate.bound(Box::pin(stopping)).await
    }
}
