//! From the health of a service to what the clock of its rollout runs on.

use shturval_api::Status;

use crate::findings::{Check, Health};

/// What the health of a service means for its rollout. Each text is for a person.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reading {
    /// The verdict has yet to come.
    #[default]
    Pending,
    /// The soak runs.
    Healthy,
    /// The time-out runs, and the soak starts again afterwards.
    Unhealthy(String),
    /// The same, but during the soak it fails the rollout.
    Degraded(String),
    /// There is no telling, so the clock stands.
    Unknown(String),
    /// A dependency is in trouble, so the clock stands, and what the revision has shown so far is forgotten.
    Excused(String),
}

impl Reading {
    /// `dependency` is one that is unhealthy or changing.
    pub fn new(health: &Health, dependency: Option<&str>) -> Self {
        if let Some(dependency) = dependency {
            return Self::Excused(format!("its dependency {dependency} is not healthy, or is changing"));
        }
        let tolerated = health.checks.iter().find(|check| check.is_about_to_count());
        match (&health.check, health.status, tolerated) {
            (Check::Skipped | Check::NotApplicable, ..) => Self::Pending,
            (Check::Met(..), _, None) => Self::Healthy,
            (Check::Met(..), _, Some(check)) => Self::Unknown(format!(
                "check {} (plugin {}) is {}, which does not count yet",
                check.name, check.plugin, check.status
            )),
            (Check::Unmet(blocker), None | Some(Status::Unknown), _) => Self::Unknown(blocker.message.clone()),
            (Check::Unmet(blocker), Some(Status::Degraded), _) => Self::Degraded(blocker.message.clone()),
            (Check::Unmet(blocker), ..) => Self::Unhealthy(blocker.message.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use shturval_api::{Blocker, Reason, Verdict};

    use super::*;
    use crate::checks::Line;

    #[test]
    fn only_a_verdict_that_counts_runs_the_clock() {
        use Status::{Degraded, Healthy, Missing, Progressing, Suspended, Unknown};
        let verdict = |status| Verdict { status, message: String::new() };
        let line = |status| Line::new("p", "c", &verdict(status));
        let tolerated = line(Degraded).tolerated_since(Some(Timestamp::UNIX_EPOCH));
        let kind = |health: &Health| format!("{:?}", Reading::new(health, None)).split('(').next().map(String::from);
        for (objects, check, expected) in [
            (Healthy, line(Healthy), "Healthy"),
            (Suspended, line(Healthy), "Healthy"),
            (Progressing, line(Healthy), "Unhealthy"),
            (Missing, line(Healthy), "Unhealthy"),
            (Healthy, line(Degraded), "Degraded"),
            (Degraded, line(Unknown), "Unknown"),
            (Unknown, line(Healthy), "Unknown"),
            (Healthy, Line { is_skipped: true, ..line(Unknown) }, "Healthy"),
            (Healthy, tolerated.clone(), "Unknown"),
            (Degraded, tolerated, "Degraded"),
        ] {
            let health = Health::sum_up(Vec::new(), Some((&verdict(objects), "p"))).with_checks(&[check], false);
            assert_eq!(kind(&health).unwrap(), expected, "{health:?}");
        }
        let failed = Health::unknown(Blocker::new(Reason::PluginNotReady, "")).with_checks(&[line(Degraded)], false);
        assert_eq!([&failed, &Health::default()].map(kind).map(Option::unwrap), ["Unknown", "Pending"]);
    }
}
