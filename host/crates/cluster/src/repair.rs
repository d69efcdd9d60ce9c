//! Writes one object as Helm would, so that the next upgrade meets no stranger among its field managers.

use serde_json::Value;
use shturval_api::{Address, names};
use shturval_policy::drift::Declared;
use shturval_policy::managers;
use shturval_util::json::{self, text};

use crate::apply::{at_version_of, unite_owners};
use crate::client::Cluster;
use crate::error::ApiResult;
use crate::request::Writer;

/// How a repair is sent to the API server.
#[derive(Clone, Copy)]
pub enum Method {
    /// A server-side apply that takes over the fields of other managers.
    Apply,
    /// A JSON merge patch.
    /// Replaces lists whole. An apply cannot undo an edit to an item's key, nor take a list with a repeated one.
    Merge,
}

/// Finds by a dry run which `suspects`, which are JSON pointers, a write would really change, and a method that works.
pub async fn confirm(
    cluster: &Cluster,
    address: &Address,
    declared: &Declared,
    live: &Value,
    suspects: &[String],
) -> ApiResult<(Vec<String>, Method)> {
    let attempt =
        async |method| send(cluster, address, declared, Some(live), method, true).await.map(|result| (result, method));
    let (result, method) = match attempt(Method::Apply).await {
        Err(error) if error.code == 422 || error.defies_apply() => attempt(Method::Merge).await?,
        other => other?,
    };
    Ok((suspects.iter().filter(|pointer| result.pointer(pointer) != live.pointer(pointer)).cloned().collect(), method))
}

/// Finds by a dry run which `additions` a removal would really take away. The server gives some a default again.
pub async fn confirm_removal(
    cluster: &Cluster,
    address: &Address,
    live: &Value,
    mut additions: Vec<String>,
) -> ApiResult<Vec<String>> {
    let result = send_without(cluster, address, live, &additions, true).await?;
    additions.retain(|pointer| result.pointer(pointer) != live.pointer(pointer));
    Ok(additions)
}

/// Removes fields and list items, in this order. Fails with a conflict if the object is no longer `live`.
pub async fn remove(cluster: &Cluster, address: &Address, live: &Value, additions: &[String]) -> ApiResult<()> {
    send_without(cluster, address, live, additions, false).await.map(drop)
}

async fn send_without(
    cluster: &Cluster,
    address: &Address,
    live: &Value,
    pointers: &[String],
    dry_run: bool,
) -> ApiResult<Value> {
    let mut body = live.clone();
    pointers.iter().for_each(|pointer| drop(json::remove(&mut body, pointer)));
    cluster.replace(address, &body, Writer { manager: names::HELM_MANAGER, dry_run }).await
}

/// Writes the declared object in Helm's name. Fails with a conflict if the object is no longer `live`.
pub async fn write(
    cluster: &Cluster,
    address: &Address,
    declared: &Declared,
    live: Option<&Value>,
    method: Method,
) -> ApiResult<()> {
    let written = match send(cluster, address, declared, live, method, false).await {
        Err(error) if live.is_none() && (error.code == 422 || error.defies_apply()) => {
            let writer = Writer { manager: names::HELM_MANAGER, dry_run: false };
            cluster.create_as(&address.kind, &address.namespace, &declared.0, writer).await?
        }
        other => other?,
    };
    // A merge has made `helm` by Update a second owner, whose fields no later apply would remove.
    if matches!(method, Method::Merge) && managers::is_applied_by_helm(&written, "") {
        unite_owners(cluster, address, written, |_| None).await?;
    }
    Ok(())
}

/// Applies an object in Helm's name, or writes it plainly if only the apply objects. `live` is null if there is none.
pub async fn write_leniently(cluster: &Cluster, address: &Address, object: &Value, live: &Value) -> ApiResult<()> {
    let writer = Writer { manager: names::HELM_MANAGER, dry_run: false };
    let written = match cluster.apply(address, object, writer).await {
        Err(error) if error.defies_apply() && live.is_null() => {
            cluster.create_as(&address.kind, &address.namespace, object, writer).await
        }
        Err(error) if error.defies_apply() => cluster.merge(address, object, writer).await,
        other => other,
    };
    written.map(drop)
}

async fn send(
    cluster: &Cluster,
    address: &Address,
    declared: &Declared,
    live: Option<&Value>,
    method: Method,
    dry_run: bool,
) -> ApiResult<Value> {
    let mut body = declared.0.clone();
    if let Some(live) = live {
        drop_nulls(&mut body);
        if matches!(method, Method::Merge) {
            clear_rolling_update(&mut body, live);
        }
        // A dry run changes nothing, so it need not fail each time that a controller writes the status. The merge is
        // the last resort, and its failure has to be about `live`.
        if !(dry_run && matches!(method, Method::Apply)) {
            body = at_version_of(body, live);
        }
    }
    let writer = Writer { manager: names::HELM_MANAGER, dry_run };
    match method {
        Method::Apply => cluster.apply(address, &body, writer).await,
        Method::Merge => cluster.merge(address, &body, writer).await,
    }
}

/// A null declares nothing, but written it would reset what an autoscaler, say, has put there.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The server adds `rollingUpdate` to a strategy of that type, and refuses it in any other.
fn clear_rolling_update(patch: &mut Value, live: &Value) {
    for pointer in ["/spec/strategy", "/spec/updateStrategy"] {
        let is_rolling = live.pointer(pointer).is_some_and(|strategy| strategy["type"] == "RollingUpdate");
        if let Some(Value::Object(strategy)) = patch.pointer_mut(pointer).filter(|_| is_rolling)
            && strategy.get("type").is_some_and(|kind| kind != "RollingUpdate")
        {
            strategy.entry("rollingUpdate").or_insert(Value::Null);
        }
    }
}

/// The field manager that most likely wrote this field. `object` still has its `managedFields`.
pub fn last_foreign_writer<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    let keys = pointer.split('/').skip(1).take_while(|key| key.parse::<usize>().is_err());
    let owned: String = keys.map(|key| format!("/f:{key}")).collect();
    let foreign =
        managers::of(object).iter().filter(|it| it["manager"] != names::HELM_MANAGER && it["subresource"] != "status");
    foreign
        .max_by_key(|it| (it["fieldsV1"].pointer(&owned).is_some(), text(&it["time"])))
        .map(|it| json::text(&it["manager"]))
}
