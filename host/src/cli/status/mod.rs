//! `status`: the services as a dependency tree, or what blocks one of them.

mod graph;
mod state;
mod tree;

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use kube::Api;
use serde_json::json;
use shturval_api::{Kind, Service};
use shturval_cluster::{Connection, Lenient, Scope};
use tokio::sync::Notify;

use self::graph::Graph;
use self::state::State;
use super::exit::Exit;
use super::inventory::{self, ByName};
use super::output::{note, try_say};

pub use self::state::{peer, with_fleet};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// The dependency graph, for Mermaid
    Mermaid,
    /// The dependency graph, for Graphviz
    Dot,
}

/// Show the services as a dependency tree, or what blocks one of them
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shturval-operator status --watch\n  shturval-operator status ingress -o json\n  shturval-operator status -o dot | dot -Tsvg > services.svg"
)]
pub struct Arguments {
    /// Follow this service's blockers to the root cause
    name: Option<String>,
    /// Print again whenever something changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    connection: Connection,
    /// The output format
    #[arg(short = 'o', long = "output", value_enum, default_value = "text")]
    format: Format,
}

fn render(arguments: &Arguments, services: &ByName<Service>) -> Result<(String, Exit)> {
    let named = arguments.name.as_ref().map(|name| inventory::named(services, name)).transpose()?;
    with_fleet(services, |fleet| {
        let one = named
            .and_then(|it| fleet.get(it.name()))
            .map(|it| State::with_blockers(it, fleet, &mut BTreeSet::new(), 0));
        let all: Vec<_> = services.values().map(|service| State::new(service, fleet)).collect();
        let data = || one.as_ref().map_or_else(|| json!({"services": all}), |one| json!(one));
        let graph = || Graph::new(services, &all, arguments.name.as_deref());
        let text = match arguments.format {
            Format::Text => one.as_ref().map_or_else(|| tree::tree(&all), |one| one.chain(0)),
            Format::Json if arguments.watch => data().to_string(),
            Format::Json => serde_json::to_string_pretty(&data())?,
            Format::Mermaid => graph().mermaid(),
            Format::Dot => graph().dot(),
        };
        let is_picture = matches!(arguments.format, Format::Mermaid | Format::Dot);
        let is_fine = one.as_ref().map_or_else(|| all.iter().all(State::is_as_wanted), State::is_as_wanted);
        Ok((text, Exit::finding_if(!is_fine && !is_picture)))
    })
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let cluster = arguments.connection.open().await?;
    let (mut shown, exit) = render(&arguments, &inventory::services(&cluster).await?)?;
    if !try_say(&shown) || !arguments.watch {
        return Ok(exit);
    }
    let separator = match (arguments.format != Format::Text, std::io::stdout().is_terminal()) {
        (true, _) => "",
        (false, true) => "\x1b[H\x1b[2J",
        (false, false) => "\n",
    };
    let (changes, scope) = (Notify::new(), Scope::new(Kind::of::<Service>(false), ""));
    let watch = shturval_cluster::watch(&cluster, &scope, Api::<Lenient<Service>>::all, |_| changes.notify_one());
    let redraw = async {
        loop {
            changes.notified().await;
            // One picture for a burst of changes.
            tokio::time::sleep(Duration::from_millis(200)).await;
            changes.notified().now_or_never();
            match inventory::services(&cluster).await.and_then(|services| render(&arguments, &services)) {
                Ok((text, _)) if text == shown => {}
                Ok((text, _)) if try_say(&format!("{separator}{text}")) => shown = text,
                Ok(_) => break,
                Err(error) => note(&format!("{error:#}")),
            }
        }
    };
    tokio::select! {
        () = redraw => Ok(Exit::Fine),
        never = watch => match never {},
    }
}
