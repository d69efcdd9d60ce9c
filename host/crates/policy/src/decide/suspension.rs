//! A suspended service is judged, and nothing else.

use shturval_api::{Blocker, Reason, Service};
use shturval_util::text;

use crate::action::{Action, Change, Decision, Monitoring};

/// Of the annotation's text, in a message.
const MAX_NOTE: usize = 200;

/// What is left of a decision if the service is suspended.
pub(super) fn restrain(service: &Service, decision: Decision) -> Decision {
    let monitoring = monitoring(service, decision.monitoring);
    let (Some(note), Action::Change(change)) = (service.suspension(), &decision.action) else {
        return Decision { monitoring, ..decision };
    };
    let note = text::one_line(note, MAX_NOTE);
    let message = format!("{} waits until the service is resumed; it is suspended with {note:?}", describe(change));
    // The marks are still written. So a rejection is of the inputs of its time, and not of a fix that comes later.
    Decision { action: Action::Blocked(Blocker::new(Reason::Suspended, message)), monitoring, ..decision }
}

/// The same for drift and health.
pub(super) fn monitoring(service: &Service, monitoring: Monitoring) -> Monitoring {
    match (service.suspension(), monitoring) {
        (Some(_), Monitoring::Follow) => Monitoring::JudgeOnly,
        (Some(_), Monitoring::RepairOnly) => Monitoring::Pause,
        _ => monitoring,
    }
}

fn describe(change: &Change) -> String {
    match change {
        Change::Deploy(deploy) => deploy.difference.map_or("the install".into(), |why| format!("an upgrade ({why})")),
        Change::RollBack(rollback) => format!("the rollback to revision {}", rollback.target),
        Change::Test(..) => "the run of the tests".into(),
        Change::Recover(_) => "the recovery of the release".into(),
        Change::Uninstall(_) => "the uninstall".into(),
        Change::FollowUp(_) => "the rest of the last change".into(),
    }
}
