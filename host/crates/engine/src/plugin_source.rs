//! From a ShturvalPlugin to a loaded plugin.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::Value;
use shturval_api::urls::Reference;
use shturval_api::{Blocker, Builtin, Kind, Reason, ShturvalPlugin, Source, rules};
use shturval_artifacts::{Credentials, Downloader, Pull, Registry, SignatureError};
use shturval_cluster::Reads;
use shturval_sandbox::{Compiled, CompilerError, Plugin, Runtime, builtin};
use shturval_util::units::Bytes;
use shturval_util::{digest, json, text};
use url::Url;

use crate::repository::SecretLookup;

/// The limit on a component, gzipped or not. A component with a whole Python in it has 18 MiB.
pub const MAX_COMPONENT: Bytes = Bytes::mib(64);
/// The media type of the OCI layer that holds a component.
pub const LAYER: &str = "application/wasm";
/// That media type, and those that earlier tools gave the layer.
const LAYERS: [&str; 3] =
    [LAYER, "application/vnd.wasm.content.layer.v1+wasm", "application/vnd.module.wasm.content.layer.v1+wasm"];

/// Where ConfigMaps and Secrets are looked for.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    /// Objects from the user's files, which are searched first for a ConfigMap. A Secret is never taken from them.
    pub files: &'a [Value],
    /// None for a command that runs without a cluster.
    pub cluster: Option<&'a Reads>,
}

/// A plugin that is ready to be called, and where it came from.
pub struct Loaded {
    /// The component under the settings, grants and limits of its spec.
    pub plugin: Plugin,
    /// The digest of the OCI manifest, or empty.
    pub resolved_oci: String,
}

/// Fetches and compiles a plugin's component, and lets it check its settings.
pub async fn load(runtime: &Arc<Runtime>, object: &ShturvalPlugin, places: Places<'_>) -> Result<Loaded, Blocker> {
    let (component, resolved_oci) = component(runtime, object, places).await?;
    Ok(Loaded { plugin: Plugin::load(&object.name_any(), &object.spec, component).await?, resolved_oci })
}

/// Checks the spec, then fetches, verifies and compiles its component. Also returns the digest of the OCI manifest,
/// which is empty for any other source.
pub async fn component(
    runtime: &Arc<Runtime>,
    object: &ShturvalPlugin,
    places: Places<'_>,
) -> Result<(Arc<Compiled>, String), Blocker> {
    let source = &object.spec.source;
    if let Some(finding) = rules::plugin(&object.spec).first() {
        return Err(Blocker::new(Reason::InvalidSpec, finding));
    }
    let pinned = object.loaded_status().map(|status| status.resolved_oci.as_str()).filter(|digest| !digest.is_empty());
    let (bytes, resolved_oci) =
        fetch(source, pinned, places).await.map_err(|error| match error.is::<SignatureError>() {
            true => Blocker::new(Reason::SignatureInvalid, error.context("the component is refused")),
            false => Blocker::new(Reason::SourceUnavailable, error),
        })?;
    let bytes = unzip(bytes).map_err(Reason::InvalidComponent.because())?;
    if let Some(expected) = &source.sha256
        && let actual = digest::sha256(&bytes)
        && !digest::matches(expected, &actual)
    {
        return Err(Blocker::new(
            Reason::DigestMismatch,
            format!("spec.source.sha256 is {expected}, but the component has {actual}"),
        ));
    }
    let compiled = runtime.compile(bytes).await.map_err(|error| match error.is::<CompilerError>() {
        true => Blocker::new(Reason::CompilerFailed, error),
        false => Blocker::new(Reason::InvalidComponent, error),
    })?;
    Ok((compiled, resolved_oci))
}

/// Unpacks gzip, up to [`MAX_COMPONENT`]. Anything else is returned as it is.
pub fn unzip(bytes: Vec<u8>) -> Result<Vec<u8>> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    text::read_at_most(flate2::read::GzDecoder::new(&bytes[..]), MAX_COMPONENT).context("cannot unzip the component")
}

async fn fetch(source: &Source, pinned: Option<&str>, places: Places<'_>) -> Result<(Vec<u8>, String)> {
    let credentials = async |url: &Url| match (places.cluster, &source.secret_ref) {
        (reads @ Some(_), secret) => SecretLookup { reads, files: &[] }.credentials(secret.as_ref(), url).await,
        (None, None) => Ok(Credentials::default()),
        (None, Some(_)) => bail!("secretRef needs a cluster"),
    };
    let bytes = if let Some(name) = &source.builtin {
        builtin::component(Builtin::named(name)?).into()
    } else if let Some(wanted) = &source.config_map {
        let address = Kind::of::<ConfigMap>(true).at(&wanted.namespace, &wanted.name);
        let is_wanted = |it: &&Value| {
            it["kind"] == "ConfigMap"
                && it["metadata"]["name"] == wanted.name
                && it["metadata"]["namespace"] == wanted.namespace
        };
        let config_map = match (places.files.iter().find(is_wanted), places.cluster) {
            (Some(found), _) => found.clone(),
            (None, Some(reads)) => reads.get(&address).await?.with_context(|| format!("{address} does not exist"))?,
            (None, None) => bail!("{address} is not among the files"),
        };
        let content = config_map["binaryData"]
            .get(&wanted.key)
            .with_context(|| format!("{address} has no key {} in binaryData", wanted.key))?;
        BASE64_STANDARD.decode(json::text(content).trim())?
    } else if let Some(url) = &source.url {
        let mut url = shturval_api::urls::parse_http_url(url)?;
        let mut credentials = credentials(&url).await?;
        credentials.take_from(&mut url);
        shturval_artifacts::read_body(
            Downloader::new(&credentials, source.insecure)?.get(&url, Some(&url)).await?,
            MAX_COMPONENT,
        )
        .await?
    } else {
        let reference = Reference::parse(source.oci.as_deref().unwrap_or_default())?;
        let credentials = credentials(&Url::parse(&format!("oci://{}", reference.host))?).await?;
        let registry = Registry::new(Downloader::new(&credentials, source.insecure)?, &reference.host, source.insecure);
        let keys = match (places.cluster, &source.verify) {
            (reads @ Some(_), verify) => SecretLookup { reads, files: &[] }.keys(verify.as_ref()).await?,
            (None, None) => None,
            (None, Some(_)) => bail!("verify needs a cluster"),
        };
        let pull = Pull { registry: &registry, path: &reference.path, keys: keys.as_ref() };
        return pull.layer(pinned.unwrap_or(&reference.version), &LAYERS, MAX_COMPONENT).await;
    };
    Ok((bytes, String::new()))
}
