//! The chart of an install or upgrade.

use std::sync::Arc;

use shturval_api::{Blocker, Reason};
use shturval_artifacts::{Archive, ChartFolder, FetchError, Repository};
use shturval_policy::action::Deploy;
use shturval_policy::transforms::Effect;
use tokio::sync::OnceCell;

use crate::outside::ChartSource;
use crate::pass::Pass;

/// A chart that has been fetched. It stays unpacked for plugins for as long as this lives.
#[derive(Clone)]
pub struct Chart {
    pub(super) archive: Arc<Archive>,
    folder: Arc<ChartFolder>,
    /// The effect of the transforms, if the upgrade that it was fetched for would change nothing. That is found out
    /// once, however long the upgrade waits.
    pub(super) needless_effect: Arc<OnceCell<Option<Effect>>>,
}

/// Where the chart of an install or upgrade comes from.
#[derive(Default)]
pub struct ChartSupply {
    /// None if the service's repository does not exist.
    pub repository: Option<Arc<Repository>>,
    /// The chart, if it has been fetched already.
    pub fetched: Option<Chart>,
}

/// Fetches the chart of an install or upgrade, and unpacks it.
pub async fn fetch(
    Pass { engine, snapshot, .. }: &Pass<'_>,
    deploy: &Deploy,
    repository: &Repository,
) -> Result<Chart, Blocker> {
    let name = &snapshot.service.spec.chart;
    // A mended chart may have been published since. If the index cannot be fetched, the known one has to do.
    if deploy.follows_rejection {
        let _ = repository.refresh(&engine.charts).await;
    }
    let fetched = repository.fetch(&engine.charts, name, &deploy.versions, deploy.extra.pass_credentials).await;
    let archive = fetched.map_err(|error| match error {
        FetchError::Refresh(_) => Blocker::new(Reason::RepositoryNotUpdated, error),
        FetchError::Chart(_) => Blocker::new(deploy.failure(), error),
        FetchError::Signature(_) => Blocker::new(Reason::SignatureInvalid, error),
    })?;
    let folder = archive.folder(engine.charts.scratch()).await.map_err(deploy.failure().because())?;
    Ok(Chart { archive, folder, needless_effect: Arc::default() })
}

impl Chart {
    /// False once somebody has removed its files from the cache.
    pub fn is_intact(&self) -> bool {
        self.archive.path.exists() && self.folder.is_intact()
    }

    /// Its packed form.
    pub fn archive(&self) -> &Arc<Archive> {
        &self.archive
    }

    pub(crate) fn source(&self) -> ChartSource {
        ChartSource::Archive(self.archive.clone())
    }
}
