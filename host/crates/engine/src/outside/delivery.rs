//! Sends a notify plugin's message to its receiver.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;
use shturval_api::Kind;
use shturval_api::urls::{address_of, parse_http_url};
use shturval_artifacts::secret_line;
use shturval_cluster::Cluster;
use shturval_sandbox::{Failure, HttpRequest, Message, Receiver};
use url::Url;

use super::http;
use super::login::Login;

/// How long a receiver has for its whole answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Why a message has not arrived. It names the receiver's host and port, since the rest of its URL may be secret.
pub struct Undelivered {
    /// For a person.
    pub cause: String,
    /// Whether another try may succeed.
    pub may_pass: bool,
}

/// Makes one try.
pub async fn deliver(cluster: &Cluster, receiver: &Receiver, message: Message) -> Result<(), Undelivered> {
    let Message { path, headers, body } = message;
    // A Secret may be applied after its plugin.
    let (mut url, login) =
        open(cluster, receiver).await.map_err(|error| Undelivered { cause: format!("{error:#}"), may_pass: true })?;
    let base = url.path().trim_end_matches('/');
    if !base.ends_with(&path) {
        url.set_path(&format!("{base}{path}"));
    }
    let request = HttpRequest {
        url: url.to_string(),
        method: "POST".into(),
        headers,
        body,
        secret: None,
        insecure: false,
        wants_headers: false,
        wants_body: false,
        wants_duration: false,
    };
    let status = match http::send(&request, &login, TIMEOUT).await {
        Ok(reply) => StatusCode::from_u16(reply.status).unwrap_or(StatusCode::BAD_GATEWAY),
        Err(Failure::NoAnswer(cause)) => return Err(Undelivered { cause, may_pass: true }),
        Err(Failure::Denied(cause) | Failure::NotAsked(cause)) => return Err(Undelivered { cause, may_pass: false }),
    };
    if status.is_success() {
        return Ok(());
    }
    let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
    Err(Undelivered {
        cause: format!("{} answered {status}", address_of(&url)),
        may_pass: is_busy || status.is_server_error(),
    })
}

async fn open(cluster: &Cluster, receiver: &Receiver) -> Result<(Url, Login)> {
    let reference = match receiver {
        Receiver::Url(url) => return Ok((parse_http_url(url)?, Login::for_receiver(None)?)),
        Receiver::Secret(reference) => reference,
    };
    let address = Kind::secret().at(&reference.namespace, &reference.name);
    let secret = cluster.get(&address).await.with_context(|| format!("cannot read {address}"))?;
    let secret = secret.with_context(|| format!("{address} does not exist"))?;
    let url = secret_line(&secret, "url");
    ensure!(!url.is_empty(), "{address} has no key url");
    let url = parse_http_url(url.trim()).ok().with_context(|| format!("the url in {address} is no HTTP address"))?;
    Ok((url, Login::for_receiver(Some((&secret, &address)))?))
}
