//! The HTTP servers: probes, metrics and webhooks.

mod admission;
mod conversion;
mod metrics;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use shturval_cluster::Cluster;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

pub use self::metrics::metrics;
pub use self::tls::Tls;

/// For each server. Further callers wait, so that they cannot use up the file descriptors.
const MAX_CONNECTIONS: usize = 512;
/// A caller that never finishes its TLS handshake must not keep its place.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it is the one to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// In bytes. A review carries both the old object and the new, each of up to 3 MiB.
const MAX_ADMISSION: usize = 8 << 20;
/// In bytes. A conversion carries a whole list.
const MAX_CONVERSION: usize = 64 << 20;

/// `/healthz` and `/readyz`. A standby replica is ready too, since it serves the webhooks.
pub fn probes() -> Router {
    Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(async || "ok"))
}

pub fn webhooks(cluster: Cluster) -> Router {
    Router::new()
        .route("/convert", post(conversion::convert).layer(DefaultBodyLimit::max(MAX_CONVERSION)))
        .route("/{webhook}", post(admission::review).layer(DefaultBodyLimit::max(MAX_ADMISSION)))
        .with_state(cluster)
}

/// Listens, and serves in the background.
/// `address` is in Go's form, where the host may be left out. `0` or nothing starts no server.
pub async fn start(name: &str, address: &str, tls: Option<Tls>, router: Router) -> Result<()> {
    let bound = match address.strip_prefix(':') {
        _ if matches!(address, "" | "0") => return Ok(()),
        Some(port) => {
            TcpListener::bind(format!("[::]:{port}")).await.or(TcpListener::bind(format!("0.0.0.0:{port}")).await)
        }
        None => TcpListener::bind(address).await,
    };
    let listener = bound.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "serving {name}");
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(place) = room.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let connection = converse(stream, tls.clone(), router.clone());
            tokio::spawn(async move { (connection.await, place).0 });
        }
    });
    Ok(())
}

async fn converse(stream: TcpStream, tls: Option<Tls>, router: Router) -> Option<()> {
    let (mut builder, service) = (Builder::new(TokioExecutor::new()), TowerToHyperService::new(router));
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    stream.set_nodelay(true).ok()?;
    let Some(tls) = tls else { return builder.http1_only().serve_connection(TokioIo::new(stream), service).await.ok() };
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.0.accept(stream)).await.ok()?.ok()?;
    let builder =
        if stream.get_ref().1.alpn_protocol() == Some(b"h2") { builder.http2_only() } else { builder.http1_only() };
    builder.serve_connection(TokioIo::new(stream), service).await.ok()
}
