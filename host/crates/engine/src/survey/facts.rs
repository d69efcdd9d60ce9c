//! Gathers the facts about the objects that a change may delete: those that leave the release or have to be made anew,
//! and those of hooks.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use shturval_api::{Address, names};
use shturval_cluster::BriefMetadata;
use shturval_policy::deletion::{self, ObjectFacts, Purpose};
use shturval_policy::plan::{self, Fault, Former, Target};

use super::cascade;
use super::crd_users::CrdUsers;
use super::owners::DataOwners;
use super::{Survey, fault_of, in_parallel};
use crate::crds::Appliers;
use crate::shared;

/// An object that is there, and may be about to be deleted.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub address: &'a Address,
    pub live: &'a Present,
    /// None for the object of a hook.
    pub former: Option<&'a Former>,
}

/// An object as the cluster has it.
pub(super) struct Present {
    pub object: Arc<Value>,
    pub metadata: BriefMetadata,
}

impl From<Arc<Value>> for Present {
    fn from(object: Arc<Value>) -> Self {
        Self { metadata: BriefMetadata::deserialize(&object["metadata"]).unwrap_or_default(), object }
    }
}

/// Where an object is, with what is there. None if its kind is not served.
pub(super) type Place = Option<(Address, Option<Present>)>;

impl Survey<'_> {
    pub(super) async fn place(&self, object: &Value, any_version: bool) -> Result<Place, Fault> {
        let found = self.find(object, any_version).await.map_err(fault_of)?;
        Ok(found.map(|(address, live)| (address, live.map(|live| Arc::new(live).into()))))
    }

    /// The facts about one object of the manifest.
    pub(super) async fn facts_about(
        &self,
        target: &Target,
        former: &Former,
        address: &Address,
        live: &Arc<Value>,
    ) -> Result<ObjectFacts> {
        let candidate = Candidate { address, live: &live.clone().into(), former: Some(former) };
        Ok(self.facts(target, vec![candidate]).await.pop().context("it has not been judged")??)
    }

    pub(super) async fn facts(
        &self,
        target: &Target,
        candidates: Vec<Candidate<'_>>,
    ) -> Vec<Result<ObjectFacts, Fault>> {
        let may_own_data = |it: &&Address| target.spares_data() && !deletion::holds_data(&it.kind);
        let suspects = candidates.iter().map(|it| it.address).filter(may_own_data).collect();
        let owners = DataOwners::find(self.sharing.cluster, suspects).await.map_err(fault_of);
        let judge = async |candidate: &Candidate<'_>| {
            let (mut facts, live) = (self.plain_facts(target, candidate).await, &candidate.live.metadata);
            if may_own_data(&candidate.address) {
                let owners = owners.as_ref().map_err(Clone::clone)?;
                facts.dependent_data = live.uid.as_ref().and_then(|uid| owners.known.get(uid)).cloned();
                facts.possible_data = owners.doubt_about(candidate.address, live.created());
            }
            // These cost requests, so they are found out only where they decide.
            if !live.is_deleted() && deletion::reason_to_keep(&facts, target.purpose, target.prune).is_none() {
                self.add_costly_facts(&mut facts, candidate, target.purpose).await.map_err(fault_of)?;
            }
            Ok(facts)
        };
        in_parallel(candidates.iter().map(|candidate| judge(candidate)).collect()).await
    }

    async fn plain_facts(&self, target: &Target, Candidate { address, live, former }: &Candidate<'_>) -> ObjectFacts {
        let Present { object, metadata: live } = live;
        let own = match former {
            Some(former) => plan::facts_of_leaving(address, object, former, target.purpose),
            // A hook's object comes back at once, so only what it held or whose it was can be lost.
            None => ObjectFacts::of(&address.kind, object),
        };
        let facts = ObjectFacts {
            is_own_namespace: deletion::is_namespace(&address.kind) && address.name == target.release.namespace,
            other_owner: live.release().filter(|owner| *owner != target.release).map(|owner| owner.name),
            ..own
        };
        let Some((former, declared)) = former.and_then(|it| Some((it, it.copies.last()?))) else { return facts };
        ObjectFacts {
            other_claimant: self.sharing.claimant(&address.identity()),
            is_shared: shared::is_shared(self.sharing.default_hooks, self.sharing.service, declared).await,
            has_keep_policy: facts.has_keep_policy || live.says_keep(),
            predates_attempt: former.attempted.is_some_and(|attempted| live.created() < attempted),
            unreadable_service: self.sharing.unreadable(),
            ..facts
        }
    }

    async fn add_costly_facts(
        &self,
        facts: &mut ObjectFacts,
        candidate: &Candidate<'_>,
        purpose: Purpose,
    ) -> Result<()> {
        let (Candidate { address, live, .. }, cluster) = (candidate, self.sharing.cluster);
        let mut appliers = Appliers::parse(live.metadata.annotation(names::APPLIED_BY).unwrap_or_default());
        if purpose == Purpose::Uninstall {
            appliers.remove(self.sharing.service.name());
        }
        facts.applier = appliers.last_existing(cluster).await?;
        if facts.applier.is_none() && deletion::is_crd(&address.kind) {
            let users = self.crd_users.get_or_try_init(|| CrdUsers::read(&self.sharing)).await?;
            facts.applier = users.of(&address.name, &appliers);
            facts.possible_applier.clone_from(&users.unknown);
        }
        let content = cascade::kept_content(cluster, address, self.sharing.release).await;
        facts.kept_content = content.with_context(|| format!("cannot tell what would go with {address}"))?;
        Ok(())
    }
}
