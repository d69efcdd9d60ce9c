//! The steps that are left of a change which the service no longer asks for.

use std::sync::Arc;

use serde_json::Value;
use shturval_api::ObjectRef;

use super::fault::FaultKind;
use super::hook::{Hook, ON_SUCCESS, runs_to_completion};
use super::inventory::Inventory;
use super::progress::{Phase, Progress};
use super::step::{Action, Obstacle, Plan, Stage, Step};
use super::target::{ChartHook, Target};

/// Leaves only the wait for a hook that is running and the removal of the hooks' objects. Then the change gives way,
/// unless it is past its first hooks and has nothing left to do.
pub(super) fn cut_short(plan: &mut Plan, target: &Target, progress: &Progress) {
    let winds_up = |step: &Step| match &step.action {
        Action::Hook(hook) => progress.run(hook.hook, Phase::Before).is_some_and(|run| run.is_made),
        action => matches!(action, Action::Delete(_)),
    };
    let is_dropped = |stage: &mut Stage| stage.phase != Phase::Before || !stage.steps.iter().all(winds_up);
    let dropped: Vec<_> = plan.stages.extract_if(.., is_dropped).flat_map(|stage| stage.steps).collect();
    let last_hook = progress.runs.last().filter(|_| progress.is_untouched()).and_then(|run| target.hooks.get(run.hook));
    let object = dropped.into_iter().map(|step| step.object).next().or(last_hook.map(|it| ObjectRef::of(&it.object)));
    let give_way = |object| Step {
        object,
        action: Action::Blocked(Obstacle::Fault(FaultKind::Withdrawn)),
        reason: "the change gives way, because the service has been edited since it began".into(),
        notice: None,
    };
    // It ends in the phase that it is in, so that no hook which has been left out counts as over.
    plan.add(progress.phase, object.into_iter().map(give_way).collect());
}

/// Whether the release is still as its last working revision has made it. An app may read a Secret or ConfigMap that is
/// a hook, so one that has been given other content, or has been deleted, counts.
pub fn has_changed_nothing(target: &Target, inventory: &Inventory, progress: &Progress) -> bool {
    let lasts = |object: &Value| {
        let is_deleted = Hook::declared_by(object).is_some_and(|hook| hook.has_policy(ON_SUCCESS));
        !runs_to_completion(object) && !is_deleted
    };
    let has_changed = |(index, ChartHook { object, .. }): (usize, &ChartHook)| {
        let run = progress.run(index, Phase::Before);
        let is_made = run.is_some_and(|run| run.completed.is_some() && !run.failed);
        let is_replaced = |former: &Arc<Value>| (lasts(former) || lasts(object)) && (former != object || !is_made);
        let is_touched = run.is_some() || progress.last_cleared == Some(index);
        is_touched && (inventory.has_had(object) || inventory.former_hook(object).is_some_and(is_replaced))
    };
    progress.is_untouched() && !target.hooks.iter().enumerate().any(has_changed)
}
