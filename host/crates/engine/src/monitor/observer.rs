//! Keeps the view of a release's objects current.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use shturval_api::ObjectRef;
use shturval_policy::action::{Monitoring, RECHECK};
use shturval_policy::findings::{Check, Health};
use tokio::sync::Notify;

use super::orders::Orders;
use super::shared::{Shared, next_cause};
use super::view::{Observed, View};

/// A run of Helm that is over sooner than this is not worth verdicts on its halfway states.
const QUIET_CHANGE: Duration = Duration::from_secs(5);

pub(super) async fn run(shared: &Shared<'_>) -> Infallible {
    let mut observer = Observer { shared, wake: Arc::default(), serial: 0, last: Orders::default() };
    let (mut orders, mut losses) = (shared.channels.orders.subscribe(), shared.watches.losses.subscribe());
    loop {
        observer.wake.notified().now_or_never();
        let current = orders.borrow_and_update().clone();
        let loss = losses.borrow_and_update().values().next().cloned();
        let delay = match current.changing_since.and_then(|since| QUIET_CHANGE.checked_sub(since.elapsed())) {
            Some(left) => Some(left),
            None => Box::pin(observer.observe(current, loss)).await,
        };
        tokio::select! {
            () = next_cause(&mut orders, &observer.wake, delay) => {}
            _ = losses.changed() => {}
        }
    }
}

struct Observer<'a> {
    shared: &'a Shared<'a>,
    /// Notified when one of the objects changes.
    wake: Arc<Notify>,
    serial: u64,
    /// What the last view was made under.
    last: Orders,
}

impl Observer<'_> {
    /// Publishes a new view. Returns when to make the next even if nothing changes.
    async fn observe(&mut self, orders: Orders, loss: Option<String>) -> Option<Duration> {
        let Some(assignment) = orders.assignment.clone() else { return self.rest(&orders, Check::Skipped) };
        if matches!(assignment.monitoring, Monitoring::Pause | Monitoring::Stop) {
            return self.rest(&orders, Check::Skipped);
        }
        let (history, namespace) = (&assignment.snapshot.history, &assignment.snapshot.release.namespace);
        let Some(release) = history.current().and(history.deployed.clone()) else {
            return self.rest(&orders, Check::NotApplicable);
        };

        // It is dropped only at the end, so that its watches pass to another revision without stopping.
        let previous = self.shared.views.borrow().clone();
        let same = previous.as_ref().filter(|old| {
            (old.release.revision, old.release.since) == (release.revision, release.since)
                && old.release.objects == release.objects
                && orders.resets == self.last.resets
        });
        let must_fetch = (orders.changes, orders.resets) != (self.last.changes, self.last.resets)
            || (previous.is_some() && same.is_none());
        self.serial += 1;
        let (first, mut objects) =
            same.map_or_else(|| (self.serial, Observed::all_of(&release)), |old| (old.first, old.objects.clone()));
        let has_unlocated = objects.iter().any(|object| object.interest.is_none());
        for object in objects.iter_mut().filter(|object| object.interest.is_none()) {
            let located = self.shared.engine.cluster.locate(&object.parse_declared(&release), namespace).await;
            object.failure = located.as_ref().err().map(ToString::to_string);
            if let Ok(Some(address)) = located {
                object.reference = Arc::new(ObjectRef::at(&address));
                object.interest = Some(Arc::new(self.shared.watches.objects.follow(address, &self.wake)));
            }
        }
        if has_unlocated {
            Observed::drop_earlier_copies(&mut objects, namespace);
        }
        for object in &mut objects {
            self.read(object, must_fetch).await;
        }

        // Nothing announces that a kind is served again.
        let is_partial = objects.iter().any(|object| object.interest.is_none() || object.failure.is_some());
        let (serial, number, is_changing) = (self.serial, orders.number, orders.changing_since.is_some());
        let is_untouched = orders.changes == 0 && orders.resets == 0;
        let changes = orders.changes;
        let view =
            View { serial, first, number, assignment, is_changing, is_untouched, changes, loss, release, objects };
        self.shared.views.send_replace(Some(Arc::new(view)));
        self.last = orders;
        is_partial.then_some(RECHECK)
    }

    /// With `must_fetch`, the watch is not believed.
    async fn read(&self, object: &mut Observed, must_fetch: bool) {
        let (Some(interest), cluster) = (&object.interest, &self.shared.engine.cluster) else { return };
        let live = match must_fetch || object.failure.is_some() {
            true => interest.fetch(cluster).await,
            false => interest.live(cluster).await,
        };
        object.failure = live.as_ref().err().map(ToString::to_string);
        object.live = live.ok().flatten();
    }

    /// Lets go of the objects, and reports `check` about them.
    fn rest(&self, orders: &Orders, check: Check) -> Option<Duration> {
        let Shared { views, channels, .. } = self.shared;
        views.send_replace(None);
        channels.report_sync(orders.number, check.clone(), Check::Skipped);
        channels.report_health(orders.number, Health { check, ..Health::default() });
        None
    }
}
