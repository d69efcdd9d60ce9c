//! Answers a plugin from the real cluster, chart and network.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, ensure};
use futures::future::BoxFuture;
use serde_json::Value;
use shturval_api::Address;
use shturval_artifacts::{Archive, ChartFolder};
use shturval_cluster::{Live, Reads};
use shturval_policy::release::{Release, ReleaseName};
use shturval_sandbox::{HttpReply, Outside, Selected};
use shturval_util::units::Bytes;
use url::Url;

/// A reply is held whole, and then copied into the plugin's memory.
const MAX_HTTP_REPLY: Bytes = Bytes::mib(4);

/// An object as plugins get it.
pub(super) fn for_plugin(object: Value) -> String {
    Live::new(object).json.into()
}

pub(super) fn real_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Where the chart that a plugin may read comes from.
#[derive(Clone)]
pub enum ChartSource {
    /// There is no chart, and the plugin sees no files.
    None,
    /// The chart that is to be deployed.
    Archive(Arc<Archive>),
    /// The chart that Helm has stored in the Secret of a revision, which lacks its subcharts.
    Stored(Address),
}

impl ChartSource {
    pub(crate) fn stored(release: &ReleaseName, revision: &Release) -> Self {
        Self::Stored(release.secret(revision.revision))
    }
}

/// The real world, for one computation.
pub struct LiveCluster {
    reads: Arc<Reads>,
    source: ChartSource,
    scratch: PathBuf,
    chart: tokio::sync::OnceCell<Arc<ChartFolder>>,
}

impl LiveCluster {
    /// Objects are read through `reads`. The chart is unpacked under `scratch`, and only if a plugin asks for it.
    pub fn new(reads: Arc<Reads>, source: ChartSource, scratch: PathBuf) -> Arc<Self> {
        Arc::new(Self { reads, source, scratch, chart: Default::default() })
    }

    async fn chart(&self) -> Result<&ChartFolder> {
        let unpack = || async {
            let files = match &self.source {
                ChartSource::None => Vec::new(),
                ChartSource::Archive(archive) => return archive.folder(&self.scratch).await,
                ChartSource::Stored(secret) => shturval_helm::stored_chart(self.reads.cluster(), secret).await?,
            };
            ChartFolder::spawn(&self.scratch, files).await
        };
        self.chart.get_or_try_init(unpack).await.map(Arc::as_ref)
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

    fn chart_paths(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move { Ok(self.chart().await?.paths.clone()) })
    }

    fn chart_file<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<std::io::Result<Vec<u8>>>> {
        Box::pin(async move { Ok(self.chart().await?.read(path)) })
    }

    fn objects<'a>(&'a self, selected: Selected<'a>) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let kind = self.reads.cluster().served_kind(selected.api_version, selected.kind).await?;
            let objects = match selected.name {
                Some(name) => self.reads.get(&kind.at(selected.namespace, name)).await?.into_iter().collect(),
                None => self.reads.list(&kind, selected.namespace, selected.labels).await?,
            };
            Ok(objects.into_iter().map(for_plugin).collect())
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
            let reply = request.send().await.map_err(shturval_artifacts::describe)?;
            let is_redirect = reply.status().is_redirection() && reply.headers().contains_key("location");
            ensure!(!is_redirect, "the server answered {}, and redirects are not followed", reply.status());
            let headers = reply
                .headers()
                .iter()
                .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
            Ok(HttpReply {
                status: reply.status().as_u16(),
                headers: headers.collect(),
                body: shturval_artifacts::read_body(reply, MAX_HTTP_REPLY).await?,
            })
        })
    }
}
