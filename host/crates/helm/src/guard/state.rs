//! What the guard knows while it works on one release.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use parking_lot::Mutex;
use shturval_api::{PrunePolicy, Service};
use shturval_cluster::Cluster;
use shturval_policy::history::History;
use shturval_policy::notices::Notice;
use shturval_policy::release::{Release, ReleaseName};
use tokio::sync::OnceCell;

use super::crd_users::CrdUsers;
use super::neighbours::Neighbours;
use crate::process::Helm;
use crate::storage::Storage;

/// Makes the changes to one release.
pub struct Guard<'a> {
    pub(super) helm: &'a Helm,
    pub(super) cluster: &'a Cluster,
    pub(super) neighbours: Box<dyn Neighbours + Send + 'a>,
    pub(super) release: &'a ReleaseName,
    /// The name of the release's service.
    pub(super) service: String,
    pub(super) prune: PrunePolicy,
    pub(super) is_critical: bool,
    pub(super) history: History,
    pub(super) notices: Mutex<Vec<Notice>>,
    /// Whether a hook's object that holds data was there before this run.
    pub(super) has_older_hooks: AtomicBool,
    pub(super) has_failed_revision: bool,
    pub(super) crd_users: OnceCell<CrdUsers>,
}

impl<'a> Guard<'a> {
    /// A guard under the service's prune policy. `history` has to be current.
    pub fn new(
        helm: &'a Helm,
        cluster: &'a Cluster,
        neighbours: impl Neighbours + Send + 'a,
        service: &Service,
        release: &'a ReleaseName,
        history: History,
    ) -> Self {
        Self {
            helm,
            cluster,
            neighbours: Box::new(neighbours),
            release,
            service: service.name().into(),
            prune: service.prune_policy().unwrap_or_default(),
            is_critical: service.spec.iscritical,
            history,
            notices: Mutex::default(),
            has_older_hooks: AtomicBool::new(false),
            has_failed_revision: false,
            crd_users: OnceCell::new(),
        }
    }

    /// Whether Helm has failed after making a revision, which may have been undone since.
    pub fn has_failed_revision(&self) -> bool {
        self.has_failed_revision
    }

    /// The release as the guard last saw it, and what the user should know about what it has done.
    pub fn finish(self) -> (History, Vec<Notice>) {
        (self.history, self.notices.into_inner())
    }

    pub(super) fn notify(&self, notice: Notice) {
        let mut notices = self.notices.lock();
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    pub(super) fn storage(&self) -> Storage<'a> {
        Storage::new(self.cluster, self.release)
    }

    pub(super) async fn inventory(&self) -> Result<Vec<Arc<Release>>> {
        self.storage().inventory(&self.history).await
    }

    pub(super) async fn refresh(&mut self) -> Result<()> {
        let records = self.storage().probe(&self.history.records).await?;
        self.history = self.storage().load_history(records, &self.history).await?;
        Ok(())
    }

    /// 0 if there is none.
    pub(super) fn newest_revision(&self) -> u32 {
        self.history.records.last().map_or(0, |newest| newest.revision)
    }

    pub(super) fn has_worked_last(&self, revision: &Release) -> bool {
        self.history.deployed.as_ref().is_some_and(|deployed| deployed.revision == revision.revision)
    }
}
