//! The steps for the objects that leave a release.

use serde_json::Value;
use shturval_api::{Address, ObjectRef, Reason, names};
use shturval_util::json::text;

use super::live::{Leaving, Live};
use super::order;
use super::readiness::Strategy;
use super::step::{Action, Deletion, Step, Until};
use super::target::{Operation, Target};
use crate::deletion::{self, KeepReason, Purpose};
use crate::notices::Notice;

/// Whether the chart tells Helm to keep an object. An uninstall spares one with any resource policy at all.
pub fn has_keep_policy(declared: &Value, purpose: Purpose) -> bool {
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
            return Some(kept(ObjectRef::of(&leaving.declared), KeepReason::Unreadable(fault.message.clone())));
        }
        (_, Err(fault)) => return Some(Step::unreadable(&leaving.declared, fault)),
        (address, Ok(uid)) => address.as_ref().zip(uid.clone())?,
    };
    if leaving.is_going || !is_releases(target, leaving) {
        return None;
    }
    Some(match deletion::reason_to_keep(&leaving.facts, target.purpose, target.prune) {
        Some(reason) => kept(ObjectRef::at(address), reason),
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

fn kept(object: ObjectRef, reason: KeepReason) -> Step {
    let advice = match reason {
        KeepReason::HoldsData | KeepReason::OwnsData(_) => "; delete it by hand if it is not needed",
        _ => "",
    };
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
