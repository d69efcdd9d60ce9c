//! The objects of the deployed revision, each with what was last concluded about it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use shturval_api::{ObjectRef, names};
use shturval_cluster::repair::Method;
use shturval_cluster::{Interest, Live, Reads};
use shturval_policy::backoff::Backoff;
use shturval_policy::drift::Fight;
use shturval_policy::release::Release;
use shturval_sandbox::CallError;

use crate::health::Assessment;

/// The objects of one revision.
pub(super) struct Watched {
    pub release: Arc<Release>,
    pub objects: Vec<WatchedObject>,
    pub service_health: Option<CachedAnswer>,
    /// When objects that no watch delivers were last fetched.
    pub polled: Instant,
}

/// One object of the revision.
pub(super) struct WatchedObject {
    /// Its position in the release.
    index: usize,
    pub reference: ObjectRef,
    /// None if the cluster does not serve its kind.
    pub interest: Option<Interest>,
    /// Why there is no telling whether it exists.
    pub failure: Option<String>,
    pub live: Option<Arc<Live>>,
    /// The version that was found in sync.
    pub verified: Option<u64>,
    /// Only for the few objects that have ever been suspect.
    pub suspicion: Option<Box<Suspicion>>,
    pub health: Option<CachedAnswer>,
}

/// What is known about an object that has been suspected of drift.
#[derive(Default)]
pub(super) struct Suspicion {
    /// Follows the autoscalers.
    pub reads: Option<Reads>,
    /// The suspects and their values at the last dry run, and which of them it confirmed.
    pub examined: Option<(String, Vec<String>, Method)>,
    /// By the object's version.
    pub failures: Backoff<u64>,
    pub fight: Fight,
}

/// The answer of the health plugins, with everything that can outdate it.
pub(super) struct CachedAnswer {
    pub question: String,
    pub answer: Result<Assessment, CallError>,
    pub expires: Option<Instant>,
    pub reads: Arc<Reads>,
}

impl WatchedObject {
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

    pub fn has_helms_label(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.json.contains(&format!("\"{}\":\"Helm\"", names::MANAGED_BY)))
    }
}

impl Watched {
    pub fn new(release: Arc<Release>, namespace: &str) -> Self {
        let track = |(index, object): (usize, Value)| WatchedObject {
            index,
            reference: ObjectRef::of(&object),
            interest: None,
            failure: None,
            live: None,
            verified: None,
            suspicion: None,
            health: None,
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
