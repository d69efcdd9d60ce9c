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
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_policy::transforms::Effect;
use shturval_policy::values_from::record;
use shturval_sandbox::{CallError, Selection};
use shturval_util::digest;
use shturval_util::json::{self, Values};

use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::values_from::pruning_crds;

/// What is desired, with what the hooks have said on the way.
pub struct Resolved {
    /// For the policy.
    pub desired: Desired,
    /// Of the values transforms. None if those need a chart that has yet to be fetched.
    pub(crate) answers: Option<HookAnswers>,
}

/// The first half of resolving. It is a step of its own because the controller backs off from a merge that fails.
pub async fn merge(Pass { engine, snapshot, selection, .. }: &Pass<'_>, memory: &Memory) -> Result<Merge, Blocker> {
    let restored = snapshot.counts_lost_nulls().then(|| snapshot.with_lost_nulls()).flatten();
    let snapshot @ Snapshot { service, patches, .. } = restored.as_ref().unwrap_or(snapshot);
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
    let mut merge = memory.fall_back(Merge::new(snapshot, influence, merged, skipped));
    let pruning = pruning_crds(&engine.cluster, snapshot).await;
    let loss = pruning.map_or_else(Some, |pruning| record::loss(snapshot, &pruning));
    merge.layers = snapshot.layers.applied(&merge.merged.applied, loss);
    Ok(merge)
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
    let (mut values, mut answers) = (merge.values(), None);
    let mut has_idle_transforms = false;
    if let Some(revision) = kept_revision(snapshot, memory, &merge).filter(|_| gap.is_none())
        && let Ok(layered) = values
    {
        let hooks = pass.hooks(pass.stored_chart(revision));
        let answers = answers.insert(HookAnswers::default());
        values = hooks.transform_values(layered, answers).await.map_err(Blocker::from);
        if let Ok(values) = &values {
            has_idle_transforms = are_transforms_idle(pass, revision, values).await;
        }
    }
    let failure = answers.as_ref().and_then(|answers| answers.skipped.first()).map(ToString::to_string);
    let hooks = match (gap, selection.skipped(Interface::Hooks).map(String::from).or(failure)) {
        (Some(gap), _) => HooksState::NotReady(gap),
        (None, Some(why)) => HooksState::Skipped(why),
        (None, None) => HooksState::Working,
    };
    let force = snapshot.service.annotation(names::FORCE).map(String::from);
    let edit = json!([snapshot.sources(), merge.release_inputs(), merge.merged.mode, selection.id, force]);
    let edit_id = digest::fingerprint(&edit);
    Resolved {
        desired: Desired {
            approval: snapshot.service.annotation(names::APPROVE).map(String::from),
            merge,
            values,
            transforms: selection.transforms(),
            has_idle_transforms,
            hooks,
            missing,
            edit_id,
            force,
        },
        answers,
    }
}

/// For a revision that the users' transforms have not changed: whether the plugins that are new to it would not change
/// its stored manifest either. This needs no repository. `values` are the desired ones.
async fn are_transforms_idle(pass: &Pass<'_>, revision: &Release, values: &Values) -> bool {
    let are_new = revision.labels.get(names::TRANSFORMS_LABEL) != pass.selection.transforms().as_ref();
    let is_untouched =
        matches!(Effect::of(revision), Some(Effect::Untouched | Effect::Idle)) && revision.unreadable.is_none();
    if !are_new || !is_untouched || !json::same_values(&revision.values, values) {
        return false;
    }
    let transform = async {
        let (hooks, mut answers) = (pass.hooks(pass.stored_chart(revision)), HookAnswers::default());
        let plugins = hooks.transformers(values, &mut answers).await?;
        let objects = pass.stored_objects(revision).await?;
        hooks.transform_objects(&plugins, objects, &mut answers).await?;
        anyhow::Ok(answers)
    };
    transform.await.is_ok_and(|answers| answers.effect() == Effect::Idle && answers.has_only_an_effect())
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
