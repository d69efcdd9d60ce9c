//! Lets data outlast the hook that owns it.
//!
//! A hook's Job has to make way for its next run, and any hook may come to own a claim after the change was planned. So
//! this is found out just before the deletion. Kubernetes' own policy `Orphan` would leave the Job's Pods too.

use serde_json::json;
use shturval_api::{Address, Reason, names};
use shturval_cluster::{ApiResult, found};
use shturval_policy::notices::Notice;
use shturval_policy::plan::Fault;
use shturval_util::json::items;

use super::Executor;
use crate::survey::{DataOwners, Link, fault_of};

impl Executor<'_> {
    /// Takes the references to these hooks off the objects that hold data, or own some.
    pub(super) async fn orphan_data(&self, hooks: Vec<&Address>) -> Result<(), Fault> {
        if !self.spares_data || hooks.is_empty() {
            return Ok(());
        }
        let owners = DataOwners::find(self.cluster, hooks.clone()).await.map_err(fault_of)?;
        for hook in hooks.into_iter().filter(|_| !owners.known.is_empty()) {
            let orphaned = self.orphan_dependents(hook, &owners).await;
            orphaned.map_err(|error| error.fault().during(format!("cannot keep the data that {hook} owns")))?;
        }
        Ok(())
    }

    async fn orphan_dependents(&self, hook: &Address, owners: &DataOwners) -> ApiResult<()> {
        let Some(uid) = self.cluster.metadata(hook).await?.and_then(|live| live.uid) else { return Ok(()) };
        for Link { dependent, data, .. } in owners.links_to(&uid) {
            // Another attempt at an install has to know that this is data of its release.
            let mark = json!({"metadata": {"labels": {names::ORPHANED_BY_LABEL: self.release.name}}});
            found(self.cluster.patch(data, &mark).await)?;
            let Some(live) = self.cluster.get(dependent).await? else { continue };
            let (references, version) = (&live["metadata"]["ownerReferences"], &live["metadata"]["resourceVersion"]);
            let others: Vec<_> = items(references).iter().filter(|owner| owner["uid"] != *uid).collect();
            let patch = json!({"metadata": {"ownerReferences": others, "resourceVersion": version}});
            self.cluster.patch(dependent, &patch).await?;
            let message = format!("{dependent} is kept, because it may hold data; the hook {hook} no longer owns it");
            (self.notify)(Notice::warning(Reason::ObjectKept, message));
        }
        Ok(())
    }
}
