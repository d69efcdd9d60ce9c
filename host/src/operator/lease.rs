//! Leader election on a Lease, with client-go's rules and timings. Expiry is judged on our own clock, from when the
//! Lease was last seen to change, so replicas need not agree on the time.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::{Address, ApiResult, Cluster, Kind, OPERATOR, Write};
use crate::json::text;

pub const NAME: &str = "shturval-services.ops.shturval.tech";
const DURATION: Duration = Duration::from_secs(15);
/// The rest of `DURATION` is for stopping Helm.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub struct Candidate {
    cluster: Cluster,
    address: Address,
    identity: String,
    /// The Lease as it was last seen, and since when it is so.
    seen: Option<(Value, Instant)>,
}

impl Candidate {
    pub fn new(cluster: &Cluster) -> Self {
        let namespace = std::env::var("POD_NAMESPACE").unwrap_or_else(|_| cluster.client.default_namespace().into());
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "operator".into());
        let identity = format!("{host}_{}-{}", std::process::id(), Timestamp::now().as_microsecond());
        Self {
            cluster: cluster.with_own_queue(),
            address: Kind::of::<Lease>(true).at(&namespace, NAME),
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
        let _ = tokio::time::timeout(
            RETRY,
            self.cluster.write::<Value>(Write::JsonPatch, self.address.path(), &patch, OPERATOR),
        )
        .await;
    }

    async fn try_to_hold(&mut self, may_take_over: bool) -> ApiResult<bool> {
        let found = self.cluster.get(&self.address).await?;
        let old = found.as_ref().map_or(&Value::Null, |lease| &lease["spec"]);
        let since = self.seen.take().filter(|(seen, _)| seen == old).map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((old.clone(), since));
        let (holder, lasts) =
            (text(&old["holderIdentity"]), old["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs));
        let is_ours = holder == self.identity;
        if !(is_ours || holder.is_empty() || (may_take_over && since.elapsed() > lasts)) {
            return Ok(false);
        }
        let now = json!(format!("{:.6}", Timestamp::now()));
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": if is_ours { &old["acquireTime"] } else { &now },
            "renewTime": now,
            "leaseTransitions": old["leaseTransitions"].as_i64().map_or(0, |count| count + i64::from(!is_ours)),
        });
        match &found {
            Some(lease) => {
                self.cluster
                    .patch(
                        &self.address,
                        &json!({"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec}),
                    )
                    .await?
            }
            None => {
                self.cluster
                    .create(
                        &self.address.kind,
                        &self.address.namespace,
                        &json!({"metadata": {"name": NAME}, "spec": spec}),
                    )
                    .await?
            }
        };
        Ok(true)
    }
}
