//! Takes a change that has been decided through its waits, its preparation and its permit to its execution.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shturval_api::{Blocker, Reason, Service};
use shturval_artifacts::Repository;
use shturval_cluster::ApiResult;
use shturval_engine::{
    Chart, ChartSupply, Mandate, Pass, Prepared, Resolved, execute, fetch, prepare, write_for_waiting_hook,
};
use shturval_policy::action::{Change, Decision, Deploy, FollowUp, Outcome};
use shturval_policy::attempts::Attempt;
use shturval_policy::dependencies::Fleet;
use shturval_policy::desired::Desired;
use shturval_policy::schedule::{self, CATCH_UP};
use tokio::sync::Notify;

use super::basis::{self, Basis};
use super::permit::{self, Permit, Place};
use super::state::ServiceState;
use crate::controller::actor::for_as_long_as;
use crate::controller::context::Context;

/// A download that is over sooner than this is not worth a status of its own.
const QUIET_FETCH: Duration = Duration::from_secs(2);

/// Makes the changes to one service's release.
pub struct Changer {
    context: Arc<Context>,
    wake: Arc<Notify>,
    place: Place,
    /// Kept while a change waits for its turn, so that its chart is not fetched and unpacked on every pass.
    chart: Option<(Attempt, Chart)>,
    /// Whether this pass has asked for the chart to be kept.
    keeps_chart: bool,
    /// When a change first found its repository not yet tried.
    awaited_since: Option<Instant>,
}

/// A change, with what it was decided from.
#[derive(Clone, Copy)]
struct Job<'a> {
    pass: &'a Pass<'a>,
    basis: &'a Basis,
    desired: &'a Desired,
    decision: &'a Decision,
    change: &'a Change,
}

impl Changer {
    pub fn new(context: Arc<Context>, wake: Arc<Notify>) -> Self {
        Self { context, wake, place: Place::default(), chart: None, keeps_chart: false, awaited_since: None }
    }

    /// Gives up the place in the queue and the chart, unless this pass has a change that waits for them.
    pub fn end_pass(&mut self) {
        self.place.end_pass();
        if !std::mem::take(&mut self.keeps_chart) {
            self.chart = None;
        }
    }

    pub async fn run(
        &mut self,
        pass: &Pass<'_>,
        basis: &Basis,
        resolved: &Resolved,
        decision: &Decision,
        change: &Change,
        state: &mut ServiceState,
    ) -> ApiResult<Outcome> {
        let job = Job { pass, basis, desired: &resolved.desired, decision, change };
        let service = &pass.snapshot.service;
        if self.has_to_catch_up(job) {
            return Ok(Outcome::Postponed(CATCH_UP));
        }
        let repository =
            match matches!(change, Change::Deploy(_)).then(|| self.context.repository(&service.spec.reponame)) {
                Some(Err(not_ready)) => return Ok(Outcome::Waiting(not_ready)),
                found => found.and_then(Result::ok),
            };
        if let Some(wait) = self.wait_for_peers(job, |fleet| schedule::wait_to_prepare(change, service, fleet)) {
            return Ok(Outcome::Waiting(wait));
        }
        let current_attempt = || Attempt::new(job.desired, repository.as_ref().map(|it| it.revision()));
        if let Some(failure) = state.attempts.hold(&current_attempt(), Instant::now()) {
            return Ok(Outcome::Failed(failure));
        }

        let kept = self.chart.take().filter(|(known, chart)| *known == current_attempt() && chart.is_intact());
        let preparing = async {
            let fetched = match (kept, change, &repository) {
                (Some((_, chart)), ..) => Some(chart),
                (None, Change::Deploy(deploy), Some(repository)) => {
                    Some(fetch_and_tell(job, deploy, repository, &current_attempt(), state).await?)
                }
                _ => None,
            };
            prepare(pass, resolved, change, ChartSupply { repository: repository.clone(), fetched }).await
        };
        let Some(prepared) = basis.unless_outdated(&self.context, &self.wake, pass, preparing).await else {
            return Ok(Outcome::Postponed(Duration::ZERO));
        };
        // Fetching may have refreshed the repository's index.
        let attempt = current_attempt();
        let prepared = match prepared {
            Ok(prepared) => prepared,
            Err(failure) => {
                return Ok(state.attempts.note_outcome(attempt, change, Outcome::Failed(failure), Instant::now()));
            }
        };

        let progress = prepared.hook_blocker(&pass.selection).or_else(|| prepared.announcement());
        let progress = progress.map(|progress| state.attempts.meanwhile(&attempt, progress));
        let permit = match self.await_turn(job, &prepared, progress, state).await? {
            ControlFlow::Continue(permit) => permit,
            ControlFlow::Break(failure @ Outcome::Failed(_)) => {
                return Ok(state.attempts.note_outcome(attempt, change, failure, Instant::now()));
            }
            ControlFlow::Break(outcome) => {
                if let Prepared::Deploy(prepared) = prepared {
                    (self.chart, self.keeps_chart) = (Some((attempt, prepared.chart)), true);
                }
                return Ok(outcome);
            }
        };
        let outcome = match &permit {
            Some(permit) => self.execute(job, &prepared, &permit.mandate, state).await,
            None => self.execute(job, &prepared, &self.context.authority.mandate().await, state).await,
        };
        drop(permit);
        let is_excused =
            matches!(outcome, Outcome::Broken(_)) && change.is_on_trial() && self.is_excused(service).await;
        let outcome = state.verification.note_outcome(change, outcome, is_excused);
        state.memory.note_outcome(change, &outcome);
        Ok(state.attempts.note_outcome(attempt, change, outcome, Instant::now()))
    }

    /// Whether a failure may have a cause other than the service's own change.
    async fn is_excused(&self, service: &Service) -> bool {
        self.context.inquire(service).await;
        self.context.stopping.is_cancelled() || self.context.unsound_dependency(service).is_some()
    }

    /// Whether something that the change needs is about to arrive, and is not worth a status.
    fn has_to_catch_up(&mut self, Job { pass, change, .. }: Job) -> bool {
        match change {
            // A repository that was applied together with the service is usually there in a moment.
            Change::Deploy(_) if self.context.is_registering(&pass.snapshot.service.spec.reponame) => {
                self.awaited_since.get_or_insert_with(Instant::now).elapsed() < CATCH_UP
            }
            Change::FollowUp(FollowUp::FinishUninstall { .. }) => !self.context.has_all_claims(),
            _ => {
                self.awaited_since = None;
                false
            }
        }
    }

    /// Everything between the preparation and the execution. It breaks with an outcome if the change cannot begin yet.
    async fn await_turn(
        &mut self,
        job: Job<'_>,
        prepared: &Prepared<'_>,
        progress: Option<Blocker>,
        state: &mut ServiceState,
    ) -> ApiResult<ControlFlow<Outcome, Option<Permit>>> {
        let Job { pass, desired, decision, change, .. } = job;
        if let Some(wait) = progress.clone().filter(|_| prepared.has_writes_to_wait_for(&pass.selection)) {
            return self.write_and_wait(job, prepared, wait, state).await.map(ControlFlow::Break);
        }
        if let Some(blocker) = prepared.hook_blocker(&pass.selection).or_else(|| self.wait_to_start(job)) {
            return Ok(ControlFlow::Break(Outcome::Waiting(blocker)));
        }
        let Some(progress) = progress else { return Ok(ControlFlow::Continue(None)) };
        if let Change::FollowUp(_) = change {
            state.announce(pass, &desired.merge, decision, &progress).await?;
            return Ok(ControlFlow::Continue(None));
        }
        state.memory.note_start(&pass.snapshot, &desired.merge, change);
        let permit =
            match permit::request(&self.context, &self.wake, &mut self.place, state, pass, progress.clone()).await? {
                ControlFlow::Continue(permit) => permit,
                ControlFlow::Break(outcome) => return Ok(ControlFlow::Break(outcome)),
            };
        // A service says that it is coming before it looks at those that may be going, so one always sees the other.
        state.announce(pass, &desired.merge, decision, &progress).await?;
        if let Some(wait) = self.wait_to_start(job) {
            return Ok(ControlFlow::Break(Outcome::Waiting(wait)));
        }
        state.settling.end_wait();
        // Tests change none of the release's objects.
        if !matches!(change, Change::Test(..)) {
            state.monitor.hold_repairs().await;
        }
        Ok(ControlFlow::Continue(Some(permit)))
    }

    /// The writes that a hook waits for begin the change, and so need all that the change would.
    async fn write_and_wait(
        &mut self,
        job: Job<'_>,
        prepared: &Prepared<'_>,
        wait: Blocker,
        state: &mut ServiceState,
    ) -> ApiResult<Outcome> {
        if let Some(peer) = self.wait_to_start(job) {
            return Ok(Outcome::Waiting(peer));
        }
        Ok(match permit::request(&self.context, &self.wake, &mut self.place, state, job.pass, wait).await? {
            ControlFlow::Continue(_permit) => write_for_waiting_hook(job.pass, prepared).await,
            ControlFlow::Break(outcome) => outcome,
        })
    }

    fn wait_to_start(&self, job @ Job { pass, change, .. }: Job) -> Option<Blocker> {
        self.wait_for_peers(job, |fleet| {
            schedule::wait_to_start(change, &pass.snapshot.service, fleet, pass.sharing().unreadable().as_deref())
        })
    }

    /// If `check` finds another service to wait for, that one's next change wakes this.
    fn wait_for_peers(
        &self,
        Job { pass, change, .. }: Job,
        check: impl FnOnce(&Fleet) -> Option<Blocker>,
    ) -> Option<Blocker> {
        let service = &pass.snapshot.service;
        if !schedule::depends_on_peers(change, service) {
            return None;
        }
        self.context.peers.wait_if(service.name(), &self.wake, || self.context.with_fleet(check))
    }

    /// Runs the change to its end, and stops it if a retry is asked for meanwhile. Any edit stops tests.
    async fn execute(
        &self,
        Job { pass, basis, .. }: Job<'_>,
        prepared: &Prepared<'_>,
        mandate: &Mandate,
        state: &mut ServiceState,
    ) -> Outcome {
        let mut work = std::pin::pin!(execute(pass, prepared, &mut state.tracker, mandate));
        // These hooks are run again by the next pass, which the repairs must not have to wait for.
        if let Prepared::FollowUp(FollowUp::AfterDeploy(..)) = prepared {
            let outcome = basis.unless_outdated(&self.context, &self.wake, pass, work).await;
            return outcome.unwrap_or(Outcome::Postponed(Duration::ZERO));
        }
        let is_unasked = || {
            let service = self.context.services.get(pass.snapshot.service.name());
            let is_pointless = matches!(prepared, Prepared::Test(..))
                && !basis::is_unedited(&self.context, &pass.snapshot, &pass.selection);
            !is_pointless && !service.is_some_and(|service| state.attempts.is_retry_asked(&service))
        };
        if let Some(outcome) = for_as_long_as(is_unasked, &self.wake, &mut work).await {
            return outcome;
        }
        mandate.interrupt.cancel();
        work.await
    }
}

/// Fetches the chart, and says so in the status if that takes a while.
async fn fetch_and_tell(
    Job { pass, desired, decision, .. }: Job<'_>,
    deploy: &Deploy,
    repository: &Repository,
    attempt: &Attempt,
    state: &ServiceState,
) -> Result<Chart, Blocker> {
    let mut fetching = std::pin::pin!(fetch(pass, deploy, repository));
    if let Ok(fetched) = tokio::time::timeout(QUIET_FETCH, &mut fetching).await {
        return fetched;
    }
    let (spec, reason) =
        (&pass.snapshot.service.spec, if deploy.difference.is_some() { Reason::Upgrading } else { Reason::Installing });
    let progress = Blocker::new(reason, format!("fetching chart {} from repository {}", spec.chart, spec.reponame));
    state.report(pass, Some(&desired.merge), decision, Some(&state.attempts.meanwhile(attempt, progress)));
    fetching.await
}
