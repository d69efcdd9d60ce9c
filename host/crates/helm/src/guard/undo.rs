//! `atomic` and `cleanup-on-fail`. Helm's own versions delete whatever the failed revision lists.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Error, Result};
use futures::FutureExt;
use shturval_api::ExtraArgs;
use shturval_policy::deletion::Purpose;
use shturval_policy::release::{State, Verb};

use super::state::Guard;
use super::survey::Candidate;
use crate::command::Target;
use crate::error::{ErrorKind, HelmError};

/// Creation times are to the second. After this pause, whatever exists is older than the attempt's revision.
const CLOCK_TICK: Duration = Duration::from_secs(1);
/// In place of the hooks' key, which this uninstall does not have.
const NO_KEY: &str = "undo";

pub async fn prepare(extra: &ExtraArgs) {
    if extra.rollback_on_failure || extra.cleanup_on_fail {
        tokio::time::sleep(CLOCK_TICK).await;
    }
}

impl Guard<'_> {
    /// For an attempt that has made the revisions after `previous`. Returns its failure, with what was done about it.
    pub(super) async fn undo(&mut self, failure: Error, verb: Verb, target: Target<'_>, previous: u32) -> Error {
        let message = match self.take_back(verb, target, previous).boxed().await {
            Ok(None) => return failure,
            Ok(Some(outcome)) => format!("{failure:#}; {outcome}"),
            Err(error) => format!("{failure:#}; undoing it failed too: {error:#}"),
        };
        HelmError { kind: ErrorKind::of(&failure), message }.into()
    }

    async fn take_back(&mut self, verb: Verb, target: Target<'_>, previous: u32) -> Result<Option<String>> {
        let (is_atomic, is_upgrade) = (target.extra.rollback_on_failure, verb == Verb::Upgrade);
        let is_wanted = (is_atomic || (is_upgrade && target.extra.cleanup_on_fail)) && !target.interrupt.is_cancelled();
        if !is_wanted || self.history.newest.as_ref().is_none_or(|newest| newest.state != State::Failed) {
            return Ok(None);
        }
        let worked = self.history.deployed.clone().filter(|_| is_upgrade);
        if let Some(worked) = worked.as_ref().filter(|_| is_atomic) {
            self.roll_back(target, worked.revision).await?;
            return Ok(Some(format!("the release has been rolled back to revision {}", worked.revision)));
        }
        let staying = self.identities(worked.iter().flat_map(|worked| worked.known_objects()));
        let mut failed = self.inventory().await?;
        failed.retain(|revision| revision.revision > previous);
        let candidates = self.survey(&failed, &staying, Purpose::Change).await?;
        // A chart's hooks for an uninstall may destroy data, so they run only if there was nothing before.
        let is_first =
            !self.has_older_hooks.load(Ordering::Relaxed) && !candidates.iter().any(Candidate::predates_attempt);
        if !is_upgrade && !self.is_critical && is_first {
            self.uninstall(target, Purpose::Change, NO_KEY).await?;
            self.remaining(Purpose::Change).await?;
            self.purge().await?;
            return Ok(Some("the release has been uninstalled".into()));
        }
        candidates.iter().filter(|it| !it.predates_attempt()).for_each(|candidate| self.tell(candidate));
        self.delete(&candidates).await?;
        Ok(Some("the objects that this attempt made have been removed".into()))
    }
}
