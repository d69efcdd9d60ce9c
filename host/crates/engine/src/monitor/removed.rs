//! A Job with a TTL is removed however it has ended. A plugin sees only that it is gone, so the failure is kept here.

use shturval_api::{Status, UnhealthyObject, Verdict};

use super::view::{Observed, View};

/// Whether an object had failed when it was last seen.
#[derive(Default)]
pub(super) struct LastSeen {
    has_failed: bool,
}

impl LastSeen {
    /// From the stored status, if that still applies.
    pub fn recall(view: &View, object: &Observed) -> Self {
        let (status, reference) = (view.stored_status(), &object.reference);
        let is_its_failure =
            |listed: &UnhealthyObject| listed.is_about(reference) && listed.status == Status::Degraded.to_string();
        Self { has_failed: status.is_some_and(|status| status.unhealthy_objects.iter().any(is_its_failure)) }
    }

    /// Takes in `default-health`'s verdict, and corrects it if it takes the removal of a failure for success.
    pub fn review(&mut self, object: &Observed, verdict: &mut Verdict) {
        if object.live.is_some() {
            self.has_failed = verdict.status == Status::Degraded;
        } else if self.has_failed && verdict.status == Status::Healthy {
            let message =
                "it failed, and has been removed; a new revision runs it again, and a retry accepts that".into();
            *verdict = Verdict { status: Status::Degraded, message };
        }
    }
}
