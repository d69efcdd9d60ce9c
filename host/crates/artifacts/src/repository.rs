//! A chart repository, over HTTP or OCI.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use shturval_api::urls::parse_url;
use shturval_api::{Constraint, RepoSpec};
use shturval_util::text::{did_you_mean, listed};
use tokio::sync::OwnedMutexGuard;
use url::Url;

use crate::cache::{Archive, ChartCache};
use crate::credentials::Credentials;
use crate::http::Downloader;
use crate::index::{Entry, Index};
use crate::oci::Registry;

/// The media type of a chart's layer, and the one that older Helm versions pushed.
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

/// Why a chart could not be fetched.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The list of versions could not be brought up to date.
    #[error("{0:#}")]
    Refresh(anyhow::Error),
    /// The chart or version does not exist, could not be downloaded, or is not what the repository says.
    #[error("{0:#}")]
    Chart(anyhow::Error),
}

/// An open chart repository. One over HTTP keeps its index in memory.
pub struct Repository {
    name: String,
    /// Its address, without user, password, `/index.yaml` or a trailing slash.
    pub url: Url,
    /// Those of the Secret, filled in from the spec and then from the URL.
    pub credentials: Credentials,
    /// Whether TLS certificates go unchecked, and a registry may use plain HTTP.
    pub insecure: bool,
    opened: Instant,
    source: Source,
    /// By chart and version: services that want one archive wait for one download, and for no other.
    downloads: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

enum Source {
    Http(HttpRepository),
    Oci { registry: Registry, path: String },
}

struct HttpRepository {
    downloader: Downloader,
    index_url: Url,
    index: Mutex<Arc<Index>>,
    /// When the last successful refresh began. Held during one, so that many services cause one download.
    refreshed: tokio::sync::Mutex<Option<Instant>>,
}

impl Repository {
    /// `credentials` are those of the spec's Secret. Nothing is fetched yet.
    pub fn new(name: &str, spec: &RepoSpec, mut credentials: Credentials) -> Result<Self> {
        let mut url = parse_url(&spec.url).context("spec.url")?;
        credentials.fall_back_on(&spec.username, &spec.password);
        credentials.take_from(&mut url);
        let downloader = Downloader::new(&credentials, spec.insecure)?;
        let path = url.path().trim_end_matches("/index.yaml").trim_end_matches('/').to_owned();
        url.set_path(&path);
        let source = if url.scheme() == "oci" {
            Source::Oci { registry: Registry::new(downloader, url.authority(), spec.insecure), path }
        } else {
            let mut index_url = url.clone();
            index_url.set_path(&format!("{path}/index.yaml"));
            Source::Http(HttpRepository {
                downloader,
                index_url,
                index: Mutex::default(),
                refreshed: Default::default(),
            })
        };
        let (opened, downloads) = (Instant::now(), Mutex::default());
        Ok(Self { name: name.into(), url, credentials, insecure: spec.insecure, opened, source, downloads })
    }

    /// Fetches the index, or asks whether the registry answers. Returns what it found, for a person.
    pub async fn refresh(&self, cache: &ChartCache) -> Result<String> {
        match &self.source {
            Source::Http(http) => Ok(format!("the index lists {} charts", http.refresh(cache).await?.charts.len())),
            Source::Oci { registry, .. } => registry.ping().await.map(|()| "the registry answers".into()),
        }
    }

    /// An opaque text that changes when the spec, the credentials or the index do.
    pub fn revision(&self) -> String {
        match &self.source {
            Source::Http(http) => format!("{:?} {}", self.opened, http.index.lock().digest),
            Source::Oci { .. } => format!("{:?}", self.opened),
        }
    }

    /// The archive of the best version that `wanted` allows. An index that has none is refreshed first.
    /// With `pass_credentials`, the password also goes to another host that the index names for the archive.
    pub async fn fetch(
        &self,
        cache: &ChartCache,
        chart: &str,
        wanted: &Constraint,
        pass_credentials: bool,
    ) -> Result<Arc<Archive>, FetchError> {
        let fetched = match &self.source {
            Source::Http(http) => {
                let index = http.index.lock().clone();
                let entry = match self.choose(&index, chart, wanted) {
                    Ok(entry) => entry,
                    Err(_) => self
                        .choose(&*http.refresh(cache).await.map_err(FetchError::Refresh)?, chart, wanted)
                        .map_err(FetchError::Chart)?,
                };
                let _turn = self.take_turn(chart, &entry.version).await;
                http.download(cache, chart, &entry, pass_credentials).await
            }
            Source::Oci { registry, path } => {
                self.pull(registry, format!("{path}/{chart}").trim_matches('/'), cache, chart, wanted).await
            }
        };
        fetched
            .with_context(|| format!("cannot fetch chart {chart} from repository {}", self.name))
            .map_err(FetchError::Chart)
    }

    async fn take_turn(&self, chart: &str, version: &str) -> OwnedMutexGuard<()> {
        let download = {
            let mut downloads = self.downloads.lock();
            downloads.retain(|_, download| Arc::strong_count(download) > 1);
            downloads.entry(format!("{chart} {version}")).or_default().clone()
        };
        download.lock_owned().await
    }

    fn choose(&self, index: &Index, chart: &str, wanted: &Constraint) -> Result<Entry> {
        let Some(entries) = index.charts.get(chart) else {
            bail!(
                "repository {} has no chart {chart}{}",
                self.name,
                did_you_mean(chart, index.charts.keys().map(String::as_str))
            );
        };
        let versions: Vec<_> = entries.iter().map(|entry| &*entry.version).collect();
        Ok(entries[self.position(&versions, chart, wanted)?].clone())
    }

    fn position(&self, versions: &[&str], chart: &str, wanted: &Constraint) -> Result<usize> {
        wanted.choose(versions).with_context(|| {
            let nearest = listed(wanted.nearest(versions), 5, ", ");
            format!(
                "repository {} has no version of chart {chart} that matches {wanted}; the nearest are: {nearest}",
                self.name
            )
        })
    }

    async fn pull(
        &self,
        registry: &Registry,
        path: &str,
        cache: &ChartCache,
        chart: &str,
        wanted: &Constraint,
    ) -> Result<Arc<Archive>> {
        // A tag cannot hold a plus. An exact version is tried first, since some registries refuse to list tags.
        let manifest = async |version: &str| registry.manifest(path, &version.replace('+', "_")).await;
        let exact = match wanted.exact() {
            Some(version) => manifest(version).await?.map(|found| (version.to_owned(), found)),
            None => None,
        };
        let (version, found) = match exact {
            Some(found) => found,
            None => {
                let tags: Vec<_> = registry.tags(path).await?.iter().map(|tag| tag.replace('_', "+")).collect();
                let versions: Vec<_> = tags.iter().map(String::as_str).collect();
                let version = versions[self.position(&versions, chart, wanted)?];
                (
                    version.to_owned(),
                    manifest(version).await?.with_context(|| format!("the tag of {version} has no manifest"))?,
                )
            }
        };
        let digest = found.layer(&CHART_LAYERS).context("the artifact is not a Helm chart")?;
        let _turn = self.take_turn(chart, &version).await;
        cache.get(chart, &version, Some(digest), registry.blob(path, digest)).await
    }
}

impl HttpRepository {
    async fn refresh(&self, cache: &ChartCache) -> Result<Arc<Index>> {
        let asked = Instant::now();
        let mut refreshed = self.refreshed.lock().await;
        if refreshed.is_none_or(|began| began < asked) {
            let (began, known) = (Instant::now(), self.index.lock().clone());
            if let Some(index) = Index::fetch(&self.downloader, &self.index_url, &known, cache.scratch()).await? {
                *self.index.lock() = Arc::new(index);
            }
            *refreshed = Some(began);
        }
        Ok(self.index.lock().clone())
    }

    async fn download(
        &self,
        cache: &ChartCache,
        chart: &str,
        entry: &Entry,
        pass_credentials: bool,
    ) -> Result<Arc<Archive>> {
        let mut url = self.index_url.join(&entry.url).context("the index gives an invalid address")?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the index gives a {} address; declare that registry as a repository",
            url.scheme()
        );
        let is_home = url.origin() == self.index_url.origin();
        if is_home && url.query().is_none() {
            // A signed repository URL signs its archives too.
            url.set_query(self.index_url.query());
        }
        let request = async { self.downloader.get(&url, (is_home || pass_credentials).then_some(&url)).await };
        cache.get(chart, &entry.version, Some(&*entry.digest).filter(|digest| !digest.is_empty()), request).await
    }
}
