//! What answers a plugin's requests once its grants have allowed them: the cluster, or the replies of a test case.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use serde::Deserialize;
use url::Url;

/// The objects that a plugin asks to read.
pub struct Selected<'a> {
    /// As in a manifest, such as `v1` or `apps/v1`.
    pub api_version: &'a str,
    /// As in a manifest, such as `Pod`.
    pub kind: &'a str,
    /// Always the service's namespace. It means nothing for a cluster-scoped kind.
    pub namespace: &'a str,
    /// One object by its name, or else those with these labels.
    pub name: Option<&'a str>,
    /// A label selector. Empty selects every object.
    pub labels: &'a str,
}

/// The reply to a plugin's HTTP request. Its body is bytes, or text in a test case.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpReply<Body> {
    /// The HTTP status code. One that means failure is handed to the plugin like any other.
    pub status: u16,
    /// By name, with one value for each.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The whole body. Empty if a test case gives none.
    #[serde(default)]
    pub body: Body,
}

/// The clock, chart, cluster and network as a plugin sees them. The sandbox checks the grants before it asks.
pub trait Outside: Send + Sync {
    /// The time since the Unix epoch.
    fn now(&self) -> Duration;
    /// The paths of the chart's files.
    fn chart_paths(&self) -> BoxFuture<'_, Result<Vec<String>>>;
    /// The content of one of the chart's files.
    /// The outer error says that there is no chart to read. A path that leads outside it is `PermissionDenied`.
    fn chart_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<std::io::Result<Vec<u8>>>>;
    /// Each selected object as JSON. Empty if there is none.
    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<String>>>;
    /// Sends a GET request with these headers. Fails without a whole reply within `timeout`.
    fn http_get(
        &self,
        url: Url,
        headers: Vec<(String, String)>,
        timeout: Duration,
    ) -> BoxFuture<'_, Result<HttpReply<Vec<u8>>>>;
}
