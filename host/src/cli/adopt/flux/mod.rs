//! Drafts from Flux's HelmReleases.

mod actions;
mod renderers;
mod source;

use anyhow::Result;
use serde_json::{Value, json};
use shturval_api::{Builtin, ValuesReference, group_of, names};
use shturval_helm::redact::sounds_secret;
use shturval_policy::release::ReleaseName;
use shturval_util::digest;
use shturval_util::json::{self, text};

use super::arguments::Arguments;
use super::draft::{Draft, Drafts};
use super::fields::Fields;
use crate::cli::input::Item;

/// The operator watches instead of polling, judges health by itself, and has flags for the rest.
const NEEDLESS: [&str; 9] = [
    "interval",
    "maxHistory",
    "persistentClient",
    "waitStrategy",
    "chart.metadata",
    "chart.spec.interval",
    "chart.spec.reconcileStrategy",
    "chart.spec.ignoreMissingValuesFiles",
    "install.replace",
];
/// Without these, the release or the cluster would be another.
const SHAPING: [&str; 9] = [
    "values",
    "postRenderers",
    "commonMetadata",
    "chart.spec.values",
    "chart.spec.version",
    "kubeConfig",
    "upgrade.preserveValues",
    "releaseName",
    "targetNamespace",
];
/// On an object, as a label or an annotation.
const DRIFT_OPT_OUT: &str = "helm.toolkit.fluxcd.io/driftDetection";

pub fn draft_all(items: &[Item], arguments: &Arguments, drafts: &mut Drafts) {
    let is_release = |item: &&Item| item.kind() == "HelmRelease";
    let namespace = |item: &Item| item.namespace().map(String::from).or(arguments.namespace.clone());
    for item in items.iter().filter(is_release) {
        let mut draft = draft(item, items, arguments);
        let is_same = |other: &&Item| other.name() == item.name() && !std::ptr::eq(*other, item);
        let mut copies = items.iter().filter(is_release).filter(is_same).filter(|it| namespace(it) == namespace(item));
        if let (Ok(draft), Some(copy)) = (&mut draft, copies.next()) {
            draft.holds.push(format!("{} has it too, and may be an overlay for it", copy.place("")));
        }
        drafts.add(item.name(), format!("HelmRelease {} ({})", item.name(), item.place("")), draft);
    }
}

fn draft(item: &Item, items: &[Item], arguments: &Arguments) -> Result<Draft> {
    let (object, mut spec) = (item.value(), Fields::new("spec", &item.value()["spec"]));
    anyhow::ensure!(group_of(text(&object["apiVersion"])) == "helm.toolkit.fluxcd.io", "it is not Flux 2's");
    let named = item.namespace().or(arguments.namespace.as_deref());
    let home = named.unwrap_or("default");
    let target = spec.text("targetNamespace");
    let name = release_name(spec.text("releaseName"), target.as_deref(), item.name());
    let release = ReleaseName::new(target.as_deref().unwrap_or(home), &name);
    let mut draft = Draft::new((home.into(), item.name().into()), release);
    if named.is_none() {
        draft.holds.push("it names no namespace, so `default` is a guess; give -n, or the output of Kustomize".into());
    }
    let storage = spec.text("storageNamespace").unwrap_or(home.into());
    if storage != draft.release.namespace {
        let target = &draft.release.namespace;
        draft.holds.push(format!("its storageNamespace is {storage}; copy the Secrets of release {name} to {target}"));
    }

    draft.take_metadata(&object["metadata"]);
    source::carry(item, &mut spec, items, arguments, &mut draft)?;
    carry_values(object, &mut spec, &mut draft);
    for mut entry in spec.entries("dependsOn") {
        let namespace = entry.text("namespace").unwrap_or(home.into());
        draft.dependencies.extend(entry.text("name").map(|name| (namespace, name)));
        draft.name_the_rest(&entry, &[], &[]);
    }
    renderers::carry(&mut spec, &mut draft)?;
    let checks = spec.list("healthCheckExprs");
    draft.plugins.extend((!checks.is_empty()).then(|| (Builtin::Cel, json!({"checks": checks}))));
    carry_drift(&mut spec, &mut draft)?;
    actions::carry(&mut spec, &mut draft);
    if spec.flag("suspend") == Some(true) {
        draft.annotate(names::SUSPEND, "as it was in Flux");
    }
    draft.name_the_rest(&spec, &[&NEEDLESS[..], &actions::NEEDLESS].concat(), &SHAPING);
    Ok(draft)
}

/// As Flux names a release, which includes how it shortens a name that is too long for Helm.
fn release_name(given: Option<String>, target: Option<&str>, name: &str) -> String {
    let name = given.unwrap_or_else(|| target.map_or(name.into(), |target| format!("{target}-{name}")));
    match name.get(..40).filter(|_| name.len() > shturval_api::rules::MAX_NAME) {
        Some(start) => format!("{start}-{}", &digest::sha256(name.as_bytes())[..12]),
        None => name,
    }
}

fn carry_values(object: &Value, spec: &mut Fields, draft: &mut Draft) {
    draft.spec.customvalues = spec.map("values").unwrap_or_default();
    for mut entry in spec.entries("valuesFrom") {
        let kind = entry.take_as("kind", |kind| serde_json::from_value(kind.clone()).ok());
        let reference = ValuesReference {
            kind: kind.unwrap_or_default(),
            name: entry.text("name").unwrap_or_default(),
            namespace: Some(draft.key.0.clone()).filter(|home| *home != draft.release.namespace).unwrap_or_default(),
            values_key: entry.text("valuesKey").unwrap_or_default(),
            target_path: entry.text("targetPath").unwrap_or_default(),
            optional: entry.flag("optional").unwrap_or_default(),
            literal: false,
        };
        if entry.flag("literal") != Some(true) && !reference.target_path.is_empty() {
            let field = entry.name("targetPath");
            let difference =
                format!("{field} is always one string here, where Flux also reads numbers, switches and lists");
            // The string `false` switches a thing on.
            match [&reference.target_path, reference.key()].into_iter().any(sounds_secret) {
                true => draft.warnings.push(difference),
                false => draft.holds.push(difference),
            }
        }
        draft.spec.values_from.push(reference);
        draft.name_the_rest(&entry, &[], &[""]);
    }
    // An object from the cluster has been through both.
    if object["metadata"]["uid"].is_null() {
        let variables = variables(&object["spec"]);
        draft.holds.extend(
            (!variables.is_empty()).then(|| format!("Flux may substitute {variables}, and the operator does not")),
        );
        draft.holds.extend(object.get("sops").map(|_| "it is encrypted with SOPS".into()));
    }
}

/// The names of the variables of a Kustomization's `postBuild`, without their defaults.
fn variables(spec: &Value) -> String {
    let texts = json::scalars(spec);
    let starts = texts.iter().flat_map(|text| text.split("${").skip(1));
    let names = starts.filter_map(|start| start.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next());
    let names: std::collections::BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
    shturval_util::text::listed(names.iter().map(|name| format!("${{{name}}}")), 3, ", ")
}

fn carry_drift(spec: &mut Fields, draft: &mut Draft) -> Result<()> {
    let mut rules = spec.list("driftDetection.ignore");
    if spec.take_if("driftDetection.mode", "warn") {
        draft.annotate(names::DRIFT, "warn");
    } else if !spec.take_if("driftDetection.mode", "enabled") {
        spec.take_if("driftDetection.mode", "disabled");
        draft.annotate(names::DRIFT, "ignore");
    }
    if draft.annotations.get(names::DRIFT).is_none_or(|policy| policy != "ignore") {
        let rule = |selector: &str| json!({"paths": [""], "target": {selector: format!("{DRIFT_OPT_OUT}=disabled")}});
        rules.extend(["labelSelector", "annotationSelector"].map(rule));
    }
    draft.ignore("spec.driftDetection.ignore", rules)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_named_as_flux_names_it() {
        assert_eq!(release_name(None, None, "web"), "web");
        assert_eq!(release_name(None, Some("shop"), "web"), "shop-web");
        assert_eq!(release_name(Some("given".into()), Some("shop"), "web"), "given");
        let long = release_name(None, Some("a-very-lengthy-target-namespace"), "with-a-nice-object-name");
        assert_eq!(long, "a-very-lengthy-target-namespace-with-a-n-97af5d7f41f3");
    }
}
