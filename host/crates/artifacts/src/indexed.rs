//! A chart repository that has an `index.yaml`.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use shturval_api::urls::Reference;
use shturval_util::digest;
use url::Url;

use crate::cache::{Archive, ChartCache};
use crate::error::mismatch_as_unsigned;
use crate::http::{Downloader, Request, expect_success, may_see, read_body, shown};
use crate::index::{Entry, Index};
use crate::oci::Registry;
use crate::pull::{Pull, chart_layer};
use crate::signature::{Keys, MAX_SIGNATURE};

pub struct HttpRepository {
    downloader: Downloader,
    index_url: Url,
    insecure: bool,
    index: Mutex<Arc<Index>>,
    /// When the last successful refresh began. Held during one, so that many services cause one download.
    refreshed: tokio::sync::Mutex<Option<Instant>>,
}

/// One archive to download.
#[derive(Clone, Copy)]
pub struct Download<'a> {
    pub cache: &'a ChartCache,
    pub chart: &'a str,
    pub entry: &'a Entry,
    pub keys: Option<&'a Keys>,
    /// Whether the credentials also go to another host that the index names.
    pub pass_credentials: bool,
}

impl HttpRepository {
    pub fn new(downloader: Downloader, index_url: Url, insecure: bool) -> Self {
        Self { downloader, index_url, insecure, index: Mutex::default(), refreshed: Default::default() }
    }

    /// The index as it was last fetched.
    pub fn index(&self) -> Arc<Index> {
        self.index.lock().clone()
    }

    pub async fn refresh(&self, cache: &ChartCache) -> Result<Arc<Index>> {
        let asked = Instant::now();
        let mut refreshed = self.refreshed.lock().await;
        if refreshed.is_none_or(|began| began < asked) {
            let (began, known) = (Instant::now(), self.index());
            if let Some(index) = Index::fetch(&self.downloader, &self.index_url, &known, cache.scratch()).await? {
                *self.index.lock() = Arc::new(index);
            }
            *refreshed = Some(began);
        }
        Ok(self.index())
    }

    pub async fn download(&self, download: Download<'_>) -> Result<Arc<Archive>> {
        let url = self.index_url.join(&download.entry.url).context("the index gives an invalid address")?;
        match url.scheme() {
            "http" | "https" => self.download_file(url, download).await,
            "oci" => self.pull(&url, download).await,
            other => bail!("the index gives a {other} address"),
        }
    }

    async fn download_file(&self, mut url: Url, download: Download<'_>) -> Result<Arc<Archive>> {
        let Download { cache, chart, entry, keys, pass_credentials } = download;
        let is_home = may_see(&self.index_url, &url);
        if is_home && url.query().is_none() {
            // A signed repository URL signs its archives too.
            url.set_query(self.index_url.query());
        }
        let trusted = (is_home || pass_credentials).then_some(&url);
        let archive = self.downloader.get(&url, trusted);
        let Some(keys) = keys else { return cache.get(chart, &entry.version, entry.digest(), archive).await };

        let provenance = self.provenance(&url, trusted, keys).await?;
        let signed = keys.verify_provenance(&provenance, chart, &entry.version, entry.digest())?;
        cache.get(chart, &entry.version, Some(&signed), archive).await.map_err(mismatch_as_unsigned)
    }

    async fn provenance(&self, archive: &Url, trusted: Option<&Url>, keys: &Keys) -> Result<Vec<u8>> {
        let mut url = archive.clone();
        url.set_path(&format!("{}.prov", archive.path()));
        let reply = self.downloader.send(Request::get(&url, self.downloader.basic.as_deref().zip(trusted))).await?;
        // Object stores answer 403 for a file that they do not have.
        let is_missing = matches!(reply.status().as_u16(), 403 | 404 | 410);
        ensure!(!is_missing, keys.refusal(format!("{} answered {}", shown(&url), reply.status())));
        read_body(expect_success(reply)?, MAX_SIGNATURE).await
    }

    async fn pull(&self, url: &Url, download: Download<'_>) -> Result<Arc<Archive>> {
        let Download { cache, chart, entry, keys, pass_credentials } = download;
        let address = format!("{}{}", url.authority(), url.path()).replace('+', "_");
        let tagged = format!("{address}:{}", entry.version.replace('+', "_"));
        let reference = Reference::parse(&address).or_else(|_| Reference::parse(&tagged));
        let Reference { host, path, version } = reference.context("the index gives an invalid address")?;
        let is_trusted = pass_credentials || host == self.index_url.authority();
        let downloader = if is_trusted { self.downloader.clone() } else { self.downloader.anonymous() };

        let pull = Pull { registry: &Registry::new(downloader, &host, self.insecure), path: &path, keys };
        let manifest = pull.chart_manifest(&version).await?;
        let manifest = manifest.with_context(|| format!("{host} has no {path} at {version}"))?;
        // Indexes give the digest of the archive, or that of the manifest.
        let digests = [chart_layer(&manifest)?, &manifest.digest];
        if let Some(listed) = entry.digest() {
            ensure!(
                digests.iter().any(|actual| digest::matches(listed, actual.trim_start_matches("sha256:"))),
                "the archive of version {} has digest {}, but the index says {listed}",
                entry.version,
                digests[0]
            );
        }
        pull.chart(&manifest, cache, chart, &entry.version).await
    }
}
