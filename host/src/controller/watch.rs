//! The watch on one of our kinds, which gives each object an actor.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, ResourceExt};
use shturval_api::Kind;
use shturval_cluster::Lenient;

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

/// Keeps the kind's store current, for ever.
pub async fn follow<A: Actor>(context: &Arc<Context>) {
    let (store, kind) = (A::Object::store(context), Kind::of::<A::Object>(false));
    let api = Api::<Lenient<A::Object>>::all(context.engine.cluster.client.clone());
    let (mut events, mut listed, mut complaint) =
        (shturval_cluster::watch(api, Config::default().page_size(200)), HashSet::new(), String::new());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => drop(listed.insert(admit::<A>(context, object.0))),
            Ok(Event::InitDone) => {
                store
                    .matching(|object| !listed.contains(&object.name_any()))
                    .iter()
                    .for_each(|gone| remove::<A::Object>(context, &gone.name_any()));
                (listed, complaint) = Default::default();
                store.synced.cancel();
            }
            Ok(Event::Apply(object)) => drop(admit::<A>(context, object.0)),
            Ok(Event::Delete(object)) => remove::<A::Object>(context, &object.name_any()),
            // Discovery tells a missing CRD from a missing permission, which must not pass for "no plugins".
            Err(_)
                if A::Object::IS_OPTIONAL
                    && matches!(context.engine.cluster.kind(&kind.api_version, &kind.name).await, Ok(None)) =>
            {
                store.synced.cancel()
            }
            Err(error) => {
                if std::mem::replace(&mut complaint, error.to_string()) != complaint {
                    tracing::warn!(kind = kind.name, %error, "cannot watch; are the CRDs installed, and is the API server up?");
                }
            }
        }
    }
}
