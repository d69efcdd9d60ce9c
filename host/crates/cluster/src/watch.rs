//! Watches that never end, and that say when they do not work.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::api::{Api, ListParams, WatchEvent, WatchParams};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use shturval_api::Kind;
use tokio::time::{Instant, sleep, timeout};

use crate::client::Cluster;
use crate::error::{ApiError, ApiResult};

/// How long the API server keeps one watch request open. Its end is the only sign of life that a quiet watch gives.
const TERM: Duration = Duration::from_secs(20);
/// A request that lasts this much longer than its term has a connection that has gone silent.
const OVERDUE: Duration = Duration::from_secs(5);
/// How long a watch may be out, while the API server otherwise answers, before it counts as lost.
const GRACE: Duration = Duration::from_secs(20);
/// How often the API server is asked, during that time, whether it answers.
const PROBE_INTERVAL: Duration = Duration::from_secs(4);
/// A late event means a late repair, so a broken watch is retried soon.
const FIRST_RETRY: Duration = Duration::from_millis(300);
/// The delay doubles with each failure, up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(3);
/// Bounds the memory of a list of large objects, such as CRDs.
const PAGE_SIZE: u32 = 100;

/// What a watch delivers.
pub enum Event<K> {
    /// A list begins. It is newer than all that was read before, whatever the resource versions say: etcd may have been
    /// restored.
    ListBegun,
    /// An object of that list.
    Listed(K),
    /// The list is whole, so what it lacks is gone.
    ListEnded,
    /// An object was created or changed.
    Applied(K),
    /// An object was deleted, or no longer passes the selectors.
    Deleted(K),
    /// The watch is in another state.
    State(WatchState),
}

/// Whether a watch can be relied on.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum WatchState {
    /// It has yet to list the objects, for the first time or after an interruption.
    #[default]
    Starting,
    /// It has listed the objects, and follows them.
    Working,
    /// The cluster does not serve the kind, so there is nothing to miss.
    NotServed,
    /// It fails for this cause, and is retried.
    Failing(String),
    /// It has been out for too long, and no verdict may rest on it.
    Lost(String),
}

impl WatchState {
    /// The cause, if the watch is lost.
    pub fn loss(&self) -> Option<&str> {
        if let Self::Lost(cause) = self { Some(cause) } else { None }
    }
}

/// Which objects a watch is on.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Scope {
    /// Their kind.
    pub kind: Arc<Kind>,
    /// Empty for all namespaces.
    pub namespace: String,
    /// The name of the only one.
    pub name: Option<String>,
    /// A label selector, which may be empty.
    pub labels: String,
}

impl Scope {
    /// The objects with these labels in the whole cluster.
    pub fn new(kind: Arc<Kind>, labels: &str) -> Self {
        Self { kind, namespace: String::new(), name: None, labels: labels.into() }
    }
}

/// The objects that a watch can deliver.
pub trait Watchable: Resource + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static {}

impl<K: Resource + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static> Watchable for K {}

/// Lists and watches for ever. It lists again after every interruption, and at each of the cluster's resyncs.
/// `api` says how to ask for the scope's kind and namespace.
pub async fn watch<K: Watchable>(
    cluster: &Cluster,
    scope: &Scope,
    api: impl Fn(kube::Client) -> Api<K> + Sync,
    deliver: impl Fn(Event<K>) + Sync,
) -> Infallible {
    let watcher = Watcher { cluster, scope, api: &api, deliver: &deliver, state: Mutex::default() };
    let delays =
        backon::ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LONGEST_RETRY).without_max_times();
    let (mut retries, mut resume_at) = (delays.build(), None);
    loop {
        let opened = tokio::select! {
            opened = watcher.establish(resume_at.take(), &mut retries) => opened,
            never = watcher.raise_alarm() => match never {},
        };
        if let Some(mut request) = opened {
            watcher.enter(WatchState::Working);
            let began = Instant::now();
            let Ok(interruption) = timeout(cluster.resync(), watcher.follow(&mut request)).await else {
                retries = delays.build();
                continue;
            };
            // It is warned of if the list that follows fails too.
            tracing::debug!(kind = scope.kind.name, %interruption, "a watch was interrupted");
            watcher.enter(WatchState::Starting);
            resume_at = interruption.is_throttling().then_some(request.version);
            if began.elapsed() > LONGEST_RETRY {
                retries = delays.build();
            }
        } else {
            watcher.enter(WatchState::NotServed);
        }
        sleep(retries.next().unwrap_or(LONGEST_RETRY)).await;
    }
}

struct Watcher<'a, K> {
    cluster: &'a Cluster,
    scope: &'a Scope,
    api: &'a (dyn Fn(kube::Client) -> Api<K> + Sync),
    deliver: &'a (dyn Fn(Event<K>) + Sync),
    state: Mutex<WatchState>,
}

/// One watch request that the API server has accepted.
struct Request<K> {
    events: BoxStream<'static, kube::Result<WatchEvent<K>>>,
    sent: Instant,
    /// The resource version up to which everything has been delivered.
    version: String,
}

impl<K: Watchable> Watcher<'_, K> {
    /// Tries until the objects are listed and watched. None if the cluster does not serve their kind.
    /// `resume_at` spares the list, for an API server that has only asked for less load.
    async fn establish(
        &self,
        mut resume_at: Option<String>,
        retries: &mut impl Iterator<Item = Duration>,
    ) -> Option<Request<K>> {
        loop {
            let attempt = async {
                let version = match &mut resume_at {
                    Some(version) => version,
                    unlisted => unlisted.insert(self.list().await?),
                };
                self.open(version).await
            };
            let error = match attempt.await {
                Ok(request) => return Some(request),
                Err(error) => error,
            };
            resume_at.take_if(|_| !error.is_throttling());
            let Kind { api_version, name, .. } = &*self.scope.kind;
            // Without the permission, only discovery tells that a kind is missing.
            if error.code == 404
                || (error.code == 403 && matches!(self.cluster.kind(api_version, name).await, Ok(None)))
            {
                return None;
            }
            let is_lost = self.state.lock().loss().is_some();
            self.enter(if is_lost {
                WatchState::Lost(self.blame(error))
            } else {
                WatchState::Failing(self.blame(error))
            });
            sleep(retries.next().unwrap_or(LONGEST_RETRY)).await;
        }
    }

    /// An outage of the API server does not count: the statuses would flap as soon as it is back.
    async fn raise_alarm(&self) -> Infallible {
        let mut since = Instant::now();
        while since.elapsed() < GRACE {
            sleep(PROBE_INTERVAL).await;
            if !self.cluster.answers().await {
                since = Instant::now();
            }
        }
        let cause = match self.state.lock().clone() {
            WatchState::Failing(cause) | WatchState::Lost(cause) => cause,
            _ => self.blame("the API server is slow to list them"),
        };
        self.enter(WatchState::Lost(cause));
        std::future::pending().await
    }

    /// Returns the list's resource version.
    async fn list(&self) -> ApiResult<String> {
        (self.deliver)(Event::ListBegun);
        let mut page = ListParams::default().labels(&self.scope.labels).fields(&self.fields()).limit(PAGE_SIZE);
        loop {
            let list = self.cluster.in_time((self.api)(self.cluster.watch_client()).list(&page)).await?;
            list.items.into_iter().for_each(|object| (self.deliver)(Event::Listed(object)));
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                (self.deliver)(Event::ListEnded);
                return Ok(list.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    async fn open(&self, version: &str) -> ApiResult<Request<K>> {
        let filter = WatchParams::default().labels(&self.scope.labels).fields(&self.fields());
        let (api, sent) = ((self.api)(self.cluster.watch_client()), Instant::now());
        let opened = timeout(TERM + OVERDUE, api.watch(&filter.timeout(TERM.as_secs() as u32), version)).await;
        let events = opened.map_err(|_| self.cluster.gone_silent(TERM + OVERDUE))??;
        Ok(Request { events: events.into_stream().boxed(), sent, version: version.into() })
    }

    /// Goes from one request to the next for as long as each lasts its term. Returns what has interrupted that.
    async fn follow(&self, request: &mut Request<K>) -> ApiError {
        loop {
            let next = match tokio::time::timeout_at(request.sent + TERM + OVERDUE, request.events.next()).await {
                Err(_) => return self.cluster.gone_silent(TERM + OVERDUE),
                Ok(next) => next,
            };
            match next {
                Some(Ok(WatchEvent::Added(object) | WatchEvent::Modified(object))) => {
                    request.version = object.resource_version().unwrap_or_default();
                    (self.deliver)(Event::Applied(object));
                }
                Some(Ok(WatchEvent::Deleted(object))) => {
                    request.version = object.resource_version().unwrap_or_default();
                    (self.deliver)(Event::Deleted(object));
                }
                Some(Ok(WatchEvent::Bookmark(bookmark))) => request.version = bookmark.metadata.resource_version,
                Some(Ok(WatchEvent::Error(status))) => return kube::Error::Api(status).into(),
                Some(Err(error)) => return error.into(),
                // The API server may be restarting, and come back with an older etcd.
                None if request.sent.elapsed() + OVERDUE < TERM => return ApiError::unanswered("it was closed".into()),
                None => match self.open(&request.version).await {
                    Ok(next) => *request = next,
                    Err(error) => return error,
                },
            }
        }
    }

    fn fields(&self) -> String {
        self.scope.name.as_ref().map(|name| format!("metadata.name={name}")).unwrap_or_default()
    }

    fn blame(&self, cause: impl std::fmt::Display) -> String {
        format!("cannot watch {} in {}: {cause}", self.scope.kind.name, self.scope.kind.api_version)
    }

    fn enter(&self, state: WatchState) {
        let old = std::mem::replace(&mut *self.state.lock(), state.clone());
        match (&old, &state) {
            _ if old == state => return,
            (_, WatchState::Failing(cause)) => tracing::warn!("{cause}; it is retried"),
            (_, WatchState::Lost(cause)) => tracing::error!("{cause}; what depends on it is not ready until it works"),
            (WatchState::Failing(_) | WatchState::Lost(_), WatchState::Working) => {
                tracing::info!(kind = self.scope.kind.name, "the watch works again");
            }
            _ => {}
        }
        (self.deliver)(Event::State(state));
    }
}
