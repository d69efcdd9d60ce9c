//! A plugin's `for`: after a good verdict, a bad one counts only once it has lasted so long.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use shturval_api::condition::{Condition, HEALTHY, PROGRESSING};
use shturval_api::{ServiceStatus, Status};

/// What has gone before the next verdict of one check, or of one plugin on one object.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Grace {
    /// There has been no verdict, or the last one has counted as bad.
    #[default]
    None,
    /// The last verdict was good.
    Earned,
    /// The verdicts have been bad since then, and have yet to count.
    Running(Timestamp),
}

/// Whether a stored status is known to be from after the last rollout. Before that, old Pods may have been answering.
pub fn has_arrived(stored: &ServiceStatus) -> bool {
    let is_under_way = stored.conditions.get(PROGRESSING).is_some_and(Condition::holds);
    stored.ready || (stored.unhealthy_objects.is_empty() && !is_under_way)
}

impl Grace {
    /// What the stored status says of a check, so that a restart neither ends its grace nor begins it anew.
    pub fn recall(stored: &ServiceStatus, plugin: &str, name: &str) -> Self {
        if !has_arrived(stored) {
            return Self::None;
        }
        let Some(line) = stored.checks.iter().find(|line| line.is_about(plugin, name)) else {
            // The standard CRD prunes the checks.
            let was_healthy = stored.conditions.get(HEALTHY).is_some() && stored.conditions.failing(HEALTHY).is_none();
            return if was_healthy && stored.checks.is_empty() { Self::Earned } else { Self::None };
        };
        match &line.tolerated_since {
            Some(since) => Self::Running(since.0),
            None if line.status.allows_readiness() => Self::Earned,
            None => Self::None,
        }
    }

    /// Takes in a verdict. Returns since when it has been bad, if it does not count yet.
    pub fn review(&mut self, status: Status, length: Duration, now: Timestamp) -> Option<Timestamp> {
        *self = match *self {
            _ if status.allows_readiness() => Self::Earned,
            Self::Earned => Self::Running(now),
            // A clock that was set back must not make it longer.
            Self::Running(since) => Self::Running(since.min(now)),
            Self::None => Self::None,
        };
        if self.left(length, now) == Some(Duration::ZERO) {
            *self = Self::None;
        }
        if let Self::Running(since) = *self { Some(since) } else { None }
    }

    /// How much longer a bad verdict is tolerated. None if there is no such verdict.
    pub fn left(self, length: Duration, now: Timestamp) -> Option<Duration> {
        let Self::Running(since) = self else { return None };
        Some(length.saturating_sub(now.duration_since(since).try_into().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_bad_verdict_counts_at_once_unless_a_good_one_came_first() {
        // One verdict a second: + is good and - is bad. In the result, ~ is a bad one that is tolerated.
        for (length, verdicts, expected) in
            [(2, "--+", "--+"), (2, "+----+-", "+~~--+~"), (2, "+--+--+", "+~~+~~+"), (0, "+-+", "+-+")]
        {
            let mut grace = Grace::default();
            let review = |(second, sign)| {
                let status = if sign == '+' { Status::Healthy } else { Status::Degraded };
                grace.review(status, Duration::from_secs(length), at(second)).map_or(sign, |_| '~')
            };
            assert_eq!((0..).zip(verdicts.chars()).map(review).collect::<String>(), expected);
        }
    }

    #[test]
    fn a_restart_goes_on_where_the_status_left_off() {
        let line = |name, status, since: Option<Timestamp>| json!([{"name": name, "plugin": "p", "status": status, "enforced": true, "toleratedSince": since}]);
        for (checks, is_healthy, expected) in [
            (line("a", "Healthy", None), "False", Grace::Earned),
            (line("a", "Degraded", Some(at(5))), "True", Grace::Running(at(5))),
            (line("a", "Degraded", None), "False", Grace::None),
            (line("other", "Healthy", None), "True", Grace::None),
            (json!([]), "True", Grace::Earned),
            (json!([]), "False", Grace::None),
        ] {
            let stored = json!({"checks": checks, "conditions": [{"type": HEALTHY, "status": is_healthy}]});
            assert_eq!(Grace::recall(&serde_json::from_value(stored).unwrap(), "p", "a"), expected, "{checks}");
        }
    }

    #[test]
    fn a_check_that_passed_during_a_rollout_has_earned_nothing() {
        let checks = json!([{"name": "a", "plugin": "p", "status": "Healthy", "enforced": true}]);
        let stored = json!({"checks": checks, "unhealthyObjects": [{"kind": "Deployment", "status": "Progressing"}]});
        assert_eq!(Grace::recall(&serde_json::from_value(stored).unwrap(), "p", "a"), Grace::None);
    }
}
