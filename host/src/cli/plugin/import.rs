//! `plugin import`: turns Argo CD's Lua checks and Flux's CEL checks into plugins that use the built-in interpreters.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shturval_util::json::{entries, items, text};
use shturval_util::yaml;

use crate::cli::exit::Exit;
use crate::cli::input::{self, Item};
use crate::cli::output::say;

/// How the key of one kind's script starts in `argocd-cm`. `GROUP_KIND` follows.
const ARGO_KEY: &str = "resource.customizations.health.";
/// The one key that holds the scripts of all kinds, as YAML.
const OLDER_ARGO_KEY: &str = "resource.customizations";

/// Turn Argo CD's or Flux's custom health checks into ShturvalPlugin manifests
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kubectl -n argocd get configmap argocd-cm -o yaml | shturval-operator plugin import -"
)]
pub struct Arguments {
    /// Files with an argocd-cm ConfigMap, or with HelmReleases that have healthCheckExprs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Select this service; may be repeated [default: every service for Argo CD, the release's name for Flux]
    #[arg(long = "service", value_name = "NAME")]
    services: Vec<String>,
}

pub fn manifest(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "ops.shturval.tech/v1alpha1", "kind": "ShturvalPlugin", "metadata": {"name": name}, "spec": spec})
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let mut plugins = Vec::<Value>::new();
    for item in input::read(&arguments.files)? {
        let spec = &item.value()["spec"];
        let (builtin, checks, selector) = match item.kind() {
            "ConfigMap" => ("lua", argo_checks(&item)?, json!({})),
            "HelmRelease" => {
                ("cel", items(&spec["healthCheckExprs"]).into(), json!({"services": [release_name(&item)]}))
            }
            "Kustomization" => ("cel", items(&spec["healthCheckExprs"]).into(), json!({})),
            _ => continue,
        };
        let selector = if arguments.services.is_empty() { selector } else { json!({"services": arguments.services}) };
        // Ours are cluster-scoped, so namesakes from two namespaces need names of their own.
        let names = (1..).map(|count| {
            if count == 1 { format!("{}-health", item.name()) } else { format!("{}-health-{count}", item.name()) }
        });
        let name = names
            .take(plugins.len() + 1)
            .find(|name| plugins.iter().all(|it| it["metadata"]["name"] != *name))
            .unwrap_or_default();
        let spec = json!({"source": {"builtin": builtin}, "selector": selector, "settings": {"checks": checks}});
        plugins.extend((!checks.is_empty()).then(|| manifest(&name, spec)));
    }
    ensure!(
        !plugins.is_empty(),
        "found no {ARGO_KEY}* key in a ConfigMap, and no spec.healthCheckExprs in a HelmRelease"
    );
    plugins.iter().try_for_each(|plugin| yaml::print(plugin).map(|text| say(&format!("---\n{text}"))))?;
    Ok(Exit::Fine)
}

/// As Flux names a release.
fn release_name(item: &Item) -> String {
    let spec = &item.value()["spec"];
    match (spec["releaseName"].as_str(), spec["targetNamespace"].as_str()) {
        (Some(name), _) => name.into(),
        (None, Some(namespace)) => format!("{namespace}-{}", item.name()),
        (None, None) => item.name().into(),
    }
}

/// The separate keys come first, since they win over the older, single one.
fn argo_checks(item: &Item) -> Result<Vec<Value>> {
    let data = &item.value()["data"];
    let check = |key: &str, separator: char, script: &Value| {
        let (group, kind) = if key == "all" { ("*", "*") } else { key.split_once(separator).unwrap_or(("", key)) };
        script
            .as_str()
            .filter(|script| !script.trim().is_empty())
            .map(|script| json!({"group": group, "kind": kind, "script": script}))
    };
    let older = yaml::parse(text(&data[OLDER_ARGO_KEY]))
        .with_context(|| format!("{}: {OLDER_ARGO_KEY}", item.place(&format!("/data/{OLDER_ARGO_KEY}"))))?;
    let separate = entries(data).filter_map(|(key, script)| check(key.strip_prefix(ARGO_KEY)?, '_', script));
    Ok(separate
        .chain(entries(&older).filter_map(|(key, customization)| check(key, '/', &customization["health.lua"])))
        .collect())
}
