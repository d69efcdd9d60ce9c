//! Publishes a service's state: to its status, its Events, the other services, the notifier and the metrics. The state
//! is what its last pass has concluded together with what its monitor has found, and each of the two changes by
//! itself.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use shturval_api::{Blocker, Mode, Service, ServiceStatus};
use shturval_cluster::{ApiError, ApiResult};
use shturval_engine::Report;
use shturval_metrics::METRICS;
use shturval_policy::action::{Decision, Goal};
use shturval_policy::dependencies::{PeerReport, is_sound, serves};
use shturval_policy::desired::Merge;
use shturval_policy::findings::{Check, Findings};
use shturval_policy::memory::Memory;
use shturval_policy::notices::Notice;
use shturval_policy::schedule::CATCH_UP;
use shturval_policy::snapshot::Snapshot;
use shturval_policy::summarize::{Summary, summarize};
use tokio::sync::{Mutex, watch};

use super::gauges::Gauges;
use crate::controller::actor::delay_after_errors;
use crate::controller::context::Context;
use crate::controller::news::{self, News};
use crate::controller::status::StatusWriter;

/// How long a conclusion waits for the findings that go with it, so that both take one write.
const FINDINGS_WAIT: Duration = Duration::from_secs(1);
/// A change that is over sooner than this is not worth a write only to say that it has left the queue.
const QUIET_START: Duration = Duration::from_secs(3);

/// What a pass has to say.
pub struct Conclusion {
    /// With the release as it was after the action.
    pub snapshot: Snapshot,
    pub merge: Option<Merge>,
    pub decision: Decision,
    pub blocker: Option<Blocker>,
    pub memory: Memory,
    /// The number of the monitor's assignment. Older findings do not go with this.
    pub assignment: u64,
    /// When the change began, while it runs. The other services count on a release from then on.
    pub began: Option<Instant>,
}

/// The only writer of one service's status.
pub struct Reporter {
    context: Arc<Context>,
    name: String,
    conclusion: watch::Sender<Option<Arc<Conclusion>>>,
    reports: watch::Receiver<Report>,
    written: Mutex<Written>,
}

/// What a status is made from.
#[derive(Clone, Copy)]
struct Material<'a> {
    conclusion: &'a Conclusion,
    findings: &'a Findings,
    newest_version: Option<&'a str>,
}

/// What the others are told.
struct Standing {
    is_ready: bool,
    is_serving: bool,
    is_sound: bool,
}

struct Written {
    status: ServiceStatus,
    writer: StatusWriter,
    gauges: Gauges,
    /// The generation at which the object had no room for the values.
    full_at: Option<i64>,
}

impl Reporter {
    pub fn new(context: Arc<Context>, service: &Service, reports: watch::Receiver<Report>) -> Self {
        let status = service.status.clone().unwrap_or_default();
        context.news.post(&Arc::new(service.clone()), News::Found(news::digest(&status)));
        let gauges = Gauges::new(&status);
        let writer = StatusWriter::new(service.status.as_ref(), &status.conditions);
        let written = Mutex::new(Written { status, writer, gauges, full_at: None });
        Self { context, name: service.name().into(), conclusion: Default::default(), reports, written }
    }

    /// Has it published in the background.
    pub fn conclude(&self, conclusion: Conclusion) {
        self.conclusion.send_replace(Some(Arc::new(conclusion)));
    }

    /// Publishes that a change begins, before it does.
    pub async fn announce(&self, conclusion: Conclusion) -> ApiResult<()> {
        self.conclude(conclusion);
        self.publish().await.map(drop)
    }

    /// Publishes nothing more about a service that is gone.
    pub fn withdraw(&self) {
        if let Some(last) = self.conclusion.send_replace(None) {
            self.context.news.post(&last.snapshot.service, News::Gone);
        }
        METRICS.service_shows(&self.name, None);
        self.context.peers.publish(&self.name, None);
        METRICS.service_is(&self.name, None);
    }

    /// Publishes every change, for ever.
    pub async fn run(&self) -> Infallible {
        let (mut conclusions, mut reports) = (self.conclusion.subscribe(), self.reports.clone());
        let (mut awaited, mut failures) = (None, 0_u32);
        loop {
            let assignment = conclusions.borrow_and_update().as_ref().map_or(0, |it| it.assignment);
            let is_whole = reports.borrow_and_update().is_whole(assignment);
            awaited = (!is_whole).then(|| awaited.unwrap_or_else(Instant::now));
            let delay = match awaited.and_then(|since| FINDINGS_WAIT.checked_sub(since.elapsed())) {
                Some(left) => Some(left),
                // A restored status must not be overwritten before it is read. The loss of a watch has to be told, though.
                None if self.context.broken_watch().is_some() && self.context.watches.losses.borrow().is_empty() => {
                    Some(CATCH_UP)
                }
                None => {
                    let published = Box::pin(self.publish()).await;
                    failures = if published.is_ok() { 0 } else { failures.saturating_add(1) };
                    published.unwrap_or_else(|error| {
                        tracing::warn!(%error, "cannot write the status; it is retried");
                        Some(delay_after_errors(failures))
                    })
                }
            };
            tokio::select! {
                _ = conclusions.changed() => {}
                _ = reports.changed() => {}
                () = tokio::time::sleep(delay.unwrap_or(Duration::MAX)) => {}
            }
        }
    }

    /// Returns when to publish again even if nothing changes.
    async fn publish(&self) -> ApiResult<Option<Duration>> {
        let written = &mut *self.written.lock().await;
        let Some(conclusion) = self.conclusion.borrow().clone() else { return Ok(None) };
        let (mut findings, service) =
            (self.reports.borrow().since(conclusion.assignment), &conclusion.snapshot.service);
        findings.mask(&self.context.engine.secrets_of(service));
        let newest_version = self.context.newest_version(service);
        let material =
            Material { conclusion: &conclusion, findings: &findings, newest_version: newest_version.as_deref() };
        let (status, _) = written.next_status(material);
        let has_verdict = conclusion.decision.goal == Goal::Manual || matches!(findings.health.check, Check::Met(..));
        if status.ready && !has_verdict {
            return Ok(None);
        }
        let is_serving = has_verdict && serves(&status);
        let is_sound = has_verdict && is_sound(&status) && conclusion.began.is_none();
        let has_declined = |old: PeerReport| (old.is_ready && !is_serving) || (old.is_sound && !is_sound);
        if self.context.peers.report(&self.name).is_some_and(has_declined) {
            // Before the write, which may fail.
            self.tell_peers(&conclusion, Standing { is_ready: false, is_serving: false, is_sound });
        }
        let quiet = conclusion.began.and_then(|began| QUIET_START.checked_sub(began.elapsed()));
        let quiet = quiet.filter(|_| without_messages(&status) == without_messages(&written.status));
        if quiet.is_none() {
            self.tell_observers(written, service, &status, &findings);
            let notices = written.write(&self.context, material).await?;
            notices.into_iter().for_each(|notice| self.context.tell(service, notice));
        }
        // After the write, so that no dependent starts before its dependency is seen to be ready.
        self.tell_peers(&conclusion, Standing { is_ready: status.ready, is_serving, is_sound });
        Ok(quiet)
    }

    /// It comes before the write, so that it does not depend on the API server.
    fn tell_observers(
        &self,
        written: &mut Written,
        service: &Arc<Service>,
        status: &ServiceStatus,
        findings: &Findings,
    ) {
        // Held to the end, so that a withdrawal cannot come in between.
        let latest = self.conclusion.borrow();
        if latest.is_some() {
            self.context.news.post(service, News::Status(news::digest(status)));
            written.gauges.show(service, status, &findings.health);
        }
    }

    fn tell_peers(&self, conclusion: &Conclusion, Standing { is_ready, is_serving, is_sound }: Standing) {
        // Held to the end, so that a withdrawal cannot come in between.
        let latest = self.conclusion.borrow();
        if latest.is_none() {
            return;
        }
        let Conclusion { snapshot, memory, began, .. } = conclusion;
        let (mode, has_release) =
            (memory.mode().unwrap_or(snapshot.service.mode()), began.is_some() || snapshot.history.is_present());
        let report = PeerReport { sources: snapshot.sources(), is_ready: is_serving, is_sound, mode, has_release };
        if self.context.peers.publish(&self.name, Some(report)) || !is_ready {
            self.context.patches.wake_matching(|patch| patch.target() == self.name);
        }
        METRICS.service_is(&self.name, (mode != Mode::Absent).then_some(is_ready));
    }
}

impl Written {
    fn next_status(&self, Material { conclusion, findings, newest_version }: Material) -> (ServiceStatus, Vec<Notice>) {
        let Conclusion { snapshot, merge, decision, blocker, memory, .. } = conclusion;
        let lean = (self.full_at == Some(snapshot.service.generation())).then(|| memory.without_values());
        let (merge, blocker, memory) = (merge.as_ref(), blocker.as_ref(), lean.as_ref().unwrap_or(memory));
        let summary = Summary { snapshot, merge, decision, blocker, findings, memory, newest_version };
        summarize(&self.status, &summary, Timestamp::now())
    }

    /// A status that does not fit into etcd is written without the values. If that does not fit either, the service has
    /// to do without one.
    async fn write(&mut self, context: &Context, material: Material<'_>) -> ApiResult<Vec<Notice>> {
        let service = &*material.conclusion.snapshot.service;
        loop {
            let (status, notices) = self.next_status(material);
            match self.writer.write(context, service, &status, &status.conditions).await {
                Err(error) if error.is_too_large() => {
                    if self.full_at.replace(service.generation()) != self.full_at {
                        continue;
                    }
                    tracing::warn!(%error, "the object has no room for its status; make its values smaller");
                }
                Ok(()) | Err(ApiError { code: 404, .. }) => {}
                Err(error) => return Err(error),
            }
            self.status = status;
            return Ok(notices);
        }
    }
}

fn without_messages(status: &ServiceStatus) -> ServiceStatus {
    let mut status = status.clone();
    status.conditions.0.iter_mut().for_each(|condition| condition.message.clear());
    status
}
