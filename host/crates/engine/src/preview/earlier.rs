//! What a plan's other changes will have done to the cluster when it comes to a service.

use std::collections::HashSet;

use serde_json::Value;
use shturval_api::{Address, Identity, namespace_of};
use shturval_util::json::{map_at, text};

/// The kinds that another service may need.
const NEEDED: [&str; 4] = ["CustomResourceDefinition", "Namespace", "Secret", "ConfigMap"];

/// The objects that will be there, and those that will be gone.
#[derive(Default)]
pub struct Earlier {
    /// In the order in which they are applied.
    pub applied: Vec<Value>,
    removed: HashSet<Identity>,
}

impl Earlier {
    /// Begins with the other objects of the user's files.
    pub fn new(files: &[Value]) -> Self {
        Self { applied: files.into(), removed: HashSet::new() }
    }

    /// Notes what a release in this namespace applies.
    pub fn apply<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>, home: &str) {
        for object in objects.into_iter().filter(|object| NEEDED.contains(&text(&object["kind"]))) {
            let mut placed = object.clone();
            map_at(&mut placed, &["metadata"]).insert("namespace".into(), namespace_of(object, home).into());
            self.applied.push(placed);
        }
    }

    /// Notes what it deletes.
    pub fn remove(&mut self, object: &Value, home: &str) {
        self.removed.extend(Identity::possible(object, home));
    }

    /// Whether the object at this address will be gone.
    pub fn removes(&self, address: &Address) -> bool {
        self.removed.contains(&address.identity())
    }
}
