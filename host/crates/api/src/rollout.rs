//! What a service's annotations ask of its rollouts.

use std::time::Duration;

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::json;
use shturval_util::{digest, units};

use crate::names;
use crate::service::ShturvalServiceConfig;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const DEFAULT_SOAK: Duration = Duration::from_secs(60);

/// What happens after an upgrade.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum RollbackPolicy {
    /// Nothing: the service is ready as soon as it is healthy.
    #[default]
    Off,
    /// It is verified, and taken back if that fails.
    Auto,
}

/// How a service's upgrades are verified.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RolloutSettings {
    /// For how long in all a revision may be unhealthy.
    pub timeout: Duration,
    /// For how long it has to be healthy without a break.
    pub soak: Duration,
    /// Whether the chart's Helm tests have to pass.
    pub runs_tests: bool,
}

impl ShturvalServiceConfig {
    /// None if upgrades are not verified, which those of the operator itself never are. `default` is the policy of a
    /// service without the annotation. A misspelt annotation is an error.
    pub fn rollout_settings(&self, default: RollbackPolicy) -> Result<Option<RolloutSettings>, String> {
        if self.is_operator() || self.policy(names::ROLLBACK, default)? == RollbackPolicy::Off {
            return Ok(None);
        }
        let timeout = self.parse_annotation(names::ROLLOUT_TIMEOUT, DEFAULT_TIMEOUT, |text| {
            let timeout = units::parse_duration(text)?;
            anyhow::ensure!(!timeout.is_zero(), "must be longer than 0");
            Ok(timeout)
        })?;
        let soak = self.parse_annotation(names::ROLLOUT_SOAK, DEFAULT_SOAK, units::parse_duration)?;
        let runs_tests = self.parse_annotation(names::ROLLOUT_TEST, false, |text| Ok(text.parse()?))?;
        Ok(Some(RolloutSettings { timeout, soak, runs_tests }))
    }

    /// The text of the annotation `suspend`, unless that is `false`.
    pub fn suspension(&self) -> Option<&str> {
        self.annotation(names::SUSPEND).filter(|text| *text != "false")
    }

    /// The revision that the annotation `rollback-to` names, whether or not it has acted.
    pub fn rollback_target(&self) -> Result<Option<u32>, String> {
        self.parse_annotation(names::ROLLBACK_TO, None, |text| {
            let revision = text.split('/').next().and_then(|revision| revision.parse().ok());
            revision.map(Some).ok_or_else(|| anyhow::anyhow!("{text:?} is not REVISION/TOKEN, such as 3/incident-12"))
        })
    }

    /// A hash of the annotations that the commands set. Empty if there are none.
    pub fn requests(&self) -> String {
        let keys = [names::RETRY, names::FORCE, names::ROLLBACK_TO, names::SUSPEND];
        let values = keys.into_iter().map(|key| self.annotation(key));
        let values: Vec<_> = values.chain(self.annotation(names::APPROVE).map(Some)).collect();
        if values.iter().all(Option::is_none) { String::new() } else { digest::fingerprint(&json!(values)) }
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    fn parse_annotation<T>(
        &self,
        key: &str,
        default: T,
        parse: impl FnOnce(&str) -> anyhow::Result<T>,
    ) -> Result<T, String> {
        self.annotation(key).map_or(Ok(default), parse).map_err(|error| format!("annotation {key}: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(name: &str, annotations: &[(&str, &str)]) -> ShturvalServiceConfig {
        let mut service = ShturvalServiceConfig::new(name, Default::default());
        service.annotations_mut().extend(annotations.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        service
    }

    #[test]
    fn the_annotation_or_else_the_flag_turns_verification_on() {
        use RollbackPolicy::{Auto, Off};
        let defaults = RolloutSettings { timeout: DEFAULT_TIMEOUT, soak: DEFAULT_SOAK, runs_tests: false };
        for (name, policy, flag, is_on) in [
            ("web", None, Off, false),
            ("web", None, Auto, true),
            ("web", Some("auto"), Off, true),
            ("web", Some("off"), Auto, false),
            (names::OWN_SERVICE, Some("auto"), Auto, false),
        ] {
            let service = annotated(name, &Vec::from_iter(policy.map(|policy| (names::ROLLBACK, policy))));
            assert_eq!(service.rollout_settings(flag), Ok(is_on.then_some(defaults)), "{name} {policy:?} {flag:?}");
        }
    }

    #[test]
    fn a_misspelt_annotation_is_named() {
        for (key, value) in [
            (names::ROLLBACK, "true"),
            (names::ROLLOUT_TIMEOUT, "0"),
            (names::ROLLOUT_TIMEOUT, "300"),
            (names::ROLLOUT_SOAK, "-1s"),
            (names::ROLLOUT_TEST, "yes"),
            (names::ROLLBACK_TO, "last/1"),
        ] {
            let service = annotated("web", &[(key, value)]);
            let error = service.rollout_settings(RollbackPolicy::Auto).and(service.rollback_target()).unwrap_err();
            assert!(error.starts_with(&format!("annotation {key}: ")), "{error}");
        }
    }

    #[test]
    fn any_text_but_false_suspends() {
        for (text, is_suspended) in [("true", true), ("", true), ("incident 12", true), ("false", false)] {
            assert_eq!(annotated("web", &[(names::SUSPEND, text)]).suspension().is_some(), is_suspended, "{text:?}");
        }
    }
}
