//! From what a pass has decided, done and found to the service's status.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use shturval_api::condition::{
    Condition, Conditions, DEGRADED, HEALTHY, INSTALL, PATCH, PROGRESSING, READY, SYNC, Stamp, UNINSTALL,
    UPDATE_NAMESPACE,
};
use shturval_api::{Blocker, DriftPolicy, Reason, Service, ServiceStatus, Version};

use crate::action::{Action, Comparison, Decision, Goal, Keep, Monitoring};
use crate::desired::Merge;
use crate::findings::{Check, Findings};
use crate::memory::{MAX_STORED_VALUES, Memory};
use crate::notices::Notice;
use crate::snapshot::Snapshot;

/// The first of these that is false is why a service is not ready. Drift that is not repaired does not count: it
/// would hold up every dependent of a service that works.
const GATING: [&str; 4] = [PATCH, UNINSTALL, INSTALL, HEALTHY];
/// These only make a service degraded.
const ADVISORY: [&str; 2] = [SYNC, UPDATE_NAMESPACE];
/// Stands between the chart and the revision in the message of `Install`.
const INSTALLED_AS: &str = " is installed as revision ";

/// Everything that a status is made from.
pub struct Summary<'a> {
    /// What the pass began with, but with the release as it is after the action.
    pub snapshot: &'a Snapshot,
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
    /// The newest stable version of the chart in its repository. None if that is not known.
    pub newest_version: Option<&'a str>,
}

/// The new status, and the warnings that are new in it. A condition that the pass has not looked at is carried over.
pub fn summarize(old: &ServiceStatus, summary: &Summary, now: Timestamp) -> (ServiceStatus, Vec<Notice>) {
    let Summary { snapshot: snapshot @ Snapshot { history, .. }, decision, findings, memory, .. } = summary;
    let stamp = Stamp { generation: snapshot.service.generation(), time: now };
    let mut status = old.clone();
    memory.store(&mut status);
    if snapshot.unreadable.is_none() {
        status.revision = history.newest.as_ref().filter(|_| history.is_present()).map(|newest| newest.revision.into());
    }
    if snapshot.unreadable.is_none() && decision.goal != Goal::Unknown {
        status.rollout = decision.rollout.status.clone();
    }
    status.available_version = available_version(&status, summary);
    status.kept_objects = snapshot.service.kept_objects();
    status.observed_requests = snapshot.service.requests();
    if decision.monitoring == Monitoring::Stop || findings.health.check != Check::Skipped {
        status.unhealthy_objects = findings.health.unhealthy.clone();
        status.checks = findings.health.checks.clone();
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
        Action::Keep(keep) if install(old) != install(&status) && decision.rollout.reading.is_none() => {
            keep.warnings.iter().map(|warning| Notice::warning(warning.reason, &warning.message)).collect()
        }
        _ => Vec::new(),
    };
    (status, notices)
}

/// What was known before stands while the repository cannot be asked.
fn available_version(status: &ServiceStatus, summary: &Summary) -> String {
    let newest = summary.newest_version.unwrap_or(&status.available_version);
    let is_same_chart = status.current_chart == summary.snapshot.service.spec.chart;
    let is_newer =
        Version::parse(&status.current_version).is_some_and(|current| Version::parse(newest) > Some(current));
    if is_same_chart && is_newer { newest.into() } else { String::new() }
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
        .map_or(Check::Skipped, |merge| Check::Met(Reason::PatchesApplied, describe_merge(summary, merge)));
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
        _ if snapshot.service.suspension().is_some() && snapshot.current().is_some() => {
            Some(Check::Met(Reason::DriftIgnored, "drift is not looked for while the service is suspended".into()))
        }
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

fn describe_release(Keep { release, comparison, warnings, .. }: &Keep) -> String {
    let mut parts = vec![format!("{} {}{INSTALLED_AS}{}", release.chart, release.version, release.revision)];
    parts.extend(warnings.iter().map(|warning| warning.message.clone()));
    if let Comparison::Unverified(why) = comparison {
        parts.push(format!("it is left as it is while {why}"));
    }
    parts.join("; ")
}

/// Whether a status was written about this revision. The standard CRD prunes the field, but keeps the message.
pub fn is_about(status: &ServiceStatus, revision: i64) -> bool {
    let described = status.conditions.get(INSTALL).and_then(|install| install.message.split("; ").next());
    status.revision.or_else(|| described?.rsplit_once(INSTALLED_AS)?.1.parse().ok()) == Some(revision)
}

fn describe_merge(summary: &Summary, Merge { merged, skipped, .. }: &Merge) -> String {
    let Snapshot { service, patches, .. } = summary.snapshot;
    let mut parts = vec![format!("patches applied: {}", merged.applied.len())];
    if !summary.memory.stores_values() {
        parts.push(format!(
            "the values are left out of appliedCustomValues, because they are over {MAX_STORED_VALUES} or do not fit"
        ));
    }
    if let Some(patch) = merged.mode_set_by.as_ref().filter(|_| merged.mode != service.mode()) {
        parts.push(format!("patch {patch} overrides mode {} with {}", service.mode(), merged.mode));
    }
    parts.extend(service.lost_nulls());
    parts.extend(
        patches.iter().filter_map(|patch| Some(format!("patch {}: {}", patch.name_any(), patch.lost_nulls()?))),
    );
    parts.extend(skipped.iter().map(|why| format!("skipped: {why}")));
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use shturval_api::{Mode, names};

    use super::*;
    use crate::findings::Health;
    use crate::fixtures::{Case, Edit};

    fn summarize_pass(old: &ServiceStatus, case: Case, findings: &Findings) -> (ServiceStatus, Vec<Notice>) {
        let (decision, case) = (case.decide(), case.passed());
        let progress = Blocker::new(Reason::Upgrading, "upgrading");
        let blocker = match &decision.action {
            Action::Blocked(blocker) => Some(blocker),
            Action::Change(_) => Some(&progress),
            _ => None,
        };
        let Case { snapshot, memory, .. } = &case;
        let merge = Some(&case.desired().merge);
        summarize(
            old,
            &Summary { snapshot, merge, decision: &decision, blocker, findings, memory, newest_version: None },
            Timestamp::UNIX_EPOCH,
        )
    }

    fn well() -> Findings {
        let met = |reason| Check::Met(reason, String::new());
        Findings {
            sync: met(Reason::InSync),
            health: Health::sum_up(Vec::new(), None),
            namespace: met(Reason::NamespaceLabelled),
        }
    }

    #[test]
    fn ready_progressing_and_degraded_follow_from_the_action_and_the_findings() {
        let unmet = |reason| Check::Unmet(Blocker::new(reason, ""));
        let ill = |is_rolling_out| Findings {
            health: Health { check: unmet(Reason::ErrorServiceNotHealthy), is_rolling_out, ..Health::default() },
            ..well()
        };
        let drifted = Findings { sync: unmet(Reason::DriftDetected), ..well() };
        let by_hand: Edit = |it| it.annotate(names::DRIFT, "warn").passed().release(|it| it.values.clear());
        // The reasons of Ready, Progressing and Degraded, and how many conditions there are.
        let cases: [(Edit, Findings, bool, &str, usize); 9] = [
            (|it| it, well(), true, "Ready Settled Settled", 8),
            (|it| it, drifted, true, "Ready Settled DriftDetected", 8),
            (by_hand, well(), true, "Ready Settled DriftDetected", 8),
            (|it| it, ill(true), false, "ErrorServiceNotHealthy ErrorServiceNotHealthy Settled", 8),
            (|it| it, ill(false), false, "ErrorServiceNotHealthy Settled ErrorServiceNotHealthy", 8),
            (|it| it.other_values(), Findings::default(), false, "Upgrading Upgrading Settled", 8),
            (|it| it.unreadable(), Findings::default(), false, "ErrCheckSscStatus Settled ErrCheckSscStatus", 8),
            (|it| it.mode(Mode::Manual), Findings::default(), true, "Manual Settled Settled", 4),
            (|it| it.mode(Mode::Absent).history(""), Findings::default(), false, "Absent Settled Settled", 5),
        ];
        let (old, _) = summarize_pass(&ServiceStatus::default(), Case::new("deployed"), &well());
        for (edit, findings, is_ready, reasons, count) in cases {
            let (status, _) = summarize_pass(&old, edit(Case::new("deployed")), &findings);
            let found = [READY, PROGRESSING, DEGRADED].map(|kind| status.conditions.get(kind).unwrap().reason.clone());
            assert_eq!((status.ready, &*found.join(" "), status.conditions.0.len()), (is_ready, reasons, count));
        }
    }

    #[test]
    fn a_warning_is_told_when_it_is_new() {
        let pass = |old: &ServiceStatus| summarize_pass(old, Case::new("deployed").extra_arg("set", "a"), &well());
        let (status, notices) = pass(&ServiceStatus::default());
        assert_eq!(notices.iter().map(|notice| notice.reason).collect::<Vec<_>>(), [Reason::ExtraArgIgnored]);
        assert_eq!(pass(&status), (status, Vec::new()));
    }
}
