//! A chart repository, over HTTP or OCI.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use shturval_api::urls::parse_url;
use shturval_api::{Constraint, RepoSpec};
use shturval_util::text::{did_you_mean, listed};
use tokio::sync::OwnedMutexGuard;
use url::Url;

use crate::cache::{Archive, ChartCache};
use crate::credentials::Credentials;
use crate::error::{FetchError, SignatureError};
use crate::http::Downloader;
use crate::index::{Entry, Index};
use crate::indexed::{Download, HttpRepository};
use crate::oci::Registry;
use crate::pull::Pull;
use crate::signature::Keys;

/// An open chart repository. One over HTTP keeps its index in memory.
pub struct Repository {
    name: String,
    /// Its address, without user, password, `/index.yaml` or a trailing slash.
    pub url: Url,
    /// Those of the Secret, filled in from the spec and then from the URL.
    pub credentials: Credentials,
    /// Whether TLS certificates go unchecked, and a registry may use plain HTTP.
    pub insecure: bool,
    /// Those of `verify`. None if signatures are not checked.
    pub keys: Option<Keys>,
    opened: Instant,
    source: Source,
    /// By chart and version: services that want one archive wait for one download, and for no other.
    downloads: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// By chart: the newest version, if a registry has told it since the last refresh.
    listed: Mutex<HashMap<String, Option<String>>>,
}

enum Source {
    Http(HttpRepository),
    Oci { registry: Registry, path: String },
}

impl Repository {
    /// `credentials` and `keys` are those of the spec's Secrets. Nothing is fetched yet.
    pub fn new(name: &str, spec: &RepoSpec, mut credentials: Credentials, keys: Option<Keys>) -> Result<Self> {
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
            Source::Http(HttpRepository::new(downloader, index_url, spec.insecure))
        };
        let (opened, downloads, listed) = (Instant::now(), Mutex::default(), Mutex::default());
        Ok(Self {
            name: name.into(),
            url,
            credentials,
            insecure: spec.insecure,
            keys,
            opened,
            source,
            downloads,
            listed,
        })
    }

    /// Fetches the index, or asks whether the registry answers. Returns what it found, for a person.
    pub async fn refresh(&self, cache: &ChartCache) -> Result<String> {
        self.listed.lock().clear();
        match &self.source {
            Source::Http(http) => Ok(format!("the index lists {} charts", http.refresh(cache).await?.charts.len())),
            Source::Oci { registry, .. } => registry.ping().await.map(|()| "the registry answers".into()),
        }
    }

    /// The newest stable version of a chart. It makes no request, so for a registry it needs [`Self::list_versions`].
    pub fn newest_version(&self, chart: &str) -> Option<String> {
        match &self.source {
            Source::Http(http) => newest_stable(http.index().charts.get(chart)?.iter().map(|entry| &*entry.version)),
            Source::Oci { .. } => self.listed.lock().get(chart)?.clone(),
        }
    }

    /// Asks a registry for the versions of a chart, once after each refresh. Returns whether it has learnt any.
    pub async fn list_versions(&self, chart: &str) -> bool {
        let Source::Oci { registry, path } = &self.source else { return false };
        if self.listed.lock().contains_key(chart) {
            return false;
        }
        let path = format!("{path}/{chart}");
        let pull = Pull { registry, path: path.trim_matches('/'), keys: None };
        // Some registries refuse to list tags, and nothing depends on the answer.
        let versions = async { pull.chart_versions(&Constraint::parse("")?).await }.await.unwrap_or_default();
        self.listed.lock().insert(chart.into(), newest_stable(versions.iter().map(String::as_str)));
        !versions.is_empty()
    }

    /// An opaque text that changes when the spec, the credentials, the keys or the index do.
    pub fn revision(&self) -> String {
        match &self.source {
            Source::Http(http) => format!("{:?} {}", self.opened, http.index().digest),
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
        let keys = self.keys.as_ref();
        let fetched = match &self.source {
            Source::Http(http) => {
                let entry = match self.choose(&http.index(), chart, wanted) {
                    Ok(entry) => entry,
                    Err(_) => self
                        .choose(&*http.refresh(cache).await.map_err(FetchError::Refresh)?, chart, wanted)
                        .map_err(FetchError::Chart)?,
                };
                let _turn = self.take_turn(chart, &entry.version).await;
                let download = Download { cache, chart, entry: &entry, keys, pass_credentials };
                http.download(download).await.map_err(naming(&entry.version))
            }
            Source::Oci { registry, path } => {
                let path = format!("{path}/{chart}");
                self.pull(Pull { registry, path: path.trim_matches('/'), keys }, cache, chart, wanted).await
            }
        };
        let fetched = fetched.inspect(|archive| _ = archive.repositories.lock().insert(self.name.clone()));
        fetched.map_err(|error| match error.is::<SignatureError>() {
            true => {
                FetchError::Signature(error.context(format!("chart {chart} of repository {} is refused", self.name)))
            }
            false => {
                FetchError::Chart(error.context(format!("cannot fetch chart {chart} from repository {}", self.name)))
            }
        })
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

    async fn pull(&self, pull: Pull<'_>, cache: &ChartCache, chart: &str, wanted: &Constraint) -> Result<Arc<Archive>> {
        // An exact version is tried first, since some registries refuse to list tags.
        let exact = match wanted.exact() {
            Some(version) => pull.chart_manifest(version).await?.map(|found| (version.to_owned(), found)),
            None => None,
        };
        let (version, manifest) = match exact {
            Some(found) => found,
            None => {
                let versions = pull.chart_versions(wanted).await?;
                let versions: Vec<_> = versions.iter().map(String::as_str).collect();
                let version = versions[self.position(&versions, chart, wanted)?];
                let manifest = pull.chart_manifest(version).await?;
                (version.to_owned(), manifest.with_context(|| format!("the tag of {version} has no manifest"))?)
            }
        };
        let _turn = self.take_turn(chart, &version).await;
        pull.chart(&manifest, cache, chart, &version).await.map_err(naming(&version))
    }
}

fn newest_stable<'a>(versions: impl Iterator<Item = &'a str>) -> Option<String> {
    let versions: Vec<_> = versions.collect();
    Some(versions[Constraint::parse("").ok()?.choose(&versions)?].into())
}

/// Has a refusal say which version is to be signed, which a range does not tell.
fn naming(version: &str) -> impl FnOnce(anyhow::Error) -> anyhow::Error {
    move |error| if error.is::<SignatureError>() { error.context(format!("version {version}")) } else { error }
}
