//! Makes a change that has been prepared. Each kind of change has a file of its own.

mod deploy;
mod follow_up;
mod hooks;
mod rollout;
mod stuck_pods;
mod uninstall;

use shturval_api::{Blocker, Reason};
use shturval_policy::action::Outcome;

use crate::pass::Pass;
use crate::prepare::Prepared;
use crate::tracker::Tracker;
use crate::transaction::Mandate;

pub use self::follow_up::{clean_up, purge};
pub use self::hooks::{clean_up_for_hooks, write_for_waiting_hook};
pub use self::stuck_pods::replace_stuck_pods;

/// Makes the change.
pub async fn execute(pass: &Pass<'_>, prepared: &Prepared<'_>, tracker: &mut Tracker, mandate: &Mandate) -> Outcome {
    match hooks::begin(pass, prepared).await {
        Ok(None) => {}
        Ok(Some(wait)) => return Outcome::Waiting(wait),
        Err(failure) => return Outcome::Failed(failure),
    }
    match prepared {
        Prepared::Deploy(prepared) => deploy::run(pass, prepared, tracker, mandate).await,
        Prepared::Uninstall(prepared) => uninstall::run(pass, prepared, tracker, mandate).await,
        Prepared::Recover(recovery) => deploy::recover(pass, recovery, tracker, mandate).await,
        Prepared::RollBack(prepared) => rollout::roll_back(pass, prepared, tracker, mandate).await,
        Prepared::Relabel(revision, labels) => {
            match tracker.set_labels(&pass.engine.cluster, *revision, labels).await {
                Ok(()) => Outcome::Changed,
                Err(error) => Outcome::Failed(Blocker::new(Reason::ErrCheckSscStatus, error)),
            }
        }
        Prepared::Test(release, extra) => rollout::test(pass, release, extra, tracker, mandate).await,
        Prepared::FollowUp(follow_up) => {
            follow_up::run(pass, follow_up, tracker, mandate).await.unwrap_or_else(Outcome::Failed)
        }
    }
}
