//! Shows the steps that the operator would take.

use serde_json::Value;
use shturval_api::ObjectRef;
use shturval_engine::Write;
use shturval_policy::deletion::KeepReason;
use shturval_policy::plan::{self, Action, Phase, Step};
use shturval_util::json;

use super::diff::{self, ObjectChange};
use super::report::{Plan, ShownStep};
use super::secrecy::Mask;

/// The objects of the chart's hooks that would run, each with that of the deployed revision.
pub fn hook_writes(steps: &plan::Plan) -> Vec<Write> {
    steps.steps().filter_map(hook_write).collect()
}

fn hook_write(step: &Step) -> Option<Write> {
    let Action::Hook(hook) = &step.action else { return None };
    let unplaced = |object: &Value| {
        let mut object = object.clone();
        json::remove(&mut object, "/metadata/namespace");
        object
    };
    let (before, after) = (hook.write.former.worked.as_deref().map(unplaced), unplaced(&hook.write.object));
    Some(Write { before, after, is_taken_over: false, unread: None })
}

/// Lists the steps, after those for the `due_crds`. With a `mask`, the hooks are compared too.
pub fn list(steps: &plan::Plan, due_crds: &[(Value, bool)], mask: Option<&Mask>, plan: &mut Plan) {
    for (crd, _) in due_crds {
        let (object, reason) = (ObjectRef::of(crd), "it is in the chart's crds/".into());
        plan.steps.push(ShownStep { action: "apply", object, reason, diff: String::new() });
    }
    for step in steps.steps() {
        let diff =
            hook_write(step).zip(mask).map(|(it, mask)| diff::unified(&it.before.unwrap_or_default(), &it.after, mask));
        let (object, reason) = (step.object.clone(), step.reason.clone());
        plan.steps.push(ShownStep { action: step.verb(), object, reason, diff: diff.unwrap_or_default() });
        let warning = step.notice.as_ref().filter(|notice| notice.is_warning).map(|notice| &notice.message);
        plan.notes.extend(warning.filter(|warning| !plan.notes.contains(warning)).cloned());
    }
}

/// Corrects the plan's objects: some that the manifest drops are kept, and a failed revision's go too.
/// `crds` are those of the new chart's `crds/`, which the operator would have applied by then.
pub fn show_removals(steps: &mut plan::Plan, crds: &[Value], namespace: &str, plan: &mut Plan) {
    let stages = steps.stages.iter_mut().filter(|stage| stage.phase == Phase::Objects);
    for step in stages.flat_map(|stage| &mut stage.steps) {
        let key = step.object.key(namespace);
        let has_moved = crds.iter().any(|crd| ObjectRef::of(crd).key(namespace) == key);
        let change = match &step.action {
            Action::Delete(_) if has_moved => {
                let reason = KeepReason::AppliedBy(plan.name.clone());
                (step.reason, step.action) = (reason.to_string(), Action::Keep(reason));
                "kept"
            }
            Action::Delete(_) => "removed",
            // The operator can read what this user may not.
            Action::Keep(KeepReason::Unreadable(_)) | Action::Blocked(_) => {
                let is_removed = |it: &ObjectChange| it.change == "removed" && it.object.key(namespace) == key;
                if plan.objects.iter().any(is_removed) {
                    plan.notes.push(format!("objects that are shown as removed may be kept: {}", step.reason));
                }
                step.notice = None;
                continue;
            }
            Action::Keep(_) => "kept",
            _ => continue,
        };
        // A manifest may give a namespace to an object that has none.
        let is_it = |shown: &&mut ObjectChange| {
            ObjectRef {
                namespace: step.object.namespace.as_ref().and(shown.object.namespace.clone()),
                ..shown.object.clone()
            }
            .key(namespace)
                == key
        };
        match plan.objects.iter_mut().find(is_it) {
            Some(shown) => shown.change = change,
            None => {
                let namespace = step.object.namespace.clone().filter(|own| own != namespace);
                plan.objects.push(ObjectChange::without_diff(ObjectRef { namespace, ..step.object.clone() }, change));
            }
        }
    }
}
