use std::time::Duration;

use shturval_tests::*;

use crate::fleet::{Fleet, NAMESPACE};
use crate::{RUNS, percentile, report, timed};

const SAMPLES: usize = 60;

/// The states that objects of one kind go through. Polling for them would take the API server's time from the operator.
fn states(fleet: &Fleet, kind: &str) -> impl Iterator<Item = Value> {
    fleet.world.api.watch(kind).map(|mut event| event["object"].take())
}

/// Reads on until the object with this name is as wanted.
fn await_state(states: &mut impl Iterator<Item = Value>, name: &str, is_wanted: impl Fn(&Value) -> bool) {
    states.find(|object| object["metadata"]["name"] == name && is_wanted(object)).expect("the watch has ended");
}

fn summary(seconds: Vec<f64>) -> String {
    let [median, high] = [50, 95].map(|percent| percentile(seconds.clone(), percent) * 1000.0);
    format!("median {median:.0} ms, 95th percentile {high:.0} ms")
}

/// Each edit is sent as soon as the one before is repaired.
pub fn repairs(fleet: &Fleet, situation: &str) {
    let mut deployments = states(fleet, "Deployment");
    // A watch begins with what exists.
    deployments.nth(fleet.names.len() - 1);
    let is_edited = |object: &Value| object["spec"]["template"]["spec"]["containers"][0]["image"] == "edited";
    let repair = |name: &String| {
        let edit = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "edited"}]);
        timed(|| {
            fleet.world.api.patch("Deployment", &format!("{NAMESPACE}/{name}"), edit);
            await_state(&mut deployments, name, is_edited);
            await_state(&mut deployments, name, |object| !is_edited(object));
        })
    };
    report(&format!("{situation}, edit to repair"), summary(fleet.names.iter().take(SAMPLES).map(repair).collect()));
}

/// One service gets a Pod, which then fails and recovers. This includes the time of the controllers between the two.
pub fn health(fleet: &Fleet) {
    let (api, service) = (&fleet.world.api, fleet.world.installed("with-pod", json!({"replicas": 1})));
    let pod = service.at(text(&api.list("Pod", "with-pod", "")[0]["metadata"]["name"]));
    let mut services = states(fleet, "ShturvalServiceConfig");
    let mut await_ready =
        |is_ready: bool| await_state(&mut services, "with-pod", |it| it["status"]["ready"] == is_ready);
    await_ready(true);
    let flip = |number: usize| {
        let is_ready = number % 2 == 1;
        let patch = json!({"metadata": {"annotations": {"outcome": if is_ready { "fine" } else { "broken" }}}});
        timed(|| {
            api.patch("Pod", &pod, patch);
            await_ready(is_ready);
        })
    };
    report("100 services, a Pod's status to ours", summary((0..SAMPLES).map(flip).collect()));
}

/// What a chain takes beyond the time of its changes. Settling is off: it is paid once, not per link.
pub fn chain() {
    let run = |_| {
        let fleet = Fleet::start(21, &["--settle-time=0"]);
        let dependency = |number: usize| json!({"dependency": fleet.names[number.saturating_sub(1)..number]});
        let total = timed(|| fleet.converge_with("1.0.0", dependency));
        (total - fleet.world.operator().metric("shturval_helm_operation_seconds_sum", "")) * 1000.0 / 20.0
    };
    report(
        "a chain of 20 dependencies, added per link",
        format!("{:.0} ms", percentile((0..*RUNS).map(run).collect(), 50)),
    );
}

/// From the operator's own histogram. One call after another is the cost of a call; a call after a pause also pays for
/// cold caches.
pub fn call() {
    let fleet = Fleet::start(1, &[]);
    fleet.converge("1.0.0");
    let (world, name) = (&fleet.world, format!("{NAMESPACE}/web-0"));
    let mean = |situation: &str, cause_calls: &dyn Fn(usize)| {
        let total = |part| world.operator().metric(&format!("shturval_plugin_call_seconds_{part}"), "default-health");
        let run = |run| {
            let before = (total("sum"), total("count"));
            cause_calls(run);
            (total("sum") - before.0) / (total("count") - before.1) * 1e6
        };
        let figure = format!("{:.0} µs", percentile((0..*RUNS).map(run).collect(), 50));
        report(&format!("default-health on a Deployment, {situation}"), figure);
    };
    mean("one call every 10 ms", &|_| {
        for tick in 0..300 {
            world.api.patch("Deployment", &name, json!({"metadata": {"labels": {"tick": tick.to_string()}}}));
            std::thread::sleep(Duration::from_millis(10));
        }
    });

    let spec = world.api.get("Deployment", &name)["spec"].take();
    let copy = |number| json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": format!("copy-{number}")}, "spec": spec});
    let service = world.installed("copies", json!({"objects": (0..100).map(copy).collect::<Value>()}));
    crate::usage::at_rest(world);
    // A new generation has every object judged again.
    mean("back to back", &|_| (0..10).for_each(|_| _ = service.pass()));
}
