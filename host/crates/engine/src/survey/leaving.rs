//! Finds the objects that leave a release.

use std::collections::HashSet;

use shturval_api::{Identity, names};
use shturval_cluster::BriefMetadata;
use shturval_policy::deletion::{self, ObjectFacts};
use shturval_policy::plan::{self, Fault, Inventory, Leaving, Phase, Target};

use super::data::data_near;
use super::facts::Candidate;
use super::{Survey, fault_of, in_parallel};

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
}
