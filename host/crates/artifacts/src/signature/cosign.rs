//! Cosign's two formats: the `.sig` tag of version 2, and the Sigstore bundle of version 3.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::pkcs8::DecodePublicKey;
use ed25519_dalek::{Digest, Sha512, Signature, VerifyingKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use shturval_util::json::{items, text};
use shturval_util::units::Bytes;

use crate::error::Mismatch;
use crate::oci::{Manifest, Registry, tag_for};

/// One signature, bundle or provenance file. Real ones have a few kilobytes.
pub const MAX_SIGNATURE: Bytes = Bytes::mib(1);
/// Of each format, for one artifact. Each costs a download.
const MAX_SIGNATURES: usize = 100;
/// The annotation of a `.sig` layer that holds the signature of that layer.
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
/// What follows is the format's version.
const BUNDLE_LAYER: &str = "application/vnd.dev.sigstore.bundle";
/// The annotation with which a registry lists a bundle.
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";
/// Tells a signature from an attestation, such as the report of a failed scan, that the same key has made.
const SIGNING_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const STATEMENT: &str = "application/vnd.in-toto+json";
const NO_KEY: &str = "it holds no PEM public key, as cosign.pub does; if it is a PGP key, name it *.asc or *.gpg";

pub type Key = SubjectPublicKeyInfoDer<'static>;

/// The keys in a PEM file.
pub fn read_keys(file: &[u8]) -> Result<Vec<Key>> {
    let pem = shturval_util::text::decode(file).ok().context(NO_KEY)?;
    let keys: Option<Vec<_>> = Key::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().ok();
    let keys = keys.filter(|keys| !keys.is_empty()).context(NO_KEY)?;
    let is_supported = |key| results(key, b"", b"").any(|it| it == Err(webpki::Error::InvalidSignatureForPublicKey));
    ensure!(keys.iter().all(is_supported), "the key is none of ECDSA P-256, ECDSA P-384, RSA and Ed25519");
    Ok(keys)
}

/// The result under each algorithm, since neither format names the hash.
fn results(key: &Key, message: &[u8], signature: &[u8]) -> impl Iterator<Item = Result<(), webpki::Error>> {
    webpki::ALL_VERIFICATION_ALGS.iter().map(move |algorithm| {
        webpki::RawPublicKeyEntity::try_from(key)?.verify_signature(*algorithm, message, signature)
    })
}

/// Cosign signs with Ed25519ph, which takes the message's hash, and which webpki lacks.
fn verify_prehashed(key: &Key, message: &[u8], signature: &[u8]) -> Option<()> {
    let (key, signature) = (VerifyingKey::from_public_key_der(key).ok()?, Signature::from_slice(signature).ok()?);
    key.verify_prehashed_strict(Sha512::new_with_prefix(message), None, &signature).ok()
}

/// Why the artifact does not count as signed. Fails if a signature that might count cannot be fetched.
pub async fn objection(keys: &[Key], registry: &Registry, path: &str, manifest: &Manifest) -> Result<Option<String>> {
    let mut search = Search { keys, registry, path, best: Finding::Nothing, trouble: None };
    for digest in [&manifest.digest].into_iter().chain(&manifest.inner_digests) {
        let tagged = search.look_at_tag(digest).await;
        search.note(tagged);
        if search.best != Finding::Valid {
            let bundled = search.look_at_bundles(digest).await;
            search.note(bundled);
        }
    }
    let cause = match (search.best, search.trouble) {
        (Finding::Valid, _) => return Ok(None),
        (_, Some(trouble)) => return Err(trouble.context("cannot fetch its signatures")),
        (Finding::Nothing, _) => "has no Cosign signature",
        (Finding::OtherKey, _) => "has only signatures of other keys, or damaged ones",
        (Finding::OtherArtifact, _) => "has the signature of another artifact",
    };
    Ok(Some(format!("{} {cause}", manifest.digest)))
}

/// What a signature turns out to be, the best last.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Finding {
    Nothing,
    OtherKey,
    OtherArtifact,
    Valid,
}

/// Goes through an artifact's signatures until one is valid. One that cannot be had hides no other.
struct Search<'a> {
    keys: &'a [Key],
    registry: &'a Registry,
    path: &'a str,
    best: Finding,
    trouble: Option<anyhow::Error>,
}

impl Search<'_> {
    fn note(&mut self, result: Result<Finding>) {
        match result {
            Ok(finding) => self.best = self.best.max(finding),
            Err(error) if error.is::<Mismatch>() => self.best = self.best.max(Finding::OtherKey),
            Err(error) => self.trouble = Some(error),
        }
    }

    async fn look_at_tag(&mut self, digest: &str) -> Result<Finding> {
        let signatures = self.registry.manifest(self.path, &format!("{}.sig", tag_for(digest))).await?;
        for layer in signatures.iter().flat_map(|it| it.layers().iter().rev().take(MAX_SIGNATURES)).collect::<Vec<_>>()
        {
            if self.best != Finding::Valid {
                let finding = self.judge_layer(layer, digest).await;
                self.note(finding);
            }
        }
        Ok(self.best)
    }

    async fn judge_layer(&self, layer: &Value, digest: &str) -> Result<Finding> {
        let payload = self.registry.read_blob(self.path, text(&layer["digest"]), MAX_SIGNATURE).await?;
        if !self.is_signed(&payload, &layer["annotations"][SIGNATURE]) {
            return Ok(Finding::OtherKey);
        }
        let claim: Value = serde_json::from_slice(&payload).unwrap_or_default();
        let is_about_it = claim["critical"]["image"]["docker-manifest-digest"] == digest;
        Ok(if is_about_it { Finding::Valid } else { Finding::OtherArtifact })
    }

    async fn look_at_bundles(&mut self, digest: &str) -> Result<Finding> {
        let mut referrers = self.registry.referrers(self.path, digest).await?;
        referrers.retain(|it| it["annotations"].get(PREDICATE_ANNOTATION).is_none_or(|it| it == SIGNING_PREDICATE));
        for referrer in referrers.iter().rev().take(MAX_SIGNATURES) {
            if self.best != Finding::Valid {
                let finding = self.judge_bundle(text(&referrer["digest"]), digest).await;
                self.note(finding);
            }
        }
        Ok(self.best)
    }

    async fn judge_bundle(&self, referrer: &str, digest: &str) -> Result<Finding> {
        let Some(manifest) = self.registry.manifest_by_digest(self.path, referrer).await? else {
            return Ok(Finding::Nothing);
        };
        let layer = manifest.layers().iter().find(|layer| text(&layer["mediaType"]).starts_with(BUNDLE_LAYER));
        let Some(layer) = layer else { return Ok(Finding::Nothing) };
        let bundle = self.registry.read_blob(self.path, text(&layer["digest"]), MAX_SIGNATURE).await?;
        let envelope = &serde_json::from_slice::<Value>(&bundle).unwrap_or_default()["dsseEnvelope"];
        let payload = BASE64_STANDARD.decode(text(&envelope["payload"])).unwrap_or_default();
        // DSSE's pre-authentication encoding, which is what the key has signed.
        let header = format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), payload.len());
        let signed = [header.as_bytes(), &payload].concat();
        let mut signatures = items(&envelope["signatures"]).iter().take(MAX_SIGNATURES);
        if !signatures.any(|signature| self.is_signed(&signed, &signature["sig"])) {
            return Ok(Finding::OtherKey);
        }
        let statement: Value = serde_json::from_slice(&payload).unwrap_or_default();
        if statement["predicateType"] != SIGNING_PREDICATE {
            return Ok(Finding::Nothing);
        }
        let is_it = |subject: &Value| format!("sha256:{}", text(&subject["digest"]["sha256"])) == digest;
        Ok(if items(&statement["subject"]).iter().any(is_it) { Finding::Valid } else { Finding::OtherArtifact })
    }

    /// `signature` is in base64.
    fn is_signed(&self, message: &[u8], signature: &Value) -> bool {
        let signature = BASE64_STANDARD.decode(text(signature)).unwrap_or_default();
        let is_valid = |key| results(key, message, &signature).any(|result| result.is_ok());
        self.keys.iter().any(|key| is_valid(key) || verify_prehashed(key, message, &signature).is_some())
    }
}
