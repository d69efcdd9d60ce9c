//! The operator's binary, run as a command or as a daemon.

use std::path::PathBuf;
use std::process::Command;

use crate::{ControlPlane, Daemon, client, eventually, free_port};

/// The operator that `SHTURVAL_BINARY` names, or else the one that was built along with this program.
pub fn binary() -> PathBuf {
    if let Some(path) = std::env::var_os("SHTURVAL_BINARY").filter(|path| !path.is_empty()) {
        return path.into();
    }
    let own = std::env::current_exe().unwrap();
    let found =
        own.ancestors().skip(1).take(2).map(|folder| folder.join("shturval-operator")).find(|path| path.is_file());
    found.expect("the operator is not built; run `make build`")
}

/// The binary without a cluster. Compiled plugins are cached beside it, for all tests.
pub fn cli(arguments: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments).env("KUBECONFIG", "/nonexistent").env("XDG_CACHE_HOME", binary().with_file_name("cache"));
    command
}

/// One of the components that are built from plugins/.
pub fn component(name: &str) -> PathBuf {
    let folder = std::env::var_os("COMPONENTS").expect("COMPONENTS is not set; run this through make");
    PathBuf::from(folder).join(format!("{name}.wasm"))
}

/// The content of the file that [`component`] names.
pub fn component_bytes(name: &str) -> Vec<u8> {
    std::fs::read(component(name)).unwrap()
}

/// A running operator, with its webhooks off unless a test turns them on. It is killed when this is dropped.
pub struct Operator {
    /// For its log, its signals and its exit status.
    pub process: Daemon,
    /// Its `--repo-config` and `--repo-cache`.
    pub home: PathBuf,
    /// The port on loopback of `/metrics`, which is plain HTTP by default.
    pub metrics_port: u16,
    /// The port on loopback of `/healthz` and `/readyz`.
    pub probe_port: u16,
}

impl Operator {
    /// Starts an operator, and waits until it listens.
    /// One of the same name has the same folder and log. `flags` come last, and so win; `NAME=value` is a variable.
    pub fn start(plane: &ControlPlane, name: &str, flags: &[&str]) -> Self {
        let (home, metrics_port, probe_port) = (plane.workspace.path.join(name), free_port(), free_port());
        let (flags, variables): (Vec<&str>, Vec<&str>) = flags.iter().partition(|flag| flag.starts_with('-'));
        let mut command = Command::new(binary());
        command
            .args(["--kubeconfig", &plane.kubeconfig("operator"), "--metrics-secure=false"])
            .arg("--repo-config")
            .arg(&home)
            .arg("--repo-cache")
            .arg(&home);
        command.args([
            format!("--metrics-bind-address=127.0.0.1:{metrics_port}"),
            format!("--health-probe-bind-address=127.0.0.1:{probe_port}"),
        ]);
        for proxy in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
        command
            .args(flags)
            .env("ENABLE_WEBHOOKS", "false")
            .envs(variables.iter().filter_map(|variable| variable.split_once('=')));
        let operator = Self { process: plane.workspace.spawn(name, &mut command), home, metrics_port, probe_port };
        eventually("the operator listens", || {
            std::net::TcpStream::connect(("127.0.0.1", metrics_port)).map_err(|_| operator.process.log())
        });
        operator
    }

    /// The text of `/metrics`.
    pub fn metrics(&self) -> String {
        client(None).get(format!("http://127.0.0.1:{}/metrics", self.metrics_port)).send().unwrap().text().unwrap()
    }

    /// The sum of the series of this name whose labels contain this text.
    pub fn metric(&self, name: &str, labels: &str) -> f64 {
        let (metrics, start) = (self.metrics(), format!("{name}{{"));
        let series = metrics.lines().filter(|line| line.starts_with(&start) && line.contains(labels));
        series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>().abs()
    }

    /// How many changes and dry runs this process has made, failures included.
    pub fn helm_runs(&self) -> usize {
        self.metric("shturval_helm_operations_total", "") as usize
    }

    /// How often this process has reconciled a service, counted over all services.
    pub fn passes(&self) -> usize {
        self.metric("controller_runtime_reconcile_total", "shturvalserviceconfig") as usize
    }

    /// Waits until this very process has found so many services ready.
    pub fn wait_until_verified(&self, count: usize) {
        eventually(&format!("{count} services are verified"), || {
            Some(self.metric("shturval_service_ready", "") as usize).filter(|ready| *ready < count).map_or(Ok(()), Err)
        });
    }
}
