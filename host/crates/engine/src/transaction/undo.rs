//! `atomic` and `cleanup-on-fail`. Each is one more plan, under the same rules as any other.

use anyhow::{Error, Result, anyhow};
use shturval_policy::deletion::Purpose;
use shturval_policy::plan::{Fault, Operation, Phase, Progress, Target};
use shturval_policy::release::Labels;

use super::{Ending, Transaction};

/// In place of the plugins' key, which this uninstall does not have.
const NO_KEY: &str = "undo";

impl Transaction<'_> {
    /// For the newest revision, which has just failed. Returns its failure, with what has been done about it.
    pub(super) async fn undo(&mut self, fault: Fault, target: &Target, progress: &Progress) -> Error {
        self.note_end(false);
        let undone = self.take_back(target, progress).await;
        self.note_end(undone.is_ok());
        self.ending = fault.kind.is_revisions().then_some(Ending::Broken);
        match undone {
            Ok(None) => fault.into(),
            Ok(Some(outcome)) => anyhow!("{fault}; {outcome}"),
            Err(error) => anyhow!("{fault}; undoing it failed too: {error:#}"),
        }
    }

    async fn take_back(&mut self, target: &Target, progress: &Progress) -> Result<Option<String>> {
        let Target { operation, extra, .. } = target;
        let (is_atomic, is_upgrade) = (extra.rollback_on_failure, *operation == Operation::Upgrade);
        let is_wanted = is_atomic || (is_upgrade && extra.cleanup_on_fail);
        // Nothing has been made yet, and the next attempt is to follow at once.
        let only_waits = !is_atomic && progress.phase == Phase::Before && !progress.running.is_empty();
        if !is_wanted || only_waits || *operation == Operation::Rollback || self.mandate.interrupt.is_cancelled() {
            return Ok(None);
        }
        let extra = &extra.clone().without_rollback();
        let worked = self.history.deployed.clone().filter(|_| is_upgrade);
        if let Some(worked) = worked.as_ref().filter(|_| is_atomic) {
            self.roll_back(worked.revision, extra, Labels::new()).await?;
            return Ok(Some(format!("the release has been rolled back to revision {}", worked.revision)));
        }
        // A chart's hooks for an uninstall may destroy data, so they run only if there was nothing before.
        if !is_upgrade && progress.is_first && !self.pass.snapshot.service.spec.iscritical {
            self.uninstall(extra, Purpose::Change, NO_KEY).await?;
            self.purge().await?;
            return Ok(Some("the release has been uninstalled".into()));
        }
        // The next attempt cannot go on after writes that have been taken back.
        if is_atomic || progress.phase > Phase::Before {
            self.stop_newest_hook().await?;
        }
        let failed: Vec<_> = self.history.newest.iter().cloned().collect();
        self.remove(&failed, worked.as_deref(), Purpose::Change).await?;
        Ok(Some("the objects that this attempt made have been removed".into()))
    }
}
