//! The Lease by which a process shows that it lives, so that no other takes over a change that it is still making.
//!
//! A process stops writing for a change well before the others take it for dead. It goes by its own clock, and they by
//! the API server's, so no two machines have to agree on the time.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::core::{ObjectMeta, PartialObjectMeta};
use parking_lot::Mutex;
use serde_json::json;
use shturval_api::{Address, Kind, names};
use shturval_policy::history::Writer as Liveness;

use crate::client::{Cluster, Precondition};
use crate::error::{ApiError, ApiResult, found};
use crate::request::OPERATOR;

const RENEWAL: Duration = Duration::from_secs(5);
/// For how long after a renewal has begun the process may write.
const VALIDITY: Duration = Duration::from_secs(20);
/// How long after its last renewal a process counts as dead.
const DEATH: Duration = Duration::from_secs(30);
/// How often a Lease that has been refused is asked for again.
const RETRY_REFUSED: Duration = Duration::from_secs(60);
/// How often the Leases of dead processes are removed.
const SWEEP: Duration = Duration::from_secs(10 * 60);

/// This process, as the others see it.
pub struct Presence {
    cluster: Cluster,
    lease: Address,
    holder: String,
    state: Mutex<State>,
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// Counts the times that the Lease has been taken after a lapse.
    term: u64,
    /// When the last renewal began, and the API server's time of it.
    renewed: Option<(Instant, Timestamp)>,
}

impl State {
    fn is_valid(&self) -> bool {
        self.renewed.is_some_and(|(began, _)| began.elapsed() < VALIDITY)
    }

    /// The API server's time, if this process has lately been told.
    fn server_time(&self) -> Option<Timestamp> {
        self.renewed.filter(|_| self.is_valid()).map(|(_, time)| time)
    }
}

/// The right to write for one change.
#[derive(Clone)]
pub struct Tenure {
    /// What a pending revision names: `NAMESPACE/LEASE/TERM`. The namespace is empty if the process has no Lease.
    pub writer: String,
    /// False for good once the Lease has lapsed.
    pub holds: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Presence {
    /// Nothing is written yet. No two processes may have the same `name`. `holder` is for people to read.
    pub fn new(cluster: &Cluster, namespace: &str, name: &str, holder: &str) -> Arc<Self> {
        Arc::new(Self {
            cluster: cluster.with_own_queue().impatient(),
            lease: Kind::of::<Lease>(true).at(namespace, name),
            holder: holder.into(),
            state: Mutex::default(),
            renewing: Default::default(),
        })
    }

    /// Renews the Lease for ever, and removes those of dead processes.
    pub async fn run(&self) -> Infallible {
        let mut next_sweep = Instant::now() + DEATH + RENEWAL;
        loop {
            let (began, mut pause) = (Instant::now(), RENEWAL);
            if let Err(error) = self.renew().await {
                tracing::warn!(%error, "cannot renew {}", self.lease);
                pause = if error.is_passing() { RENEWAL / 5 } else { RETRY_REFUSED };
            } else if began > next_sweep {
                next_sweep = began + SWEEP;
                let _ = tokio::time::timeout(RENEWAL, self.sweep()).await;
            }
            tokio::time::sleep_until((began + pause).into()).await;
        }
    }

    /// For a change that begins now. A process that cannot get its Lease works on without one.
    pub async fn tenure(self: &Arc<Self>) -> Tenure {
        if !self.state.lock().is_valid() {
            let _ = self.renew().await;
        }
        let (state, presence, Address { namespace, name, .. }) = (*self.state.lock(), self.clone(), &self.lease);
        if !state.is_valid() {
            return Tenure { writer: format!("/{name}/{}", state.term), holds: Arc::new(|| true) };
        }
        let holds = move || Some(*presence.state.lock()).is_some_and(|now| now.term == state.term && now.is_valid());
        Tenure { writer: format!("{namespace}/{name}/{}", state.term), holds: Arc::new(holds) }
    }

    /// Whether the writer of a pending revision may still be at work. The caller is not at work on it.
    pub async fn judge(&self, writer: &str) -> Liveness {
        let mut parts = writer.split('/');
        let lease = self.lease.kind.at(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if lease.name == self.lease.name {
            return Liveness::Gone;
        }
        if lease.namespace.is_empty() {
            return Liveness::Unknown;
        }
        let now = self.state.lock().server_time();
        match (self.cluster.metadata_as::<PartialObjectMeta<Lease>>(&lease).await, now) {
            (Ok(None), _) => Liveness::Gone,
            (Ok(Some(found)), Some(now)) if is_dead(&found.metadata, now) => Liveness::Gone,
            (Ok(Some(_)), Some(_)) => Liveness::Alive,
            (Err(error), _) if error.is_passing() => Liveness::Alive,
            // Without a Lease of its own, this process does not know the API server's time.
            (Ok(Some(found)), None) if !is_dead(&found.metadata, Timestamp::now()) => Liveness::Alive,
            _ => Liveness::Unknown,
        }
    }

    /// Removes the Lease of a process that is known to have ended, so that its changes go on at once.
    pub async fn remove(&self, name: &str) {
        let _ =
            tokio::time::timeout(RENEWAL, self.cluster.delete(&self.lease.kind.at(&self.lease.namespace, name))).await;
    }

    /// The same for this process, which writes nothing more.
    pub async fn leave(&self) {
        self.state.lock().renewed = None;
        self.remove(&self.lease.name).await;
    }

    async fn renew(&self) -> ApiResult<()> {
        let _turn = self.renewing.lock().await;
        let began = Instant::now();
        let written = tokio::time::timeout(RENEWAL * 2, self.write()).await;
        let lease = written.map_err(|_| self.cluster.gone_silent(RENEWAL * 2))??;
        let state = &mut *self.state.lock();
        state.term += u64::from(!state.is_valid());
        state.renewed = Some((began, last_renewal(&lease)));
        Ok(())
    }

    async fn write(&self) -> Result<ObjectMeta, ApiError> {
        let mut lease = json!({"spec": {"renewTime": MicroTime(Timestamp::now())}});
        if let Some(renewed) = found(self.cluster.merge_briefly(&self.lease, &lease, OPERATOR).await)? {
            return Ok(renewed);
        }
        // While it was missing, the others have taken this process for dead.
        self.state.lock().renewed = None;
        lease["metadata"] = json!({"name": self.lease.name, "labels": {names::PRESENCE_LABEL: "true"}});
        lease["spec"]["holderIdentity"] = self.holder.clone().into();
        lease["spec"]["leaseDurationSeconds"] = DEATH.as_secs().into();
        self.cluster.create_briefly(&self.lease, &lease, OPERATOR).await
    }

    async fn sweep(&self) -> Option<()> {
        let (Address { kind, namespace, .. }, now) = (&self.lease, self.state.lock().server_time()?);
        let leases: Vec<PartialObjectMeta<Lease>> =
            self.cluster.list_metadata_as(kind, namespace, names::PRESENCE_LABEL).await.ok()?;
        for dead in leases.into_iter().map(|lease| lease.metadata).filter(|lease| is_dead(lease, now)) {
            let (address, version) = (kind.at(namespace, &dead.name?), dead.resource_version?);
            let _ = self.cluster.delete_if(&address, Precondition::Version(&version)).await;
        }
        Some(())
    }
}

/// By the API server's clock, which stamps the entry of each writer.
fn last_renewal(lease: &ObjectMeta) -> Timestamp {
    let own = lease.managed_fields.iter().flatten().filter(|it| it.manager.as_deref() == Some(names::FIELD_MANAGER));
    own.filter_map(|entry| entry.time.as_ref()).map(|time| time.0).max().unwrap_or_default()
}

fn is_dead(lease: &ObjectMeta, now: Timestamp) -> bool {
    Duration::try_from(now.duration_since(last_renewal(lease))).is_ok_and(|silence| silence >= DEATH)
}
