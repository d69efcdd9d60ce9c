//! An edit that is taken back after a hook before its upgrade has failed, or has outlasted the time-out.
//!
//! The upgrade's revision has failed by then, which alone would call for another upgrade. But if no attempt has changed
//! anything, and the release would be kept without them, their revisions are deleted.

use super::facts::Facts;
use super::{install, rollout};
use crate::action::{Action, Change, Comparison, Keep, Recovery, Rollout};
use crate::desired::Desired;
use crate::history::History;
use crate::snapshot::Snapshot;

/// The deletion of the revisions after the deployed one, if they are such.
pub(super) fn next_action(facts: &Facts, desired: &Desired) -> Option<Action> {
    let history = before_failures(&facts.snapshot.history)?;
    let failed = facts.snapshot.history.newest.as_ref()?;
    if install::is_wanted(failed, facts.snapshot, desired.values.as_ref().ok()?, desired) {
        return None;
    }
    let snapshot = &Snapshot { history, ..facts.snapshot.clone() };
    let action = rollout::next_action(&Facts { snapshot, ..*facts }, desired, &mut Rollout::default());
    let is_kept = matches!(action, Ok(Action::Keep(Keep { comparison: Comparison::Same | Comparison::Rejected, .. })));
    is_kept.then_some(Action::Change(Change::Recover(Recovery::Discard(failed.revision))))
}

/// The history as it was before its failed revisions, if those have only run hooks.
fn before_failures(history: &History) -> Option<History> {
    let base = history.untouched_revision().filter(|base| *base < history.newest_number())?;
    if history.rejection().is_some_and(|(_, rejection)| rejection.revision == history.newest_number()) {
        // It awaits its rollback.
        return None;
    }
    let records = history.records.iter().filter(|record| record.revision <= base).cloned().collect();
    Some(History { records, newest: history.deployed.clone(), writer: None, ..history.clone() })
}
