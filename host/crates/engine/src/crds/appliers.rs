//! Which services have a CRD in their charts' `crds/`. Helm keeps no record of those, so the CRD itself does.

use std::fmt;

use shturval_api::{Kind, Service, names};
use shturval_cluster::{ApiResult, Cluster};

/// Keeps the annotation short. The services that applied the CRD longest ago are dropped.
const MAX_NAMES: usize = 20;

/// The annotation `applied-by`: names between commas, with the one that applied the CRD last at the end.
pub struct Appliers(Vec<String>);

impl Appliers {
    /// Reads the annotation's value. Spaces and empty names are ignored.
    pub fn parse(annotation: &str) -> Self {
        Self(annotation.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect())
    }

    /// Whether no service is named.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this service is named.
    pub fn contains(&self, service: &str) -> bool {
        self.0.iter().any(|name| name == service)
    }

    /// Takes a service off the list, if it is on it.
    pub fn remove(&mut self, service: &str) {
        self.0.retain(|name| name != service);
    }

    /// Puts a service that applies the CRD at the end, and drops the first names if there are too many.
    pub fn add_last(&mut self, service: &str) {
        self.remove(service);
        self.0.push(service.into());
        self.0.drain(..self.0.len().saturating_sub(MAX_NAMES));
    }

    /// Puts a service at the front: one that needs the CRD, but has to leave it as it is.
    pub fn add_first(&mut self, service: &str) {
        self.0.insert(0, service.into());
    }

    /// Whether one of the named services has, or had, a release of this name.
    pub async fn has_release(&self, cluster: &Cluster, release: &str) -> ApiResult<bool> {
        for name in &self.0 {
            let service = cluster.metadata(&Kind::of::<Service>(false).at("", name)).await?;
            if service.as_ref().and_then(|it| it.labels.get(names::RELEASE_LABEL)).unwrap_or(name) == release {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The last of the named services that still exists in the cluster.
    pub async fn last_existing(&self, cluster: &Cluster) -> ApiResult<Option<String>> {
        for name in self.0.iter().rev() {
            if cluster.metadata(&Kind::of::<Service>(false).at("", name)).await?.is_some() {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }
}

impl fmt::Display for Appliers {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.join(","))
    }
}
