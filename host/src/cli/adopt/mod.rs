//! `adopt`: manifests that take over what Helm, Flux or Argo CD has installed. It changes nothing in the cluster.
//!
//! `releases`, `flux` and `argo` each make drafts of services, and `manifests` names and checks them.

mod argo;
mod draft;
mod fields;
mod flux;
mod manifests;
mod releases;
mod secrets;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use shturval_api::urls::parse_url;
use shturval_cluster::Connection;

use self::draft::{Drafts, LeftOut, Source};
use self::manifests::Group;
use super::exit::Exit;
use super::input::{self, Item, Malformed};
use super::output::{self, note, say};

/// Print manifests for the cluster's Helm releases, or for Flux's and Argo CD's, and change nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shturval-operator adopt -A --repo podinfo=https://stefanprodan.github.io/podinfo | kubectl apply --server-side -f -
  kubectl get helmreleases,helmrepositories,ocirepositories -A -o yaml | shturval-operator adopt -f -
  shturval-operator adopt -f applications/ --secrets")]
pub struct Arguments {
    /// Only the releases, HelmReleases or Applications of this name
    name: Option<String>,
    /// Where the releases are [default: the context's]; with -f, the namespace of the objects that name none
    #[arg(short, long)]
    namespace: Option<String>,
    /// The releases of all namespaces
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "files"])]
    all_namespaces: bool,
    /// A ShturvalRepoConfig to look for the charts in; with a URL, it is printed too. May be repeated
    #[arg(long = "repo", value_name = "NAME[=URL]", value_parser = repository, required_unless_present = "files")]
    repos: Vec<Source>,
    /// Files, folders, or -, with Flux's HelmReleases and their sources, or Argo CD's Applications
    #[arg(short = 'f', long = "filename", num_args = 1.., value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Move the secret values into a Secret, and refer to it with valuesFrom
    #[arg(long)]
    secrets: bool,
    #[command(flatten)]
    connection: Connection,
}

fn repository(text: &str) -> Result<Source> {
    let (name, url) = text.split_once('=').map_or((text, None), |(name, url)| (name, Some(url)));
    ensure!(
        manifests::slug(name) == name,
        "the name takes lower-case letters, digits, dots and dashes, as in NAME=URL"
    );
    url.map(parse_url).transpose()?;
    Ok(Source { name: name.into(), spec: url.map(|url| json!({"url": url})) })
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let mut drafts = Drafts::default();
    if arguments.files.is_empty() {
        releases::draft_all(&arguments, &mut drafts).await?;
    } else {
        let items = read(&arguments.files, &mut drafts)?;
        flux::draft_all(&items, &arguments, &mut drafts);
        argo::draft_all(&items, &mut drafts);
        if items.iter().any(|item| item.kind() == "Kustomization") {
            let warning = "no Kustomization is run, so what one would patch in is missing; give its output instead";
            drafts.warnings.push(warning.into());
        }
    }
    let groups = manifests::of(&mut drafts, arguments.name.as_deref(), arguments.secrets).await?;
    let is_empty = groups.is_empty() && drafts.left_out.is_empty() && drafts.warnings.is_empty();
    ensure!(!is_empty, "found no {}", sought(&arguments));

    let left_out = drafts.left_out.iter().map(|it| format!("error: {} is left out: {}", it.origin, it.cause));
    let general: Vec<_> = drafts.warnings.iter().map(|warning| format!("warning: {warning}")).chain(left_out).collect();
    // Also as comments, since the output is often saved, and read later.
    let comments = |lines: &[String]| lines.iter().map(|it| format!("# {}\n", one_line(it))).collect::<String>();
    let mut text = comments(&general);
    for Group { origin, remarks, objects } in &groups {
        let mut lines = vec![format!("From {origin}")];
        for (severity, remark) in remarks {
            note(&one_line(&format!("{severity}: {origin}: {remark}")));
            lines.push(format!("{severity}: {remark}"));
        }
        text += &output::documents(objects)?.replacen("---\n", &format!("---\n{}", comments(&lines)), 1);
    }
    general.iter().for_each(|line| note(&one_line(line)));
    say(&text);
    Ok(Exit::finding_if(!drafts.left_out.is_empty()))
}

/// A file that is no YAML is left out, since a folder may also have the templates of a chart.
fn read(paths: &[PathBuf], drafts: &mut Drafts) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for path in input::expand(paths)? {
        match input::read_file(&path) {
            Ok(found) => items.extend(found),
            Err(error) => {
                let Malformed { file, line, cause } = error.downcast()?;
                drafts.left_out.push(LeftOut { name: None, origin: file, cause: format!("line {line}: {cause}") });
            }
        }
    }
    Ok(items)
}

fn one_line(text: &str) -> String {
    shturval_util::secrets::mask_embedded(&shturval_util::text::one_line(text, usize::MAX))
}

fn sought(Arguments { name, files, all_namespaces, .. }: &Arguments) -> String {
    let name = name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
    match (files.is_empty(), all_namespaces) {
        (false, _) => format!("HelmRelease or Application{name} in the files"),
        (true, true) => format!("Helm release{name}"),
        (true, false) => format!("Helm release{name} in the namespace; give -n or -A"),
    }
}
