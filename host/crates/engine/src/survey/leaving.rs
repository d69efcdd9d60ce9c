//! Gathers the facts about the objects that a change may delete: those that leave the release or have to be made anew,
//! and those of hooks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use shturval_api::{Address, Identity, names};
use shturval_cluster::BriefMetadata;
use shturval_policy::deletion::{self, ObjectFacts, Purpose};
use shturval_policy::plan::{self, Fault, Former, Found, HookObject, Inventory, Leaving, Phase, Progress, Target};

use super::cascade;
use super::crd_users::CrdUsers;
use super::data::data_near;
use super::owners::DataOwners;
use super::{Survey, fault_of, in_parallel};
use crate::crds::Appliers;
use crate::shared;

/// An object that is there, and may be about to be deleted.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    address: &'a Address,
    live: &'a Present,
    /// None for the object of a hook.
    former: Option<&'a Former>,
}

/// An object as the cluster has it.
struct Present {
    object: Arc<Value>,
    metadata: BriefMetadata,
}

impl From<Arc<Value>> for Present {
    fn from(object: Arc<Value>) -> Self {
        Self { metadata: BriefMetadata::deserialize(&object["metadata"]).unwrap_or_default(), object }
    }
}

/// Where an object is, with what is there. None if its kind is not served.
type Place = Option<(Address, Option<Present>)>;

impl Survey<'_> {
    pub(super) async fn leaving(&self, target: &Target, inventory: &Inventory) -> Vec<Leaving> {
        // An object that has become a hook is the hook's to delete.
        let hooks = [Phase::Before, Phase::After].into_iter().flat_map(|phase| target.hooks_of(phase));
        let hooks = hooks.filter(|_| target.operation.writes_objects()).map(|(_, hook)| &hook.object);
        let staying = target.objects.iter().chain(hooks);
        let staying: HashSet<_> = staying.flat_map(|it| Identity::possible(it, &target.release.namespace)).collect();
        let formers: Vec<_> = inventory.without(&staying).filter_map(|it| Some((it, it.declared()?))).collect();
        let places = in_parallel(formers.iter().map(|(_, declared)| self.place(declared, true)).collect()).await;

        let (mut found, mut seen) = (Vec::new(), staying.clone());
        for ((former, declared), place) in formers.into_iter().zip(&places) {
            let (address, present) = match place {
                Ok(Some((address, _))) if !seen.insert(address.identity()) => continue,
                Ok(Some((address, live))) => (Some(address), live.as_ref()),
                _ => (None, None),
            };
            let live = present.map(|present| &present.metadata);
            let leaving = Leaving {
                declared: declared.clone(),
                has_worked: former.worked.is_some(),
                address: address.cloned(),
                uid: place.as_ref().map(|_| live.and_then(|live| live.uid.clone())).map_err(Clone::clone),
                created: live.map(BriefMetadata::created).unwrap_or_default(),
                is_marked: live.and_then(BriefMetadata::release).as_ref() == Some(&target.release),
                is_going: live.is_some_and(BriefMetadata::is_deleted),
                is_pinned: live.is_some_and(|live| live.annotation(names::PINNED).is_some()),
                facts: ObjectFacts::default(),
            };
            found.push((
                leaving,
                address.zip(present).map(|(address, live)| Candidate { address, live, former: Some(former) }),
            ));
        }
        let candidates: Vec<_> = found.iter().filter_map(|it| it.1).collect();
        let mut facts = self.facts(target, candidates.clone()).await;
        Box::pin(self.add_nearby_data(target, inventory, &candidates, &mut facts)).await;
        let mut facts = facts.into_iter();
        let complete = |(leaving, candidate): (Leaving, Option<Candidate>)| match candidate.and_then(|_| facts.next()) {
            Some(Ok(facts)) => Leaving { facts, ..leaving },
            Some(Err(fault)) => Leaving { uid: Err(fault), ..leaving },
            None => leaving,
        };
        found.into_iter().map(complete).collect()
    }

    /// For the Secrets among the `candidates` that nothing else keeps.
    async fn add_nearby_data(
        &self,
        target: &Target,
        inventory: &Inventory,
        candidates: &[Candidate<'_>],
        facts: &mut [Result<ObjectFacts, Fault>],
    ) {
        let may_go = |facts: &ObjectFacts| {
            deletion::reason_to_keep(facts, target.purpose, target.prune).is_none_or(|reason| reason.is_for_now())
        };
        let mut secrets: Vec<_> = candidates.iter().zip(facts).collect();
        secrets.retain(|(it, facts)| plan::is_lasting_secret(&it.live.object) && facts.as_ref().is_ok_and(may_go));
        if secrets.is_empty() || !target.spares_data() {
            return;
        }
        let hooks = target.hooks.iter().map(|hook| &hook.object);
        let objects = target.objects.iter().chain(hooks).chain(inventory.objects()).map(AsRef::as_ref).collect();
        let namespaces = secrets.iter().map(|(it, _)| &*it.address.namespace).chain([&*target.release.namespace]);
        let data =
            data_near(self.sharing.cluster, &target.release, objects, namespaces.collect()).await.map_err(fault_of);
        for (_, facts) in secrets {
            *facts = facts
                .clone()
                .and_then(|facts| Ok(ObjectFacts { nearby_data: data.clone()?.map(|data| data.to_string()), ..facts }));
        }
    }

    pub(super) async fn hook_objects(&self, target: &Target, progress: &Progress) -> HashMap<usize, Found<HookObject>> {
        let phases = [Phase::Before, Phase::After].into_iter().filter(|phase| *phase >= progress.phase);
        let due: HashMap<_, _> = phases.flat_map(|phase| target.hooks_of(phase)).collect();
        let mut found = self.places_of_hooks(target, due.values().map(|hook| &*hook.object).collect()).await;
        for (hook, found) in due.values().zip(&mut found) {
            if let Found::Known(HookObject { live: Some(live), stored, .. }) = found {
                *stored = self.stored_at_risk(target, live, &hook.object).await;
            }
        }
        due.keys().copied().zip(found).collect()
    }

    /// What is in the places of these hooks' objects.
    pub async fn places_of_hooks(&self, target: &Target, objects: Vec<&Value>) -> Vec<Found<HookObject>> {
        let places = in_parallel(objects.into_iter().map(|object| self.place(object, false)).collect()).await;
        let existing = places.iter().filter_map(|place| match place {
            Ok(Some((address, Some(live)))) => Some(Candidate { address, live, former: None }),
            _ => None,
        });
        let mut facts = self.facts(target, existing.collect()).await.into_iter();
        let is_foreign =
            |live: &BriefMetadata| live.release().is_none() && live.annotation(plan::HOOK_EVENTS).is_none();
        let found = places.into_iter().map(|place| match place {
            Ok(Some((address, live))) => match live.as_ref().and_then(|_| facts.next()).transpose() {
                Ok(facts) => {
                    let is_foreign = live.as_ref().is_some_and(|live| is_foreign(&live.metadata));
                    Found::Known(HookObject {
                        address,
                        facts,
                        live: live.map(|live| live.object),
                        stored: Ok(Vec::new()),
                        is_foreign,
                    })
                }
                Err(fault) => Found::Unreadable(fault),
            },
            Ok(None) => Found::Unserved,
            Err(fault) => Found::Unreadable(fault),
        });
        found.collect()
    }

    async fn place(&self, object: &Value, any_version: bool) -> Result<Place, Fault> {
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

    async fn facts(&self, target: &Target, candidates: Vec<Candidate<'_>>) -> Vec<Result<ObjectFacts, Fault>> {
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
