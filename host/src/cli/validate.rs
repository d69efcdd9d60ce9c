//! `validate`: checks our objects in files against their schemas, the webhooks' rules and each other, with no cluster.
//! A built-in plugin is loaded, and so checks its own settings.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use shturval_api::rules::{self, Finding, Known, Severity};
use shturval_api::{Patch, Reason, Service, ShturvalPlugin, nulls, schema};
use shturval_engine::plugin_source::Places;
use shturval_policy::dependencies::find_cycle;
use shturval_policy::release::ReleaseName;
use shturval_util::json::Values;

use super::exit::Exit;
use super::input::{self, Item, Malformed};
use super::inventory::{self, ByName};
use super::output::{Colour, Output, paint, plain};

/// Check manifests without a cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shturval-operator validate -f services/\n  kustomize build . | shturval-operator validate -f - -o json"
)]
pub struct Arguments {
    /// Files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Located {
    file: String,
    line: usize,
    severity: Severity,
    kind: String,
    name: String,
    field: String,
    message: String,
}

impl Located {
    fn new(item: &Item, finding: Finding) -> Self {
        let (line, field) = (item.document.line(&finding.pointer), finding.field());
        Self {
            file: item.file.clone(),
            line,
            severity: finding.severity,
            kind: item.kind().into(),
            name: item.name().into(),
            field,
            message: finding.message,
        }
    }

    /// At the line of the entry that the message begins with, such as `probes[2]`.
    fn in_settings(item: &Item, message: &str) -> Self {
        let message = message.trim_start_matches("settings: ");
        let entry = message.split([' ', ':']).next().unwrap_or_default().replace('[', "/").replace(']', "");
        let line = item.document.line(&format!("/spec/settings/{entry}"));
        Self { line, ..Self::new(item, Finding::error("/spec/settings", message)) }
    }

    fn text(&self) -> String {
        let severity = if self.severity == Severity::Error {
            paint(Colour::Red, "error")
        } else {
            paint(Colour::Yellow, "warning")
        };
        let object = format!("{} {}", self.kind, self.name);
        let parts: Vec<_> =
            [object.trim(), &self.field, &self.message].into_iter().filter(|part| !part.is_empty()).collect();
        format!("{}:{}: {severity}: {}\n", plain(&self.file), self.line, plain(&parts.join(": ")))
    }
}

pub async fn run(arguments: &Arguments) -> Result<Exit> {
    let (mut items, mut findings) = (Vec::new(), Vec::new());
    for path in input::expand(&arguments.files)? {
        match input::read_file(&path) {
            Ok(found) => items.extend(found),
            Err(error) => {
                let Malformed { file, line, cause: message } = error.downcast()?;
                let (kind, name, field) = Default::default();
                findings.push(Located { file, line, severity: Severity::Error, kind, name, field, message });
            }
        }
    }
    let (ours, others): (Vec<_>, Vec<_>) = items.into_iter().partition(Item::is_ours);
    findings.extend(check(&ours));
    if ours.is_empty() && findings.is_empty() {
        let file = arguments.files.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let message = format!("nothing was checked: there is no object of the group {}", shturval_api::names::GROUP);
        let (kind, name, field) = Default::default();
        findings.push(Located { file, line: 1, severity: Severity::Warning, kind, name, field, message });
    }
    let faults = inventory::plugin_faults(&ours, |item| item.parse().ok(), Places { files: &[], cluster: None })
        .await?
        .into_iter();
    let faults = faults.filter(|(_, fault)| fault.reason != Reason::InvalidSpec);
    findings.extend(faults.map(|(item, fault)| Located::in_settings(item, &fault.message)));
    findings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let report = json!({"valid": errors == 0, "checked": ours.len(), "skipped": others.len(), "findings": findings});
    arguments.output.print(&report, || {
        let summary = format!(
            "checked: {}, skipped: {}, errors: {errors}, warnings: {}",
            ours.len(),
            others.len(),
            findings.len() - errors
        );
        Ok(findings.iter().map(Located::text).collect::<String>() + &summary)
    })?;
    Ok(Exit::finding_if(errors > 0))
}

fn check(items: &[Item]) -> Vec<Located> {
    let names =
        |kind: &str| items.iter().filter(|item| item.kind() == kind).map(|item| item.name().to_owned()).collect();
    let known = Known { repos: names("ShturvalRepoConfig"), services: names("ShturvalServiceConfig") };
    let services = items.iter().filter(|item| item.kind() == "ShturvalServiceConfig");
    let services: ByName<Service> =
        services.filter_map(|item| Some((item.name().into(), Arc::new(item.parse().ok()?)))).collect();
    let (mut located, mut seen) = (Vec::new(), HashMap::new());
    for item in items {
        let mut findings = schema::check(item.value());
        if findings.is_empty() {
            findings = across_fields(item, &known, &services)
                .unwrap_or_else(|error| vec![Finding::error("", error.root_cause())]);
        }
        if let Some(earlier) = seen.insert((item.kind(), item.name()), item) {
            findings.push(Finding::warning(
                "/metadata/name",
                format!("is also defined at {}; the later one wins", earlier.place("")),
            ));
        }
        located.extend(findings.into_iter().map(|finding| Located::new(item, finding)));
    }
    located
}

/// The files may be a part of what the cluster has, so a missing name is only a warning, and only if they have others
/// of its kind.
fn across_fields(item: &Item, known: &Known, services: &ByName<Service>) -> Result<Vec<Finding>> {
    Ok(match item.kind() {
        "ShturvalServiceConfig" => {
            let service: Service = item.parse()?;
            let is_telling = |finding: &Finding| {
                if finding.pointer == "/spec/reponame" { !known.repos.is_empty() } else { known.services.len() > 1 }
            };
            let missing = rules::service_references(&service, known).into_iter().filter(is_telling);
            let own = rules::service(&service).into_iter().chain(fragile_nulls(&service.spec.customvalues));
            own.chain(missing).chain(cycle(service.name(), services)).chain(rival(&service, services)).collect()
        }
        "ShturvalServicePatch" => {
            let patch: Patch = item.parse()?;
            fragile_nulls(&patch.spec.customvalues)
                .into_iter()
                .chain(rules::values_from(&patch.spec.values_from))
                .chain(rules::patch_references(&patch, known).filter(|_| !known.services.is_empty()))
                .collect()
        }
        "ShturvalRepoConfig" => rules::repo(&item.parse()?).into_iter().collect(),
        _ => rules::plugin_findings(&item.parse::<ShturvalPlugin>()?.spec),
    })
}

fn fragile_nulls(values: &Values) -> Option<Finding> {
    nulls::fragile(values).map(|warning| Finding::warning("/spec/customvalues", warning))
}

/// An error if another service of the files names the same release.
fn rival(service: &Service, services: &ByName<Service>) -> Option<Finding> {
    let release = ReleaseName::wanted_by(service)?;
    let is_rival = |other: &&Arc<Service>| other.name() < service.name() && release.is_of(other);
    let other = services.values().find(is_rival)?.name();
    Some(Finding::error("/metadata/annotations", format!("service {other} names release {release} too")))
}

/// A class counts where the files have just one service that provides it.
pub fn cycle(start: &str, services: &ByName<Service>) -> Option<Finding> {
    let needs = |name: &str| {
        let Some(service) = services.get(name) else { return Vec::new() };
        let only_provider = |class: &String| {
            let mut providers = services.values().filter(|it| it.spec.serviceclass == *class && it.name() != name);
            providers.next().filter(|_| providers.next().is_none()).map(|only| only.name())
        };
        let named = service.spec.dependency.iter().map(String::as_str).filter(|other| *other != name);
        named.chain(service.spec.dependencyclass.iter().filter_map(only_provider)).collect()
    };
    find_cycle(start, needs)
        .map(|cycle| Finding::error("/spec/dependency", format!("these form a cycle: {}", cycle.join(" -> "))))
}
