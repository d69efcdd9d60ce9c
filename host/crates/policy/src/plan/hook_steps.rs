//! The steps for a chart's hooks.
//!
//! Helm deletes a hook's object before it makes it, whoever owns it and whatever its resource policy says. A claim or
//! Namespace that is a hook would be emptied by every run, so such an object is spared.
//!
//! Helm takes the old result of a Job or Pod that its delete policy has kept. Here that is made anew, so that it runs.

use std::fmt::Display;

use serde_json::Value;
use shturval_api::{Address, ObjectRef, Reason};

use super::applies::{retain_schema, unserved};
use super::fault::FaultKind;
use super::hook::{BEFORE_CREATION, Hook, ON_FAILURE, ON_SUCCESS, is_job_or_pod, runs_to_completion};
use super::inventory::Inventory;
use super::live::{Found, HookObject, Live};
use super::losses::Loss;
use super::progress::{Phase, Progress};
use super::step::{Action, Deletion, HookStep, Obstacle, Plan, Step, Until};
use super::target::{ChartHook, Operation, Target};
use super::write::{Method, Write, placed};
use super::{filled, losses};
use crate::deletion::{self, KeepReason};
use crate::managers;
use crate::notices::Notice;

/// Adds a stage for each hook of a phase that has yet to run, and one for the deletions after the last.
pub(super) fn add(
    plan: &mut Plan,
    phase: Phase,
    target: &Target,
    inventory: &Inventory,
    live: &Live,
    progress: &Progress,
) {
    let event = target.operation.event(phase).unwrap_or_default();
    let (mut done_with, mut has_run_a_job) = (Vec::<Address>::new(), false);
    for (index, chart_hook @ ChartHook { hook, object, .. }) in target.hooks_of(phase) {
        let run = progress.run(index, phase);
        let is_over = run.is_some_and(|run| run.completed.is_some());
        let found = match live.hooks.get(&index) {
            Some(Found::Known(found)) => found,
            Some(Found::Unreadable(fault)) => return plan.add(phase, vec![Step::unreadable(object, fault)]),
            _ if is_over => continue,
            // A Job may bring the kind. Its phase is planned again once this has been found out.
            _ if has_run_a_job || phase > progress.phase.max(Phase::Before) => {
                let mut step = unserved(target, object, phase);
                step.action = Action::Blocked(Obstacle::Fault(FaultKind::Passing));
                return plan.add(phase, vec![step]);
            }
            _ => return plan.add(phase, vec![unserved(target, object, phase)]),
        };
        let address = found.address.clone();
        let mut keep = found.facts.as_ref().and_then(|it| deletion::reason_to_keep(it, target.purpose, target.prune));
        let is_job = runs_to_completion(object);
        // What cannot be updated has to be deleted, and any doubt is looked into again just before that.
        let is_frozen = object["immutable"] == true && inventory.former_hook(object) != Some(object);
        let doubt = keep.take_if(|keep| keep.is_for_now() && (is_job || is_frozen));
        if let Some(objection) = objection_to_run(hook, found, keep.as_ref()).filter(|_| is_job && run.is_none()) {
            return plan.add(phase, vec![refusal(object, &address, objection)]);
        }
        let keep = keep.filter(|_| !is_job);
        // The operator has made the namespace itself.
        plan.finds_objects |= keep.as_ref().is_some_and(|keep| *keep != KeepReason::OwnNamespace);
        let Prepared { sent, is_filled, loss, notice: kept_part } = Prepared::of(target, inventory, object, found);
        // Helm itself never deletes a hook that is a CRD.
        let may_go = keep.is_none() && !is_filled && !deletion::is_crd(&address.kind);
        let is_deleted = |policy| hook.has_policy(policy) && may_go;
        if !is_over {
            // A hook that stays as it is destroys nothing.
            plan.losses.extend(loss.filter(|_| keep.is_none() || target.operation.is_rendered()));
            let mut write = Write::new(target, address.clone(), sent.into(), inventory.hook_at(&address));
            let has_password = is_filled || target.kept_secrets.contains(&ObjectRef::at(&address));
            if has_password {
                // Like a new one, it loses the keys that the chart no longer renders.
                write.method = Method::Replace;
            }
            plan.finds_objects |= has_password;
            let renews = is_job || is_deleted(BEFORE_CREATION) || (is_filled && hook.has_policy(BEFORE_CREATION));
            let clean_up = is_deleted(ON_FAILURE).then_some(&address).into_iter().chain(&done_with).cloned().collect();
            let is_test = target.operation == Operation::Test;
            let awaits_earlier_run = is_job && !is_test && !hook.has_policy(BEFORE_CREATION);
            let may_run_on = !is_test && (target.operation, phase) != (Operation::Uninstall, Phase::After);
            let run = HookStep { hook: index, write, renews, has_password, awaits_earlier_run, may_run_on, clean_up };
            let wait =
                |doubt| Notice::warning(Reason::ObjectKept, format!("the hook {address} has to wait, because {doubt}"));
            let notice = doubt.filter(|doubt| is_job && matches!(doubt, KeepReason::Unreadable(_))).map(wait);
            let notice = notice.or(kept_part);
            let step = Step { notice, ..Step::at(&address, Action::Hook(run.into()), format!("it is a {event} hook")) };
            plan.add(phase, vec![spare(target, chart_hook, found, keep.clone(), step)]);
            has_run_a_job |= is_job;
        }
        done_with.extend(is_deleted(ON_SUCCESS).then(|| address.clone()));
    }
    let delete = |address: &Address| {
        let deletion = Deletion { address: address.clone(), uid: None, can_wait: false };
        Step::at(address, Action::Delete(deletion), format!("the {event} hooks have succeeded"))
    };
    plan.add(phase, done_with.iter().rev().map(delete).collect());
}

/// The object of a hook, with what it has to keep of the one that is there.
struct Prepared {
    sent: Value,
    /// Whether that is a Secret's key.
    is_filled: bool,
    loss: Option<Loss>,
    notice: Option<Notice>,
}

impl Prepared {
    fn of(target: &Target, inventory: &Inventory, object: &Value, found: &HookObject) -> Self {
        let mut sent = placed(object, &found.address);
        let Some(live) = found.live.as_ref().filter(|_| target.spares_data()) else {
            return Self { sent, is_filled: false, loss: None, notice: None };
        };
        let mut former = inventory.before_hook_at(&found.address);
        // Nothing records the hooks of an earlier install. Where others have overwritten one, it is taken as unchanged.
        if former.copies.is_empty() && managers::is_written_by_helm(live) {
            former.copies.push(sent.clone().into());
        }
        let is_filled = filled::carry_over(&mut sent, live, &former, true);
        let notice = retain_schema(&found.address, &mut sent, live, &found.stored);
        Self { loss: losses::of_write(&sent, live, &former), sent, is_filled, notice }
    }
}

/// The steps that stop a hook which has been left running. `found` are its Job or Pod, and the objects that go with it.
/// Any of them may have been replaced since, or have come to own data.
pub fn stop(target: &Target, found: &[HookObject]) -> Plan {
    let (mut steps, mut waits) = (Vec::new(), Vec::new());
    for found in found {
        let HookObject { address, facts: Some(facts), live: Some(live), is_foreign: false, .. } = found else {
            continue;
        };
        let is_job = is_job_or_pod(&address.kind);
        let uid = match deletion::reason_to_keep(facts, target.purpose, target.prune) {
            // It goes like any hook, and so without its data.
            Some(KeepReason::OwnsData(_) | KeepReason::Unreadable(_)) if is_job => None,
            Some(_) => continue,
            None => live["metadata"]["uid"].as_str().map(String::from),
        };
        let action = Action::Delete(Deletion { address: address.clone(), uid, can_wait: false });
        let notice = Notice::normal(Reason::ChangeWithdrawn, format!("the hook {address} has been stopped"));
        let notice = is_job.then_some(notice);
        steps.push(Step { notice, ..Step::at(address, action, "its change does not go on") });
        waits.push(Step::at(address, Action::Wait(address.clone(), Until::Gone), "it has to be gone"));
    }
    let mut plan = Plan::default();
    [steps, waits].into_iter().for_each(|stage| plan.add(Phase::Before, stage));
    plan
}

/// Why the Job or Pod that is there may not make way for a new run.
fn objection_to_run(hook: &Hook, found: &HookObject, keep: Option<&KeepReason>) -> Option<String> {
    match keep {
        Some(keep @ KeepReason::OwnedBy(_)) => Some(keep.to_string()),
        // The data that it owns is no objection, since that is orphaned first.
        _ => (found.is_foreign && !hook.has_policy(BEFORE_CREATION)).then(|| "no chart has made it".into()),
    }
}

fn refusal(object: &Value, address: &Address, objection: impl Display) -> Step {
    let reason = format!("a hook of the chart would replace {address}, but {objection}");
    Step::blocked(object, Obstacle::Foreign(address.clone()), reason)
}

/// What is left of a hook's step if its object is there, and has to stay.
fn spare(target: &Target, hook: &ChartHook, found: &HookObject, keep: Option<KeepReason>, step: Step) -> Step {
    let (Some(keep), address) = (keep, &found.address) else { return step };
    let is_rendered = target.operation.is_rendered();
    if is_rendered && matches!(keep, KeepReason::OwnedBy(_)) {
        return refusal(&hook.object, address, keep);
    }
    let message = format!("the hook {address} is not made anew, because {keep}");
    let notice = (!deletion::is_crd(&address.kind)).then(|| Notice::warning(Reason::ObjectKept, message));
    // An update would fail on a claim that has grown, and a stored hook may be older than what is there.
    match is_rendered && !deletion::is_storage(&address.kind) {
        true => Step { notice: notice.or(step.notice), ..step },
        false => Step { notice, reason: keep.to_string(), action: Action::Keep(keep), ..step },
    }
}
