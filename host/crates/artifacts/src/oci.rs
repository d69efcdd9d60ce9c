//! The little of the OCI distribution protocol that charts and plugins need. It sits on [`Downloader`] so that
//! registries get the same client certificates, size limits and care for credentials as any other repository.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue, LINK, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, Response, StatusCode};
use serde_json::{Value, json};
use shturval_api::urls::{Reference, parse_http_url};
use shturval_util::units::Bytes;
use shturval_util::{digest, json};
use url::Url;

use super::http::{expect_success, read_body};
use crate::http::{Downloader, Request};

/// The media type of the manifests that are pushed.
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// One JSON reply: a manifest, a page of tags or a token.
const MAX_DOCUMENT: Bytes = Bytes::mib(4);
/// Ends a list whose links go round in circles.
const MAX_TAG_PAGES: usize = 1000;
/// How far back to look for the well-formed part of a challenge. Real ones have at most ten quotation marks.
const MAX_CHALLENGE_QUOTES: usize = 32;

/// An OCI manifest, which lists the layers of an artifact.
pub struct Manifest {
    /// The digest of the manifest itself, with `sha256:`.
    pub digest: String,
    content: Value,
}

impl Manifest {
    /// The digest of the first layer that has one of these media types.
    pub fn layer(&self, media_types: &[&str]) -> Option<&str> {
        let layers = json::items(&self.content["layers"]);
        layers.iter().find(|layer| media_types.contains(&json::text(&layer["mediaType"])))?["digest"].as_str()
    }

    pub fn only_layer(&self) -> Option<&str> {
        if let [only] = json::items(&self.content["layers"]) { only["digest"].as_str() } else { None }
    }
}

/// A client of one OCI registry. In its methods, `path` names a repository within the registry.
pub struct Registry {
    downloader: Downloader,
    host: String,
    allows_http: bool,
    base: tokio::sync::OnceCell<Url>,
    /// The last `Authorization` value that worked, by repository path.
    tokens: Mutex<HashMap<String, String>>,
}

impl Registry {
    /// `host` may have a port. With `allows_http`, plain HTTP is tried if HTTPS fails. Nothing is sent yet.
    pub fn new(downloader: Downloader, host: &str, allows_http: bool) -> Self {
        let host = if host == "docker.io" { "registry-1.docker.io" } else { host }.into();
        Self { downloader, host, allows_http, base: Default::default(), tokens: Mutex::default() }
    }

    async fn url(&self, path: &str) -> Result<Url> {
        let reach = async |scheme| {
            let url = Url::parse(&format!("{scheme}://{}/v2/", self.host))?;
            self.downloader.send(Request::get(&url, None)).await.map(|_| url)
        };
        let find = || async {
            match reach("https").await {
                Err(_) if self.allows_http => reach("http").await,
                result => result,
            }
        };
        Ok(self.base.get_or_try_init(find).await?.join(&format!("./{path}"))?)
    }

    /// Checks that the registry answers, and accepts the credentials if there are any.
    /// Without credentials, a demand for them is an answer too: single repositories may still be public.
    pub async fn ping(&self) -> Result<()> {
        let url = self.url("").await?;
        if self.downloader.basic.is_some() {
            return expect_success(self.send("", Method::GET, &url, None).await?).map(drop);
        }
        let reply = self.downloader.send(Request::get(&url, None)).await?;
        if reply.status() == StatusCode::UNAUTHORIZED { Ok(()) } else { expect_success(reply).map(drop) }
    }

    /// Every tag of a repository, from all pages of the list. Fails if the repository does not exist.
    pub async fn tags(&self, path: &str) -> Result<Vec<String>> {
        let (mut tags, mut url) = (Vec::new(), self.url(&format!("{path}/tags/list")).await?);
        for _ in 0..MAX_TAG_PAGES {
            let reply = self.send(path, Method::GET, &url, None).await?;
            ensure!(reply.status() != StatusCode::NOT_FOUND, "the registry has no {path}");
            let link = reply.headers().get(LINK).and_then(|link| link.to_str().ok()?.split(['<', '>']).nth(1));
            let next = link.map(|link| url.join(link)).transpose()?;
            tags.extend(json::items(&document(reply).await?.0["tags"]).iter().map(|tag| json::text(tag).to_owned()));
            let Some(next) = next else { return Ok(tags) };
            url = next;
        }
        bail!("the tags of {path} take more than {MAX_TAG_PAGES} pages")
    }

    /// Fetches a manifest. `version` is a tag or a digest. None if the registry does not have it.
    pub async fn manifest(&self, path: &str, version: &str) -> Result<Option<Manifest>> {
        let reply =
            self.send(path, Method::GET, &self.url(&format!("{path}/manifests/{version}")).await?, None).await?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let (content, digest) = document(reply).await?;
        ensure!(
            !version.starts_with("sha256:") || version == digest,
            "the registry sent manifest {digest} for {version}"
        );
        Ok(Some(Manifest { digest, content }))
    }

    /// Starts the download of a layer. The caller checks the body against the digest.
    pub async fn blob(&self, path: &str, digest: &str) -> Result<Response> {
        ensure!(
            digest.strip_prefix("sha256:").is_some_and(|hex| hex::decode(hex).is_ok()),
            "the manifest has an invalid digest"
        );
        expect_success(self.send(path, Method::GET, &self.url(&format!("{path}/blobs/{digest}")).await?, None).await?)
    }

    /// Publishes an artifact of one layer, and returns the digest of its manifest. Each part is a media type and bytes.
    pub async fn push(&self, reference: &Reference, config: (&str, &[u8]), layer: (&str, &[u8])) -> Result<String> {
        let Reference { path, version, .. } = reference;
        let upload = async |(media_type, bytes): (&str, &[u8])| {
            let digest = format!("sha256:{}", digest::sha256(bytes));
            let start = self.url(&format!("{path}/blobs/uploads/")).await?;
            let session = expect_success(self.send(path, Method::POST, &start, None).await?)?;
            let mut url =
                start.join(session.headers().get(LOCATION).context("the registry opened no upload")?.to_str()?)?;
            url.query_pairs_mut().append_pair("digest", &digest);
            expect_success(self.send(path, Method::PUT, &url, Some(("application/octet-stream", bytes))).await?)?;
            anyhow::Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
        };
        let (config, layer) = (upload(config).await?, upload(layer).await?);
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}).to_string();
        let url = self.url(&format!("{path}/manifests/{version}")).await?;
        expect_success(self.send(path, Method::PUT, &url, Some((MANIFEST, manifest.as_bytes()))).await?)?;
        Ok(format!("sha256:{}", digest::sha256(manifest.as_bytes())))
    }

    /// Answers one demand for credentials.
    async fn send(
        &self,
        path: &str,
        method: Method,
        url: &Url,
        body: Option<(&'static str, &[u8])>,
    ) -> Result<Response> {
        let home = self.url("").await?;
        let attempt = async |token: Option<String>| {
            let mut request =
                Request { method: method.clone(), ..Request::get(url, token.as_deref().zip(Some(&home))) };
            let accepted =
                "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, */*";
            request.headers.insert(ACCEPT, HeaderValue::from_static(accepted));
            if let Some((content_type, bytes)) = body {
                request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
                request.body = bytes.into();
            }
            self.downloader.send(request).await
        };
        let known = self.tokens.lock().get(path).cloned();
        let reply = attempt(known).await?;
        // Only the registry itself may say where the password goes, not a host that it redirects to.
        let is_demand = reply.status() == StatusCode::UNAUTHORIZED && reply.url().origin() == home.origin();
        let Some(challenge) = reply.headers().get(WWW_AUTHENTICATE).filter(|_| is_demand) else { return Ok(reply) };
        let Some(token) = self.answer(challenge.to_str()?).await? else { return Ok(reply) };
        self.tokens.lock().insert(path.into(), token.clone());
        attempt(Some(token)).await
    }

    /// The `Authorization` value that meets a `WWW-Authenticate` header. None if there are no credentials for it.
    async fn answer(&self, header: &str) -> Result<Option<String>> {
        let Some(bearer) = bearer_challenge(header) else {
            return Ok(self.downloader.basic.clone());
        };
        let parameter = |name: &str| {
            let (_, value) = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value.to_unescaped())
        };
        let mut url =
            parse_http_url(&parameter("realm").unwrap_or_default()).context("the registry's token service")?;
        ensure!(url.scheme() == "https" || self.allows_http, "the registry's token service does not use TLS");
        url.query_pairs_mut()
            .extend_pairs(["service", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?))));
        let (reply, _) = document(self.downloader.get(&url, Some(&url)).await?).await?;
        Ok(reply["token"].as_str().or(reply["access_token"].as_str()).map(|token| format!("Bearer {token}")))
    }
}

/// The reply's JSON and its digest.
async fn document(reply: Response) -> Result<(Value, String)> {
    let bytes = read_body(expect_success(reply)?, MAX_DOCUMENT).await?;
    let content = serde_json::from_slice(&bytes).ok().context("the reply is not JSON; is this an OCI registry?")?;
    Ok((content, format!("sha256:{}", digest::sha256(&bytes))))
}

/// The Bearer challenge in a `WWW-Authenticate` header. Of a malformed one, Helm uses the parameters before the fault.
fn bearer_challenge(header: &str) -> Option<http_auth::ChallengeRef<'_>> {
    let after_quotes = header.rmatch_indices('"').take(MAX_CHALLENGE_QUOTES).map(|(quote, _)| &header[..=quote]);
    [header].into_iter().chain(after_quotes).find_map(|text| {
        let mut challenges = http_auth::ChallengeParser::new(text).map_while(Result::ok);
        challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_counts_as_far_as_it_is_well_formed() {
        for (header, parameters) in [
            (r#"Bearer realm="r",service="s",scope="a:pull,push""#, Some(3)),
            (r#"Basic realm="b", bearer Realm="r",service=s"#, Some(2)),
            (r#"Bearer realm="r",service="s",scope=repository:a/b:pull"#, Some(2)),
            (r#"Bearer realm="r" service="s""#, Some(1)),
            (r#"Basic realm="b""#, None),
        ] {
            assert_eq!(bearer_challenge(header).map(|challenge| challenge.params.len()), parameters, "{header}");
        }
    }
}
