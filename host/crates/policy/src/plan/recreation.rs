//! Makes way for a Job or Pod that a failed revision has left with another spec. Neither can be changed in place.

use serde_json::Value;
use shturval_util::json::text;

use super::hook::runs_to_completion;
use super::inventory::Inventory;
use super::live::{Live, Sighting};
use super::progress::Progress;
use super::step::{Action, Deletion, Step, Until};
use super::target::Target;
use crate::deletion;
use crate::release::ReleaseName;

/// Whether this is a Job or Pod that a failed revision has made, and whose spec has changed since.
pub fn is_outdated(target: &Target, inventory: &Inventory, object: &Value, sighting: &Sighting) -> bool {
    let (Some(former), Some(live)) = (inventory.at(&sighting.address), &sighting.live) else { return false };
    let Some((attempted, created)) = former.attempted.zip(sighting.created()) else { return false };
    runs_to_completion(object)
        && ReleaseName::owning(live).as_ref() == Some(&target.release)
        && created >= attempted
        && target.began.is_none_or(|began| created < began)
        && former.declared().is_some_and(|declared| declared["spec"] != object["spec"])
}

/// Whether such a one is made anew. One that has to stay is written as it is, which the API server may refuse.
pub(super) fn is_needed(target: &Target, inventory: &Inventory, object: &Value, sighting: &Sighting) -> bool {
    let may_go = |facts| deletion::reason_to_keep(facts, target.purpose, target.prune).is_none();
    is_outdated(target, inventory, object, sighting) && sighting.facts.as_ref().is_some_and(may_go)
}

/// The deletions of such objects, and then the waits until they are gone.
pub(super) fn steps(target: &Target, inventory: &Inventory, live: &Live, progress: &Progress) -> [Vec<Step>; 2] {
    let (mut deletions, mut waits) = (Vec::new(), Vec::new());
    for (index, (object, found)) in target.objects.iter().zip(&live.objects).enumerate() {
        let is_due = |it: &&Sighting| !progress.has_written(index) && is_needed(target, inventory, object, it);
        let Some(Sighting { address, live: Some(live), .. }) = found.known().filter(is_due) else { continue };
        let uid = Some(text(&live["metadata"]["uid"]).into());
        let deletion = Deletion { address: address.clone(), uid, can_wait: false };
        deletions.push(Step::at(address, Action::Delete(deletion), "a failed revision has made it with another spec"));
        waits.push(Step::at(address, Action::Wait(address.clone(), Until::Gone), "it is made anew"));
    }
    [deletions, waits]
}
