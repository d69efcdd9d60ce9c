//! The arguments of `adopt`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use shturval_api::urls::parse_url;
use shturval_cluster::Connection;

use super::draft::Source;
use super::manifests::slug;

/// Print manifests for the cluster's Helm releases, or for Flux's and Argo CD's, and change nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shturval-operator adopt -A --repo podinfo=https://stefanprodan.github.io/podinfo | kubectl apply --server-side -f -
  kubectl get helmreleases,helmrepositories,ocirepositories,helmcharts -A -o yaml | shturval-operator adopt -f -
  shturval-operator adopt -f applications/ --secrets")]
pub struct Arguments {
    /// Only the releases, HelmReleases or Applications of this name
    pub name: Option<String>,
    /// Where the releases are [default: the context's]; with -f, the namespace of the objects that name none
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The releases of all namespaces
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "files"])]
    pub all_namespaces: bool,
    /// A ShturvalRepoConfig to look for the charts in; with a URL, it is printed too. May be repeated
    #[arg(long = "repo", value_name = "NAME[=URL]", value_parser = repository, required_unless_present = "files")]
    pub repos: Vec<Source>,
    /// Files, folders, or -, with Flux's HelmReleases and their sources, or Argo CD's Applications
    #[arg(short = 'f', long = "filename", num_args = 1.., value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Move the secret values into a Secret, and refer to it with valuesFrom
    #[arg(long)]
    pub secrets: bool,
    #[command(flatten)]
    pub connection: Connection,
}

fn repository(text: &str) -> Result<Source> {
    let (name, url) = text.split_once('=').map_or((text, None), |(name, url)| (name, Some(url)));
    ensure!(slug(name) == name, "the name takes lower-case letters, digits, dots and dashes, as in NAME=URL");
    url.map(parse_url).transpose()?;
    Ok(Source { name: name.into(), spec: url.map(|url| json!({"url": url})) })
}

/// What they ask for, for a person.
pub fn sought(Arguments { name, files, all_namespaces, .. }: &Arguments) -> String {
    let name = name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
    match (files.is_empty(), all_namespaces) {
        (false, _) => format!("HelmRelease or Application{name} in the files"),
        (true, true) => format!("Helm release{name}"),
        (true, false) => format!("Helm release{name} in the namespace; give -n or -A"),
    }
}
