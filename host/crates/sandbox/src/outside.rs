//! What answers a plugin's requests once its grants have allowed them: the cluster, or the replies of a test case.

use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;

use crate::bindings::probing::{Certificate, Failure, HttpRequest, HttpResponse};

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
    /// Sends a request, whose Secret is in `namespace`. Fails without a whole reply within `timeout`.
    /// The reply has its headers as they came, repeated ones too.
    fn http<'a>(&'a self, request: &'a HttpRequest, namespace: &'a str, timeout: Duration)
    -> Looking<'a, HttpResponse>;
    /// Opens a connection to `host:port`, and closes it.
    fn connect<'a>(&'a self, address: &'a str, timeout: Duration) -> Looking<'a, ()>;
    /// The certificate that `host:port` shows.
    fn served_certificate<'a>(&'a self, address: &'a str, timeout: Duration) -> Looking<'a, Certificate>;
    /// The certificate in a Secret.
    fn stored_certificate<'a>(&'a self, namespace: &'a str, secret: &'a str) -> Looking<'a, Certificate>;
    /// The text without the content of the Secrets that have been read.
    fn mask(&self, text: String) -> String;
    /// Masks the secrets in a release's values, for a plugin that must not see them.
    fn mask_values(&self, values: &mut serde_json::Value);
}

/// A look at one target.
pub type Looking<'a, T> = BoxFuture<'a, Result<T, Failure>>;
