//! What answers a plugin's requests once its grants have allowed them: the cluster, or the replies of a test case.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use serde::Deserialize;
use url::Url;

pub struct Selected<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    /// One object by its name, or else those with these labels.
    pub name: Option<&'a str>,
    pub labels: &'a str,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpReply<Body> {
    pub status: u16,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub body: Body,
}

pub trait Outside: Send + Sync {
    /// Since the Unix epoch.
    fn now(&self) -> Duration;
    /// The paths of the chart's files.
    fn chart_paths(&self) -> BoxFuture<'_, Result<Vec<String>>>;
    /// The outer error says that there is no chart to read. A path that leads outside it is `PermissionDenied`.
    fn chart_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<std::io::Result<Vec<u8>>>>;
    /// Each object as JSON.
    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<String>>>;
    fn http_get(
        &self,
        url: Url,
        headers: Vec<(String, String)>,
        timeout: Duration,
    ) -> BoxFuture<'_, Result<HttpReply<Vec<u8>>>>;
}
