//! What the actors share.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use shturval_api::{Blocker, Patch, Repo, RollbackPolicy, Service, ShturvalPlugin};
use shturval_artifacts::Repository;
use shturval_cluster::{Objects, Queries, WatchState};
use shturval_engine::{Authority, Engine, Latest, Watches};
use shturval_policy::dependencies::{Fleet, Peer};
use shturval_policy::holders::Holders;
use shturval_policy::notices::Notice;
use shturval_policy::release::ReleaseName;
use shturval_policy::snapshot::{Sources, patches_of};
use shturval_sandbox::{Load, Runtime};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::events::Events;
use super::news::{News, Newsfeed};
use super::peers::Peers;
use super::queue::Queue;
use super::store::Store;

/// The flags that the controllers go by.
pub struct Settings {
    pub max_concurrent: u32,
    pub pending_timeout: Duration,
    pub self_update_pause: Duration,
    pub settle_time: Duration,
    pub resync: Duration,
    pub rollback: RollbackPolicy,
    /// The folder of `repositories.yaml`.
    pub repo_config: PathBuf,
}

/// What has come of the last attempt to open a repository.
#[derive(Clone)]
pub struct Registration {
    pub generation: Option<i64>,
    pub repository: Option<Arc<Repository>>,
    /// Why it cannot be used.
    pub fault: Option<Blocker>,
}

/// The state of the controllers. It lasts for as long as this replica is the leader.
pub struct Context {
    pub engine: Engine,
    pub authority: Authority,
    pub runtime: Arc<Runtime>,
    pub settings: Settings,

    pub services: Store<Service>,
    pub patches: Store<Patch>,
    pub repos: Store<Repo>,
    pub plugins: Store<ShturvalPlugin>,
    pub watches: Arc<Watches>,

    pub peers: Peers,
    pub holders: Mutex<Holders>,
    /// When a service, patch or plugin was last created, deleted or given a new spec.
    pub last_edit: Mutex<Instant>,
    /// When a patch was last found to name a former object of its service as its owner.
    pub last_stale_owner: Mutex<Option<Instant>>,
    /// By the repository's name.
    pub registrations: RwLock<HashMap<String, Registration>>,
    /// By the plugin's uid.
    pub loads: RwLock<HashMap<String, Load>>,
    /// Limits the changes that are made at once.
    pub queue: Arc<Queue>,
    pub events: Events,
    pub news: Newsfeed,
    pub stopping: CancellationToken,
    /// The passes that must be allowed to end.
    pub helm_work: TaskTracker,
    /// Of the watches that every service depends on, by kind.
    watch_states: Mutex<BTreeMap<String, WatchState>>,
    has_all_claims: std::sync::OnceLock<()>,
}

impl Context {
    pub fn new(
        engine: Engine,
        authority: Authority,
        runtime: Arc<Runtime>,
        settings: Settings,
        stopping: CancellationToken,
    ) -> Self {
        let cluster = &engine.cluster;
        let watches = Watches {
            inquiries: Default::default(),
            objects: Objects::new(cluster.clone()),
            queries: Queries::new(cluster.clone()),
            releases: Arc::default(),
            losses: Default::default(),
        };
        Self {
            watches: Arc::new(watches),
            events: Events::start(cluster.clone()),
            news: Newsfeed::default(),
            queue: Queue::new(settings.max_concurrent as usize),
            services: Store::default(),
            patches: Store::default(),
            repos: Store::default(),
            plugins: Store::default(),
            peers: Peers::default(),
            holders: Mutex::default(),
            last_edit: Mutex::new(Instant::now()),
            last_stale_owner: Mutex::default(),
            registrations: RwLock::default(),
            loads: RwLock::default(),
            helm_work: TaskTracker::new(),
            watch_states: Mutex::default(),
            has_all_claims: Default::default(),
            engine,
            authority,
            runtime,
            settings,
            stopping,
        }
    }

    /// Waits for the first list of everything.
    /// Acting on a part of the truth could upgrade a release without its patches.
    pub async fn synced(&self) {
        let stores = [&self.services.synced, &self.patches.synced, &self.repos.synced, &self.plugins.synced];
        for synced in stores.into_iter().chain([&self.watches.releases.synced]) {
            synced.cancelled().await;
        }
    }

    /// Takes in the state of a watch that every service's verdict depends on.
    pub fn note_watch(&self, kind: &str, state: &WatchState) {
        self.watch_states.lock().insert(kind.into(), state.clone());
        self.watches.losses.send_if_modified(|losses| match state.loss() {
            Some(cause) => losses.insert(kind.into(), cause.into()).as_deref() != Some(cause),
            None => losses.remove(kind).is_some(),
        });
    }

    /// The kind of one such watch that is out. Until it has listed again, what it has delivered may be from before a
    /// restore of etcd, which no comparison of generations would show.
    pub fn broken_watch(&self) -> Option<String> {
        let is_out = |state: &WatchState| !matches!(state, WatchState::Working | WatchState::NotServed);
        self.watch_states.lock().iter().find(|(_, state)| is_out(state)).map(|(kind, _)| kind.clone())
    }

    /// Whether every service that was there at the start has published its claims. Until then, an object that another
    /// release shares could be deleted.
    pub fn has_all_claims(&self) -> bool {
        let is_known = || self.has_all_claims.get().is_some();
        if !is_known() && self.services.matching(|service| !self.engine.claims.knows(service.name())).is_empty() {
            self.has_all_claims.get_or_init(|| ());
        }
        is_known()
    }

    /// Tells of something that is in none of the service's conditions: as an Event, and to the notify plugins.
    pub fn tell(&self, service: &Arc<Service>, mut notice: Notice) {
        notice.message = self.engine.secrets_of(service).mask(&notice.message);
        self.news.post(service, News::Event(notice.clone()));
        self.events.emit(&**service, notice);
    }

    /// The patches of a service, in order.
    pub fn patches_of(&self, service: &str) -> Vec<Arc<Patch>> {
        patches_of(service, &self.patches.matching(|patch| patch.target() == service))
    }

    /// The service of this name as it is now.
    pub fn latest(&self, name: &str) -> Option<Latest> {
        let (service, settle_time) = (self.services.get(name)?, self.settings.settle_time);
        Some(Latest { patches: self.patches_of(name), selection: self.selection(&service), service, settle_time })
    }

    /// Runs `body` on all services as they are now.
    pub fn with_fleet<T>(&self, body: impl FnOnce(&Fleet) -> T) -> T {
        let peer = |service: &Service| {
            let sources = Sources::of(service, &self.patches_of(service.name()));
            let release = ReleaseName::of(service);
            let is_own = self.holders.lock().of(&release).is_none_or(|holder| holder == service.name());
            let is_stored = is_own && self.watches.releases.exists(&release);
            Peer::new(service, &sources, self.peers.report(service.name()).as_ref(), is_stored)
        };
        let services = self.services.all();
        body(&Fleet::new(services.iter().map(Arc::as_ref), &peer).with_default_rollback(self.settings.rollback))
    }

    /// A dependency that may be to blame if the service is unhealthy.
    pub fn unsound_dependency(&self, service: &Service) -> Option<String> {
        self.with_fleet(|fleet| fleet.unsound_dependency(fleet.get(service.name())?).map(String::from))
    }

    /// Has the checks of its dependencies look now, so that [`Self::unsound_dependency`] is up to date.
    pub async fn inquire(&self, service: &Service) {
        let names = self.with_fleet(|fleet| {
            let foundations = fleet.get(service.name()).map(|service| fleet.foundations(service));
            foundations.into_iter().flatten().map(String::from).collect::<Vec<_>>()
        });
        self.stopping.run_until_cancelled(self.watches.inquiries.make(&names)).await;
    }

    /// Gives the release to the service, or says why it may not have it.
    pub fn take_release(&self, release: &ReleaseName, service: &Service) -> Result<(), Blocker> {
        if self.holders.lock().of(release) == Some(service.name()) {
            return Ok(());
        }
        let rivals = self.services.matching(|other| release.is_of(other));
        self.holders.lock().take(release, service, rivals.iter().map(Arc::as_ref))
    }

    /// Wakes the service that has this release, and all that wait for another.
    pub fn wake_holder(&self, release: &ReleaseName) {
        let holder = self.holders.lock().of(release).map(Arc::from);
        self.wake_peers(holder.as_slice());
    }

    /// Wakes these services, and all that wait for another.
    pub fn wake_peers(&self, services: &[Arc<str>]) {
        services.iter().for_each(|service| self.services.wake(service));
        self.peers.wake_waiting();
    }
}
