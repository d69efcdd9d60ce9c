//! From the answers about a release's objects, and the results of its checks, to the health of the service.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shturval_api::{Blocker, Interface, ObjectRef, Reason, ServiceStatus};
use shturval_policy::checks::Line;
use shturval_policy::findings::Health;
use shturval_policy::unjudged::is_custom;
use shturval_util::units::sooner;
use tokio::sync::Notify;

use super::answers::{Answer, Round};
use super::checks::Checks;
use super::pods::PodReport;
use super::removed::LastSeen;
use super::shared::Shared;
use super::view::{Observed, View};
use crate::health::{self, Assessment};
use crate::tolerance::{Remarks, Tolerance};

/// How long the stored verdict stands after a restart, while the plugins that gave it are loaded again.
const RESUME_TIME: Duration = Duration::from_secs(30);

/// What has been concluded about the objects of one revision.
pub(super) struct Verdicts {
    first_view: u64,
    created: Instant,
    /// Notified when something that a plugin has read changes, or a check's verdict.
    wake: Arc<Notify>,
    /// In the order of the view's objects.
    objects: Vec<ObjectState>,
    service: (Option<Answer>, Tolerance),
    checks: Checks,
    /// What the operator had concluded before its restart, until it has come to a verdict again.
    stored: Option<Box<ServiceStatus>>,
}

struct ObjectState {
    answer: Option<Answer>,
    tolerance: Tolerance,
    /// Only while it is an unhealthy workload.
    pods: Option<Box<PodReport>>,
    last_seen: LastSeen,
}

/// What one round makes of the objects.
#[derive(Default)]
struct Outcome {
    health: Health,
    /// One for each plugin that is observed or has a `for`.
    lines: Vec<Line>,
    unjudged: Vec<Arc<ObjectRef>>,
    recheck: Option<Duration>,
}

fn cannot_tell(message: impl std::fmt::Display) -> Health {
    Health::unknown(Blocker::new(Reason::ErrorCheckServiceHealth, message))
}

impl Verdicts {
    pub fn new(view: &View, wake: Arc<Notify>) -> Self {
        let state = |object| ObjectState {
            answer: None,
            tolerance: Tolerance::default(),
            pods: None,
            last_seen: LastSeen::recall(view, object),
        };
        let stored = view.stored_status().filter(|_| view.first == 1);
        Self {
            first_view: view.first,
            created: Instant::now(),
            objects: view.objects.iter().map(state).collect(),
            service: Default::default(),
            checks: Checks::new(view, wake.clone(), stored),
            stored: stored.cloned().map(Box::new),
            wake,
        }
    }

    pub fn are_about(&self, view: &View) -> bool {
        self.first_view == view.first
    }

    /// None if the last verdict is to stand a little longer. Also returns when to judge again even if nothing changes.
    pub async fn judge(&mut self, shared: &Shared<'_>, view: &View) -> (Option<Health>, Option<Duration>) {
        let selection = &view.assignment.selection;
        self.stored.take_if(|_| !view.is_untouched);
        let resume_time = RESUME_TIME.checked_sub(self.created.elapsed());
        if selection.is_resuming && self.stored.is_some() && resume_time.is_some() {
            return (None, resume_time);
        }
        let Outcome { health, mut lines, unjudged, recheck } = match (selection.require(Interface::Health), doubt(view))
        {
            (Err(gap), _) => Outcome { health: Health::unknown(gap), ..Outcome::default() },
            (_, Some(cause)) => Outcome { health: cannot_tell(cause), ..Outcome::default() },
            _ => self.judge_objects(shared, view).await,
        };
        lines.extend(health::unloaded(selection));
        let replan = self.checks.update(shared, view, &health, self.stored.as_deref()).await;
        let unjudged = unjudged.iter().map(Arc::as_ref).filter(|object| !self.checks.cover(object));
        let unjudged: Vec<_> = unjudged.collect();
        match self.checks.add_to(health, lines, self.stored.as_deref()) {
            Ok(health) => {
                self.stored = None;
                let health = health.with_unjudged(view.assignment.snapshot.service.name(), unjudged);
                (Some(health), sooner(recheck, replan))
            }
            Err(wait) => (None, sooner(Some(wait), recheck)),
        }
    }

    async fn judge_objects(&mut self, shared: &Shared<'_>, view: &View) -> Outcome {
        let selection = &view.assignment.selection;
        let (mut round, mut remarks) = (Round::new(shared, view, &self.wake), Remarks::new(self.stored.as_deref()));
        let (mut assessments, mut failure) = (Vec::new(), None);
        for (object, ObjectState { answer, tolerance, pods, last_seen }) in view.objects.iter().zip(&mut self.objects) {
            let mut assessment = round.judge_object(object, answer).await.unwrap_or_else(|error| {
                failure.get_or_insert(format!("{}: {error}", object.reference));
                Assessment::of_failure(error)
            });
            remarks.weigh(&object.reference, &mut assessment, tolerance);
            let is_default = assessment.plugin.as_ref() == Some(&selection.defaults.health.name);
            if let Some(verdict) = assessment.verdict.as_mut().filter(|_| is_default) {
                last_seen.review(object, verdict);
            }
            round.recheck =
                sooner(round.recheck, PodReport::explain(pods, shared, view, object, &mut assessment).await);
            assessments.push(assessment);
        }
        let mut whole = match failure {
            Some(failure) => Err(failure),
            None => round.judge_service(&assessments, &mut self.service.0).await.map_err(|error| error.to_string()),
        };
        if let Ok(whole) = &mut whole {
            remarks.weigh(&"the service", whole, &mut self.service.1);
        }

        let objects: Vec<_> = view.objects.iter().zip(&assessments).collect();
        let is_unjudged = |(object, assessment): &&(&Observed, &Assessment)| {
            assessment.verdict.is_none()
                && is_custom(&object.reference)
                && !health::is_exempt(object.text(&view.release))
        };
        let has_whole_verdict = whole.as_ref().is_ok_and(|whole| whole.verdict.is_some());
        let unjudged = objects.iter().filter(|it| !has_whole_verdict && is_unjudged(it));
        Outcome {
            unjudged: unjudged.map(|(object, _)| object.reference.clone()).collect(),
            health: sum_up(objects, round.loss.map_or(whole, Err)),
            recheck: sooner(round.recheck, remarks.recheck),
            lines: remarks.lines(selection),
        }
    }
}

/// `whole` is the assessment of the service, or why there is no telling.
fn sum_up(mut objects: Vec<(&Observed, &Assessment)>, whole: Result<Assessment, String>) -> Health {
    objects.sort_by_key(|(_, assessment)| !assessment.has_failing_pod);
    let has_failing_pod = objects.iter().any(|(_, assessment)| assessment.has_failing_pod);
    let objects = objects.into_iter().filter_map(|(object, it)| Some((&*object.reference, it.attributed()?))).collect();
    match whole {
        Ok(whole) => {
            let mut health = Health::sum_up(objects, whole.attributed());
            // A workload waits for a crashing Pod until its deadline, if it has one. That is no progress.
            health.is_rolling_out &= !has_failing_pod || whole.verdict.is_some();
            health
        }
        Err(cause) => Health { unhealthy: Health::sum_up(objects, None).unhealthy, ..cannot_tell(cause) },
    }
}

/// Why the view may not be the truth. An object whose health is ignored needs no watch.
fn doubt(view: &View) -> Option<String> {
    let doubt = |object: &Observed| match &object.failure {
        Some(cause) => Some(format!("cannot read {}: {cause}", object.reference)),
        None => object.interest.as_ref()?.watch_loss().filter(|_| !health::is_exempt(object.text(&view.release))),
    };
    view.loss.clone().or_else(|| view.objects.iter().find_map(doubt))
}
