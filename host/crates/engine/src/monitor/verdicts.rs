//! The verdicts on a release's objects. A plugin is asked about an object again only when something has changed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use serde_json::json;
use shturval_api::{Blocker, Interface, Judged, Reason, Status, Verdict};
use shturval_cluster::Reads;
use shturval_policy::action::RECHECK;
use shturval_policy::findings::Health;
use shturval_sandbox::{CallError, Subject};
use shturval_util::digest;
use shturval_util::units::sooner;
use tokio::sync::Notify;

use super::pods::PodReport;
use super::removed::LastSeen;
use super::shared::Shared;
use super::view::{Observed, View};
use crate::health::{self, Assessment};
use crate::outside::ChartSource;

/// Each time-out costs a core for its whole length, so the delay before the next try doubles up to this.
const LONGEST_AFTER_TIMEOUT: Duration = Duration::from_secs(2 * 60);

/// What has been concluded about the objects of one revision.
pub(super) struct Verdicts {
    first_view: u64,
    /// Notified when something that a plugin has read changes.
    wake: Arc<Notify>,
    /// In the order of the view's objects.
    objects: Vec<ObjectState>,
    service: Option<Answer>,
}

struct ObjectState {
    answer: Option<Answer>,
    /// Only while it is an unhealthy workload.
    pods: Option<Box<PodReport>>,
    last_seen: LastSeen,
}

/// The answer of the health plugins, with everything that can outdate it.
struct Answer {
    question: String,
    result: Result<Assessment, CallError>,
    expires: Option<Instant>,
    reads: Arc<Reads>,
    /// How often in a row this question has run into a time limit.
    timeouts: u32,
}

/// One look at all objects.
struct Round<'a> {
    shared: &'a Shared<'a>,
    view: &'a View,
    wake: &'a Arc<Notify>,
    /// A hash of what the plugins are told besides the object.
    terms: String,
    /// The time-outs among the answers so far.
    timeouts: Vec<CallError>,
    /// Why an answer could change unnoticed.
    loss: Option<String>,
    /// When to look again even if nothing changes.
    recheck: Option<Duration>,
}

fn cannot_tell(message: impl std::fmt::Display) -> Health {
    Health::unknown(Blocker::new(Reason::ErrorCheckServiceHealth, message))
}

impl Verdicts {
    pub fn new(view: &View, wake: Arc<Notify>) -> Self {
        let state = |object| ObjectState { answer: None, pods: None, last_seen: LastSeen::recall(view, object) };
        let objects = view.objects.iter().map(state).collect();
        Self { first_view: view.first, wake, objects, service: None }
    }

    pub fn are_about(&self, view: &View) -> bool {
        self.first_view == view.first
    }

    /// Also returns when to judge again even if nothing changes.
    pub async fn judge(&mut self, shared: &Shared<'_>, view: &View) -> (Health, Option<Duration>) {
        let (service, selection) = (&view.assignment.snapshot.service, &view.assignment.selection);
        if let Err(gap) = selection.require(Interface::Health) {
            return (Health::unknown(gap), None);
        }
        if let Some(cause) = why_unknown(view) {
            return (cannot_tell(cause), None);
        }
        let terms =
            digest::fingerprint(&json!([selection.id, service.generation(), service.labels(), service.annotations()]));
        let mut round =
            Round { shared, view, wake: &self.wake, terms, timeouts: Vec::new(), loss: None, recheck: None };

        let (mut assessments, mut failure) = (Vec::new(), None);
        for (object, ObjectState { answer, pods, last_seen }) in view.objects.iter().zip(&mut self.objects) {
            let mut assessment = round.judge_object(object, answer).await.unwrap_or_else(|error| {
                failure.get_or_insert(format!("{}: {error}", object.reference));
                let verdict = Verdict { status: Status::Unknown, message: error.cause };
                Assessment { verdict: Some(verdict), plugin: Some(error.plugin.into()), ..Assessment::default() }
            });
            let is_default = assessment.plugin.as_ref() == Some(&selection.defaults.health.name);
            if let Some(verdict) = assessment.verdict.as_mut().filter(|_| is_default) {
                last_seen.review(object, verdict);
            }
            round.recheck =
                sooner(round.recheck, PodReport::explain(pods, shared, view, object, &mut assessment).await);
            assessments.push(assessment);
        }
        let whole = match failure {
            Some(failure) => Err(failure),
            None => round.judge_service(&assessments, &mut self.service).await.map_err(|error| error.to_string()),
        };

        let mut objects: Vec<_> = view.objects.iter().zip(&assessments).collect();
        objects.sort_by_key(|(_, assessment)| !assessment.has_failing_pod);
        let has_failing_pod = objects.iter().any(|(_, assessment)| assessment.has_failing_pod);
        let objects =
            objects.into_iter().filter_map(|(object, it)| Some((&*object.reference, it.attributed()?))).collect();
        let health = match (round.loss, whole) {
            (None, Ok(whole)) => {
                let mut health = Health::sum_up(objects, whole.attributed());
                // A workload waits for a crashing Pod until its deadline, if it has one. That is no progress.
                health.is_rolling_out &= !has_failing_pod || whole.verdict.is_some();
                health
            }
            (Some(cause), _) | (_, Err(cause)) => {
                Health { unhealthy: Health::sum_up(objects, None).unhealthy, ..cannot_tell(cause) }
            }
        };
        (health, round.recheck)
    }
}

/// Why the view may not be the truth. An object whose health is ignored needs no watch.
fn why_unknown(view: &View) -> Option<String> {
    let doubt = |object: &Observed| match &object.failure {
        Some(cause) => Some(format!("cannot read {}: {cause}", object.reference)),
        None => object.interest.as_ref()?.watch_loss().filter(|_| !health::is_exempt(text_of(object, view))),
    };
    view.loss.clone().or_else(|| view.objects.iter().find_map(doubt))
}

/// The live object, or else the declared one.
fn text_of<'a>(object: &'a Observed, view: &'a View) -> &'a str {
    object.live.as_ref().map_or(object.declared(&view.release), |live| &live.json)
}

impl<'a> Round<'a> {
    async fn judge_object(&mut self, object: &Observed, cache: &mut Option<Answer>) -> Result<Assessment, CallError> {
        let (view, exists) = (self.view, object.live.is_some());
        // Helm may have removed it on purpose.
        if view.is_changing && !exists {
            return Ok(Assessment::default());
        }
        let question = format!("{} {}", &self.terms[..12], object.version());
        let ask = |subject: Subject<'a>, timeouts: Vec<CallError>| async move {
            let (selection, text) = (&view.assignment.selection, text_of(object, view));
            health::of_object(selection, &subject, &object.reference, text, exists, &timeouts).await
        };
        self.cached(cache, question, ask).await
    }

    async fn judge_service(
        &mut self,
        assessments: &[Assessment],
        cache: &mut Option<Answer>,
    ) -> Result<Assessment, CallError> {
        let selection = &self.view.assignment.selection;
        if !selection.plugins.iter().any(|plugin| plugin.judges_services()) {
            return Ok(Assessment::default());
        }
        let pairs = || self.view.objects.iter().zip(assessments);
        let versions: Vec<_> = pairs().map(|(object, assessment)| (object.version(), &assessment.verdict)).collect();
        let question = digest::fingerprint(&json!([self.terms, versions]));
        let objects: Vec<_> = pairs()
            .map(|(object, assessment)| Judged {
                reference: (*object.reference).clone(),
                object: object.live.as_ref().map(|live| &*live.json),
                verdict: assessment.verdict.clone(),
            })
            .collect();
        let ask = |subject: Subject<'a>, _| async move { health::of_service(selection, &subject, &objects).await };
        self.cached(cache, question, ask).await
    }

    async fn cached<F: Future<Output = Result<Assessment, CallError>>>(
        &mut self,
        cache: &mut Option<Answer>,
        question: String,
        ask: impl FnOnce(Subject<'a>, Vec<CallError>) -> F,
    ) -> Result<Assessment, CallError> {
        let holds = |it: &Answer| {
            it.question == question && it.expires.is_none_or(|when| when > Instant::now()) && !it.reads.are_stale()
        };
        let answer = match cache.take() {
            Some(answer) if holds(&answer) => answer,
            // It keeps its watches running until the new answer has taken them over.
            outdated => {
                let (Shared { engine, watches, .. }, snapshot) = (self.shared, &self.view.assignment.snapshot);
                let reads = Arc::new(Reads::followed(&watches.queries, self.wake));
                let chart = ChartSource::stored(&snapshot.release, &self.view.release);
                let result = ask(engine.subject(&snapshot.service, &reads, chart), self.timeouts.clone()).await;
                let before = outdated.as_ref().filter(|old| old.question == question).map_or(0, |old| old.timeouts);
                Answer::new(question, result, reads, before)
            }
        };
        self.timeouts.extend(health::timeouts(&answer.result).iter().cloned());
        self.loss = self.loss.take().or(answer.reads.watch_loss());
        self.recheck = sooner(self.recheck, answer.expires.map(|when| when.saturating_duration_since(Instant::now())));
        cache.insert(answer).result.clone()
    }
}

impl Answer {
    fn new(question: String, result: Result<Assessment, CallError>, reads: Arc<Reads>, timeouts_before: u32) -> Self {
        let timeouts = if health::timeouts(&result).is_empty() { 0 } else { timeouts_before.saturating_add(1) };
        let backoff = |doublings| RECHECK.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_AFTER_TIMEOUT);
        let backoff = timeouts.checked_sub(1).map(backoff);
        let delay = match &result {
            Ok(assessment) => sooner(backoff, assessment.recheck),
            Err(_) => backoff.or(Some(RECHECK)),
        };
        Self { question, result, expires: delay.map(|delay| Instant::now() + delay), reads, timeouts }
    }
}
