//! What a rollback needs besides the care of an upgrade, because the cluster has moved on since its target was made.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;
use shturval_api::Reason;
use shturval_policy::deletion::Purpose;
use shturval_policy::notices::Notice;
use shturval_policy::one_way;
use shturval_policy::release::Release;
use shturval_util::json::text;

use super::state::Guard;
use crate::storage::Storage;

impl Guard<'_> {
    /// Unlike an upgrade, Helm's rollback takes over an object that has moved to another release since.
    pub(super) async fn refuse_objects_of_others(&self, wanted: &Arc<Release>, earlier: &[Arc<Release>]) -> Result<()> {
        let present = self.identities(earlier.iter().flat_map(|revision| revision.known_objects()));
        for candidate in self.survey(std::slice::from_ref(wanted), &present, Purpose::Change).await? {
            let Some(owner) = candidate.owner().filter(|owner| owner != self.release) else { continue };
            let is_shared = self.neighbours.is_shared(&candidate.declared).await;
            if !is_shared && Storage::new(self.cluster, &owner).may_exist(self.release).await? {
                let (revision, address) = (wanted.revision, &candidate.address);
                bail!("revision {revision} has {address}, which now belongs to release {}", owner.name);
            }
        }
        Ok(())
    }

    /// Edits the objects that are to be applied, so that they ask for nothing that Kubernetes never takes back.
    pub(super) async fn keep_one_way_changes(&self, objects: &mut [Value]) -> Result<()> {
        for object in objects.iter_mut().filter(|object| one_way::KINDS.contains(&text(&object["kind"]))) {
            let Some(address) = self.cluster.locate(object, &self.release.namespace).await? else { continue };
            let Some(live) = self.cluster.get(&address).await? else { continue };
            if let Some(staying) = one_way::accommodate(object, &live) {
                self.notify(Notice::warning(Reason::RollbackPartial, format!("{address} {staying}")));
            }
        }
        Ok(())
    }
}
