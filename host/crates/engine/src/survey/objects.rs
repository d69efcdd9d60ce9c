//! Looks up the objects that a release is to have.

use anyhow::{Context, Result};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::Value;
use shturval_api::{Address, Kind, namespace_of};
use shturval_cluster::ApiResult;
use shturval_policy::plan::{self, Found, Inventory, Operation, Ownership, Sighting, Target};
use shturval_policy::release::ReleaseName;
use shturval_policy::{deletion, replicas};

use super::{Survey, fault_of, in_parallel};
use crate::shared::{self, Sharing};

impl Survey<'_> {
    pub(super) async fn objects(&self, target: &Target, inventory: &Inventory) -> Vec<Found<Sighting>> {
        let look = async |object: &Value| match self.sighting(target, inventory, object).await {
            Ok(sighting) => sighting.map_or(Found::Unserved, Found::Known),
            Err(error) => Found::Unreadable(fault_of(error)),
        };
        let objects = target.objects.iter().filter(|_| target.operation.writes_objects());
        in_parallel(objects.map(|object| look(object)).collect()).await
    }

    async fn sighting(&self, target: &Target, inventory: &Inventory, object: &Value) -> Result<Option<Sighting>> {
        // The cluster may have moved on since the revision of a rollback was rendered.
        let Some((address, live)) = self.find(object, target.operation == Operation::Rollback).await? else {
            return Ok(None);
        };
        let (former, mut is_autoscaled, mut ownership) = (inventory.at(&address), false, None);
        if live.as_ref().is_some_and(|live| plan::needs_autoscalers(object, former, live)) {
            let objects = target.objects.iter().map(AsRef::as_ref);
            let found = self.sharing.will_be_autoscaled(&address, objects.collect()).await;
            is_autoscaled = found.with_context(|| format!("cannot tell whether {address} has an autoscaler"))?;
        }
        if let Some(live) = live.as_ref().filter(|live| plan::needs_ownership(target, former, live)) {
            let found = self.ownership(&address, object, live).await;
            ownership = Some(found.with_context(|| format!("cannot tell whose {address} is"))?);
        }
        let mut sighting = Sighting { is_autoscaled, ownership, ..Sighting::new(address, live.map(Into::into)) };
        if let Some(live) = &sighting.live {
            sighting.stored = self.stored_at_risk(target, live, object).await;
        }
        if let Some((former, live)) = former.zip(sighting.live.as_ref())
            && plan::is_outdated(target, inventory, object, &sighting)
        {
            sighting.facts = Some(Box::pin(self.facts_about(target, former, &sighting.address, live)).await?);
        }
        Ok(Some(sighting))
    }

    async fn ownership(&self, address: &Address, object: &Value, live: &Value) -> Result<Ownership> {
        let Sharing { release, default_hooks, service, .. } = self.sharing;
        let is_shared = |object| shared::is_shared(default_hooks, service, object);
        if is_shared(object).await && is_shared(live).await {
            return Ok(Ownership::Shared);
        }
        if let Some(owner) = self.sharing.living_owner(live).await? {
            return Ok(Ownership::Release(owner.name));
        }
        let is_own_namespace = deletion::is_namespace(&address.kind) && address.name == release.namespace;
        if is_own_namespace || ReleaseName::owning(live).as_ref() == Some(release) {
            return Ok(Ownership::Adoptable);
        }
        let objection = match self.crds {
            Some(crds) => crds.objection_to_move(address, object, live).await?,
            None => Some(crate::crds::TAKE_OVER.into()),
        };
        Ok(objection.map_or(Ownership::Adoptable, Ownership::Foreign))
    }
}

impl Sharing<'_> {
    /// Whether a workload has an autoscaler once the release has these `objects`. One of the release's own counts only
    /// if it is among them.
    pub(crate) async fn will_be_autoscaled(&self, address: &Address, objects: Vec<&Value>) -> ApiResult<bool> {
        let is_beside = |object: &&Value| namespace_of(object, &self.release.namespace) == address.namespace;
        if objects.into_iter().filter(is_beside).any(|object| replicas::is_scaled_by(object, address)) {
            return Ok(true);
        }
        let kind = Kind::of::<HorizontalPodAutoscaler>(true);
        let live: Vec<Value> = self.cluster.list(&kind, &address.namespace, &Default::default()).await?;
        let is_foreign = |autoscaler: &&Value| ReleaseName::owning(autoscaler).as_ref() != Some(self.release);
        Ok(live.iter().filter(is_foreign).any(|autoscaler| replicas::is_scaled_by(autoscaler, address)))
    }
}
