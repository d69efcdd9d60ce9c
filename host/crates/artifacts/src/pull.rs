//! Takes a chart or a plugin out of a registry, once its signature has been checked.

use std::sync::Arc;

use anyhow::{Context, Result};
use shturval_api::{Constraint, Version};
use shturval_util::units::Bytes;

use crate::cache::{Archive, ChartCache};
use crate::error::mismatch_as_unsigned;
use crate::oci::{Manifest, Registry};
use crate::signature::Keys;

/// The media type of a chart's layer, and the one that older Helm versions pushed.
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

/// One repository within a registry.
pub struct Pull<'a> {
    /// Where it is.
    pub registry: &'a Registry,
    /// Its name there.
    pub path: &'a str,
    /// None if signatures are not checked.
    pub keys: Option<&'a Keys>,
}

impl Pull<'_> {
    /// The layer of an artifact that has one of these media types, or else its only one, and the artifact's digest.
    pub async fn layer(&self, version: &str, media_types: &[&str], limit: Bytes) -> Result<(Vec<u8>, String)> {
        let Self { registry, path, keys } = self;
        let manifest = registry.artifact(path, version, media_types).await?;
        let manifest = manifest.with_context(|| format!("the registry has no {path} at {version}"))?;
        if let Some(keys) = keys {
            keys.verify_artifact(registry, path, &manifest).await?;
        }
        let layer = media_types.iter().find_map(|wanted| manifest.layer(&[wanted])).or(manifest.only_layer());
        let layer = layer.with_context(|| format!("the artifact has no layer of type {}", media_types.join(" or ")))?;
        let bytes = self.as_signed(registry.read_blob(path, layer, limit).await)?;
        Ok((bytes, manifest.digest.clone()))
    }

    /// The manifest of a chart. `version` may be a digest too.
    pub(crate) async fn chart_manifest(&self, version: &str) -> Result<Option<Manifest>> {
        // A tag cannot hold a plus.
        self.registry.artifact(self.path, &version.replace('+', "_"), &CHART_LAYERS).await
    }

    /// The versions to choose from. A tag such as `2` or `20240101` is none, unless only it is what was asked for.
    pub(crate) async fn chart_versions(&self, wanted: &Constraint) -> Result<Vec<String>> {
        let tags = self.registry.tags(self.path).await?.into_iter().map(|tag| tag.replace('_', "+"));
        let (mut versions, others): (Vec<_>, Vec<_>) = tags.partition(|tag| Version::is_whole(tag));
        if !versions.iter().any(|version| wanted.keeps(version)) {
            versions.extend(others.into_iter().filter(|tag| tag == wanted.text()));
        }
        Ok(versions)
    }

    pub(crate) async fn chart(
        &self,
        manifest: &Manifest,
        cache: &ChartCache,
        name: &str,
        version: &str,
    ) -> Result<Arc<Archive>> {
        let Self { registry, path, keys } = *self;
        let layer = chart_layer(manifest)?;
        if let Some(keys) = keys {
            self.as_signed(keys.verify_pushed_chart((registry, path, manifest), (name, version, layer)).await)?;
        }
        self.as_signed(cache.get(name, version, Some(layer), registry.blob(path, layer)).await)
    }

    fn as_signed<T>(&self, result: Result<T>) -> Result<T> {
        if self.keys.is_some() { result.map_err(mismatch_as_unsigned) } else { result }
    }
}

/// The digest of the chart's archive.
pub fn chart_layer(manifest: &Manifest) -> Result<&str> {
    manifest.layer(&CHART_LAYERS).context("the artifact is not a Helm chart")
}
