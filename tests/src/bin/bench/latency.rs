use std::time::Duration;

use shturval_tests::*;

use crate::fleet::{Fleet, NAMESPACE};
use crate::{RUNS, percentile, report, timed};

const SAMPLES: usize = 60;

/// Milliseconds from sending the change until `has_followed`, which is polled every 2 ms.
fn sample(change: impl FnOnce(), has_followed: impl Fn() -> bool) -> f64 {
    1000.0
        * timed(|| {
            change();
            let began = std::time::Instant::now();
            while !has_followed() {
                assert!(began.elapsed() < PATIENCE, "the operator has not followed");
                std::thread::sleep(Duration::from_millis(2));
            }
        })
}

fn summary(samples: Vec<f64>) -> String {
    format!("median {:.0} ms, 95th percentile {:.0} ms", percentile(samples.clone(), 50), percentile(samples, 95))
}

pub fn repairs(fleet: &Fleet, situation: &str) {
    let api = &fleet.world.api;
    let repair = |name: &String| {
        let name = format!("{NAMESPACE}/{name}");
        let edit = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "edited"}]);
        let image = || api.get("Deployment", &name)["spec"]["template"]["spec"]["containers"][0]["image"].take();
        sample(|| drop(api.patch("Deployment", &name, edit)), || image() != "edited")
    };
    report(&format!("{situation}, edit to repair"), summary(fleet.names.iter().take(SAMPLES).map(repair).collect()));
}

/// One service gets a Pod, which then fails and recovers. This includes the time of the controllers between the two.
pub fn health(fleet: &Fleet) {
    let (api, service) = (&fleet.world.api, fleet.world.installed("with-pod", json!({"replicas": 1})));
    let pod = service.at(text(&api.list("Pod", "with-pod", "")[0]["metadata"]["name"]));
    let flip = |number: usize| {
        let is_ready = number % 2 == 1;
        let patch = json!({"metadata": {"annotations": {"outcome": if is_ready { "fine" } else { "broken" }}}});
        sample(|| drop(api.patch("Pod", &pod, patch)), || service.status()["ready"] == is_ready)
    };
    report("100 services, a Pod's status to ours", summary((0..SAMPLES).map(flip).collect()));
}

/// What a chain takes beyond the time that its Helm processes run. Settling is off: it is paid once, not per link.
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
