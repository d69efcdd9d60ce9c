//! From an object of the stored manifest to the object that should be in the cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_api::{Address, group_of, names};
use shturval_util::json::{self, child, entries, items, map_at, text};

use crate::release::ReleaseName;

/// What charts put where an injector is to write: nothing, or a line feed in base64.
const EMPTY_BUNDLES: [&str; 2] = ["", "Cg=="];
/// The annotations that ask cert-manager to inject a CA bundle.
const CA_INJECTION: [&str; 3] =
    ["cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca"];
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

    /// Gives up the fields that are somebody else's to set.
    pub fn yield_to(&mut self, live: &Value, is_shared: bool) {
        let object = &self.0;
        let mut pointers = [ignored_fields(object), ignored_fields(live), injected_bundles(object)].concat();
        if object["kind"] == "ClusterRole" && object["aggregationRule"].is_object() {
            pointers.push("/rules".into());
        }
        if is_secret(object) {
            pointers.extend(
                entries(&object["data"])
                    .filter(|(_, value)| text(value).is_empty())
                    .map(|(key, _)| child("/data", key)),
            );
        }
        // Whichever release wrote it last owns a shared object.
        if is_shared && live["metadata"]["annotations"][names::RELEASE_NAME].is_string() {
            pointers
                .extend([names::RELEASE_NAME, names::RELEASE_NAMESPACE].map(|key| child("/metadata/annotations", key)));
        }
        pointers.iter().for_each(|pointer| self.yield_field(pointer, live));
    }

    /// Takes the live value for a declared field, since leaving the field out would make an apply delete it.
    /// If the live object lacks the field, it is dropped.
    pub fn yield_field(&mut self, pointer: &str, live: &Value) {
        match (self.0.pointer_mut(pointer), live.pointer(pointer)) {
            (Some(field), Some(current)) => *field = current.clone(),
            (Some(_), None) => drop(json::remove(&mut self.0, pointer)),
            (None, _) => {}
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

/// Whether an object is spared from repair: it is annotated to ignore drift, or is being deleted.
pub fn is_exempt(object: &Value) -> bool {
    object["metadata"]["annotations"][names::DRIFT] == "ignore" || !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether this HorizontalPodAutoscaler targets the object at `address`. Namespaces are not compared.
pub fn is_scaled_by(autoscaler: &Value, address: &Address) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let is_in_group = target["apiVersion"].as_str().is_none_or(|version| group_of(version) == address.kind.group());
    is_in_group && target["kind"] == address.kind.name && target["name"] == address.name
}

/// A JSON list, or pointers between commas or white space.
fn ignored_fields(object: &Value) -> Vec<String> {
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
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => (0..items(&object["webhooks"]).len())
            .map(|index| format!("/webhooks/{index}/clientConfig/caBundle"))
            .collect(),
        _ => Vec::new(),
    };
    let asks_for_injection = CA_INJECTION.iter().any(|key| object["metadata"]["annotations"][key].is_string());
    let is_empty =
        |pointer: &String| object.pointer(pointer).is_some_and(|bundle| EMPTY_BUNDLES.contains(&text(bundle)));
    pointers.into_iter().filter(|pointer| asks_for_injection || is_empty(pointer)).collect()
}
