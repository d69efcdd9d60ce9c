//! Stands between one Helm process and the API server, to see what a chart's `lookup` finds. It only reads.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::extract::State;
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing;
use axum::serve::Listener;
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::rand::{self, SystemRandom};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shturval_cluster::{ApiError, Cluster};
use shturval_util::{digest, folder};
use tempfile::NamedTempFile;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// The kind of the answer that lists every API at once.
const DISCOVERY: &str = "APIGroupDiscoveryList";
/// How long a client may take for its handshake, and so hold up the next one.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// Is called with each object that `lookup` finds.
pub type Observer = Arc<dyn Fn(&Value) + Send + Sync>;

/// It listens on loopback, with a certificate and a token that are made up for that process. The node's other processes
/// share that loopback if the operator has `hostNetwork`.
pub(crate) struct LookupProxy {
    listener: TlsListener,
    kubeconfig: NamedTempFile,
    relay: Relay,
}

/// What the requests share.
struct Relay {
    cluster: Cluster,
    /// The digest of the header that Helm sends. The time to compare digests tells nothing of the token.
    authorization: String,
    observer: Observer,
}

/// An answer of the API server. The items of a list are parsed one at a time, since a chart may list every Secret.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply<'a> {
    api_version: String,
    kind: String,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

impl LookupProxy {
    /// Its kubeconfig is a file in `home`.
    pub async fn bind(cluster: &Cluster, observer: Observer, home: &Path) -> Result<Self> {
        let (listener, certificate) = TlsListener::bind().await.context("cannot listen on loopback")?;
        let random = rand::generate::<[u8; 32]>(&SystemRandom::new()).map_err(|_| anyhow!("cannot make up a token"))?;
        let token = BASE64_STANDARD.encode(random.expose());
        let (server, authority) = (format!("https://{}", listener.local_addr()?), BASE64_STANDARD.encode(certificate));
        let config = json!({
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "helm"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "helm", "user": {"token": token}}],
        });
        let mut kubeconfig = folder::ensure(home).and_then(NamedTempFile::new_in)?;
        kubeconfig.write_all(config.to_string().as_bytes())?;
        let authorization = digest::sha256(format!("Bearer {token}").as_bytes());
        Ok(Self { listener, kubeconfig, relay: Relay { cluster: cluster.impatient(), authorization, observer } })
    }

    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// Serves until the `work` is done.
    pub async fn serve<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let service = routing::get(answer).with_state::<()>(Arc::new(self.relay));
        tokio::select! {
            done = work => done,
            _ = axum::serve(self.listener, service) => bail!("the proxy for `lookup` has stopped"),
        }
    }
}

async fn answer(State(relay): State<Arc<Relay>>, path: Uri, headers: HeaderMap) -> Response {
    if headers.get(AUTHORIZATION).is_none_or(|header| digest::sha256(header.as_bytes()) != relay.authorization) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let body = match relay.cluster.get_path(&path, headers.get(ACCEPT)).await {
        Ok(body) => body,
        // Helm tries again only if it is told when.
        Err(ApiError { code: 429, .. }) => {
            return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response();
        }
        Err(error) => return StatusCode::from_u16(error.code).unwrap_or(StatusCode::BAD_GATEWAY).into_response(),
    };
    let passed_on = tokio::task::spawn_blocking(move || relay.pass_on(body).ok()).await;
    passed_on.ok().flatten().unwrap_or_else(|| StatusCode::BAD_GATEWAY.into_response())
}

impl Relay {
    /// Helm gets no object that the observer has not seen.
    fn pass_on(&self, body: String) -> serde_json::Result<Response> {
        let Reply { api_version, kind, items } = serde_json::from_str(&body)?;
        let mut media_type = "application/json".to_owned();
        if let (DISCOVERY, Some((group, version))) = (kind.as_str(), api_version.split_once('/')) {
            media_type += &format!(";g={group};v={version};as={DISCOVERY}");
        } else if let Some((kind, items)) = kind.strip_suffix("List").zip(items) {
            for item in serde_json::from_str::<Vec<&RawValue>>(items.get())? {
                // The items of a list may not say what they are.
                let mut object: serde_json::Map<_, _> = serde_json::from_str(item.get())?;
                object.insert("kind".into(), kind.into());
                (self.observer)(&object.into());
            }
        } else {
            (self.observer)(&serde_json::from_str(&body)?);
        }
        Ok(([(CONTENT_TYPE, media_type)], body).into_response())
    }
}

/// A port on loopback that speaks TLS.
struct TlsListener {
    tcp: TcpListener,
    tls: TlsAcceptor,
}

impl TlsListener {
    /// Returns its certificate in PEM too.
    async fn bind() -> Result<(Self, String)> {
        let made = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let provider = CryptoProvider::get_default().context("TLS is not set up")?.clone();
        let builder = ServerConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        let config = builder.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())?;
        let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok((Self { tcp, tls: Arc::new(config).into() }, made.cert.pem()))
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.tcp).await;
            let _ = stream.set_nodelay(true);
            if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.tls.accept(stream)).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.tcp.local_addr()
    }
}
