//! Follows the objects of a release between its changes. It repairs drift and judges health, but never changes the
//! release itself, and what it finds is no input to the decision.

mod health;
mod objects;
mod round;
mod sync;
mod watched;

use std::sync::Arc;
use std::time::{Duration, Instant};

use shturval_api::{Reason, names};
use shturval_policy::action::{Monitoring, RECHECK};
use shturval_policy::findings::{Check, Findings, Health};
use shturval_util::units;
use tokio::sync::Notify;

use self::round::Round;
use self::watched::Watched;
use crate::namespace;
use crate::pass::Pass;
use crate::tracker::Tracker;

pub use self::round::Watches;

/// The monitor of one service.
pub struct Monitor {
    watches: Arc<Watches>,
    /// Notified when something that it follows changes.
    wake: Arc<Notify>,
    watched: Option<Watched>,
    /// Set when the watches may not have caught up with a write.
    must_fetch: bool,
    /// Which namespace was last seen labelled, and when.
    labelled: Option<(String, Instant)>,
    is_rolling_out: bool,
}

impl Monitor {
    /// It follows nothing yet.
    pub fn new(watches: Arc<Watches>, wake: Arc<Notify>) -> Self {
        Self { watches, wake, watched: None, must_fetch: false, labelled: None, is_rolling_out: false }
    }

    /// Lets go of the objects, and of the back-offs of their repairs.
    pub fn stop(&mut self) {
        self.watched = None;
    }

    /// For after Helm has run. What the watches hold may be from before, and make a broken upgrade look healthy.
    pub fn refetch_objects(&mut self) {
        self.must_fetch = true;
        // The namespace may be a new one too.
        self.labelled = None;
    }

    /// The findings of not looking.
    pub fn unchanged_findings(&self) -> Findings {
        Findings { health: Health { is_rolling_out: self.is_rolling_out, ..Health::default() }, ..Findings::default() }
    }

    /// Does what `monitoring` says. Also returns when to do it again even if nothing changes.
    pub async fn run(
        &mut self,
        pass: &Pass<'_>,
        tracker: &mut Tracker,
        monitoring: Monitoring,
    ) -> (Findings, Option<Duration>) {
        let mut findings = self.unchanged_findings();
        if matches!(monitoring, Monitoring::Pause | Monitoring::Stop) {
            return (findings, None);
        }
        let history = tracker.history();
        let Some(deployed) = history.current().and(history.deployed.clone()) else {
            self.stop();
            (findings.sync, findings.health.check) = (Check::NotApplicable, Check::NotApplicable);
            return (findings, None);
        };
        let mut round = Round::new(pass, tracker, &self.watches, &self.wake);
        let mut watched = round.watch(self.watched.take(), deployed, self.must_fetch).await;
        findings.sync = round.sync(&mut watched).await;
        if monitoring == Monitoring::Follow {
            findings.health = round.judge(&mut watched).await;
            self.is_rolling_out = findings.health.is_rolling_out;
        }
        let recheck = round.recheck;
        (self.watched, self.must_fetch) = (Some(watched), round.has_seen_conflict);
        if monitoring == Monitoring::Follow {
            findings.namespace = self.label_namespace(pass).await;
        }
        let recheck = units::sooner(recheck, findings.namespace.retry());
        (findings, recheck)
    }

    async fn label_namespace(&mut self, Pass { engine, snapshot, .. }: &Pass<'_>) -> Check {
        let name = &snapshot.release.namespace;
        let is_known = |(known, when): &(String, Instant)| known == name && when.elapsed() < self.watches.resync;
        if !self.labelled.as_ref().is_some_and(is_known) {
            if let Err(failure) = namespace::label(&engine.cluster, name).await {
                return Check::Unmet(failure.retry_in(RECHECK));
            }
            self.labelled = Some((name.clone(), Instant::now()));
        }
        Check::Met(
            Reason::NamespaceLabelled,
            format!("namespace {name} has the label {}", names::SYSTEM_NAMESPACE_LABEL),
        )
    }
}
