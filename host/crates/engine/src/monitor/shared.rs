//! What the loops of a monitor work with.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use shturval_cluster::{ApiResult, Objects, Queries};
use shturval_helm::ReleaseIndex;
use shturval_policy::notices::Notice;
use tokio::sync::{Notify, watch};

use super::inquiries::Inquiries;
use super::orders::{Assignment, Channels};
use super::passwords::Passwords;
use super::view::View;
use crate::pass::Engine;

/// The watches that the monitors of all services share.
pub struct Watches {
    /// On released objects.
    pub objects: Objects,
    /// On whatever else has been read.
    pub queries: Arc<Queries>,
    /// On Helm's Secrets.
    pub releases: Arc<ReleaseIndex>,
    /// Why each of the watches that every service depends on is lost, by its kind.
    pub losses: watch::Sender<BTreeMap<String, String>>,
    /// For what no watch tells, and only a poll finds out.
    pub inquiries: Inquiries,
}

/// What a monitor needs from the controller.
pub trait Supervisor: Sync {
    /// False if the service has or may have been edited since, and so may no longer be in mode auto.
    fn is_current<'a>(&'a self, assignment: &'a Assignment) -> BoxFuture<'a, ApiResult<bool>>;
    /// Tells the user about the service of this assignment.
    fn notify(&self, assignment: &Assignment, notice: Notice);
}

pub(super) struct Shared<'a> {
    pub engine: &'a Engine,
    pub watches: &'a Watches,
    pub supervisor: &'a dyn Supervisor,
    pub channels: &'a Channels,
    /// None while there is nothing to follow.
    pub views: watch::Sender<Option<Arc<View>>>,
    /// The serial of the last view in which the repairer has put nothing back.
    pub settled: watch::Sender<u64>,
    pub passwords: Passwords,
}

/// Waits for the next view, for `wake`, or for this long.
pub(super) async fn next_cause<T>(changes: &mut watch::Receiver<T>, wake: &Notify, delay: Option<Duration>) {
    tokio::select! {
        _ = changes.changed() => {}
        () = wake.notified() => {}
        () = tokio::time::sleep(delay.unwrap_or(Duration::MAX)) => {}
    }
}
