//! Answers a registry's demand for credentials.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use shturval_api::urls::parse_http_url;
use url::Url;

use super::manifest::document;
use crate::http::{Downloader, Request};

/// How far back to look for the well-formed part of a challenge. Real ones have at most ten quotation marks.
const MAX_CHALLENGE_QUOTES: usize = 32;
/// What the token specification says for a token without `expires_in`.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);
/// Keeps the arithmetic on a server's number in range.
const MAX_LIFETIME: Duration = Duration::from_secs(3600);

/// The value of an `Authorization` header.
#[derive(Clone)]
pub struct Token {
    pub header: String,
    expires: Instant,
}

impl Token {
    /// It counts as expired a little early, so that it does not expire on the way.
    fn new(header: String, lifetime: Duration) -> Self {
        Self { header, expires: Instant::now() + lifetime.min(MAX_LIFETIME) * 9 / 10 }
    }

    pub fn is_fresh(&self) -> bool {
        Instant::now() < self.expires
    }
}

/// The token that meets a `WWW-Authenticate` header. None if there are no credentials for it.
/// `scope` is what the request needs, which some registries leave out of their challenge.
pub async fn answer(
    downloader: &Downloader,
    header: &str,
    scope: Option<String>,
    allows_http: bool,
) -> Result<Option<Token>> {
    let Some(challenge) = bearer_challenge(header) else {
        return Ok(downloader.basic.clone().map(|basic| Token::new(basic, MAX_LIFETIME)));
    };
    let parameter = |name: &str| {
        let (_, value) = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_unescaped()).filter(|value| !value.is_empty())
    };
    let mut url = parse_http_url(&parameter("realm").unwrap_or_default()).context("the registry's token service")?;
    ensure!(url.scheme() == "https" || allows_http, "the registry's token service does not use TLS");
    let (service, scope) = (parameter("service"), parameter("scope").or(scope));
    let reply = match &downloader.identity_token {
        Some(token) => {
            let fields = [("service", service), ("scope", scope), ("refresh_token", Some(token.clone()))];
            downloader.send(refresh_request(&url, fields)).await?
        }
        None => {
            let scopes = scope.iter().flat_map(|scope| scope.split_whitespace()).map(|scope| ("scope", scope));
            url.query_pairs_mut().extend_pairs(service.map(|service| ("service", service))).extend_pairs(scopes);
            downloader.get(&url, Some(&url)).await?
        }
    };
    let (reply, _) = document(reply).await?;
    let lifetime = reply["expires_in"].as_u64().filter(|seconds| *seconds > 0);
    let lifetime = lifetime.map_or(DEFAULT_LIFETIME, Duration::from_secs);
    let token = ["token", "access_token"].iter().find_map(|key| reply[key].as_str().filter(|it| !it.is_empty()));
    Ok(token.map(|token| Token::new(format!("Bearer {token}"), lifetime)))
}

/// An identity token is OAuth 2's refresh token.
fn refresh_request<'a>(url: &'a Url, fields: [(&str, Option<String>); 3]) -> Request<'a> {
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", "refresh_token").append_pair("client_id", "shturval-operator");
    form.extend_pairs(fields.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let mut request = Request::get(url, None);
    (request.method, request.body, request.is_body_secret) = (Method::POST, form.finish().into(), true);
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    request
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
