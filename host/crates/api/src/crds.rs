//! The CustomResourceDefinitions, generated from the Rust types.

use std::sync::LazyLock;

use kube::CustomResourceExt;
use serde_json::{Value, json};
use shturval_util::{json, yaml};

use crate::{Patch, Repo, Service, ShturvalPlugin};

/// The CRDs of repositories, services, patches and plugins, in that order.
pub static ALL: LazyLock<[Value; 4]> = LazyLock::new(|| [repo(), service(), patch(), plugin()]);

/// The CRD of a kind such as `ShturvalPlugin`. None if the kind is not one of the operator's.
pub fn for_kind(kind: &str) -> Option<&'static Value> {
    ALL.iter().find(|crd| crd["spec"]["names"]["kind"] == kind)
}

/// A CRD as one YAML document with a leading `---`, as in the files under `crds/`.
pub fn print(crd: &Value) -> anyhow::Result<String> {
    Ok(format!("---\n{}", yaml::print(crd)?))
}

fn condition(kind: &str, field: &str) -> String {
    format!(".status.conditions[?(@.type==\"{kind}\")].{field}")
}

fn repo() -> Value {
    let (reason, message) = (condition("Ready", "reason"), condition("Ready", "message"));
    let columns = [("URL", ".spec.url"), ("Ready", &condition("Ready", "status")), ("Reason", &reason)];
    with_older_version(build::<Repo>(&columns, &[("Message", &message)], |_| {}))
}

fn service() -> Value {
    let columns = [
        ("Mode", ".status.appliedMode"),
        ("Chart", ".spec.chart"),
        ("Version", ".status.currentVersion"),
        ("Namespace", ".spec.namespace"),
        ("Ready", &condition("Ready", "status")),
        ("Reason", &condition("Ready", "reason")),
    ];
    let wide = [("Revision", ".status.revision"), ("Message", &condition("Ready", "message"))];
    with_older_version(build::<Service>(&columns, &wide, |schema| {
        schema["properties"]["spec"]["properties"]["mode"]["default"] = "auto".into();
        schema["properties"]["metadata"] =
            json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": super::rules::MAX_NAME}}});
    }))
}

fn patch() -> Value {
    let columns = [
        ("Service", ".spec.shturvalServiceConfigName"),
        ("Order", ".spec.patchOrder"),
        ("Mode", ".spec.mode"),
        ("Accepted", &condition("Accepted", "status")),
        ("Applied", &condition("Applied", "status")),
    ];
    with_older_version(build::<Patch>(&columns, &[], |_| {}))
}

fn plugin() -> Value {
    let columns = [
        ("Interfaces", ".status.interfaces"),
        ("Ready", &condition("Ready", "status")),
        ("Reason", &condition("Ready", "reason")),
    ];
    let wide = [("Services", ".status.services"), ("Digest", ".status.digest"), ("Error", ".status.lastError")];
    build::<ShturvalPlugin>(&columns, &wide, |schema| {
        schema["properties"]["spec"]["properties"]["source"]["x-kubernetes-validations"] = json!([
            {
                "rule": "[has(self.builtin), has(self.configMap), has(self.url), has(self.oci)].exists_one(given, given)",
                "message": super::rules::ONE_SOURCE,
            },
            {"rule": "!has(self.url) || has(self.sha256)", "message": super::rules::URL_NEEDS_DIGEST},
        ]);
    })
}

fn build<K: CustomResourceExt>(columns: &[(&str, &str)], wide: &[(&str, &str)], adjust: impl Fn(&mut Value)) -> Value {
    let mut crd = json!(K::crd());
    let version = &mut crd["spec"]["versions"][0];
    tidy(&mut version["schema"]["openAPIV3Schema"]);
    adjust(&mut version["schema"]["openAPIV3Schema"]);
    let column = |(name, path): &(&str, &str), priority: u8| {
        let kind = match *name {
            "Age" => "date",
            "Order" | "Revision" => "integer",
            _ => "string",
        };
        json!({"name": name, "type": kind, "jsonPath": path, "priority": priority})
    };
    let always = columns.iter().chain(&[("Age", ".metadata.creationTimestamp")]).map(|it| column(it, 0));
    version["additionalPrinterColumns"] = always.chain(wide.iter().map(|it| column(it, 1))).collect();
    crd
}

/// Drops the defaults and nullability that serde implies: the API server would write them into users' specs.
fn tidy(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    schema.remove("default");
    schema.remove("nullable");
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    for (key, inner) in schema {
        match key.as_str() {
            "properties" => json::map_at(inner, &[]).values_mut().for_each(tidy),
            "items" | "additionalProperties" => tidy(inner),
            _ => {}
        }
    }
}

fn with_older_version(mut crd: Value) -> Value {
    let stored = crd["spec"]["versions"][0].take();
    let mut older = stored.clone();
    (older["name"], older["storage"]) = ("v1beta1".into(), false.into());
    crd["spec"]["versions"] = json!([older, stored]);
    crd
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_files_are_fresh() {
        for crd in &*ALL {
            let path = format!(
                "{}/../../../crds/{}.yaml",
                env!("CARGO_MANIFEST_DIR"),
                json::text(&crd["spec"]["names"]["plural"])
            );
            assert!(std::fs::read_to_string(&path).unwrap() == print(crd).unwrap(), "{path} is stale; run `make crds`");
        }
    }
}
