//! What a service should be, once its plugins have had their say.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};
use shturval_api::{Blocker, Merged, Patch};
use shturval_util::digest;
use shturval_util::json::Values;

use crate::marks::{self, Cause};
use crate::provenance::Missing;
use crate::snapshot::Snapshot;
use crate::values_from::Layers;

/// The result of resolving a snapshot.
#[derive(Clone, Debug)]
pub struct Desired {
    /// The mode and values after the patches.
    pub merge: Merge,
    /// The values to compare the release with: [`Merge::values`], after the transforms if the chart stays the same.
    pub values: Result<Values, Blocker>,
    /// A hash of the users' plugins that transform objects. None if there are none.
    pub transforms: Option<String>,
    /// Whether those differ from the release's, and neither they nor the release's change any of its objects.
    pub has_idle_transforms: bool,
    /// Whether the hooks plugins work.
    pub hooks: HooksState,
    /// What the release lacks of the patches and plugins that it was built with.
    pub missing: Missing,
    /// A hash that changes with every edit to the service, its patches or its plugins. An edit ends a back-off.
    pub edit_id: String,
    /// The value of the annotation `force`.
    pub force: Option<String>,
    /// The value of the annotation `approve`.
    pub approval: Option<String>,
}

impl Desired {
    /// A hash of all that makes a revision at this chart version. Unlike the inputs, it goes by what a range and the
    /// transforms have come to.
    pub(crate) fn outcome_at(&self, version: &str) -> String {
        marks::hash(&json!([self.merge.rollout_inputs(), version, self.values.as_ref().ok()]))
    }

    /// A hash of what makes one attempt at a rollout the same as another. Services hold it in a label.
    /// If it were made differently, what `atomic` has given up would be tried again.
    pub fn attempted_inputs(&self) -> String {
        self.merge.layers.salted(marks::hash(&json!([self.merge.rollout_inputs(), self.merge.arguments])))
    }
}

/// Whether the hooks plugins of a service can be relied on.
#[derive(Clone, Debug, PartialEq)]
pub enum HooksState {
    /// All of them have answered.
    Working,
    /// One that may be skipped was, for this reason.
    Skipped(String),
    /// One that may not be skipped is not loaded.
    NotReady(Blocker),
}

/// A service with its patches applied.
#[derive(Clone, Debug)]
pub struct Merge {
    /// What the merge plugin made of them.
    pub merged: Merged,
    /// What `valuesFrom` lays around that.
    pub layers: Layers,
    /// A hash of everything that decides the merge. It does not depend on which plugins are working.
    pub inputs: String,
    /// A hash of what goes into a revision besides the values.
    pub terms: String,
    /// A hash of the `extraargs` that bear on whether Helm succeeds.
    pub arguments: String,
    /// Why a merge plugin was left out.
    pub skipped: Option<String>,
}

impl Merge {
    /// `influence` identifies the plugins that can change a release. `known_influence` leaves out those that only
    /// might, because a plugin that has never loaded must not end a rejection.
    pub fn new(
        snapshot: &Snapshot,
        [influence, known_influence]: [&[Value]; 2],
        merged: Merged,
        skipped: Option<String>,
    ) -> Self {
        let (service, spec) = (&snapshot.service, &snapshot.service.spec);
        let content = |patch: &Arc<Patch>| json!([patch.name_any(), patch.spec.mode, patch.spec.customvalues]);
        let patches: Vec<_> = snapshot.patches.iter().map(content).collect();
        // Statuses hold this hash. If it were made differently, every service would lose its pinned version.
        let inputs =
            json!([service.mode(), spec.chart, spec.version, spec.namespace, spec.customvalues, patches, influence]);
        let mut arguments = spec.extraargs.clone();
        arguments.retain(|key, _| key.trim_start_matches('-') != "description");
        let terms = json!([spec.reponame, spec.chart, spec.version, known_influence]);
        let [inputs, terms, arguments] = [inputs, terms, json!(arguments)].map(|it| digest::fingerprint(&it));
        let layers = snapshot.layers.applied(&merged.applied, None);
        Self { merged, layers, inputs, terms, arguments, skipped }
    }

    /// The values for the hooks and for Helm. Unlike the merged ones, they may be secret.
    pub fn values(&self) -> Result<Values, Blocker> {
        self.layers.failure().cloned().map_or_else(|| Ok(self.layers.lay_around(&self.merged.values)), Err)
    }

    /// A hash of everything that decides the release. Without `valuesFrom` it is `inputs`, as statuses hold it.
    pub fn release_inputs(&self) -> String {
        self.layers.id().map_or_else(|| self.inputs.clone(), |id| digest::fingerprint(&json!([self.inputs, id])))
    }

    /// A hash of what is rejected for this cause. `extraargs` count only once `atomic` has gone back, because any other
    /// rollback may need a change to them in order to get through.
    pub(crate) fn rejected_inputs(&self, cause: Cause) -> String {
        match cause {
            Cause::Atomic => marks::hash(&json!([self.rollout_inputs(), self.arguments])),
            _ => self.rollout_inputs(),
        }
    }

    /// A hash of what a rollout tries. Unlike `inputs`, it stays the same if a value only moves into a patch.
    /// Releases hold it. If it were made differently, every rejected change would be tried again.
    fn rollout_inputs(&self) -> String {
        marks::hash(&json!([self.terms, self.layers.lay_around(&self.merged.values)]))
    }
}
