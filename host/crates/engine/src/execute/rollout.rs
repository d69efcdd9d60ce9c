//! What a rollout does besides its upgrade: the chart's tests, and the way back.

use shturval_api::{Blocker, ExtraArgs, Reason};
use shturval_helm::Target;
use shturval_policy::action::{Outcome, Rollback};
use shturval_policy::release::Release;
use shturval_util::json::Values;
use tokio_util::sync::CancellationToken;

use super::common::finish;
use crate::pass::Pass;
use crate::tracker::Tracker;

pub(super) async fn roll_back(
    pass: &Pass<'_>,
    Rollback { target, verdict, extra }: &Rollback,
    values: &Values,
    tracker: &mut Tracker,
    interrupt: &CancellationToken,
) -> Result<Outcome, Blocker> {
    let mut guard = pass.guard(tracker.history());
    let result = guard.roll_back(Target { release: &pass.snapshot.release, extra, values, interrupt }, *target).await;
    finish(pass, guard, tracker);
    result.map(|()| Outcome::Changed).map_err(|error| {
        let message = format!("cannot roll back to revision {target}: {error:#}; it is tried again, because {verdict}");
        Blocker::new(Reason::ErrorRollbackService, message)
    })
}

pub(super) async fn test(
    pass: &Pass<'_>,
    Release { revision, values, .. }: &Release,
    extra: &ExtraArgs,
    tracker: &mut Tracker,
    interrupt: &CancellationToken,
) -> Result<Outcome, Blocker> {
    let mut guard = pass.guard(tracker.history());
    let result = guard.test(Target { release: &pass.snapshot.release, extra, values, interrupt }).await;
    finish(pass, guard, tracker);
    match result {
        Ok(Ok(())) => Ok(Outcome::Changed),
        Ok(Err(failure)) => Ok(Outcome::Broken(Blocker::new(Reason::RolloutFailed, failure))),
        Err(error) => {
            let message = format!("verifying revision {revision}: the clock is stopped, because its tests cannot run");
            Err(Blocker::new(Reason::RolloutVerifying, error.context(message)))
        }
    }
}
