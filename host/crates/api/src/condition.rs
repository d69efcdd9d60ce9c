//! The conditions of all four kinds.

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use shturval_util::text;

use crate::Reason;
use crate::reason::Blocker;

/// A patch's service exists.
pub const ACCEPTED: &str = "Accepted";
/// A patch is part of its service's values.
pub const APPLIED: &str = "Applied";
/// Something about a service has failed.
pub const DEGRADED: &str = "Degraded";
/// A release's objects work.
pub const HEALTHY: &str = "Healthy";
/// A release matches its spec, or a repository is registered.
pub const INSTALL: &str = "Install";
/// A service's patches are merged.
pub const PATCH: &str = "Patch";
/// Something about a service is under way.
pub const PROGRESSING: &str = "Progressing";
/// An object of any kind is as it should be.
pub const READY: &str = "Ready";
/// A release's objects have not drifted, or a repository's index is fetched.
pub const SYNC: &str = "Sync";
/// A release that should be gone is.
pub const UNINSTALL: &str = "Uninstall";
/// A release's namespace has its label.
pub const UPDATE_NAMESPACE: &str = "UpdateNamespace";

/// The longest message of a condition, in bytes. It keeps a status far below the size that the API server stores.
pub const MAX_MESSAGE: usize = 2000;

/// What a condition is about, and when it is set.
#[derive(Clone, Copy)]
pub struct Stamp {
    /// The generation of the object.
    pub generation: i64,
    /// The time by the wall clock.
    pub time: Timestamp,
}

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which aspect it is, such as Ready.
    #[serde(rename = "type")]
    pub kind: String,
    /// `True` or `False`.
    pub status: String,
    /// Why, in one word that programs can match.
    #[serde(default)]
    pub reason: String,
    /// Why, for people.
    #[serde(default)]
    pub message: String,
    /// The generation of the spec that it is about.
    #[serde(default)]
    pub observed_generation: i64,
    /// When `status` last changed.
    #[serde(default)]
    pub last_transition_time: String,
}

impl Condition {
    /// Whether it is true.
    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    /// Whether it is false for a reason that is a stage on the way, and not a fault.
    pub fn is_progress(&self) -> bool {
        !self.holds() && Reason::named(&self.reason).is_some_and(Reason::is_progress)
    }
}

/// At most one condition of each type.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(inline, extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    /// The condition of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// The same, if it is false.
    pub fn failing(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| !condition.holds())
    }

    /// Adds or replaces a condition. Its transition time moves only with its status.
    pub fn set(&mut self, kind: &str, holds: bool, reason: impl ToString, message: &str, stamp: Stamp) {
        let status = if holds { "True" } else { "False" };
        let since = self.get(kind).filter(|old| old.status == status && !old.last_transition_time.is_empty());
        let condition = Condition {
            kind: kind.into(),
            status: status.into(),
            reason: reason.to_string(),
            message: text::one_line(message, MAX_MESSAGE),
            observed_generation: stamp.generation,
            last_transition_time: since.map_or_else(|| format_time(stamp.time), |old| old.last_transition_time.clone()),
        };
        match self.0.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// True with this reason and message, or false with the blocker's.
    pub fn report(&mut self, kind: &str, outcome: Result<(Reason, &str), &Blocker>, stamp: Stamp) {
        match outcome {
            Ok((reason, message)) => self.set(kind, true, reason, message, stamp),
            Err(blocker) => self.set(kind, false, blocker.reason, &blocker.message, stamp),
        }
    }

    /// Removes the conditions of these types.
    pub fn remove(&mut self, kinds: &[&str]) {
        self.0.retain(|condition| !kinds.contains(&condition.kind.as_str()));
    }
}

/// The time as Kubernetes writes it.
pub fn format_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Conditions::default();
        let mut set = |holds, reason: Reason, second| {
            conditions.set(
                READY,
                holds,
                reason,
                "",
                Stamp { generation: 1, time: Timestamp::from_second(second).unwrap() },
            );
            conditions.0[0].last_transition_time.clone()
        };
        assert_eq!(set(false, Reason::Installing, 1), "1970-01-01T00:00:01Z");
        assert_eq!(set(false, Reason::Upgrading, 2), "1970-01-01T00:00:01Z");
        assert_eq!(set(true, Reason::Ready, 3), "1970-01-01T00:00:03Z");
    }
}
