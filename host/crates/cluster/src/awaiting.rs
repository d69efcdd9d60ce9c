//! Waits for one object. Polling would not do: a Job with a short time to live is removed the moment that it ends.

use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::Value;
use shturval_api::Address;
use shturval_util::json::text;

use crate::client::Cluster;
use crate::error::ApiResult;
use crate::request::collection;

/// In seconds. After each watch the object is read, in case the connection has gone silent.
const WATCH_TIME: u32 = 10;
/// In seconds. Enough for a watch to tell what has happened to an object that is gone.
const REPLAY_TIME: u32 = 1;
/// The pause after a watch that has failed.
const POLL: Duration = Duration::from_millis(250);

/// How a watch has ended.
enum End<T> {
    Verdict(T),
    Time,
    /// The API server no longer knows the version to go on from.
    Expired,
    Failure,
}

impl Cluster {
    /// Shows `judge` each state of the object, or none while there is no such object, until it returns a verdict.
    /// `since` is a resource version after which no state may be missed. It never gives up by itself.
    pub async fn await_object<T>(
        &self,
        address: &Address,
        mut since: Option<String>,
        mut judge: impl FnMut(Option<&Value>) -> Option<T>,
    ) -> T {
        loop {
            let current = self.get(address).await;
            if let Ok(Some(object)) = &current {
                if let Some(verdict) = judge(Some(object)) {
                    return verdict;
                }
                since.get_or_insert_with(|| version_of(object));
            }
            let is_gone = matches!(current, Ok(None));
            let seconds = if is_gone { REPLAY_TIME } else { WATCH_TIME };
            let end = match &mut since {
                Some(version) => self.follow(address, version, seconds, &mut judge).await,
                None => End::Failure,
            };
            match end {
                End::Verdict(verdict) => return verdict,
                End::Time => {}
                End::Expired => since = self.present_version(address).await.ok(),
                End::Failure => tokio::time::sleep(POLL).await,
            }
            if let Some(verdict) = is_gone.then(|| judge(None)).flatten() {
                return verdict;
            }
        }
    }

    /// Whether the object is there, or has been since this version, as far as the API server remembers.
    pub async fn has_existed(&self, address: &Address, since: &str) -> ApiResult<bool> {
        let mut any_event = |_: Option<&Value>| Some(());
        Ok(self.metadata(address).await?.is_some()
            || matches!(self.follow(address, &mut since.into(), REPLAY_TIME, &mut any_event).await, End::Verdict(())))
    }

    /// One watch. `version` moves along with it.
    async fn follow<T>(
        &self,
        address: &Address,
        version: &mut String,
        seconds: u32,
        judge: &mut impl FnMut(Option<&Value>) -> Option<T>,
    ) -> End<T> {
        let options = WatchParams::default().fields(&only(address)).timeout(seconds);
        let watching = async {
            let request = collection(&address.kind, &address.namespace).watch(&options, version).ok()?;
            let events = self.watch_client().request_events::<Value>(request).await.ok()?;
            let mut events = std::pin::pin!(events);
            while let Some(event) = events.next().await {
                let event = event.ok()?;
                let verdict = match &event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => judge(Some(object)),
                    WatchEvent::Deleted(object) => judge(Some(object)).or_else(|| judge(None)),
                    WatchEvent::Bookmark(_) => None,
                    WatchEvent::Error(status) => return (status.code == 410).then_some(End::Expired),
                };
                *version = match event {
                    WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                    WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => {
                        version_of(&object)
                    }
                    WatchEvent::Error(_) => continue,
                };
                if let Some(verdict) = verdict {
                    return Some(End::Verdict(verdict));
                }
            }
            Some(End::Time)
        };
        let longest = Duration::from_secs((seconds + WATCH_TIME / 2).into());
        tokio::time::timeout(longest, watching).await.ok().flatten().unwrap_or(End::Failure)
    }

    /// A resource version from which a watch shows all that happens to the object from now on.
    pub async fn present_version(&self, address: &Address) -> ApiResult<String> {
        let filter = ListParams::default().fields(&only(address));
        let list: Value = self.send(collection(&address.kind, &address.namespace).list(&filter)).await?;
        Ok(version_of(&list))
    }
}

/// The field selector of one object.
fn only(address: &Address) -> String {
    format!("metadata.name={}", address.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\="))
}

fn version_of(object: &Value) -> String {
    text(&object["metadata"]["resourceVersion"]).into()
}
