//! The one decision of a pass. This file picks the goal, and `install` and `uninstall` the next action towards theirs.

mod facts;
mod install;
mod uninstall;
mod version;

use std::time::Duration;

use shturval_api::{Blocker, DeletionPolicy, Mode};

use crate::action::{Action, Comparison, Decision, Goal, Keep, Monitoring, RECHECK};
use crate::desired::{Desired, Merge};
use crate::memory::Memory;
use crate::snapshot::Snapshot;

pub use self::facts::{Facts, Timing};
pub use self::uninstall::uninstall_event;
pub use self::version::kept_revision;

/// What to do about a service. `desired` is an error if its patches could not be merged.
pub fn decide(facts: &Facts, desired: Result<&Desired, &Blocker>) -> Decision {
    let Facts { snapshot, memory, timing, .. } = facts;
    let undecided = |action, monitoring| Decision { goal: Goal::Unknown, action, monitoring };
    if let Some(action) = deletion_without_merge(snapshot, memory) {
        return undecided(action, Monitoring::Pause);
    }
    let if_repairs_go_on = |monitoring| if was_auto(snapshot, memory) { monitoring } else { Monitoring::Pause };
    if let Some(left) = timing.plugins_loading {
        return undecided(Action::Postpone(left), if_repairs_go_on(Monitoring::RepairOnly));
    }
    let desired = match desired {
        Ok(desired) => desired,
        Err(failure) => return undecided(Action::Blocked(failure.clone()), if_repairs_go_on(Monitoring::Follow)),
    };
    // The patch that made it manual may only be being replaced, or be the first to go of a folder that has the service.
    if let Some(left) = timing.input_gone.filter(|_| memory.leaves_manual(&desired.merge)) {
        return undecided(Action::Postpone(left), Monitoring::Pause);
    }

    let stopped = |goal, action| Decision { goal, action, monitoring: Monitoring::Stop };
    match (desired.merge.merged.mode, snapshot.service.is_deleted()) {
        (Mode::Manual, true) => stopped(Goal::Manual, Action::RemoveFinalizer(Some("a patch sets the mode to manual"))),
        (Mode::Manual, false) => stopped(Goal::Manual, Action::LeaveAlone),
        (Mode::Auto, false) => install::decide(facts, desired),
        (Mode::Auto, true) | (Mode::Absent, _) => stopped(Goal::Uninstalled, uninstall::next_action(facts, desired)),
    }
}

/// When to decide again even if nothing changes, because a fault that was worked around cannot announce its end.
pub fn recheck(snapshot: &Snapshot, merge: Option<&Merge>, decision: &Decision) -> Option<Duration> {
    let is_unverified = matches!(decision.action, Action::Keep(Keep { comparison: Comparison::Unverified(_), .. }));
    let is_merge_partial = merge.is_some_and(|merge| merge.skipped.is_some());
    (snapshot.unreadable.is_some() || is_merge_partial || is_unverified).then_some(RECHECK)
}

/// For a deleted service that can go whatever its patches and plugins say now.
fn deletion_without_merge(snapshot: &Snapshot, memory: &Memory) -> Option<Action> {
    let service = &snapshot.service;
    if !service.is_deleted() {
        return None;
    }
    let keep = if service.deletion_policy() == Ok(DeletionPolicy::Orphan) {
        "the deletion policy is Orphan"
    } else if service.mode() == Mode::Manual || memory.mode() == Some(Mode::Manual) {
        "the mode is manual"
    } else if snapshot.is_crd_deleted {
        "the service was only deleted along with its CRD"
    } else {
        let is_gone = snapshot.unreadable.is_none() && !snapshot.history.is_present();
        return (is_gone && memory.owed_after_hooks().is_none()).then_some(Action::RemoveFinalizer(None));
    };
    Some(Action::RemoveFinalizer(Some(keep)))
}

/// Whether drift is repaired while the mode cannot be worked out.
fn was_auto(Snapshot { service, unreadable, .. }: &Snapshot, memory: &Memory) -> bool {
    unreadable.is_none() && memory.mode() == Some(Mode::Auto) && service.mode() != Mode::Manual && !service.is_deleted()
}

#[cfg(test)]
mod tests;
