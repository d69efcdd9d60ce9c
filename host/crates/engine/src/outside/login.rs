//! What a check's request is sent with: the client for its TLS settings, and its `Authorization` header.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use reqwest::Client;
use reqwest::header::HeaderValue;
use rustls::client::Resumption;
use serde_json::Value;
use shturval_api::Address;
use shturval_artifacts::{Credentials, secret_line};
use shturval_util::digest;

use super::connect::Resolver;

/// A client holds all of the system's authorities, so checks with the same TLS settings share one.
static CLIENTS: LazyLock<Mutex<HashMap<Settings, Arc<Client>>>> = LazyLock::new(Mutex::default);

/// The digests of the authorities and of the identity, and `insecure`.
type Settings = ([Option<String>; 2], bool);

/// Has no `Debug`, so that it cannot end up in a log.
pub(super) struct Login {
    pub client: Arc<Client>,
    pub authorization: Option<HeaderValue>,
    /// The header's value without its scheme, and the password.
    pub secrets: [String; 2],
}

impl Login {
    /// For a request without a Secret.
    pub fn anonymous(insecure: bool) -> Result<Self> {
        Ok(Self {
            client: client(&Credentials::default(), insecure)?,
            authorization: None,
            secrets: Default::default(),
        })
    }

    /// From the Secret at `address`. A token goes before a password.
    pub fn new(secret: &Value, address: &Address, insecure: bool) -> Result<Self> {
        let (credentials, token) = (Credentials::from_keys(secret, address)?, secret_line(secret, "token"));
        ensure!(
            !token.is_empty() || credentials != Credentials::default(),
            "{address} has none of token, username, password, ca.crt, tls.crt and tls.key"
        );
        let header = if token.is_empty() { credentials.basic() } else { Some(format!("Bearer {token}")) };
        let authorization = header.as_deref().map(HeaderValue::from_str).transpose().ok();
        let mut authorization = authorization.with_context(|| format!("{address} has a token that is not one line"))?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        let sent = header.as_deref().and_then(|header| header.split_once(' ')).unwrap_or_default().1.to_owned();
        let client = client(&credentials, insecure).with_context(|| address.to_string())?;
        Ok(Self { client, authorization, secrets: [sent, credentials.password] })
    }
}

/// No proxy and no redirects: a request goes to the granted address and nowhere else. No connection or TLS session is
/// used twice, or a check would go on passing while no new client could connect.
fn client(credentials: &Credentials, insecure: bool) -> Result<Arc<Client>> {
    let material = [&credentials.authorities, &credentials.identity].map(|pem| pem.as_deref().map(digest::sha256));
    let (settings, mut clients) = ((material, insecure), CLIENTS.lock());
    if let Some(client) = clients.get(&settings) {
        return Ok(client.clone());
    }
    let mut tls = credentials.tls_config(insecure)?;
    tls.resumption = Resumption::disabled();
    let builder = Client::builder()
        .user_agent(concat!("shturval-operator/", env!("CARGO_PKG_VERSION")))
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .tcp_keepalive(None)
        .dns_resolver(Resolver)
        .tls_backend_preconfigured(tls);
    let client = Arc::new(builder.build()?);
    clients.retain(|_, client| Arc::strong_count(client) > 1);
    clients.insert(settings, client.clone());
    Ok(client)
}
