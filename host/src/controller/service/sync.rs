//! Keeps the released objects as the stored manifest declares them.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::{Value, json};
use shturval_api::{Address, Blocker, DriftPolicy, Kind, Reason};
use shturval_cluster::repair::Method;
use shturval_cluster::{ApiError, Reads};
use shturval_engine::Situation;
use shturval_helm::{Storage, redact};
use shturval_metrics::METRICS;
use shturval_policy::drift::{self, Declared};
use shturval_policy::release::{Release, ReleaseName, State};
use shturval_util::{digest, text};

use super::ServiceActor;
use super::permit::CATCH_UP;
use super::watched::{Tracked, Watched};
use crate::backoff::{self, Backoff};

/// This many repairs, each undone within `FIGHT_WINDOW`, are a fight.
const MAX_STRIKES: u32 = 5;
const FIGHT_WINDOW: Duration = Duration::from_secs(60);
const REPLICAS: &str = "/spec/replicas";

#[derive(Default)]
pub struct SyncState {
    /// The version that was found in sync.
    verified: Option<u64>,
    /// Only for the few objects that have ever been suspect.
    history: Option<Box<Suspicion>>,
}

#[derive(Default)]
struct Suspicion {
    /// Follows the autoscalers.
    reads: Option<Reads>,
    /// The suspects and their values at the last dry run, and which of them it confirmed.
    examined: Option<(String, Vec<String>, Method)>,
    failures: Backoff<Blocker>,
    repaired: Option<Instant>,
    strikes: u32,
    /// Whether the present drift has been counted as a strike.
    is_counted: bool,
}

struct Drift {
    desired: Declared,
    live: Option<Value>,
    /// Empty if the object is missing.
    fields: Vec<String>,
    method: Method,
}

impl Drift {
    fn describe(&self, address: &Address) -> String {
        match self.live {
            Some(_) => format!("{address} was edited at {}", text::listed(&self.fields, 5, ", ")),
            None => format!("{address} was deleted"),
        }
    }
}

impl ServiceActor {
    pub(super) async fn sync(
        &mut self,
        situation: &Situation,
        watched: &mut Watched,
    ) -> Result<(Reason, &'static str), Blocker> {
        let policy = situation.service.drift_policy().map_err(Reason::ErrorCheckDrift.because())?;
        if policy == DriftPolicy::Ignore {
            return Ok((Reason::DriftIgnored, "drift is ignored"));
        }
        if let Some(newest) = self.observed.history.newest.as_ref().filter(|newest| newest.state != State::Deployed) {
            let reason =
                if newest.state == State::Failed { Reason::ErrorUpdateService } else { Reason::ReleasePending };
            return Err(Blocker::new(
                reason,
                format!("drift is not repaired while revision {} is {}", newest.revision, newest.state),
            ));
        }
        let mut first =
            watched.release.unreadable.as_ref().map(|cause| Blocker::new(Reason::ErrorRenderManifests, cause));
        for tracked in &mut watched.objects {
            let blocker = self.sync_object(situation, &watched.release, tracked, policy).await.err();
            self.retry_in(blocker.as_ref().and_then(|blocker| blocker.retry));
            first = first.or(blocker);
        }
        first.map_or(Ok((Reason::InSync, "the objects are as the release declares them")), Err)
    }

    async fn sync_object(
        &mut self,
        situation: &Situation,
        release: &Release,
        tracked: &mut Tracked,
        policy: DriftPolicy,
    ) -> Result<(), Blocker> {
        let reference = &tracked.reference;
        let address = match (&tracked.interest, &tracked.failure) {
            (_, Some(failure)) => {
                return Err(Blocker::new(Reason::ErrorCheckDrift, format!("cannot read {reference}: {failure}")));
            }
            (None, None) => {
                let message = format!(
                    "{reference} is not watched: the cluster does not serve {} in {}",
                    reference.kind, reference.api_version
                );
                return Err(Blocker::new(Reason::ErrorCheckDrift, message));
            }
            (Some(interest), None) => interest
                .watch_failure()
                .map_or(Ok(interest.address.clone()), |it| Err(Blocker::new(Reason::GitOpsEngineNotReady, it)))?,
        };
        if self.context.claims.is_changing(&address.identity()) {
            self.retry_in(Some(CATCH_UP));
            return Ok(());
        }
        let (is_shared, conflict) = self.rivals(&address, tracked.live.is_some());
        if let Some((conflict, false)) = conflict {
            return Err(conflict);
        }
        let (version, state) = (tracked.version(), &tracked.sync);
        let reads = state.history.as_ref().and_then(|history| history.reads.as_ref());
        if state.verified == Some(version) && !reads.is_some_and(Reads::are_stale) {
            return Ok(());
        }
        let attempt = version.to_string();
        if let Some((blocker, left)) = state.history.as_ref().and_then(|history| history.failures.holding(&attempt)) {
            return Err(blocker.clone().retry_in(left));
        }
        tracked.sync.verified = None;
        let outcome = match self.examine(situation, release, tracked, &address, is_shared).await {
            Ok(None) => {
                tracked.sync.verified = Some(version);
                tracked.sync.history.iter_mut().for_each(|history| history.is_counted = false);
                return Ok(());
            }
            Ok(Some(drift)) => match self.objection(situation, &address, &drift, is_shared, policy) {
                Some(objection) => return Err(objection),
                None => self.repair(situation, tracked, &address, &drift).await,
            },
            Err(error) => Err(error),
        };
        outcome.unwrap_or_else(|error| self.sync_failed(tracked, &address, release, &error))
    }

    fn sync_failed(
        &mut self,
        tracked: &mut Tracked,
        address: &Address,
        release: &Release,
        error: &anyhow::Error,
    ) -> Result<(), Blocker> {
        let code = error.downcast_ref::<ApiError>().map_or(0, |error| error.code);
        if code == 409 {
            // The object has changed again. Its event is on the way, unless it has lost Helm's label.
            self.attempts.has_changed_objects = true;
            self.retry_in(Some(Duration::from_millis(50)));
            return Ok(());
        }
        let cause = match address.kind.name.as_str() {
            "Secret" if code == 422 || code == 400 => "the API server rejects it; is it immutable?".into(),
            _ => redact::message(&format!("{error:#}"), &release.values),
        };
        let (attempt, blocker) = (
            tracked.version().to_string(),
            Blocker::new(Reason::ErrorCheckDrift, format!("cannot repair {address}: {cause}")),
        );
        let delay =
            tracked.sync.history.get_or_insert_default().failures.fail(&attempt, blocker.clone(), Duration::ZERO);
        Err(blocker.retry_in(delay))
    }

    /// Whether the object is shared, and a conflict over it with whether this service is the one to restore it.
    fn rivals(&self, address: &Address, exists: bool) -> (bool, Option<(Blocker, bool)>) {
        let claims = self.context.claims.on(&address.identity());
        let Some((_, own)) = claims.iter().find(|(name, _)| **name == self.name) else { return (false, None) };
        let rival = claims
            .iter()
            .find(|(name, claim)| **name != self.name && (own.is_shared || claim.is_shared) && !claim.agrees_with(own));
        let conflict = rival.map(|(rival, _)| {
            let message = format!(
                "service {rival} wants other content in the shared {address}; it is left as it is until they agree"
            );
            (
                Blocker::new(Reason::SharedObjectConflict, message),
                !exists && claims.iter().all(|(name, _)| **name >= *self.name),
            )
        });
        (own.is_shared, conflict)
    }

    async fn examine(
        &self,
        situation: &Situation,
        release: &Release,
        tracked: &mut Tracked,
        address: &Address,
        is_shared: bool,
    ) -> Result<Option<Drift>> {
        let mut desired = Declared::new(tracked.parse_declared(release), address, &situation.release);
        let live = tracked.live.as_ref().map(|live| live.parse());
        if drift::is_exempt(&desired.0) || live.as_ref().map_or(desired.is_gone_by_design(), drift::is_exempt) {
            return Ok(None);
        }
        let Some(live) = live else {
            return Ok(Some(Drift { desired, live: None, fields: Vec::new(), method: Method::Apply }));
        };
        desired.yield_to(&live, is_shared);
        let mut suspects = drift::suspects(&desired.0, &live);
        if suspects.is_empty() {
            tracked.sync.history.iter_mut().for_each(|history| history.reads = None);
            return Ok(None);
        }
        let history = tracked.sync.history.get_or_insert_default();
        if suspects.iter().any(|pointer| pointer == REPLICAS) {
            let reads = Reads::followed(&self.context.queries, &self.wake);
            let autoscalers = reads.list(&Kind::of::<HorizontalPodAutoscaler>(true), &address.namespace, "").await?;
            history.reads = Some(reads);
            if autoscalers.iter().any(|autoscaler| drift::is_scaled_by(autoscaler, address)) {
                desired.yield_field(REPLICAS, &live);
                suspects.retain(|pointer| pointer != REPLICAS);
            }
        }
        let evidence =
            digest::fingerprint(&suspects.iter().map(|pointer| json!([pointer, live.pointer(pointer)])).collect());
        let (fields, method) = match history.examined.take().filter(|(known, ..)| *known == evidence) {
            Some((_, fields, method)) => (fields, method),
            None if suspects.is_empty() => (suspects, Method::Apply),
            None => {
                shturval_cluster::repair::confirm(&self.context.cluster, address, &desired, &live, &suspects).await?
            }
        };
        history.examined = Some((evidence, fields.clone(), method));
        Ok((!fields.is_empty()).then_some(Drift { desired, live: Some(live), fields, method }))
    }

    fn objection(
        &self,
        situation: &Situation,
        address: &Address,
        drift: &Drift,
        is_shared: bool,
        policy: DriftPolicy,
    ) -> Option<Blocker> {
        let owner = drift.live.as_ref().and_then(ReleaseName::owning).filter(|owner| *owner != situation.release);
        if let Some(owner) = owner.filter(|owner| !is_shared && self.context.releases.exists(owner)) {
            return Some(Blocker::new(
                Reason::SharedObjectConflict,
                format!("release {} has taken {address} over; it is left as it is", owner.name),
            ));
        }
        (policy == DriftPolicy::Warn).then(|| Blocker::new(Reason::DriftDetected, drift.describe(address)))
    }

    /// The outer error is the API server's.
    async fn repair(
        &mut self,
        situation: &Situation,
        tracked: &mut Tracked,
        address: &Address,
        drift: &Drift,
    ) -> Result<Result<(), Blocker>> {
        let (cluster, history) = (&self.context.cluster, tracked.sync.history.get_or_insert_default());
        if !std::mem::replace(&mut history.is_counted, true) {
            history.strikes = if history.repaired.is_some_and(|last| last.elapsed() < FIGHT_WINDOW) {
                history.strikes + 1
            } else {
                0
            };
        }
        let pause = history.strikes.checked_sub(MAX_STRIKES).map(|excess| backoff::delay(excess + 4));
        if let Some(left) = pause.zip(history.repaired).and_then(|(pause, last)| pause.checked_sub(last.elapsed())) {
            let whole = cluster.get(address).await?.unwrap_or_default();
            let rival =
                shturval_cluster::repair::last_foreign_writer(&whole, drift.fields.first().map_or("", String::as_str));
            let rival = rival.map_or("something".into(), |manager| format!("field manager {manager}"));
            let message =
                format!("{}; {rival} keeps undoing the repair, so repairs are slowed down", drift.describe(address));
            return Ok(Err(Blocker::new(Reason::DriftConflict, message).retry_in(left)));
        }
        // Helm records an operation before it touches an object, so this is enough to know that the drift is not its work.
        let known = &self.observed.history.records;
        if !Storage::new(cluster, &situation.release).is_unchanged(known).await? {
            self.observed.is_outdated = true;
            self.retry_in(Some(Duration::ZERO));
            return Ok(Ok(()));
        }
        shturval_cluster::repair::write(cluster, address, &drift.desired, drift.live.as_ref(), drift.method).await?;
        (history.repaired, history.is_counted, history.examined) = (Some(Instant::now()), false, None);
        if let Some(interest) = &tracked.interest {
            tracked.live = interest.fetch(cluster).await?;
        }
        METRICS.drift_repaired(&self.name);
        self.context.events.emit(
            &*situation.service,
            true,
            Reason::DriftRepaired,
            &format!("{}, and is put back", drift.describe(address)),
        );
        Ok(Ok(()))
    }
}
