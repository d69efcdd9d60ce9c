//! The operator's process: its servers run on every replica, and its controllers on the leader.

mod flags;
mod folders;
mod lease;
mod logging;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::jiff::Timestamp;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shturval_artifacts::ChartCache;
use shturval_cluster::{Cluster, Presence};
use shturval_engine::{Authority, Engine};
use shturval_helm::Helm;
use shturval_metrics::METRICS;
use shturval_sandbox::{Defaults, Runtime};
use shturval_util::digest;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::folders::Folders;
use self::lease::Candidate;
use crate::controller::{self, Settings};
use crate::server::{self, Tls};

pub use self::flags::{Flags, with_double_dashes};

/// How long the changes get to stop when the leader has lost the election.
const ABORT_GRACE: Duration = Duration::from_secs(2);

pub async fn run(flags: Flags) -> Result<()> {
    flags.log.install();
    allow_many_sockets();
    let (stopping, abort) = (CancellationToken::new(), CancellationToken::new());
    stop_on_signals(stopping.clone(), abort.clone())?;
    let identity = Identity::new();
    let folders = Folders::prepare(&flags.repo_config, &flags.repo_cache, &identity.name)?;
    let scratch = folders.scratch.path();
    let helm = Helm::find(&scratch.join("helm"), flags.connection.clone(), flags.helm_timeout).await?;
    let cluster = flags.connection.open().await?.with_resync(flags.resync_interval);
    serve(&flags, &cluster).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    let runtime = Runtime::with_compiler_processes(&folders.cache.join("compiled"))?;
    let settings = Settings {
        max_concurrent: flags.max_concurrent_reconciles,
        pending_timeout: flags.pending_timeout,
        self_update_pause: flags.self_update_pause,
        settle_time: flags.settle_time,
        resync: flags.resync_interval,
        rollback: flags.rollback,
        repo_config: folders.config.clone(),
    };
    let charts = ChartCache::open(&folders.cache.join("charts"), scratch)?;
    let defaults = Defaults::load(&runtime).await?;
    let engine = Engine::new(cluster.clone(), helm, charts, defaults);
    let namespace = std::env::var("POD_NAMESPACE").unwrap_or_else(|_| cluster.client().default_namespace().into());
    let presence = Presence::new(&cluster, &namespace, &identity.name, &identity.holder);
    let authority = Authority::new(
        &cluster,
        presence.clone(),
        flags.helm_timeout,
        flags.max_history,
        stopping.clone(),
        abort.clone(),
    );
    let controllers = controller::run(engine, authority, runtime, settings, stopping.clone());

    let renewals = tokio::spawn(show_presence(presence.clone(), folders.killed.clone()));
    let result = match flags.leader_elect {
        true => lead(Candidate::new(&cluster, &namespace, identity.holder), controllers, &stopping, &abort).await,
        false => tokio::spawn(controllers).await.map_err(Into::into),
    };
    // No change goes on after this, so whoever finds one unfinished need not wait.
    abort.cancel();
    renewals.abort();
    presence.leave().await;
    result
}

/// How the other processes know this one.
struct Identity {
    /// Of its Lease and its scratch folder.
    name: String,
    /// The host and the process id, for people.
    holder: String,
}

impl Identity {
    fn new() -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "operator".into());
        let holder = format!("{host}_{}-{}", std::process::id(), Timestamp::now().as_microsecond());
        Self { name: format!("shturval-operator-{}", &digest::sha256(holder.as_bytes())[..16]), holder }
    }
}

/// A container that is restarted finds the folder of its killed process, whose changes then go on at once.
async fn show_presence(presence: Arc<Presence>, killed: Vec<String>) {
    let removals = futures::future::join_all(killed.iter().map(|name| presence.remove(name)));
    tokio::join!(removals, presence.run());
}

/// Runs the controllers for as long as this replica is the leader.
async fn lead(
    mut candidate: Candidate,
    controllers: impl Future<Output = ()> + Send + 'static,
    stopping: &CancellationToken,
    abort: &CancellationToken,
) -> Result<()> {
    METRICS.leading(lease::NAME, false);
    if stopping.run_until_cancelled(candidate.acquire()).await.is_none() {
        return Ok(());
    }
    tracing::info!("this replica is the leader");
    METRICS.leading(lease::NAME, true);
    let mut controllers = tokio::spawn(controllers);
    tokio::select! {
        ended = &mut controllers => ended?,
        () = candidate.hold() => {
            stopping.cancel();
            abort.cancel();
            let _ = tokio::time::timeout(ABORT_GRACE, controllers).await;
            bail!("the Lease was lost");
        }
    }
    candidate.release().await;
    Ok(())
}

/// Each check that waits for a server holds a socket, and the usual soft limit is 1024 files.
fn allow_many_sockets() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}

/// The first signal lets running changes finish. The second leaves them to the next process.
fn stop_on_signals(stopping: CancellationToken, abort: CancellationToken) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        for (token, message) in [(stopping, "stopping; running changes may finish"), (abort, "stopping at once")] {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("{message}");
            token.cancel();
        }
    });
    Ok(())
}

async fn serve(flags: &Flags, cluster: &Cluster) -> Result<()> {
    let cluster = cluster.with_own_queue();
    let from_files = |folder: PathBuf, certificate: &str, key: &str| {
        Tls::from_files(folder.join(certificate), folder.join(key), flags.enable_http2)
    };
    server::start("probes", &flags.health_probe_bind_address, None, server::probes())
        .await
        .context("--health-probe-bind-address")?;

    let tls = match flags.metrics_cert_path.as_str() {
        _ if !flags.metrics_secure => None,
        "" => Some(Tls::self_signed(flags.enable_http2)?),
        folder => Some(from_files(folder.into(), &flags.metrics_cert_name, &flags.metrics_cert_key)?),
    };
    let metrics = server::metrics(flags.metrics_secure.then(|| cluster.clone()));
    server::start("metrics", &flags.metrics_bind_address, tls, metrics).await.context("--metrics-bind-address")?;

    if std::env::var("ENABLE_WEBHOOKS").is_ok_and(|value| value == "false") {
        return Ok(());
    }
    let folder = match flags.webhook_cert_path.as_str() {
        "" => std::env::temp_dir().join("k8s-webhook-server/serving-certs"),
        folder => folder.into(),
    };
    let tls = from_files(folder, &flags.webhook_cert_name, &flags.webhook_cert_key)?;
    server::start("webhooks", &flags.webhook_bind_address, Some(tls), server::webhooks(cluster))
        .await
        .context("--webhook-bind-address")
}
