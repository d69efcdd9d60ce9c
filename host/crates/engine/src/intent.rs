//! The mode and values that a service has once its patches are applied.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;
use shturval_api::{Blocker, DeletionPolicy, Interface, Merged, Mode, Patch, Reason, Service, ServiceStatus, names};
use shturval_sandbox::{CallError, Selection};
use shturval_util::digest;

use crate::situation::Situation;

/// The uid and generation of a service and of each of its patches.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Sources(Vec<(String, i64)>);

impl Sources {
    pub fn of(service: &Service, patches: &[Arc<Patch>]) -> Self {
        let metadata = [&service.metadata].into_iter().chain(patches.iter().map(|patch| &patch.metadata));
        Self(metadata.map(|it| (it.uid.clone().unwrap_or_default(), it.generation.unwrap_or_default())).collect())
    }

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

#[derive(Debug)]
pub struct Intent {
    pub merged: Merged,
    /// A hash of everything that decides the release. It does not depend on which plugins are working.
    pub inputs: String,
    /// Why a merge plugin was left out.
    pub skipped: Option<String>,
    /// For the `Patch` condition.
    pub message: String,
}

impl Intent {
    /// `status` stands in for a merge plugin that is skipped, if nothing has changed since it last worked.
    pub async fn of(
        Situation { service, patches, selection, .. }: &Situation,
        status: &ServiceStatus,
    ) -> Result<Self, Blocker> {
        let mut objects = [&service.metadata].into_iter().chain(patches.iter().map(|patch| &patch.metadata));
        if let Some((name, cause)) =
            objects.find_map(|it| Some((it.name.as_ref()?, it.annotations.as_ref()?.get(names::UNREADABLE)?)))
        {
            return Err(Blocker::new(Reason::PatchFailed, format!("{name}: {cause}")));
        }
        selection.require(Interface::Merge)?;
        let inputs = inputs(service, patches, selection);
        let (mut merged, failure) = merge(service, patches, selection).await.map_err(Reason::PatchFailed.because())?;
        let skipped = selection.skipped(Interface::Merge).map(String::from).or(failure.map(|error| error.to_string()));
        if skipped.is_some() && status.merged_inputs == inputs {
            let (mode, values, applied) =
                (status.applied_mode, status.applied_custom_values.clone(), status.applied_patches.clone());
            merged = Merged { mode: mode.unwrap_or(merged.mode), values, applied, ..merged };
        }
        let mut notes = vec![format!("patches applied: {}", merged.applied.len())];
        if let Some(patch) = merged.mode_set_by.as_ref().filter(|_| merged.mode != service.mode()) {
            notes.push(format!("patch {patch} overrides mode {} with {}", service.mode(), merged.mode));
        }
        notes.extend(
            patches.iter().filter_map(|patch| Some(format!("patch {}: {}", patch.name_any(), patch.lost_deletions()?))),
        );
        notes.extend(skipped.iter().map(|why| format!("skipped: {why}")));
        Ok(Self { merged, inputs, skipped, message: notes.join("; ") })
    }
}

fn inputs(service: &Service, patches: &[Arc<Patch>], selection: &Selection) -> String {
    let spec = &service.spec;
    let patches: Vec<_> =
        patches.iter().map(|patch| json!([patch.name_any(), patch.spec.mode, patch.spec.customvalues])).collect();
    digest::fingerprint(&json!([
        service.mode(),
        spec.chart,
        spec.version,
        spec.namespace,
        spec.customvalues,
        patches,
        selection.influence
    ]))
}

/// Asks the first merge plugin that answers. Also returns the failure of one that was skipped.
pub async fn merge(
    service: &Service,
    patches: &[Arc<Patch>],
    selection: &Selection,
) -> Result<(Merged, Option<CallError>), CallError> {
    let mut skipped = None;
    for plugin in selection.plugins.iter().filter(|plugin| plugin.merges()) {
        let answer = plugin.merge(service, patches).await;
        skipped = skipped.or(answer.as_ref().err().cloned());
        if let Some(merged) = plugin.tolerate(answer)? {
            return Ok((merged, skipped));
        }
    }
    Ok((selection.defaults.merge.merge(service, patches).await?, skipped))
}

/// Why deleting the service leaves its release, if it does so whatever the patches say now.
pub fn keeps_release(service: &Service, status: &ServiceStatus) -> Option<&'static str> {
    if service.deletion_policy() == Ok(DeletionPolicy::Orphan) {
        Some("the deletion policy is Orphan")
    } else {
        (service.mode() == Mode::Manual || status.applied_mode == Some(Mode::Manual)).then_some("the mode is manual")
    }
}

pub fn refuse_self_removal(service: &Service) -> Result<(), Blocker> {
    let message = || {
        format!(
            "the operator never uninstalls itself; to delete the object, annotate it {}: Orphan",
            names::DELETION_POLICY
        )
    };
    if service.is_operator() { Err(Blocker::new(Reason::ServiceIsCritical, message())) } else { Ok(()) }
}
