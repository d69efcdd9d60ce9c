//! The API server, for objects of any kind.

mod address;
mod discovery;
mod lenient;
mod objects;
mod queries;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use address::{Address, Identity, Kind, group_of};
use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use lenient::Brief;
pub use lenient::{BriefMetadata, Lenient};
pub use objects::{Interest, Live, Objects};
pub use queries::{Queries, Reads};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::json::text;

/// Longer than an admission webhook may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);
/// Each request in flight is a connection, and a thousand services start at once.
const MAX_REQUESTS: usize = 16;
const JSON: &str = "application/json";
/// An aggregated API may only be able to send the whole object.
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Which cluster to talk to.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context in the kubeconfig
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Connection {
    pub async fn open(&self) -> Result<Cluster> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?;
                kube::Config::from_custom_kubeconfig(file, &options).await?
            }
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await?,
            (None, None) => {
                kube::Config::infer().await.ok().context("no cluster: give --kubeconfig or set KUBECONFIG")?
            }
        };
        Ok(Cluster {
            client: config.try_into()?,
            discovery: Arc::default(),
            requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => {
                let cause = anyhow::Error::from(other).root_cause().to_string();
                Self { code: 0, message: format!("no answer from the API server: {cause}") }
            }
        }
    }
}

pub type ApiResult<T> = Result<T, ApiError>;

/// Turns "not found" into none.
pub fn found<T>(result: ApiResult<T>) -> ApiResult<Option<T>> {
    match result {
        Err(error) if error.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    /// Server-side apply, taking over fields that others own.
    Apply,
    Merge,
    JsonPatch,
    Create,
}

/// Who writes, and whether for real.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub manager: &'a str,
    pub dry_run: bool,
}

pub const OPERATOR: Writer = Writer { manager: crate::api::names::FIELD_MANAGER, dry_run: false };

#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    discovery: Arc<discovery::Discovery>,
    requests: Arc<Semaphore>,
}

impl Cluster {
    /// For requests that must not wait behind those of the controllers.
    pub fn with_own_queue(&self) -> Self {
        Self { requests: Arc::new(Semaphore::new(MAX_REQUESTS)), ..self.clone() }
    }

    /// None if the cluster does not serve this kind.
    pub async fn kind(&self, api_version: &str, kind: &str) -> ApiResult<Option<Arc<Kind>>> {
        self.discovery.resolve(self, api_version, kind).await
    }

    pub async fn served_kind(&self, api_version: &str, kind: &str) -> Result<Arc<Kind>> {
        self.kind(api_version, kind)
            .await?
            .with_context(|| format!("the cluster does not serve {kind} in {api_version}"))
    }

    pub async fn get(&self, address: &Address) -> ApiResult<Option<Value>> {
        found(self.read(&address.path(), JSON).await)
    }

    /// None if the object does not exist.
    pub async fn metadata(&self, address: &Address) -> ApiResult<Option<BriefMetadata>> {
        let object: Option<Brief> = found(self.read(&address.path(), METADATA).await)?;
        Ok(object.map(|object| object.metadata))
    }

    /// The metadata of the objects that have these labels. An empty namespace means all of them.
    pub async fn list_metadata(&self, kind: &Kind, namespace: &str, labels: &str) -> ApiResult<Vec<BriefMetadata>> {
        let objects: Vec<Brief> = self.list_as(kind, namespace, &[("labelSelector", labels)], METADATA_LIST).await?;
        Ok(objects.into_iter().map(|object| object.metadata).collect())
    }

    /// Where an object of a manifest is. None if the cluster does not serve its kind.
    pub async fn locate(&self, object: &Value, default_namespace: &str) -> ApiResult<Option<Address>> {
        let kind = self.kind(text(&object["apiVersion"]), text(&object["kind"])).await?;
        let namespace = address::namespace_of(object, default_namespace);
        Ok(kind.map(|kind| kind.at(namespace, text(&object["metadata"]["name"]))))
    }

    /// `filter` is query parameters, such as a `labelSelector`.
    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        filter: &[(&str, &str)],
    ) -> ApiResult<Vec<T>> {
        self.list_as(kind, namespace, filter, JSON).await
    }

    pub async fn list_as<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        filter: &[(&str, &str)],
        accept: &str,
    ) -> ApiResult<Vec<T>> {
        #[derive(serde::Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        let list: List<T> = self.read(&with_query(kind.path(namespace), filter), accept).await?;
        Ok(list.items.unwrap_or_default())
    }

    /// Every object of one of our kinds.
    pub async fn all<K: kube::Resource<DynamicType = ()>>(&self) -> ApiResult<Vec<Arc<K>>>
    where
        Lenient<K>: DeserializeOwned,
    {
        let objects: Vec<Lenient<K>> = self.list(&Kind::of::<K>(false), "", &[]).await?;
        Ok(objects.into_iter().map(|object| Arc::new(object.0)).collect())
    }

    pub async fn read<T: DeserializeOwned>(&self, path: &str, accept: &str) -> ApiResult<T> {
        self.send(http::Request::get(path).header("accept", accept), Vec::new()).await
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        how: Write,
        path: String,
        body: &Value,
        writer: Writer<'_>,
    ) -> ApiResult<T> {
        let mut query = vec![("fieldManager", writer.manager)];
        query.extend(writer.dry_run.then_some(("dryRun", "All")));
        query.extend((how == Write::Apply).then_some(("force", "true")));
        let (method, content_type) = match how {
            Write::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            Write::Merge => (Method::PATCH, "application/merge-patch+json"),
            Write::JsonPatch => (Method::PATCH, "application/json-patch+json"),
            Write::Create => (Method::POST, JSON),
        };
        let request = http::Request::builder().method(method).uri(with_query(path, &query));
        self.send(request.header("content-type", content_type), crate::yaml::as_json(body).into_bytes()).await
    }

    /// A JSON merge patch in the operator's name.
    pub async fn patch(&self, address: &Address, patch: &Value) -> ApiResult<Value> {
        self.write(Write::Merge, address.path(), patch, OPERATOR).await
    }

    pub async fn create(&self, kind: &Kind, namespace: &str, object: &Value) -> ApiResult<Value> {
        self.write(Write::Create, kind.path(namespace), object, OPERATOR).await
    }

    pub async fn delete(&self, address: &Address) -> ApiResult<()> {
        let path = with_query(address.path(), &[("propagationPolicy", "Background")]);
        found(self.send::<serde::de::IgnoredAny>(http::Request::delete(path), Vec::new()).await).map(drop)
    }

    async fn send<T: DeserializeOwned>(&self, request: http::request::Builder, body: Vec<u8>) -> ApiResult<T> {
        let unanswered = |message| ApiError { code: 0, message };
        let request = request.body(body).map_err(|error| unanswered(format!("invalid request: {error}")))?;
        let _turn = self.requests.acquire().await;
        let reply = tokio::time::timeout(REQUEST_TIMEOUT, self.client.request_text(request)).await;
        let text = reply.map_err(|_| unanswered(format!("no answer from the API server in {REQUEST_TIMEOUT:?}")))??;
        // Parsed here because the client would log a reply that it cannot parse, and that may be a Secret.
        serde_json::from_str(&text)
            .map_err(|error| unanswered(format!("unexpected reply from the API server: {error}")))
    }
}

fn with_query(path: String, query: &[(&str, &str)]) -> String {
    format!("{path}?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish())
}

/// A watch that never ends, and retries soon: a late event means a late repair.
pub fn watch<K>(
    api: kube::Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> + Unpin
where
    K: kube::Resource + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    watcher(api, config).backoff(WatchRetries(0)).boxed()
}

struct WatchRetries(u32);

impl Iterator for WatchRetries {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.0 = (self.0 + 1).min(10);
        Some(Duration::from_millis(300) * self.0)
    }
}

impl kube::runtime::utils::Backoff for WatchRetries {
    fn reset(&mut self) {
        self.0 = 0;
    }
}

/// Resource versions of one kind grow with every write.
pub fn resource_version(metadata: &kube::core::ObjectMeta) -> u64 {
    metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}
