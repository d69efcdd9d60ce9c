//! What the operator demands of a check's target, and what a target needs in turn.

use anyhow::{Context, Result, ensure};
use http::{HeaderName, HeaderValue, Method};
use shturval_api::urls::{address_of, parse_address, parse_http_url};
use shturval_api::{Grants, KindGrant, group_of};
use shturval_util::units::Bytes;

use crate::bindings::probing::{HttpRequest, ObjectQuery, Target};

/// A request is kept in memory for as long as its check runs.
const MAX_REQUEST: Bytes = Bytes(256 << 10);
/// Kubernetes' limit.
const MAX_NAME: usize = 253;

impl Target {
    /// The `host:port` that it connects to, if any.
    pub fn address(&self) -> Option<String> {
        match self {
            Self::Http(request) => parse_http_url(&request.url).ok().as_ref().map(address_of),
            Self::Tcp(address) | Self::ServedCertificate(address) => Some(address.clone()),
            Self::None | Self::StoredCertificate(_) | Self::Objects(_) => None,
        }
    }

    /// Whether a watch tells when it changes, so that it need not be polled.
    pub fn is_watched(&self) -> bool {
        matches!(self, Self::StoredCertificate(_) | Self::Objects(_))
    }

    pub(super) fn secret(&self) -> Option<&str> {
        match self {
            Self::Http(request) => request.secret.as_deref(),
            Self::StoredCertificate(name) => Some(name),
            _ => None,
        }
    }

    /// Exactly what it takes to look at it.
    pub(super) fn grants(&self) -> Grants {
        let mut grants = Grants::default();
        grants.http.extend(self.address());
        grants.secrets.extend(self.secret().map(String::from));
        if let Self::Objects(ObjectQuery { api_version, kind, name, .. }) = self {
            let names = name.clone().map(|name| vec![name]);
            grants.read.push(KindGrant { group: group_of(api_version).into(), kind: kind.clone(), names });
        }
        grants
    }

    /// Fails if it could never be looked at. The error quotes nothing that may be secret.
    pub(super) fn validate(&self) -> Result<()> {
        if let Some(name) = self.secret() {
            let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it);
            let is_name = (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_allowed);
            ensure!(is_name, "secret: it must be the name of a Secret in the service's namespace");
        }
        match self {
            Self::Http(request) => validate_request(request)?,
            Self::Tcp(address) | Self::ServedCertificate(address) => {
                parse_address(address).context("address: it must be host:port")?;
            }
            Self::Objects(ObjectQuery { api_version, kind, name, .. }) => {
                ensure!(!api_version.is_empty() && !kind.is_empty(), "`apiVersion` and `kind` must not be empty");
                ensure!(name.as_deref() != Some(""), "name: it must not be empty");
            }
            Self::None | Self::StoredCertificate(_) => {}
        }
        Ok(())
    }
}

fn validate_request(HttpRequest { url, method, headers, body, .. }: &HttpRequest) -> Result<()> {
    let size = url.len() + body.len() + headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
    ensure!(size as u64 <= MAX_REQUEST.0, "the request is larger than the limit of {MAX_REQUEST}");
    let url = parse_http_url(url).context("url")?;
    ensure!(url.username().is_empty() && url.password().is_none(), "url: put the user and the password in a Secret");
    let method = method.parse::<Method>().ok().filter(|method| method != Method::CONNECT);
    method.context("method: it must be one such as GET or POST")?;
    for (name, value) in headers {
        name.parse::<HeaderName>().ok().context("headers: a name has a character that HTTP does not allow")?;
        value.parse::<HeaderValue>().ok().with_context(|| format!("headers: {name} has a control character"))?;
    }
    Ok(())
}
