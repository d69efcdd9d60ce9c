//! When drift is not repaired, or not at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use shturval_api::{Address, Blocker, DriftPolicy, Reason, Service, names};
use shturval_util::{digest, json};

use crate::backoff;
use crate::findings::Check;
use crate::history::History;
use crate::release::State;

/// This many repairs, each undone within `FIGHT_WINDOW`, are a fight.
const MAX_STRIKES: u32 = 5;
const FIGHT_WINDOW: Duration = Duration::from_secs(60);
/// The first pause in a fight is that after this many failures.
const FIRST_PAUSE: u32 = 4;

/// What the condition `Sync` says instead, if the release's objects are not to be compared at all.
pub fn reason_not_to_look(service: &Service, history: &History) -> Option<Check> {
    match service.ignore_rules().and(service.drift_policy()) {
        Err(invalid) => return Some(Check::Unmet(Blocker::new(Reason::ErrorCheckDrift, invalid))),
        Ok(DriftPolicy::Ignore) => return Some(Check::Met(Reason::DriftIgnored, "drift is ignored".into())),
        Ok(DriftPolicy::Correct | DriftPolicy::Strict | DriftPolicy::Warn) => {}
    }
    let newest = history.newest.as_ref().filter(|newest| newest.state != State::Deployed)?;
    let reason = if newest.state == State::Failed { Reason::ErrorUpdateService } else { Reason::ReleasePending };
    let message = format!("drift is not repaired while revision {} is {}", newest.revision, newest.state);
    Some(Check::Unmet(Blocker::new(reason, message)))
}

/// That a release has an object in its manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// Whether the release is content for others to have the object too.
    pub is_shared: bool,
    /// A hash, without what depends on who wrote the object.
    content: String,
}

impl Claim {
    /// `object` is as the manifest declares it.
    pub fn new(mut object: Value, is_shared: bool) -> Self {
        json::map_at(&mut object, &["metadata"]).remove("namespace");
        json::map_at(&mut object, &["metadata", "labels"]).remove(names::MANAGED_BY);
        json::map_at(&mut object, &["metadata", "annotations"])
            .retain(|key, _| key != names::SHARED && key != names::RESOURCE_POLICY);
        Self { is_shared, content: digest::fingerprint(&object) }
    }
}

/// Why `service` leaves a shared object alone: another wants other content in it. If it is gone, though, the first of
/// them by name puts it back.
pub fn conflict(service: &str, claims: &[(Arc<str>, Claim)], address: &Address, exists: bool) -> Option<Blocker> {
    let (_, own) = claims.iter().find(|(name, _)| **name == *service)?;
    let disagrees = |claim: &Claim| (own.is_shared || claim.is_shared) && claim.content != own.content;
    let (rival, _) = claims.iter().find(|(name, claim)| **name != *service && disagrees(claim))?;
    let restores = !exists && claims.iter().all(|(name, _)| **name >= *service);
    let message =
        format!("service {rival} wants other content in the shared {address}; it is left as it is until they agree");
    (!restores).then(|| Blocker::new(Reason::SharedObjectConflict, message))
}

/// Slows the repairs of one object down while something keeps undoing them.
#[derive(Default)]
pub struct Fight {
    repaired: Option<Instant>,
    strikes: u32,
    /// Whether the present drift has been counted as a strike.
    is_counted: bool,
}

impl Fight {
    /// Returns how long the repair has to wait.
    pub fn note_drift(&mut self, now: Instant) -> Option<Duration> {
        let since_repair = self.repaired.map(|last| now.saturating_duration_since(last));
        if !std::mem::replace(&mut self.is_counted, true) {
            self.strikes = if since_repair.is_some_and(|time| time < FIGHT_WINDOW) { self.strikes + 1 } else { 0 };
        }
        let pause = backoff::delay(self.strikes.checked_sub(MAX_STRIKES)? + FIRST_PAUSE);
        pause.checked_sub(since_repair?)
    }

    /// The object has been put back.
    pub fn note_repair(&mut self, now: Instant) {
        (self.repaired, self.is_counted) = (Some(now), false);
    }

    /// The drift has gone by itself.
    pub fn note_in_sync(&mut self) {
        self.is_counted = false;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shturval_api::Kind;

    use super::*;
    use crate::fixtures::{Case, start};

    #[test]
    fn objects_are_compared_only_under_a_deployed_revision_and_a_policy_that_asks_for_it() {
        for (states, policy, expected) in [
            ("deployed", "correct", None),
            ("deployed", "warn", None),
            ("deployed", "ignore", Some(Reason::DriftIgnored)),
            ("deployed", "misspelt", Some(Reason::ErrorCheckDrift)),
            ("deployed failed", "correct", Some(Reason::ErrorUpdateService)),
            ("deployed pending-upgrade", "correct", Some(Reason::ReleasePending)),
        ] {
            let snapshot = Case::new(states).annotate(names::DRIFT, policy).snapshot;
            let found = match reason_not_to_look(&snapshot.service, &snapshot.history) {
                Some(Check::Met(reason, _) | Check::Unmet(Blocker { reason, .. })) => Some(reason),
                _ => None,
            };
            assert_eq!(found, expected, "{states} {policy}");
        }
    }

    #[test]
    fn a_disputed_object_is_left_alone_but_the_first_service_puts_it_back() {
        for (service, other_content, is_shared, exists, is_left_alone) in [
            ("a", 1, true, true, false),
            ("a", 2, false, true, false),
            ("a", 2, true, true, true),
            ("a", 2, true, false, false),
            ("b", 2, true, false, true),
        ] {
            let claims = [("a", 1), ("b", other_content)]
                .map(|(name, data)| (name.into(), Claim::new(json!({"data": data}), is_shared)));
            let found = conflict(service, &claims, &Kind::secret().at("home", "x"), exists);
            assert_eq!(found.is_some(), is_left_alone, "{service} {other_content} {is_shared} {exists}");
        }
    }

    #[test]
    fn repairs_slow_down_only_while_each_is_undone_soon() {
        for (gap, first_pause) in [(1, Some(5)), (59, None), (60, None)] {
            let (mut fight, zero) = (Fight::default(), start());
            let pauses = (0..6).map(|round| {
                let now = zero + Duration::from_secs(gap * round);
                let pause = fight.note_drift(now);
                fight.note_repair(now);
                pause
            });
            assert_eq!(pauses.collect::<Vec<_>>().iter().position(Option::is_some), first_pause, "every {gap} s");
        }
    }
}
