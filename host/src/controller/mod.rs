//! Watches in, statuses out. Every object has an `actor`: a task of its own that makes a pass when it is woken, so
//! that one slow or waiting object never holds up another. Only Helm processes queue.

mod actor;
mod board;
mod events;
mod patch;
mod plugin;
mod repo;
mod service;
mod status;
mod store;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use shturval_api::{Patch, Repo, Service, ShturvalPlugin};
use shturval_artifacts::ChartCache;
use shturval_cluster::{Cluster, Objects, Queries};
use shturval_engine::shared::Claims;
use shturval_helm::{Helm, ReleaseIndex};
use shturval_sandbox::{Defaults, Load, Runtime};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::board::Board;
use self::events::Events;
use self::store::Store;

pub struct Settings {
    pub max_concurrent: u32,
    pub pending_timeout: Duration,
    pub self_update_pause: Duration,
    pub settle_time: Duration,
    pub resync: Duration,
    /// The folder of `repositories.yaml`.
    pub repo_config: PathBuf,
}

/// What the controllers work with.
pub struct Equipment {
    pub cluster: Cluster,
    pub helm: Helm,
    pub charts: ChartCache,
    pub runtime: Arc<Runtime>,
    pub defaults: Defaults,
    pub settings: Settings,
}

/// What the actors share.
struct Context {
    cluster: Cluster,
    helm: Helm,
    charts: ChartCache,
    runtime: Arc<Runtime>,
    defaults: Defaults,
    settings: Settings,

    services: Store<Service>,
    patches: Store<Patch>,
    repos: Store<Repo>,
    plugins: Store<ShturvalPlugin>,
    releases: ReleaseIndex,
    objects: Objects,
    queries: Arc<Queries>,

    board: Board,
    claims: Claims,
    /// When a service, patch or plugin was last created, deleted or given a new spec.
    last_edit: Mutex<Instant>,
    /// When a patch was last found to name a former object of its service as its owner.
    last_stale_owner: Mutex<Option<Instant>>,
    registrations: RwLock<HashMap<String, repo::Registration>>,
    /// By the plugin's uid.
    loads: RwLock<HashMap<String, Load>>,
    /// One for each Helm process.
    slots: Arc<Semaphore>,
    events: Events,
    stopping: CancellationToken,
    /// The passes that must be allowed to end.
    helm_work: TaskTracker,
}

impl Context {
    /// Acting on a part of the truth could upgrade a release without its patches.
    async fn synced(&self) {
        for synced in [
            &self.services.synced,
            &self.patches.synced,
            &self.repos.synced,
            &self.plugins.synced,
            &self.releases.synced,
        ] {
            synced.cancelled().await;
        }
    }
}

/// Runs until `stopping` is cancelled and every Helm process has ended.
pub async fn run(equipment: Equipment, stopping: CancellationToken) {
    let Equipment { cluster, helm, charts, runtime, defaults, settings } = equipment;
    let context = Arc::new(Context {
        objects: Objects::new(cluster.clone()),
        queries: Queries::new(cluster.clone()),
        events: Events::start(cluster.clone()),
        slots: Arc::new(Semaphore::new(settings.max_concurrent as usize)),
        services: Store::default(),
        patches: Store::default(),
        repos: Store::default(),
        plugins: Store::default(),
        releases: ReleaseIndex::default(),
        board: Board::default(),
        claims: Claims::default(),
        last_edit: Mutex::new(Instant::now()),
        last_stale_owner: Mutex::default(),
        registrations: RwLock::default(),
        loads: RwLock::default(),
        helm_work: TaskTracker::new(),
        cluster,
        helm,
        charts,
        runtime,
        defaults,
        settings,
        stopping,
    });
    let release_changed = |name: &str| {
        context.services.wake(name);
        context.board.wake_waiting();
    };
    let watches = async {
        tokio::join!(
            store::follow::<service::ServiceActor>(&context),
            store::follow::<patch::PatchActor>(&context),
            store::follow::<repo::RepoActor>(&context),
            store::follow::<plugin::PluginActor>(&context),
            context.releases.run(&context.cluster, release_changed),
            async {
                context.synced().await;
                tracing::info!(services = context.services.all().len(), "the controllers have started");
            },
        )
    };
    context.stopping.run_until_cancelled(watches).await;
    context.helm_work.close();
    context.helm_work.wait().await;
}
