//! What a check's request or a notification is sent with: the client for its TLS settings, and its `Authorization`
//! header.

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

/// The digests of the authorities and of the identity, and the route.
type Settings = ([Option<String>; 2], Route);

/// Has no `Debug`, so that it cannot end up in a log.
pub(super) struct Login {
    pub client: Arc<Client>,
    pub authorization: Option<HeaderValue>,
    /// The header's value without its scheme, and the password.
    pub secrets: [String; 2],
}

/// How a request gets to its server.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Route {
    /// A check's goes to the granted address and nowhere else.
    Direct { insecure: bool },
    /// A notification may have to leave the cluster, through the proxy that the environment names.
    ByProxy,
}

impl Login {
    /// For a check without a Secret.
    pub fn anonymous(insecure: bool) -> Result<Self> {
        Self::without_secret(Route::Direct { insecure })
    }

    /// For a check with the Secret at `address`.
    pub fn new(secret: &Value, address: &Address, insecure: bool) -> Result<Self> {
        Self::with_secret(secret, address, Route::Direct { insecure })
    }

    /// For a notification.
    pub fn for_receiver(secret: Option<(&Value, &Address)>) -> Result<Self> {
        match secret {
            Some((secret, address)) => Self::with_secret(secret, address, Route::ByProxy),
            None => Self::without_secret(Route::ByProxy),
        }
    }

    fn without_secret(route: Route) -> Result<Self> {
        Ok(Self { client: client(&Credentials::default(), route)?, authorization: None, secrets: Default::default() })
    }

    /// A token goes before a password. A notification's Secret may have nothing but its address.
    fn with_secret(secret: &Value, address: &Address, route: Route) -> Result<Self> {
        let (credentials, token) = (Credentials::from_keys(secret, address)?, secret_line(secret, "token"));
        ensure!(
            route == Route::ByProxy || !token.is_empty() || credentials != Credentials::default(),
            "{address} has none of token, username, password, ca.crt, tls.crt and tls.key"
        );
        let header = if token.is_empty() { credentials.basic() } else { Some(format!("Bearer {token}")) };
        let authorization = header.as_deref().map(HeaderValue::from_str).transpose().ok();
        let mut authorization = authorization.with_context(|| format!("{address} has a token that is not one line"))?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        let sent = header.as_deref().and_then(|header| header.split_once(' ')).unwrap_or_default().1.to_owned();
        let client = client(&credentials, route).with_context(|| address.to_string())?;
        Ok(Self { client, authorization, secrets: [sent, credentials.password] })
    }
}

/// No redirect is followed. No connection or TLS session is used twice, or a check would go on passing while no new
/// client could connect.
fn client(credentials: &Credentials, route: Route) -> Result<Arc<Client>> {
    let material = [&credentials.authorities, &credentials.identity].map(|pem| pem.as_deref().map(digest::sha256));
    let (settings, mut clients) = ((material, route), CLIENTS.lock());
    if let Some(client) = clients.get(&settings) {
        return Ok(client.clone());
    }
    let mut tls = credentials.tls_config(route == Route::Direct { insecure: true })?;
    tls.resumption = Resumption::disabled();
    let builder = Client::builder()
        .user_agent(concat!("shturval-operator/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .tcp_keepalive(None)
        .dns_resolver(Resolver)
        .tls_backend_preconfigured(tls);
    let builder = if route == Route::ByProxy { builder } else { builder.no_proxy() };
    let client = Arc::new(builder.build()?);
    clients.retain(|_, client| Arc::strong_count(client) > 1);
    clients.insert(settings, client.clone());
    Ok(client)
}
