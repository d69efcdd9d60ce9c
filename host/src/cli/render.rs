//! `render`: a service's objects from files alone.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use shturval_api::Mode;
use shturval_artifacts::ChartCache;
use shturval_engine::{Offline, Rendering, repository};
use shturval_helm::{Capabilities, Helm};
use shturval_policy::snapshot::patches_of;

use super::exit::Exit;
use super::input;
use super::inventory::{self, Inventory, Loader};
use super::output::{self, Output, note};

/// Of a run of Helm.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Print a service's objects, with no cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shturval-operator render ingress -f services/\n  shturval-operator render ingress -f services/ --all --kube-version 1.33"
)]
pub struct Arguments {
    /// The service
    name: String,
    /// Files, folders, or -, with the service and its repository, patches, plugins and sources of values
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also print the chart's crds/ and hooks
    #[arg(long)]
    all: bool,
    /// The Kubernetes version that the chart is told [default: Helm's]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// An API that the chart is told of, such as monitoring.coreos.com/v1; may be repeated
    #[arg(long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let Arguments { name, files, all, kube_version, api_versions, output } = arguments;
    let inventory = Inventory::default().apply(&input::read(&files)?)?;
    let service = inventory::named(&inventory.services, &name)?;
    let reponame = &service.spec.reponame;
    let repo = inventory.repos.get(reponame);
    let repo = repo.with_context(|| format!("service {name}: the files have no ShturvalRepoConfig {reponame}"))?;
    let repository = repository::open_among(reponame, &repo.spec, &inventory.others, None).await;
    let repository = repository.with_context(|| format!("repository {reponame}"))?;

    let scratch = tempfile::tempdir()?;
    let offline = Offline {
        helm: &Helm::find(&scratch.path().join("helm"), Default::default(), TIMEOUT).await?,
        charts: &ChartCache::open(&scratch.path().join("charts"), scratch.path())?,
        files: &inventory.others,
        capabilities: Capabilities { kube_version, api_versions },
    };
    let selection = Loader::new(&inventory, None).await?.selection(service).await;
    let rendering =
        offline.render(service, &patches_of(&name, inventory.patches.values()), &selection, &repository).await;
    let Rendering { mode, crds, objects, hooks, skipped } = match rendering {
        Ok(rendering) => rendering,
        Err(error) => {
            note(&format!("error: service {name}: {error:#}"));
            return Ok(Exit::Finding);
        }
    };
    skipped.iter().for_each(|why| note(&format!("warning: skipped: {why}")));
    if mode != Mode::Auto {
        note(&format!("warning: the mode is {mode}, so the operator would not apply these objects"));
    }
    let objects = if all { [crds, objects, hooks].concat() } else { objects };
    output.print(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), || output::documents(&objects))?;
    Ok(Exit::Fine)
}
