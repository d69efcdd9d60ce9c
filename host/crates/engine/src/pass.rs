//! What the steps of a pass work with.

use std::sync::Arc;

use shturval_api::{Address, Service};
use shturval_artifacts::ChartCache;
use shturval_cluster::{Cluster, Reads};
use shturval_helm::{Guard, Helm};
use shturval_policy::history::History;
use shturval_policy::notices::Notice;
use shturval_policy::release::{Release, ReleaseName};
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::{Defaults, Selection, Subject};

use crate::hooks::Hooks;
use crate::outside::{ChartSource, LiveCluster};
use crate::shared::{Claims, Sharing};

/// What the passes over all services share.
pub struct Engine {
    /// The API server.
    pub cluster: Cluster,
    /// The Helm binary.
    pub helm: Helm,
    /// The charts that have been downloaded.
    pub charts: ChartCache,
    /// The built-in plugins that every service gets.
    pub defaults: Defaults,
    /// Which services have which objects.
    pub claims: Claims,
}

impl Engine {
    /// One release's dealings with the objects that it may share.
    pub fn sharing<'a>(&'a self, service: &'a Service, release: &'a ReleaseName) -> Sharing<'a> {
        Sharing { cluster: &self.cluster, claims: &self.claims, release, default_hooks: &self.defaults.hooks, service }
    }

    /// What a plugin call is about. `reads` follows what the plugin reads.
    pub(crate) fn subject<'a>(&self, service: &'a Service, reads: &Arc<Reads>, chart: ChartSource) -> Subject<'a> {
        Subject { service, outside: LiveCluster::new(reads.clone(), chart, self.charts.scratch().into()) }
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
    /// What the hooks have read.
    pub reads: Arc<Reads>,
    /// Tells the user at once, since Helm may yet run for minutes.
    pub notify: &'a (dyn Fn(Notice) + Sync),
    /// Is told of each object before a hook deletes it, so that no repair puts it back.
    pub spare: &'a (dyn Fn(&Address) + Sync),
}

impl Pass<'_> {
    /// The service's dealings with the objects that it may share.
    pub fn sharing(&self) -> Sharing<'_> {
        self.engine.sharing(&self.snapshot.service, &self.snapshot.release)
    }

    /// The way to Helm. `history` has to be current.
    pub fn guard(&self, history: &History) -> Guard<'_> {
        let Snapshot { service, release, .. } = &self.snapshot;
        Guard::new(&self.engine.helm, &self.engine.cluster, self.sharing(), service, release, history.clone())
    }

    pub(crate) fn stored_chart(&self, revision: &Release) -> ChartSource {
        ChartSource::stored(&self.snapshot.release, revision)
    }

    pub(crate) fn hooks(&self, chart: ChartSource) -> Hooks<'_> {
        Hooks { selection: &self.selection, subject: self.engine.subject(&self.snapshot.service, &self.reads, chart) }
    }
}
