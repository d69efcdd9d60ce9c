//! The loop that judges health. It sees to it that a verdict is either recent or withdrawn.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use shturval_api::{Blocker, Reason};
use shturval_policy::action::Monitoring;
use shturval_policy::findings::Health;
use shturval_util::units::sooner;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::shared::{Shared, next_cause};
use super::verdicts::Verdicts;
use super::view::View;

/// An object that is put back sooner than this has not been unhealthy.
const REPAIR_TIME: Duration = Duration::from_secs(1);
/// How long the last verdict stands while the next is being made.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) async fn run(shared: &Shared<'_>) -> Infallible {
    let (mut views, wake) = (shared.views.subscribe(), Arc::<Notify>::default());
    let mut verdicts = None::<Verdicts>;
    // Since when a verdict is owed. A round that is given up does not settle that.
    let mut owed_since = None;
    loop {
        let _ = timeout(REPAIR_TIME, repairs_are_over(shared, &mut views)).await;
        wake.notified().now_or_never();
        let view = views.borrow_and_update().clone();
        let mut delay = None;
        match view {
            None => (verdicts, owed_since) = (None, None),
            Some(view) if view.assignment.monitoring == Monitoring::RepairOnly => {
                shared.channels.report_health(view.number, Health::default());
            }
            Some(view) => {
                // The old ones keep their watches running until the round is over.
                let _outdated = verdicts.take_if(|verdicts| !verdicts.are_about(&view));
                let verdicts = verdicts.get_or_insert_with(|| Verdicts::new(&view, wake.clone()));
                let deadline = *owed_since.get_or_insert_with(Instant::now) + PATIENCE;
                let is_pointless = |newer: &Option<Arc<View>>| newer.as_ref().is_none_or(|it| it.number != view.number);
                let mut newer = views.clone();
                let (health, recheck) = tokio::select! {
                    biased;
                    judged = Box::pin(verdicts.judge(shared, &view)) => judged,
                    _ = newer.wait_for(is_pointless).map(drop) => continue,
                    never = withdraw_at(deadline, shared, &view) => match never {},
                };
                if let Some(mut health) = health {
                    if health.quotes_nothing() {
                        shared.passwords.forget();
                    } else {
                        delay = Box::pin(shared.passwords.mask(shared.engine, &view, health.messages_mut().collect()))
                            .await;
                    }
                    shared.channels.report_health(view.number, health);
                }
                (delay, owed_since) = (sooner(delay, recheck), None);
            }
        }
        next_cause(&mut views, &wake, delay).await;
    }
}

/// Waits until the repairer has nothing to put back in the newest view.
async fn repairs_are_over(shared: &Shared<'_>, views: &mut watch::Receiver<Option<Arc<View>>>) {
    let mut settled = shared.settled.subscribe();
    loop {
        let serial = *settled.borrow_and_update();
        if views.borrow_and_update().as_ref().is_none_or(|view| view.serial <= serial) {
            return;
        }
        tokio::select! {
            _ = settled.changed() => {}
            _ = views.changed() => {}
        }
    }
}

async fn withdraw_at(deadline: Instant, shared: &Shared<'_>, view: &View) -> Infallible {
    sleep_until(deadline).await;
    let message = format!("the health plugins have come to no verdict in {PATIENCE:?}, and are still asked");
    shared.channels.report_health(view.number, Health::unknown(Blocker::new(Reason::ErrorCheckServiceHealth, message)));
    std::future::pending().await
}
