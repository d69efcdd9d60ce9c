//! Reads what a plan has to know about the cluster. Every read is fresh, since a watch may lag behind a hook.
//!
//! An object that cannot be read is a finding like any other, and keeps no other from being read.

mod cascade;
mod crd_users;
mod data;
mod facts;
mod hooks;
mod leaving;
mod objects;
mod owners;

use anyhow::Context;
use futures::StreamExt;
use serde_json::Value;
use shturval_api::{Address, ObjectRef};
use shturval_cluster::ApiError;
use shturval_policy::crds::Stored;
use shturval_policy::plan::{Fault, FaultKind, Inventory, Live, Operation, Phase, Progress, Target};
use tokio::sync::OnceCell;

use self::crd_users::CrdUsers;
pub(crate) use self::data::data_near;
pub(crate) use self::owners::DataOwners;
use crate::crds::{ChartCrds, stored};
use crate::shared::Sharing;

/// As many as the cluster's client sends at once.
pub(crate) const AT_ONCE: usize = 16;

/// Looks at the cluster on behalf of one release.
pub(crate) struct Survey<'a> {
    sharing: Sharing<'a>,
    /// The `crds/` of the chart that is being deployed.
    crds: Option<&'a ChartCrds<'a>>,
    crd_users: OnceCell<CrdUsers>,
}

impl<'a> Survey<'a> {
    pub fn new(sharing: Sharing<'a>, crds: Option<&'a ChartCrds<'a>>) -> Self {
        Self { sharing, crds, crd_users: OnceCell::new() }
    }

    /// What the rest of a change depends on.
    pub async fn live(&self, target: &Target, inventory: &Inventory, progress: &Progress) -> Live {
        let hooks = self.hook_objects(target, progress);
        if progress.phase > Phase::Objects || target.operation == Operation::Test {
            return Live { hooks: hooks.await, ..Live::default() };
        }
        let (objects, leaving, hooks) =
            tokio::join!(self.objects(target, inventory), self.leaving(target, inventory), hooks);
        Live { objects, leaving, hooks }
    }

    /// For a CRD, the objects that writing `object` over `live` would prune.
    async fn stored_at_risk(&self, target: &Target, live: &Value, object: &Value) -> Stored {
        if live["kind"] != "CustomResourceDefinition" || !target.spares_data() {
            return Ok(Vec::new());
        }
        Box::pin(stored::at_risk(self.sharing.cluster, live, object)).await
    }

    /// Where an object is, and what is there. None if its kind is not served.
    async fn find(&self, object: &Value, any_version: bool) -> anyhow::Result<Option<(Address, Option<Value>)>> {
        let Sharing { cluster, release, .. } = self.sharing;
        cluster.find(object, &release.namespace, any_version).await.with_context(|| {
            let namespace = Some(shturval_api::namespace_of(object, &release.namespace).into());
            format!("cannot read {}", ObjectRef { namespace, ..ObjectRef::of(object) })
        })
    }
}

/// Runs some of the futures at a time, and returns their results in order.
pub(crate) async fn in_parallel<T>(futures: Vec<impl Future<Output = T>>) -> Vec<T> {
    futures::stream::iter(futures).buffered(AT_ONCE).collect().await
}

/// An error as the fault of a step.
pub(crate) fn fault_of(error: anyhow::Error) -> Fault {
    let of_api = error.downcast_ref::<ApiError>().map(|error| error.clone().fault().kind);
    of_api.or(error.downcast_ref::<Fault>().map(|fault| fault.kind)).unwrap_or(FaultKind::Inconclusive).because(error)
}
