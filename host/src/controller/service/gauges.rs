//! A service's status as metrics.

use shturval_api::condition::HEALTHY;
use shturval_api::{CheckStatus, Mode, RolloutPhase, Service, ServiceStatus, Status};
use shturval_metrics::{CheckState, METRICS, ServiceState};
use shturval_policy::findings::{Check, Health};

/// What the metrics of one service need besides its present status.
pub struct Gauges {
    /// The last verdict, which stands until there is another.
    verdict: Option<Status>,
    /// The phase and the revision of the last rollout that has been seen.
    rollout: Option<(RolloutPhase, u32)>,
    /// False until a status of this process has been seen, since a CRD may have pruned the stored rollout.
    is_counting: bool,
}

impl Gauges {
    pub fn new(stored: &ServiceStatus) -> Self {
        let rollout = stored.rollout.as_ref().map(|it| (it.phase, it.revision));
        Self { verdict: None, rollout, is_counting: rollout.is_some() }
    }

    pub fn show(&mut self, service: &Service, status: &ServiceStatus, health: &Health) {
        let mode = status.applied_mode.unwrap_or(service.mode());
        self.verdict = match health.check {
            _ if status.conditions.get(HEALTHY).is_none() => None,
            Check::Skipped | Check::NotApplicable => self.verdict,
            Check::Met(..) | Check::Unmet(_) => health.status.or(Some(Status::Unknown)),
        };
        let verdict = self.verdict.map(|verdict| verdict.to_string());
        let phase = status.rollout.as_ref().map(|rollout| rollout.phase.to_string());
        let state = ServiceState {
            mode: &mode.to_string(),
            chart: &service.spec.chart,
            version: &status.current_version,
            available_version: &status.available_version,
            revision: status.revision,
            verdict: verdict.as_deref(),
            rollout: phase.as_deref(),
            is_suspended: service.suspension().is_some(),
            checks: status.checks.iter().map(check).collect(),
        };
        METRICS.service_shows(service.name(), (mode != Mode::Absent).then_some(state));
        self.count_rollout(service, status);
    }

    /// A revision that only counts as verified has had no rollout.
    fn count_rollout(&mut self, service: &Service, status: &ServiceStatus) {
        let was_counting = std::mem::replace(&mut self.is_counting, true);
        let Some(new) = status.rollout.as_ref().map(|it| (it.phase, it.revision)) else { return };
        match (self.rollout.replace(new), new) {
            (Some((RolloutPhase::Verifying, old)), (RolloutPhase::Verified, revision)) if old == revision => {
                METRICS.rollout_ended(service.name(), true);
            }
            (old, (RolloutPhase::Rejected, _)) if was_counting && old != Some(new) => {
                METRICS.rollout_ended(service.name(), false);
            }
            _ => {}
        }
    }
}

fn check(CheckStatus { plugin, name, status, enforced, .. }: &CheckStatus) -> CheckState<'_> {
    CheckState { plugin, name, status: status.to_string(), is_enforced: *enforced }
}
