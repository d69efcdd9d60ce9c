//! Answers a plugin from what a test case or some files say.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use shturval_artifacts::{ChartFile, ChartFolder};
use shturval_sandbox::{HttpReply, Outside, Selected};
use shturval_util::json;
use url::Url;

use super::live::{for_plugin, real_time};

/// A world that is written down.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Canned {
    /// The time that the plugin is told. None for the real time.
    pub now: Option<Timestamp>,
    /// What the cluster holds. A read picks from them by kind, name and labels, whatever their namespace.
    pub objects: Vec<Value>,
    /// The replies to HTTP requests, by URL. A request to any other fails.
    pub http: BTreeMap<String, HttpReply<String>>,
    /// The text of the chart's files, by path.
    pub chart: BTreeMap<String, String>,
    #[serde(skip)]
    folder: tokio::sync::OnceCell<ChartFolder>,
}

impl Canned {
    /// A world with only these objects: no chart, no servers, and the real time.
    pub fn with_objects(objects: Vec<Value>) -> Self {
        Self { objects, ..Self::default() }
    }

    async fn chart(&self) -> Result<&ChartFolder> {
        let files =
            self.chart.iter().map(|(path, text)| ChartFile { path: path.clone(), content: text.clone().into() });
        self.folder.get_or_try_init(|| async { ChartFolder::create(&std::env::temp_dir(), files.collect()) }).await
    }
}

impl Outside for Canned {
    fn now(&self) -> Duration {
        self.now.map_or_else(real_time, |now| now.as_duration().unsigned_abs())
    }

    fn chart_paths(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move { Ok(self.chart().await?.paths.clone()) })
    }

    fn chart_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<std::io::Result<Vec<u8>>>> {
        Box::pin(async move { Ok(self.chart().await?.read(path)) })
    }

    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let mut found = Vec::new();
            for object in
                self.objects.iter().filter(|it| it["apiVersion"] == selected.api_version && it["kind"] == selected.kind)
            {
                let is_named = selected.name.is_none_or(|name| object["metadata"]["name"] == name);
                if is_named && has_labels(&object["metadata"]["labels"], selected.labels)? {
                    found.push(for_plugin(object.clone()));
                }
            }
            Ok(found)
        })
    }

    fn http_get(&self, url: Url, _: Vec<(String, String)>, _: Duration) -> BoxFuture<'_, Result<HttpReply<Vec<u8>>>> {
        Box::pin(async move {
            let (_, reply) = self
                .http
                .iter()
                .find(|(known, _)| Url::parse(known).as_ref() == Ok(&url))
                .context("nothing answers there")?;
            Ok(HttpReply { status: reply.status, headers: reply.headers.clone(), body: reply.body.clone().into() })
        })
    }
}

fn has_labels(labels: &Value, selector: &str) -> Result<bool> {
    if selector.contains('(') {
        bail!("without a cluster, a label selector cannot use `in` or `notin`");
    }
    Ok(selector.split(',').map(str::trim).filter(|term| !term.is_empty()).all(|term| match term.split_once('=') {
        Some((key, value)) if key.ends_with('!') => labels[key.trim_end_matches('!')] != value,
        Some((key, value)) => labels.get(key).is_some_and(|found| json::text(found) == value.trim_start_matches('=')),
        None => labels.get(term.trim_start_matches('!')).is_some() != term.starts_with('!'),
    }))
}
