//! The loop that keeps a release's objects as its manifest declares them, and its namespace labelled.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use shturval_api::{Reason, names};
use shturval_policy::action::{Monitoring, RECHECK};
use shturval_policy::findings::Check;
use shturval_util::units::sooner;
use tokio::sync::Notify;

use super::drift::{DriftState, Round};
use super::shared::{Shared, next_cause};
use super::view::View;
use crate::namespace;

pub(super) async fn run(shared: &Shared<'_>) -> Infallible {
    let mut views = shared.views.subscribe();
    let mut repairer = Repairer { shared, wake: Arc::default(), first_view: 0, objects: Vec::new(), labelled: None };
    loop {
        repairer.wake.notified().now_or_never();
        let view = views.borrow_and_update().clone();
        let mut delay = None;
        match view {
            None => (repairer.first_view, repairer.objects, repairer.labelled) = Default::default(),
            Some(view) if view.is_changing => drop(shared.settled.send_replace(view.serial)),
            Some(view) if view.assignment.monitoring == Monitoring::JudgeOnly => {
                shared.settled.send_replace(view.serial);
                shared.channels.report_sync(view.number, Check::Skipped, Check::Skipped);
            }
            Some(view) => delay = Box::pin(repairer.look_after(&view)).await,
        }
        next_cause(&mut views, &repairer.wake, delay).await;
    }
}

struct Repairer<'a> {
    shared: &'a Shared<'a>,
    /// Notified when an autoscaler changes.
    wake: Arc<Notify>,
    /// Which objects these are about.
    first_view: u64,
    objects: Vec<DriftState>,
    /// Which namespace was last seen labelled, and when.
    labelled: Option<(String, Instant)>,
}

impl Repairer<'_> {
    /// Returns when to do it again even if nothing changes.
    async fn look_after(&mut self, view: &View) -> Option<Duration> {
        if std::mem::replace(&mut self.first_view, view.first) != view.first {
            self.objects = view.objects.iter().map(|_| DriftState::default()).collect();
        }
        let mut round = Round::new(self.shared, view, &self.wake);
        let sync = round.sync(&mut self.objects).await;
        let recheck = round.recheck;
        if !round.has_outdated_view {
            self.shared.settled.send_replace(view.serial);
        }
        let namespace = match view.assignment.monitoring {
            Monitoring::Follow => self.label_namespace(&view.assignment.snapshot.release.namespace).await,
            _ => Check::Skipped,
        };
        let recheck = sooner(recheck, namespace.retry());
        self.shared.channels.report_sync(view.number, sync, namespace);
        recheck
    }

    async fn label_namespace(&mut self, name: &str) -> Check {
        let cluster = &self.shared.engine.cluster;
        if !self.labelled.as_ref().is_some_and(|(known, when)| known == name && when.elapsed() < cluster.resync()) {
            if let Err(failure) = namespace::label(cluster, name).await {
                return Check::Unmet(failure.retry_in(RECHECK));
            }
            self.labelled = Some((name.into(), Instant::now()));
        }
        let message = format!("namespace {name} has the label {}", names::SYSTEM_NAMESPACE_LABEL);
        Check::Met(Reason::NamespaceLabelled, message)
    }
}
