//! Sends a plugin's HTTP request, and says in plain words why it has failed.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Request, Response};
use shturval_api::urls::address_of;
use shturval_sandbox::{Failure, HttpRequest, HttpResponse};
use shturval_util::units::Bytes;
use tokio::time::{Instant, timeout_at};

use super::connect::within;
use super::login::Login;
use super::secrecy::mask_reply;

/// A reply is held whole, and then copied into the plugin's memory.
const MAX_REPLY: Bytes = Bytes::mib(4);

pub(super) async fn send(request: &HttpRequest, login: &Login, timeout: Duration) -> Result<HttpResponse, Failure> {
    let built = build(request, login).map_err(|error| Failure::NotAsked(format!("{error:#}")))?;
    // The rest of the URL may be secret.
    let (address, started) = (address_of(built.url()), Instant::now());
    let mut reply = within(timeout, &address, async { login.client.execute(built).await.map_err(describe) }).await?;
    let body = timeout_at(started + timeout, read(&mut reply, request.wants_body)).await;
    let body = body
        .unwrap_or_else(|_| Err(anyhow!("timed out: the server stalled, or the reply did not end within {timeout:?}")));
    let body = body.map_err(|error| Failure::NoAnswer(format!("{address}: {error:#}")))?;
    let [sent, _] = &login.secrets;
    Ok(HttpResponse {
        status: reply.status().as_u16(),
        headers: if request.wants_headers { pairs(reply.headers(), sent) } else { Vec::new() },
        body: mask_reply(body, sent),
        duration_us: if request.wants_duration { started.elapsed().as_micros() as u64 } else { 0 },
    })
}

fn build(request: &HttpRequest, login: &Login) -> Result<Request> {
    let mut builder = login.client.request(request.method.parse()?, &request.url);
    for (name, value) in &request.headers {
        builder = builder.header(name, value);
    }
    // Some servers refuse a POST that does not say how long it is.
    if !request.body.is_empty() || ["POST", "PUT", "PATCH"].contains(&request.method.as_str()) {
        builder = builder.header("content-length", request.body.len()).body(request.body.clone());
    }
    let mut built = builder.build().map_err(describe)?;
    if let Some(authorization) = &login.authorization {
        built.headers_mut().insert(AUTHORIZATION, authorization.clone());
    }
    Ok(built)
}

/// Reads to the end even if the body is not wanted: a reply that never ends is no answer.
async fn read(reply: &mut Response, is_wanted: bool) -> Result<Vec<u8>> {
    let (mut body, mut size) = (Vec::new(), 0);
    while let Some(chunk) = reply.chunk().await.map_err(describe).context("the reply was cut short")? {
        size += chunk.len() as u64;
        ensure!(size <= MAX_REPLY.0, "the reply is larger than the limit of {MAX_REPLY}");
        if is_wanted {
            body.extend_from_slice(&chunk);
        }
    }
    Ok(body)
}

fn pairs(headers: &HeaderMap, sent: &str) -> Vec<(String, String)> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(&mask_reply(value.as_bytes().into(), sent)).into();
    headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect()
}

fn describe(error: reqwest::Error) -> anyhow::Error {
    let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
    let advice = [
        ("UnknownIssuer", "; the certificate is refused until the request's Secret has its CA as ca.crt"),
        ("CaUsedAsEndEntity", "; the certificate is refused until the request's Secret has it as ca.crt"),
        ("CertificateRequired", "; the server wants tls.crt and tls.key in the request's Secret"),
        ("InvalidContentType", "; the server may speak plain HTTP"),
        ("invalid HTTP version", "; the server may speak HTTPS, or no HTTP/1"),
    ];
    let advice = advice.iter().find(|(sign, _)| cause.contains(sign)).map_or("", |(_, advice)| advice);
    anyhow!("{cause}{advice}")
}
