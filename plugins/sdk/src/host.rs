//! What the operator offers a plugin. Anything outside the plugin's grants is an error that says so.

use std::time::Duration;

pub use http::Response;
pub use log::{Level, write as log};

pub use crate::bindings::shturval::plugin::access::AccessError;
use crate::bindings::shturval::plugin::{chart, clock, cluster, http, log};
use crate::{Error, ObjectRef, Result, Value};

/// The time since the Unix epoch. Always zero in a merge or a transform.
pub fn now() -> Duration {
    Duration::from_millis(clock::now_ms())
}

/// The paths of the chart's files, such as `templates/job.yaml`.
pub fn chart_files() -> Result<Vec<String>> {
    chart::list_files().map_err(plain)
}

pub fn chart_file(path: &str) -> Result<Vec<u8>> {
    chart::read_file(path).map_err(plain)
}

/// Needs a `read` grant. The plugin is called again when the object changes.
pub fn get(object: &ObjectRef) -> Result<Option<Value>> {
    Ok(cluster::get_object(object).map_err(plain)?.as_deref().map(serde_json::from_str).transpose()?)
}

/// Lists objects in the service's namespace. Needs a `read` grant. The plugin is called again when the list changes.
pub fn list(api_version: &str, kind: &str, label_selector: &str) -> Result<Vec<Value>> {
    let query = cluster::Query {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: None,
        label_selector: label_selector.into(),
    };
    cluster::list_objects(&query).map_err(plain)?.iter().map(|object| Ok(serde_json::from_str(object)?)).collect()
}

/// Needs an `http` grant. The error keeps its kind, since a service that does not answer is often the verdict.
pub fn http_get(url: &str, headers: &[(String, String)]) -> std::result::Result<Response, AccessError> {
    http::get(url, headers)
}

impl AccessError {
    pub fn message(&self) -> &str {
        let (Self::Denied(message) | Self::NotFound(message) | Self::Unavailable(message)) = self;
        message
    }
}

fn plain(error: AccessError) -> Error {
    Error::failed(error.message())
}
