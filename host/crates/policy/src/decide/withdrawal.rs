//! An edit that is taken back while a hook of its upgrade outlasts the time-out.
//!
//! The upgrade's revision has failed by then, which alone would call for another upgrade. But if it has changed
//! nothing, and the release would be kept without it, it is deleted.

use shturval_api::names;

use super::facts::Facts;
use super::{install, rollout};
use crate::action::{Action, Change, Comparison, Keep, Recovery, Rollout};
use crate::desired::Desired;
use crate::history::History;
use crate::marks::Marks;
use crate::plan::Progress;
use crate::snapshot::Snapshot;

/// The deletion of the newest revision, if it is such a one.
pub(super) fn next_action(facts: &Facts, desired: &Desired) -> Option<Action> {
    let history = before_newest(&facts.snapshot.history)?;
    let failed = facts.snapshot.history.newest.as_ref()?;
    if install::is_wanted(failed, facts.snapshot, desired.values.as_ref().ok()?, desired) {
        return None;
    }
    let snapshot = &Snapshot { history, ..facts.snapshot.clone() };
    let action = rollout::next_action(&Facts { snapshot, ..*facts }, desired, &mut Rollout::default());
    let is_kept = matches!(action, Ok(Action::Keep(Keep { comparison: Comparison::Same | Comparison::Rejected, .. })));
    is_kept.then_some(Action::Change(Change::Recover(Recovery::Discard(failed.revision))))
}

/// The history as it was before the newest revision, if that has only run hooks after the deployed one.
fn before_newest(history: &History) -> Option<History> {
    let (newest, earlier) = history.records.split_last()?;
    let progress = Progress::of_failed(newest)?;
    let deployed =
        history.deployed.clone().filter(|it| earlier.last().is_some_and(|last| last.revision == it.revision));
    let awaits_rollback = history.rejection().is_some_and(|(_, rejection)| rejection.revision == newest.revision);
    if !progress.is_as_before || awaits_rollback {
        return None;
    }
    let mut records = earlier.to_vec();
    if let Some((revision, label)) = progress.lifted
        && let Some(target) = records.iter_mut().find(|record| record.revision == revision)
    {
        target.marks.rejection = Marks::parse(&[(names::REJECTED_LABEL.into(), label)].into(), revision).rejection;
    }
    Some(History { records, newest: Some(deployed?), writer: None, ..history.clone() })
}
