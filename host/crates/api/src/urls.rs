//! The addresses that users write: of repositories, of plugins, and in grants.

use anyhow::{Context, Result, anyhow, ensure};
use url::Url;

/// Reads a repository's URL, which must be `http`, `https` or `oci` and have a host.
pub fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).map_err(|error| anyhow!("not a URL: {error}"))?;
    ensure!(
        matches!(url.scheme(), "http" | "https" | "oci") && url.has_host(),
        "must start with https://, http:// or oci://"
    );
    Ok(url)
}

/// Reads the URL of a plugin's component, which must be `http` or `https`.
pub fn parse_http_url(text: &str) -> Result<Url> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("must be an http:// or https:// address")
}

/// Splits `host:port`, and spells the host as a URL would. None if either part is missing or invalid.
pub fn parse_address(text: &str) -> Option<(String, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    Some((url::Host::parse(host).ok()?.to_string(), port.parse().ok()?))
}

/// The `host:port` that a URL leads to.
pub fn address_of(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

/// An artifact in an OCI registry: `host/path:tag` or `host/path@sha256:…`.
#[derive(Debug, PartialEq)]
pub struct Reference {
    /// The registry, with its port if one is given.
    pub host: String,
    /// The repository within the registry.
    pub path: String,
    /// A tag or a digest.
    pub version: String,
}

impl Reference {
    /// Reads a reference, with or without `oci://`. It needs a tag or a digest; given both, the digest wins.
    pub fn parse(text: &str) -> Result<Self> {
        let pattern = r"^(?:oci://)?([\w.:\[\]-]+)/([a-z0-9][a-z0-9_.-]*(?:/[a-z0-9][a-z0-9_.-]*)*)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$";
        let parts = regex_lite::Regex::new(pattern)?.captures(text);
        let parse = |parts: regex_lite::Captures| {
            let version = parts.get(4).or(parts.get(3))?.as_str().into();
            Some(Self { host: parts[1].into(), path: parts[2].into(), version })
        };
        parts.and_then(parse).context("must be host/path:tag or host/path@sha256:digest")
    }
}
