//! The whole setting of a test: a control plane, a chart repository and the operator.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::LazyLock;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::{Chart, ControlPlane, Operator, Ran, Repository, Server, base64, gzip, resource, run, with};

/// How many of the operator's first complaints, and of its last lines, a failed test prints.
const SHOWN_LINES: usize = 30;

/// A cluster with a running operator and the repository `charts`, which has versions of [`Chart::app`].
pub struct World {
    operator: Mutex<Operator>,
    flags: Vec<String>,
    /// The test that uses each resource.
    claimed_by: Mutex<HashMap<String, String>>,
    /// The content of the repository `charts`, to which a test can add.
    pub charts: Repository,
    /// Serves that repository, and records what the operator has fetched.
    pub chart_server: Server,
    plane: ControlPlane,
}

impl Deref for World {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl World {
    /// The one world that the tests of a program share.
    /// For tests that leave the operator and the cluster as a whole alone. Each uses names of its own. Settling is
    /// off, or every test would wait for the edits of the others.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<World> =
            LazyLock::new(|| World::start(&["--pending-timeout=8s", "--settle-time=0", "--zap-log-level=debug"]));
        &SHARED
    }

    /// A world of the test's own. `flags` are those of [`Operator::start`].
    pub fn start(flags: &[&str]) -> Self {
        Self::on(ControlPlane::start(), flags)
    }

    /// The same on a control plane that the test has prepared.
    pub fn on(plane: ControlPlane, flags: &[&str]) -> Self {
        let charts = Repository::of(["1.0.0", "1.1.0", "2.0.0"].map(Chart::app));
        let (operator, flags) =
            (Operator::start(&plane, "operator", flags).into(), flags.iter().map(|it| it.to_string()).collect());
        let world = Self { operator, flags, claimed_by: Mutex::default(), chart_server: charts.serve(), charts, plane };
        world.add_repository("charts", json!({"url": world.chart_server.url}));
        world
    }

    /// The running operator. It is locked for as long as the result lives.
    pub fn operator(&self) -> MutexGuard<'_, Operator> {
        self.operator.lock()
    }

    /// Kills the operator, unless it has ended, and starts another with the same flags.
    pub fn restart_operator(&self) {
        let mut operator = self.operator();
        operator.process.kill();
        *operator =
            Operator::start(&self.plane, "operator", &self.flags.iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// Fails if another test uses this name. Otherwise either test would fail, and only in some orders.
    pub(crate) fn claim(&self, kind: &str, name: &str) {
        let Some(test) = std::thread::current().name().map(String::from) else { return };
        let first = self.claimed_by.lock().entry(format!("{kind} {name}")).or_insert(test.clone()).clone();
        assert_eq!(first, test, "two tests use the {kind} {name}");
    }

    /// Applies a ShturvalRepoConfig, and does not wait.
    pub fn add_repository(&self, name: &str, spec: Value) {
        self.claim("repository", name);
        self.api.apply(&resource("ShturvalRepoConfig", name, spec));
    }

    /// Version 1.0.0 of the app chart in a namespace of the same name, unless `spec` says otherwise.
    pub fn service_manifest(name: &str, spec: Value) -> Value {
        resource(
            "ShturvalServiceConfig",
            name,
            with(json!({"chart": "app", "version": "1.0.0", "namespace": name, "reponame": "charts"}), spec),
        )
    }

    /// Creates a namespace, unless it exists.
    pub fn namespace(&self, name: &str) {
        self.api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    /// Applies a Secret with this `stringData` in the namespace `default`. Returns a reference to it.
    pub fn secret(&self, name: &str, data: Value) -> Value {
        let metadata = json!({"namespace": "default", "name": name});
        self.api.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
        metadata
    }

    /// Puts a component into a ConfigMap, and returns the source that names it.
    pub fn upload(&self, name: &str, component: &[u8]) -> Value {
        let metadata = json!({"namespace": "default", "name": name});
        self.api.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": {"plugin": base64(gzip(component))}}));
        json!({"configMap": with(metadata, json!({"key": "plugin"}))})
    }

    /// Applies a ShturvalPlugin. Selects the service of the same name, unless `spec` says otherwise.
    pub fn plugin(&self, name: &str, spec: Value) {
        self.claim("plugin", name);
        self.api.apply(&resource("ShturvalPlugin", name, with(json!({"selector": {"services": [name]}}), spec)));
    }

    /// The same for a component that is built from plugins/, once it is loaded.
    #[track_caller]
    pub fn load(&self, name: &str, component: &str, spec: Value) {
        let source = self.upload(name, &crate::component_bytes(component));
        self.plugin(name, with(json!({"source": source}), spec));
        self.plugin_is(name, "Loaded");
    }

    /// Waits until the plugin's `Ready` condition has this reason, and returns its message.
    #[track_caller]
    pub fn plugin_is(&self, name: &str, reason: &str) -> String {
        self.api.wait_for_reason("ShturvalPlugin", name, "Ready", reason)
    }

    /// One of the binary's commands against this cluster.
    pub fn cli(&self, arguments: &[&str], input: &str) -> Ran {
        run(crate::cli(arguments).env("KUBECONFIG", self.kubeconfig("operator")), input)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.operator.get_mut().process.log();
            let lines: Vec<_> = log.lines().collect();
            let (earlier, last) = lines.split_at(lines.len().saturating_sub(SHOWN_LINES));
            let is_complaint = |line: &&str| line.contains(" WARN ") || line.contains(" ERROR ");
            let complaints: Vec<_> = earlier.iter().copied().filter(is_complaint).take(SHOWN_LINES).collect();
            eprintln!("The operator's first warnings and errors:\n{}", complaints.join("\n"));
            eprintln!("Its last lines:\n{}", last.join("\n"));
        }
    }
}
