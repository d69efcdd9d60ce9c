//! What a survey has found in the cluster.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use shturval_api::Address;
use shturval_util::json::text;

use super::fault::Fault;
use crate::crds::Stored;
use crate::deletion::ObjectFacts;

/// All that a plan has to know about the cluster.
#[derive(Default)]
pub struct Live {
    /// One for each of the target's objects. Empty if they are not written.
    pub objects: Vec<Found<Sighting>>,
    /// The objects that leave the release, in the order in which they were applied.
    pub leaving: Vec<Leaving>,
    /// By the hook's position in the target.
    pub hooks: HashMap<usize, Found<HookObject>>,
}

/// The result of looking an object up.
#[derive(Clone, Debug)]
pub enum Found<T> {
    /// The cluster has answered, be it that there is no such object.
    Known(T),
    /// The cluster does not serve its kind.
    Unserved,
    /// The object, or something that its step depends on, cannot be read.
    Unreadable(Fault),
}

impl<T> Found<T> {
    /// None unless the cluster has answered.
    pub fn known(&self) -> Option<&T> {
        if let Self::Known(found) = self { Some(found) } else { None }
    }
}

/// The place of one of the target's objects.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// Where it belongs.
    pub address: Address,
    /// What is there, with its `managedFields`.
    pub live: Option<Arc<Value>>,
    /// Whether it has an autoscaler after the change. Only found out where that matters.
    pub is_autoscaled: bool,
    /// Only found out for an object that is there without being the release's.
    pub ownership: Option<Ownership>,
    /// What may keep the live object from being deleted. Only found out for one that has to be made anew.
    pub facts: Option<ObjectFacts>,
    /// For a CRD, the objects that its new definition would prune.
    pub stored: Stored,
}

impl Sighting {
    /// One about which nothing else has been found out.
    pub fn new(address: Address, live: Option<Arc<Value>>) -> Self {
        Self { address, live, is_autoscaled: false, ownership: None, facts: None, stored: Ok(Vec::new()) }
    }

    /// When the live object was made.
    pub(super) fn created(&self) -> Option<Timestamp> {
        text(&self.live.as_ref()?["metadata"]["creationTimestamp"]).parse().ok()
    }
}

/// Whose an object is that the release would take over.
#[derive(Clone, Debug, PartialEq)]
pub enum Ownership {
    /// Any number of releases may have it.
    Shared,
    /// It belongs to this other release, which still exists.
    Release(String),
    /// It is the release's own namespace or CRD, or has only lost Helm's label.
    Adoptable,
    /// It is nobody's, and this is why it is not adopted.
    Foreign(String),
}

/// An object that a revision has had, and that the target lacks.
#[derive(Clone, Debug)]
pub struct Leaving {
    /// As the revisions declare it.
    pub declared: Arc<Value>,
    /// Whether the last revision that worked has it. Any other may never have got round to making it.
    pub has_worked: bool,
    /// Where it is, unless that could not be found out.
    pub address: Option<Address>,
    /// The uid of the live object, or none if there is no such object.
    pub uid: Result<Option<String>, Fault>,
    /// When the live object was made.
    pub created: Timestamp,
    /// Whether it names the release as its owner.
    pub is_marked: bool,
    /// Whether it has been deleted, and waits for its finalizers.
    pub is_going: bool,
    /// Whether an earlier version of the operator has left its temporary `keep` on it.
    pub is_pinned: bool,
    /// What may keep it from being deleted.
    pub facts: ObjectFacts,
}

/// The place of a hook's object.
#[derive(Clone, Debug)]
pub struct HookObject {
    /// Where it belongs.
    pub address: Address,
    /// What may keep an object that is there from being deleted. None if there is none.
    pub facts: Option<ObjectFacts>,
    /// What is there, with its `managedFields`.
    pub live: Option<Arc<Value>>,
    /// For a CRD, the objects that its new definition would prune.
    pub stored: Stored,
    /// Whether the object that is there is neither a hook nor any release's.
    pub is_foreign: bool,
}
