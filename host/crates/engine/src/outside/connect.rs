//! Opens connections for checks.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use shturval_sandbox::Failure;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

/// A lookup blocks its thread, and cannot be given up. So lookups have threads of their own, and enough of them that a
/// name server that stalls holds up no other name.
static LOOKUPS: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_current_thread().max_blocking_threads(512).thread_name("name-lookup").build());

/// The addresses of `host:port`.
async fn look_up(address: String) -> Result<Vec<SocketAddr>> {
    if let Ok(literal) = address.parse() {
        return Ok(vec![literal]);
    }
    let threads = LOOKUPS.as_ref().map_err(|error| anyhow!("cannot look names up: {error}"))?;
    Ok(threads.spawn_blocking(move || address.to_socket_addrs()).await??.collect())
}

/// The same for the HTTP client.
pub(super) struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let address = format!("{}:0", name.as_str());
        Box::pin(async move { Ok(Box::new(look_up(address).await?.into_iter()) as Addrs) })
    }
}

/// A connection to the first of the addresses of `host:port` that takes one.
pub(super) async fn open(address: &str) -> Result<TcpStream> {
    Ok(TcpStream::connect(&look_up(address.into()).await?[..]).await?)
}

/// Runs `step` on a server, and blames the server if it fails or takes too long.
pub(super) async fn within<T>(
    timeout: Duration,
    address: &str,
    step: impl Future<Output = Result<T>>,
) -> Result<T, Failure> {
    let outcome = tokio::time::timeout(timeout, step).await.ok();
    let outcome =
        outcome.with_context(|| format!("timed out: the server stalled, and gave no answer within {timeout:?}"));
    outcome.and_then(|inner| inner).map_err(|error| Failure::NoAnswer(format!("{address}: {error:#}")))
}
