//! Requests to the API server. kube builds them. They are sent here, so that they queue, time out, and are parsed
//! without a reply ever reaching the log.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::HeaderValue;
use http::header::ACCEPT;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, ListMeta};
use kube::api::{DeleteParams, GetParams, ListParams, LogParams, Patch, Preconditions};
use kube::core::{ObjectMeta, PartialObjectMeta};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;
use shturval_api::{Address, Kind, ObjectRef, namespace_of};
use shturval_util::json::{self, text};
use shturval_util::yaml;
use tokio::sync::Semaphore;

use crate::discovery::{Discovered, Discovery, kinds_in};
use crate::error::{ApiError, ApiResult, found};
use crate::lenient::{Brief, BriefMetadata, Lenient};
use crate::pool::Pool;
use crate::request::{OPERATOR, Writer, collection, plain_word, strictly};

/// Longer than an admission webhook may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);
/// Each request in flight is a connection, and a thousand services start at once.
const MAX_REQUESTS: usize = 16;
/// Unlike kube's own, these also accept the whole object, which may be all that an aggregated API can send.
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// The same for a list.
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(crate) type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(serde::Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
    #[serde(default)]
    metadata: ListMeta,
}

/// A connection to one cluster. Its clones share the queue of requests, and what they know of kinds.
#[derive(Clone)]
pub struct Cluster {
    pool: Arc<Pool>,
    discovery: Arc<Discovery>,
    requests: Arc<Semaphore>,
    resync: Duration,
    /// Whether a request that the API server turns away for now is sent again.
    is_patient: bool,
    /// While this says no, nothing is sent.
    fence: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

/// Which state of an object a deletion is for.
#[derive(Clone, Copy)]
pub enum Precondition<'a> {
    /// The object with this uid, and no later one of its name.
    Uid(&'a str),
    /// The object at this resource version.
    Version(&'a str),
}

impl Cluster {
    pub(crate) fn new(config: kube::Config) -> kube::Result<Self> {
        let (pool, requests) = (Arc::new(Pool::new(config)?), Arc::new(Semaphore::new(MAX_REQUESTS)));
        Ok(Self { pool, discovery: Arc::default(), requests, resync: Duration::MAX, is_patient: true, fence: None })
    }

    /// The same, with watches that list again this often.
    pub fn with_resync(self, resync: Duration) -> Self {
        Self { resync, ..self }
    }

    /// How often its watches list again.
    pub fn resync(&self) -> Duration {
        self.resync
    }

    /// kube's own client, for one request. A later one may need new connections.
    pub fn client(&self) -> kube::Client {
        if self.is_patient { self.pool.clients().patient } else { self.pool.clients().impatient }
    }

    pub(crate) fn watch_client(&self) -> kube::Client {
        self.pool.clients().impatient
    }

    /// Whether the API server and its etcd work, be it only to refuse.
    pub(crate) async fn answers(&self) -> bool {
        let request = get(&Kind::of::<Namespace>(false).at("", "default"));
        let reply = async { self.in_time(self.client().request_text(request.map_err(refused)?)).await };
        matches!(reply.await, Ok(_) | Err(ApiError { code: 403 | 404, .. }))
    }

    /// A clone with a separate queue, for requests that must not wait behind those of the controllers.
    pub fn with_own_queue(&self) -> Self {
        Self { requests: Arc::new(Semaphore::new(MAX_REQUESTS)), ..self.clone() }
    }

    /// A clone that sends no request twice, for a caller that decides by itself how long to try.
    pub fn impatient(&self) -> Self {
        Self { is_patient: false, ..self.clone() }
    }

    /// A clone that sends nothing once `holds` is false. That is asked when a request's turn has come.
    pub fn fenced(&self, holds: Arc<dyn Fn() -> bool + Send + Sync>) -> Self {
        Self { fence: Some(holds), ..self.clone() }
    }

    /// Looks a kind up by discovery. None if the cluster does not serve this kind.
    pub async fn kind(&self, api_version: &str, kind: &str) -> ApiResult<Option<Arc<Kind>>> {
        self.discovery.resolve(api_version, kind, self.resources(api_version)).await
    }

    /// The same, for a kind that has to be served.
    pub async fn served_kind(&self, api_version: &str, kind: &str) -> Result<Arc<Kind>> {
        self.kind(api_version, kind)
            .await?
            .with_context(|| format!("the cluster does not serve {kind} in {api_version}"))
    }

    /// The same as [`Cluster::kind`], but in another version of its group if this one is not served.
    pub async fn kind_in_any_version(&self, api_version: &str, kind: &str) -> ApiResult<Option<Arc<Kind>>> {
        if let Some(found) = self.kind(api_version, kind).await? {
            return Ok(Some(found));
        }
        let groups = self.queued(async { self.client().list_api_groups().await }).await?.groups;
        let group = groups.into_iter().find(|group| group.name == shturval_api::group_of(api_version));
        for version in group.map(|group| group.versions).unwrap_or_default() {
            if let Some(found) = self.kind(&version.group_version, kind).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Asks every API of the cluster for its kinds.
    pub async fn discover(&self) -> ApiResult<Discovered> {
        let groups = self.queued(async { self.client().list_api_groups().await }).await?.groups;
        let (mut kinds, mut unavailable) = (kinds_in("v1", self.resources("v1").await)?, Vec::new());
        // A group lists its versions in the order of preference.
        for api_version in groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version) {
            match self.impatient().resources(&api_version).await {
                Err(error) if error.code == 503 => unavailable.push(api_version),
                answer => kinds.extend(kinds_in(&api_version, answer)?),
            }
        }
        let mut seen = HashSet::new();
        kinds.retain(|kind| seen.insert((kind.group().to_owned(), kind.plural.clone())));
        Ok(Discovered { kinds, unavailable })
    }

    async fn resources(&self, api_version: &str) -> ApiResult<APIResourceList> {
        match api_version.split_once('/') {
            Some((group, version)) => {
                let api_version = format!("{}/{}", plain_word(group), plain_word(version));
                self.queued(async { self.client().list_api_group_resources(&api_version).await }).await
            }
            None => self.queued(async { self.client().list_core_api_resources(plain_word(api_version)).await }).await,
        }
    }

    /// Where an object of a manifest is. None if the cluster does not serve its kind.
    pub async fn locate(&self, object: &Value, default_namespace: &str) -> ApiResult<Option<Address>> {
        let kind = self.kind(text(&object["apiVersion"]), text(&object["kind"])).await?;
        Ok(kind.map(|kind| kind.at(namespace_of(object, default_namespace), text(&object["metadata"]["name"]))))
    }

    /// The objects of a manifest as they are written: with the last copy of one that is rendered twice, and with no
    /// namespace if their kind has none.
    pub async fn distinct(&self, objects: impl IntoIterator<Item = Value>, default_namespace: &str) -> Vec<Value> {
        let mut distinct = BTreeMap::new();
        for mut object in objects {
            if matches!(self.locate(&object, default_namespace).await, Ok(Some(address)) if !address.kind.namespaced) {
                json::remove(&mut object, "/metadata/namespace");
            }
            distinct.insert(ObjectRef::of(&object).key(default_namespace), object);
        }
        distinct.into_values().collect()
    }

    /// Where an object of a manifest is, and what is there. None if the cluster does not serve its kind. With
    /// `any_version`, another version of the kind will do.
    pub async fn find(
        &self,
        object: &Value,
        default_namespace: &str,
        any_version: bool,
    ) -> ApiResult<Option<(Address, Option<Value>)>> {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let mut is_current = false;
        loop {
            let kind = match any_version {
                true => self.kind_in_any_version(api_version, kind).await?,
                false => self.kind(api_version, kind).await?,
            };
            let Some(kind) = kind else { return Ok(None) };
            let address = kind.at(namespace_of(object, default_namespace), text(&object["metadata"]["name"]));
            if address.name.is_empty() {
                return Ok(Some((address, None)));
            }
            match self.send(get(&address)).await {
                // The answer would name a missing object, so it is the kind that has gone since it was looked up.
                Err(error)
                    if error.code == 404 && !is_current && !error.message.contains(&format!("{:?}", address.name)) =>
                {
                    self.discovery.forget(&kind.api_version);
                    is_current = true;
                }
                answer => return Ok(Some((address, found(answer)?))),
            }
        }
    }

    /// The last lines that a container of a Pod has logged.
    pub async fn log_tail(&self, pod: &Address, container: &str, lines: i64) -> ApiResult<String> {
        let options = LogParams { container: Some(container.into()), tail_lines: Some(lines), ..LogParams::default() };
        let request = collection(&pod.kind, &pod.namespace).logs(&pod.name, &options).map_err(refused)?;
        self.queued(async { self.client().request_text(request).await }).await
    }

    /// Fetches an object. None if the object does not exist.
    pub async fn get(&self, address: &Address) -> ApiResult<Option<Value>> {
        self.get_as(address).await
    }

    /// The same, as a type of the caller's.
    pub async fn get_as<T: DeserializeOwned>(&self, address: &Address) -> ApiResult<Option<T>> {
        found(self.send(get(address)).await)
    }

    /// What the API server has at a path that another client has asked for, in a form that it `accepts`.
    pub async fn get_path(&self, path: &http::Uri, accepts: Option<&HeaderValue>) -> ApiResult<String> {
        let mut request = http::Request::get(path).body(Vec::new()).map_err(invalid)?;
        request.headers_mut().extend(accepts.map(|media_types| (ACCEPT, media_types.clone())));
        self.queued(async { self.client().request_text(request).await }).await
    }

    /// Fetches only an object's metadata. None if the object does not exist.
    pub async fn metadata(&self, address: &Address) -> ApiResult<Option<BriefMetadata>> {
        let object: Option<Brief> = self.metadata_as(address).await?;
        Ok(object.map(|object| object.metadata))
    }

    /// The same, as a type of the caller's that has a field `metadata`.
    pub async fn metadata_as<T: DeserializeOwned>(&self, address: &Address) -> ApiResult<Option<T>> {
        found(self.send(accepting(METADATA, get(address))).await)
    }

    /// The objects of a kind that pass `filter`. An empty namespace means all of them.
    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        filter: &ListParams,
    ) -> ApiResult<Vec<T>> {
        Ok(self.list_page(kind, namespace, filter).await?.0)
    }

    /// The same, with the token of the next page if there is one.
    pub async fn list_page<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        filter: &ListParams,
    ) -> ApiResult<(Vec<T>, Option<String>)> {
        let list: List<T> = self.send(collection(kind, namespace).list(filter)).await?;
        Ok((list.items.unwrap_or_default(), list.metadata.continue_.filter(|token| !token.is_empty())))
    }

    /// The metadata of the objects that have these labels. An empty namespace means all of them.
    pub async fn list_metadata(&self, kind: &Kind, namespace: &str, labels: &str) -> ApiResult<Vec<BriefMetadata>> {
        let objects: Vec<Brief> = self.list_metadata_as(kind, namespace, labels).await?;
        Ok(objects.into_iter().map(|object| object.metadata).collect())
    }

    /// The same, as a type of the caller's that has a field `metadata`.
    pub async fn list_metadata_as<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        labels: &str,
    ) -> ApiResult<Vec<T>> {
        let request = collection(kind, namespace).list(&ListParams::default().labels(labels));
        let list: List<T> = self.send(accepting(METADATA_LIST, request)).await?;
        Ok(list.items.unwrap_or_default())
    }

    /// Every object of one of our kinds.
    pub async fn all<K: kube::Resource<DynamicType = ()>>(&self) -> ApiResult<Vec<Arc<K>>>
    where
        Lenient<K>: DeserializeOwned,
    {
        let objects: Vec<Lenient<K>> = self.list(&Kind::of::<K>(false), "", &ListParams::default()).await?;
        Ok(objects.into_iter().map(|object| Arc::new(object.0)).collect())
    }

    /// Server-side apply, taking over fields that others own.
    pub async fn apply(&self, address: &Address, object: &Value, writer: Writer<'_>) -> ApiResult<Value> {
        self.send(application(address, object, writer)?).await
    }

    /// The same, and returns only the metadata.
    pub async fn apply_briefly(&self, address: &Address, object: &Value, writer: Writer<'_>) -> ApiResult<ObjectMeta> {
        self.send_briefly(application(address, object, writer)?).await
    }

    /// A JSON merge patch. Returns the patched object.
    pub async fn merge<T: DeserializeOwned>(
        &self,
        address: &Address,
        patch: &Value,
        writer: Writer<'_>,
    ) -> ApiResult<T> {
        let request = collection(&address.kind, &address.namespace);
        self.send(request.patch(&address.name, &writer.patching(), &Patch::Merge(patch))).await
    }

    /// The same, and returns only the metadata.
    pub async fn merge_briefly(&self, address: &Address, patch: &Value, writer: Writer<'_>) -> ApiResult<ObjectMeta> {
        let request = collection(&address.kind, &address.namespace);
        self.send_briefly(request.patch(&address.name, &writer.patching(), &Patch::Merge(patch))).await
    }

    /// Creates an object, and returns only its metadata.
    pub async fn create_briefly(&self, address: &Address, object: &Value, writer: Writer<'_>) -> ApiResult<ObjectMeta> {
        let request = collection(&address.kind, &address.namespace);
        self.send_briefly(request.create(&writer.posting(), object.to_string().into_bytes())).await
    }

    /// A merge patch in the operator's name.
    pub async fn patch(&self, address: &Address, patch: &Value) -> ApiResult<Value> {
        self.merge(address, patch, OPERATOR).await
    }

    /// A JSON patch of the object, or of a subresource of it, in the operator's name. `operations` is their list.
    pub async fn json_patch<T: DeserializeOwned>(
        &self,
        address: &Address,
        subresource: Option<&str>,
        operations: Value,
    ) -> ApiResult<T> {
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(invalid)?);
        let request = collection(&address.kind, &address.namespace);
        let name = &address.name;
        match subresource {
            Some(subresource) => {
                self.send(request.patch_subresource(subresource, name, &OPERATOR.patching(), &patch)).await
            }
            None => self.send(request.patch(name, &OPERATOR.patching(), &patch)).await,
        }
    }

    /// Creates an object in the operator's name.
    pub async fn create(&self, kind: &Kind, namespace: &str, object: &Value) -> ApiResult<Value> {
        self.create_as(kind, namespace, object, OPERATOR).await
    }

    pub(crate) async fn create_as(
        &self,
        kind: &Kind,
        namespace: &str,
        object: &Value,
        writer: Writer<'_>,
    ) -> ApiResult<Value> {
        self.send(collection(kind, namespace).create(&writer.posting(), object.to_string().into_bytes())).await
    }

    /// Writes the object whole, over what is there.
    pub(crate) async fn replace(&self, address: &Address, object: &Value, writer: Writer<'_>) -> ApiResult<Value> {
        let request = collection(&address.kind, &address.namespace);
        self.send(request.replace(&address.name, &writer.posting(), object.to_string().into_bytes())).await
    }

    /// Creates the object, or updates it if it names a resource version. An unknown field is refused, not dropped.
    pub(crate) async fn write_strictly(
        &self,
        address: &Address,
        object: &Value,
        writer: Writer<'_>,
    ) -> ApiResult<Value> {
        self.send(plain_write(address, object, writer).map(strictly)).await
    }

    /// The same, but an unknown field is dropped.
    pub(crate) async fn write_plainly(
        &self,
        address: &Address,
        object: &Value,
        writer: Writer<'_>,
    ) -> ApiResult<Value> {
        self.send(plain_write(address, object, writer)).await
    }

    /// Like [`Cluster::delete`], but fails with a conflict if the object is no longer that one.
    pub async fn delete_if(&self, address: &Address, precondition: Precondition<'_>) -> ApiResult<()> {
        let preconditions = match precondition {
            Precondition::Uid(uid) => Preconditions { uid: Some(uid.into()), resource_version: None },
            Precondition::Version(version) => Preconditions { uid: None, resource_version: Some(version.into()) },
        };
        self.delete_with(address, &DeleteParams::background().preconditions(preconditions)).await
    }

    /// Deletes an object, and leaves what it owns to the garbage collector. One that is gone already is no error.
    pub async fn delete(&self, address: &Address) -> ApiResult<()> {
        self.delete_with(address, &DeleteParams::background()).await
    }

    /// The same, but the object stays until those that it owns are gone. With a `uid`, it has to be that object.
    pub async fn delete_in_foreground(&self, address: &Address, uid: Option<&str>) -> ApiResult<()> {
        let preconditions = Preconditions { uid: uid.map(Into::into), resource_version: None };
        self.delete_with(address, &DeleteParams::foreground().preconditions(preconditions)).await
    }

    async fn delete_with(&self, address: &Address, options: &DeleteParams) -> ApiResult<()> {
        let request = collection(&address.kind, &address.namespace);
        found(self.send::<IgnoredAny>(request.delete(&address.name, options)).await).map(drop)
    }

    async fn send_briefly(&self, request: Built) -> ApiResult<ObjectMeta> {
        Ok(self.send::<PartialObjectMeta<Namespace>>(accepting(METADATA, request)).await?.metadata)
    }

    pub(crate) async fn send<T: DeserializeOwned>(&self, request: Built) -> ApiResult<T> {
        let request = request.map_err(refused)?;
        let text = self.queued(async { self.client().request_text(request).await }).await?;
        // Parsed here because the client would log a reply that it cannot parse, and that may be a Secret.
        serde_json::from_str(&text)
            .map_err(|error| ApiError::unanswered(format!("unexpected reply from the API server: {error}")))
    }

    async fn queued<T>(&self, request: impl Future<Output = kube::Result<T>>) -> ApiResult<T> {
        let _turn = self.requests.acquire().await;
        if self.fence.as_ref().is_some_and(|holds| !holds()) {
            return Err(ApiError::unanswered("the operator's Lease has lapsed".into()));
        }
        self.in_time(request).await
    }

    /// Sends a request at once. Those of watches must not take a place in the queue.
    pub(crate) async fn in_time<T>(&self, request: impl Future<Output = kube::Result<T>>) -> ApiResult<T> {
        let reply = tokio::time::timeout(REQUEST_TIMEOUT, request).await;
        Ok(reply.map_err(|_| self.gone_silent(REQUEST_TIMEOUT))??)
    }

    /// The error of a request that has had no answer for so long. Its connection, and so the others, may be dead.
    pub(crate) fn gone_silent(&self, waited: Duration) -> ApiError {
        self.pool.replace();
        ApiError::unanswered(format!("no answer from the API server in {waited:?}"))
    }
}

fn get(address: &Address) -> Built {
    collection(&address.kind, &address.namespace).get(&address.name, &GetParams::default())
}

fn plain_write(address: &Address, object: &Value, writer: Writer) -> Built {
    let (request, body) = (collection(&address.kind, &address.namespace), object.to_string().into_bytes());
    match text(&object["metadata"]["resourceVersion"]) {
        "" => request.create(&writer.posting(), body),
        _ => request.replace(&address.name, &writer.posting(), body),
    }
}

fn accepting(media_types: &'static str, request: Built) -> Built {
    let mut request = request?;
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static(media_types));
    Ok(request)
}

/// kube refuses a name that could leave its segment of the path. The API server would answer the same.
fn refused(error: kube::core::request::Error) -> ApiError {
    match error {
        kube::core::request::Error::Validation(cause) => {
            ApiError { code: 400, message: format!("Name parameter invalid: {cause}") }
        }
        other => invalid(other),
    }
}

fn invalid(error: impl std::fmt::Display) -> ApiError {
    ApiError::unanswered(format!("invalid request: {error}"))
}

fn application(address: &Address, object: &Value, writer: Writer) -> ApiResult<Built> {
    // The server reads this body as YAML.
    let body = RawValue::from_string(yaml::as_json(object)).map_err(invalid)?;
    let request = collection(&address.kind, &address.namespace);
    Ok(request.patch(&address.name, &writer.patching().force(), &Patch::Apply(body)))
}
