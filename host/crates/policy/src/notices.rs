//! What users are told besides the status.

use shturval_api::Reason;
use shturval_api::condition::{APPLIED, Condition, Conditions, DEGRADED, HEALTHY, PROGRESSING, READY};

/// Something to tell the user once. Each becomes an Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// Whether somebody may have to act.
    pub is_warning: bool,
    /// The Event's reason.
    pub reason: Reason,
    /// The Event's message.
    pub message: String,
    /// The chart version and the revision that it tells of, if the status has yet to.
    pub release: Option<(String, u32)>,
}

impl Notice {
    /// Something that has gone as it should.
    pub fn normal(reason: Reason, message: impl std::fmt::Display) -> Self {
        Self { is_warning: false, reason, message: format!("{message:#}"), release: None }
    }

    /// Something that may need a look.
    pub fn warning(reason: Reason, message: impl std::fmt::Display) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }
}

/// One notice for each reason that is new in the conditions of an object of any kind.
pub fn transitions(old: &Conditions, new: &Conditions) -> Vec<Notice> {
    let mut told = Reason::PASSING.to_vec();
    // A change that is ready at once has just had a notice of its own.
    let was_changing = old.get(READY).and_then(|ready| Reason::named(&ready.reason));
    told.extend(matches!(was_changing, Some(Reason::Installing | Reason::Upgrading)).then_some(Reason::Ready));

    let mut notices = Vec::new();
    for condition in &new.0 {
        let is_new = old
            .get(&condition.kind)
            .is_none_or(|old| (&old.status, &old.reason) != (&condition.status, &condition.reason));
        // A rollout that turns into a failure keeps its reason.
        let is_new = is_new || (is_rollout(old, condition) && !is_rollout(new, condition));
        let is_degraded = condition.kind == DEGRADED && !old.get(DEGRADED).is_some_and(Condition::holds);
        let is_notable = match condition.holds() {
            true => is_degraded || [READY, APPLIED].contains(&&*condition.kind),
            false => ![PROGRESSING, DEGRADED].contains(&&*condition.kind),
        };
        let Some(reason) = Reason::named(&condition.reason).filter(|it| is_new && is_notable && !told.contains(it))
        else {
            continue;
        };
        told.push(reason);
        let is_warning = is_degraded || is_fault(new, condition);
        notices.push(Notice { is_warning, reason, message: condition.message.clone(), release: None });
    }
    notices
}

/// The faults in a service's conditions, each reason once.
pub(crate) fn warnings(conditions: &Conditions) -> Vec<Notice> {
    let own = conditions.0.iter().filter(|it| ![READY, PROGRESSING, DEGRADED].contains(&&*it.kind));
    let mut warnings = Vec::<Notice>::new();
    for condition in own.filter(|it| is_fault(conditions, it)) {
        let reason = Reason::named(&condition.reason).filter(|reason| warnings.iter().all(|it| it.reason != *reason));
        warnings.extend(reason.map(|reason| Notice::warning(reason, &condition.message)));
    }
    warnings
}

fn is_fault(conditions: &Conditions, condition: &Condition) -> bool {
    !condition.holds() && !condition.is_progress() && !is_rollout(conditions, condition)
}

/// Whether these conditions take ill health for a rollout.
fn is_rollout(conditions: &Conditions, condition: &Condition) -> bool {
    let is_named = conditions.get(PROGRESSING).is_some_and(|it| it.holds() && it.reason == condition.reason);
    // A change that is under way has `Progressing` to itself.
    let is_hidden = conditions.get(PROGRESSING).is_some_and(Condition::holds) && conditions.failing(DEGRADED).is_some();
    [HEALTHY, READY].contains(&&*condition.kind) && !condition.holds() && (is_named || is_hidden)
}

#[cfg(test)]
mod tests {
    use shturval_api::condition::Stamp;

    use super::*;

    /// Each is `Type=Reason` if it is true, and `Type!Reason` if it is false.
    fn conditions(text: &str) -> Conditions {
        let mut conditions = Conditions::default();
        for word in text.split_whitespace() {
            let (kind, reason) = word.split_once(['=', '!']).unwrap();
            conditions.set(kind, word.contains('='), reason, "", Stamp { generation: 1, time: Default::default() });
        }
        conditions
    }

    #[test]
    fn each_new_reason_is_told_once_and_only_a_fault_is_a_warning() {
        for (old, new, expected) in [
            ("", "Install!Installing Ready!Installing", ""),
            ("Ready!Installing", "Install=Installed Ready=Ready", ""),
            ("Ready!ErrorServiceNotHealthy", "Ready=Ready", "Ready"),
            (
                "Ready=Ready",
                "Install!ErrorUpdateService Ready!ErrorUpdateService Degraded=ErrorUpdateService",
                "ErrorUpdateService!",
            ),
            ("Install!ErrorUpdateService", "Install!ErrorUpdateService", ""),
            ("", "Install!WaitingInstallDependency Degraded!Settled", "WaitingInstallDependency"),
            ("", "Healthy!ErrorServiceNotHealthy Progressing=ErrorServiceNotHealthy", "ErrorServiceNotHealthy"),
            ("", "Healthy!ErrorServiceNotHealthy Progressing!Settled", "ErrorServiceNotHealthy!"),
            (
                "Ready!Installing",
                "Ready!ErrorServiceNotHealthy Progressing=ErrorServiceNotHealthy Healthy!ErrorServiceNotHealthy",
                "ErrorServiceNotHealthy",
            ),
            ("", "Healthy!ErrorServiceNotHealthy Progressing=Upgrading Degraded!Settled", "ErrorServiceNotHealthy"),
            (
                "Healthy!ErrorServiceNotHealthy Progressing=ErrorServiceNotHealthy Degraded!Settled",
                "Healthy!ErrorServiceNotHealthy Progressing!Settled Degraded=ErrorServiceNotHealthy",
                "ErrorServiceNotHealthy!",
            ),
        ] {
            let notices = transitions(&conditions(old), &conditions(new));
            let told: String =
                notices.iter().map(|it| format!("{}{}", it.reason, if it.is_warning { "!" } else { "" })).collect();
            assert_eq!(told, expected, "{old} -> {new}");
        }
    }
}
