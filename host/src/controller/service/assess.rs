//! The `Healthy` condition. A plugin is asked about an object again only when something has changed.

use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;
use serde_json::json;
use shturval_api::condition::HEALTHY;
use shturval_api::{Blocker, Interface, Judged, ObjectRef, Reason, Status, UnhealthyObject, Verdict};
use shturval_cluster::Reads;
use shturval_engine::Situation;
use shturval_engine::health::{self, Assessment};
use shturval_sandbox::{CallError, Subject};
use shturval_util::{digest, text};

use super::ServiceActor;
use super::watched::Watched;

const MAX_LISTED: usize = 20;
const MAX_LISTED_MESSAGE: usize = 300;

/// An answer, with everything that can outdate it.
pub struct Remembered {
    question: String,
    answer: Result<Assessment, CallError>,
    expires: Option<Instant>,
    reads: Arc<Reads>,
}

impl ServiceActor {
    async fn ask<'a, F: Future<Output = Result<Assessment, CallError>>>(
        &mut self,
        memory: &mut Option<Remembered>,
        question: String,
        subject: impl FnOnce(&Arc<Reads>) -> Subject<'a>,
        ask: impl FnOnce(Subject<'a>) -> F,
    ) -> Result<Assessment, CallError> {
        let holds = |it: &Remembered| {
            it.question == question && it.expires.is_none_or(|when| when > Instant::now()) && !it.reads.are_stale()
        };
        let remembered = match memory.take() {
            Some(remembered) if holds(&remembered) => remembered,
            // It keeps its watches running until the new answer has taken them over.
            _outdated => {
                let reads = Arc::new(Reads::followed(&self.context.queries, &self.wake));
                let answer = ask(subject(&reads)).await;
                let delay = answer.as_ref().map_or(Some(health::RETRY), |assessment| assessment.recheck);
                Remembered { question, answer, expires: delay.map(|delay| Instant::now() + delay), reads }
            }
        };
        self.retry_in(remembered.expires.map(|when| when.saturating_duration_since(Instant::now())));
        memory.insert(remembered).answer.clone()
    }

    pub(super) async fn assess(&mut self, situation: &Situation, watched: &mut Watched) {
        (self.is_rolling_out, self.status.unhealthy_objects) = (false, Vec::new());
        let outcome = match situation.selection.require(Interface::Health) {
            Ok(()) => self.judge(situation, watched).await,
            Err(gap) => Err(gap),
        };
        self.note(
            situation,
            HEALTHY,
            outcome.as_deref().map(|message| (Reason::Healthy, message)).map_err(Clone::clone),
        );
    }

    async fn judge(&mut self, situation: &Situation, watched: &mut Watched) -> Result<String, Blocker> {
        let (Situation { service, selection, .. }, release) = (situation, &watched.release);
        let terms =
            digest::fingerprint(&json!([selection.id, service.generation(), service.labels(), service.annotations()]));
        let subject = |reads: &Arc<Reads>| situation.subject(reads, situation.stored_chart(release));
        let (mut assessments, mut failure) = (Vec::new(), None);
        for tracked in &mut watched.objects {
            if let Some(cause) = &tracked.failure {
                return Err(Blocker::new(
                    Reason::ErrorCheckServiceHealth,
                    format!("cannot read {}: {cause}", tracked.reference),
                ));
            }
            let (question, exists) = (format!("{} {}", &terms[..12], tracked.version()), tracked.live.is_some());
            let (reference, object) =
                (&tracked.reference, tracked.live.as_ref().map_or(tracked.declared(release), |live| &live.json));
            let ask = async |subject| health::of_object(selection, &subject, reference, object, exists).await;
            let assessment = self.ask(&mut tracked.health, question, subject, ask).await.unwrap_or_else(|error| {
                failure.get_or_insert(format!("{reference}: {error}"));
                Assessment {
                    verdict: Some(Verdict { status: Status::Unknown, message: error.cause }),
                    plugin: Some(error.plugin.into()),
                    recheck: None,
                }
            });
            assessments.push(assessment);
        }
        let mut unwell: Vec<_> = watched
            .objects
            .iter()
            .zip(&assessments)
            .filter_map(|(it, assessment)| unhealthy(&it.reference, assessment))
            .collect();
        unwell.sort_by_key(|(status, _)| std::cmp::Reverse(*status));
        self.status.unhealthy_objects = unwell.iter().take(MAX_LISTED).map(|(_, object)| object.clone()).collect();
        failure.map_or(Ok(()), |message| Err(Blocker::new(Reason::ErrorCheckServiceHealth, message)))?;

        let mut whole = Assessment::default();
        if selection.plugins.iter().any(|plugin| plugin.judges_services()) {
            let pairs = || watched.objects.iter().zip(&assessments);
            let objects: Vec<_> = pairs()
                .map(|(it, assessment)| Judged {
                    reference: it.reference.clone(),
                    object: it.live.as_ref().map(|live| &*live.json),
                    verdict: assessment.verdict.clone(),
                })
                .collect();
            let question = digest::fingerprint(&json!([
                terms,
                pairs().map(|(it, assessment)| (it.version(), &assessment.verdict)).collect::<Vec<_>>()
            ]));
            let ask = async |subject| health::of_service(selection, &subject, &objects).await;
            whole = self
                .ask(&mut watched.service_health, question, subject, ask)
                .await
                .map_err(Reason::ErrorCheckServiceHealth.because())?;
        }
        let (status, message) = match (whole.verdict.zip(whole.plugin), unwell.first()) {
            (Some((Verdict { status, message }, plugin)), _) => {
                (status, describe("the service", &status.to_string(), &message, &plugin))
            }
            (None, Some((status, worst))) => {
                let name = ObjectRef {
                    api_version: String::new(),
                    kind: worst.kind.clone(),
                    namespace: Some(worst.namespace.clone()).filter(|it| !it.is_empty()),
                    name: worst.name.clone(),
                };
                let more = if unwell.len() > 1 {
                    format!("; {} more objects are not healthy", unwell.len() - 1)
                } else {
                    String::new()
                };
                (*status, describe(&name.to_string(), &worst.status, &worst.message, &worst.plugin) + &more)
            }
            (None, None) => (Status::Healthy, "all objects are healthy".into()),
        };
        self.is_rolling_out = status == Status::Progressing;
        if status.allows_readiness() { Ok(message) } else { Err(Blocker::new(Reason::ErrorServiceNotHealthy, message)) }
    }
}

fn describe(what: &str, status: &str, message: &str, plugin: &str) -> String {
    format!("{what} is {status}{}{message} (plugin {plugin})", if message.is_empty() { "" } else { ": " })
}

fn unhealthy(reference: &ObjectRef, assessment: &Assessment) -> Option<(Status, UnhealthyObject)> {
    let verdict = assessment.verdict.as_ref().filter(|verdict| verdict.status != Status::Healthy)?;
    let ObjectRef { api_version, kind, namespace, name } = reference.clone();
    let (status, message) = (verdict.status.to_string(), text::one_line(&verdict.message, MAX_LISTED_MESSAGE));
    let plugin = assessment.plugin.as_deref().unwrap_or_default().into();
    Some((
        verdict.status,
        UnhealthyObject { api_version, kind, namespace: namespace.unwrap_or_default(), name, status, message, plugin },
    ))
}
