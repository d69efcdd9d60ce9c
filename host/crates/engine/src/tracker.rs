//! Observes one service's release, and tells the other services which objects it has.

use std::sync::Arc;

use anyhow::Result;
use futures::TryFutureExt;
use k8s_openapi::jiff::Timestamp;
use shturval_api::{Blocker, Service};
use shturval_cluster::{ApiResult, Cluster};
use shturval_helm::{ReleaseIndex, Storage};
use shturval_policy::history::History;
use shturval_policy::holders::Holders;
use shturval_policy::release::{Labels, Record, ReleaseName};
use shturval_policy::snapshot::next_release;

use crate::pass::Engine;

/// Where a service's release is, and its history, for a command that looks once. Fails with the [`Blocker`] if the
/// service may not have it. `services` are all that there are.
pub async fn locate<'a>(
    cluster: &Cluster,
    service: &'a Service,
    services: impl IntoIterator<Item = &'a Arc<Service>>,
) -> Result<Result<(ReleaseName, History), Blocker>> {
    let services: Vec<&Service> = services.into_iter().map(Arc::as_ref).collect();
    let mut release = ReleaseName::of(service);
    loop {
        let taken = Holders::default().take(&release, service, services.iter().copied());
        let storage = Storage::new(cluster, &release);
        // The operator may prune a revision between its being listed and read.
        let read = || storage.history();
        let history = if taken.is_ok() { read().or_else(|_| read()).await? } else { History::default() };
        match next_release(service, &release, &history) {
            Some(next) => release = next,
            None => return Ok(taken.map(|()| (release, history))),
        }
    }
}

/// Gives a release to a service, or says why it may not have it.
pub type TakeRelease<'a> = &'a (dyn Fn(&ReleaseName) -> Result<(), Blocker> + Sync);

/// Called when the service's claims change, with the other services that have one of the objects.
type ClaimsListener = Box<dyn Fn(&[Arc<str>]) + Send + Sync>;

/// Keeps the history of one release current. It reads only when the watch on Helm's Secrets shows a change, or may
/// lag behind one; every write to the release goes through it, so that it knows.
pub struct Tracker {
    index: Arc<ReleaseIndex>,
    on_claims: ClaimsListener,
    release: ReleaseName,
    barred: Option<Blocker>,
    history: History,
    freshness: Freshness,
    claimed: Option<Claimed>,
}

#[derive(Clone, Copy, PartialEq)]
enum Freshness {
    /// Nothing has been read yet, so the watch knows best.
    Unread,
    Current,
    /// The watch may not have caught up.
    Outdated,
}

/// What the published claims were made from.
struct Claimed {
    revisions: Vec<(u32, Timestamp)>,
    count: usize,
    /// False if the kind of some object could not be looked up.
    is_whole: bool,
}

impl Tracker {
    /// Nothing is read yet.
    pub fn new(service: &Service, index: Arc<ReleaseIndex>, on_claims: ClaimsListener) -> Self {
        let (release, (barred, history, claimed)) = (ReleaseName::of(service), Default::default());
        Self { index, on_claims, release, barred, history, freshness: Freshness::Unread, claimed }
    }

    /// Where the release is, or would be installed.
    pub fn release(&self) -> &ReleaseName {
        &self.release
    }

    /// Why the service may not have that release.
    pub fn barred(&self) -> Option<&Blocker> {
        self.barred.as_ref()
    }

    /// The release as it was last read.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Brings the history and the service's claims up to date.
    pub async fn observe(&mut self, engine: &Engine, service: &Service, take: TakeRelease<'_>) -> Result<()> {
        let located = self.follow(&engine.cluster, service, take).await;
        if located.is_ok() {
            self.claim(engine, service).await;
        } else if self.claimed.is_none() {
            engine.claims.mark_unreadable(service.name());
            (self.on_claims)(&[]);
        }
        located
    }

    /// Asks the API server whether the history is still current.
    pub async fn confirm(&mut self, cluster: &Cluster) -> Result<bool> {
        let is_unchanged = Storage::new(cluster, &self.release).is_unchanged(&self.history.records).await;
        if !matches!(is_unchanged, Ok(true)) {
            self.freshness = Freshness::Outdated;
        }
        is_unchanged
    }

    /// Asks the API server whether the release is gone for sure.
    pub async fn confirm_gone(&mut self, cluster: &Cluster) -> bool {
        self.freshness = Freshness::Outdated;
        Storage::new(cluster, &self.release).history().await.is_ok_and(|history| !history.is_present())
    }

    /// Changes the labels of a revision.
    pub async fn set_labels(&mut self, cluster: &Cluster, revision: u32, labels: &Labels) -> ApiResult<()> {
        self.freshness = Freshness::Outdated;
        shturval_helm::set_labels(cluster, &self.release.secret(revision), labels, None).await
    }

    /// Takes in the history that a transaction has ended with.
    pub(crate) fn absorb(&mut self, history: History, is_sure: bool) {
        (self.history, self.freshness) = (history, if is_sure { Freshness::Current } else { Freshness::Outdated });
    }

    async fn follow(&mut self, cluster: &Cluster, service: &Service, take: TakeRelease<'_>) -> Result<()> {
        loop {
            self.barred = take(&self.release).err();
            if self.barred.is_none() {
                self.read(cluster).await?;
            }
            let Some(next) = next_release(service, &self.release, &self.history) else { return Ok(()) };
            // The watch is no proof that there is no release.
            if self.barred.is_none() && Storage::new(cluster, &self.release).history().await?.is_present() {
                return Ok(());
            }
            (self.release, self.history, self.freshness) = (next, History::default(), Freshness::Unread);
        }
    }

    /// Brings the history and the claims up to date after a change.
    pub(crate) async fn refresh(&mut self, engine: &Engine, service: &Service) -> Result<()> {
        self.read(&engine.cluster).await?;
        self.claim(engine, service).await;
        Ok(())
    }

    async fn read(&mut self, cluster: &Cluster) -> Result<()> {
        let storage = Storage::new(cluster, &self.release);
        let (indexed, known) = (self.index.records(&self.release), &self.history.records);
        let records = match self.freshness {
            Freshness::Unread => indexed,
            Freshness::Current if indexed == *known => return Ok(()),
            Freshness::Current | Freshness::Outdated => storage.probe(newer(&indexed, known)).await?,
        };
        self.freshness = Freshness::Outdated;
        self.history = storage.load_history(records, &self.history).await?;
        self.freshness = Freshness::Current;
        Ok(())
    }

    async fn claim(&mut self, engine: &Engine, service: &Service) {
        let revisions: Vec<_> = self.history.live_revisions().iter().map(|it| (it.revision, it.since)).collect();
        let old = self.claimed.as_ref().filter(|claimed| claimed.revisions == revisions);
        if old.is_some_and(|old| old.is_whole) {
            return;
        }
        let (claims, is_whole) = engine.sharing(service, &self.release).claims_of(&self.history).await;
        let count = claims.len();
        if old.is_none_or(|old| old.count != count) {
            (self.on_claims)(&engine.claims.publish(service.name(), Some(claims)));
        }
        self.claimed = Some(Claimed { revisions, count, is_whole });
    }
}

fn newer<'a>(a: &'a [Record], b: &'a [Record]) -> &'a [Record] {
    let age = |records: &[Record]| records.iter().map(|record| record.resource_version).max();
    if age(a) > age(b) { a } else { b }
}
