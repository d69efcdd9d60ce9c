//! Follows the objects of a release beside the service's pass, which only tells it what to follow. It repairs drift and
//! judges health, but never changes the release itself. Only a rollout's decision goes by what it finds.
//!
//! It is three loops, so that none waits for another's slow step. The `observer` keeps a `view` of the objects current,
//! from which the `repairer` and the `judge` each work. Their rounds are boxed, so that a monitor at rest is small.
//! Each named check has a task besides, its `runner`, whose results the judge adds.

mod answers;
mod checks;
mod drift;
mod examination;
mod inquiries;
mod judge;
mod observer;
mod orders;
mod passwords;
mod pods;
mod removed;
mod repairer;
mod runner;
mod shared;
mod verdicts;
mod view;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use shturval_api::Address;
use tokio::sync::watch;

use self::orders::Channels;
use self::shared::Shared;
use crate::pass::Engine;

pub use self::inquiries::Inquiries;
pub use self::orders::{Assignment, Report};
pub use self::shared::{Supervisor, Watches};

/// The monitor of one service. Its clones are the same monitor.
#[derive(Clone, Default)]
pub struct Monitor(Arc<Channels>);

impl Monitor {
    /// Does the work, for ever.
    pub async fn run(&self, engine: &Engine, watches: &Watches, supervisor: &dyn Supervisor) -> Infallible {
        let (views, settled, passwords) = Default::default();
        let shared = Shared { engine, watches, supervisor, channels: &self.0, views, settled, passwords };
        tokio::select! {
            never = observer::run(&shared) => never,
            never = repairer::run(&shared) => never,
            never = judge::run(&shared) => never,
        }
    }

    /// Says what to follow from now on. Returns the number that findings need to have to be about this.
    pub fn assign(&self, assignment: Assignment) -> u64 {
        self.0.orders.send_if_modified(|orders| {
            let has_changed = orders.changing_since.take().is_some();
            let is_same = orders.assignment.as_ref().is_some_and(|old| old.is_same(&assignment));
            orders.changes += u64::from(has_changed);
            orders.number += u64::from(has_changed || !is_same);
            orders.assignment = Some(Arc::new(assignment));
            has_changed || !is_same
        });
        self.0.orders.borrow().number
    }

    /// Has it look at the objects again, for what no watch announces, such as another service's claims.
    pub fn look_again(&self) {
        self.0.orders.send_modify(|_| {});
    }

    /// Lets go of the objects, and of every back-off, until the next assignment.
    pub fn reset(&self) {
        self.0.orders.send_modify(|orders| {
            (orders.assignment, orders.number, orders.resets) = (None, orders.number + 1, orders.resets + 1);
        });
    }

    /// For before a change. Nothing is repaired from when this returns until the next assignment.
    pub async fn hold_repairs(&self) {
        self.0.orders.send_modify(|orders| {
            (orders.changing_since, orders.number) = (Some(Instant::now()), orders.number + 1);
        });
        drop(self.0.repair.lock().await);
    }

    /// Leaves an object that a hook deletes missing. Put back, it would only be deleted again, and the change never begin.
    pub fn spare(&self, object: &Address) {
        self.0.orders.send_if_modified(|orders| {
            orders.spared.extend(Some(object.identity()).filter(|identity| !orders.spared.contains(identity)));
            false
        });
    }

    /// For when that change is over, or no longer waits for its hooks.
    pub fn end_sparing(&self) {
        self.0.orders.send_if_modified(|orders| !std::mem::take(&mut orders.spared).is_empty());
    }

    /// What it has found, and finds from now on.
    pub fn reports(&self) -> watch::Receiver<Report> {
        self.0.report.subscribe()
    }
}
