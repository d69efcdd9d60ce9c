//! `history`: the revisions of a service's release, and what its rollouts have made of them.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use shturval_api::condition::format_time;
use shturval_cluster::Connection;
use shturval_helm::Storage;
use shturval_policy::history::History;
use shturval_policy::release::{Record, Release, State};

use super::exit::Exit;
use super::inventory;
use super::output::{Colour, Output};
use super::table::table;

/// Show the revisions of a service's release, and which of them are verified
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shturval-operator history cilium")]
pub struct Arguments {
    /// The service
    name: String,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Revision {
    revision: u32,
    version: String,
    state: State,
    verified: bool,
    time: String,
    note: String,
}

impl Revision {
    /// `release` is an error if the revision's Secret is damaged.
    fn new(record: &Record, release: Result<&Release, &anyhow::Error>, history: &History) -> Self {
        let rejection =
            history.rejection().filter(|(target, it)| it.revision == record.revision && it.revision != *target);
        let is_newest = history.records.last() == Some(record);
        let notes = [
            release.err().map(|error| format!("{error:#}")),
            release.ok().and_then(|it| it.rolled_back_to).map(|target| format!("rollback to {target}")),
            match rejection {
                Some((_, rejection)) => Some(format!("rejected: {}", rejection.cause.describe())),
                None if record.marks.is_verifying() && is_newest => Some("not verified yet".into()),
                None if record.marks.is_verifying() => Some("it has never passed its verification".into()),
                None => None,
            },
        ];
        Self {
            revision: record.revision,
            version: release.map(|it| it.version.clone()).unwrap_or_default(),
            state: record.state,
            verified: record.marks.is_verified(),
            time: format_time(release.map_or(record.modified, |it| it.since)),
            note: notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
        }
    }

    fn row(&self) -> ([String; 6], Option<Colour>) {
        let Self { revision, version, state, verified, time, note } = self;
        let colour = match state {
            State::Deployed => Colour::Green,
            State::Failed => Colour::Red,
            _ => Colour::Dim,
        };
        let verified = if *verified { "yes" } else { "no" }.into();
        ([revision.to_string(), version.clone(), state.to_string(), verified, time.clone(), note.clone()], Some(colour))
    }
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let cluster = arguments.connection.open().await?;
    let services = inventory::services(&cluster).await?;
    let service = inventory::named(&services, &arguments.name)?;
    let (name, history) = inventory::release_of(&cluster, service, &services).await?;
    let mut revisions = Vec::new();
    for record in &history.records {
        let release = Storage::new(&cluster, &name).revision(record.revision, &history).await;
        revisions.push(Revision::new(record, release.as_deref(), &history));
    }
    arguments.output.print(&json!({"name": service.name(), "revisions": revisions}), || {
        let heading = (["REVISION", "VERSION", "STATE", "VERIFIED", "TIME", "NOTE"].map(String::from), None);
        let rows: Vec<_> = [heading].into_iter().chain(revisions.iter().map(Revision::row)).collect();
        Ok(if revisions.is_empty() { format!("{} has no release", service.name()) } else { table(&rows, 2, 5) })
    })?;
    Ok(Exit::Fine)
}
