//! From what a pass has decided, done and found to the service's status.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use shturval_api::condition::{
    Condition, Conditions, DEGRADED, HEALTHY, INSTALL, PATCH, PROGRESSING, READY, SYNC, Stamp, UNINSTALL,
    UPDATE_NAMESPACE,
};
use shturval_api::{Blocker, DriftPolicy, Reason, Service, ServiceStatus};

use crate::action::{Action, Comparison, Decision, Goal, Keep, Monitoring};
use crate::desired::Merge;
use crate::findings::{Check, Findings};
use crate::history::History;
use crate::memory::Memory;
use crate::notices::Notice;
use crate::snapshot::Snapshot;

/// The first of these that is false is why a service is not ready. Drift that is not repaired does not count: it
/// would hold up every dependent of a service that works.
const GATING: [&str; 4] = [PATCH, UNINSTALL, INSTALL, HEALTHY];
/// These only make a service degraded.
const ADVISORY: [&str; 2] = [SYNC, UPDATE_NAMESPACE];

/// Everything that a status is made from.
pub struct Summary<'a> {
    /// What the pass began with.
    pub snapshot: &'a Snapshot,
    /// The release after the action.
    pub history: &'a History,
    /// None if the patches could not be merged.
    pub merge: Option<&'a Merge>,
    /// What was decided.
    pub decision: &'a Decision,
    /// What keeps the service from its goal. None if it has reached it.
    pub blocker: Option<&'a Blocker>,
    /// What the monitor has found.
    pub findings: &'a Findings,
    /// What has to outlive the process.
    pub memory: &'a Memory,
}

/// The new status, and the warnings that are new in it. A condition that the pass has not looked at is carried over.
pub fn summarize(old: &ServiceStatus, summary: &Summary, now: Timestamp) -> (ServiceStatus, Vec<Notice>) {
    let Summary { snapshot, history, decision, findings, memory, .. } = summary;
    let stamp = Stamp { generation: snapshot.service.generation(), time: now };
    let mut status = old.clone();
    memory.store(&mut status);
    if snapshot.unreadable.is_none() {
        status.revision = history.current().and(history.newest.as_ref()).map(|newest| newest.revision.into());
    }
    if decision.monitoring == Monitoring::Stop || findings.health.check != Check::Skipped {
        status.unhealthy_objects = findings.health.unhealthy.clone();
    }
    for (kind, check) in own_checks(summary).into_iter().chain(monitored_checks(summary)) {
        match check {
            Check::Skipped => {}
            Check::NotApplicable => status.conditions.remove(&[kind]),
            Check::Met(reason, message) => status.conditions.set(kind, true, reason, &message, stamp),
            Check::Unmet(blocker) => status.conditions.set(kind, false, blocker.reason, &blocker.message, stamp),
        }
    }
    status.ready = add_overall(&mut status.conditions, summary, stamp);
    status.observed_generation = stamp.generation;

    let install = |status: &ServiceStatus| status.conditions.get(INSTALL).map(|it| it.message.clone());
    let notices = match &decision.action {
        Action::Keep(keep) if install(old) != install(&status) => {
            keep.warnings.iter().map(|warning| Notice::warning(warning.reason, &warning.message)).collect()
        }
        _ => Vec::new(),
    };
    (status, notices)
}

/// The conditions that report the merge and the action.
fn own_checks(summary: &Summary) -> [(&'static str, Check); 3] {
    let action = match (summary.blocker, &summary.decision.action) {
        (Some(blocker), _) => Check::Unmet(blocker.clone()),
        (None, Action::Keep(keep)) => Check::Met(Reason::Installed, describe_release(keep)),
        (None, Action::ConfirmAbsent) => Check::Met(Reason::Uninstalled, "there is no release".into()),
        (None, _) => Check::Skipped,
    };
    let merged = summary
        .merge
        .map_or(Check::Skipped, |merge| Check::Met(Reason::PatchesApplied, describe_merge(summary.snapshot, merge)));
    let (patch, install, uninstall) = match summary.decision.goal {
        Goal::Unknown => (action, Check::Skipped, Check::Skipped),
        Goal::Installed => (merged, action, Check::NotApplicable),
        Goal::Manual => (merged, Check::NotApplicable, Check::NotApplicable),
        Goal::Uninstalled => (merged, Check::NotApplicable, action),
    };
    [(PATCH, patch), (INSTALL, install), (UNINSTALL, uninstall)]
}

fn monitored_checks(Summary { snapshot, decision, findings, .. }: &Summary) -> [(&'static str, Check); 3] {
    if decision.monitoring == Monitoring::Stop {
        return [SYNC, HEALTHY, UPDATE_NAMESPACE].map(|kind| (kind, Check::NotApplicable));
    }
    let sync = match (&findings.sync, &decision.action) {
        (Check::Met(..), Action::Keep(keep)) => values_drift(keep, &snapshot.service).map(Check::Unmet),
        _ => None,
    };
    [
        (SYNC, sync.unwrap_or_else(|| findings.sync.clone())),
        (HEALTHY, findings.health.check.clone()),
        (UPDATE_NAMESPACE, findings.namespace.clone()),
    ]
}

/// How a kept release is out of sync although its objects are as it declares them.
fn values_drift(keep: &Keep, service: &Service) -> Option<Blocker> {
    match keep.comparison {
        Comparison::Tolerated(difference) if service.drift_policy() != Ok(DriftPolicy::Ignore) => {
            Some(Blocker::new(Reason::DriftDetected, format!("the release was changed by hand: {difference}")))
        }
        Comparison::Unstable(difference) => Some(Blocker::new(
            Reason::ErrorCheckValuesDrift,
            format!(
                "{difference} after every upgrade, so upgrades are stopped; a values transform must be deterministic"
            ),
        )),
        _ => None,
    }
}

/// Sets `Ready`, `Progressing` and `Degraded`, and returns whether the service is ready.
fn add_overall(conditions: &mut Conditions, summary: &Summary, stamp: Stamp) -> bool {
    let failing: Vec<Condition> =
        GATING.iter().chain(&ADVISORY).filter_map(|kind| conditions.failing(kind).cloned()).collect();
    let blocker = failing.iter().find(|condition| GATING.contains(&&*condition.kind));
    let (is_ready, reason, message) = match (blocker, &summary.decision.action) {
        (Some(blocker), _) => (false, blocker.reason.clone(), blocker.message.clone()),
        (None, Action::Keep(keep)) => (true, Reason::Ready.to_string(), describe_release(keep)),
        (None, Action::LeaveAlone) => {
            (true, Reason::Manual.to_string(), "the mode is manual, so nothing is changed or checked".into())
        }
        (None, _) => (false, Reason::Absent.to_string(), "the mode is absent, and there is no release".into()),
    };
    conditions.set(READY, is_ready, reason, &message, stamp);

    let is_progress =
        |it: &Condition| it.is_progress() || (it.kind == HEALTHY && summary.findings.health.is_rolling_out);
    for (kind, wants_progress, otherwise) in
        [(PROGRESSING, true, "nothing is under way"), (DEGRADED, false, "nothing has failed")]
    {
        match failing.iter().find(|condition| is_progress(condition) == wants_progress) {
            Some(cause) => conditions.set(kind, true, &cause.reason, &cause.message, stamp),
            None => conditions.set(kind, false, Reason::Settled, otherwise, stamp),
        }
    }
    is_ready
}

fn describe_release(Keep { release, comparison, warnings }: &Keep) -> String {
    let mut parts =
        vec![format!("{} {} is installed as revision {}", release.chart, release.version, release.revision)];
    parts.extend(warnings.iter().map(|warning| warning.message.clone()));
    if let Comparison::Unverified(why) = comparison {
        parts.push(format!("it is left as it is while {why}"));
    }
    parts.join("; ")
}

fn describe_merge(Snapshot { service, patches, .. }: &Snapshot, Merge { merged, skipped, .. }: &Merge) -> String {
    let mut parts = vec![format!("patches applied: {}", merged.applied.len())];
    if let Some(patch) = merged.mode_set_by.as_ref().filter(|_| merged.mode != service.mode()) {
        parts.push(format!("patch {patch} overrides mode {} with {}", service.mode(), merged.mode));
    }
    parts.extend(
        patches.iter().filter_map(|patch| Some(format!("patch {}: {}", patch.name_any(), patch.lost_deletions()?))),
    );
    parts.extend(skipped.iter().map(|why| format!("skipped: {why}")));
    parts.join("; ")
}
