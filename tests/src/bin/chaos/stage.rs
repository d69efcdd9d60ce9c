//! The cluster of the run. The operator reaches it through a relay and a proxy, as a user whose rights can be taken.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shturval_tests::*;

use crate::cast::{self, Folder, Role, Trait};
use crate::ledger::Ledger;
use crate::permissions::Permissions;

const FLAGS: [&str; 2] = ["--pending-timeout=2s", "--helm-timeout=10s"];
/// The name of the second operator.
const TWIN: &str = "twin";

/// What the user's threads and the faults work on.
pub struct Stage {
    pub world: World,
    pub cast: Vec<Role>,
    pub ledger: Ledger,
    /// What the cluster has of each service. Whoever works on a service holds its lock.
    pub folders: HashMap<&'static str, Mutex<Stored>>,
    pub permissions: Permissions,
    pub relay: Relay,
    pub proxy: Proxy,
    /// What the probe asks.
    pub endpoint: Endpoint,
    pub is_endpoint_down: AtomicBool,
    /// False for the first release, which cannot load the plugins of the run.
    pub has_extensions: bool,
    /// Ends every fault that lasts.
    pub is_calm: AtomicBool,
    /// Whoever holds it keeps the operator from being killed.
    pub uptime: Mutex<()>,
    /// Whoever holds it may run the second operator.
    pub twin: Mutex<()>,
    /// Every Helm process that was seen.
    pub helms: Mutex<Vec<u32>>,
    serial: AtomicUsize,
}

/// A service's manifests in the cluster.
#[derive(Default)]
pub struct Stored {
    pub folder: Folder,
    /// The serial of the edit or retry that has brought them.
    pub request: usize,
    /// When it was retried in the present calm.
    pub retries: Vec<Instant>,
}

impl Stage {
    /// Starts the cluster, the operator and its plugins, but no service.
    pub fn start() -> Self {
        let crds = operator_crds();
        let has_extensions = crds.iter().any(|crd| crd.to_string().contains("valuesFrom"));
        let plane = ControlPlane::audited(&crds, crate::audit::policy());
        let (permissions, proxy) = (Permissions::grant(&plane.api), Proxy::start(&plane, "limited"));
        bind_claims(plane.api.clone());
        let relay = Relay::through(&plane, &proxy.kubeconfig);
        let world = World::on(plane, &[&FLAGS[..], &[&relay.flag]].concat());
        world.charts.add(&cast::chart_with_crds_folder());
        let cast = cast::cast(has_extensions);
        let stage = Self {
            folders: cast.iter().map(|role| (role.name, Mutex::default())).collect(),
            ledger: Ledger::new(),
            endpoint: Endpoint::start(Reply::ok("")),
            is_endpoint_down: false.into(),
            is_calm: false.into(),
            uptime: Mutex::default(),
            twin: Mutex::default(),
            helms: Mutex::default(),
            serial: 1.into(),
            world,
            cast,
            permissions,
            relay,
            proxy,
            has_extensions,
        };
        if has_extensions {
            stage.add_plugins();
        }
        stage
    }

    fn add_plugins(&self) {
        let selector = |wanted| json!({"services": self.cast.iter().filter(|role| role.has(wanted)).map(|role| role.name).collect::<Value>()});
        let probes = json!({"probes": [{"name": "up", "every": "1s", "http": {"url": self.endpoint.url}}]});
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "backup", "image": "backup"}]});
        let job =
            json!({"name": "backup", "operations": ["upgrade", "uninstall"], "spec": {"template": {"spec": pod}}});
        for (name, wanted, settings) in
            [("probe", Trait::Probe, probes), ("job", Trait::JobHook, json!({"jobs": [job]}))]
        {
            let spec = json!({"source": {"builtin": name}, "selector": selector(wanted), "settings": settings});
            self.world.plugin(name, spec);
        }
        self.world.upload("moody", &component_bytes("misbehaving"));
        self.set_trapping(false);
        ["probe", "job", "moody"].iter().for_each(|name| drop(self.world.plugin_is(name, "Loaded")));
    }

    /// Has a plugin of all services trap in its hook and its health check, or stop that.
    pub fn set_trapping(&self, traps: bool) {
        let settings =
            if traps { json!({"before": "trap", "health": {"panic": "chaos"}}) } else { json!({"before": {}}) };
        let source = json!({"configMap": {"namespace": "default", "name": "moody", "key": "plugin"}});
        self.apply(&resource(
            "ShturvalPlugin",
            "moody",
            json!({"source": source, "selector": {}, "settings": settings}),
        ));
    }

    /// Starts a second operator, with no election between the two.
    pub fn start_twin(&self) -> Operator {
        Operator::start(&self.world, TWIN, &[&FLAGS[..], &[&self.relay.flag]].concat())
    }

    pub fn twin_log(&self) -> String {
        std::fs::read_to_string(self.world.workspace.path.join(format!("{TWIN}.log"))).unwrap_or_default()
    }

    pub fn next_serial(&self) -> usize {
        self.serial.fetch_add(1, Ordering::SeqCst)
    }

    /// Lets a fault last, but not into a calm.
    pub fn pause(&self, time: Duration) {
        let began = Instant::now();
        while began.elapsed() < time && !self.is_calm.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// This and the next ones outlast a restart of the API server.
    pub fn apply(&self, object: &Value) {
        eventually("an object is applied", || self.world.api.try_apply(object));
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        unless_missing(|| self.world.api.read(&self.world.api.path(kind, name)))
    }

    pub fn list(&self, kind: &str, namespace: &str, labels: &str) -> Vec<Value> {
        let list = self.find(kind, &format!("{namespace}/?labelSelector={labels}")).unwrap_or_default();
        items(&list["items"]).into()
    }

    pub fn patch(&self, kind: &str, name: &str, patch: Value) {
        unless_missing(|| self.world.api.try_patch(kind, name, &patch));
    }

    pub fn delete(&self, kind: &str, name: &str) {
        unless_missing(|| self.world.api.try_delete(kind, name));
    }
}

fn unless_missing(request: impl Fn() -> Result<Value, (u16, String)>) -> Option<Value> {
    eventually("the API server answers", || match request() {
        Err((404, _)) => Ok(None),
        other => other.map(Some),
    })
}

/// Stands in for a provisioner, until the process ends.
fn bind_claims(api: Api) {
    const CLAIM: &str = "PersistentVolumeClaim";
    std::thread::spawn(move || {
        loop {
            for event in api.watch(CLAIM).filter(|event| event["object"]["status"]["phase"] == "Pending") {
                let status = format!("{}/data/status", text(&event["object"]["metadata"]["namespace"]));
                let _ = api.try_patch(CLAIM, &status, &json!({"status": {"phase": "Bound"}}));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    });
}

/// From the binary, which may be of another release than this source.
fn operator_crds() -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    run(cli(&["crds", "--out"]).arg(folder.path()), "").ok();
    ControlPlane::crds_in(folder.path())
}
