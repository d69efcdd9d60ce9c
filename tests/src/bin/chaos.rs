//! Changes specs and patches at random while things break, and then checks that everything has come right.
//! Arguments: the seed and the number of faults. The seed fixes what happens, but not its timing.

use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use shturval_tests::*;

const SERVICES: usize = 8;
const VERSIONS: [&str; 3] = ["1.0.0", "1.1.0", "2.0.0"];
const SHARED: &str = "shared-by-all";

#[derive(Clone)]
struct Wanted {
    version: &'static str,
    greeting: String,
    patch: Option<String>,
    /// None if the object is deleted.
    mode: Option<&'static str>,
}

struct Chaos {
    world: World,
    random: Rng,
    wanted: Vec<Wanted>,
    /// Every Helm process that was seen.
    helms: Vec<u32>,
}

fn values(greeting: &str) -> Value {
    let metadata = json!({"name": SHARED, "annotations": {"werf.io/ownership": "anyone"}});
    json!({"greeting": greeting, "replicas": 1, "objects": [{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata}]})
}

fn name(index: usize) -> String {
    format!("service-{index}")
}

impl Chaos {
    fn apply(&self, index: usize) {
        let Wanted { version, greeting, patch, mode } = &self.wanted[index];
        let (service, api) = (self.world.handle(&name(index)), &self.world.api);
        let Some(mode) = mode else {
            return api.find("ShturvalServiceConfig", &service.name).iter().for_each(|_| _ = service.delete());
        };
        // Every other service depends on a critical one.
        let dependency = if index % 2 == 1 { json!(["critical"]) } else { json!([]) };
        self.world.service(
            &service.name,
            json!({"mode": mode, "version": version, "dependency": dependency, "customvalues": values(greeting)}),
        );
        service.patch(
            &service.name,
            json!({"customvalues": patch.as_ref().map_or(json!({"a": 1}), |patch| json!({"greeting": patch}))}),
        );
    }

    fn change(&mut self, step: usize) {
        let index = self.random.usize(..SERVICES);
        let wanted = &mut self.wanted[index];
        match self.random.usize(..10) {
            0..3 => wanted.version = VERSIONS[self.random.usize(..VERSIONS.len())],
            3..5 => wanted.greeting = format!("own-{step}"),
            5..7 => wanted.patch = self.random.bool().then(|| format!("patched-{step}")),
            7 => wanted.mode = self.random.bool().then_some("absent"),
            _ => wanted.mode = Some("auto"),
        }
        self.apply(index);
        // Both of these try to get a release removed that must stay.
        self.world.handle("critical").set(json!({"mode": if self.random.usize(..8) == 0 { "absent" } else { "auto" }}));
        self.world.handle("manual").set(json!({"version": VERSIONS[step % VERSIONS.len()]}));
    }

    fn set_plugin(&self, traps: bool) {
        let settings =
            if traps { json!({"before": "trap", "health": {"panic": "chaos"}}) } else { json!({"before": {}}) };
        self.world.plugin("moody", json!({"source": {"configMap": {"namespace": "default", "name": "moody", "key": "plugin"}}, "selector": {}, "settings": settings}));
    }

    fn fault(&mut self) -> &'static str {
        let (pause, choice) = (Duration::from_millis(self.random.u64(100..700)), self.random.usize(..40));
        let running = || self.world.operator().process.children();
        // Up to a second for a Helm to start, so that most faults hit one.
        let helms = (0..50)
            .map(|_| (std::thread::sleep(Duration::from_millis(20)), running()).1)
            .find(|found| !found.is_empty())
            .unwrap_or_default();
        std::thread::sleep(pause / 3);
        self.helms.extend(helms);
        match choice {
            0 => (self.world.restart_api_server(), "API server restarts").1,
            1..11 => (self.world.restart_operator(), "operator kills").1,
            11..30 => {
                match running().first().map(|id| kill_process(Pid::from_raw(id.cast_signed()).unwrap(), Signal::KILL)) {
                    Some(Ok(())) => "Helm kills",
                    _ => (self.world.restart_operator(), "operator kills").1,
                }
            }
            30..35 => {
                self.world.charts.set_outage(Some(Reply::status(500)));
                let _ = std::fs::read_dir(self.world.operator().home.join("shturval/charts"))
                    .map(|files| files.flatten().for_each(|file| drop(std::fs::write(file.path(), "damaged"))));
                std::thread::sleep(pause);
                (self.world.charts.set_outage(None), "repository outages").1
            }
            _ => {
                self.set_plugin(true);
                std::thread::sleep(pause);
                (self.set_plugin(false), "plugin traps").1
            }
        }
    }

    fn check(&self, index: usize) -> Result<(), String> {
        let (wanted, service) = (&self.wanted[index], self.world.handle(&name(index)));
        let object = self.world.api.find("ShturvalServiceConfig", &service.name);
        let is_deleted = object.as_ref().is_none_or(|object| !object["metadata"]["deletionTimestamp"].is_null());
        // What was applied to an object that was still being deleted went away with it.
        if wanted.mode.is_some() && (is_deleted || self.world.api.find("ShturvalServicePatch", &service.name).is_none())
        {
            self.apply(index);
            return Err(format!("{} is applied again", service.name));
        }
        let (status, history, found) = (
            object.clone().unwrap_or_default()["status"].take(),
            service.history(),
            self.world.api.find("ConfigMap", &service.own()),
        );
        let is_right = match (wanted.mode, &found) {
            (Some("auto"), Some(found)) => {
                let is_as_wanted = found["data"]["version"] == wanted.version
                    && found["data"]["greeting"] == *wanted.patch.as_ref().unwrap_or(&wanted.greeting);
                is_as_wanted && status["ready"] == true && history.last().is_some_and(|(_, state)| state == "deployed")
            }
            (Some("auto"), None) => false,
            (mode, found) => found.is_none() && history.is_empty() && object.is_some() == mode.is_some(),
        };
        if is_right { Ok(()) } else { Err(format!("{}: {history:?} {found:?} {status}", service.name)) }
    }
}

fn main() {
    let arguments: Vec<u64> = std::env::args().skip(1).map(|number| number.parse().unwrap()).collect();
    let [seed, faults] = arguments[..] else { panic!("usage: chaos SEED FAULTS") };
    let world = World::start(&["--pending-timeout=2s"]);
    world.upload("moody", &component_bytes("misbehaving"));
    world.service("critical", json!({"iscritical": true, "customvalues": values("critical")})).ready();
    world.installed("manual", json!({})).set(json!({"mode": "manual"})).wait("Ready", "Manual");
    let uids = |world: &World| {
        [("ConfigMap", "critical/critical"), ("ConfigMap", "manual/manual"), ("ClusterRole", SHARED)]
            .map(|(kind, name)| world.api.get(kind, name)["metadata"]["uid"].take())
    };
    let (originals, wanted) =
        (uids(&world), Wanted { version: VERSIONS[0], greeting: "first".into(), patch: None, mode: Some("auto") });
    let mut chaos = Chaos { world, random: Rng::with_seed(seed), wanted: vec![wanted; SERVICES], helms: Vec::new() };
    chaos.set_plugin(false);
    (0..SERVICES).for_each(|index| chaos.apply(index));

    let mut counts = std::collections::BTreeMap::<_, u32>::new();
    for step in 0..faults as usize {
        chaos.change(step);
        *counts.entry(chaos.fault()).or_default() += 1;
    }
    println!("seed {seed}: {counts:?}");

    let world = &chaos.world;
    world.handle("critical").set(json!({"mode": "auto"}));
    // Longer than the longest back-off.
    within(PATIENCE * 4, "every service has converged", || (0..SERVICES).try_for_each(|index| chaos.check(index)));
    world.handle("manual").delete().gone();
    assert_eq!(
        (uids(world), world.handle("critical").ready().revision(), world.handle("manual").revision()),
        (originals, 1, 1)
    );

    until("no Helm is left", || {
        chaos
            .helms
            .iter()
            .all(|id| !std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().starts_with(b"helm"))
    });
    world.operator().process.terminate();
    assert!(eventually("the operator has ended", || world.operator().process.exit_status().ok_or("running")).success());
    let left = |folder| {
        std::fs::read_dir(world.operator().home.join(folder))
            .unwrap()
            .flatten()
            .map(|entry| entry.file_name().into_string().unwrap())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(
        [left(""), left("shturval")].map(Vec::from_iter),
        [["repositories.yaml", "shturval"], ["charts", "compiled"]]
    );
    assert!(!world.operator().process.log().contains("the pass panicked"));
    println!("chaos result: ok. {faults} faults; every service converged, and nothing was lost or left behind");
}
