//! Judges the watched objects. A plugin is asked about an object again only when something has changed.

use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;
use serde_json::json;
use shturval_api::{Blocker, Interface, Judged, Reason, Status, Verdict};
use shturval_cluster::Reads;
use shturval_policy::action::RECHECK;
use shturval_policy::findings::Health;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::CallError;
use shturval_util::digest;

use super::round::Round;
use super::watched::{CachedAnswer, Watched, WatchedObject};
use crate::health::{self, Assessment};
use crate::pass::Pass;

impl Round<'_> {
    pub async fn judge(&mut self, watched: &mut Watched) -> Health {
        let Pass { snapshot: Snapshot { service, .. }, selection, .. } = self.pass;
        if let Err(gap) = selection.require(Interface::Health) {
            return Health::unknown(gap);
        }
        let cannot_tell = |message| Blocker::new(Reason::ErrorCheckServiceHealth, message);
        let terms =
            digest::fingerprint(&json!([selection.id, service.generation(), service.labels(), service.annotations()]));
        let (mut assessments, mut failure) = (Vec::new(), None);
        for tracked in &mut watched.objects {
            if let Some(cause) = &tracked.failure {
                return Health::unknown(cannot_tell(format!("cannot read {}: {cause}", tracked.reference)));
            }
            let assessment = self.judge_object(&watched.release, tracked, &terms).await.unwrap_or_else(|error| {
                failure.get_or_insert(format!("{}: {error}", tracked.reference));
                let verdict = Verdict { status: Status::Unknown, message: error.cause };
                Assessment { verdict: Some(verdict), plugin: Some(error.plugin.into()), recheck: None }
            });
            assessments.push(assessment);
        }
        let whole = match failure {
            Some(failure) => Err(failure),
            None => self.judge_service(watched, &assessments, &terms).await.map_err(|error| error.to_string()),
        };
        let objects = watched.objects.iter().zip(&assessments);
        let objects =
            objects.filter_map(|(tracked, assessment)| Some((&tracked.reference, assessment.attributed()?))).collect();
        match whole {
            Ok(whole) => Health::sum_up(objects, whole.attributed()),
            Err(failure) => {
                Health { unhealthy: Health::sum_up(objects, None).unhealthy, ..Health::unknown(cannot_tell(failure)) }
            }
        }
    }

    /// `terms` is a hash of what the plugins are told besides the object.
    async fn judge_object(
        &mut self,
        release: &Release,
        tracked: &mut WatchedObject,
        terms: &str,
    ) -> Result<Assessment, CallError> {
        let (pass, question) = (self.pass, format!("{} {}", &terms[..12], tracked.version()));
        let (reference, exists) = (&tracked.reference, tracked.live.is_some());
        let object = tracked.live.as_ref().map_or(tracked.declared(release), |live| &live.json);
        let ask = |reads| async move {
            let subject = pass.subject(&reads, pass.stored_chart(release));
            health::of_object(&pass.selection, &subject, reference, object, exists).await
        };
        self.cached(&mut tracked.health, question, ask).await
    }

    async fn judge_service(
        &mut self,
        watched: &mut Watched,
        assessments: &[Assessment],
        terms: &str,
    ) -> Result<Assessment, CallError> {
        let (pass, release) = (self.pass, &watched.release);
        if !pass.selection.plugins.iter().any(|plugin| plugin.judges_services()) {
            return Ok(Assessment::default());
        }
        let pairs = || watched.objects.iter().zip(assessments);
        let versions: Vec<_> = pairs().map(|(tracked, assessment)| (tracked.version(), &assessment.verdict)).collect();
        let question = digest::fingerprint(&json!([terms, versions]));
        let objects: Vec<_> = pairs()
            .map(|(tracked, assessment)| Judged {
                reference: tracked.reference.clone(),
                object: tracked.live.as_ref().map(|live| &*live.json),
                verdict: assessment.verdict.clone(),
            })
            .collect();
        let ask = |reads| async move {
            health::of_service(&pass.selection, &pass.subject(&reads, pass.stored_chart(release)), &objects).await
        };
        self.cached(&mut watched.service_health, question, ask).await
    }

    async fn cached<F: Future<Output = Result<Assessment, CallError>>>(
        &mut self,
        cache: &mut Option<CachedAnswer>,
        question: String,
        ask: impl FnOnce(Arc<Reads>) -> F,
    ) -> Result<Assessment, CallError> {
        let holds = |it: &CachedAnswer| {
            it.question == question && it.expires.is_none_or(|when| when > Instant::now()) && !it.reads.are_stale()
        };
        let cached = match cache.take() {
            Some(cached) if holds(&cached) => cached,
            // It keeps its watches running until the new answer has taken them over.
            _outdated => {
                let reads = Arc::new(self.followed_reads());
                let answer = ask(reads.clone()).await;
                let delay = answer.as_ref().map_or(Some(RECHECK), |assessment| assessment.recheck);
                CachedAnswer { question, answer, expires: delay.map(|delay| Instant::now() + delay), reads }
            }
        };
        self.recheck_in(cached.expires.map(|when| when.saturating_duration_since(Instant::now())));
        cache.insert(cached).answer.clone()
    }
}
