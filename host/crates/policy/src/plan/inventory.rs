//! The objects that a release's revisions have had.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use shturval_api::{Address, Identity};
use shturval_util::json::text;

use crate::release::{Release, State};

/// One object, as the revisions declare it.
#[derive(Clone, Debug, Default)]
pub struct Former {
    /// The copy of the last revision that worked.
    pub worked: Option<Arc<Value>>,
    /// Each different copy, oldest first.
    pub copies: Vec<Arc<Value>>,
    /// When the failed attempt that brought it into the release began. None if a revision that worked has it.
    pub attempted: Option<Timestamp>,
    /// Whether a revision after the last that worked has been pruned, so that nobody knows what it has written.
    pub has_gaps: bool,
}

impl Former {
    /// The copy that has worked, or else the newest.
    pub fn declared(&self) -> Option<&Arc<Value>> {
        self.worked.as_ref().or(self.copies.last())
    }

    /// Whether every known revision that may have written the object declares just this.
    pub(super) fn is_only(&self, object: &Value) -> bool {
        self.worked.is_some() && self.copies.iter().all(|copy| **copy == *object)
    }
}

/// Every object that a release may have in the cluster.
#[derive(Default)]
pub struct Inventory {
    /// In the order in which they were first applied.
    objects: Vec<Former>,
    /// Under both identities that each may have.
    positions: HashMap<Identity, usize>,
    /// The hooks of the last revision that worked.
    hooks: HashMap<Identity, Arc<Value>>,
    namespace: String,
}

impl Inventory {
    /// `revisions` are oldest first, and `worked` is the number of the last that worked.
    pub fn new(revisions: &[Arc<Release>], worked: Option<u32>, namespace: &str) -> Self {
        let since_worked = revisions.iter().map(|it| it.revision).filter(|number| Some(*number) >= worked);
        let has_gaps = worked.is_some_and(|worked| since_worked.zip(worked..).any(|(found, next)| found != next));
        let mut inventory = Self { namespace: namespace.into(), ..Self::default() };
        for revision in revisions {
            let has_worked_last = worked == Some(revision.revision);
            let has_worked = has_worked_last || matches!(revision.state, State::Deployed | State::Superseded);
            // An object with a generated name cannot be found again.
            let objects: Vec<_> =
                revision.known_objects().filter(|it| !text(&it["metadata"]["name"]).is_empty()).collect();
            let identities: Vec<_> = objects.iter().map(|it| Identity::possible(it, namespace)).collect();
            // Of an object that is rendered twice, only the last copy has been written.
            let last: HashMap<_, _> = identities.iter().zip(0..).collect();
            let is_last = identities.iter().zip(0..).map(|(identity, index)| last[identity] == index);
            for (object, _) in objects.into_iter().zip(is_last).filter(|(_, is_last)| *is_last) {
                let (former, object) = (inventory.entry(&object, revision.created), Arc::new(object));
                former.attempted.take_if(|_| has_worked);
                former.has_gaps = has_gaps;
                former.copies.retain(|copy| *copy != object);
                former.copies.push(object.clone());
                if has_worked_last {
                    former.worked = Some(object);
                }
            }
        }
        inventory
    }

    /// The same with the objects of the hooks of the last revision that worked.
    pub fn with_hooks(mut self, hooks: Vec<Value>) -> Self {
        for object in hooks.into_iter().map(Arc::new) {
            self.hooks.extend(Identity::possible(&object, &self.namespace).map(|it| (it, object.clone())));
        }
        self
    }

    fn entry(&mut self, object: &Value, attempted: Timestamp) -> &mut Former {
        let [namespaced, cluster_wide] = Identity::possible(object, &self.namespace);
        let position = *self.positions.entry(namespaced).or_insert(self.objects.len());
        self.positions.insert(cluster_wide, position);
        if position == self.objects.len() {
            self.objects.push(Former { attempted: Some(attempted), ..Former::default() });
        }
        &mut self.objects[position]
    }

    /// What the revisions have had at this address.
    pub fn at(&self, address: &Address) -> Option<&Former> {
        self.objects.get(*self.positions.get(&address.identity())?)
    }

    /// Each object, as it is declared.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Value>> {
        self.objects.iter().filter_map(Former::declared)
    }

    /// What the last revision that worked has had as a hook at this address.
    pub(super) fn hook_at(&self, address: &Address) -> Former {
        let worked = self.hooks.get(&address.identity()).cloned();
        Former { copies: worked.iter().cloned().collect(), worked, ..Former::default() }
    }

    /// What the release is known to have put there, as a hook or not. Any attempt may have run a hook since.
    pub(super) fn before_hook_at(&self, address: &Address) -> Former {
        Former { has_gaps: true, ..self.at(address).cloned().unwrap_or_else(|| self.hook_at(address)) }
    }

    /// Whether some revision has had this object in its manifest.
    pub(super) fn has_had(&self, object: &Value) -> bool {
        self.positions.contains_key(&Identity::possible(object, &self.namespace)[0])
    }

    /// The copy that the last revision that worked has of this hook's object.
    pub(super) fn former_hook(&self, object: &Value) -> Option<&Arc<Value>> {
        self.hooks.get(&Identity::possible(object, &self.namespace)[0])
    }

    /// The objects that may not be among `staying`. One without a namespace may be there under its other identity.
    pub fn without<'a>(&'a self, staying: &'a HashSet<Identity>) -> impl Iterator<Item = &'a Former> {
        let stays = |object: &Value| staying.contains(&Identity::possible(object, &self.namespace)[0]);
        self.objects.iter().filter(move |former| former.declared().is_some_and(|object| !stays(object)))
    }
}
