//! From an object of the stored manifest to the object that should be in the cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use shturval_api::{Address, names};
use shturval_util::json::{self, child, entries, items, map_at, text};

use super::compare::suspects;
use crate::crds;
use crate::managers::{self, Author};
use crate::release::ReleaseName;

/// What charts put where an injector is to write: nothing, or a line feed in base64.
const EMPTY_BUNDLES: [&str; 2] = ["", "Cg=="];
/// The annotations that ask cert-manager to inject a CA bundle.
const CA_INJECTION: [&str; 3] =
    ["cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca"];
/// What controllers set in their own webhooks once they are up, and platforms in everybody's.
const WEBHOOK_SETTINGS: [&str; 5] =
    ["failurePolicy", "matchPolicy", "reinvocationPolicy", "namespaceSelector", "objectSelector"];
/// Fields of `metadata` that the API server sets, whatever a manifest says.
const SERVER_METADATA: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// An object as its release declares it: what the live object is compared with, and what a repair applies.
pub struct Declared(pub Value);

impl Declared {
    /// The object as Helm wrote it.
    pub fn new(mut object: Value, address: &Address, release: &ReleaseName) -> Self {
        map_at(&mut object, &[]).remove("status");
        let metadata = map_at(&mut object, &["metadata"]);
        metadata.retain(|key, _| key != "namespace" && !SERVER_METADATA.contains(&key.as_str()));
        metadata.extend(address.kind.namespaced.then(|| ("namespace".into(), address.namespace.clone().into())));
        map_at(&mut object, &["metadata", "labels"]).insert(names::MANAGED_BY.into(), "Helm".into());
        let annotations = map_at(&mut object, &["metadata", "annotations"]);
        annotations.remove(names::LAST_APPLIED);
        annotations.insert(names::RELEASE_NAME.into(), release.name.clone().into());
        annotations.insert(names::RELEASE_NAMESPACE.into(), release.namespace.clone().into());
        if is_secret(&object) {
            let plain = json::remove(&mut object, "/stringData").unwrap_or_default();
            let encoded = entries(&plain).map(|(key, value)| (key.clone(), BASE64_STANDARD.encode(text(value)).into()));
            map_at(&mut object, &["data"]).extend(encoded);
        }
        Self(object)
    }

    /// Whether the object is not repaired at all. `ignored` are the pointers that its service's rules give.
    pub fn is_spared(&self, live: Option<&Value>, ignored: &[String]) -> bool {
        is_exempt(&self.0) || ignored.contains(&String::new()) || live.map_or(self.is_gone_by_design(), is_exempt)
    }

    /// Gives up the fields that are somebody else's to set, and those that are `ignored`.
    pub fn yield_to(&mut self, live: &Value, is_shared: bool, ignored: &[String]) {
        let object = &self.0;
        let mut pointers =
            [ignored_fields(object), ignored_fields(live), injected_bundles(object), ignored.into()].concat();
        if object["kind"] == "ClusterRole" && object["aggregationRule"].is_object() {
            pointers.push("/rules".into());
        }
        if object["kind"] == "PersistentVolumeClaim" && object["spec"]["volumeName"] == "" {
            pointers.push("/spec/volumeName".into());
        }
        pointers.extend(lists_with_more_blanks(object, live, ""));
        pointers.extend(self.empty_keys());
        // Whichever release wrote it last owns a shared object.
        if is_shared && live["metadata"]["annotations"][names::RELEASE_NAME].is_string() {
            pointers
                .extend([names::RELEASE_NAME, names::RELEASE_NAMESPACE].map(|key| child("/metadata/annotations", key)));
        }
        pointers.iter().for_each(|pointer| self.yield_field(pointer, live));
        // Stored objects may use what a CRD has beyond the manifest.
        if self.0["kind"] == "CustomResourceDefinition" && crds::first_loss(live, &self.0).is_some() {
            self.0 = crds::covering(live, &self.0);
        }
    }

    /// The pointers of the keys that a Secret leaves to somebody else to fill.
    pub fn empty_keys(&self) -> Vec<String> {
        let empty = entries(&self.0["data"]).filter(|(_, value)| is_secret(&self.0) && text(value).is_empty());
        empty.map(|(key, _)| child("/data", key)).collect()
    }

    /// Takes the policies and selectors that a controller has written into a webhook. `live` has its `managedFields`.
    pub fn yield_to_controllers(&mut self, live: &Value) {
        let controllers = || managers::of(live).iter().filter(|entry| Author::of(entry) == Author::Controller);
        for webhook in self.0.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            let Some(current) = items(&live["webhooks"]).iter().find(|it| it["name"] == webhook["name"]) else {
                continue;
            };
            let key = format!("k:{}", json!({"name": current["name"]}));
            for setting in WEBHOOK_SETTINGS {
                let is_owner =
                    |entry: &Value| entry["fieldsV1"]["f:webhooks"][&key][format!("f:{setting}")].is_object();
                if controllers().any(is_owner) {
                    map_at(webhook, &[]).insert(setting.into(), current[setting].clone());
                }
            }
        }
    }

    /// Takes the live value for a declared field, since leaving the field out would make an apply delete it.
    /// If the live object lacks the field, it is dropped.
    pub fn yield_field(&mut self, pointer: &str, live: &Value) {
        let is_item =
            pointer.rsplit_once('/').and_then(|(parent, _)| self.0.pointer(parent)).is_some_and(Value::is_array);
        match (self.0.pointer_mut(pointer), live.pointer(pointer)) {
            (Some(field), Some(current)) => *field = current.clone(),
            // An item of a list stays, or the pointers of those after it would lead elsewhere.
            (Some(_), None) if !is_item => drop(json::remove(&mut self.0, pointer)),
            _ => {}
        }
    }

    /// Whether it is a Job that Kubernetes deletes once it has finished, so that its absence is no drift.
    pub fn is_gone_by_design(&self) -> bool {
        self.0["apiVersion"] == "batch/v1"
            && self.0["kind"] == "Job"
            && !self.0["spec"]["ttlSecondsAfterFinished"].is_null()
    }
}

fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// The lists that differ only in how many blank items they have. Each apply of `- name: null` adds one.
fn lists_with_more_blanks(declared: &Value, live: &Value, pointer: &str) -> Vec<String> {
    let is_blank = |item: &Value| item.as_object().is_some_and(|fields| fields.values().all(Value::is_null));
    let filled = |list: &Value| items(list).iter().filter(|item| !is_blank(item)).cloned().collect::<Value>();
    if items(declared).iter().any(is_blank) && items(live).len() > items(declared).len() {
        return suspects(&filled(declared), &filled(live)).is_empty().then(|| pointer.into()).into_iter().collect();
    }
    let fields = entries(declared).map(|(key, field)| (key.clone(), field, &live[key]));
    let listed = items(declared).iter().enumerate().map(|(index, item)| (index.to_string(), item, &live[index]));
    let nested = fields.chain(listed).filter(|(_, field, _)| field.is_object() || field.is_array());
    nested.flat_map(|(key, field, live)| lists_with_more_blanks(field, live, &child(pointer, &key))).collect()
}

/// Whether an object is spared from repair: it is annotated to ignore drift, or is being deleted.
pub fn is_exempt(object: &Value) -> bool {
    object["metadata"]["annotations"][names::DRIFT] == "ignore" || !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether this object configures admission webhooks.
pub fn is_webhook_configuration(object: &Value) -> bool {
    matches!(text(&object["kind"]), "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration")
}

/// A JSON list, or pointers between commas or white space.
pub fn ignored_fields(object: &Value) -> Vec<String> {
    let list = text(&object["metadata"]["annotations"][names::DRIFT_IGNORE_FIELDS]);
    let words = || list.split(|it: char| it == ',' || it.is_whitespace()).map(String::from).collect();
    let pointers: Vec<String> = serde_json::from_str(list).unwrap_or_else(|_| words());
    pointers.into_iter().filter(|pointer| pointer.starts_with('/')).collect()
}

/// The pointers of the CA bundles that the object leaves to an injector.
pub fn injected_bundles(object: &Value) -> Vec<String> {
    let pointers = match text(&object["kind"]) {
        "APIService" => vec!["/spec/caBundle".into()],
        "CustomResourceDefinition" => vec!["/spec/conversion/webhook/clientConfig/caBundle".into()],
        _ if is_webhook_configuration(object) => (0..items(&object["webhooks"]).len())
            .map(|index| format!("/webhooks/{index}/clientConfig/caBundle"))
            .collect(),
        _ => Vec::new(),
    };
    let asks_for_injection = CA_INJECTION.iter().any(|key| object["metadata"]["annotations"][key].is_string());
    let is_empty =
        |pointer: &String| object.pointer(pointer).is_some_and(|bundle| EMPTY_BUNDLES.contains(&text(bundle)));
    pointers.into_iter().filter(|pointer| asks_for_injection || is_empty(pointer)).collect()
}
