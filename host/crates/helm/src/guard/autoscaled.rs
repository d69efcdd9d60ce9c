//! Keeps a change from undoing an autoscaler's work. Helm is given the live number of replicas, and afterwards the
//! stored manifest says again what the chart has rendered.

use std::collections::HashMap;

use anyhow::Result;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use parking_lot::Mutex;
use serde_json::Value;
use shturval_api::{Address, Identity, Kind, namespace_of};
use shturval_cluster::{ApiResult, Cluster};
use shturval_policy::release::ReleaseName;
use shturval_policy::replicas::{self, Replicas};
use shturval_util::json::map_at;

use super::chart_hooks;
use super::state::Guard;

/// An object of the release that has replicas.
pub(super) struct Workload {
    address: Address,
    /// What the revision that is being replaced declares.
    former: Option<i64>,
}

impl Workload {
    /// None if no new revision could take replicas from it.
    pub fn at_risk(address: &Address, declared: &Value, live: &Value) -> Option<Self> {
        let workload = Self { address: address.clone(), former: replicas::of(declared) };
        workload.replicas(live)?.are_at_risk().then_some(workload)
    }

    fn replicas(&self, live: &Value) -> Option<Replicas> {
        Some(Replicas { former: self.former, live: replicas::of(live)?, is_helms: replicas::is_helms(live) })
    }
}

/// The workloads to look after during one run of Helm.
pub(super) struct Autoscaled {
    workloads: Vec<Workload>,
    /// What the new revision declares, for each whose number has been replaced.
    declared: Mutex<HashMap<Identity, Option<i64>>>,
}

impl Autoscaled {
    pub fn new(workloads: Vec<Workload>) -> Self {
        Self { workloads, declared: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty()
    }
}

/// Whether a workload has an autoscaler once the release has these `objects`. One of the release's own counts only if
/// it is among them.
pub async fn will_be_autoscaled(
    cluster: &Cluster,
    release: &ReleaseName,
    address: &Address,
    objects: &[Value],
) -> ApiResult<bool> {
    let is_beside = |object: &&Value| namespace_of(object, &release.namespace) == address.namespace;
    if objects.iter().filter(is_beside).any(|object| replicas::is_scaled_by(object, address)) {
        return Ok(true);
    }
    let kind = Kind::of::<HorizontalPodAutoscaler>(true);
    let live: Vec<Value> = cluster.list(&kind, &address.namespace, &Default::default()).await?;
    let is_foreign = |autoscaler: &&Value| ReleaseName::owning(autoscaler).as_ref() != Some(release);
    Ok(live.iter().filter(is_foreign).any(|autoscaler| replicas::is_scaled_by(autoscaler, address)))
}

impl Guard<'_> {
    /// Puts the live numbers into the objects that are to be applied. Returns whether it has changed any.
    pub(super) async fn keep_replicas(&self, objects: &mut [Value], autoscaled: &Autoscaled) -> Result<bool> {
        let mut declared = HashMap::new();
        for workload @ Workload { address, .. } in &autoscaled.workloads {
            if !will_be_autoscaled(self.cluster, self.release, address, objects).await? {
                continue;
            }
            let live = self.cluster.get(address).await?.unwrap_or_default();
            let Some(numbers) = workload.replicas(&live) else { continue };
            let is_it = |object: &&mut Value| {
                Identity::possible(object, &self.release.namespace).contains(&address.identity())
                    && !chart_hooks::is_hook(object)
            };
            for object in objects.iter_mut().filter(is_it).filter(|object| numbers.outrank(replicas::of(object))) {
                declared.insert(self.key(object), replicas::of(object));
                set_replicas(object, Some(numbers.live));
            }
        }
        let is_changed = !declared.is_empty();
        *autoscaled.declared.lock() = declared;
        Ok(is_changed)
    }

    /// After Helm, if it has made a revision. Otherwise the number would come back by a repair, once the autoscaler
    /// is gone.
    pub(super) async fn store_declared_replicas(&mut self, previous: u32, autoscaled: &Autoscaled) -> Result<()> {
        let declared = std::mem::take(&mut *autoscaled.declared.lock());
        if declared.is_empty() || self.newest_revision() <= previous {
            return Ok(());
        }
        let mut objects = self.stored_objects(self.newest_revision()).await?;
        for object in objects.iter_mut() {
            if let Some(number) = declared.get(&self.key(object)) {
                set_replicas(object, *number);
            }
        }
        self.store_objects(self.newest_revision(), objects).await.map(drop)
    }
}

fn set_replicas(object: &mut Value, number: Option<i64>) {
    let spec = map_at(object, &["spec"]);
    match number {
        Some(number) => spec.insert("replicas".into(), number.into()),
        None => spec.remove("replicas"),
    };
}
