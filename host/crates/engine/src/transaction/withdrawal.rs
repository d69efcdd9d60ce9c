//! The end of a change that the service no longer asks for, and of a hook that such a change has left running.

use anyhow::{Context, Result};
use shturval_api::{ExtraArgs, ObjectRef, Reason};
use shturval_helm::{Claim, StoredRevision};
use shturval_policy::notices::Notice;
use shturval_policy::plan::{Fault, FaultKind, Operation, Progress, Target};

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
        let may_go = progress.has_changed_nothing && fault.kind != FaultKind::Passing;
        may_go && self.is_withdrawn(target, progress).await
    }

    /// Deletes the pending revision of such a change. Returns the fault that says so.
    pub(super) async fn discard_after(&mut self, fault: &Fault, progress: &Progress) -> Result<Fault> {
        if fault.kind.is_revisions() {
            self.notify(Notice::warning(Reason::ChangeWithdrawn, fault));
        }
        self.discard(progress, self.history.newest_number()).await.map(|()| FaultKind::Withdrawn.because(fault))
    }

    /// Deletes the failed revisions after the deployed one, none of which has changed anything.
    pub async fn discard_failed(&mut self) -> Result<()> {
        let base = self.history.untouched_revision().context("the release has been changed")?;
        let progress = self.open(self.history.newest_number()).await?.progress().unwrap_or_default();
        self.discard(&progress, base + 1).await
    }

    /// Ends the change that has left a hook running, for one that has passed its dry runs. The hook may take minutes to
    /// stop, so the fault that it returns has the service read again.
    pub(super) async fn end_earlier_change(&mut self, earlier: &Progress) -> Result<Fault> {
        match earlier.has_changed_nothing {
            true => self.discard(earlier, self.history.newest_number()).await?,
            false => self.stop_newest_hook().await?,
        }
        Ok(FaultKind::Outdated.because("the hook of an earlier change has been stopped"))
    }

    /// Deletes the revisions from `first` on, which would call for an upgrade. The newest has this `progress`, and goes
    /// last, since it vouches for the others.
    async fn discard(&mut self, progress: &Progress, first: u32) -> Result<()> {
        self.stop(&progress.running).await?;
        let numbers = self.history.records.iter().map(|record| record.revision);
        self.delete_revisions(numbers.filter(|number| *number >= first).collect()).await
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
