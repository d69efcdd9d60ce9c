//! The right to change a release: the operator is not updating itself, its watches work, edits have stopped, the queue has
//! room, and a fresh read shows that nothing has moved since the decision.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use shturval_api::{Blocker, Service};
use shturval_cluster::ApiResult;
use shturval_engine::{Mandate, Pass};
use shturval_policy::action::Outcome;
use shturval_policy::queue::Demand;
use shturval_policy::release::ReleaseName;
use shturval_policy::schedule::{self, CATCH_UP};
use tokio::sync::Notify;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::freshness;
use super::state::ServiceState;
use crate::controller::context::{Context, Settings};
use crate::controller::queue::Ticket;

/// A shorter wait in the queue is not worth a write of the status.
const QUIET_QUEUE: Duration = Duration::from_secs(10);

/// The operator does not exit while one exists.
pub struct Permit {
    pub mandate: Mandate,
    _work: TaskTrackerToken,
}

/// One service's place in the queue of changes. It lasts only for as long as every pass asks for it.
#[derive(Default)]
pub struct Place {
    ticket: Option<Ticket>,
    is_wanted: bool,
    /// When a pass first had to wait for its turn.
    since: Option<Instant>,
}

impl Place {
    pub fn end_pass(&mut self) {
        if !std::mem::take(&mut self.is_wanted) {
            (self.ticket, self.since) = (None, None);
        }
    }

    /// None if it is not this service's turn yet. `wake` is then notified when it is.
    fn take_turn(&mut self, context: &Context, demand: Demand, wake: &Arc<Notify>) -> Option<Ticket> {
        self.is_wanted = true;
        self.ticket.take_if(|ticket| ticket.demand() != demand);
        self.ticket.get_or_insert_with(|| context.queue.join(demand, wake));
        self.ticket.take_if(|ticket| ticket.is_admitted()).inspect(|_| self.since = None)
    }

    /// What the status says while it waits.
    fn describe(&mut self, mut progress: Blocker) -> Blocker {
        if let Some(left) = QUIET_QUEUE.checked_sub(self.since.get_or_insert_with(Instant::now).elapsed()) {
            return progress.retry_in(left);
        }
        let waiting = if progress.reason.is_progress() { "it" } else { "the next attempt" };
        progress.message += &format!("; {waiting} is queued until other Helm operations have ended");
        progress
    }
}

/// Breaks with an outcome if it is not the turn of this service yet. `progress` is what the status says meanwhile.
pub async fn request(
    context: &Context,
    wake: &Arc<Notify>,
    place: &mut Place,
    state: &mut ServiceState,
    pass: &Pass<'_>,
    mut progress: Blocker,
) -> ApiResult<ControlFlow<Outcome, Permit>> {
    let service = &pass.snapshot.service;
    if let Some(outcome) = context.peers.wait_if(service.name(), wake, || wait_for_operator(context, service)) {
        return Ok(ControlFlow::Break(outcome));
    }
    if let Some(kind) = context.broken_watch() {
        progress.message += &format!("; it waits for the watch on {kind}");
        return Ok(ControlFlow::Break(Outcome::Waiting(progress.retry_in(CATCH_UP))));
    }
    let last_edit = *context.last_edit.lock();
    if let Some((left, caution)) = state.settling.delay(last_edit, Instant::now()) {
        if let Some(caution) = caution.filter(|_| progress.reason.is_progress()) {
            progress.message += &format!("; {caution}");
        }
        return Ok(ControlFlow::Break(Outcome::Waiting(progress.retry_in(left))));
    }
    let Some(ticket) = place.take_turn(context, Demand::of(service), wake) else {
        return Ok(ControlFlow::Break(Outcome::Waiting(place.describe(progress))));
    };
    let permit =
        Permit { _work: context.helm_work.token(), mandate: context.authority.mandate().await.holding(ticket) };
    if !freshness::may_write(context, pass, &mut state.tracker).await? || context.stopping.is_cancelled() {
        return Ok(ControlFlow::Break(Outcome::Postponed(CATCH_UP)));
    }
    Ok(ControlFlow::Continue(permit))
}

/// The waits of an operator that has only just started, or is replacing itself.
fn wait_for_operator(context: &Context, service: &Service) -> Option<Outcome> {
    if !context.has_all_claims() {
        return Some(Outcome::Postponed(CATCH_UP));
    }
    let own = context.services.matching(Service::is_operator).pop().filter(|_| !service.is_operator())?;
    let newest = context.watches.releases.records(&ReleaseName::of(&own)).pop()?;
    let Settings { self_update_pause, pending_timeout, .. } = context.settings;
    schedule::self_update_pause(&newest, self_update_pause, pending_timeout, Timestamp::now()).map(Outcome::Waiting)
}
