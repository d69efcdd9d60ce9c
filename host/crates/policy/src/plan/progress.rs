//! How far a change has come. It is noted on the pending revision, so that another process can go on.

use std::collections::{BTreeSet, HashSet};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shturval_api::ObjectRef;

use crate::release::Record;

/// The parts of a change, in order.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Objects that are there already are marked, before the revision is stored.
    #[default]
    Marks,
    /// The chart's hooks before the objects.
    Before,
    /// The writes, the deletions and the wait.
    Objects,
    /// The chart's hooks after them.
    After,
    /// Only the outcome has yet to be stored.
    Done,
}

impl Phase {
    /// The one that follows.
    pub fn next(self) -> Self {
        match self {
            Self::Marks => Self::Before,
            Self::Before => Self::Objects,
            Self::Objects => Self::After,
            Self::After | Self::Done => Self::Done,
        }
    }
}

/// What has been done for one change.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// What has been [asked for](crate::marks::request). Only the same request goes on with a change that has failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub request: String,
    /// Sets the generated names of its hooks apart from those of a deleted revision that had its number.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub salt: String,
    /// Those of its [target](super::Target::kept_secrets).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_secrets: Vec<ObjectRef>,
    /// The first phase that is not over.
    pub phase: Phase,
    /// Whether it has come to a hook, be it one that could not begin. From then on, each phase is noted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_reached_hooks: bool,
    /// The position of the last hook whose old object has been deleted to make way for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_cleared: Option<usize>,
    /// The hooks that have begun, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<HookRun>,
    /// The Job or Pod of a hook that has not been seen to end, and the objects that go if it fails.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub running: Vec<ObjectRef>,
    /// Since when passing faults have held the change up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stalled_since: Option<Timestamp>,
    /// Whether some object has been written another way than by server-side apply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_fallen_back: bool,
    /// Whether an object that should have been deleted may still be there.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_leftovers: bool,
    /// Whether none of the release's objects were there before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_first: bool,
    /// Whether it has failed and left the release as it was, so that its revision may be deleted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_changed_nothing: bool,
    /// The deployed revision, if no change between that and this one has touched the release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<u32>,
    /// Whether a CRD from `crds/` has kept something that it is to lose after the success.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_widened_crds: bool,
    /// The positions of the target's objects that must not be written twice, such as Jobs, and have been.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub made: BTreeSet<usize>,
    /// The positions of all its objects that are as they should be. Writing any other again does no harm, so this is
    /// not stored.
    #[serde(skip)]
    pub written: HashSet<usize>,
    /// Whether the service has asked for something else since the change began. Each process finds that out anew.
    #[serde(skip)]
    pub is_withdrawn: bool,
}

/// One run of a hook.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct HookRun {
    /// Its position among the target's hooks.
    pub hook: usize,
    /// A hook may run both before and after.
    pub phase: Phase,
    /// From this time on, the object of an earlier run is gone.
    pub started: Timestamp,
    /// For a Job or Pod, a resource version from before it is made. A watch from there shows its end even if it has been
    /// removed since.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub since: String,
    /// Whether its Job or Pod is known to have been made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_made: bool,
    /// None while it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed: Option<Timestamp>,
    /// Whether it has ended badly.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

impl HookRun {
    /// One that begins now.
    pub fn new(hook: usize, phase: Phase, started: Timestamp) -> Self {
        Self { hook, phase, started, ..Self::default() }
    }
}

impl Progress {
    /// That of a revision which has failed, if it has left a hook running or has changed nothing.
    pub fn after_failure(record: &Record) -> Option<Self> {
        serde_json::from_str(record.progress.as_ref()?).ok()
    }

    /// Whether it has to stay on the revision after its end.
    pub fn outlasts_change(&self) -> bool {
        !self.running.is_empty() || (self.has_changed_nothing && self.base.is_some())
    }

    /// Whether the object at this position in the target needs no more writing.
    pub(super) fn has_written(&self, position: usize) -> bool {
        self.written.contains(&position) || self.made.contains(&position)
    }

    /// Whether none of the manifest's objects has been written.
    pub(super) fn is_untouched(&self) -> bool {
        self.phase == Phase::Before && self.has_reached_hooks
    }

    /// The run of a hook in a phase, if it has begun.
    pub fn run(&self, hook: usize, phase: Phase) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.hook == hook && run.phase == phase)
    }
}
