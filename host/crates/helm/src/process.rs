//! Runs the Helm binary, and makes sure that it ends.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use shturval_cluster::Connection;
use shturval_metrics::METRICS;
use shturval_util::folder;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

/// The hidden subcommand behind [`exec`].
pub const EXEC_COMMAND: &str = "internal-helm";
/// Renders against the real cluster, so that a chart's `lookup` works.
pub(super) const DRY_RUN: &str = "--dry-run=server";
/// The command lines use flags that Helm 3 lacks, such as `--server-side`.
const OLDEST_MAJOR: u32 = 4;
/// Helm answers SIGTERM by marking the release failed, which spares it the pending time-out.
const TERM_GRACE: Duration = Duration::from_secs(10);
/// How long Helm gets to end when the operator aborts.
/// Keeps well inside the margin between losing the Lease and another replica taking it.
pub const ABORT_GRACE: Duration = Duration::from_secs(2);
/// In bytes. A dry run prints the whole release, chart and all.
const MAX_STDOUT: u64 = 256 << 20;
/// In bytes. Only Helm's error is wanted from it.
const MAX_STDERR: u64 = 4 << 20;

/// The Helm binary, and the settings that all of its runs share. A [`Guard`](crate::Guard) runs it.
pub struct Helm {
    pub(super) own_binary: PathBuf,
    pub(super) home: PathBuf,
    pub(super) timeout: Duration,
    pub(super) max_history: u32,
    connection: Connection,
    /// Cancelled when leadership is lost, or on a second signal.
    abort: CancellationToken,
}

impl Helm {
    /// Fails unless a recent enough Helm is on the PATH. `home` is a folder for Helm alone.
    pub async fn find(
        home: &Path,
        connection: Connection,
        timeout: Duration,
        max_history: u32,
        abort: CancellationToken,
    ) -> Result<Self> {
        let needed = format!("Helm {OLDEST_MAJOR}.0 or later must be on the PATH");
        let asked = Command::new("helm").args(["version", "--short"]).stdin(Stdio::null()).kill_on_drop(true).output();
        let output =
            tokio::time::timeout(Duration::from_secs(30), asked).await.context("`helm version` did not answer")?;
        let output = output.with_context(|| format!("{needed}, but `helm` could not be run"))?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        let major = version.trim_start_matches('v').split('.').next().and_then(|major| major.parse::<u32>().ok());
        ensure!(major.is_some_and(|major| major >= OLDEST_MAJOR), "{needed}, but `helm version` says {version:?}");
        let own_binary = std::env::current_exe().context("cannot find the operator's own binary")?;
        Ok(Self { own_binary, home: home.into(), timeout, max_history, connection, abort })
    }

    /// Returns what Helm printed. The first argument names the operation.
    pub(super) async fn run(
        &self,
        arguments: Vec<OsString>,
        input: String,
        deadline: Duration,
        interrupt: &CancellationToken,
    ) -> Result<String> {
        ensure!(!self.abort.is_cancelled(), "the operator is stopping");
        let operation = match arguments.iter().any(|argument| argument == DRY_RUN) {
            true => "dry-run".into(),
            false => arguments.first().map(|verb| verb.to_string_lossy().into_owned()).unwrap_or_default(),
        };
        tracing::debug!(?arguments, "running Helm");
        let started = Instant::now();
        // Without a cache, Helm asks for the cluster's kinds again for each object. One that it shared could be stale.
        // It only saves time, so a full disk must not stop the run.
        let discovery = folder::ensure(&self.home).and_then(tempfile::tempdir_in).ok();
        let mut command = self.command(arguments);
        command.env("KUBECACHEDIR", discovery.as_ref().map_or(Path::new("/dev/null"), TempDir::path));
        let result = self.supervise(command.spawn().context("cannot start Helm")?, input, deadline, interrupt).await;
        tokio::task::spawn_blocking(move || drop(discovery));
        METRICS.helm_ran(&operation, result.is_ok(), started.elapsed());
        result
    }

    fn command(&self, arguments: Vec<OsString>) -> Command {
        let mut command = Command::new(&self.own_binary);
        command.arg(EXEC_COMMAND).arg(std::process::id().to_string()).args(arguments);
        // Helm must see the same cluster as the operator, and keep releases where the operator reads them.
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
        // A short-lived process spends much of its time collecting garbage that its exit would free.
        if std::env::var_os("GOGC").is_none() {
            command.env("GOGC", "400");
        }
        // In a group of its own, so that Ctrl-C on the operator lets it finish.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    async fn supervise(
        &self,
        mut child: Child,
        input: String,
        deadline: Duration,
        interrupt: &CancellationToken,
    ) -> Result<String> {
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("Helm has no process id")?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async move {
            // If Helm exits without reading, its own error says more than a broken pipe.
            let _ = stdin?.write_all(input.as_bytes()).await;
            Some(())
        };
        let finished = async { tokio::join!(child.wait(), drain(stdout, MAX_STDOUT), drain(stderr, MAX_STDERR), feed) };
        tokio::pin!(finished);
        let (why, grace) = tokio::select! {
            (status, stdout, stderr, _) = &mut finished => {
                let status = status?;
                return if status.success() { Ok(stdout) } else { Err(anyhow!(complaint(&stderr, status))) };
            }
            () = tokio::time::sleep(deadline) => (format!("Helm timed out after {deadline:?}"), TERM_GRACE),
            () = interrupt.cancelled() => ("Helm was stopped, because a retry was asked for".into(), TERM_GRACE),
            () = self.abort.cancelled() => ("Helm was stopped along with the operator".into(), ABORT_GRACE),
        };
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = kill_process_group(group, signal);
            if tokio::time::timeout(grace, &mut finished).await.is_ok() {
                break;
            }
        }
        bail!(why)
    }
}

/// Reads to the end, so that Helm never blocks on a full pipe, and keeps the beginning.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> String {
    let mut kept = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = (&mut pipe).take(limit).read_to_end(&mut kept).await;
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
    String::from_utf8_lossy(&kept).into_owned()
}

/// Helm's error without the warnings before it, which may quote values.
fn complaint(stderr: &str, status: std::process::ExitStatus) -> String {
    match format!("\n{stderr}").split_once("\nError: ") {
        Some((_, error)) => error.trim().into(),
        None => format!("Helm ended with {status} {}", stderr.lines().last().unwrap_or_default()),
    }
}

/// Becomes Helm, after asking the kernel to end it if the operator dies. An orphan could otherwise still be working on
/// a release that the restarted operator rolls back. Asking between fork and exec would need `unsafe`.
pub fn exec(parent: i32, arguments: &[OsString]) -> anyhow::Error {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::set_parent_process_death_signal(Some(Signal::TERM)) {
        return error.into();
    }
    if rustix::process::getppid() != Pid::from_raw(parent) {
        return anyhow!("the operator has exited");
    }
    anyhow::Error::from(std::process::Command::new("helm").args(arguments).exec()).context("cannot run helm")
}
