//! The steps that are left of a change which the service no longer asks for.

use super::fault::FaultKind;
use super::progress::{Phase, Progress};
use super::step::{Action, Obstacle, Plan, Stage, Step};

/// How the description of such a revision ends.
pub const GIVES_WAY: &str = "the change gives way, because the service has been edited since it began";

/// Leaves only the wait for a hook that is running and the removal of the hooks' objects. Then the change fails.
pub(super) fn cut_short(plan: &mut Plan, progress: &Progress) {
    let winds_up = |step: &Step| match &step.action {
        Action::Hook(hook) => progress.run(hook.hook, Phase::Before).is_some_and(|run| run.is_made),
        action => matches!(action, Action::Delete(_)),
    };
    let is_dropped = |stage: &mut Stage| stage.phase != Phase::Before || !stage.steps.iter().all(winds_up);
    let dropped: Vec<_> = plan.stages.extract_if(.., is_dropped).flat_map(|stage| stage.steps).collect();
    let refuse = |next: Step| Step {
        object: next.object,
        action: Action::Blocked(Obstacle::Fault(FaultKind::Withdrawn)),
        reason: GIVES_WAY.into(),
        notice: None,
    };
    // It fails in the phase that it is in, so that no hook which has been left out counts as over.
    plan.add(progress.phase, dropped.into_iter().take(1).map(refuse).collect());
}
