use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use shturval_util::text;

use crate::Reason;
use crate::reason::Blocker;

pub const ACCEPTED: &str = "Accepted";
pub const APPLIED: &str = "Applied";
pub const DEGRADED: &str = "Degraded";
pub const HEALTHY: &str = "Healthy";
pub const INSTALL: &str = "Install";
pub const PATCH: &str = "Patch";
pub const PROGRESSING: &str = "Progressing";
pub const READY: &str = "Ready";
pub const SYNC: &str = "Sync";
pub const UNINSTALL: &str = "Uninstall";
pub const UPDATE_NAMESPACE: &str = "UpdateNamespace";

pub const MAX_MESSAGE: usize = 2000;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// `True` or `False`.
    pub status: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub observed_generation: i64,
    /// When `status` last changed.
    #[serde(default)]
    pub last_transition_time: String,
}

impl Condition {
    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    /// Whether it is false for a reason that is a stage on the way, and not a fault.
    pub fn is_progress(&self) -> bool {
        !self.holds() && Reason::named(&self.reason).is_some_and(Reason::is_progress)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(inline, extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub fn failing(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| !condition.holds())
    }

    pub fn set(&mut self, kind: &str, holds: bool, reason: impl ToString, message: &str, generation: i64) {
        let status = if holds { "True" } else { "False" };
        let since = self.get(kind).filter(|old| old.status == status && !old.last_transition_time.is_empty());
        let condition = Condition {
            kind: kind.into(),
            status: status.into(),
            reason: reason.to_string(),
            message: text::one_line(message, MAX_MESSAGE),
            observed_generation: generation,
            last_transition_time: since.map_or_else(now, |old| old.last_transition_time.clone()),
        };
        match self.0.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// True with this reason and message, or false with the blocker's.
    pub fn report(&mut self, kind: &str, outcome: Result<(Reason, &str), &Blocker>, generation: i64) {
        match outcome {
            Ok((reason, message)) => self.set(kind, true, reason, message, generation),
            Err(blocker) => self.set(kind, false, blocker.reason, &blocker.message, generation),
        }
    }

    pub fn remove(&mut self, kinds: &[&str]) {
        self.0.retain(|condition| !kinds.contains(&condition.kind.as_str()));
    }
}

/// The time as Kubernetes writes it.
pub fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Conditions::default();
        conditions.set(READY, false, Reason::Installing, "", 1);
        conditions.0[0].last_transition_time = "long ago".into();
        conditions.set(READY, false, Reason::Upgrading, "other", 2);
        assert_eq!(conditions.0[0].last_transition_time, "long ago");
        conditions.set(READY, true, Reason::Ready, "", 2);
        assert_ne!(conditions.0[0].last_transition_time, "long ago");
    }
}
