//! Checks that a trusted key has signed a chart or a plugin. Nobody is asked but the repository itself: there is no
//! transparency log and no key server.
//!
//! A signature names a digest, and so is checked before the artifact is downloaded.

mod cosign;
mod provenance;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_api::Address;
use shturval_util::json;

use crate::error::SignatureError;
use crate::oci::{Manifest, Registry};

pub use self::cosign::MAX_SIGNATURE;

/// The media type of the layer in which `helm push` stores a `.prov` file.
const PROVENANCE_LAYER: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";

/// The public keys of a `verify.secretRef`. One signature by any of them is enough.
#[derive(Clone, PartialEq)]
pub struct Keys {
    /// Names the Secret in messages.
    origin: String,
    cosign: Vec<cosign::Key>,
    pgp: Vec<provenance::Key>,
}

impl Keys {
    /// The keys in a Secret, which is at `address`. Fails if there is none, or if one cannot be read.
    pub fn from_secret(secret: &Value, address: &Address) -> Result<Self> {
        let mut keys = Self { origin: address.to_string(), cosign: Vec::new(), pgp: Vec::new() };
        for (name, content) in json::entries(&secret["data"]) {
            keys.add(name, json::text(content)).with_context(|| format!("{name} of {address}"))?;
        }
        ensure!(
            !keys.cosign.is_empty() || !keys.pgp.is_empty(),
            "{address} has no key whose name ends in .pub, .gpg or .asc"
        );
        Ok(keys)
    }

    fn add(&mut self, name: &str, encoded: &str) -> Result<()> {
        let content = BASE64_STANDARD.decode(encoded)?;
        match name.rsplit_once('.') {
            Some((_, "pub")) => self.cosign.extend(cosign::read_keys(&content)?),
            Some((_, "gpg")) => self.pgp.extend(provenance::read_keyring(&content)?),
            Some((_, "asc")) => self.pgp.extend(provenance::read_armored(&content)?),
            _ => {}
        }
        Ok(())
    }

    /// Succeeds if a Cosign key has signed the artifact.
    pub(crate) async fn verify_artifact(&self, registry: &Registry, path: &str, manifest: &Manifest) -> Result<()> {
        ensure!(!self.cosign.is_empty(), self.refusal("it takes a Cosign key, whose name ends in .pub"));
        match cosign::objection(&self.cosign, registry, path, manifest).await? {
            Some(objection) => Err(self.refusal(objection).into()),
            None => Ok(()),
        }
    }

    /// Succeeds if a Cosign key has signed the artifact, or a PGP key the chart in it, which is the layer `archive`.
    pub(crate) async fn verify_pushed_chart(
        &self,
        (registry, path, manifest): (&Registry, &str, &Manifest),
        (name, version, archive): (&str, &str, &str),
    ) -> Result<()> {
        let by_pgp = async {
            let layer = manifest.layer(&[PROVENANCE_LAYER]);
            let layer = layer.ok_or_else(|| self.refusal("it was pushed without a .prov file"))?;
            let provenance = registry.read_blob(path, layer, MAX_SIGNATURE).await?;
            self.verify_provenance(&provenance, name, version, Some(archive)).map(drop)
        };
        if self.cosign.is_empty() {
            return by_pgp.await;
        }
        if !self.pgp.is_empty() && by_pgp.await.is_ok() {
            return Ok(());
        }
        self.verify_artifact(registry, path, manifest).await
    }

    /// The digest of the archive that a `.prov` file vouches for. `listed` is the one that the repository gives.
    pub(crate) fn verify_provenance(
        &self,
        provenance: &[u8],
        name: &str,
        version: &str,
        listed: Option<&str>,
    ) -> Result<String> {
        ensure!(!self.pgp.is_empty(), self.refusal("a .prov file takes a PGP key, whose name ends in .gpg or .asc"));
        let signed = provenance::signed_digest(&self.pgp, provenance, name, version);
        let signed = signed.map_err(|error| self.refusal(format!("{error:#}")))?;
        if let Some(listed) = listed.filter(|listed| !shturval_util::digest::matches(listed, &signed)) {
            return Err(self.refusal(format!("its digest is {listed}, but the signature is of {signed}")).into());
        }
        Ok(signed)
    }

    pub(crate) fn refusal(&self, cause: impl std::fmt::Display) -> SignatureError {
        SignatureError(format!("no key of {} has signed it: {cause}", self.origin))
    }
}
