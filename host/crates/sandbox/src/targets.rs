//! What the operator demands of a check's target, and what a target needs in turn.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use http::{HeaderName, HeaderValue, Method};
use regex_lite::Regex;
use shturval_api::urls::{address_of, parse_address, parse_http_url};
use shturval_api::{Grants, KindGrant, group_of};
use shturval_util::units::Bytes;

use crate::bindings::probing::{HttpRequest, ObjectQuery, Target};

/// A request is kept in memory for as long as its check runs.
const MAX_REQUEST: Bytes = Bytes(256 << 10);
/// Kubernetes' limit.
const MAX_NAME: usize = 253;

/// The grammar of a label selector.
static SELECTOR: LazyLock<Result<Regex, regex_lite::Error>> = LazyLock::new(|| {
    let (key, value) = (r"\s*[[:alnum:]][-\w./]*\s*", r"\s*[-\w.]*\s*");
    let term = format!(r"(\s*!{key}|{key}((==?|!=|<|>){value}|\s(in|notin)\s*\({value}(,{value})*\)\s*)?)");
    Regex::new(&format!(r"^(\s*|{term}(,{term})*)$"))
});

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
    pub fn grants(&self) -> Grants {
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
            ensure!(is_name(name), "secret: it must be the name of a Secret in the service's namespace");
        }
        match self {
            Self::Http(request) => validate_request(request)?,
            Self::Tcp(address) | Self::ServedCertificate(address) => {
                parse_address(address).context("address: it must be host:port")?;
            }
            Self::Objects(query) => validate_query(query)?,
            Self::None | Self::StoredCertificate(_) => {}
        }
        Ok(())
    }
}

/// Whether a Secret or a namespace may have this name.
pub(super) fn is_name(text: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it);
    (1..=MAX_NAME).contains(&text.len()) && text.chars().all(is_allowed)
}

pub(super) fn check_url(url: &str) -> Result<()> {
    let url = parse_http_url(url).context("url")?;
    ensure!(url.username().is_empty() && url.password().is_none(), "url: put the user and the password in a Secret");
    Ok(())
}

fn validate_query(ObjectQuery { api_version, kind, name, label_selector }: &ObjectQuery) -> Result<()> {
    ensure!(!api_version.is_empty(), "apiVersion: it must not be empty");
    let is_kind = kind.starts_with(|it: char| it.is_ascii_uppercase()) && !kind.contains(['/', '.']);
    ensure!(is_kind, "kind: write it as a manifest does, such as Pod and not pods");
    ensure!(name.as_ref().is_none_or(|it| !it.is_empty() && !it.contains('/')), "name: it must be an object's name");
    let is_selector = SELECTOR.as_ref().is_ok_and(|pattern| pattern.is_match(label_selector));
    ensure!(is_selector, "labels: write them as for `kubectl get -l`, such as app=shop,tier in (a,b)");
    Ok(())
}

fn validate_request(HttpRequest { url, method, headers, body, .. }: &HttpRequest) -> Result<()> {
    let size = url.len() + body.len() + headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
    ensure!(size as u64 <= MAX_REQUEST.0, "the request is larger than the limit of {MAX_REQUEST}");
    check_url(url)?;
    let method = method.parse::<Method>().ok().filter(|method| method != Method::CONNECT);
    method.context("method: it must be one such as GET or POST")?;
    for (name, value) in headers {
        name.parse::<HeaderName>().ok().context("headers: a name has a character that HTTP does not allow")?;
        value.parse::<HeaderValue>().ok().with_context(|| format!("headers: {name} has a control character"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_selector_is_read_as_kubernetes_reads_it() {
        let valid = ["", "a", "!a", "a=", "a.io/b == c, d != e", "a in (b, c),d notin(e)", "a>1"];
        for labels in valid.into_iter().chain(["app: shop", "a in (b", "a=b c", "a=b,", "=b", "ain (b)", "{a=b}"]) {
            let query =
                ObjectQuery { api_version: "v1".into(), kind: "Pod".into(), name: None, label_selector: labels.into() };
            assert_eq!(validate_query(&query).is_ok(), valid.contains(&labels), "{labels}");
        }
    }
}
