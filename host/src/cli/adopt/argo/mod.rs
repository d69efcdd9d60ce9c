//! Drafts from Argo CD's Applications. Argo CD keeps no Helm release, so the service installs one over its objects.

mod differences;
mod values;

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use shturval_api::{group_of, names};
use shturval_policy::holding;
use shturval_policy::release::ReleaseName;
use shturval_util::json::{items, text};

use super::draft::{Draft, Drafts, Source};
use super::fields::Fields;
use super::manifests::slug;
use crate::cli::input::Item;

const NEEDLESS: [&str; 5] =
    ["project", "revisionHistoryLimit", "info", "syncPolicy.retry", "syncPolicy.automated.allowEmpty"];
/// The operator does the same unasked.
const USUAL_OPTIONS: [&str; 7] = [
    "CreateNamespace=true",
    "ServerSideApply=true",
    "ApplyOutOfSyncOnly=true",
    "SkipDryRunOnMissingResource=true",
    "PruneLast=true",
    "Prune=true",
    "Validate=true",
];

pub fn draft_all(all: &[Item], drafts: &mut Drafts) {
    for item in all.iter().filter(|item| group_of(text(&item.value()["apiVersion"])) == "argoproj.io") {
        let origin = format!("{} {} ({})", item.kind(), item.name(), item.place(""));
        let spec = &item.value()["spec"];
        let sources = if items(&spec["sources"]).is_empty() {
            std::slice::from_ref(&spec["source"])
        } else {
            items(&spec["sources"])
        };
        let charts: Vec<_> = (0..sources.len()).filter(|index| is_chart(&sources[*index])).collect();
        let refusal = match item.kind() {
            "ApplicationSet" => "give the Applications that it has made",
            "Application" if charts.is_empty() => {
                "it has no chart from a Helm repository or a registry; publish it there first"
            }
            "Application" => {
                for index in &charts {
                    let mut draft = draft(item, *index, all);
                    if let (Ok(draft), true) = (&mut draft, charts.len() > 1) {
                        set_apart(draft, drafts.services.iter().filter(|other| other.origin == origin));
                    }
                    drafts.add(item.name(), origin.clone(), draft);
                }
                continue;
            }
            _ => continue,
        };
        drafts.add(item.name(), origin, Err(anyhow!(refusal)));
    }
}

fn is_chart(source: &serde_json::Value) -> bool {
    !text(&source["chart"]).is_empty() || text(&source["repoURL"]).starts_with("oci://")
}

/// For one of several charts of an Application. Unlike here, they can all have one release name there.
fn set_apart<'a>(draft: &mut Draft, mut earlier: impl Iterator<Item = &'a Draft>) {
    draft.name = slug(&format!("{}-{}", draft.key.1, draft.spec.chart));
    if earlier.any(|other| other.release == draft.release) {
        draft.holds.push(format!(
            "release {} is another chart's, so objects that are named after it get new names",
            draft.release
        ));
        draft.release.name.clone_from(&draft.name);
    }
}

/// Of the source at this `index`.
fn draft(item: &Item, index: usize, all: &[Item]) -> Result<Draft> {
    let (metadata, mut spec) = (&item.value()["metadata"], Fields::new("spec", &item.value()["spec"]));
    let mut sources = spec.entries("sources");
    if sources.is_empty() {
        sources.extend(spec.map("source").map(|source| Fields::new("spec.source", &source.into())));
    }
    let mut source = sources.remove(index);
    let namespace = source.text("helm.namespace").or(spec.text("destination.namespace"));
    let namespace = namespace.context("it has no spec.destination.namespace")?;
    let name = source.text("helm.releaseName").unwrap_or(item.name().into());
    let mut draft =
        Draft::new((text(&metadata["namespace"]).into(), item.name().into()), ReleaseName::new(&namespace, &name));
    draft.take_metadata(metadata);
    draft.argument("take-ownership", true);
    draft.warnings.push(
        "there is no release to adopt, so one is installed over the objects; stop Argo CD first, and see `plan`".into(),
    );
    if items(&metadata["finalizers"]).iter().any(|it| text(it).starts_with("resources-finalizer")) {
        draft.warnings.push("remove its finalizer before you delete it, or Argo CD deletes the objects".into());
    }

    carry_chart(&mut source, &mut draft)?;
    values::carry(item, &mut source, all, &mut draft)?;
    draft.name_the_rest(
        &source,
        &["helm.version", "helm.skipTests", "helm.ignoreMissingValueFiles", "name", "ref"],
        &["helm", "plugin", "kustomize", "targetRevision"],
    );
    for other in sources.iter().filter(|other| other.peek("path").is_string() && other.peek("chart").is_null()) {
        draft.warnings.push(format!("not carried over: {}, which is no chart", other.name("")));
    }
    carry_policy(&mut spec, &mut draft);
    differences::carry(&mut spec, &mut draft)?;
    spec.take_if("destination.server", "https://kubernetes.default.svc");
    spec.take_if("destination.name", "in-cluster");
    draft.name_the_rest(&spec, &NEEDLESS, &["destination"]);
    Ok(draft)
}

fn carry_chart(source: &mut Fields, draft: &mut Draft) -> Result<()> {
    let address = source.text("repoURL").context("it has no repoURL")?;
    let (address, chart) = (address.trim_end_matches('/'), source.text("chart"));
    source.take_if("path", ".");
    let (url, chart) = match (address.strip_prefix("oci://"), chart) {
        (Some(path), Some(chart)) if !path.ends_with(&format!("/{chart}")) => Some((address.into(), chart)),
        // Such an address is that of the chart itself.
        (Some(path), _) => path.rsplit_once('/').map(|(parent, chart)| (format!("oci://{parent}"), chart.into())),
        // One without a scheme is a registry's.
        (None, Some(chart)) if !address.contains("://") => {
            format!("oci://{address}/{chart}").rsplit_once('/').map(|(parent, chart)| (parent.into(), chart.into()))
        }
        (None, chart) => chart.map(|chart| (address.into(), chart)),
    }
    .context("its repoURL names no chart")?;
    (draft.spec.chart, draft.spec.version) = (chart, source.text("targetRevision").unwrap_or_default());
    draft.source = Source::at(&url, json!({"url": url}));
    if shturval_api::Constraint::parse(&draft.spec.version).is_ok_and(|version| version.exact().is_none()) {
        draft.warnings.push("its version is a range: the newest is installed, and then stays".into());
    }
    for (field, argument) in [
        ("skipCrds", "skip-crds"),
        ("passCredentials", "pass-credentials"),
        ("skipSchemaValidation", "skip-schema-validation"),
    ] {
        if source.flag(&format!("helm.{field}")) == Some(true) {
            draft.argument(argument, true);
        }
    }
    Ok(())
}

fn carry_policy(spec: &mut Fields, draft: &mut Draft) {
    let is_automated =
        spec.peek("syncPolicy.automated").is_object() && spec.flag("syncPolicy.automated.enabled") != Some(false);
    if !is_automated {
        draft.warnings.push("it is synced by hand, and the operator applies every edit at once".into());
    }
    if spec.flag("syncPolicy.automated.selfHeal") != Some(true) || !is_automated {
        draft.annotate(names::DRIFT, "warn");
    }
    if spec.flag("syncPolicy.automated.prune") != Some(true) && is_automated {
        draft
            .warnings
            .push("it does not prune, and the operator removes what a chart drops, unless that holds data".into());
    }
    let options = spec.list("syncPolicy.syncOptions");
    if options.contains(&"RespectIgnoreDifferences=true".into()) && !spec.peek("ignoreDifferences").is_null() {
        draft.holds.push(
            "the install and every upgrade write the fields of ignoreDifferences; see what `plan` says of them".into(),
        );
    }
    let (usual, mut lost): (Vec<_>, Vec<_>) =
        options.iter().map(text).partition(|option| USUAL_OPTIONS.contains(option));
    if lost.extract_if(.., |option| holding::sync_option(option, "Delete").is_some()).count() > 0 {
        draft.annotate(names::DELETION_POLICY, "Orphan");
    }
    draft.needless.extend(usual.into_iter().map(String::from));
    draft.warnings.extend((!lost.is_empty()).then(|| format!("not carried over: the syncOptions {}", lost.join(", "))));
}
