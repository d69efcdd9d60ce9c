//! An API server for one run of Helm. It answers as the cluster does, but with [stand-ins](crate::disguise) in every
//! object that may have a password. It only reads.

use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use ring::rand::{self, SystemRandom};
use serde_json::{Value, json};
use shturval_cluster::Cluster;
use shturval_util::folder;
use shturval_util::json::text;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;

use crate::disguise::{disguise, may_have_passwords};
use crate::redact::{is_setting, passwords_of};

/// The kind of the answer that lists every API at once.
const DISCOVERY: &str = "APIGroupDiscoveryList";

/// It listens on loopback, under a random path that only its kubeconfig has.
pub(crate) struct LookupProxy {
    listener: TcpListener,
    prefix: String,
    kubeconfig: NamedTempFile,
    relay: Arc<Relay>,
}

/// What the requests share.
struct Relay {
    cluster: Cluster,
    /// Those of the Secrets that have been asked for.
    passwords: Mutex<Vec<String>>,
}

impl LookupProxy {
    /// Its kubeconfig is a file in `home`.
    pub async fn bind(cluster: &Cluster, home: &Path) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
        // Helm sends no bearer token without TLS.
        let token = rand::generate::<[u8; 32]>(&SystemRandom::new()).map_err(|_| anyhow!("cannot make up a token"))?;
        let prefix = format!("/{}", BASE64_URL_SAFE_NO_PAD.encode(token.expose()));
        let server = format!("http://{}{prefix}", listener.local_addr()?);
        let config = json!({
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
        });
        let mut kubeconfig = folder::ensure(home).and_then(NamedTempFile::new_in)?;
        kubeconfig.write_all(config.to_string().as_bytes())?;
        let relay = Relay { cluster: cluster.impatient(), passwords: Mutex::default() }.into();
        Ok(Self { listener, prefix, kubeconfig, relay })
    }

    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// Serves until the `work` is done. Returns its result, and the real passwords of the Secrets that it has asked for.
    pub async fn serve<T>(self, work: impl Future<Output = Result<T>>) -> Result<(T, Vec<String>)> {
        let router =
            Router::new().nest_service(&self.prefix, routing::get(answer).with_state::<()>(self.relay.clone()));
        tokio::select! {
            done = work => Ok((done?, std::mem::take(&mut self.relay.passwords.lock()))),
            _ = axum::serve(self.listener, router) => bail!("the proxy for `lookup` has stopped"),
        }
    }
}

async fn answer(State(relay): State<Arc<Relay>>, path: Uri, headers: HeaderMap) -> Result<Response, StatusCode> {
    let reply = relay.cluster.get_path(&path, headers.get(ACCEPT)).await;
    let reply = reply.map_err(|error| StatusCode::from_u16(error.code).unwrap_or(StatusCode::BAD_GATEWAY))?;
    // A chart may list every Secret of the cluster.
    tokio::task::spawn_blocking(move || relay.pass_on(reply)).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

impl Relay {
    fn pass_on(&self, mut reply: Value) -> Response {
        let mut media_type = "application/json".to_owned();
        match (text(&reply["kind"]), text(&reply["apiVersion"]).split_once('/')) {
            (DISCOVERY, Some((group, version))) => media_type += &format!(";g={group};v={version};as={DISCOVERY}"),
            // The other answers of discovery have no metadata.
            _ if reply["metadata"].is_null() => {}
            _ => self.disguise_all(&mut reply),
        }
        ([(CONTENT_TYPE, media_type)], reply.to_string()).into_response()
    }

    /// The `reply` is an object or a list. The items of a list may not say what they are.
    fn disguise_all(&self, reply: &mut Value) {
        let kind = text(&reply["kind"]).to_owned();
        let (kind, objects) = match (kind.strip_suffix("List"), reply["items"].is_array()) {
            (Some(kind), true) => (kind, reply["items"].as_array_mut().into_iter().flatten().collect()),
            _ => (kind.as_str(), vec![reply]),
        };
        for object in objects.into_iter().filter(|_| may_have_passwords(kind)) {
            let secret = json!({"kind": kind, "data": object["data"]});
            self.passwords.lock().extend(passwords_of(&secret, |key| !is_setting(key)));
            disguise(object, kind);
        }
    }
}
