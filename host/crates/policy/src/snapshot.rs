//! What a pass has observed about one service.

use std::sync::Arc;

use kube::ResourceExt;
use shturval_api::{Blocker, Patch, RollbackPolicy, RolloutSettings, Service, ShturvalPlugin, names, nulls};

use crate::history::History;
use crate::release::{Release, ReleaseName};
use crate::values_from::Layers;

/// A service with its patches, plugins and release, as they were at one moment.
#[derive(Clone)]
pub struct Snapshot {
    /// The service's object.
    pub service: Arc<Service>,
    /// Its patches, in the order in which they apply.
    pub patches: Vec<Arc<Patch>>,
    /// Every plugin that selects it, loaded or not, with whether that plugin can change a release.
    pub plugins: Vec<(Arc<ShturvalPlugin>, bool)>,
    /// What their entries of `valuesFrom` hold.
    pub layers: Layers,
    /// Where its release is, or would be installed.
    pub release: ReleaseName,
    /// The release's revisions. They are old or missing while it is `unreadable`.
    pub history: History,
    /// Why the release could not be read.
    pub unreadable: Option<String>,
    /// Why the service may not have that release. Its history is empty then.
    pub barred: Option<Blocker>,
    /// Whether the service is deleted, and another waits for its release.
    pub has_successor: bool,
    /// Whether the service is only being deleted because its CRD is.
    pub is_crd_deleted: bool,
    /// The operator's policy for a service that has none of its own.
    pub default_rollback: RollbackPolicy,
}

impl Snapshot {
    /// The revision that stands for the release. None if there is no release, or no telling.
    pub fn current(&self) -> Option<&Arc<Release>> {
        self.history.current().filter(|_| self.unreadable.is_none())
    }

    /// How the service's upgrades are verified. None if they are not.
    pub fn rollout_settings(&self) -> Result<Option<RolloutSettings>, String> {
        self.service.rollout_settings(self.default_rollback)
    }

    /// Whether the newest revision has yet to be verified. Only then does it matter whose fault ill health is.
    pub fn is_verifying(&self) -> bool {
        self.history.records.last().is_some_and(|newest| newest.marks.is_verifying())
    }

    /// Whether a verdict on the service's health can change the decision.
    pub fn awaits_verdict(&self) -> bool {
        let is_unverified = self.history.records.last().is_some_and(|newest| !newest.marks.is_verified());
        is_unverified && (matches!(self.rollout_settings(), Ok(Some(_))) || self.history.rejection().is_some())
    }

    /// The same with the nulls that kubectl has dropped from the service and its patches. None if there are none.
    pub fn with_lost_nulls(&self) -> Option<Self> {
        let (service, patches) = with_lost_nulls(&self.service, &self.patches)?;
        Some(Self { service, patches, ..self.clone() })
    }

    /// Whether such nulls count already. For a release that was made without them, they wait for the next change.
    pub fn counts_lost_nulls(&self) -> bool {
        self.history.newest.as_ref().is_none_or(|newest| newest.labels.contains_key(names::NULLS_LABEL))
    }

    /// Which versions of the service and its patches this is.
    pub fn sources(&self) -> Sources {
        Sources::of(&self.service, &self.patches)
    }
}

/// The uid and generation of a service and of each of its patches.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Sources(Vec<(String, i64)>);

impl Sources {
    /// `patches` are in order.
    pub fn of(service: &Service, patches: &[Arc<Patch>]) -> Self {
        let metadata = [&service.metadata].into_iter().chain(patches.iter().map(|patch| &patch.metadata));
        Self(metadata.map(|it| (it.uid.clone().unwrap_or_default(), it.generation.unwrap_or_default())).collect())
    }

    /// Whether this very version of the patch is among them.
    pub fn includes(&self, patch: &Patch) -> bool {
        self.0.iter().any(|(uid, generation)| {
            Some(uid) == patch.metadata.uid.as_ref() && Some(*generation) == patch.metadata.generation
        })
    }
}

/// The patches of one service, in the order in which they apply.
pub fn patches_of<'a>(service: &str, all: impl IntoIterator<Item = &'a Arc<Patch>>) -> Vec<Arc<Patch>> {
    let mut patches: Vec<_> = all.into_iter().filter(|patch| patch.target() == service).cloned().collect();
    patches.sort_by_key(|patch| (patch.spec.patch_order, patch.name_any()));
    patches
}

/// A service and its patches with the nulls that kubectl has dropped from them. None if there are none.
pub fn with_lost_nulls(service: &Arc<Service>, patches: &[Arc<Patch>]) -> Option<(Arc<Service>, Vec<Arc<Patch>>)> {
    let (mut service, mut patches, mut has_any) = (service.clone(), patches.to_vec(), false);
    if let Some(values) = nulls::restored(&service.metadata, &service.spec.customvalues) {
        (Arc::make_mut(&mut service).spec.customvalues, has_any) = (values, true);
    }
    for patch in &mut patches {
        if let Some(values) = nulls::restored(&patch.metadata, &patch.spec.customvalues) {
            (Arc::make_mut(patch).spec.customvalues, has_any) = (values, true);
        }
    }
    has_any.then_some((service, patches))
}

/// The other release that a service goes on to, because it names that and has none. A release stays as it is called.
pub fn next_release(service: &Service, release: &ReleaseName, history: &History) -> Option<ReleaseName> {
    ReleaseName::wanted_by(service).filter(|wanted| wanted != release && !history.is_present() && !service.is_deleted())
}
