//! The verdicts on a live release's objects.

use serde_json::Value;
use shturval_api::{Judged, Status, Verdict};
use shturval_engine::health::{self, Assessment};
use shturval_engine::tolerance::{Remarks, Tolerance};
use shturval_policy::unjudged::is_custom;
use shturval_sandbox::{Selection, Subject};
use shturval_util::json;

use super::checks::Outcome;
use super::live::{LiveService, Object};
use super::report::Report;
use crate::cli::recipes;

/// Adds the verdicts on the objects and on the service as a whole, and the kinds that nobody judges.
pub async fn judge(live: &LiveService, selection: &Selection, checks: &[Outcome], report: &mut Report) {
    let outside = live.outside();
    let subject = Subject { service: &live.service, outside: outside.clone() };
    let (mut remarks, mut timeouts, mut assessments) = (Remarks::new(live.stored()), Vec::new(), Vec::new());
    for object @ Object { reference, text, exists } in &live.objects {
        let answer = health::of_object(selection, &subject, reference, text, *exists, &timeouts).await;
        timeouts.extend(health::timeouts(&answer).iter().cloned());
        let mut assessment = answer.unwrap_or_else(Assessment::of_failure);
        remarks.weigh(reference, &mut assessment, &mut Tolerance::default());
        if assessment.plugin.as_ref() == Some(&selection.defaults.health.name) {
            assessment.verdict = stored_detail(live, object, assessment.verdict.as_ref()).or(assessment.verdict);
        }
        assessments.push(assessment);
    }
    let judged = live.objects.iter().zip(&assessments).map(|(object, assessment)| Judged {
        reference: object.reference.clone(),
        object: object.exists.then_some(&object.text),
        verdict: assessment.verdict.clone(),
    });
    let whole = health::of_service(selection, &subject, &judged.collect::<Vec<_>>()).await;
    let mut whole = whole.unwrap_or_else(Assessment::of_failure);
    remarks.weigh(&"the service", &mut whole, &mut Tolerance::default());

    for (object @ Object { reference, text, .. }, assessment) in live.objects.iter().zip(&assessments) {
        report.add_object(reference, assessment, whole.verdict.is_none());
        let enforced = checks.iter().filter(|outcome| outcome.plugin.is_enforced);
        let is_judged = assessment.verdict.is_some() || whole.verdict.is_some() || health::is_exempt(text);
        if !is_judged && is_custom(reference) && !health::covers(enforced.filter_map(|it| it.check.as_ref()), reference)
        {
            report.add_unjudged(reference, recipe(object));
        }
    }
    report.add_whole(&whole);
    remarks.lines(selection).into_iter().for_each(|line| report.add_check(line, None));
    if outside.take_uses().network {
        report.notes.push("a plugin has asked a server from this machine, which the operator may see otherwise".into());
    }
}

/// What only the operator knows: which Pod is to blame, and that a Job had failed before it was removed.
fn stored_detail(
    live: &LiveService,
    Object { reference, exists, .. }: &Object,
    own: Option<&Verdict>,
) -> Option<Verdict> {
    let listed = live.service.status.as_ref()?.unhealthy_objects.iter().find(|it| it.is_about(reference))?;
    let (status, own): (Status, _) = (serde_json::from_value(listed.status.as_str().into()).ok()?, own?);
    let adds_a_pod = status == own.status && listed.message.starts_with(&own.message);
    let is_removed_failure = !exists && (own.status, status) == (Status::Healthy, Status::Degraded);
    (adds_a_pod || is_removed_failure).then(|| Verdict { status, message: listed.message.clone() })
}

fn recipe(Object { reference, text, .. }: &Object) -> Option<&'static str> {
    let object: Value = serde_json::from_str(text).unwrap_or_default();
    let has_ready = json::items(&object["status"]["conditions"]).iter().any(|it| it["type"] == "Ready");
    recipes::for_kind(reference).or(has_ready.then_some(recipes::READY_CONDITION))
}
