//! The JSON that a registry answers with.

use anyhow::{Context, Result};
use reqwest::Response;
use serde_json::Value;
use shturval_util::units::Bytes;
use shturval_util::{digest, json};

use crate::http::{expect_success, read_body};

/// One JSON reply: a manifest, a page of a list or a token.
const MAX_DOCUMENT: Bytes = Bytes::mib(4);

/// An OCI manifest, which lists the layers of an artifact, or an index, which lists manifests.
pub struct Manifest {
    /// The digest that was asked for or that the tag pointed to, with `sha256:`.
    pub digest: String,
    /// The digests of the manifests on the way here, if that was an index.
    pub(crate) inner_digests: Vec<String>,
    pub(super) content: Value,
}

impl Manifest {
    /// The digest of the first layer that has one of these media types.
    pub fn layer(&self, media_types: &[&str]) -> Option<&str> {
        self.layers().iter().find(|layer| media_types.contains(&json::text(&layer["mediaType"])))?["digest"].as_str()
    }

    /// The digest of its layer, if it has exactly one.
    pub fn only_layer(&self) -> Option<&str> {
        if let [only] = self.layers() { only["digest"].as_str() } else { None }
    }

    pub(crate) fn layers(&self) -> &[Value] {
        json::items(&self.content["layers"])
    }

    /// The descriptors that an index lists.
    pub(super) fn children(&self) -> &[Value] {
        json::items(&self.content["manifests"])
    }
}

/// The reply's JSON and its digest.
pub async fn document(reply: Response) -> Result<(Value, String)> {
    let bytes = read_body(expect_success(reply)?, MAX_DOCUMENT).await?;
    let content = serde_json::from_slice(&bytes).ok().context("the reply is not JSON; is this an OCI registry?")?;
    Ok((content, format!("sha256:{}", digest::sha256(&bytes))))
}
