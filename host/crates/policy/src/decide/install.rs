//! The next action towards a release that matches its spec.

use std::sync::Arc;
use std::time::Duration;

use shturval_api::{Blocker, Constraint, DriftPolicy, ExtraArgs, Reason, names, nulls, rules};
use shturval_util::json::{self, Values};

use super::after_hooks;
use super::facts::{Facts, Timing};
use super::version::{as_published, is_same_version, kept_version};
use crate::action::{Action, Change, Comparison, Deploy, Keep, RECHECK, Recovery, Resume, Stamp};
use crate::desired::{Desired, HooksState};
use crate::history::{History, Writer};
use crate::marks;
use crate::release::{Release, State};
use crate::snapshot::Snapshot;

/// Time for somebody's `helm uninstall` to end before we call it off.
pub(super) const UNINSTALL_GRACE: Duration = Duration::from_secs(10);
const FORCED: &str = "it is forced";
const OTHER_TRANSFORMS: &str = "the plugins that transform its objects differ";

/// What the state of a release calls for, before anything else is taken into account.
enum Need<'a> {
    /// Nothing: it is deployed, and stays for this reason.
    Nothing(&'a Arc<Release>, Comparison),
    /// An upgrade for this reason, or else an install.
    Deploy(Option<&'static str>),
    /// Some Helm process may still be at work on this revision, for this long.
    Wait(&'a Release, Duration),
    /// The operation that made this revision was cut off.
    Recovery(&'a Release),
    /// The operator has begun this revision. The flag says whether it is still what is desired.
    Resume(&'a Arc<Release>, bool),
}

/// Fails if the spec is invalid or a plugin is out of order.
pub(super) fn next_action(facts: &Facts, desired: &Desired) -> Result<Action, Blocker> {
    let Facts { snapshot, memory, .. } = *facts;
    let (extra, range) = parse_spec(snapshot)?;
    let kept = kept_version(snapshot, memory, &desired.merge, &range);
    let need = need(facts, desired, kept)?;

    let is_unverified = matches!(need, Need::Nothing(_, Comparison::Unverified(_)));
    if let Some(hooks) = after_hooks::unasked(facts).filter(|_| !is_unverified) {
        return Ok(hooks);
    }
    Ok(match (need, desired.missing.blocker()) {
        (Need::Nothing(release, comparison), missing) => {
            // A missing input holds nothing back yet, but a later edit would lift that hold unseen.
            let ignored = extra.warning().map(|warning| Blocker::new(Reason::ExtraArgIgnored, warning));
            let warnings = ignored.into_iter().chain(missing.cloned()).collect();
            Action::Keep(Keep { release: release.clone(), comparison, warnings, hold: None })
        }
        (Need::Wait(newest, left), _) => wait_for_helm(newest, left),
        (Need::Recovery(newest), _) => Action::Change(Change::Recover(recovery(facts, desired, newest, extra))),
        (Need::Resume(newest, is_wanted), _) => resume(facts, newest, extra, is_wanted),
        (Need::Deploy(_), Some(missing)) => Action::Blocked(missing.clone()),
        (Need::Deploy(difference), None) => {
            extra.bar_to_deploy().map_or(Ok(()), |bar| Err(Blocker::new(Reason::ErrConvertParams, bar)))?;
            let kept = kept.map(|kept| as_published(kept, snapshot));
            let versions = kept.map_or(Ok(range), Constraint::parse).map_err(Reason::ErrConvertParams.because())?;
            let history = &snapshot.history;
            let is_rollback = history.newest.as_ref().is_some_and(|it| it.is_rollback && it.state == State::Deployed);
            let is_unchanged = memory.pinned_version(&desired.merge).is_some();
            Action::Change(Change::Deploy(Deploy {
                stamp: Stamp { is_rollout: false, requests: history.requests().with_those_of(&snapshot.service) },
                follows_rejection: history.rejection().is_some(),
                undoes_rollback: is_rollback && is_unchanged && difference != Some(FORCED),
                may_be_needless: difference == Some(OTHER_TRANSFORMS),
                difference,
                versions,
                extra,
            }))
        }
    })
}

/// Goes on with the operator's own pending revision. One whose writer has no Lease gets the time of any other tool's.
pub(super) fn resume(facts: &Facts, newest: &Arc<Release>, extra: ExtraArgs, is_wanted: bool) -> Action {
    let Facts { snapshot, timing, .. } = facts;
    let is_in_doubt = snapshot.history.writer == Some(Writer::Unknown);
    if let Some(left) = timing.patience_left(newest, timing.pending_timeout).filter(|_| is_in_doubt) {
        return wait_for_helm(newest, left);
    }
    let is_rollout = snapshot.history.records.last().is_some_and(|it| it.marks.is_verifying());
    let extra = match newest.state {
        State::PendingRollback => extra.without_waiting(),
        _ if is_rollout && snapshot.history.last_verified().is_some() => extra.without_rollback(),
        _ => extra,
    };
    Action::Change(Change::Recover(Recovery::Resume(Resume { revision: newest.clone(), extra, is_wanted, is_rollout })))
}

pub(super) fn wait_for_helm(newest: &Release, left: Duration) -> Action {
    let message = format!("revision {} is {}; it is recovered if it stays so", newest.revision, newest.state);
    Action::Blocked(Blocker::new(Reason::ReleasePending, message).retry_in(left))
}

/// Whether the annotation `force` has a value that has not acted.
pub(super) fn is_forced(Snapshot { service, history, .. }: &Snapshot) -> bool {
    marks::is_new(service, names::FORCE, &history.requests().force)
}

/// Whether what was done to the release by hand is put back.
pub(super) fn corrects_drift(snapshot: &Snapshot) -> bool {
    matches!(snapshot.service.drift_policy(), Ok(DriftPolicy::Correct | DriftPolicy::Strict))
}

pub(super) fn parse_spec(Snapshot { service, release, .. }: &Snapshot) -> Result<(ExtraArgs, Constraint), Blocker> {
    if release.namespace != service.spec.namespace {
        let message = rules::refused_move(&release.namespace, &service.spec.namespace);
        return Err(Blocker::new(Reason::NamespaceChangeRefused, message));
    }
    let name = service.wanted_release_name().map_err(Reason::ErrConvertParams.because())?;
    if release.name != name {
        return Err(Blocker::new(Reason::ReleaseNameChangeRefused, rules::refused_rename(&release.name, name)));
    }
    let invalid = |error| Blocker::new(Reason::ErrConvertParams, error);
    let extra = ExtraArgs::parse(&service.spec.extraargs).map_err(invalid)?;
    let range = Constraint::parse(&service.spec.version).map_err(|error| invalid(error.context("spec.version")))?;
    Ok((if service.is_operator() { extra.without_waiting() } else { extra }, range))
}

/// Fails if a plugin that the answer depends on is out of order.
fn need<'a>(facts: &Facts<'a>, desired: &Desired, kept: Option<&str>) -> Result<Need<'a>, Blocker> {
    let Facts { snapshot, memory, attempts, timing, .. } = *facts;
    let deployed = snapshot.history.newest.as_ref().filter(|newest| newest.state == State::Deployed);
    let is_unchanged = memory.pinned_version(&desired.merge).is_some();
    let is_forced = is_forced(snapshot);
    if let Some(failure) = desired.merge.layers.failure() {
        return Err(failure.clone());
    }
    if let HooksState::NotReady(gap) = &desired.hooks {
        let settled = deployed.filter(|_| is_unchanged && !is_forced).ok_or_else(|| gap.clone())?;
        return Ok(Need::Nothing(settled, Comparison::Unverified(gap.message.clone())));
    }
    let values = desired.values.as_ref().map_err(|failure| failure.clone().retry_in(RECHECK))?;
    if let Some(pending) = snapshot.history.own_pending() {
        return Ok(Need::Resume(pending, is_wanted(pending, snapshot, values, desired)));
    }
    let Some(deployed) = deployed else { return Ok(need_of_unfinished(&snapshot.history, timing)) };
    if is_forced {
        return Ok(Need::Deploy(Some(FORCED)));
    }
    let Some(difference) = difference(deployed, snapshot, kept, values, desired) else {
        return Ok(Need::Nothing(deployed, Comparison::Same));
    };
    // With the same inputs, a difference comes from a plugin that is out of order or from somebody's hand.
    let skipped = match &desired.hooks {
        HooksState::Skipped(why) => Some(why),
        _ => desired.merge.skipped.as_ref().filter(|_| memory.lacks_values()),
    };
    Ok(match skipped {
        Some(why) if is_unchanged => Need::Nothing(deployed, Comparison::Unverified(why.clone())),
        _ if is_unchanged && !corrects_drift(snapshot) => Need::Nothing(deployed, Comparison::Tolerated(difference)),
        _ if attempts.is_looping(desired) => Need::Nothing(deployed, Comparison::Unstable(difference)),
        _ => Need::Deploy(Some(difference)),
    })
}

/// Whether the service still asks for a revision that is not finished.
pub(super) fn is_wanted(unfinished: &Release, snapshot: &Snapshot, values: &Values, desired: &Desired) -> bool {
    // A range has been resolved to its version, even if another is deployed.
    let range = Constraint::parse(&snapshot.service.spec.version).ok();
    let version = Some(unfinished.version.as_str()).filter(|version| range.is_some_and(|it| it.keeps(version)));
    let is_same = difference(unfinished, snapshot, version, values, desired).is_none();
    // An input that is lost or a plugin that is out of order is no edit.
    let is_skipped = desired.merge.skipped.is_some() || matches!(desired.hooks, HooksState::Skipped(_));
    is_same || is_skipped || desired.missing.blocker().is_some()
}

fn difference(
    deployed: &Release,
    snapshot: &Snapshot,
    version: Option<&str>,
    values: &Values,
    desired: &Desired,
) -> Option<&'static str> {
    if deployed.chart != snapshot.service.spec.chart {
        Some("the chart differs")
    } else if !version.is_some_and(|kept| is_same_version(kept, &deployed.version)) {
        Some("the version differs")
    } else if !has_values(deployed, values, snapshot) {
        Some("the values differ")
    } else if deployed.labels.get(names::TRANSFORMS_LABEL) != desired.transforms.as_ref()
        && !desired.has_idle_transforms
    {
        Some(OTHER_TRANSFORMS)
    } else {
        None
    }
}

/// Whether the release has these values. It may also have nulls that the manifests ask for, and that kubectl has dropped
/// on their way: that nobody has meant to change anything is no reason for a revision.
fn has_values(release: &Release, values: &Values, Snapshot { service, patches, .. }: &Snapshot) -> bool {
    let without_lost_nulls = || {
        let of_patches = patches.iter().flat_map(|patch| nulls::lost(&patch.metadata, &patch.spec.customvalues));
        let mut lost = nulls::lost(&service.metadata, &service.spec.customvalues);
        lost.extend(of_patches);
        nulls::without(&release.values, &lost)
    };
    json::same_values(&release.values, values) || json::same_values(&without_lost_nulls(), values)
}

/// For a release whose newest revision is not deployed.
fn need_of_unfinished(history: &History, timing @ Timing { pending_timeout, .. }: Timing) -> Need<'_> {
    let Some(newest) = &history.newest else { return Need::Deploy(None) };
    let after = |patience, need| timing.patience_left(newest, patience).map_or(need, |left| Need::Wait(newest, left));
    let has_worked = history.deployed.is_some();
    match newest.state {
        State::Uninstalled => Need::Deploy(None),
        State::Uninstalling => after(
            UNINSTALL_GRACE.min(pending_timeout),
            Need::Deploy(has_worked.then_some("an uninstall was not finished")),
        ),
        state if state.is_pending() => after(pending_timeout, Need::Recovery(newest)),
        // Install hooks and `.Release.IsInstall` have yet to succeed. An upgrade whose base was pruned is no such case.
        State::Failed if !has_worked && !newest.is_upgrade => Need::Deploy(None),
        State::Superseded => Need::Deploy(Some("no revision is deployed")),
        _ => Need::Deploy(Some("the newest revision failed")),
    }
}

fn recovery(facts: &Facts, desired: &Desired, newest: &Release, extra: ExtraArgs) -> Recovery {
    // If the rollback cannot even begin, an upgrade is the only way on.
    let can_go_back = newest.state != State::PendingInstall && !facts.attempts.has_rollback_failed(desired);
    // A rollout that was cut off has not failed, and is no reason for a rollback.
    match facts.snapshot.history.deployed.as_ref().filter(|_| can_go_back && !facts.snapshot.is_verifying()) {
        Some(worked) => Recovery::RollBack(worked.revision, extra.without_waiting()),
        None => Recovery::MarkFailed(newest.revision),
    }
}
