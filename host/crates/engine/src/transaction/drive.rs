//! The loop of every change: survey, plan, execute.
//!
//! A plan holds only until a hook has run or something has been waited for, and a fault ends it too. What follows is
//! always the same: a new survey, and the plan of what is left. So the executor retries nothing, and going on after a
//! crash is no special case.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use shturval_policy::plan::{Action, Fault, FaultKind, Phase, Plan, Stage, Step, Target, Until};
use tokio::time::Instant;

use super::Transaction;
use super::draft::Draft;
use crate::apply::{Executor, Journal};
use crate::edits::asks_for_something_else;

/// For how long passing faults are waited out here. Beyond that the status tells of them, and a later pass goes on.
const PATIENCE: Duration = Duration::from_secs(5);
/// The first pause after a passing fault. It doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// The pauses between the tries at something that meets passing faults.
pub(super) struct Pauses {
    next: Duration,
    /// When the first fault came.
    since: Option<Instant>,
}

impl Pauses {
    pub fn new() -> Self {
        Self { next: FIRST_PAUSE, since: None }
    }

    /// Waits before the next try. Fails with the fault if there is to be none.
    pub async fn after(&mut self, fault: Fault) -> Result<(), Fault> {
        if fault.kind != FaultKind::Passing || self.since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Err(fault);
        }
        tokio::time::sleep(self.next).await;
        self.next = (self.next * 2).min(PATIENCE / 5);
        Ok(())
    }
}

impl Transaction<'_> {
    /// Carries out what is left of a change, up to the phase `end`. `plan` spares the first survey.
    pub(super) async fn drive(
        &self,
        draft: &Draft<'_>,
        journal: &mut Journal<'_>,
        mut plan: Option<Plan>,
        end: Phase,
    ) -> Result<Option<Plan>, Fault> {
        self.redactor.note_target(&draft.target);
        if !journal.progress.running.is_empty() {
            // It has had its turn, and a hook that hangs would keep the others waiting again and again.
            self.mandate.leave_queue();
        }
        let (mut pauses, mut has_second_chance) = (Pauses::new(), true);
        let work = async {
            while journal.progress.phase < end {
                let (phase, written) = (journal.progress.phase, journal.progress.written.len());
                match self.run_phase(draft, journal, &mut plan).await {
                    Ok(()) => {
                        (journal.progress.phase, journal.progress.stalled_since) = (phase.next(), None);
                        pauses = Pauses::new();
                    }
                    // An object that comes later in the order may have been the cure.
                    Err(fault) if fault.kind == FaultKind::Refused && journal.progress.written.len() > written => {
                        std::mem::take(&mut has_second_chance).then_some(()).ok_or(fault)?;
                    }
                    Err(fault) => pauses.after(fault).await?,
                }
            }
            Ok(())
        };
        self.mandate.bound(Box::pin(work)).await.map(|()| plan)
    }

    /// Leaves the rest of the plan in `plan`, if that still holds.
    async fn run_phase(
        &self,
        draft: &Draft<'_>,
        journal: &mut Journal<'_>,
        plan: &mut Option<Plan>,
    ) -> Result<(), Fault> {
        let (phase, target) = (journal.progress.phase, &draft.target);
        let current = match plan.take() {
            Some(plan) => plan,
            None if phase == Phase::After && target.hooks_of(phase).is_empty() => Plan::default(),
            None => draft.plan(&journal.progress).await,
        };
        if phase == Phase::Objects && !current.spared.is_empty() {
            let noted = self.sharing().note_kept(&current.spared).await;
            noted.map_err(|error| error.fault().during("cannot note the kept objects on the service"))?;
        }
        let stages = || current.stages.iter().filter(|stage| stage.phase == phase);
        for stage in stages() {
            self.executor(target).run(stage, journal).await?;
            // A Job may run for minutes, and the service may have been edited by then.
            let has_waited = phase == Phase::Before && stage.steps.iter().any(Step::runs_a_job);
            if has_waited && journal.progress.is_withdrawn && Box::pin(asks_for_something_else(self.pass, None)).await {
                // The edit may have come back, which only a new pass can tell.
                journal.flush().await?;
                return Err(FaultKind::Outdated.because("the service has been edited again"));
            }
            if has_waited && !journal.progress.is_withdrawn && self.is_withdrawn(target, &journal.progress).await {
                journal.progress.is_withdrawn = true;
                return Box::pin(self.run_phase(draft, journal, plan)).await;
            }
        }
        // The object of a hook that runs both before and after is deleted in between.
        if phase == Phase::Before && !target.hooks_of(Phase::After).is_empty() {
            journal.flush().await?;
        }
        let is_outdated = stages().any(outdates_the_survey);
        *plan = (!is_outdated).then_some(current);
        Ok(())
    }

    pub(super) fn executor(&self, target: &Target) -> Executor<'_> {
        let (timeout, spares_data) = (self.timeout(target), target.spares_data());
        let (notify, mask) = (Box::new(|notice| self.notify(notice)), Box::new(|log: &str| self.mask(log)));
        Executor { cluster: &self.mandate.cluster, release: self.release(), timeout, spares_data, notify, mask }
    }

    /// For each hook, and for the wait.
    pub(super) fn timeout(&self, target: &Target) -> Duration {
        target.extra.timeout.unwrap_or(self.mandate.timeout)
    }

    /// Whether a change that this fault has stopped is to go on later. If so, that has been noted on its revision.
    pub(super) async fn stalls(&mut self, fault: &Fault, target: &Target, journal: &mut Journal<'_>) -> bool {
        let since = *journal.progress.stalled_since.get_or_insert_with(|| Timestamp::now() - PATIENCE);
        let has_time = Timestamp::now().duration_since(since).unsigned_abs() < self.timeout(target);
        if fault.kind != FaultKind::Passing || !has_time {
            return false;
        }
        // If even this fails, the time-out begins anew, which is right while the cluster cannot be reached.
        let _ = journal.flush().await;
        self.ending = Some(super::Ending::Stalled);
        true
    }
}

/// Whether the cluster may be quite another one after this stage.
fn outdates_the_survey(stage: &Stage) -> bool {
    let is_far_reaching = |action: &Action| match action {
        Action::Hook(_) | Action::Adopt(..) | Action::Unpin(..) | Action::Wait(_, Until::Ready(_) | Until::Gone) => {
            true
        }
        // A hook may share its name with an object of the manifest.
        Action::Delete(deletion) => deletion.uid.is_none(),
        _ => false,
    };
    stage.steps.iter().any(|step| is_far_reaching(&step.action))
}
