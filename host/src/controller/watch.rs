//! The watch on one of our kinds, which gives each object an actor.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use shturval_api::Kind;
use shturval_cluster::{Event, Lenient, Scope, WatchState};

use super::actor::{self, Actor};
use super::context::Context;
use super::intake::{CustomKind, put, remove};

/// Stores the object, starts its actor if it has none, and returns its name.
fn admit<A: Actor>(context: &Arc<Context>, object: A::Object) -> String {
    let name = put(context, object, true).name_any();
    if let Some(wake) = A::Object::store(context).register_actor(&name) {
        tokio::spawn(actor::live::<A>(context.clone(), name.clone(), wake));
    }
    name
}

/// Ends a list that had these names.
fn keep_only<K: CustomKind>(context: &Context, listed: &HashSet<String>) {
    let store = K::store(context);
    for gone in store.matching(|object| !listed.contains(&object.name_any())) {
        remove::<K>(context, &gone.name_any());
    }
    store.synced.cancel();
}

/// Keeps the kind's store current, for ever.
pub async fn follow<A: Actor>(context: &Arc<Context>) -> Infallible {
    let (scope, listed) = (Scope::new(Kind::of::<A::Object>(false), ""), Mutex::new(HashSet::new()));
    let absorb = |event: Event<Lenient<A::Object>>| match event {
        Event::ListBegun => {
            listed.lock().clear();
            A::Object::store(context).begin_list();
        }
        Event::Listed(object) => drop(listed.lock().insert(admit::<A>(context, object.0))),
        Event::ListEnded => keep_only::<A::Object>(context, &std::mem::take(&mut listed.lock())),
        Event::Applied(object) => drop(admit::<A>(context, object.0)),
        Event::Deleted(object) => remove::<A::Object>(context, &object.name_any()),
        Event::State(state) => {
            match state {
                WatchState::NotServed if A::Object::IS_OPTIONAL => keep_only::<A::Object>(context, &HashSet::new()),
                WatchState::NotServed => {
                    tracing::warn!(kind = scope.kind.name, "cannot watch; are the CRDs installed?")
                }
                _ => {}
            }
            if A::Object::SHAPES_SERVICES {
                context.note_watch(&scope.kind.name, &state);
            }
        }
    };
    shturval_cluster::watch(&context.engine.cluster, &scope, Api::all, absorb).await
}
