//! What the steps of a pass work with.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use shturval_api::{Address, Patch, Service};
use shturval_artifacts::ChartCache;
use shturval_cluster::{Cluster, Reads};
use shturval_helm::{Helm, Payload, Storage, StoredRevision};
use shturval_policy::notices::Notice;
use shturval_policy::release::{Release, ReleaseName};
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::{Defaults, Selection, Subject};
use shturval_util::secrets::Secrets;
use tokio::sync::Semaphore;

use crate::deployed_charts::DeployedCharts;
use crate::hooks::Hooks;
use crate::outside::{ChartSource, LiveCluster};
use crate::shared::{Claims, Sharing};

/// One plugin can select every service, and each Helm process takes up to 200 MiB.
const MAX_DRY_RUNS: usize = 2;

/// What the passes over all services share.
pub struct Engine {
    /// The API server.
    pub cluster: Cluster,
    /// The Helm binary.
    pub helm: Arc<Helm>,
    /// The charts that have been downloaded.
    pub charts: Arc<ChartCache>,
    pub(crate) deployed_charts: DeployedCharts,
    /// The built-in plugins that every service gets.
    pub defaults: Defaults,
    /// Which services have which objects.
    pub claims: Claims,
    /// What must not be shown, by the name of the service.
    pub secrets: Mutex<HashMap<String, Secrets>>,
    /// Limits the runs of Helm that only compare, which do not queue with the changes.
    pub(crate) dry_runs: Semaphore,
}

impl Engine {
    /// One that knows no service yet.
    pub fn new(cluster: Cluster, helm: Helm, charts: ChartCache, defaults: Defaults) -> Self {
        let (claims, secrets) = Default::default();
        let (charts, helm) = (Arc::new(charts), Arc::new(helm));
        let deployed_charts = DeployedCharts::new(cluster.clone(), charts.clone(), helm.clone());
        let dry_runs = Semaphore::new(MAX_DRY_RUNS);
        Self { cluster, helm, charts, deployed_charts, defaults, claims, secrets, dry_runs }
    }

    /// What must not be shown of this service.
    pub fn secrets_of(&self, service: &Service) -> Secrets {
        self.secrets.lock().entry(service.name().into()).or_default().clone()
    }

    /// One release's dealings with the objects that it may share.
    pub fn sharing<'a>(&'a self, service: &'a Service, release: &'a ReleaseName) -> Sharing<'a> {
        let Self { cluster, claims, charts, defaults, .. } = self;
        Sharing { cluster, claims, charts, release, default_hooks: &defaults.hooks, service }
    }
}

/// One pass over one service.
pub struct Pass<'a> {
    /// What it shares with the other passes.
    pub engine: &'a Engine,
    /// What it has observed.
    pub snapshot: Snapshot,
    /// The plugins that run for the service.
    pub selection: Selection,
    /// What must not be shown.
    pub secrets: Secrets,
    /// Whether it only makes a plan, whose values may be a stranger's guesses at a password.
    pub is_preview: bool,
    /// What the hooks have read.
    pub reads: Arc<Reads>,
    /// Tells the user at once, since the change may yet run for minutes.
    pub notify: &'a (dyn Fn(Notice) + Sync),
    /// Is told of each object before a hook deletes it, so that no repair puts it back.
    pub spare: &'a (dyn Fn(&Address) + Sync),
    /// The service as it is now. None if it is gone, or if nobody watches it.
    pub latest: &'a (dyn Fn() -> Option<Latest> + Sync),
}

/// What the watches show of a service.
pub struct Latest {
    /// Its object.
    pub service: Arc<Service>,
    /// Its patches, in the order in which they apply.
    pub patches: Vec<Arc<Patch>>,
    /// Its plugins.
    pub selection: Selection,
    /// How long its edits are left to settle.
    pub settle_time: Duration,
}

impl Pass<'_> {
    /// The service's dealings with the objects that it may share.
    pub fn sharing(&self) -> Sharing<'_> {
        self.engine.sharing(&self.snapshot.service, &self.snapshot.release)
    }

    /// Reads the revision with this number.
    pub(crate) async fn revision(&self, number: u32) -> anyhow::Result<Arc<Release>> {
        let Snapshot { release, history, .. } = &self.snapshot;
        Storage::new(&self.engine.cluster, release).revision(number, history).await
    }

    /// All that Helm stores of it.
    pub async fn payload(&self, number: u32) -> anyhow::Result<Payload> {
        Ok(StoredRevision::fetch(&self.engine.cluster, &self.snapshot.release.secret(number)).await?.payload)
    }

    /// The objects of a revision as a transform would see them, which includes the chart's hooks.
    pub(crate) async fn stored_objects(&self, revision: &Release) -> anyhow::Result<Vec<Value>> {
        Ok(revision.parsed_objects().chain(self.payload(revision.revision).await?.hook_objects()).collect())
    }

    pub(crate) fn stored_chart(&self, revision: &Release) -> ChartSource {
        ChartSource::stored(&self.snapshot.release, revision)
    }

    pub(crate) fn hooks(&self, chart: ChartSource) -> Hooks<'_> {
        self.hooks_noting(chart, self.secrets.clone())
    }

    /// The hooks, which add what they read from Secrets to these `secrets`.
    pub(crate) fn hooks_noting(&self, chart: ChartSource, secrets: Secrets) -> Hooks<'_> {
        let scratch = self.engine.charts.scratch().into();
        let outside = LiveCluster::new(self.reads.clone(), chart, scratch, secrets.clone());
        Hooks { selection: &self.selection, subject: Subject { service: &self.snapshot.service, outside }, secrets }
    }
}
