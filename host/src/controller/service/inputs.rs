//! Follows which patches and plugins a service has, and keeps the record of them on its release.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use shturval_api::{Blocker, Mode, Reason, names};
use shturval_engine::provenance::{self, Input, Missing};
use shturval_engine::{Situation, health};
use shturval_policy::release::{Labels, Release};

use super::ServiceActor;
use super::settling::Caution;

/// The garbage collector may already have decided on a patch when its stale owner reference is replaced.
const COLLECTOR_GRACE: Duration = Duration::from_secs(3);

/// What earlier passes have seen.
#[derive(Default)]
pub struct Seen {
    /// None before the first pass.
    inputs: Option<Vec<Input>>,
    has_release: bool,
    /// Whether this pass has found that the record may be replaced.
    may_record: bool,
}

impl ServiceActor {
    /// Notices what makes the next change wait its full time.
    pub(super) fn notice_inputs(&mut self, situation: &Situation) {
        let (service, release) = (&situation.service, self.observed.history.current());
        let is_new = !std::mem::replace(&mut self.seen.has_release, release.is_some());
        let was_settled = self.status.current_mode == Some(Mode::Auto);
        if is_new && !was_settled && release.is_some_and(|release| !provenance::belongs_to(release, service)) {
            self.settling.take_care(Caution::ReleaseJustFound, Instant::now());
        }
        let earlier = self.seen.inputs.replace(provenance::inputs(situation));
        let earlier = earlier.or_else(|| release.map(|release| provenance::recorded(release))).unwrap_or_default();
        if !provenance::gone(situation, earlier).is_empty() {
            self.settling.take_care(Caution::InputGone, Instant::now());
        }
    }

    /// Why the release must not change, if an input that it was built with is missing.
    pub(super) async fn missing_inputs(&mut self, situation: &Situation) -> Option<Blocker> {
        self.seen.may_record = false;
        let release = self.observed.history.current().filter(|_| !situation.service.is_deleted())?.clone();
        match provenance::missing(situation, &release, &self.context.cluster).await {
            Ok(Missing::Awaited(blocker, labels)) => {
                self.label_release(situation, &release, labels).await;
                return Some(blocker);
            }
            Ok(Missing::OnPurpose) => self.seen.may_record = true,
            Ok(Missing::Nothing) => self.take_over(situation, &release).await,
            Err(error) => {
                let message = format!("cannot tell why a patch or plugin has gone: {error}");
                return Some(Blocker::new(Reason::PatchesMissing, message).retry_in(health::RETRY));
            }
        }
        None
    }

    /// From now on, an input that goes was deleted on purpose. A restored patch may still be collected, though, for as
    /// long as it names the service's former object as its owner.
    async fn take_over(&mut self, situation: &Situation, release: &Release) {
        let (service, uid) = (&situation.service, situation.service.uid());
        if provenance::recorded(release).is_empty() || provenance::belongs_to(release, service) {
            self.seen.may_record = true;
            return;
        }
        let mut patches = situation.patches.iter();
        let are_tied = patches.all(|patch| patch.owner_references().iter().any(|it| Some(&it.uid) == uid.as_ref()));
        let is_collector_busy = self.context.last_stale_owner.lock().is_some_and(|at| at.elapsed() < COLLECTOR_GRACE);
        if are_tied && !is_collector_busy {
            self.label_release(situation, release, [(names::SERVICE_UID_LABEL.into(), uid)].into()).await;
        } else {
            self.retry_in(Some(COLLECTOR_GRACE / 10));
        }
    }

    /// For a release that is as its present inputs want it. An input that changes nothing makes no revision.
    pub(super) async fn record_inputs(&mut self, situation: &Situation, mode: Mode) {
        let Some(release) = self.observed.history.current().filter(|_| self.seen.may_record).cloned() else { return };
        self.label_release(situation, &release, provenance::update(situation, &release, mode)).await;
    }

    async fn label_release(&mut self, situation: &Situation, release: &Release, labels: Labels) {
        if labels.is_empty() {
            return;
        }
        self.observed.is_outdated = true;
        let secret = situation.release.secret(release.revision);
        if let Err(error) = shturval_helm::set_labels(&self.context.cluster, &secret, &labels).await {
            tracing::warn!(%error, "cannot record the service's patches and plugins on {secret}");
            self.retry_in(Some(health::RETRY));
        }
    }
}
