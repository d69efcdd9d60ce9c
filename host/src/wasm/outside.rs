//! What answers a plugin's requests once its grants have allowed them: the cluster, or the replies of a test case.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::cluster::{Address, Reads};
use crate::repo::{self, Archive, ChartFile, ChartFolder};
use crate::units::Bytes;
use crate::{helm, json};

const MAX_HTTP_REPLY: Bytes = Bytes::mib(4);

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
    fn chart(&self) -> BoxFuture<'_, Result<&ChartFolder>>;
    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<Value>>>;
    fn http_get(
        &self,
        url: Url,
        headers: Vec<(String, String)>,
        timeout: Duration,
    ) -> BoxFuture<'_, Result<HttpReply<Vec<u8>>>>;
}

fn real_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[derive(Clone)]
pub enum ChartSource {
    None,
    Archive(Arc<Archive>),
    /// The Secret of a revision.
    Stored(Address),
}

/// The real world, for one computation.
pub struct LiveCluster {
    reads: Arc<Reads>,
    source: ChartSource,
    scratch: PathBuf,
    chart: tokio::sync::OnceCell<Arc<ChartFolder>>,
}

impl LiveCluster {
    pub fn new(reads: Arc<Reads>, source: ChartSource, scratch: PathBuf) -> Arc<Self> {
        Arc::new(Self { reads, source, scratch, chart: Default::default() })
    }
}

/// No proxy and no redirects: a request goes to the granted address and nowhere else.
static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).pool_max_idle_per_host(0).build()
});

impl Outside for LiveCluster {
    fn now(&self) -> Duration {
        real_time()
    }

    fn chart(&self) -> BoxFuture<'_, Result<&ChartFolder>> {
        let unpack = || async {
            let files = match &self.source {
                ChartSource::None => Vec::new(),
                ChartSource::Archive(archive) => return archive.folder(&self.scratch).await,
                ChartSource::Stored(secret) => helm::stored_chart(self.reads.cluster(), secret).await?,
            };
            ChartFolder::spawn(&self.scratch, files).await
        };
        Box::pin(async move { self.chart.get_or_try_init(unpack).await.map(Arc::as_ref) })
    }

    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<Value>>> {
        Box::pin(async move {
            let kind = self.reads.cluster().served_kind(selected.api_version, selected.kind).await?;
            match selected.name {
                Some(name) => Ok(self.reads.get(&kind.at(selected.namespace, name)).await?.into_iter().collect()),
                None => self.reads.list(&kind, selected.namespace, selected.labels).await,
            }
        })
    }

    fn http_get(
        &self,
        url: Url,
        headers: Vec<(String, String)>,
        timeout: Duration,
    ) -> BoxFuture<'_, Result<HttpReply<Vec<u8>>>> {
        Box::pin(async move {
            let client = CLIENT.as_ref().map_err(|error| anyhow!("no HTTP client: {error}"))?;
            let request = headers
                .into_iter()
                .fold(client.get(url).timeout(timeout), |request, (name, value)| request.header(name, value));
            let reply = request.send().await.map_err(repo::describe)?;
            let is_redirect = reply.status().is_redirection() && reply.headers().contains_key("location");
            ensure!(!is_redirect, "the server answered {}, and redirects are not followed", reply.status());
            let headers = reply
                .headers()
                .iter()
                .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
            Ok(HttpReply {
                status: reply.status().as_u16(),
                headers: headers.collect(),
                body: repo::read_body(reply, MAX_HTTP_REPLY).await?,
            })
        })
    }
}

/// A world that is written down.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Canned {
    pub now: Option<Timestamp>,
    pub objects: Vec<Value>,
    /// By URL.
    pub http: BTreeMap<String, HttpReply<String>>,
    /// By path.
    pub chart: BTreeMap<String, String>,
    #[serde(skip)]
    folder: tokio::sync::OnceCell<ChartFolder>,
}

impl Canned {
    pub fn with_objects(objects: Vec<Value>) -> Self {
        Self { objects, ..Self::default() }
    }
}

impl Outside for Canned {
    fn now(&self) -> Duration {
        self.now.map_or_else(real_time, |now| now.as_duration().unsigned_abs())
    }

    fn chart(&self) -> BoxFuture<'_, Result<&ChartFolder>> {
        let files =
            self.chart.iter().map(|(path, text)| ChartFile { path: path.clone(), content: text.clone().into() });
        self.folder.get_or_try_init(|| async { ChartFolder::create(&std::env::temp_dir(), files.collect()) }).boxed()
    }

    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<Value>>> {
        Box::pin(async move {
            let mut found = Vec::new();
            for object in
                self.objects.iter().filter(|it| it["apiVersion"] == selected.api_version && it["kind"] == selected.kind)
            {
                let is_named = selected.name.is_none_or(|name| object["metadata"]["name"] == name);
                if is_named && has_labels(&object["metadata"]["labels"], selected.labels)? {
                    found.push(object.clone());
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
