//! What `kubectl apply` makes of our objects, without asking the API server. A plan needs no right to write them.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use kube::core::object::{HasSpec, HasStatus};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shturval_api::{names, nulls, schema};
use shturval_util::json::{self, entries, map_at};

use super::input::Item;
use super::inventory::{ByName, Inventory};

/// How kubectl applies a manifest.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// It drops the keys whose value is null.
    ClientSide,
    ServerSide,
}

impl Method {
    /// How an object was applied last. None if it was written in another way.
    fn of(metadata: &ObjectMeta) -> Option<Self> {
        let has_manifest = metadata.annotations.as_ref().is_some_and(|all| all.contains_key(names::LAST_APPLIED));
        applied_sets(metadata).next().map(|_| Self::ServerSide).or(has_manifest.then_some(Self::ClientSide))
    }
}

/// An object that the files lack.
#[derive(Serialize)]
pub struct Pruned {
    pub kind: String,
    pub name: String,
}

impl Inventory {
    /// With the files applied, nulls and all.
    pub fn apply(self, items: &[Item]) -> Result<Self> {
        self.apply_by(items, Some(Method::ServerSide))
    }

    /// Without a `method`, an object is applied as it was last time, and a new one as the other services were.
    pub fn apply_by(mut self, items: &[Item], method: Option<Method>) -> Result<Self> {
        let habits: Vec<_> = self.services.values().filter_map(|service| Method::of(&service.metadata)).collect();
        let is_server_side = !habits.is_empty() && !habits.contains(&Method::ClientSide);
        let usual = if is_server_side { Method::ServerSide } else { Method::ClientSide };
        let method = |old: Option<&ObjectMeta>| method.or(old.and_then(Method::of)).unwrap_or(usual);
        for item in items {
            match item.kind() {
                _ if !item.is_ours() => self.others.push(item.value().clone()),
                "ShturvalServicePatch" => apply(&mut self.patches, item, method)?,
                "ShturvalRepoConfig" => apply(&mut self.repos, item, method)?,
                "ShturvalPlugin" => apply(&mut self.plugins, item, method)?,
                _ => apply(&mut self.services, item, method)?,
            }
        }
        Ok(self)
    }

    /// Deletes what the files lack. A service stays, as its finalizer has it do.
    pub fn prune(&mut self, items: &[Item]) -> Vec<Pruned> {
        let services = self.services.clone();
        let mut pruned = prune(&mut self.services, items);
        for (name, mut service) in services {
            self.services.entry(name).or_insert_with(|| {
                Arc::make_mut(&mut service).metadata.deletion_timestamp = Some(Time(Timestamp::now()));
                service
            });
        }
        pruned.extend(prune(&mut self.patches, items));
        pruned.extend(prune(&mut self.plugins, items));
        // Repositories have credentials, and so are often kept apart from the rest.
        if items.iter().any(|item| item.kind() == "ShturvalRepoConfig") {
            pruned.extend(prune(&mut self.repos, items));
        }
        pruned
    }
}

fn prune<K: Resource<DynamicType = ()>>(known: &mut ByName<K>, items: &[Item]) -> Vec<Pruned> {
    let kind = K::kind(&());
    let lacking = known.extract_if(.., |name, _| !items.iter().any(|item| item.is(&kind, name)));
    lacking.map(|(name, _)| Pruned { kind: kind.to_string(), name }).collect()
}

/// The file is laid over the object, which first loses what the file before it had. So what was set by hand stays.
fn apply<K>(known: &mut ByName<K>, item: &Item, method: impl Fn(Option<&ObjectMeta>) -> Method) -> Result<()>
where
    K: Resource + HasSpec<Spec: Serialize> + HasStatus<Status: Clone> + DeserializeOwned,
{
    // For its errors, which name the place.
    item.parse::<K>()?;
    let (old, metadata) = (known.get(item.name()), &item.value()["metadata"]);
    let mut file = json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}});
    file["spec"] = item.value()["spec"].clone();
    schema::drop_nulls(&mut file);
    // A saved object comes back as a new one.
    let labels = map_at(&mut file, &["metadata", "labels"]);
    labels.retain(|key, _| ![names::LOCATION_LABEL, names::RELEASE_LABEL].contains(&key.as_str()));
    map_at(&mut file, &["metadata", "annotations"]).remove(names::LAST_APPLIED);

    let method = method(old.map(|old| old.meta()));
    let mut merged = old.map_or(json!({}), |old| left_by_others(&**old, &file, method));
    json::overlay(map_at(&mut merged, &[]), map_at(&mut file, &[]));
    if method == Method::ClientSide {
        merged = nulls::without(map_at(&mut merged, &[]), &nulls::pointers(&file)).into();
        map_at(&mut merged, &["metadata", "annotations"]).insert(names::LAST_APPLIED.into(), file.to_string().into());
    }
    let mut new: K = serde_json::from_value(merged)?;
    let is_edited = old.is_none_or(|old| stored_spec(&**old) != stored_spec(&new));
    let ObjectMeta { labels, annotations, .. } = std::mem::take(new.meta_mut());
    let stored = old.map(|old| old.meta().clone()).unwrap_or_default();
    let (name, generation) = (Some(item.name().into()), Some(stored.generation.unwrap_or(0) + i64::from(is_edited)));
    *new.meta_mut() = ObjectMeta { name, labels, annotations, generation, managed_fields: None, ..stored };
    *new.status_mut() = old.and_then(|old| old.status().cloned());
    known.insert(item.name().into(), Arc::new(new));
    Ok(())
}

/// With a service's default mode, which the API server fills in.
fn stored_spec<K: HasSpec<Spec: Serialize>>(object: &K) -> Value {
    let mut spec = json!(object.spec());
    if spec.get("chart").is_some() && spec["mode"].is_null() {
        spec["mode"] = "auto".into();
    }
    spec
}

/// The labels, annotations and spec of an object, without what was applied earlier and is not in the `file` any more.
fn left_by_others<K: Resource + HasSpec<Spec: Serialize>>(object: &K, file: &Value, method: Method) -> Value {
    let mut left = json!({"metadata": {"labels": object.labels(), "annotations": object.annotations()}});
    let manifest = map_at(&mut left, &["metadata", "annotations"]).remove(names::LAST_APPLIED).unwrap_or_default();
    // What a tool such as Helm has written goes as a whole, since there is no telling which part is the file's.
    let is_kubectls = object.managed_fields().iter().any(|entry| entry.manager.as_deref() == Some("kubectl-create"));
    if is_kubectls || Method::of(object.meta()).is_some() {
        left["spec"] = json!(object.spec());
    }
    let manifest = serde_json::from_str(json::text(&manifest)).unwrap_or_default();
    // Another manager may apply a few fields of its own, but it is the file that has the required ones.
    let shared = |set: &Value| entries(&set["spec"]).filter(|(key, _)| file["spec"].get(key).is_some()).count();
    let sets = applied_sets(object.meta()).map(as_tree).filter(|_| method == Method::ServerSide);
    for applied in sets.max_by_key(shared).into_iter().chain([manifest]) {
        remove_dropped(&mut left, &applied, file);
    }
    left
}

/// The field sets of those who have applied the object server-side.
fn applied_sets(metadata: &ObjectMeta) -> impl Iterator<Item = &Value> {
    let entries = metadata.managed_fields.iter().flatten();
    let applied = entries.filter(|entry| entry.operation.as_deref() == Some("Apply") && entry.subresource.is_none());
    applied.filter_map(|entry| Some(&entry.fields_v1.as_ref()?.0))
}

fn as_tree(fields: &Value) -> Value {
    entries(fields).filter_map(|(key, inner)| Some((key.strip_prefix("f:")?, as_tree(inner)))).collect()
}

fn remove_dropped(live: &mut Value, applied: &Value, file: &Value) {
    let Some(fields) = live.as_object_mut() else { return };
    for (key, inner) in entries(applied) {
        let Some(field) = fields.get_mut(key) else { continue };
        remove_dropped(field, inner, &file[key]);
        let has_more = entries(inner).next().is_some() && entries(field).next().is_some();
        if file.get(key).is_none() && !has_more {
            fields.remove(key);
        }
    }
}
