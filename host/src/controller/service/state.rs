//! What a service's actor carries from one pass to the next. Each part keeps its own state private.

use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use shturval_api::{Blocker, Service};
use shturval_cluster::ApiResult;
use shturval_engine::{Monitor, Pass, Tracker};
use shturval_policy::action::{Decision, Monitoring};
use shturval_policy::attempts::Attempts;
use shturval_policy::decide::Facts;
use shturval_policy::desired::Merge;
use shturval_policy::findings::Findings;
use shturval_policy::memory::Memory;
use shturval_policy::settling::Settling;
use shturval_policy::snapshot::Snapshot;
use shturval_policy::summarize::Summary;
use tokio::sync::Notify;

use super::report::Reporter;
use crate::controller::context::{Context, Settings};

/// The parts of a service's actor.
pub struct ServiceState {
    /// The release.
    pub tracker: Tracker,
    /// Its objects.
    pub monitor: Monitor,
    /// What is stored with the status.
    pub memory: Memory,
    /// What has been tried.
    pub attempts: Attempts,
    /// Whether edits have stopped.
    pub settling: Settling,
    pub reporter: Reporter,
}

impl ServiceState {
    pub fn new(context: &Arc<Context>, service: &Service, wake: &Arc<Notify>) -> Self {
        let listener = context.clone();
        Self {
            tracker: Tracker::new(
                service,
                context.watches.releases.clone(),
                Box::new(move |others| listener.wake_peers(others)),
            ),
            monitor: Monitor::new(context.watches.clone(), wake.clone()),
            memory: Memory::load(service),
            attempts: Attempts::new(service),
            settling: Settling::new(context.settings.settle_time),
            reporter: Reporter::new(context.clone(), service),
        }
    }

    /// Ends every back-off, for a new value of the annotation `retry`.
    pub fn start_afresh(&mut self, service: &Service) {
        self.attempts = Attempts::new(service);
        self.monitor.stop();
        self.monitor.refetch_objects();
    }

    /// What a decision rests on, as of now.
    pub fn facts<'a>(&'a self, snapshot: &'a Snapshot, settings: &Settings) -> Facts<'a> {
        let timing = self.settling.timing(settings.pending_timeout, Instant::now(), Timestamp::now());
        Facts { snapshot, memory: &self.memory, attempts: &self.attempts, timing }
    }

    /// Lets each part know what has been decided.
    pub fn note_decision(&mut self, snapshot: &Snapshot, merge: Option<&Merge>, decision: &Decision) {
        if let Some(merge) = merge {
            self.memory.note_decision(snapshot, merge, decision);
        }
        self.attempts.note_decision(decision);
        if decision.monitoring == Monitoring::Stop {
            self.monitor.stop();
        }
    }

    /// Publishes the result of a pass.
    pub async fn report(
        &mut self,
        pass: &Pass<'_>,
        merge: Option<&Merge>,
        decision: &Decision,
        blocker: Option<&Blocker>,
        findings: &Findings,
    ) -> ApiResult<()> {
        let (snapshot, history, memory) = (&pass.snapshot, self.tracker.history(), &self.memory);
        let summary = Summary { snapshot, history, merge, decision, blocker, findings, memory };
        self.reporter.publish(&summary, history.is_present()).await
    }

    /// Publishes that a change begins. The other services count on a release from now on, even if there is none yet.
    pub async fn announce(
        &mut self,
        pass: &Pass<'_>,
        merge: &Merge,
        decision: &Decision,
        progress: &Blocker,
    ) -> ApiResult<()> {
        let (snapshot, history, memory) = (&pass.snapshot, self.tracker.history(), &self.memory);
        let findings = &self.monitor.unchanged_findings();
        let summary =
            Summary { snapshot, history, merge: Some(merge), decision, blocker: Some(progress), findings, memory };
        self.reporter.publish(&summary, true).await
    }
}
