//! Leader election on a Lease, with client-go's rules and timings. Expiry is judged on our own clock, from when the
//! Lease was last seen to change, so replicas need not agree on the time.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use shturval_api::{Address, Kind};
use shturval_cluster::{ApiResult, Cluster};

pub const NAME: &str = "shturval-services.ops.shturval.tech";
const DURATION: Duration = Duration::from_secs(15);
/// The rest of `DURATION` is for stopping.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// This replica, in the election.
pub struct Candidate {
    cluster: Cluster,
    address: Address,
    identity: String,
    /// The Lease as it was last seen, and since when it is so.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Candidate {
    pub fn new(cluster: &Cluster, namespace: &str, identity: String) -> Self {
        Self {
            cluster: cluster.with_own_queue(),
            address: Kind::of::<Lease>(true).at(namespace, NAME),
            identity,
            seen: None,
        }
    }

    pub async fn acquire(&mut self) {
        tracing::info!(lease = %self.address, identity = self.identity, "waiting to become the leader");
        loop {
            match tokio::time::timeout(RETRY, self.try_to_hold(true)).await {
                Ok(Ok(true)) => return,
                Ok(Err(error)) if error.code != 409 => tracing::warn!(%error, "cannot take the Lease"),
                _ => {}
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn hold(&mut self) {
        let mut deadline = Instant::now() + RENEW_DEADLINE - RETRY;
        loop {
            tokio::time::sleep(RETRY.min(deadline.saturating_duration_since(Instant::now()))).await;
            let began = Instant::now();
            match tokio::time::timeout_at(deadline.into(), self.try_to_hold(false)).await {
                Ok(Ok(true)) => deadline = began + RENEW_DEADLINE,
                Ok(Err(error)) if Instant::now() < deadline => tracing::warn!(%error, "cannot renew the Lease"),
                _ => return,
            }
        }
    }

    /// Lets another replica take over without waiting.
    pub async fn release(&self) {
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "replace", "path": "/spec/holderIdentity", "value": ""},
        ]);
        let _ = tokio::time::timeout(RETRY, self.cluster.json_patch::<Value>(&self.address, None, patch)).await;
    }

    async fn try_to_hold(&mut self, may_take_over: bool) -> ApiResult<bool> {
        let found: Option<Lease> = self.cluster.get_as(&self.address).await?;
        let old = found.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let since = self.seen.take().filter(|(seen, _)| *seen == old).map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((old.clone(), since));

        let holder = old.holder_identity.as_deref().unwrap_or_default();
        let lasts = old
            .lease_duration_seconds
            .and_then(|seconds| seconds.try_into().ok())
            .map_or(DURATION, Duration::from_secs);
        let is_ours = holder == self.identity;
        if !(is_ours || holder.is_empty() || (may_take_over && since.elapsed() > lasts)) {
            return Ok(false);
        }
        let now = MicroTime(Timestamp::now());
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: if is_ours { old.acquire_time } else { Some(now.clone()) },
            renew_time: Some(now),
            lease_transitions: Some(old.lease_transitions.map_or(0, |count| count.saturating_add((!is_ours).into()))),
            ..LeaseSpec::default()
        };
        // With the version that was read, only one of two replicas can win.
        let resource_version = found.as_ref().and_then(|lease| lease.metadata.resource_version.clone());
        let metadata = ObjectMeta { name: Some(NAME.into()), resource_version, ..ObjectMeta::default() };
        let lease = json!(Lease { metadata, spec: Some(spec) });
        match found {
            Some(_) => self.cluster.patch(&self.address, &lease).await?,
            None => self.cluster.create(&self.address.kind, &self.address.namespace, &lease).await?,
        };
        Ok(true)
    }
}
