//! What the monitor has found out about a release's objects, and how their verdicts add up.

use std::time::Duration;

use shturval_api::{Blocker, CheckStatus, ObjectRef, Reason, Status, UnhealthyObject, Verdict};
use shturval_util::secrets::Secrets;
use shturval_util::text;

/// Keeps a status small, however many objects are broken.
const MAX_LISTED: usize = 20;
pub(crate) const MAX_LISTED_MESSAGE: usize = 300;

/// What a pass has to say about one condition.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Check {
    /// It was not looked at, and stays as it is.
    #[default]
    Skipped,
    /// It does not apply, and is removed.
    NotApplicable,
    /// It is true, with this reason and message.
    Met(Reason, String),
    /// It is false.
    Unmet(Blocker),
}

impl Check {
    /// When to look again even if nothing changes.
    pub fn retry(&self) -> Option<Duration> {
        if let Self::Unmet(blocker) = self { blocker.retry } else { None }
    }

    fn message_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Met(_, message) | Self::Unmet(Blocker { message, .. }) => Some(message),
            Self::Skipped | Self::NotApplicable => None,
        }
    }
}

/// What the monitor publishes.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Whether the objects are as the release declares them.
    pub sync: Check,
    /// Whether they work.
    pub health: Health,
    /// Whether the release's namespace has its label.
    pub namespace: Check,
}

impl Findings {
    /// Takes the `secrets` out of all its texts.
    pub fn mask(&mut self, secrets: &Secrets) {
        secrets.mask_all(self.sync.message_mut().into_iter().chain(self.health.messages_mut()));
        secrets.mask_names(self.health.unhealthy.iter_mut().map(|object| &mut object.name));
    }
}

/// The health of a whole service.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// For the condition `Healthy`.
    pub check: Check,
    /// The worst verdict that counts. None if there is no telling.
    pub status: Option<Status>,
    /// Whether ill health is only a rollout.
    pub is_rolling_out: bool,
    /// The worst of the objects that are not healthy.
    pub unhealthy: Vec<UnhealthyObject>,
    /// For `status.checks`.
    pub checks: Vec<CheckStatus>,
}

/// A verdict, with the plugin that gave it.
pub type Attributed<'a> = (&'a Verdict, &'a str);

impl Health {
    /// What it says about the service, its objects and its checks.
    pub fn messages_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let objects = self.unhealthy.iter_mut().map(|object| &mut object.message);
        self.check.message_mut().into_iter().chain(objects).chain(self.checks.iter_mut().map(|it| &mut it.message))
    }

    /// Whether it tells of no object, no check and no fault of the service.
    pub fn quotes_nothing(&self) -> bool {
        self.unhealthy.is_empty() && self.checks.is_empty() && self.status.is_none_or(|it| it == Status::Healthy)
    }

    /// For when there is no telling.
    pub fn unknown(blocker: Blocker) -> Self {
        Self { check: Check::Unmet(blocker), ..Self::default() }
    }

    /// A verdict on the `whole` service stands. Without one, the worst among the objects does.
    pub fn sum_up(mut objects: Vec<(&ObjectRef, Attributed)>, whole: Option<Attributed>) -> Self {
        objects.retain(|(_, (verdict, _))| verdict.status != Status::Healthy);
        objects.sort_by_key(|(_, (verdict, _))| std::cmp::Reverse(verdict.status));
        let unhealthy: Vec<_> =
            objects.iter().take(MAX_LISTED).map(|(object, verdict)| listed(object, *verdict)).collect();
        let (status, message) = match (whole, objects.first().zip(unhealthy.first())) {
            (Some((verdict, plugin)), _) => {
                (verdict.status, describe("the service", verdict.status, &verdict.message, plugin))
            }
            (None, Some(((object, (verdict, plugin)), shown))) => {
                let more = match objects.len() - 1 {
                    0 => String::new(),
                    count => format!("; {count} more objects are not healthy"),
                };
                (verdict.status, describe(object, verdict.status, &shown.message, plugin) + &more)
            }
            (None, None) => (Status::Healthy, "all objects are healthy".into()),
        };
        let check = match status.allows_readiness() {
            true => Check::Met(Reason::Healthy, message),
            false => Check::Unmet(Blocker::new(Reason::ErrorServiceNotHealthy, message)),
        };
        Self {
            check,
            status: Some(status),
            is_rolling_out: status == Status::Progressing,
            unhealthy,
            checks: Vec::new(),
        }
    }
}

pub(crate) fn describe(what: impl std::fmt::Display, status: Status, message: &str, plugin: &str) -> String {
    format!("{what} is {status}{}{message} (plugin {plugin})", if message.is_empty() { "" } else { ": " })
}

fn listed(object: &ObjectRef, (verdict, plugin): Attributed) -> UnhealthyObject {
    UnhealthyObject {
        api_version: object.api_version.clone(),
        kind: object.kind.clone(),
        namespace: object.namespace.clone().unwrap_or_default(),
        name: object.name.clone(),
        status: verdict.status.to_string(),
        message: text::one_line(&verdict.message, MAX_LISTED_MESSAGE),
        plugin: plugin.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_verdict_on_the_service_or_else_the_worst_object_decides() {
        use Status::{Degraded, Healthy, Progressing, Suspended};
        let object = ObjectRef::of(&json!({"kind": "Job", "metadata": {"name": "a"}}));
        let verdict = |status: &Status| Verdict { status: *status, message: String::new() };
        for (objects, whole, is_healthy, is_rolling_out, message) in [
            (&[Healthy][..], None, true, false, "all objects are healthy"),
            (&[Suspended], None, true, false, "Job a is Suspended (plugin p)"),
            (&[Progressing, Healthy], None, false, true, "Job a is Progressing (plugin p)"),
            (
                &[Progressing, Degraded],
                None,
                false,
                false,
                "Job a is Degraded (plugin p); 1 more objects are not healthy",
            ),
            (&[Degraded], Some(Healthy), true, false, "the service is Healthy (plugin p)"),
            (&[Healthy], Some(Degraded), false, false, "the service is Degraded (plugin p)"),
        ] {
            let (verdicts, whole): (Vec<_>, _) = (objects.iter().map(verdict).collect(), whole.as_ref().map(verdict));
            let health = Health::sum_up(
                verdicts.iter().map(|it| (&object, (it, "p"))).collect(),
                whole.as_ref().map(|it| (it, "p")),
            );
            let expected = match is_healthy {
                true => Check::Met(Reason::Healthy, message.into()),
                false => Check::Unmet(Blocker::new(Reason::ErrorServiceNotHealthy, message)),
            };
            assert_eq!((health.check, health.is_rolling_out), (expected, is_rolling_out));
            assert_eq!(health.unhealthy.len(), objects.iter().filter(|status| **status != Healthy).count());
        }
    }
}
