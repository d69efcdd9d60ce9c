//! How a service's named checks add to the verdict on its objects, and what its status shows of them.

use std::cmp::Reverse;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use shturval_api::{Blocker, CheckStatus, Reason, Status, Verdict};
use shturval_util::text;

use crate::findings::{Check, Health, MAX_LISTED_MESSAGE, describe};

/// With their messages, this many take less than half of what etcd stores in one object.
const MAX_LISTED: usize = 1000;

/// One check's result, with how it counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// What the status shows.
    pub shown: CheckStatus,
    /// Whether it is left out of the service's health for a reason that `shown` does not give.
    pub is_skipped: bool,
}

impl Line {
    /// A result that counts at once.
    pub fn new(plugin: &str, name: &str, verdict: &Verdict) -> Self {
        let shown = CheckStatus {
            name: name.into(),
            plugin: plugin.into(),
            status: verdict.status,
            message: text::one_line(&verdict.message, MAX_LISTED_MESSAGE),
            enforced: true,
            tolerated_since: None,
        };
        Self { shown, is_skipped: false }
    }

    /// The same, not counting yet if it has been bad since this time.
    pub fn tolerated_since(mut self, since: Option<Timestamp>) -> Self {
        // The status keeps whole seconds.
        self.shown.tolerated_since = since.and_then(|since| Timestamp::from_second(since.as_second()).ok()).map(Time);
        self
    }

    /// Its status, if that counts.
    pub fn weight(&self) -> Option<Status> {
        let CheckStatus { status, enforced, tolerated_since, .. } = &self.shown;
        (*enforced && tolerated_since.is_none() && !self.is_skipped).then_some(*status)
    }
}

/// Puts the messages of `stored` back if nothing else has changed: a changed message alone is no write.
pub fn keep_messages(lines: &mut [Line], stored: &[CheckStatus]) {
    let listed = listed(lines);
    let is_same = |(index, old): (&usize, &CheckStatus)| {
        let new = &lines[*index].shown;
        (&new.plugin, &new.name, new.status) == (&old.plugin, &old.name, old.status)
            && (new.enforced, &new.tolerated_since) == (old.enforced, &old.tolerated_since)
    };
    if listed.len() == stored.len() && listed.iter().zip(stored).all(is_same) {
        listed.into_iter().zip(stored).for_each(|(index, old)| lines[index].shown.message.clone_from(&old.message));
    }
}

/// The positions of the lines that the status has room for, in order.
fn listed(lines: &[Line]) -> Vec<usize> {
    let mut positions: Vec<_> = (0..lines.len()).collect();
    positions
        .sort_by_key(|index| Reverse((lines[*index].weight().max(Some(Status::Healthy)), lines[*index].shown.status)));
    positions.truncate(MAX_LISTED);
    positions.sort_unstable();
    positions
}

impl Health {
    /// Adds the checks. The worst wins, but while the objects of a change are `still_arriving`, a check that fails is
    /// a part of the rollout.
    pub fn with_checks(mut self, lines: &[Line], still_arriving: bool) -> Self {
        self.checks = listed(lines).into_iter().map(|index| lines[index].shown.clone()).collect();
        let mut unwell: Vec<_> = lines.iter().filter(|line| line.weight() > Some(Status::Healthy)).collect();
        unwell.sort_by_key(|line| Reverse(line.shown.status));
        let Some(Line { shown: worst, .. }) = unwell.first() else {
            if let Check::Met(_, message) = &mut self.check {
                *message += &count(lines);
            }
            return self;
        };
        self.status = self.status.map(|status| status.max(worst.status));
        let mut own = describe(format_args!("check {}", worst.name), worst.status, &worst.message, &worst.plugin);
        if unwell.len() > 1 {
            own += &format!("; {} more checks are not healthy", unwell.len() - 1);
        }
        let is_progress = worst.status == Status::Progressing;
        let reason = match worst.status {
            Status::Unknown => Reason::ErrorCheckServiceHealth,
            _ => Reason::ErrorServiceNotHealthy,
        };
        match &mut self.check {
            Check::Met(_, message) if worst.status.allows_readiness() => *message += &format!("; {own}"),
            Check::Unmet(blocker) if !self.is_rolling_out || still_arriving || worst.status <= Status::Progressing => {
                blocker.message += &format!("; {own}");
            }
            Check::Unmet(blocker) => {
                self.check = Check::Unmet(Blocker::new(reason, format!("{own}; {}", blocker.message)));
                self.is_rolling_out = false;
            }
            _ => (self.check, self.is_rolling_out) = (Check::Unmet(Blocker::new(reason, own)), is_progress),
        }
        self
    }
}

/// The end of the message of a service that no check keeps from being healthy.
fn count(lines: &[Line]) -> String {
    let failing = lines.iter().map(|line| &line.shown).filter(|shown| !shown.status.allows_readiness());
    match text::listed(failing.map(|shown| format!("{} (plugin {})", shown.name, shown.plugin)), 3, ", ") {
        _ if lines.is_empty() => String::new(),
        failing if failing.is_empty() => format!("; checks that pass: {}", lines.len()),
        failing => format!("; checks that fail but do not count: {failing}"),
    }
}

#[cfg(test)]
mod tests {
    use Status::{Degraded, Healthy, Progressing, Suspended, Unknown};

    use super::*;

    fn line(status: Status, message: &str) -> Line {
        Line::new("p", "a", &Verdict { status, message: message.into() })
    }

    fn objects(status: Status) -> Health {
        Health::sum_up(Vec::new(), Some((&Verdict { status, message: String::new() }, "q")))
    }

    #[test]
    fn the_worst_of_the_objects_and_the_checks_wins() {
        let (ill, unknown) = (Some(Reason::ErrorServiceNotHealthy), Some(Reason::ErrorCheckServiceHealth));
        for (of_objects, checks, still_arriving, reason, is_rolling_out, start) in [
            (Healthy, &[Healthy][..], false, None, false, "the service is Healthy (plugin q); checks that pass: 1"),
            (Healthy, &[Suspended], false, None, false, "the service is Healthy (plugin q); check a is Suspended"),
            (Healthy, &[Progressing], false, ill, true, "check a is Progressing"),
            (Healthy, &[Progressing, Degraded], false, ill, false, "check a is Degraded (plugin p); 1 more"),
            (Suspended, &[Unknown], false, unknown, false, "check a is Unknown"),
            (Degraded, &[Healthy], false, ill, false, "the service is Degraded"),
            (Degraded, &[Progressing], false, ill, false, "the service is Degraded"),
            (Progressing, &[Degraded], false, ill, false, "check a is Degraded (plugin p); the service is Progressing"),
            (Progressing, &[Degraded], true, ill, true, "the service is Progressing (plugin q); check a is Degraded"),
        ] {
            let lines: Vec<_> = checks.iter().map(|status| line(*status, "")).collect();
            let health = objects(of_objects).with_checks(&lines, still_arriving);
            let (found, message) = match health.check {
                Check::Met(_, message) => (None, message),
                Check::Unmet(blocker) => (Some(blocker.reason), blocker.message),
                other => panic!("{other:?}"),
            };
            assert!(message.starts_with(start), "{message}");
            assert_eq!((found, health.is_rolling_out), (reason, is_rolling_out), "{message}");
        }
    }

    #[test]
    fn a_check_that_is_observed_tolerated_or_skipped_is_only_shown() {
        let (bad, mut observed) = (line(Degraded, ""), line(Degraded, ""));
        observed.shown.enforced = false;
        for line in
            [observed, bad.clone().tolerated_since(Some(Timestamp::UNIX_EPOCH)), Line { is_skipped: true, ..bad }]
        {
            let health = objects(Healthy).with_checks(std::slice::from_ref(&line), false);
            assert!(matches!(health.check, Check::Met(_, message) if message.ends_with("do not count: a (plugin p)")));
            assert_eq!(health.checks, [line.shown]);
        }
    }

    #[test]
    fn messages_change_only_together_with_a_verdict() {
        let stored = [line(Healthy, "old").shown, line(Degraded, "old").shown];
        for (second, expected) in [(Degraded, "old"), (Healthy, "new")] {
            let mut lines = [line(Healthy, "new"), line(second, "new")];
            keep_messages(&mut lines, &stored);
            assert_eq!(lines.map(|line| line.shown.message), [expected; 2]);
        }
    }

    #[test]
    fn a_check_that_fails_is_listed_however_many_pass() {
        let mut lines = vec![line(Healthy, ""); MAX_LISTED + 5];
        lines.push(line(Degraded, ""));
        let listed = objects(Healthy).with_checks(&lines, false).checks;
        assert_eq!((listed.len(), listed[MAX_LISTED - 1].status), (MAX_LISTED, Degraded));
    }
}
