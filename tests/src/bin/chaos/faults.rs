//! What goes wrong. Each fault runs in a thread of its own, so that they overlap.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use shturval_tests::*;

use crate::calm;
use crate::cast::{Role, SERVICE, Trait};
use crate::permissions::{RESOURCES, VERBS, WATCHING};
use crate::stage::{Stage, Stored};
use crate::user;

/// How long a fault waits for something to hit: a Helm process, or a request.
const AMBUSH: Duration = Duration::from_secs(1);
/// What the operator needs to start, and to reach a restarted API server.
const RESTART: Duration = Duration::from_secs(5);
/// What it needs to notice that a request has gone silent.
const SILENCE: Duration = Duration::from_secs(40);
/// Longer than a service may be ready over a broken object.
const LONG: Duration = Duration::from_secs(45);

/// One kind of fault.
pub struct Fault {
    pub name: &'static str,
    /// How often it is picked, relative to the others.
    pub weight: usize,
    /// Returns false if it found nothing to hit.
    pub strike: fn(&Strike, &mut Rng) -> bool,
}

pub const FAULTS: [Fault; 17] = [
    Fault { name: "operator kills", weight: 9, strike: kill_operator },
    Fault { name: "overlapping operators", weight: 6, strike: overlap_operators },
    Fault { name: "paused operators", weight: 3, strike: pause_operator },
    Fault { name: "Helm kills", weight: 20, strike: kill_helm },
    Fault { name: "API server restarts", weight: 1, strike: restart_api_server },
    Fault { name: "failed requests", weight: 70, strike: fail_request },
    Fault { name: "cut connections", weight: 6, strike: cut_connections },
    Fault { name: "silenced connections", weight: 1, strike: silence_connections },
    Fault { name: "withdrawn permissions", weight: 16, strike: withdraw_permission },
    Fault { name: "unwatched breakages", weight: 1, strike: break_unwatched },
    Fault { name: "repository outages", weight: 5, strike: break_repository },
    Fault { name: "wiped caches", weight: 3, strike: wipe_cache },
    Fault { name: "plugin traps", weight: 3, strike: trap },
    Fault { name: "restores", weight: 12, strike: restore },
    Fault { name: "lost release Secrets", weight: 14, strike: delete_release },
    Fault { name: "breakages", weight: 10, strike: break_service },
    Fault { name: "edits by hand", weight: 10, strike: meddle },
];

/// One fault as it happens.
pub struct Strike<'a> {
    pub stage: &'a Stage,
    /// Lets the run go on to the next fault. Dropping the strike does so too.
    pub landed: std::sync::mpsc::Sender<()>,
    pub name: &'static str,
}

impl Strike<'_> {
    /// Counts the fault.
    fn land(&self, service: &str, details: impl std::fmt::Display) -> bool {
        *self.stage.ledger.faults.lock().entry(self.name).or_default() += 1;
        self.stage.ledger.note(service, format!("fault: {} {details}", self.name));
        let _ = self.landed.send(());
        true
    }

    /// Runs `work` on some service that exists and is not manual, unless another thread is at it.
    fn on_service(&self, random: &mut Rng, work: impl FnOnce(&Role, &mut Stored, &mut Rng)) -> bool {
        let role = self.pick(random);
        let stored = self.stage.folders[role.name].try_lock().filter(|stored| stored.folder.spec.is_some());
        stored.map(|mut stored| work(role, &mut stored, random)).is_some()
    }

    /// A service that is not manual. One that is rejected is picked more often, since it does not stay so for long.
    fn pick(&self, random: &mut Rng) -> &Role {
        let roles: Vec<_> = self.stage.cast.iter().filter(|role| !role.has(Trait::Manual)).collect();
        let is_rejected = |role: &&Role| self.stage.find(SERVICE, role.name).is_some_and(|it| calm::is_rejected(&it));
        let (any, prefers_rejected) = (random.choice(&roles).unwrap(), random.bool());
        roles.iter().copied().filter(|_| prefers_rejected).find(is_rejected).unwrap_or(any)
    }

    /// Waits for a Helm process, and then for some part of its run or of the change that follows it.
    fn ambush_helm(&self, random: &mut Rng) -> Option<u32> {
        let (began, delay) = (std::time::Instant::now(), milliseconds(random, 0..250));
        let running = || {
            let children = self.stage.world.operator().process.children();
            children.into_iter().filter(|id| is_helm(*id)).collect::<Vec<_>>()
        };
        while running().is_empty() && began.elapsed() < AMBUSH {
            std::thread::sleep(Duration::from_millis(30));
        }
        std::thread::sleep(delay);
        let helms = running();
        self.stage.helms.lock().extend(&helms);
        helms.last().copied()
    }
}

pub fn is_helm(process: u32) -> bool {
    std::fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default().starts_with(b"helm")
}

fn milliseconds(random: &mut Rng, range: Range<u64>) -> Duration {
    Duration::from_millis(random.u64(range))
}

fn kill_operator(strike: &Strike, random: &mut Rng) -> bool {
    let Some(_uptime) = strike.stage.uptime.try_lock() else { return false };
    strike.ambush_helm(random);
    strike.stage.world.restart_operator();
    strike.stage.ledger.excuse_for(RESTART);
    strike.land("", "")
}

/// As while a Pod is replaced. The second operator is then stopped, or killed with its Lease left behind.
fn overlap_operators(strike: &Strike, random: &mut Rng) -> bool {
    let Some(_twin) = strike.stage.twin.try_lock() else { return false };
    let (twin, is_killed) = (strike.stage.start_twin(), random.usize(..4) == 0);
    strike.land("", if is_killed { "until a kill" } else { "" });
    strike.stage.pause(milliseconds(random, 2000..10_000));
    if !is_killed {
        stop(twin);
    }
    true
}

fn stop(mut operator: Operator) {
    operator.process.terminate();
    eventually("the second operator has ended", || operator.process.exit_status().ok_or("running"));
}

/// As on a node that freezes. Another operator works meanwhile, and the pause may outlast the first one's Lease.
fn pause_operator(strike: &Strike, random: &mut Rng) -> bool {
    let stage = strike.stage;
    let (Some(_uptime), Some(_twin)) = (stage.uptime.try_lock(), stage.twin.try_lock()) else { return false };
    let time = if random.usize(..3) == 0 { LONG } else { milliseconds(random, 1000..8000) };
    let twin = stage.start_twin();
    strike.ambush_helm(random);
    stage.world.operator().process.set_paused(true);
    stage.ledger.excuse_for(time + RESTART);
    strike.land("", format!("for {time:?}"));
    stage.pause(time);
    stage.world.operator().process.set_paused(false);
    stage.pause(milliseconds(random, 0..3000));
    stop(twin);
    true
}

fn kill_helm(strike: &Strike, random: &mut Rng) -> bool {
    let Some(helm) = strike.ambush_helm(random).and_then(|id| Pid::from_raw(id.cast_signed())) else { return false };
    kill_process(helm, Signal::KILL).is_ok() && strike.land("", "")
}

fn restart_api_server(strike: &Strike, random: &mut Rng) -> bool {
    strike.ambush_helm(random);
    strike.stage.ledger.excuse_for(RESTART * 4);
    strike.stage.world.restart_api_server();
    strike.stage.ledger.excuse_for(RESTART);
    strike.land("", "")
}

fn fail_request(strike: &Strike, random: &mut Rng) -> bool {
    use Failure::*;
    let failure = random.choice([Refused(500), Refused(503), Refused(429), Dropped, TimedOut, ReplyLost]).unwrap();
    let parts = ["", "Helm ", " PATCH ", " PATCH ", " POST ", " DELETE ", "/secrets", "/secrets/", "claims/", "/jobs"];
    let part = random.choice(parts).unwrap();
    let mut spared = 0..random.usize(..if part.is_empty() { 30 } else { 4 });
    let report = strike.stage.proxy.fail_next(failure, move |line| line.contains(part) && spared.next().is_none());
    let in_time = report.recv_timeout(AMBUSH).ok();
    strike.stage.proxy.disarm();
    in_time.or(report.try_recv().ok()).is_some_and(|line| strike.land("", format!("{failure:?} {line}")))
}

fn cut_connections(strike: &Strike, random: &mut Rng) -> bool {
    strike.ambush_helm(random);
    strike.stage.relay.cut();
    strike.land("", "")
}

fn silence_connections(strike: &Strike, random: &mut Rng) -> bool {
    strike.ambush_helm(random);
    strike.stage.ledger.excuse_for(SILENCE);
    strike.stage.relay.silence();
    strike.land("", "")
}

fn withdraw_permission(strike: &Strike, random: &mut Rng) -> bool {
    let (stage, time) = (strike.stage, milliseconds(random, 500..6000));
    let (resource, verbs) = (random.choice(RESOURCES).unwrap(), random.choice(VERBS).unwrap());
    // It can report nothing without writing statuses, nor start without listing the services.
    if [("shturvalserviceconfigs/status", "patch"), ("shturvalserviceconfigs", "list")]
        .iter()
        .any(|(it, verb)| *it == resource && verbs.contains(verb))
    {
        stage.ledger.excuse_for(time + RESTART);
    }
    stage.permissions.without((resource, verbs), || {
        // A watch that is open outlasts its permission.
        if verbs.contains(&"watch") {
            stage.relay.cut();
        }
        strike.land("", format!("{verbs:?} on {resource} for {time:?}"));
        stage.pause(time);
    });
    true
}

/// A Pod fails while the operator may not watch its Deployment.
fn break_unwatched(strike: &Strike, random: &mut Rng) -> bool {
    let stage = strike.stage;
    // A restart reads every object anew, and an upgrade replaces the Pod.
    let Some(_uptime) = stage.uptime.try_lock() else { return false };
    strike.on_service(random, |role, _, _| {
        stage.permissions.without(("deployments", WATCHING), || {
            stage.relay.cut();
            strike.land(role.name, "");
            stage.pause(Duration::from_secs(1));
            break_pods(stage, role, || std::thread::sleep(LONG));
        });
    })
}

fn break_pods(stage: &Stage, role: &Role, meanwhile: impl FnOnce()) {
    let pods = stage.list("Pod", role.name, "app");
    let set = |outcome: Value| {
        for pod in &pods {
            let name = format!("{}/{}", role.name, text(&pod["metadata"]["name"]));
            stage.patch("Pod", &name, json!({"metadata": {"annotations": {"outcome": outcome}}}));
        }
    };
    set("broken".into());
    meanwhile();
    set(Value::Null);
}

/// A service's Pods fail for a while, or the server that its probe asks.
fn break_service(strike: &Strike, random: &mut Rng) -> bool {
    let (stage, role) = (strike.stage, strike.pick(random));
    let time = if random.usize(..6) == 0 { LONG } else { milliseconds(random, 1000..6000) };
    strike.land(role.name, format!("for {time:?}"));
    if role.has(Trait::Probe) && !stage.is_endpoint_down.swap(true, Ordering::SeqCst) {
        stage.endpoint.set(Reply::status(500));
        stage.pause(time);
        stage.endpoint.set(Reply::ok(""));
        stage.is_endpoint_down.store(false, Ordering::SeqCst);
    } else {
        break_pods(stage, role, || stage.pause(time));
    }
    true
}

fn meddle(strike: &Strike, random: &mut Rng) -> bool {
    let (stage, role) = (strike.stage, strike.pick(random));
    match random.usize(..3) {
        0 => stage.delete("Deployment", &role.own()),
        1 => stage.delete("ConfigMap", &role.own()),
        _ => {
            let edit = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "broken"}]);
            stage.patch("Deployment", &role.own(), edit);
        }
    }
    strike.land(role.name, "")
}

/// The archives in the cache are damaged too, so that the operator needs the repository.
fn break_repository(strike: &Strike, random: &mut Rng) -> bool {
    let world = &strike.stage.world;
    world.charts.set_outage(Some(Reply::status(500)));
    let cached = std::fs::read_dir(world.operator().home.join("shturval/charts"));
    cached.into_iter().flatten().flatten().for_each(|file| drop(std::fs::write(file.path(), "damaged")));
    strike.land("", "");
    strike.stage.pause(milliseconds(random, 200..3000));
    world.charts.set_outage(None);
    true
}

fn wipe_cache(strike: &Strike, random: &mut Rng) -> bool {
    strike.ambush_helm(random);
    // It fails if the operator writes a file just then, which leaves a part of the cache.
    let _ = std::fs::remove_dir_all(strike.stage.world.operator().home.join("shturval"));
    strike.land("", "")
}

fn trap(strike: &Strike, random: &mut Rng) -> bool {
    let stage = strike.stage;
    if stage.has_extensions {
        stage.set_trapping(true);
        strike.land("", "");
        stage.pause(milliseconds(random, 200..3000));
        stage.set_trapping(false);
    }
    stage.has_extensions
}

fn restore(strike: &Strike, random: &mut Rng) -> bool {
    strike.on_service(random, |role, stored, random| {
        strike.land(role.name, "");
        user::restore(strike.stage, role, stored, random);
    })
}

fn delete_release(strike: &Strike, random: &mut Rng) -> bool {
    let mut is_hit = false;
    strike.on_service(random, |role, stored, _| {
        // Without its Secrets, an uninstall that comes next could not know the release's objects.
        if role.has(Trait::Leaves) {
            return;
        }
        // A rejection that is not in the status yet goes with them.
        if !strike.stage.find(SERVICE, role.name).is_some_and(|service| calm::is_rejected(&service)) {
            user::allow_another_try(strike.stage, role, stored);
        }
        for secret in strike.stage.list("Secret", role.name, "owner%3Dhelm") {
            strike.stage.delete("Secret", &format!("{}/{}", role.name, text(&secret["metadata"]["name"])));
        }
        is_hit = strike.land(role.name, "");
    });
    is_hit
}
