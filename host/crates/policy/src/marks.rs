//! What rollouts note in the labels of a revision's Secret, so that it outlives the operator and the service's object.
//!
//! Helm copies labels: an upgrade those of the revision before it, and a rollback those of its target. So a label that
//! is about one revision names it, and is ignored on any other.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shturval_api::{Service, names};
use shturval_util::digest;

/// The length of a hash in a label, whose value has room for 63 characters.
const HASH_LENGTH: usize = 12;
/// In place of the hash of something that is not there.
pub(crate) const NONE: &str = "none";

/// A label, or its removal.
pub type Label = (String, Option<String>);

/// The marks of one revision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    /// How far its verification has come.
    pub stage: Option<Stage>,
    /// Set if the release is to be as this revision has it, and not as its inputs say.
    pub rejection: Option<Rejection>,
    /// The requests that had acted when it was made or gone back to. A copy is as good as the original.
    pub requests: Option<Requests>,
}

impl Marks {
    /// Reads the labels of the revision with this number.
    pub fn parse(labels: &BTreeMap<String, String>, revision: u32) -> Self {
        let parts = |key| labels.get(key).map(|value| value.split('.').collect::<Vec<_>>()).unwrap_or_default();
        let number = revision.to_string();
        let own = |key| parts(key).strip_prefix(&[&*number]).unwrap_or_default().to_vec();
        Self {
            stage: Stage::parse(&own(names::ROLLOUT_LABEL)),
            rejection: Rejection::parse(&own(names::REJECTED_LABEL)),
            requests: Requests::parse(&parts(names::REQUESTS_LABEL)),
        }
    }

    /// Whether the revision has proved itself.
    pub fn is_verified(&self) -> bool {
        matches!(self.stage, Some(Stage::Verified { .. }))
    }

    /// Whether it has yet to.
    pub fn is_verifying(&self) -> bool {
        matches!(self.stage, Some(Stage::Verifying { .. }))
    }
}

/// How far the verification of a revision has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// It is under way.
    Verifying {
        /// How much of its time-out is used up, at least.
        spent: Duration,
    },
    /// It has succeeded.
    Verified {
        /// A hash of the inputs that give this revision, and of its version and values.
        inputs: String,
    },
}

impl Stage {
    fn parse(parts: &[&str]) -> Option<Self> {
        match parts {
            ["verifying", seconds] => Some(Self::Verifying { spent: Duration::from_secs(seconds.parse().ok()?) }),
            ["verified", inputs] => Some(Self::Verified { inputs: inputs.to_string() }),
            _ => None,
        }
    }

    /// The label for the revision with this number.
    pub fn label(&self, revision: u32) -> Label {
        let value = match self {
            Self::Verifying { spent } => format!("{revision}.verifying.{}", spent.as_secs()),
            Self::Verified { inputs } => format!("{revision}.verified.{inputs}"),
        };
        (names::ROLLOUT_LABEL.into(), Some(value))
    }
}

/// Inputs that are not to be tried again. It is noted before the rollback begins, on its target.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    /// The revision that is taken back.
    pub revision: u32,
    /// Why.
    pub cause: Cause,
    /// A hash of the inputs.
    pub inputs: String,
    /// A hash of the annotation `retry` as it was then.
    pub retry: String,
}

/// Why inputs are rejected.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// Helm failed after making the revision.
    Helm,
    /// The revision was not healthy in time.
    Timeout,
    /// It turned `Degraded` during the soak.
    Degraded,
    /// Its tests failed.
    Tests,
    /// Somebody has asked for the rollback.
    Request,
    /// `atomic` has undone too many attempts.
    Atomic,
}

impl Cause {
    /// For a person, about a revision.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Helm => "Helm failed",
            Self::Timeout => "it was not healthy in time",
            Self::Degraded => "it turned Degraded",
            Self::Tests => "its tests failed",
            Self::Request => "a rollback was asked for",
            Self::Atomic => "three attempts with atomic have failed",
        }
    }
}

impl Rejection {
    fn parse(parts: &[&str]) -> Option<Self> {
        let [revision, cause, inputs, retry] = parts else { return None };
        let cause = serde_json::from_value(json!(cause)).ok()?;
        Some(Self { revision: revision.parse().ok()?, cause, inputs: inputs.to_string(), retry: retry.to_string() })
    }

    /// The label for the revision to go back to, which has this number.
    pub fn label(&self, target: u32) -> Label {
        let Self { revision, cause, inputs, retry } = self;
        let cause = format!("{cause:?}").to_lowercase();
        (names::REJECTED_LABEL.into(), Some(format!("{target}.{revision}.{cause}.{inputs}.{retry}")))
    }
}

/// The last values of `force` and `rollback-to` that have acted, as hashes.
#[derive(Clone, Debug, PartialEq)]
pub struct Requests {
    /// Among the labels of a release, that with the highest counts.
    pub serial: u32,
    /// Of the annotation `force`.
    pub force: String,
    /// Of the annotation `rollback-to`.
    pub rollback: String,
}

impl Default for Requests {
    fn default() -> Self {
        Self { serial: 0, force: NONE.into(), rollback: NONE.into() }
    }
}

impl Requests {
    fn parse(parts: &[&str]) -> Option<Self> {
        let [serial, force, rollback] = parts else { return None };
        Some(Self { serial: serial.parse().ok()?, force: force.to_string(), rollback: rollback.to_string() })
    }

    /// The same once the service's annotations have acted too. One that has been removed is remembered.
    pub fn with_those_of(&self, service: &Service) -> Self {
        let force = token(service, names::FORCE).unwrap_or_else(|| self.force.clone());
        let rollback = token(service, names::ROLLBACK_TO).unwrap_or_else(|| self.rollback.clone());
        let is_news = (&force, &rollback) != (&self.force, &self.rollback);
        Self { serial: self.serial.saturating_add(is_news.into()), force, rollback }
    }

    /// The label. A release that has had no request gets none.
    pub fn label(&self) -> Label {
        let Self { serial, force, rollback } = self;
        (names::REQUESTS_LABEL.into(), (*serial > 0).then(|| format!("{serial}.{force}.{rollback}")))
    }
}

/// Hashes of the `goal` of a change, and of the annotations that ask for a fresh start.
pub fn request(goal: &Value, service: &Service) -> String {
    let force = token(service, names::FORCE).unwrap_or_else(|| NONE.into());
    format!("{}.{}.{force}", hash(goal), retry_hash(service))
}

/// Whether a change with this `goal` is one more attempt at an earlier [`request`].
pub fn repeats(request: &str, goal: &Value, service: &Service) -> bool {
    let [earlier, retry, force] = request.split('.').collect::<Vec<_>>()[..] else { return false };
    earlier == hash(goal) && !is_new(service, names::RETRY, retry) && !is_new(service, names::FORCE, force)
}

/// A hash that fits into a label beside others.
pub fn hash(value: &Value) -> String {
    digest::fingerprint(value)[..HASH_LENGTH].into()
}

/// The hash of one of the service's annotations.
pub(crate) fn token(service: &Service, annotation: &str) -> Option<String> {
    service.annotation(annotation).map(|value| hash(&json!(value)))
}

/// The hash of the annotation `retry`, for a label that a later retry voids.
pub(crate) fn retry_hash(service: &Service) -> String {
    token(service, names::RETRY).unwrap_or_else(|| NONE.into())
}

/// Whether the annotation has a value other than the one with this hash. Its removal asks for nothing.
pub(crate) fn is_new(service: &Service, annotation: &str, acted: &str) -> bool {
    token(service, annotation).is_some_and(|token| token != acted)
}

#[cfg(test)]
mod tests {
    use shturval_api::rules::is_label_value;

    use super::*;

    #[test]
    fn the_longest_marks_are_valid_labels_and_count_only_on_their_own_revision() {
        let (revision, inputs) = (u32::MAX, hash(&json!("inputs")));
        let rejection = Rejection { revision, cause: Cause::Degraded, inputs: inputs.clone(), retry: inputs.clone() };
        let requests = Requests { serial: u32::MAX, force: inputs.clone(), rollback: NONE.into() };
        for stage in [Stage::Verifying { spent: Duration::from_secs(31_536_000) }, Stage::Verified { inputs }] {
            let labels = [stage.label(revision), rejection.label(revision), requests.label()];
            let labels: BTreeMap<_, _> = labels.map(|(key, value)| (key, value.unwrap())).into();
            assert!(labels.values().all(|value| is_label_value(value)), "{labels:?}");
            let requests = Some(requests.clone());
            let copy = Marks { requests, ..Marks::default() };
            assert_eq!(Marks::parse(&labels, 7), copy);
            let own = Marks { stage: Some(stage), rejection: Some(rejection.clone()), ..copy };
            assert_eq!(Marks::parse(&labels, revision), own);
        }
    }
}
