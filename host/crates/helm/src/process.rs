//! Runs the Helm binary, and makes sure that it ends.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shturval_cluster::Connection;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Mutex;

/// Releases are stored as this version does it, and its templates have functions that Helm 3 lacks.
const OLDEST_MAJOR: u32 = 4;
/// In bytes. A dry run prints the whole release, chart and all.
const MAX_STDOUT: u64 = 256 << 20;
/// In bytes. Only Helm's error is wanted from it.
const MAX_STDERR: u64 = 4 << 20;
/// In bytes. For an archive beyond this, Helm takes 100 MiB and more.
const LARGE_CHART: u64 = 100 << 10;
/// A Helm that hangs must not hold the other large charts up.
const LONGEST_TURN: Duration = Duration::from_secs(10);

/// The Helm binary, and the settings that all of its runs share.
pub struct Helm {
    pub(super) home: PathBuf,
    pub(super) timeout: Duration,
    connection: Connection,
    large_charts: Mutex<()>,
}

impl Helm {
    /// Fails unless a recent enough Helm is on the PATH. `home` is a folder for Helm alone.
    pub async fn find(home: &Path, connection: Connection, timeout: Duration) -> Result<Self> {
        let needed = format!("Helm {OLDEST_MAJOR}.0 or later must be on the PATH");
        let asked = Command::new("helm").args(["version", "--short"]).stdin(Stdio::null()).kill_on_drop(true).output();
        let output =
            tokio::time::timeout(Duration::from_secs(30), asked).await.context("`helm version` did not answer")?;
        let output = output.with_context(|| format!("{needed}, but `helm` could not be run"))?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        let major = version.trim_start_matches('v').split('.').next().and_then(|major| major.parse::<u32>().ok());
        ensure!(major.is_some_and(|major| major >= OLDEST_MAJOR), "{needed}, but `helm version` says {version:?}");
        Ok(Self { home: home.into(), timeout, connection, large_charts: Mutex::default() })
    }

    /// Does the work for an archive of this size. Large charts take turns, which keeps the operator within its memory.
    pub(super) async fn in_turn<T>(&self, size: u64, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        if size > LARGE_CHART {
            let _turn = self.large_charts.lock().await;
            if let Ok(done) = tokio::time::timeout(LONGEST_TURN, &mut work).await {
                return done;
            }
        }
        work.await
    }

    /// A command that sees the same cluster as the operator, and none of the user's settings for Helm.
    pub(super) fn command(&self, arguments: &[OsString]) -> Command {
        tracing::debug!(?arguments, "running Helm");
        let mut command = Command::new("helm");
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_")) {
            command.env_remove(name);
        }
        for (variable, folder) in [
            ("HELM_CACHE_HOME", "cache"),
            ("HELM_CONFIG_HOME", "config"),
            ("HELM_DATA_HOME", "data"),
            ("HELM_PLUGINS", "plugins"),
        ] {
            command.env(variable, self.home.join(folder));
        }
        command.envs(self.connection.kubeconfig.iter().map(|path| ("KUBECONFIG", path)));
        command.envs(self.connection.context.iter().map(|context| ("HELM_KUBECONTEXT", context)));
        // Helm asks for the cluster's kinds once, whatever it has cached.
        command.env("KUBECACHEDIR", "/dev/null");
        // A short-lived process spends much of its time collecting garbage that its exit would free.
        if std::env::var_os("GOGC").is_none() {
            command.env("GOGC", "400");
        }
        // In a group of its own, so that Ctrl-C on the operator lets it finish.
        command.args(arguments).process_group(0).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

/// Returns what Helm has printed. It only reads, so it is simply killed if it takes too long, or is no longer needed.
pub(super) async fn run(mut command: Command, input: String, timeout: Duration) -> Result<Vec<u8>> {
    let mut child = command.spawn().context("cannot start Helm")?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async move {
        // If Helm exits without reading, its own error says more than a broken pipe.
        let _ = stdin?.write_all(input.as_bytes()).await;
        Some(())
    };
    let finished = async { tokio::join!(child.wait(), drain(stdout, MAX_STDOUT), drain(stderr, MAX_STDERR), feed) };
    let Ok((status, stdout, stderr, _)) = tokio::time::timeout(timeout, finished).await else {
        let _ = child.kill().await;
        anyhow::bail!("Helm timed out after {timeout:?}");
    };
    let status = status?;
    ensure!(status.success(), complaint(&String::from_utf8_lossy(&stderr), status));
    Ok(stdout)
}

/// Reads to the end, so that Helm never blocks on a full pipe, and keeps the beginning.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> Vec<u8> {
    let mut kept = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = (&mut pipe).take(limit).read_to_end(&mut kept).await;
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
    kept
}

/// Helm's error without the warnings before it, which may quote values.
fn complaint(stderr: &str, status: std::process::ExitStatus) -> String {
    match format!("\n{stderr}").split_once("\nError: ") {
        Some((_, error)) => error.trim().into(),
        None => format!("Helm ended with {status} {}", stderr.lines().last().unwrap_or_default()),
    }
}
