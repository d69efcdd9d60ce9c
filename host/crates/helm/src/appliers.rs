//! Which services have a CRD in their charts' `crds/`. Helm keeps no record of those, so the CRD itself does.

use std::fmt;

use shturval_api::{Kind, Service};
use shturval_cluster::{ApiResult, Cluster};

const MAX_NAMES: usize = 20;

/// The annotation `applied-by`: names between commas, with the one that applied the CRD last at the end.
pub struct Appliers(Vec<String>);

impl Appliers {
    pub fn parse(annotation: &str) -> Self {
        Self(annotation.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, service: &str) -> bool {
        self.0.iter().any(|name| name == service)
    }

    pub fn remove(&mut self, service: &str) {
        self.0.retain(|name| name != service);
    }

    /// For a service that applies the CRD.
    pub fn add_last(&mut self, service: &str) {
        self.remove(service);
        self.0.push(service.into());
        self.0.drain(..self.0.len().saturating_sub(MAX_NAMES));
    }

    /// For a service that needs the CRD, but has to leave it as it is.
    pub fn add_first(&mut self, service: &str) {
        self.0.insert(0, service.into());
    }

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
