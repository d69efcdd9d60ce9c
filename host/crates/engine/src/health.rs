//! Asks the health plugins in turn. The rules themselves are theirs.

use std::sync::Arc;
use std::time::Duration;

use shturval_api::{FailurePolicy, Judged, ObjectRef, Opinion, Verdict, names};
use shturval_policy::action::RECHECK;
use shturval_policy::findings::Attributed;
use shturval_sandbox::{CallError, Plugin, Selection, Subject};
use shturval_util::units::sooner;

/// A plugin that may be skipped is asked about no further objects once it has run out of time on this many. Any other
/// has failed the service with the first.
const MAX_SKIPPED_TIMEOUTS: usize = 3;

/// The first opinion, and whose it is.
#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// None if no plugin has an opinion.
    pub verdict: Option<Verdict>,
    /// The plugin that gave the verdict.
    pub plugin: Option<Arc<str>>,
    /// The soonest that any plugin that was asked wants to be asked again.
    pub recheck: Option<Duration>,
    /// Whether the object is a workload with a Pod that has failed.
    pub has_failing_pod: bool,
    /// The calls that have run out of time, and were skipped.
    pub timeouts: Vec<CallError>,
}

impl Assessment {
    pub(crate) fn attributed(&self) -> Option<Attributed<'_>> {
        self.verdict.as_ref().zip(self.plugin.as_deref())
    }

    /// Returns whether the question is settled.
    fn record(&mut self, plugin: &Plugin, answer: Result<Opinion, CallError>) -> Result<bool, CallError> {
        let timeout = answer.as_ref().err().filter(|error| error.is_timeout).cloned();
        // After a time-out, the caller backs off.
        let skipped = Opinion { verdict: None, recheck: timeout.is_none().then_some(RECHECK) };
        self.timeouts.extend(timeout);
        let opinion = plugin.tolerate(answer)?.unwrap_or(skipped);
        self.recheck = sooner(self.recheck, opinion.recheck);
        self.plugin = opinion.verdict.is_some().then(|| plugin.name.clone());
        self.verdict = opinion.verdict;
        Ok(self.verdict.is_some())
    }
}

/// Judges one object. `object` is JSON: the live object if it `exists`, or else the declared one.
/// `timeouts` are those on the service's other objects: a plugin that loops must not cost its time limit for each.
pub async fn of_object(
    selection: &Selection,
    subject: &Subject<'_>,
    reference: &ObjectRef,
    object: &str,
    exists: bool,
    timeouts: &[CallError],
) -> Result<Assessment, CallError> {
    let mut assessment = Assessment::default();
    if is_exempt(object) {
        return Ok(assessment);
    }
    for plugin in selection.plugins.iter().chain([&selection.defaults.health]).filter(|it| it.judges_objects()) {
        let answer = match reason_to_spare(plugin, timeouts) {
            Some(error) => Err(error),
            None => plugin.check_object(subject, reference, object, exists).await,
        };
        if assessment.record(plugin, answer)? {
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

/// The time-outs in an answer.
pub(crate) fn timeouts(answer: &Result<Assessment, CallError>) -> &[CallError] {
    match answer {
        Ok(assessment) => &assessment.timeouts,
        Err(error) if error.is_timeout => std::slice::from_ref(error),
        Err(_) => &[],
    }
}

fn reason_to_spare(plugin: &Plugin, timeouts: &[CallError]) -> Option<CallError> {
    let limit = if plugin.failure_policy == FailurePolicy::Ignore { MAX_SKIPPED_TIMEOUTS } else { 1 };
    let last = timeouts.iter().filter(|error| *error.plugin == *plugin.name).nth(limit - 1)?;
    let cause = format!("was not asked, because on another object it {}", last.cause);
    Some(CallError { plugin: last.plugin.clone(), cause, is_timeout: false })
}

/// Whether the object's health is to be ignored.
pub(crate) fn is_exempt(object: &str) -> bool {
    let annotated = |object: serde_json::Value| object["metadata"]["annotations"][names::HEALTH] == "ignore";
    object.contains(names::HEALTH) && serde_json::from_str(object).is_ok_and(annotated)
}
