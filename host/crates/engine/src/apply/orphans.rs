//! Lets data outlast the hook that owns it.
//!
//! A hook's Job has to make way for its next run, and any hook may come to own a claim after the change was planned. So
//! this is found out just before the deletion. Kubernetes' own policy `Orphan` would leave the Job's Pods too.
//!
//! An owner that cannot be read cannot be freed either, so a hook that may own it has to stay.

use serde_json::json;
use shturval_api::{Address, Reason};
use shturval_cluster::{ApiError, ApiResult};
use shturval_policy::notices::Notice;
use shturval_policy::plan::{Fault, FaultKind};
use shturval_util::json::items;

use super::Executor;
use crate::survey::{DataOwners, fault_of};

/// The way out if the change is the repair of the API in question.
const WITHOUT_HOOKS: &str = "set extraargs no-hooks: \"true\" for one change";

impl Executor<'_> {
    /// Takes the references to these hooks off the objects that hold data, or own some.
    pub(super) async fn orphan_data(&self, hooks: Vec<&Address>) -> Result<(), Fault> {
        if !self.spares_data || hooks.is_empty() {
            return Ok(());
        }
        let owners = DataOwners::find(self.cluster, hooks.clone()).await.map_err(fault_of)?;
        for hook in hooks.into_iter().filter(|_| !owners.known.is_empty()) {
            let failed = |error: ApiError| error.fault().during(format!("cannot keep the data that {hook} owns"));
            let Some(live) = self.cluster.metadata(hook).await.map_err(failed)? else { continue };
            if let Some(doubt) = owners.doubt_about(hook, live.created()).filter(|_| !live.is_deleted()) {
                let remedy = format!("delete it by hand if it does not own that one, or {WITHOUT_HOOKS}");
                return Err(FaultKind::Passing.because(format!("the hook {hook} stays, because {doubt}; {remedy}")));
            }
            let orphaned = self.orphan_dependents(hook, &live.uid.unwrap_or_default(), &owners).await.map_err(failed);
            orphaned.map_err(|fault| fault.kind.because(format!("{fault}; if that lasts, {WITHOUT_HOOKS}")))?;
        }
        Ok(())
    }

    async fn orphan_dependents(&self, hook: &Address, uid: &str, owners: &DataOwners) -> ApiResult<()> {
        for (dependent, uid) in owners.references_to(uid) {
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
