//! The steps for the objects that leave a release.

use serde_json::Value;
use shturval_api::{Address, KeptObject, ObjectRef, PrunePolicy, Reason, names};
use shturval_util::json::text;

use super::filled::filled_keys;
use super::inventory::Former;
use super::live::{Leaving, Live};
use super::order;
use super::readiness::Strategy;
use super::step::{Action, Deletion, Step, Until};
use super::target::{Operation, Target};
use crate::deletion::{self, KeepReason, ObjectFacts, Purpose};
use crate::holding;
use crate::notices::Notice;

/// The facts that an object of the manifest has by itself, and by what the release has declared of it.
pub fn facts_of_leaving(address: &Address, live: &Value, former: &Former, purpose: Purpose) -> ObjectFacts {
    let declared = former.copies.last().map_or(&Value::Null, AsRef::as_ref);
    let sync_option = [live, declared].into_iter().find_map(|it| purpose.forbidding_option(holding::sync_options(it)));
    ObjectFacts {
        has_keep_policy: has_keep_policy(declared, purpose),
        sync_option: sync_option.map(String::from),
        filled_key: filled_keys(live, former).into_keys().next(),
        ..ObjectFacts::of(&address.kind, live)
    }
}

/// Whether the chart tells Helm to keep an object. An uninstall spares one with any resource policy at all.
fn has_keep_policy(declared: &Value, purpose: Purpose) -> bool {
    let policy = declared["metadata"]["annotations"][names::RESOURCE_POLICY].as_str();
    policy.is_some_and(|policy| purpose == Purpose::Uninstall || policy.trim().eq_ignore_ascii_case("keep"))
}

/// The deletions, and what is kept instead.
pub(super) fn steps(target: &Target, live: &Live) -> Vec<Step> {
    let mut leaving: Vec<_> = live.leaving.iter().collect();
    if target.objects.is_empty() {
        leaving.sort_by_cached_key(|it| order::of_uninstall(text(&it.declared["kind"])));
    }
    leaving.into_iter().filter_map(|leaving| step(target, leaving)).collect()
}

fn step(target: &Target, leaving: &Leaving) -> Option<Step> {
    // Only a new revision can note that something is left.
    let can_wait = target.operation.writes_objects();
    let (address, uid) = match (&leaving.address, &leaving.uid) {
        (_, Err(fault)) if can_wait => {
            return Some(kept(ObjectRef::of(&leaving.declared), KeepReason::Unreadable(fault.message.clone()), false));
        }
        (_, Err(fault)) => return Some(Step::unreadable(&leaving.declared, fault)),
        (address, Ok(uid)) => address.as_ref().zip(uid.clone())?,
    };
    if leaving.is_going || !is_releases(target, leaving) {
        return None;
    }
    Some(match deletion::reason_to_keep(&leaving.facts, target.purpose, target.prune) {
        Some(reason) => kept(ObjectRef::at(address), reason, is_spared(target, leaving)),
        None => {
            let deletion = Deletion { address: address.clone(), uid: Some(uid), can_wait };
            Step::at(address, Action::Delete(deletion), "it leaves the release")
        }
    })
}

/// Whether the live object may be the one that a revision has made.
fn is_releases(target: &Target, leaving: &Leaving) -> bool {
    let is_clean_up = target.operation == Operation::CleanUp;
    // What something has made again since an uninstall is not the release's.
    let is_newer = is_clean_up && target.began.is_some_and(|began| leaving.created > began);
    !is_newer && (leaving.is_marked || leaving.facts.other_owner.is_some() || (leaving.has_worked && !is_clean_up))
}

/// Whether nothing but `prune: safe` keeps it, and for good.
fn is_spared(target: &Target, leaving: &Leaving) -> bool {
    let lasts =
        |prune| deletion::reason_to_keep(&leaving.facts, target.purpose, prune).is_some_and(|it| !it.is_for_now());
    lasts(target.prune) && !lasts(PrunePolicy::All)
}

/// The objects of which that is so.
pub(super) fn spared(target: &Target, live: &Live) -> Vec<KeptObject> {
    let entry = |leaving: &Leaving| {
        let (Step { object, reason, .. }, uid) = (step(target, leaving)?, leaving.uid.clone().ok()??);
        Some(KeptObject::new(object, uid, reason))
    };
    live.leaving.iter().filter(|leaving| is_spared(target, leaving)).filter_map(entry).collect()
}

fn kept(object: ObjectRef, reason: KeepReason, is_spared: bool) -> Step {
    let advice = if is_spared { "; if it is not needed, the command `prune` deletes it" } else { "" };
    let notice = Notice::warning(Reason::ObjectKept, format!("{object} is kept, because {reason}{advice}"));
    Step {
        object,
        reason: reason.to_string(),
        notice: reason.is_news().then_some(notice),
        action: Action::Keep(reason),
    }
}

/// The wait of an uninstall before its last hooks, if `extraargs` ask for one.
pub(super) fn waits(target: &Target, deletions: &[Step]) -> Vec<Step> {
    let is_asked_for = target.operation == Operation::Uninstall && Strategy::of(&target.extra).is_some();
    let wait = |step: &Step| match &step.action {
        Action::Delete(Deletion { address, .. }) if is_asked_for => {
            Some(Step::at(address, Action::Wait(address.clone(), Until::Gone), "it has to be gone"))
        }
        _ => None,
    };
    deletions.iter().filter_map(wait).collect()
}

/// The objects that an uninstall is not over without: those that are to be deleted, are going, or are in doubt.
pub fn outstanding(target: &Target, live: &Live) -> Vec<Address> {
    let has_to_go = |leaving: &&Leaving| {
        let keep = deletion::reason_to_keep(&leaving.facts, target.purpose, target.prune);
        matches!(leaving.uid, Ok(Some(_))) && is_releases(target, leaving) && keep.is_none_or(|it| it.is_for_now())
    };
    live.leaving.iter().filter(has_to_go).filter_map(|leaving| leaving.address.clone()).collect()
}
