//! Random changes and their rollbacks, planned against a model of the API server and of the controllers that delete
//! data.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use shturval_api::{Address, Kind, PrunePolicy};
use shturval_util::json::{entries, items, map_at, text};
use shturval_util::secrets::contents;

use super::filled::is_lasting_secret;
use super::inventory::Inventory;
use super::live::{Found, Leaving, Live, Sighting};
use super::plan;
use super::progress::Progress;
use super::removals::facts_of_leaving;
use super::step::Action;
use super::target::{Operation, Target};
use super::write::Write;
use crate::deletion::{ObjectFacts, Purpose};
use crate::release::{Release, ReleaseName, State};
use crate::{crds, holding};

const SEEDS: u64 = 2000;
const FIELDS: [&str; 3] = ["a", "b", "c"];
const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// A cluster with one release.
#[derive(Default)]
struct Model {
    /// By name.
    objects: BTreeMap<String, Value>,
    /// The custom resources of the chart's CRD, which people have made.
    stored: Vec<Value>,
    /// The claims that the StatefulSet has made, and the database's controller.
    claims: BTreeSet<String>,
    revisions: Vec<Arc<Release>>,
    prune: PrunePolicy,
}

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    map_at(&mut object, &[]).extend(entries(&rest).map(|(key, value)| (key.clone(), value.clone())));
    object
}

fn some_fields(rng: &mut Rng, value: impl Fn(&mut Rng) -> Value) -> Value {
    let names: Vec<_> = FIELDS.into_iter().filter(|_| rng.bool()).collect();
    names.into_iter().map(|name| (name, value(rng))).collect()
}

fn schema(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 1 } else { 5 }) {
        0 => json!({"type": "string"}),
        1 => json!({"type": "array", "items": schema(rng, depth - 1)}),
        2 => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
        _ => json!({"type": "object", "properties": some_fields(rng, |rng| schema(rng, depth - 1))}),
    }
}

fn instance(rng: &mut Rng, schema: &Value) -> Value {
    match text(&schema["type"]) {
        "string" => json!("stored"),
        "array" => json!([instance(rng, &schema["items"])]),
        _ if schema["properties"].is_null() => some_fields(rng, |_| json!({"a": "stored"})),
        _ => {
            let used: Vec<_> = entries(&schema["properties"]).filter(|_| rng.bool()).collect();
            used.into_iter().map(|(key, schema)| (key, instance(rng, schema))).collect()
        }
    }
}

/// As the API server does it.
fn prune(value: &mut Value, schema: &Value) {
    let keeps_unknown = schema["x-kubernetes-preserve-unknown-fields"] == true;
    match value {
        Value::Array(_) if keeps_unknown && schema["items"].is_null() => {}
        Value::Array(list) => list.iter_mut().for_each(|item| prune(item, &schema["items"])),
        Value::Object(fields) => fields.retain(|key, field| {
            schema["properties"].get(key).inspect(|schema| prune(field, schema)).is_some() || keeps_unknown
        }),
        _ => {}
    }
}

fn manifest(rng: &mut Rng) -> Vec<Value> {
    let spec = json!({"type": "object", "properties": some_fields(rng, |rng| schema(rng, 2))});
    let whole = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": whole});
    let set = json!({
        "replicas": rng.u8(..4),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": if rng.bool() { "Delete" } else { "Retain" }},
    });
    let keys = some_fields(rng, |rng| if rng.bool() { json!("") } else { json!(rng.u32(..).to_string()) });
    let mut objects = vec![
        object("v1", "Secret", "keys", json!({"stringData": keys})),
        object("v1", "PersistentVolumeClaim", "claim", Value::Null),
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "crd", json!({"spec": {"versions": [version]}})),
        object("apps/v1", "StatefulSet", "set", json!({"spec": set})),
        object("a.example/v1", "Database", "database", Value::Null),
    ];
    objects.retain(|_| rng.u8(..4) > 0);
    objects
}

fn address(object: &Value) -> Address {
    let [api_version, name] = ["apiVersion", "kind"].map(|key| text(&object[key]).to_owned());
    let kind = Kind { api_version, plural: name.to_lowercase(), name, namespaced: true };
    Arc::new(kind).at("shop", text(&object["metadata"]["name"]))
}

impl Model {
    /// Makes a revision with these objects, unless that needs an approval.
    fn change(&mut self, operation: Operation, objects: &[Value], rng: &mut Rng) {
        let (release, wanted) = (ReleaseName::new("shop", "db"), objects.iter().cloned().map(Arc::new).collect());
        let mut target = Target { release, operation, objects: wanted, prune: self.prune, ..Target::default() };
        target.extra.force_replace = rng.bool();
        let last = &self.revisions[self.revisions.len().saturating_sub(1)..];
        let inventory = Inventory::new(last, last.first().map(|it| it.revision), "shop");
        let plan = plan(&target, &inventory, &self.survey(&target, &inventory), &Progress::default());
        if !plan.losses.is_empty() {
            return;
        }
        for step in plan.steps() {
            match &step.action {
                Action::Apply(_, write) => self.write(write),
                Action::Delete(deletion) => self.delete(&deletion.address.name),
                _ => {}
            }
        }
        let (revision, objects) =
            (self.revisions.len() as u32 + 1, objects.iter().map(|it| it.to_string().into()).collect());
        self.revisions.push(Release { revision, state: State::Deployed, objects, ..Release::default() }.into());
    }

    fn survey(&self, target: &Target, inventory: &Inventory) -> Live {
        let sighting = |object: &Arc<Value>| {
            let live = self.objects.get(&address(object).name);
            let is_at_risk = live.is_some_and(|live| !crds::versions_at_risk(live, object).is_empty());
            let stored = Ok(if is_at_risk { self.stored.clone() } else { Vec::new() });
            Found::Known(Sighting { stored, ..Sighting::new(address(object), live.cloned().map(Arc::new)) })
        };
        let leaving = |declared: &Arc<Value>| {
            let address = address(declared);
            let (live, former) = (&self.objects[&address.name], inventory.at(&address).unwrap());
            let nearby_data = (is_lasting_secret(live) && self.has_data()).then(|| "data".into());
            Leaving {
                facts: ObjectFacts { nearby_data, ..facts_of_leaving(&address, live, former, Purpose::Change) },
                declared: declared.clone(),
                has_worked: true,
                address: Some(address),
                uid: Ok(Some("uid".into())),
                created: Timestamp::UNIX_EPOCH,
                is_marked: true,
                is_going: false,
                is_pinned: false,
            }
        };
        let leaves = |former: &&Arc<Value>| target.objects.iter().all(|it| address(it) != address(former));
        let leaving = inventory.objects().filter(leaves).map(leaving).collect();
        Live { objects: target.objects.iter().map(sighting).collect(), leaving, ..Live::default() }
    }

    fn has_data(&self) -> bool {
        !self.claims.is_empty() || self.objects.values().any(holding::stores_data)
    }

    fn write(&mut self, write: &Write) {
        let (name, mut object) = (write.address.name.clone(), write.plain());
        let live = self.objects.remove(&name).unwrap_or_default();
        for key in ["finalizers", "managedFields"] {
            object["metadata"][key] = live["metadata"][key].clone();
        }
        let replicas = |set: &Value| set["spec"]["replicas"].as_u64().unwrap_or(0);
        if object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete" {
            (replicas(&object)..replicas(&live)).for_each(|ordinal| _ = self.claims.remove(&format!("data-{ordinal}")));
        }
        if let Some(schema) = object.pointer(SCHEMA) {
            self.stored.iter_mut().for_each(|stored| prune(&mut stored["spec"], &schema["properties"]["spec"]));
        }
        if object["kind"] == "Secret" {
            let encode = |(key, content): (String, Vec<u8>)| (key, BASE64_STANDARD.encode(content));
            object["data"] = contents(&object).into_iter().map(encode).collect();
            map_at(&mut object, &[]).remove("stringData");
        }
        self.objects.insert(name, object);
    }

    fn delete(&mut self, name: &str) {
        self.objects.remove(name);
        self.claims.remove(name);
        self.stored.retain(|_| name != "crd");
    }

    /// People and controllers make use of what is there.
    fn live_on(&mut self, rng: &mut Rng) {
        for (name, object) in &mut self.objects {
            self.claims.extend((0..object["spec"]["replicas"].as_u64().unwrap_or(0)).map(|it| format!("data-{it}")));
            if let Some(schema) = object.pointer(SCHEMA) {
                self.stored
                    .push(json!({"apiVersion": "a.example/v1", "spec": instance(rng, &schema["properties"]["spec"])}));
            } else if name == "database" && rng.bool() {
                object["metadata"]["finalizers"] = json!(["a.example/delete-claims"]);
                self.claims.insert(name.clone());
            } else if let Some(key) =
                rng.choice(FIELDS).filter(|key| name == "keys" && text(&object["data"][key]).is_empty())
            {
                object["data"][key] = "RmlsbGVk".into();
                let entry = json!({"manager": "issuer", "fieldsV1": {"f:data": {format!("f:{key}"): {}}}});
                object["metadata"]["managedFields"] =
                    [items(&object["metadata"]["managedFields"]), &[entry]].concat().into();
            }
        }
    }

    /// All that must not be lost. What a revision has put into a Secret counts while that is beside data.
    fn treasures(&self, counts_own_keys: bool) -> BTreeSet<String> {
        let holders = self.objects.keys().filter(|name| ["claim", "crd"].contains(&name.as_str())).cloned();
        let keys = self.objects.get("keys").map(contents).unwrap_or_default().into_iter();
        let keys = keys.filter(|(_, content)| content == b"Filled" || (counts_own_keys && !content.is_empty()));
        let keys = keys.map(|(key, content)| format!("key {key}: {}", String::from_utf8_lossy(&content)));
        let stored = self.stored.iter().enumerate().map(|(number, object)| format!("object {number}: {object}"));
        holders.chain(self.claims.iter().map(|claim| format!("claim {claim}"))).chain(keys).chain(stored).collect()
    }
}

/// What an upgrade and its rollback lose, and whether both were made.
fn lost_by_going_back(seed: u64, prune: PrunePolicy) -> (Vec<String>, bool) {
    let (rng, mut model) = (&mut Rng::with_seed(seed), Model { prune, ..Model::default() });
    let first = manifest(rng);
    model.change(Operation::Install, &first, rng);
    model.live_on(rng);
    let mut treasures = model.treasures(model.has_data());
    model.change(Operation::Upgrade, &manifest(rng), rng);
    // The first revision may not outlast the second, so a key to data has to be there without it.
    let has_lost_key = treasures.iter().any(|it| it.starts_with("key")) && !model.objects.contains_key("keys");
    model.live_on(rng);
    treasures.extend(model.treasures(false));
    let is_upgraded = model.revisions.len() == 2;
    model.change(Operation::Rollback, &first, rng);
    // A rollback that waits has not put the first revision's own keys back yet.
    let is_back = is_upgraded && model.revisions.len() == 3;
    treasures.retain(|it| is_back || !it.starts_with("key") || it.ends_with("Filled"));
    let lost =
        treasures.difference(&model.treasures(true)).cloned().chain(has_lost_key.then(|| "key".into())).collect();
    (lost, is_back)
}

#[test]
fn a_change_and_its_rollback_lose_no_data_object_secret_key_or_stored_field() {
    let mut made = 0;
    for seed in 0..SEEDS {
        let (lost, is_back) = lost_by_going_back(seed, PrunePolicy::Safe);
        assert_eq!(lost, [""; 0], "seed {seed}");
        made += u64::from(is_back);
    }
    assert!(made > SEEDS / 2, "only {made} changes have been made and taken back without an approval");
}

#[test]
fn with_prune_all_the_same_changes_lose_each_of_those() {
    let lost: Vec<_> = (0..SEEDS / 10).flat_map(|seed| lost_by_going_back(seed, PrunePolicy::All).0).collect();
    for kind in ["claim data-", "claim database", "crd", "key ", "object "] {
        assert!(lost.iter().any(|it| it.starts_with(kind)), "{kind}");
    }
}
