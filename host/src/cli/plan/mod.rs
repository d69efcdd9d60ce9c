//! `plan`: what applying files would do. It takes the controller's own steps, and previews where that would execute.

mod claims;
mod diff;
mod excerpt;
mod markdown;
mod objects;
mod obstacles;
mod outlook;
mod planner;
mod report;
mod scope;
mod secrecy;
mod steps;
mod text;
mod trust;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use shturval_cluster::{Cluster, Connection, Reads};
use shturval_engine::plugin_source::Places;

use self::planner::Planner;
use self::report::{BrokenPlugin, Report};
use self::scope::Scope;
use self::trust::Distrust;
use super::applying::Method;
use super::exit::Exit;
use super::input;
use super::inventory::{self, Inventory};
use super::output::say;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
}

/// Show what applying manifests would do to the cluster, and change nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shturval-operator plan -f patch.yaml\n  shturval-operator plan -f services/ --exit-code\n  shturval-operator plan -f services/ --prune -o markdown"
)]
pub struct Arguments {
    /// Files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit with 1 if anything would change
    #[arg(long)]
    exit_code: bool,
    /// Take the files for all there is, and plan the deletion of what they lack
    #[arg(long)]
    prune: bool,
    /// Whether kubectl will apply server-side [default: as it did last time]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    server_side: Option<bool>,
    /// Let the files' plugins, repositories and templates use the cluster's Secrets, and run their probes
    #[arg(long)]
    trust_files: bool,
    #[command(flatten)]
    connection: Connection,
    /// The output format
    #[arg(short = 'o', long = "output", value_enum, default_value = "text")]
    format: Format,
}

/// Prints the plan of each service that the files concern.
pub async fn run(arguments: Arguments) -> Result<Exit> {
    let items = input::read(&arguments.files)?;
    let has_ours = items.iter().any(input::Item::is_ours);
    ensure!(has_ours || !arguments.prune, "the files hold none of our objects, so --prune would delete them all");
    let cluster = arguments.connection.open().await?;
    let before = Inventory::of(&cluster).await?;
    let method = arguments.server_side.map(|is_on| if is_on { Method::ServerSide } else { Method::ClientSide });
    let mut after = before.clone().apply_by(&items, method)?;
    let deleted = if arguments.prune { after.prune(&items) } else { Vec::new() };
    let distrust = match arguments.trust_files {
        true => Distrust::default(),
        false => Distrust::of(&cluster, &items, &before, &mut after).await?,
    };
    let is_everything = arguments.prune;
    let scope = Scope {
        items: &items,
        before: &before,
        after: &after,
        is_everything,
        method,
        distrust,
        texts: Default::default(),
    };

    let places = Places { files: &after.others, cluster: Some(&Reads::once(&cluster)) };
    let as_planned = |item: &input::Item| after.plugins.get(item.name()).map(|plugin| (**plugin).clone());
    let faults = inventory::plugin_faults(&items, as_planned, places).await?;
    let plugins: Vec<_> = faults.into_iter().map(|(item, fault)| BrokenPlugin::new(item, fault)).collect();
    let scratch = tempfile::tempdir()?;
    let mut planner = Planner::new(&cluster, &scope, &plugins, &arguments.connection, scratch.path()).await?;
    let mut services = Vec::new();
    for name in scope.services() {
        services.push(planner.plan(name).await);
    }
    drop(planner);
    services.sort_by(|a, b| a.name.cmp(&b.name));

    let report = Report { services, plugins, deleted, warnings: scope.warnings() };
    say(&match arguments.format {
        Format::Text => text::of(&report),
        Format::Json => serde_json::to_string_pretty(&report)?,
        Format::Markdown => markdown::of(&report),
    });
    Ok(Exit::finding_if(report.has_failure() || (arguments.exit_code && report.has_change())))
}

/// What the operator would do about one service as the cluster has it, for a terminal.
pub async fn of_service(cluster: &Cluster, connection: &Connection, name: &str) -> Result<String> {
    let (inventory, scratch, distrust) = (&Inventory::of(cluster).await?, tempfile::tempdir()?, Distrust::default());
    let scope = Scope {
        items: &[],
        before: inventory,
        after: inventory,
        is_everything: false,
        method: None,
        distrust,
        texts: Default::default(),
    };
    let mut planner = Planner::new(cluster, &scope, &[], connection, scratch.path()).await?;
    Ok(text::service(&planner.plan(name).await))
}
