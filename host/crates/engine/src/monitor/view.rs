//! The objects of the deployed revision at one moment.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};
use shturval_api::{DriftPolicy, ObjectRef, ServiceStatus};
use shturval_cluster::{Interest, Live};
use shturval_policy::release::Release;
use shturval_policy::summarize;
use shturval_util::digest;

use super::orders::Assignment;

/// One observation of a release's objects.
#[derive(Clone)]
pub(super) struct View {
    /// Counts the views.
    pub serial: u64,
    /// The serial of the first view of these objects. What was concluded about them holds while it stays the same.
    pub first: u64,
    /// The number of the assignment.
    pub number: u64,
    pub assignment: Arc<Assignment>,
    /// Whether this process is changing the release.
    pub is_changing: bool,
    /// Whether this process has neither changed the release nor been asked for a retry.
    pub is_untouched: bool,
    /// Counts our runs of Helm, those that have failed too.
    pub changes: u64,
    /// Why the service itself, or its release, could change unnoticed.
    pub loss: Option<String>,
    pub release: Arc<Release>,
    pub objects: Vec<Observed>,
}

impl View {
    /// The stored status, unless Helm has run or a retry has been asked for since that was written.
    pub fn stored_status(&self) -> Option<&ServiceStatus> {
        let snapshot = &self.assignment.snapshot;
        let revision = snapshot.history.newest.as_ref()?.revision.into();
        snapshot.service.status.as_ref().filter(|status| self.is_untouched && summarize::is_about(status, revision))
    }

    /// A hash of the plugins that have this id, and of what they are told about the service.
    pub fn terms(&self, plugins: &str) -> String {
        let service = &self.assignment.snapshot.service;
        digest::fingerprint(&json!([plugins, service.generation(), service.labels(), service.annotations()]))
    }

    /// Whether what people have added counts as drift.
    pub fn is_strict(&self) -> bool {
        self.assignment.snapshot.service.drift_policy() == Ok(DriftPolicy::Strict)
    }

    /// A hash of what the service counts as drift.
    pub fn drift_terms(&self) -> u64 {
        let rules = self.assignment.snapshot.service.annotation(shturval_api::names::DRIFT_IGNORE);
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.is_strict(), rules))
    }
}

/// One object of the revision.
#[derive(Clone)]
pub(super) struct Observed {
    /// Its position in the release.
    index: usize,
    pub reference: Arc<ObjectRef>,
    /// None if the cluster does not serve its kind.
    pub interest: Option<Arc<Interest>>,
    /// Why there is no telling whether it exists.
    pub failure: Option<String>,
    pub live: Option<Arc<Live>>,
}

impl Observed {
    /// The objects of a revision, which have yet to be looked up.
    pub fn all_of(release: &Release) -> Vec<Self> {
        let unseen = |(index, object): (usize, Value)| Self {
            index,
            reference: Arc::new(ObjectRef::of(&object)),
            interest: None,
            failure: None,
            live: None,
        };
        // An object with a generated name cannot be found again.
        release.parsed_objects().enumerate().map(unseen).filter(|it| !it.reference.name.is_empty()).collect()
    }

    /// Of an object that is rendered twice the last copy counts, or each would be repaired to undo the other. Only
    /// those that have been looked up are known to be the same, since a manifest may give a namespace to any.
    pub fn drop_earlier_copies(objects: &mut Vec<Self>, namespace: &str) {
        let last: HashMap<_, _> = objects.iter().map(|it| (it.reference.key(namespace), it.index)).collect();
        objects.retain(|it| last.get(&it.reference.key(namespace)) == Some(&it.index));
    }

    pub fn declared<'a>(&self, release: &'a Release) -> &'a str {
        &release.objects[self.index]
    }

    /// The live object, or else the declared one.
    pub fn text<'a>(&'a self, release: &'a Release) -> &'a str {
        self.live.as_ref().map_or(self.declared(release), |live| &live.json)
    }

    pub fn parse_declared(&self, release: &Release) -> Value {
        serde_json::from_str(self.declared(release)).unwrap_or_default()
    }

    /// Changes with the object. 0 if it does not exist.
    pub fn version(&self) -> u64 {
        self.live.as_ref().map_or(0, |live| live.hash.max(1))
    }
}
