//! `plugin check`: judges the health of objects in files, with no cluster.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use kube::ResourceExt;
use serde::Serialize;
use shturval_api::{Enforcement, Judged, ObjectRef, PluginSpec, Service, Verdict, group_of};
use shturval_cluster::Live;
use shturval_engine::advice;
use shturval_engine::health::{self, Assessment};
use shturval_engine::outside::Canned;
use shturval_sandbox::{CallError, Observation, Plugin, Selection, Subject};
use shturval_util::json;

use crate::cli::exit::Exit;
use crate::cli::input::Item;
use crate::cli::output::{Colour, Output, note, say};
use crate::cli::table::table;
use crate::cli::{input, inventory};

/// Judge the health of objects in files, through the operator's own runtime
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl get deployments -o yaml | shturval-operator plugin check -\n  shturval-operator plugin check --plugin certificates.yaml certificate.yaml"
)]
pub struct Arguments {
    /// A .wasm file or a ShturvalPlugin manifest, whose selector is ignored. default-health comes last
    #[arg(long = "plugin", value_name = "FILE")]
    plugins: Vec<PathBuf>,
    /// Also judge the objects together, as one service, and let that decide the exit status
    #[arg(long)]
    service: bool,
    /// Files, folders, or -. A plugin's `read` grant is served from them too
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Line {
    file: String,
    kind: String,
    name: String,
    status: String,
    message: String,
    plugin: String,
    #[serde(skip)]
    verdict: Option<Verdict>,
}

impl Line {
    fn new(file: &str, kind: &str, name: &str, answer: Result<Assessment, CallError>) -> Self {
        let Assessment { verdict, plugin, .. } = answer.unwrap_or_else(Assessment::of_failure);
        Self::of(file, kind, name, plugin.as_deref().unwrap_or_default(), verdict)
    }

    fn of(file: &str, kind: &str, name: &str, plugin: &str, verdict: Option<Verdict>) -> Self {
        let (status, message) =
            verdict.clone().map_or(("None".into(), String::new()), |it| (it.status.to_string(), it.message));
        Self {
            file: file.into(),
            kind: kind.into(),
            name: name.into(),
            status,
            message,
            plugin: plugin.into(),
            verdict,
        }
    }

    fn is_unwell(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| !verdict.status.allows_readiness())
    }

    fn row(&self) -> ([String; 6], Option<Colour>) {
        let colour = self.verdict.as_ref().map(|_| if self.is_unwell() { Colour::Red } else { Colour::Green });
        ([&self.file, &self.kind, &self.name, &self.status, &self.plugin, &self.message].map(String::clone), colour)
    }
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let items = input::read(&arguments.files)?;
    ensure!(!items.is_empty(), "the files hold no object");
    if let Some(item) = items.iter().find(|item| item.kind().is_empty()) {
        return Err(anyhow!("{}: this is no Kubernetes object: it has no kind", item.place("")));
    }
    let (runtime, defaults) = inventory::runtime().await?;
    let (mut plugins, mut name) = (Vec::new(), None);
    for path in &arguments.plugins {
        for (object, component) in super::component::open(&runtime, path).await? {
            name = name.or(object.spec.selector.services.iter().flatten().next().cloned());
            // Its verdicts are what is asked for, whether or not they would count.
            let spec = PluginSpec { enforcement: Enforcement::Enforce, grace: None, ..object.spec.clone() };
            let loaded = Plugin::load(&object.name_any(), &spec, component).await;
            plugins.push((
                object.spec.order,
                Arc::new(
                    loaded.map_err(|it| anyhow!("{}: plugin {}: {}", path.display(), object.name_any(), it.message))?,
                ),
            ));
        }
    }
    plugins.sort_by_key(|(order, plugin)| (*order, plugin.name.clone()));
    let selection = Selection::of(&defaults, plugins.into_iter().map(|(_, plugin)| plugin).collect());
    let outside = Arc::new(Canned::with_objects(items.iter().map(|item| item.value().clone()).collect()));

    let objects: Vec<_> =
        items.iter().map(|item| (ObjectRef::of(item.value()), Live::new(item.value().clone()))).collect();
    let mut lines = Vec::new();
    for (item, (reference, live)) in items.iter().zip(&objects) {
        let subject = Subject { service: &Service::example(reference.namespace.as_deref()), outside: outside.clone() };
        lines.push(Line::new(
            &item.file,
            item.kind(),
            item.name(),
            health::of_object(&selection, &subject, reference, &live.json, true, &[]).await,
        ));
    }
    advise(&selection, &items, &lines);
    let service = Service::example(objects.iter().find_map(|(it, _)| it.namespace.as_deref()));
    let subject = Subject { service: &service, outside };
    let mut is_unwell = lines.iter().any(Line::is_unwell);
    if arguments.service {
        let judged = objects.iter().zip(&lines).map(|((reference, live), line)| Judged {
            reference: reference.clone(),
            object: Some(&live.json),
            verdict: line.verdict.clone(),
        });
        let whole = Line::new(
            "",
            "ShturvalServiceConfig",
            "example",
            health::of_service(&selection, &subject, &judged.collect::<Vec<_>>()).await,
        );
        is_unwell = whole.is_unwell() || (whole.verdict.is_none() && is_unwell);
        lines.push(whole);
    }
    // A probe's target may have the service's name in it.
    let mut named = service.clone();
    named.metadata.name = name.or(named.metadata.name);
    for line in named_checks(&selection, &Subject { service: &named, ..subject }).await? {
        is_unwell |= line.is_unwell();
        lines.push(line);
    }
    if arguments.output.is_json() {
        lines.iter().try_for_each(|line| serde_json::to_string(line).map(|line| say(&line)))?;
    } else {
        let heading = (["FILE", "KIND", "NAME", "STATUS", "PLUGIN", "MESSAGE"].map(String::from), None);
        say(&table(&[heading].into_iter().chain(lines.iter().map(Line::row)).collect::<Vec<_>>(), 3, 5));
    }
    Ok(Exit::finding_if(is_unwell))
}

/// Says where the operator would not do what this command has done. `lines` are the verdicts on `items`.
fn advise(selection: &Selection, items: &[Item], lines: &[Line]) {
    let kind = |item: &Item| (group_of(json::text(&item.value()["apiVersion"])).into(), item.kind().into());
    for plugin in &selection.plugins {
        for warning in advice::unmatched(plugin, &items.iter().map(kind).collect(), "the files") {
            note(&format!("note: plugin {}: {warning}", plugin.name));
        }
        let is_made_by_a_controller =
            |item: &Item| item.kind() == "Pod" || item.value()["metadata"]["ownerReferences"].is_array();
        let mut judged = items.iter().zip(lines).filter(|(_, line)| line.plugin == *plugin.name);
        if let Some((item, _)) = judged.find(|(item, _)| is_made_by_a_controller(item)) {
            let (name, kind, cure) = (&plugin.name, item.kind(), advice::USE_A_PROBE);
            note(&format!("note: in a cluster, plugin {name} may never see {kind} {}: {cure}", item.name()));
        }
    }
}

/// The verdicts of the checks whose targets can be found in the files.
async fn named_checks(selection: &Selection, subject: &Subject<'_>) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for plugin in selection.plugins.iter().filter(|plugin| plugin.has_checks()) {
        for check in plugin.plan(subject.service).await? {
            if !check.target.is_watched() {
                note(&format!("note: check {} needs a server; try it with `health NAME --plugin FILE`", check.name));
                continue;
            }
            let found = Arc::new(plugin.observe(subject, &check).await);
            if matches!(&*found, Observation::Objects(objects) if objects.is_empty()) {
                note(&format!(
                    "note: check {} of the service {} matches no object",
                    check.name,
                    subject.service.name()
                ));
            }
            let verdict = plugin.judge(subject, &check, found).await.unwrap_or_else(health::unknown);
            lines.push(Line::of("", "check", &check.name, &plugin.name, Some(verdict)));
        }
    }
    Ok(lines)
}
