//! Finds what is in the places of the objects that a chart's hooks make.

use std::collections::HashMap;

use serde_json::Value;
use shturval_cluster::BriefMetadata;
use shturval_policy::plan::{self, Found, HookObject, Phase, Progress, Target};

use super::facts::Candidate;
use super::{Survey, in_parallel};

impl Survey<'_> {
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
}
