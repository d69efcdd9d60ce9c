//! Drafts from the releases that Helm has stored in the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::PartialObjectMeta;
use serde_json::Value;
use shturval_api::{Constraint, Kind, Repo, Service};
use shturval_artifacts::{ChartCache, ChartFile, FetchError, Repository};
use shturval_cluster::{ApiResult, Cluster, Reads, found};
use shturval_engine::repository;
use shturval_helm::{Storage, StoredRevision};
use shturval_policy::release::{Record, Release, ReleaseName, State};
use shturval_util::json::{self, entries, text};
use shturval_util::secrets::held_by;
use shturval_util::yaml;

use super::arguments::Arguments;
use super::draft::{Draft, Drafts, Source};

/// A shorter text is in a Secret by chance, as a user's name or a port is.
const SHORTEST_IN_SECRET: usize = 6;
const DEFAULTS: &str = "values.yaml";

pub async fn draft_all(arguments: &Arguments, drafts: &mut Drafts) -> Result<()> {
    let cluster = arguments.connection.open().await?;
    let namespace = match &arguments.namespace {
        _ if arguments.all_namespaces => String::new(),
        Some(namespace) => namespace.clone(),
        None => cluster.client().default_namespace().into(),
    };
    let is_wanted = |it: &ReleaseName| {
        ["", &it.namespace].contains(&&*namespace) && arguments.name.as_ref().is_none_or(|name| *name == it.name)
    };
    // Those of all namespaces, so that a service's name does not depend on which are adopted together.
    let releases = match list(&cluster, &Kind::secret(), "").await {
        Err(error) if error.code == 403 => list(&cluster, &Kind::secret(), &namespace).await,
        listed => listed,
    };
    let (wanted, others): (Vec<_>, Vec<_>) =
        releases.context("cannot list the releases")?.into_iter().partition(is_wanted);
    let services = found(cluster.all::<Service>().await).context("cannot list the services")?.unwrap_or_default();
    drafts.taken = others.into_iter().map(|it| it.name).chain(services.iter().map(|it| it.name().into())).collect();

    let scratch = tempfile::tempdir()?;
    let charts = ChartCache::open(&scratch.path().join("charts"), scratch.path())?;
    let repos = open_all(&cluster, &arguments.repos, &charts).await?;
    for release in wanted {
        match services.iter().find(|service| release.is_of(service)) {
            Some(service) => {
                drafts.warnings.push(format!("release {release} has the service {} already", service.name()))
            }
            None => drafts.add(
                &release.name,
                format!("release {release}"),
                draft(&cluster, &release, &repos, &charts).await,
            ),
        }
    }
    let elsewhere = list(&cluster, &Kind::of::<ConfigMap>(true), &namespace).await.unwrap_or_default();
    for release in elsewhere.into_iter().filter(is_wanted) {
        let cause = anyhow::anyhow!("Helm has stored it in ConfigMaps, and the operator reads only Secrets");
        drafts.add(&release.name, format!("release {release}"), Err(cause));
    }
    Ok(())
}

/// The releases that are stored in objects of this kind, other than the uninstalled ones.
async fn list(cluster: &Cluster, kind: &Kind, namespace: &str) -> ApiResult<Vec<ReleaseName>> {
    let stored: Vec<PartialObjectMeta<Secret>> = cluster.list_metadata_as(kind, namespace, "owner=helm").await?;
    let mut records: Vec<_> = stored.iter().filter_map(|object| Record::of(&object.metadata)).collect();
    records.sort_by_key(|(_, record)| record.revision);
    let newest: BTreeMap<_, _> =
        records.into_iter().map(|(release, record)| (release.to_string(), (release, record))).collect();
    Ok(newest
        .into_values()
        .filter(|(_, record)| record.state != State::Uninstalled)
        .map(|(release, _)| release)
        .collect())
}

/// A repository that has been named, or why it cannot be asked.
type Opened = (Source, Result<Repository>);

async fn open_all(cluster: &Cluster, sources: &[Source], charts: &ChartCache) -> Result<Vec<Opened>> {
    let existing: Vec<Arc<Repo>> =
        found(cluster.all().await).context("cannot list the repositories")?.unwrap_or_default();
    let mut opened = Vec::new();
    for Source { name, spec } in sources {
        let known = existing.iter().find(|repo| repo.name_any() == *name);
        // Printed again, it would lose its credentials.
        let source = Source { name: name.clone(), spec: spec.clone().filter(|_| known.is_none()) };
        let spec = match (spec, known) {
            (Some(spec), Some(repo)) if spec["url"] != repo.spec.url => {
                bail!("the repository {name} exists with another URL")
            }
            (_, Some(repo)) => repo.spec.clone(),
            (Some(spec), None) => serde_json::from_value(spec.clone())?,
            (None, None) => bail!("there is no ShturvalRepoConfig {name}; give --repo {name}=URL"),
        };
        let open = async {
            let repository = repository::open(name, &spec, &Reads::once(cluster)).await?;
            repository.refresh(charts).await?;
            Ok(repository)
        };
        opened.push((source, open.await));
    }
    Ok(opened)
}

async fn draft(cluster: &Cluster, release: &ReleaseName, repos: &[Opened], charts: &ChartCache) -> Result<Draft> {
    let history = Storage::new(cluster, release).history().await?;
    let (current, newest) = history.current().zip(history.newest.as_ref()).context("it has just been uninstalled")?;
    let stored = StoredRevision::fetch(cluster, &release.secret(current.revision)).await?.payload;
    let home = stored.namespace()?;
    ensure!(
        ["", &release.namespace].contains(&&*home),
        "its objects are in namespace {home}; copy its Secrets there first, as for Flux's storageNamespace"
    );
    let mut draft = Draft::new((release.namespace.clone(), release.name.clone()), release.clone());
    (draft.spec.chart, draft.spec.version) = (current.chart.clone(), current.version.clone());
    draft.spec.customvalues = current.values.clone();
    draft.in_secrets = secret_texts(current);
    for (path, value) in json::leaves(&current.values).into_iter().filter(|(_, value)| value.is_number()) {
        if current.objects.iter().any(|object| object.contains(&value.to_string())) {
            draft.check_number(&json::dotted(&path), value);
        }
    }
    if newest.state != State::Deployed {
        draft
            .holds
            .push(format!("revision {} is {}, so the operator would make another", newest.revision, newest.state));
    }
    if current.is_by_flux() {
        draft.holds.push("Flux has made it; stop Flux first, and use -f for its post-renderers and valuesFrom".into());
    }
    let (source, fit) = choose(current, &stored.chart_files()?, repos, charts).await?;
    draft.source = source.clone();
    match fit {
        Fit::Same => {}
        Fit::Differs(how) => draft.holds.push(how),
        Fit::LacksVersion(why) | Fit::Unknown(why) => draft.warnings.push(why),
    }
    Ok(draft)
}

fn secret_texts(release: &Release) -> BTreeSet<String> {
    let mut texts = BTreeSet::new();
    for secret in release.parsed_objects().filter(|object| object["kind"] == "Secret") {
        texts.extend(held_by(&secret));
        // A chart may take a value that is encoded already.
        texts.extend(entries(&secret["data"]).map(|(_, encoded)| text(encoded).to_owned()));
    }
    texts.retain(|text| text.len() >= SHORTEST_IN_SECRET);
    texts
}

/// How well a repository's chart fits a release, the best first.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Fit {
    Same,
    Differs(String),
    LacksVersion(String),
    Unknown(String),
}

/// The repository with the very chart that the release was made from, or else the likeliest one. Many
/// publishers have a chart of the same name.
async fn choose<'a>(
    Release { chart, version, .. }: &Release,
    stored: &[ChartFile],
    repos: &'a [Opened],
    charts: &ChartCache,
) -> Result<(&'a Source, Fit)> {
    let mut fits = Vec::new();
    for (source @ Source { name, .. }, repository) in repos {
        let fit = match repository {
            Err(error) => Fit::Unknown(format!("repository {name} cannot be asked for the chart: {error:#}")),
            Ok(repository) => match repository.fetch(charts, chart, &Constraint::parse(version)?, false).await {
                Ok(archive) => match first_difference(stored, &archive.files().await?) {
                    None => return Ok((source, Fit::Same)),
                    Some(path) => Fit::Differs(format!(
                        "{chart} {version} of repository {name} differs from the release's chart in {path}"
                    )),
                },
                Err(FetchError::Chart(_)) if lacks(repository, chart).await => continue,
                Err(error) => Fit::LacksVersion(format!("upgrades will fail at this version: {error}")),
            },
        };
        fits.push((source, fit));
    }
    fits.into_iter()
        .min_by(|a, b| a.1.cmp(&b.1))
        .with_context(|| format!("no repository of --repo has the chart {chart}"))
}

/// A file in which the chart that Helm has stored differs from a published one.
fn first_difference<'a>(stored: &'a [ChartFile], published: &'a [ChartFile]) -> Option<&'a str> {
    let content =
        |files: &'a [ChartFile], path: &str| files.iter().find(|file| file.path == path).map(|file| &file.content);
    let [old, new] = [stored, published].map(|files| {
        let text = content(files, DEFAULTS).and_then(|content| shturval_util::text::decode(content).ok());
        yaml::parse(&text.unwrap_or_default()).unwrap_or_default()
    });
    let has_subcharts = published.iter().any(|file| file.path.starts_with("charts/"));
    // Helm stores the defaults as data, and adds those of the subcharts to them.
    if !has_all(&old, &new) || !(has_subcharts || has_all(&new, &old)) {
        return Some(DEFAULTS);
    }
    let templates = published.iter().filter(|file| file.path.starts_with("templates/"));
    let paths = stored.iter().chain(templates).map(|file| file.path.as_str());
    let is_compared = |path: &&str| {
        ![DEFAULTS, "Chart.yaml"].contains(path) && !path.starts_with('.') && !path.starts_with("charts/")
    };
    paths.filter(is_compared).find(|path| content(stored, path) != content(published, path))
}

/// Whether `values` have every value of `part`.
fn has_all(values: &Value, part: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, field)| has_all(&values[key], field)),
        _ => json::same(values, part),
    }
}

async fn lacks(repository: &Repository, chart: &str) -> bool {
    repository.list_versions(chart).await;
    repository.newest_version(chart).is_none()
}
