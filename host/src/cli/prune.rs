//! `prune`: deletes the objects that a service's changes have kept.

use anyhow::{Context, Result};
use shturval_artifacts::ChartCache;
use shturval_cluster::Connection;
use shturval_engine::{Claims, Pruning, Sharing};

use super::exit::Exit;
use super::inventory;
use super::output::{plain, say};

/// Delete the objects that have left a service's release, and were kept
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shturval-operator prune database\n  shturval-operator prune database --yes")]
pub struct Arguments {
    /// The service
    name: String,
    /// Delete them, with the data that they hold. Without this, they are only listed
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

/// It is a finding if an object that was to be deleted stays.
pub async fn run(Arguments { name, yes, connection }: Arguments) -> Result<Exit> {
    let cluster = &connection.open().await?;
    let services = inventory::services(cluster).await?;
    let service = inventory::named(&services, &name)?;
    let kept = service.kept_objects();
    if kept.is_empty() {
        say(&plain(&format!("{name} has kept no object")));
        return Ok(Exit::Fine);
    }
    let (scratch, (_, defaults), claims) = (tempfile::tempdir()?, inventory::runtime().await?, &Claims::default());
    let charts = &ChartCache::open(&scratch.path().join("charts"), scratch.path())?;
    let (release, history) = inventory::release_of(cluster, service, &services).await?;
    let sharing = Sharing { cluster, claims, charts, release: &release, default_hooks: &defaults.hooks, service };
    for other in services.values().filter(|other| other.name() != name) {
        let read = sharing.read_claims_of(other).await;
        read.with_context(|| format!("cannot tell whether service {} needs the objects", other.name()))?;
    }

    let results = sharing.prune(&history, &kept, !yes).await?;
    for (object, result) in kept.iter().zip(&results) {
        let along = match &*object.kind {
            "Namespace" => ", with all that is in it",
            "CustomResourceDefinition" => ", with every object of its kind",
            _ => "",
        };
        let fate = match result {
            Pruning::Deleted if yes => format!("is deleted{along}"),
            Pruning::Deleted => format!("would be deleted{along}; it was kept because {}", object.reason),
            Pruning::Gone => "is gone already".into(),
            Pruning::Stays(reason) => format!("stays, because {reason}"),
        };
        say(&plain(&format!("{} {fate}", object.reference())));
    }
    if !yes {
        say("Nothing has been deleted. Give --yes to do that.");
    }
    Ok(Exit::finding_if(yes && results.iter().any(|result| matches!(result, Pruning::Stays(_)))))
}
