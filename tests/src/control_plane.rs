//! A Kubernetes control plane of real processes on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kubelet::Kubelet;
use crate::{Api, Authority, Daemon, Ran, Workspace, client, eventually, free_port, run, source, text};

/// Each token is its user's name. `limited` has only what a test grants it.
const USERS: &str = "admin,admin,1,system:masters\noperator,operator,2,system:masters\nlimited,limited,3\n";
/// The controllers that make Pods and carry out deletions, and the one that aggregates roles. There are no nodes.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,ttl-after-finished,garbagecollector,namespace,clusterrole-aggregation,pvc-protection,pv-protection";

/// etcd, an API server, a controller manager and a stand-in for the kubelet. They end when this is dropped.
pub struct ControlPlane {
    /// The API server as its administrator.
    pub api: Api,
    api_server: Mutex<(Daemon, Command)>,
    etcd: Mutex<(Daemon, Command)>,
    _kubelet: Kubelet,
    _manager: Daemon,
    /// Holds the data, logs and kubeconfigs, and ends the processes even if the tests are killed.
    pub workspace: Arc<Workspace>,
}

impl ControlPlane {
    /// Starts one with our CRDs.
    pub fn start() -> Self {
        Self::with_crds(&Self::crds_in(&source("crds")))
    }

    /// Reads a folder with one CRD in each file.
    pub fn crds_in(folder: &Path) -> Vec<Value> {
        let files = std::fs::read_dir(folder).unwrap().flatten();
        files.map(|file| crate::yaml(&std::fs::read_to_string(file.path()).unwrap())).collect()
    }

    /// Starts one with only these CRDs, and returns once they are served.
    pub fn with_crds(crds: &[Value]) -> Self {
        let verbs = ["create", "update", "patch", "delete", "deletecollection", "watch"];
        let rule = json!({"level": "Metadata", "users": ["operator"], "verbs": verbs});
        Self::audited(crds, json!({"omitStages": ["ResponseComplete"], "rules": [rule]}))
    }

    /// The same with these fields in its audit policy, in place of those for [`ControlPlane::operator_writes`].
    pub fn audited(crds: &[Value], policy: Value) -> Self {
        let (workspace, authority) = (Arc::<Workspace>::default(), Authority::default());
        let (etcd_url, peer_url, port) =
            (format!("http://127.0.0.1:{}", free_port()), format!("http://127.0.0.1:{}", free_port()), free_port());
        let mut etcd = Command::new("etcd");
        etcd.args([
            "--listen-client-urls",
            &etcd_url,
            "--advertise-client-urls",
            &etcd_url,
            "--listen-peer-urls",
            &peer_url,
        ]);
        etcd.args(["--unsafe-no-fsync", "--data-dir"]).arg(workspace.path.join("etcd"));
        let etcd = Mutex::new((workspace.spawn("etcd", &mut etcd), etcd));

        let url = format!("https://127.0.0.1:{port}");
        for user in ["admin", "operator", "limited"] {
            let config = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "local",
                "clusters": [{"name": "local", "cluster": {"server": url, "certificate-authority-data": crate::base64(authority.pem())}}],
                "users": [{"name": user, "user": {"token": user}}],
                "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
            });
            let path = workspace.write(&format!("{user}.kubeconfig"), config.to_string());
            std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        }
        let mut command = api_server(&workspace, &authority, &etcd_url, port, policy);
        let (server, api) = (workspace.spawn("kube-apiserver", &mut command), Api::new(client(Some(&authority)), &url));
        wait_until_ready(&api, &server);
        crds.iter().for_each(|crd| drop(api.apply(crd)));
        crds.iter().for_each(|crd| api.await_versions(crd));
        crds.iter().for_each(|crd| drop(api.list(text(&crd["spec"]["names"]["kind"]), "", "")));

        // After the CRDs, or its garbage collector would take half a minute to learn of them.
        let mut manager = Command::new("kube-controller-manager");
        manager.args([
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            "--controllers",
            CONTROLLERS,
        ]);
        let manager = workspace
            .spawn("kube-controller-manager", manager.arg("--kubeconfig").arg(workspace.path.join("admin.kubeconfig")));
        Self {
            _kubelet: Kubelet::start(api.clone()),
            api,
            api_server: Mutex::new((server, command)),
            etcd,
            _manager: manager,
            workspace,
        }
    }

    /// The path of the kubeconfig of `admin`, `operator` or `limited`.
    pub fn kubeconfig(&self, user: &str) -> String {
        self.workspace.path.join(format!("{user}.kubeconfig")).display().to_string()
    }

    /// Kills the API server with SIGKILL, starts it again, and waits until it is ready.
    pub fn restart_api_server(&self) {
        let (server, command) = &mut *self.api_server.lock();
        server.kill();
        *server = self.workspace.spawn("kube-apiserver", command);
        wait_until_ready(&self.api, server);
    }

    /// Stops the API server and etcd, copies etcd's data, and starts them again.
    pub fn back_up_etcd(&self) {
        self.copy_data("etcd", "etcd-backup");
    }

    /// The same the other way round. The controller manager's watches may stay stale.
    pub fn restore_etcd(&self) {
        self.copy_data("etcd-backup", "etcd");
    }

    fn copy_data(&self, from: &str, to: &str) {
        let (etcd, command) = &mut *self.etcd.lock();
        self.api_server.lock().0.kill();
        etcd.terminate();
        eventually("etcd has ended", || etcd.exit_status().ok_or("running"));
        let _ = std::fs::remove_dir_all(self.workspace.path.join(to));
        run(Command::new("cp").args(["-R", from, to]).current_dir(&self.workspace.path), "").ok();
        *etcd = self.workspace.spawn("etcd", command);
        self.restart_api_server();
    }

    /// A client program as the administrator, with its files inside the workspace.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).env("KUBECONFIG", self.kubeconfig("admin"));
        command.envs(
            ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"]
                .map(|name| (name, self.workspace.path.join(name))),
        );
        command
    }

    /// Runs kubectl as the administrator, with `input` on standard input.
    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Ran {
        run(&mut self.command("kubectl", arguments), input)
    }

    /// Runs Helm as the administrator.
    pub fn helm(&self, arguments: &[&str]) -> Ran {
        run(&mut self.command("helm", arguments), "")
    }

    /// Every write that the operator has asked for, as `verb path`. Its Leases are left out.
    pub fn operator_writes(&self) -> Vec<String> {
        let is_write = |request: &String| !request.starts_with("watch ") && !request.contains("/leases");
        self.requests().into_iter().filter(is_write).collect()
    }

    /// The same for its watches.
    pub fn operator_watches(&self) -> Vec<String> {
        self.requests().into_iter().filter(|request| request.starts_with("watch ")).collect()
    }

    /// The API server's audit log, with one JSON object to a line.
    pub fn audit_log(&self) -> PathBuf {
        self.workspace.path.join("audit.log")
    }

    fn requests(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.audit_log()).unwrap_or_default();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.map(|event| format!("{} {}", text(&event["verb"]), text(&event["requestURI"]))).collect()
    }
}

fn api_server(workspace: &Workspace, authority: &Authority, etcd_url: &str, port: u16, policy: Value) -> Command {
    let ((certificate, key), signer) = (authority.issue(), rcgen::KeyPair::generate().unwrap());
    let audit = crate::with(json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}), policy);
    let mut command = Command::new("kube-apiserver");
    for (flag, content) in [
        ("tls-cert-file", certificate),
        ("tls-private-key-file", key),
        ("service-account-key-file", signer.public_key_pem()),
        ("service-account-signing-key-file", signer.serialize_pem()),
        ("token-auth-file", USERS.into()),
        ("audit-policy-file", audit.to_string()),
    ] {
        command.arg(format!("--{flag}={}", workspace.write(flag, content)));
    }
    command.args([
        format!("--etcd-servers={etcd_url}"),
        format!("--secure-port={port}"),
        format!("--audit-log-path={}/audit.log", workspace.path.display()),
    ]);
    command.args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--authorization-mode=RBAC",
        "--disable-admission-plugins=ServiceAccount",
        "--allow-privileged",
        // In megabytes. A log that is rotated could not be followed.
        "--audit-log-maxsize=100000",
    ]);
    command
}

fn wait_until_ready(api: &Api, server: &Daemon) {
    eventually("the API server is ready", || {
        api.read("/readyz").map_err(|_| server.log().lines().last().map(String::from))
    });
}
