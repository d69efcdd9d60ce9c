use std::path::PathBuf;
use std::sync::Arc;

use shturval_api::{Patch, Service};
use shturval_cluster::Reads;
use shturval_policy::release::{Release, ReleaseName};
use shturval_sandbox::{Selection, Subject};

use crate::hooks::Hooks;
use crate::intent::Sources;
use crate::outside::{ChartSource, LiveCluster};

/// A service with its patches and plugins, as they were at one moment.
pub struct Situation {
    pub service: Arc<Service>,
    pub patches: Vec<Arc<Patch>>,
    pub sources: Sources,
    pub selection: Selection,
    pub release: ReleaseName,
    /// What the hooks have read.
    pub reads: Arc<Reads>,
    scratch: PathBuf,
}

impl Situation {
    pub fn new(
        service: Arc<Service>,
        patches: Vec<Arc<Patch>>,
        selection: Selection,
        reads: Reads,
        scratch: PathBuf,
    ) -> Self {
        let (sources, release) =
            (Sources::of(&service, &patches), ReleaseName::new(service.location(), service.name()));
        Self { service, patches, sources, selection, release, reads: Arc::new(reads), scratch }
    }

    pub fn stored_chart(&self, revision: &Release) -> ChartSource {
        ChartSource::Stored(self.release.secret(revision.revision))
    }

    pub fn subject(&self, reads: &Arc<Reads>, chart: ChartSource) -> Subject<'_> {
        Subject { service: &self.service, outside: LiveCluster::new(reads.clone(), chart, self.scratch.clone()) }
    }

    pub fn hooks(&self, chart: ChartSource) -> Hooks<'_> {
        Hooks { selection: &self.selection, subject: self.subject(&self.reads, chart) }
    }
}
