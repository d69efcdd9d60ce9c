//! Finds the drift of each object in a view, and decides whether it is repaired.

mod writes;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use shturval_api::{Address, Blocker, DriftPolicy, IgnoreRules, ObjectRef, Reason};
use shturval_cluster::ApiError;
use shturval_helm::redact;
use shturval_policy::backoff::Backoff;
use shturval_policy::drift::{self, Fight};
use shturval_policy::findings::Check;
use shturval_policy::plan::Loss;
use shturval_policy::release::ReleaseName;
use shturval_policy::schedule::CATCH_UP;
use shturval_util::units::sooner;
use tokio::sync::Notify;

use super::examination::{Evidence, Examination};
use super::shared::Shared;
use super::view::{Observed, View};

/// What has been concluded about one object.
#[derive(Default)]
pub(super) struct DriftState {
    /// The version that was found in sync, and the [`View::drift_terms`] at that time.
    verified: Option<(u64, u64)>,
    /// Only for the few objects that have ever been suspect.
    suspicion: Option<Box<Suspicion>>,
}

#[derive(Default)]
struct Suspicion {
    evidence: Evidence,
    /// By the object's version.
    failures: Backoff<u64>,
    fight: Fight,
}

/// One look at all objects.
pub(super) struct Round<'a> {
    shared: &'a Shared<'a>,
    view: &'a View,
    wake: &'a Arc<Notify>,
    /// Parsed for the first object that is examined.
    ignore_rules: OnceLock<IgnoreRules>,
    /// When to look again even if nothing changes.
    pub recheck: Option<Duration>,
    /// Whether an object has changed under the round, so that a newer view is on its way.
    pub has_outdated_view: bool,
}

impl<'a> Round<'a> {
    pub fn new(shared: &'a Shared<'a>, view: &'a View, wake: &'a Arc<Notify>) -> Self {
        Self { shared, view, wake, ignore_rules: OnceLock::new(), recheck: None, has_outdated_view: false }
    }

    /// `states` are in the order of the view's objects.
    pub async fn sync(&mut self, states: &mut [DriftState]) -> Check {
        let View { assignment, release, objects, loss, .. } = self.view;
        if let Some(check) = drift::reason_not_to_look(&assignment.snapshot.service, &assignment.snapshot.history) {
            return check;
        }
        // An edit that makes the service manual could have been missed.
        if let Some(cause) = loss {
            return Check::Unmet(Blocker::new(Reason::GitOpsEngineNotReady, cause));
        }
        let mut first = release.unreadable.as_ref().map(|cause| Blocker::new(Reason::ErrorRenderManifests, cause));
        for (object, state) in objects.iter().zip(states) {
            let blocker = self.sync_object(object, state).await;
            self.recheck_in(blocker.as_ref().and_then(|blocker| blocker.retry));
            first = first.or(blocker);
        }
        first.map_or(Check::Met(Reason::InSync, "the objects are as the release declares them".into()), Check::Unmet)
    }

    fn recheck_in(&mut self, delay: Option<Duration>) {
        self.recheck = sooner(self.recheck, delay);
    }

    /// Returns why the object is left out of sync.
    async fn sync_object(&mut self, object: &Observed, state: &mut DriftState) -> Option<Blocker> {
        let address = match watched_address(object) {
            Ok(address) => address,
            Err(failure) => return Some(failure),
        };
        let (claims, name) = (&self.shared.engine.claims, self.view.assignment.snapshot.service.name());
        if claims.is_changing(&address.identity()) {
            self.recheck_in(Some(CATCH_UP));
            return None;
        }
        if object.live.is_none() && self.shared.channels.orders.borrow().spared.contains(&address.identity()) {
            return Some(Blocker::new(
                Reason::HookWaiting,
                format!("a hook has deleted {address} for the next change"),
            ));
        }
        let claims = claims.on(&address.identity());
        if let Some(conflict) = drift::conflict(name, &claims, &address, object.live.is_some()) {
            return Some(conflict);
        }
        let (version, suspicion) = (object.version(), state.suspicion.as_deref());
        if state.verified == Some((version, self.view.drift_terms()))
            && !suspicion.is_some_and(|it| it.evidence.is_stale())
        {
            return None;
        }
        if let Some(failure) = suspicion.and_then(|it| it.failures.hold(&version, Instant::now())) {
            return Some(failure);
        }
        state.verified = None;
        let is_shared = claims.iter().any(|(claimant, claim)| **claimant == *name && claim.is_shared);
        match self.correct(object, state, &address, is_shared).await {
            Ok(blocker) => blocker,
            Err(error) => self.note_failure(object, state, &address, &error).await,
        }
    }

    async fn correct(
        &mut self,
        object: &Observed,
        state: &mut DriftState,
        address: &Address,
        is_shared: bool,
    ) -> Result<Option<Blocker>> {
        let mut evidence = state.suspicion.as_mut().map(|it| std::mem::take(&mut it.evidence)).unwrap_or_default();
        let Self { shared, view, wake, .. } = *self;
        let ignore_rules =
            self.ignore_rules.get_or_init(|| view.assignment.snapshot.service.ignore_rules().unwrap_or_default());
        let examination = Examination { shared, view, wake, ignore_rules, address, is_shared };
        let found = examination.run(object, &mut evidence).await;
        if !evidence.is_empty() {
            state.suspicion.get_or_insert_default().evidence = evidence;
        }
        let Some(mut drift) = found? else {
            state.verified = Some((object.version(), self.view.drift_terms()));
            state.suspicion.iter_mut().for_each(|suspicion| suspicion.fight.note_in_sync());
            return Ok(None);
        };
        let snapshot = &self.view.assignment.snapshot;
        let owner = drift.live().and_then(ReleaseName::owning).filter(|owner| *owner != snapshot.release);
        if let Some(owner) = owner.filter(|owner| !is_shared && self.shared.watches.releases.exists(owner)) {
            let message = format!("release {} has taken {address} over; it is left as it is", owner.name);
            return Ok(Some(Blocker::new(Reason::SharedObjectConflict, message)));
        }
        if snapshot.service.drift_policy() == Ok(DriftPolicy::Warn) {
            return Ok(Some(Blocker::new(Reason::DriftDetected, drift.describe(address))));
        }
        if snapshot.service.spares_data() {
            if let Some(Loss { effect, .. }) = drift.loss() {
                let message = format!("{}; it stays so, because a repair would {effect}", drift.describe(address));
                return Ok(Some(Blocker::new(Reason::DriftDetected, message)));
            }
            if let Some(fields) = drift.exemption(&shared.engine.cluster, address, &snapshot.service).await? {
                return self.exempt(object, address, fields).await.map(|()| None);
            }
        }
        self.repair(object, state.suspicion.get_or_insert_default(), address, &mut drift).await
    }

    async fn note_failure(
        &mut self,
        object: &Observed,
        state: &mut DriftState,
        address: &Address,
        error: &anyhow::Error,
    ) -> Option<Blocker> {
        let code = error.downcast_ref::<ApiError>().map_or(0, |error| error.code);
        // Another write came first. It has no event if the object lacks Helm's label.
        if code == 409 && self.fetch(object).await.is_ok() {
            self.recheck_in(Some(CATCH_UP));
            return None;
        }
        let cause = match address.kind.name.as_str() {
            "Secret" if code == 422 || code == 400 => "the API server rejects it; is it immutable?".into(),
            _ => {
                let secrets = self.shared.engine.secrets_of(&self.view.assignment.snapshot.service);
                let mut cause = redact::message(&format!("{error:#}"), &self.view.release.values, &secrets);
                Box::pin(self.shared.passwords.mask(self.shared.engine, self.view, vec![&mut cause])).await;
                cause
            }
        };
        let failure = Blocker::new(Reason::ErrorCheckDrift, format!("cannot repair {address}: {cause}"));
        Some(state.suspicion.get_or_insert_default().failures.fail(object.version(), failure, Instant::now()))
    }

    /// Has the observer take in the object as it is now.
    async fn fetch(&mut self, object: &Observed) -> Result<()> {
        if let Some(interest) = &object.interest {
            let live = interest.fetch(&self.shared.engine.cluster).await?;
            self.has_outdated_view |= live.map(|it| it.hash) != object.live.as_ref().map(|it| it.hash);
        }
        Ok(())
    }
}

/// Fails if changes to the object would go unnoticed.
fn watched_address(Observed { reference, interest, failure, .. }: &Observed) -> Result<Address, Blocker> {
    if let Some(failure) = failure {
        return Err(Blocker::new(Reason::ErrorCheckDrift, format!("cannot read {reference}: {failure}")));
    }
    let Some(interest) = interest else {
        let ObjectRef { kind, api_version, .. } = &**reference;
        let message = format!("{reference} is not watched: the cluster does not serve {kind} in {api_version}");
        return Err(Blocker::new(Reason::ErrorCheckDrift, message));
    };
    match interest.watch_failure() {
        Some(failure) => Err(Blocker::new(Reason::GitOpsEngineNotReady, failure)),
        None => Ok(interest.address.clone()),
    }
}
