//! The guard's view of the other services.

use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;
use serde_json::Value;
use shturval_api::{Identity, Service};
use shturval_policy::release::Release;

/// Another service that has a release.
pub struct Neighbour {
    /// It names the repository of the chart.
    pub service: Arc<Service>,
    /// Its current revision.
    pub release: Arc<Release>,
}

/// What the guard has to know about the other services.
pub trait Neighbours: Sync {
    /// Another service whose release has this object.
    fn claimant(&self, object: &Identity) -> Option<String>;
    /// Another service whose release has never been read.
    fn unreadable(&self) -> Option<String>;
    /// Whether the object is one that any number of releases may have.
    fn is_shared<'a>(&'a self, object: &'a Value) -> BoxFuture<'a, bool>;
    /// The objects in the `crds/` of these services' charts and enabled subcharts, each with the name of its service.
    fn chart_crds<'a>(&'a self, others: &'a [Neighbour]) -> BoxFuture<'a, Result<Vec<(String, Value)>>>;
}
