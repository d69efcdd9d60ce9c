//! The steps for the objects that a release is to have.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use shturval_api::{Address, ObjectRef, Reason, names};
use shturval_util::json::{items, map_at};

use super::fault::FaultKind;
use super::inventory::{Former, Inventory};
use super::live::{Found, Live, Ownership, Sighting};
use super::losses::Loss;
use super::progress::{Phase, Progress};
use super::readiness::Strategy;
use super::refusals::defined_kinds;
use super::step::{Action, Obstacle, Step, Until};
use super::target::{Operation, Target};
use super::write::{Method, Write, marked};
use super::{filled, losses, one_way, recreation};
use crate::crds::{self, Stored};
use crate::drift::{self, Declared};
use crate::notices::Notice;
use crate::release::ReleaseName;
use crate::replicas::{self, Replicas};
use crate::{deletion, managers};

/// Whether it has to be found out whose this live object is. As in Helm, one that the release has had is its own.
pub fn needs_ownership(target: &Target, former: Option<&Former>, live: &Value) -> bool {
    let is_marked = ReleaseName::owning(live).as_ref() == Some(&target.release)
        && live["metadata"]["labels"][names::MANAGED_BY] == "Helm";
    let is_taken = target.extra.take_ownership && target.operation != Operation::Rollback;
    !is_marked && !is_taken && former.is_none_or(|former| former.worked.is_none())
}

/// Whether an autoscaler would make a difference to the write of this object.
pub fn needs_autoscalers(object: &Value, former: Option<&Former>, live: &Value) -> bool {
    let numbers = || {
        let former = replicas::of(former?.declared()?);
        Some(Replicas { former, live: replicas::of(live)?, is_helms: replicas::is_helms(live) })
    };
    numbers().is_some_and(|numbers| numbers.outrank(replicas::of(object)))
}

/// A `helm uninstall` by hand goes by the stored manifest alone. So an adopted Namespace or CRD says `keep` there too.
/// Returns whether that has changed any of the target's objects.
pub fn keep_adopted(target: &mut Target, live: &Live) -> bool {
    let mut is_changed = false;
    for (object, found) in target.objects.iter_mut().zip(&live.objects) {
        let Some(Sighting { address, live: Some(live), ownership, .. }) = found.known() else { continue };
        let is_adopted =
            *ownership == Some(Ownership::Adoptable) || live["metadata"]["annotations"][names::ADOPTED].is_string();
        let holds_others = deletion::is_namespace(&address.kind) || deletion::is_crd(&address.kind);
        if is_adopted && holds_others && object["metadata"]["annotations"][names::RESOURCE_POLICY].is_null() {
            let annotations = map_at(Arc::make_mut(object), &["metadata", "annotations"]);
            annotations.insert(names::RESOURCE_POLICY.into(), "keep".into());
            is_changed = true;
        }
    }
    is_changed
}

/// Whether an object that no working revision has had is there, or may be.
pub(super) fn finds_objects(inventory: &Inventory, live: &Live) -> bool {
    live.objects.iter().any(|found| match found {
        Found::Known(Sighting { address, live, .. }) => {
            live.is_some() && inventory.at(address).is_none_or(|former| former.worked.is_none())
        }
        Found::Unserved => false,
        Found::Unreadable(_) => true,
    })
}

/// The adoptions, and the removal of pins.
pub(super) fn marks(target: &Target, inventory: &Inventory, live: &Live) -> Vec<Step> {
    let mut steps = Vec::new();
    for Sighting { address, live, ownership, .. } in live.objects.iter().filter_map(Found::known) {
        let Some(live) = live else { continue };
        if *ownership == Some(Ownership::Adoptable) && target.operation != Operation::Rollback {
            steps.push(adoption(&target.release, address, live));
        } else if live["metadata"]["annotations"][names::PINNED].is_string() {
            let declared = inventory.at(address).and_then(Former::declared);
            steps.push(unpin(address, declared.map_or(&Value::Null, AsRef::as_ref)));
        }
    }
    let pinned = live.leaving.iter().filter(|it| it.is_pinned && target.operation.writes_objects());
    steps.extend(pinned.filter_map(|it| Some(unpin(it.address.as_ref()?, &it.declared))));
    steps
}

/// The marks say `keep`: there is no telling who else needs the object.
fn adoption(ReleaseName { namespace, name }: &ReleaseName, address: &Address, live: &Value) -> Step {
    let mut annotations = json!({
        names::RELEASE_NAME: name,
        names::RELEASE_NAMESPACE: namespace,
        names::RESOURCE_POLICY: "keep",
        names::ADOPTED: "true",
    });
    // It was written in Helm's name, so the apply would remove it, and forget the other services that need the CRD.
    if let Some(appliers) = live["metadata"]["annotations"].get(names::APPLIED_BY) {
        annotations[names::APPLIED_BY] = appliers.clone();
    }
    let metadata = json!({
        "name": address.name,
        "uid": live["metadata"]["uid"],
        "labels": {names::MANAGED_BY: "Helm"},
        "annotations": annotations,
    });
    let marks = json!({"apiVersion": address.kind.api_version, "kind": address.kind.name, "metadata": metadata});
    let notice = Notice::normal(Reason::ObjectAdopted, format!("{address} is a part of the release now"));
    Step { notice: Some(notice), ..Step::at(address, Action::Adopt(address.clone(), marks), "it is adopted") }
}

/// A pin that stayed would hide a `keep` that a person adds.
fn unpin(address: &Address, declared: &Value) -> Step {
    let policy = &declared["metadata"]["annotations"][names::RESOURCE_POLICY];
    let patch = json!({"metadata": {"annotations": {names::RESOURCE_POLICY: policy, names::PINNED: null}}});
    Step::at(address, Action::Unpin(address.clone(), patch), "it still has a temporary resource policy")
}

/// The writes, in the order of the manifest.
pub(super) fn writes(target: &Target, inventory: &Inventory, live: &Live, progress: &Progress) -> Vec<Step> {
    // Of an object that is rendered twice, the last copy counts.
    let addresses = live.objects.iter().enumerate().filter_map(|(index, it)| Some((&it.known()?.address, index)));
    let last: HashMap<_, _> = addresses.filter(|(it, _)| !it.name.is_empty()).collect();
    let (mut steps, mut checked_kinds, mut has_new_pods) = (Vec::new(), HashSet::new(), false);
    for (index, (object, found)) in target.objects.iter().zip(&live.objects).enumerate() {
        let sighting = match found {
            _ if progress.has_written(index) => continue,
            Found::Known(sighting) if last.get(&sighting.address).is_some_and(|last| *last != index) => continue,
            Found::Known(sighting) => sighting,
            Found::Unserved => {
                steps.push(unserved(target, object, Phase::Objects));
                continue;
            }
            Found::Unreadable(fault) => {
                steps.push(Step::unreadable(object, fault));
                continue;
            }
        };
        let address = &sighting.address;
        match refusal(target, object, sighting).or_else(|| write(target, inventory, index, sighting)) {
            Some(step) => {
                has_new_pods |= object["spec"]["template"]["spec"]["containers"].is_array();
                steps.push(step);
            }
            None if has_new_pods && !drift::is_built_in(object) && checked_kinds.insert(&address.kind) => {
                let reason = "the Pods that have just changed may serve the conversion of its kind";
                steps.push(Step::at(address, Action::Wait(address.clone(), Until::Readable), reason));
            }
            None => {}
        }
    }
    steps
}

/// The step of an object or hook whose kind the cluster does not serve. It is due in this phase.
pub(super) fn unserved(target: &Target, object: &Value, phase: Phase) -> Step {
    let ObjectRef { api_version, kind, .. } = ObjectRef::of(object);
    let reason = format!("the cluster does not serve {kind} in {api_version}, the kind of {}", ObjectRef::of(object));
    let mut all =
        target.objects.iter().filter(|_| phase >= Phase::Objects).chain(target.hooks.iter().map(|hook| &hook.object));
    let is_coming = all.any(|crd| defined_kinds(crd).contains(&(api_version.clone(), kind.clone())));
    Step::blocked(object, if is_coming { Obstacle::Fault(FaultKind::Passing) } else { Obstacle::Unserved }, reason)
}

fn refusal(target: &Target, object: &Value, sighting: &Sighting) -> Option<Step> {
    let (address, live) = (&sighting.address, sighting.live.as_ref()?);
    let reason = match (sighting.ownership.as_ref()?, target.operation) {
        (Ownership::Release(owner), Operation::Rollback) => {
            format!("the revision has {address}, which now belongs to release {owner}")
        }
        (Ownership::Release(owner), _) => {
            format!("{address} exists, and is not this release's: release {owner} owns it")
        }
        (Ownership::Shared | Ownership::Adoptable, _) => return None,
        // What has since become a hook, or has moved to `crds/`, has no marks.
        (_, Operation::Rollback) if managers::is_written_by_helm(live) || target.extra.take_ownership => return None,
        // One of the change's own hooks has made it.
        _ if target.began.is_some_and(|began| sighting.created() >= Some(began)) => return None,
        (Ownership::Foreign(why), _) => format!("{address} exists, and is not this release's: {why}"),
    };
    Some(Step::blocked(object, Obstacle::Foreign(address.clone()), reason))
}

/// None for an object that is unchanged and in sync.
fn write(target: &Target, inventory: &Inventory, index: usize, sighting: &Sighting) -> Option<Step> {
    let (Sighting { address, live, .. }, rendered) = (sighting, &target.objects[index]);
    let former = inventory.at(address).cloned().unwrap_or_default();
    let (mut object, mut notice) = (marked(rendered, address, &target.release), None);
    if let Some(number) = live.as_deref().and_then(replicas::of).filter(|_| sighting.is_autoscaled) {
        map_at(&mut object, &["spec"]).insert("replicas".into(), number.into());
    }
    if let Some(live) = live.as_ref().filter(|_| target.operation == Operation::Rollback) {
        let staying = one_way::accommodate(&mut object, live);
        notice = staying.map(|staying| Notice::warning(Reason::RollbackPartial, format!("{address} {staying}")));
    }
    if let Some(live) = live.as_ref().filter(|_| target.spares_data()) {
        filled::carry_over(&mut object, live, &former, target.extra.force_replace);
        notice = notice.or(retain_schema(address, &mut object, live, &sighting.stored));
    }
    let is_unchanged = former.is_only(rendered);
    let mut write = Write { live: live.clone(), ..Write::new(target, address.clone(), object.into(), former) };
    // An object of another version may have other fields, and a plain write would drop them.
    if rendered["apiVersion"] != address.kind.api_version {
        write.method = Method::ApplyOnly;
    }
    if recreation::is_needed(target, inventory, rendered, sighting) {
        // Only a create can be tried while the old one is there.
        (write.live, write.method) = (None, Method::Merge);
    }
    let reason = match live {
        None if is_unchanged => "it is missing",
        None => "it is new",
        Some(_) if write.former.copies.is_empty() => "it is taken over",
        Some(_) if !is_unchanged => "it has changed",
        Some(_) if write.former.has_gaps => "a failed revision may have changed it",
        Some(_) if write.method == Method::Replace => "it is replaced, as extraargs ask",
        Some(live) if write.method != Method::Merge && managers::united(live, None).is_some() => {
            "its fields are handed over to server-side apply"
        }
        Some(live) => {
            write.suspects = Some(drifted_fields(&write, live, &target.release)).filter(|it| !it.is_empty())?;
            "it may have drifted"
        }
    };
    Some(Step { notice, ..Step::at(address, Action::Apply(index, write.into()), reason) })
}

/// Has a CRD keep what its stored objects use, and says so.
pub fn retain_schema(address: &Address, object: &mut Value, live: &Value, stored: &Stored) -> Option<Notice> {
    let kept = deletion::is_crd(&address.kind).then(|| crds::retain(live, object, stored))??;
    Some(Notice::warning(Reason::ObjectKept, format!("{address} {kept}")))
}

/// What the rendering and these `writes` would destroy.
pub(super) fn losses(target: &Target, writes: &[Step]) -> Vec<Loss> {
    let loss = |write: &Write| losses::of_write(&write.object, write.live.as_ref()?, &write.former);
    let of_writes = writes.iter().filter(|_| target.spares_data()).filter_map(Step::write).filter_map(loss);
    target.losses.iter().cloned().chain(of_writes).collect()
}

fn drifted_fields(write: &Write, live: &Value, release: &ReleaseName) -> Vec<String> {
    let mut declared = Declared::new((*write.object).clone(), &write.address, release);
    declared.yield_to(live, write.object["metadata"]["annotations"][names::SHARED] == "true", &[]);
    if !items(&live["webhooks"]).is_empty() {
        declared.yield_to_controllers(live);
    }
    drift::suspects(&declared.0, live)
}

/// The wait that `extraargs` ask for.
pub(super) fn waits(target: &Target, live: &Live, progress: &Progress) -> Vec<Step> {
    let Some(strategy) = Strategy::of(&target.extra) else { return Vec::new() };
    let wait = |(index, (object, found)): (usize, (&Arc<Value>, &Found<Sighting>))| match found {
        Found::Known(Sighting { address, .. }) if !address.name.is_empty() => {
            Some(Step::at(address, Action::Wait(address.clone(), Until::Ready(strategy)), "it has to be ready"))
        }
        // Any other that cannot be read has failed among the writes.
        Found::Unreadable(fault) if progress.has_written(index) => Some(Step::unreadable(object, fault)),
        _ => None,
    };
    target.objects.iter().zip(&live.objects).enumerate().filter_map(wait).collect()
}
