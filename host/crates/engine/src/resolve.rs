//! Asks the plugins what a service should be.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;
use shturval_api::{Blocker, Interface, Kind, Merged, Patch, Reason, Service, names};
use shturval_policy::decide::kept_revision;
use shturval_policy::desired::{Desired, HooksState, Merge};
use shturval_policy::memory::Memory;
use shturval_policy::provenance::{self, Missing};
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::{CallError, Selection};
use shturval_util::digest;

use crate::hooks::HookAnswers;
use crate::pass::Pass;

/// What is desired, with what the hooks have said on the way.
pub struct Resolved {
    /// For the policy.
    pub desired: Desired,
    /// Of the values transforms. None if those need a chart that has yet to be fetched.
    pub(crate) answers: Option<HookAnswers>,
}

/// The first half of resolving. It is a step of its own because the controller backs off from a merge that fails.
pub async fn merge(Pass { snapshot, selection, .. }: &Pass<'_>, memory: &Memory) -> Result<Merge, Blocker> {
    let Snapshot { service, patches, .. } = snapshot;
    for metadata in [&service.metadata].into_iter().chain(patches.iter().map(|patch| &patch.metadata)) {
        if let Some(cause) = metadata.annotations.as_ref().and_then(|all| all.get(names::UNREADABLE)) {
            let name = metadata.name.as_deref().unwrap_or_default();
            return Err(Blocker::new(Reason::PatchFailed, format!("{name}: {cause}")));
        }
    }
    selection.require(Interface::Merge)?;
    let (merged, failure) = merge_patches(service, patches, selection).await.map_err(Reason::PatchFailed.because())?;
    let skipped = selection.skipped(Interface::Merge).map(String::from).or(failure.map(|error| error.to_string()));
    let influence = [&selection.influence[..], &selection.known_influence];
    Ok(memory.fall_back(Merge::new(snapshot, influence, merged, skipped)))
}

/// Asks the first merge plugin that answers. Also returns the failure of one that was skipped.
pub async fn merge_patches(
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

/// The second half: the transforms. It needs no repository.
pub async fn resolve(pass: &Pass<'_>, memory: &Memory, merge: Merge, missing: Missing) -> Resolved {
    let Pass { snapshot, selection, .. } = pass;
    let gap = selection.require(Interface::Hooks).err();
    let (mut values, mut answers) = (Ok(merge.merged.values.clone()), None);
    if let Some(revision) = kept_revision(snapshot, memory, &merge).filter(|_| gap.is_none()) {
        let hooks = pass.hooks(pass.stored_chart(revision));
        let answers = answers.insert(HookAnswers::default());
        values = hooks.transform_values(merge.merged.values.clone(), answers).await.map_err(Blocker::from);
    }
    let failure = answers.as_ref().and_then(|answers| answers.skipped.first()).map(ToString::to_string);
    let hooks = match (gap, selection.skipped(Interface::Hooks).map(String::from).or(failure)) {
        (Some(gap), _) => HooksState::NotReady(gap),
        (None, Some(why)) => HooksState::Skipped(why),
        (None, None) => HooksState::Working,
    };
    let force = snapshot.service.annotation(names::FORCE).map(String::from);
    let edit = json!([snapshot.sources(), merge.inputs, merge.merged.mode, selection.id, force]);
    let edit_id = digest::fingerprint(&edit);
    Resolved {
        desired: Desired { merge, values, transforms: selection.transforms(), hooks, missing, edit_id, force },
        answers,
    }
}

/// What the release lacks of the patches and plugins that it was built with.
pub async fn missing(Pass { engine, snapshot, .. }: &Pass<'_>) -> Missing {
    let mut crds = BTreeMap::new();
    for name in provenance::crds_to_ask(snapshot) {
        match engine.cluster.metadata(&Kind::crd().at("", name)).await {
            Ok(crd) => crds.extend(crd.filter(|crd| !crd.is_deleted()).map(|crd| (name, crd.created()))),
            Err(error) => return Missing::unknown(error),
        }
    }
    provenance::missing(snapshot, &crds)
}

impl Pass<'_> {
    /// Changes with anything that can change the answer of [`merge`].
    pub fn merge_key(&self) -> String {
        json!([self.snapshot.sources(), self.snapshot.service.labels(), self.selection.id]).to_string()
    }
}
