//! Asks the health plugins in turn. The rules themselves are theirs.

use std::sync::Arc;
use std::time::Duration;

use shturval_api::{Judged, ObjectRef, Opinion, Verdict, names};
use shturval_policy::action::RECHECK;
use shturval_policy::findings::Attributed;
use shturval_sandbox::{CallError, Plugin, Selection, Subject};
use shturval_util::units::sooner;

/// The first opinion, and whose it is.
#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// None if no plugin has an opinion.
    pub verdict: Option<Verdict>,
    /// The plugin that gave the verdict.
    pub plugin: Option<Arc<str>>,
    /// The soonest that any plugin that was asked wants to be asked again.
    pub recheck: Option<Duration>,
}

impl Assessment {
    pub(crate) fn attributed(&self) -> Option<Attributed<'_>> {
        self.verdict.as_ref().zip(self.plugin.as_deref())
    }

    /// Returns whether the question is settled.
    fn record(&mut self, plugin: &Plugin, answer: Result<Opinion, CallError>) -> Result<bool, CallError> {
        let opinion = plugin.tolerate(answer)?.unwrap_or(Opinion { verdict: None, recheck: Some(RECHECK) });
        self.recheck = sooner(self.recheck, opinion.recheck);
        self.plugin = opinion.verdict.is_some().then(|| plugin.name.clone());
        self.verdict = opinion.verdict;
        Ok(self.verdict.is_some())
    }
}

/// Judges one object. `object` is JSON: the live object if it `exists`, or else the declared one.
pub async fn of_object(
    selection: &Selection,
    subject: &Subject<'_>,
    reference: &ObjectRef,
    object: &str,
    exists: bool,
) -> Result<Assessment, CallError> {
    let mut assessment = Assessment::default();
    if is_exempt(object) {
        return Ok(assessment);
    }
    for plugin in selection.plugins.iter().chain([&selection.defaults.health]) {
        if plugin.judges_objects()
            && assessment.record(plugin, plugin.check_object(subject, reference, object, exists).await)?
        {
            break;
        }
    }
    Ok(assessment)
}

/// Judges the service as a whole. Without a verdict here, the worst among the objects stands.
pub async fn of_service(
    selection: &Selection,
    subject: &Subject<'_>,
    objects: &[Judged<'_>],
) -> Result<Assessment, CallError> {
    let mut assessment = Assessment::default();
    for plugin in &selection.plugins {
        if plugin.judges_services() && assessment.record(plugin, plugin.check_service(subject, objects).await)? {
            break;
        }
    }
    Ok(assessment)
}

fn is_exempt(object: &str) -> bool {
    let annotated = |object: serde_json::Value| object["metadata"]["annotations"][names::HEALTH] == "ignore";
    object.contains(names::HEALTH) && serde_json::from_str(object).is_ok_and(annotated)
}
