//! Takes objects of our kinds into their stores, from the watch and from the replies to writes.

use std::sync::Arc;
use std::time::Instant;

use kube::core::ObjectMeta;
use kube::core::object::{HasSpec, HasStatus};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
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
    /// Whether the kind says what services should be. Changes wait for its edits to stop, and verdicts need its watch.
    const SHAPES_SERVICES: bool = true;

    fn store(context: &Context) -> &Store<Self>;
    /// Wakes the other objects that are concerned.
    fn changed(context: &Context, old: Option<&Self>, new: Option<&Self>);
}

/// Whether more than the status and the finalizers has changed.
fn differs(old: &ObjectMeta, new: &ObjectMeta) -> bool {
    (&old.uid, old.generation, &old.deletion_timestamp, &old.labels, &old.annotations)
        != (&new.uid, new.generation, &new.deletion_timestamp, &new.labels, &new.annotations)
}

/// Whether `listed`, which is known to be the later reading, is from an etcd that was restored to before `known`.
fn is_rewound<K: CustomKind>(known: &K, listed: &K) -> bool {
    let (old, new) = (known.meta(), listed.meta());
    resource_version(new) < resource_version(old)
        || new.generation < old.generation
        || (new.generation == old.generation && json!(listed.spec()) != json!(known.spec()))
}

/// Takes in the reply to a write, so that the next pass does not start from an older version.
pub fn offer<K: CustomKind>(context: &Context, object: K) -> Arc<K> {
    put::<K>(context, object, false)
}

/// Takes in an object, and wakes whom it concerns. `is_event` says that it comes from the watch.
pub fn put<K: CustomKind>(context: &Context, mut object: K, is_event: bool) -> Arc<K> {
    object.meta_mut().managed_fields = None;
    let (store, name, new) = (K::store(context), object.name_any(), Arc::new(object));
    let (old, has_gone_back) = {
        let mut objects = store.objects.write();
        let same = objects.get(&name).filter(|known| known.meta().uid == new.meta().uid);
        let mut predating_list = store.predating_list.lock();
        let has_gone_back =
            is_event && predating_list.contains(&name) && same.is_some_and(|it| is_rewound(&**it, &new));
        let is_news = match same {
            Some(_) if has_gone_back => true,
            Some(known) => {
                resource_version(known.meta()) < resource_version(new.meta()) || resource_version(new.meta()) == 0
            }
            // A reply must not bring back what the watch has seen deleted.
            None => is_event,
        };
        if is_news || is_event {
            predating_list.remove(&name);
        }
        if !is_news {
            return new;
        }
        store.rewound.lock().extend(has_gone_back.then(|| name.clone()));
        let is_edit = same.is_none_or(|known| {
            (known.meta().generation, &known.meta().deletion_timestamp)
                != (new.meta().generation, &new.meta().deletion_timestamp)
        });
        // First, so that no pass sees the object without its time.
        if is_edit || has_gone_back {
            note_edit::<K>(context);
        }
        (objects.insert(name.clone(), new.clone()), has_gone_back)
    };
    let is_significant = has_gone_back || old.as_ref().is_none_or(|old| differs(old.meta(), new.meta()));
    if is_significant {
        K::changed(context, old.as_deref(), Some(&new));
    }
    if is_significant || is_event {
        store.wake(&name);
    }
    new
}

fn note_edit<K: CustomKind>(context: &Context) {
    if K::SHAPES_SERVICES {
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
