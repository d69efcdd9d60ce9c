//! Keeps the released objects as the stored manifest declares them.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::{Value, json};
use shturval_api::{Address, Blocker, DriftPolicy, Kind, ObjectRef, Reason};
use shturval_cluster::repair::{self, Method};
use shturval_cluster::{ApiError, Reads};
use shturval_helm::redact;
use shturval_metrics::METRICS;
use shturval_policy::drift::{self, Declared};
use shturval_policy::findings::Check;
use shturval_policy::notices::Notice;
use shturval_policy::release::{Release, ReleaseName};
use shturval_policy::schedule::CATCH_UP;
use shturval_util::{digest, text};

use super::round::Round;
use super::watched::{Watched, WatchedObject};
use crate::pass::Pass;

const REPLICAS: &str = "/spec/replicas";
/// After a repair has lost to another write. That write's event is on its way, unless it took Helm's label off.
const AFTER_CONFLICT: Duration = Duration::from_millis(50);

/// How one object differs from its declaration, as the API server has confirmed.
struct Drift {
    declared: Declared,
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

impl Round<'_> {
    pub async fn sync(&mut self, watched: &mut Watched) -> Check {
        if let Some(check) = drift::reason_not_to_look(&self.pass.snapshot.service, self.tracker.history()) {
            return check;
        }
        let mut first =
            watched.release.unreadable.as_ref().map(|cause| Blocker::new(Reason::ErrorRenderManifests, cause));
        for tracked in &mut watched.objects {
            let blocker = self.sync_object(&watched.release, tracked).await;
            self.recheck_in(blocker.as_ref().and_then(|blocker| blocker.retry));
            first = first.or(blocker);
        }
        first.map_or(Check::Met(Reason::InSync, "the objects are as the release declares them".into()), Check::Unmet)
    }

    /// Returns why the object is left out of sync.
    async fn sync_object(&mut self, release: &Release, tracked: &mut WatchedObject) -> Option<Blocker> {
        let address = match watched_address(tracked) {
            Ok(address) => address,
            Err(failure) => return Some(failure),
        };
        let Pass { engine, snapshot, .. } = self.pass;
        if engine.claims.is_changing(&address.identity()) {
            self.recheck_in(Some(CATCH_UP));
            return None;
        }
        let (name, claims) = (snapshot.service.name(), engine.claims.on(&address.identity()));
        if let Some(conflict) = drift::conflict(name, &claims, &address, tracked.live.is_some()) {
            return Some(conflict);
        }
        let (version, suspicion) = (tracked.version(), tracked.suspicion.as_deref());
        if tracked.verified == Some(version)
            && !suspicion.and_then(|it| it.reads.as_ref()).is_some_and(Reads::are_stale)
        {
            return None;
        }
        if let Some(failure) = suspicion.and_then(|it| it.failures.hold(&version, Instant::now())) {
            return Some(failure);
        }
        tracked.verified = None;
        let is_shared = claims.iter().any(|(claimant, claim)| **claimant == *name && claim.is_shared);
        match self.correct(release, tracked, &address, is_shared).await {
            Ok(blocker) => blocker,
            Err(error) => self.note_failure(release, tracked, &address, &error),
        }
    }

    async fn correct(
        &mut self,
        release: &Release,
        tracked: &mut WatchedObject,
        address: &Address,
        is_shared: bool,
    ) -> Result<Option<Blocker>> {
        let Some(drift) = self.examine(release, tracked, address, is_shared).await? else {
            tracked.verified = Some(tracked.version());
            tracked.suspicion.iter_mut().for_each(|suspicion| suspicion.fight.note_in_sync());
            return Ok(None);
        };
        let snapshot = &self.pass.snapshot;
        let owner = drift.live.as_ref().and_then(ReleaseName::owning).filter(|owner| *owner != snapshot.release);
        if let Some(owner) = owner.filter(|owner| !is_shared && self.watches.releases.exists(owner)) {
            let message = format!("release {} has taken {address} over; it is left as it is", owner.name);
            return Ok(Some(Blocker::new(Reason::SharedObjectConflict, message)));
        }
        if snapshot.service.drift_policy() == Ok(DriftPolicy::Warn) {
            return Ok(Some(Blocker::new(Reason::DriftDetected, drift.describe(address))));
        }
        self.repair(tracked, address, &drift).await
    }

    fn note_failure(
        &mut self,
        release: &Release,
        tracked: &mut WatchedObject,
        address: &Address,
        error: &anyhow::Error,
    ) -> Option<Blocker> {
        let code = error.downcast_ref::<ApiError>().map_or(0, |error| error.code);
        if code == 409 {
            self.has_seen_conflict = true;
            self.recheck_in(Some(AFTER_CONFLICT));
            return None;
        }
        let cause = match address.kind.name.as_str() {
            "Secret" if code == 422 || code == 400 => "the API server rejects it; is it immutable?".into(),
            _ => redact::message(&format!("{error:#}"), &release.values),
        };
        let (version, failure) =
            (tracked.version(), Blocker::new(Reason::ErrorCheckDrift, format!("cannot repair {address}: {cause}")));
        Some(tracked.suspicion.get_or_insert_default().failures.fail(version, failure, Instant::now()))
    }

    async fn examine(
        &self,
        release: &Release,
        tracked: &mut WatchedObject,
        address: &Address,
        is_shared: bool,
    ) -> Result<Option<Drift>> {
        let mut declared = Declared::new(tracked.parse_declared(release), address, &self.pass.snapshot.release);
        let live = tracked.live.as_ref().map(|live| live.parse());
        if drift::is_exempt(&declared.0) || live.as_ref().map_or(declared.is_gone_by_design(), drift::is_exempt) {
            return Ok(None);
        }
        let Some(live) = live else {
            return Ok(Some(Drift { declared, live: None, fields: Vec::new(), method: Method::Apply }));
        };
        declared.yield_to(&live, is_shared);
        let mut suspects = drift::suspects(&declared.0, &live);
        if suspects.is_empty() {
            tracked.suspicion.iter_mut().for_each(|suspicion| suspicion.reads = None);
            return Ok(None);
        }
        let suspicion = tracked.suspicion.get_or_insert_default();
        if suspects.iter().any(|pointer| pointer == REPLICAS) {
            let reads = self.followed_reads();
            let autoscalers = reads.list(&Kind::of::<HorizontalPodAutoscaler>(true), &address.namespace, "").await?;
            suspicion.reads = Some(reads);
            if autoscalers.iter().any(|autoscaler| drift::is_scaled_by(autoscaler, address)) {
                declared.yield_field(REPLICAS, &live);
                suspects.retain(|pointer| pointer != REPLICAS);
            }
        }
        let evidence =
            digest::fingerprint(&suspects.iter().map(|pointer| json!([pointer, live.pointer(pointer)])).collect());
        let (fields, method) = match suspicion.examined.take().filter(|(known, ..)| *known == evidence) {
            Some((_, fields, method)) => (fields, method),
            None if suspects.is_empty() => (suspects, Method::Apply),
            None => repair::confirm(&self.pass.engine.cluster, address, &declared, &live, &suspects).await?,
        };
        suspicion.examined = Some((evidence, fields.clone(), method));
        Ok((!fields.is_empty()).then_some(Drift { declared, live: Some(live), fields, method }))
    }

    /// Returns why the repair has to wait.
    async fn repair(
        &mut self,
        tracked: &mut WatchedObject,
        address: &Address,
        drift: &Drift,
    ) -> Result<Option<Blocker>> {
        let (cluster, suspicion) = (&self.pass.engine.cluster, tracked.suspicion.get_or_insert_default());
        if let Some(left) = suspicion.fight.note_drift(Instant::now()) {
            let whole = cluster.get(address).await?.unwrap_or_default();
            let rival = repair::last_foreign_writer(&whole, drift.fields.first().map_or("", String::as_str));
            let rival = rival.map_or("something".into(), |manager| format!("field manager {manager}"));
            let message =
                format!("{}; {rival} keeps undoing the repair, so repairs are slowed down", drift.describe(address));
            return Ok(Some(Blocker::new(Reason::DriftConflict, message).retry_in(left)));
        }
        // Helm records an operation before it touches an object, so this shows that the drift is not its work.
        if !self.tracker.confirm(cluster).await? {
            self.recheck_in(Some(Duration::ZERO));
            return Ok(None);
        }
        repair::write(cluster, address, &drift.declared, drift.live.as_ref(), drift.method).await?;
        suspicion.fight.note_repair(Instant::now());
        suspicion.examined = None;
        if let Some(interest) = &tracked.interest {
            tracked.live = interest.fetch(cluster).await?;
        }
        METRICS.drift_repaired(self.pass.snapshot.service.name());
        (self.pass.notify)(Notice::warning(
            Reason::DriftRepaired,
            format!("{}, and is put back", drift.describe(address)),
        ));
        Ok(None)
    }
}

/// Fails if changes to the object would go unnoticed.
fn watched_address(WatchedObject { reference, interest, failure, .. }: &WatchedObject) -> Result<Address, Blocker> {
    if let Some(failure) = failure {
        return Err(Blocker::new(Reason::ErrorCheckDrift, format!("cannot read {reference}: {failure}")));
    }
    let Some(interest) = interest else {
        let ObjectRef { kind, api_version, .. } = reference;
        let message = format!("{reference} is not watched: the cluster does not serve {kind} in {api_version}");
        return Err(Blocker::new(Reason::ErrorCheckDrift, message));
    };
    match interest.watch_failure() {
        Some(failure) => Err(Blocker::new(Reason::GitOpsEngineNotReady, failure)),
        None => Ok(interest.address.clone()),
    }
}
