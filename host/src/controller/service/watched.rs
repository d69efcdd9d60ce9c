//! The objects of the deployed revision, each with what was last concluded about it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use shturval_api::{ObjectRef, names};
use shturval_cluster::{Interest, Live};
use shturval_policy::release::Release;

use super::ServiceActor;
use super::assess::Remembered;
use super::sync::SyncState;

/// Nothing announces that a kind is served again.
const RESOLVE_AGAIN: Duration = Duration::from_secs(10);

pub struct Watched {
    pub release: Arc<Release>,
    pub objects: Vec<Tracked>,
    pub service_health: Option<Remembered>,
    /// When objects that no watch delivers were last fetched.
    polled: Instant,
}

pub struct Tracked {
    /// Its position in the release.
    index: usize,
    pub reference: ObjectRef,
    /// None if the cluster does not serve its kind.
    pub interest: Option<Interest>,
    /// Why there is no telling whether it exists.
    pub failure: Option<String>,
    pub live: Option<Arc<Live>>,
    pub sync: SyncState,
    pub health: Option<Remembered>,
}

impl Tracked {
    pub fn declared<'a>(&self, release: &'a Release) -> &'a str {
        &release.objects[self.index]
    }

    pub fn parse_declared(&self, release: &Release) -> Value {
        serde_json::from_str(self.declared(release)).unwrap_or_default()
    }

    /// 0 if it does not exist.
    pub fn version(&self) -> u64 {
        self.live.as_ref().map_or(0, |live| live.version.max(1))
    }

    fn has_helms_label(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.json.contains(&format!("\"{}\":\"Helm\"", names::MANAGED_BY)))
    }
}

impl Watched {
    fn new(release: Arc<Release>, namespace: &str) -> Self {
        let track = |(index, object): (usize, Value)| {
            let reference = ObjectRef::of(&object);
            Tracked {
                index,
                reference,
                interest: None,
                failure: None,
                live: None,
                sync: SyncState::default(),
                health: None,
            }
        };
        // An object with a generated name cannot be found again.
        let mut objects: Vec<_> =
            release.parsed_objects().enumerate().map(track).filter(|it| !it.reference.name.is_empty()).collect();
        // Of an object that is rendered twice the last copy counts, or each would be repaired to undo the other.
        let last: HashMap<_, _> = objects.iter().map(|it| (it.reference.key(namespace), it.index)).collect();
        objects.retain(|it| last.get(&it.reference.key(namespace)) == Some(&it.index));
        Self { release, objects, service_health: None, polled: Instant::now() }
    }
}

impl ServiceActor {
    /// The deployed revision's objects as they are now.
    pub(super) async fn watch(&mut self, deployed: &Arc<Release>) -> Watched {
        let is_current =
            |old: &mut Watched| (old.release.revision, old.release.since) == (deployed.revision, deployed.since);
        let mut watched = self
            .watched
            .take_if(is_current)
            .unwrap_or_else(|| Watched::new(deployed.clone(), &self.observed.release.namespace));
        watched.release = deployed.clone();
        // Dropped at the end, so that its watches pass to the new revision without stopping.
        let previous = self.watched.take();
        // What the watches hold may be from before Helm ran, and would make a broken upgrade look healthy.
        let must_fetch = std::mem::take(&mut self.attempts.has_changed_objects) || previous.is_some();
        let is_poll_due = watched.polled.elapsed() >= self.context.settings.resync;
        if is_poll_due {
            watched.polled = Instant::now();
        }
        let context = self.context.clone();
        for tracked in watched.objects.iter_mut().filter(|tracked| tracked.interest.is_none()) {
            let located =
                context.cluster.locate(&tracked.parse_declared(deployed), &self.observed.release.namespace).await;
            tracked.failure = located.as_ref().err().map(|error| format!("{error:#}"));
            if let Ok(Some(address)) = located {
                tracked.reference = ObjectRef::at(&address);
                tracked.interest = Some(context.objects.follow(address, &self.wake));
            }
        }
        for tracked in &mut watched.objects {
            if let Some(interest) = &tracked.interest {
                let must_fetch = must_fetch || (is_poll_due && !tracked.has_helms_label());
                let live = if must_fetch {
                    interest.fetch(&context.cluster).await
                } else {
                    interest.live(&context.cluster).await
                };
                (tracked.failure, tracked.live) = (live.as_ref().err().map(ToString::to_string), live.ok().flatten());
            }
            self.retry_in((tracked.interest.is_none() || tracked.failure.is_some()).then_some(RESOLVE_AGAIN));
        }
        watched
    }
}
