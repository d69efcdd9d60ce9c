//! Takes objects of our kinds into their stores, from the watch and from the replies to writes.

use std::sync::Arc;
use std::time::Instant;

use kube::core::ObjectMeta;
use kube::core::object::{HasSpec, HasStatus};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use shturval_api::resource_version;

use super::context::Context;
use super::store::Store;

/// One of our kinds.
pub trait CustomKind:
    Resource<DynamicType = ()>
    + HasStatus<Status: Clone + PartialEq + Serialize + Send + Sync>
    + HasSpec<Spec: Default + Serialize>
    + Clone
    + std::fmt::Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Whether the operator can do without the CRD.
    const IS_OPTIONAL: bool = false;
    /// Whether changes to releases wait for edits of this kind to stop.
    const MUST_SETTLE: bool = true;

    fn store(context: &Context) -> &Store<Self>;
    /// Wakes the other objects that are concerned.
    fn changed(context: &Context, old: Option<&Self>, new: Option<&Self>);
}

/// Whether more than the status and the finalizers has changed.
fn differs(old: &ObjectMeta, new: &ObjectMeta) -> bool {
    (&old.uid, old.generation, &old.deletion_timestamp, &old.labels, &old.annotations)
        != (&new.uid, new.generation, &new.deletion_timestamp, &new.labels, &new.annotations)
}

/// Takes in the reply to a write, so that the next pass does not start from an older version.
pub fn offer<K: CustomKind>(context: &Context, object: K) -> Arc<K> {
    put::<K>(context, object, false)
}

/// Takes in an object, and wakes whom it concerns. `is_event` says that it comes from the watch.
pub fn put<K: CustomKind>(context: &Context, mut object: K, is_event: bool) -> Arc<K> {
    object.meta_mut().managed_fields = None;
    let (store, name, new) = (K::store(context), object.name_any(), Arc::new(object));
    let old = {
        let mut objects = store.objects.write();
        let same = objects.get(&name).filter(|known| known.meta().uid == new.meta().uid);
        let is_news = match same {
            Some(known) => {
                resource_version(known.meta()) < resource_version(new.meta()) || resource_version(new.meta()) == 0
            }
            // A reply must not bring back what the watch has seen deleted.
            None => is_event,
        };
        if !is_news {
            return new;
        }
        let is_edit = same.is_none_or(|known| {
            (known.meta().generation, &known.meta().deletion_timestamp)
                != (new.meta().generation, &new.meta().deletion_timestamp)
        });
        // First, so that no pass sees the object without its time.
        if is_edit {
            note_edit::<K>(context);
        }
        objects.insert(name.clone(), new.clone())
    };
    let is_significant = old.as_ref().is_none_or(|old| differs(old.meta(), new.meta()));
    if is_significant {
        K::changed(context, old.as_deref(), Some(&new));
    }
    if is_significant || is_event {
        store.wake(&name);
    }
    new
}

fn note_edit<K: CustomKind>(context: &Context) {
    if K::MUST_SETTLE {
        *context.last_edit.lock() = Instant::now();
    }
}

/// Takes in the deletion of an object.
pub fn remove<K: CustomKind>(context: &Context, name: &str) {
    note_edit::<K>(context);
    let removed = K::store(context).objects.write().remove(name);
    if let Some(old) = removed {
        K::changed(context, Some(&old), None);
        K::store(context).wake(name);
    }
}
