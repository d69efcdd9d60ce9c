//! What one look at a release's objects works with.

use std::sync::Arc;
use std::time::Duration;

use shturval_cluster::{Objects, Queries, Reads};
use shturval_helm::ReleaseIndex;
use shturval_util::units;
use tokio::sync::Notify;

use crate::pass::Pass;
use crate::tracker::Tracker;

/// The watches that the monitors of all services share.
pub struct Watches {
    /// On released objects.
    pub objects: Objects,
    /// On whatever else has been read.
    pub queries: Arc<Queries>,
    /// On Helm's Secrets.
    pub releases: Arc<ReleaseIndex>,
    /// How often to fetch what no watch delivers.
    pub resync: Duration,
}

/// One look at a release's objects.
pub(super) struct Round<'a> {
    pub pass: &'a Pass<'a>,
    pub tracker: &'a mut Tracker,
    pub watches: &'a Watches,
    pub wake: &'a Arc<Notify>,
    /// When to look again even if nothing changes.
    pub recheck: Option<Duration>,
    /// Whether an object has changed under a repair.
    pub has_seen_conflict: bool,
}

impl<'a> Round<'a> {
    pub fn new(pass: &'a Pass<'a>, tracker: &'a mut Tracker, watches: &'a Watches, wake: &'a Arc<Notify>) -> Self {
        Self { pass, tracker, watches, wake, recheck: None, has_seen_conflict: false }
    }

    pub fn recheck_in(&mut self, delay: Option<Duration>) {
        self.recheck = units::sooner(self.recheck, delay);
    }

    /// Reads that wake the service when their answers may have changed.
    pub fn followed_reads(&self) -> Reads {
        Reads::followed(&self.watches.queries, self.wake)
    }
}
