//! The next action towards a service without a release: Helm's uninstall, then the wait for the objects and the
//! `after` hooks, and only then the deletion of the revisions.

use std::sync::Arc;

use serde_json::json;
use shturval_api::{Blocker, DeletionPolicy, ExtraArgs, HookEvent, Operation, Reason, Service, names};
use shturval_util::digest;
use shturval_util::json::Values;

use super::facts::Facts;
use crate::action::{Action, Change, FollowUp, Uninstall};
use crate::desired::{Desired, HooksState};
use crate::release::Release;
use crate::snapshot::Snapshot;

pub(super) fn next_action(facts: &Facts, desired: &Desired) -> Action {
    let snapshot = facts.snapshot;
    if let Some(blocker) = snapshot.read_failure(Reason::ErrorCheckSscStatus).or(desired.missing.blocker().cloned()) {
        return Action::Blocked(blocker);
    }
    let change = match snapshot.current() {
        Some(release) => match uninstall(&snapshot.service, release) {
            Ok(uninstall) => Change::Uninstall(uninstall),
            Err(refusal) => return Action::Blocked(refusal),
        },
        None => match follow_up(facts) {
            Some(follow_up) => Change::FollowUp(follow_up),
            None if snapshot.service.is_deleted() => return Action::RemoveFinalizer(None),
            None => return Action::ConfirmAbsent,
        },
    };
    let runs_hooks = !matches!(change, Change::FollowUp(FollowUp::Purge(_)));
    match &desired.hooks {
        HooksState::NotReady(gap) if runs_hooks => Action::Blocked(gap.clone()),
        _ => Action::Change(change),
    }
}

fn uninstall(service: &Service, release: &Arc<Release>) -> Result<Uninstall, Blocker> {
    if service.is_operator() {
        let annotation = names::DELETION_POLICY;
        let message =
            format!("the operator never uninstalls itself; to delete the object, annotate it {annotation}: Orphan");
        return Err(Blocker::new(Reason::ServiceIsCritical, message));
    }
    let policy = service.deletion_policy().map_err(Reason::ErrorConvertParams.because())?;
    let extra = ExtraArgs::parse(&service.spec.extraargs).map_err(Reason::ErrorConvertParams.because())?;
    extra.bar_to_uninstall().map_or(Ok(()), |bar| Err(Blocker::new(Reason::ErrorConvertParams, bar)))?;
    Ok(Uninstall { release: release.clone(), extra, waits_for_dependents: policy != DeletionPolicy::Delete })
}

/// What is left to do once there is no release.
fn follow_up(Facts { snapshot, memory, attempts, .. }: &Facts) -> Option<FollowUp> {
    let Some((release, key)) = snapshot.history.uninstalled() else {
        return Some(FollowUp::AfterRemoval(uninstall_event(snapshot, memory.owed_after_hooks()?, memory.values())));
    };
    if attempts.has_finished_uninstall(key) {
        return Some(FollowUp::Purge(release.clone()));
    }
    // The hooks know the uninstall by the key that it began with.
    let event = HookEvent { key: key.into(), ..uninstall_event(snapshot, &release.version, &release.values) };
    let policy = snapshot.service.deletion_policy();
    Some(FollowUp::FinishUninstall {
        event,
        waits_for_objects: !matches!(policy, Ok(DeletionPolicy::Delete | DeletionPolicy::Orphan)),
    })
}

/// What the hooks are told about an uninstall that begins with this snapshot.
pub fn uninstall_event(snapshot: &Snapshot, version: &str, values: &Values) -> HookEvent {
    let key = digest::fingerprint(&json!([snapshot.sources(), Operation::Uninstall]));
    HookEvent { operation: Operation::Uninstall, key, version: version.into(), values: values.clone(), replaced: None }
}
