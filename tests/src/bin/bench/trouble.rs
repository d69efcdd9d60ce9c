//! The operator while things go wrong around it, or load it heavily.

use std::time::Duration;

use shturval_tests::*;

use crate::fleet::Fleet;
use crate::{latency, report, timed, usage};

/// Repairs of services whose health check loops, beside a stalled download and five hung changes. The samples are
/// taken at once, while the first calls of all services are still queued.
pub fn trouble() {
    let fleet = Fleet::start(50, &[]);
    let world = &fleet.world;
    fleet.converge("1.0.0");

    (0..5).for_each(|number| {
        drop(world.service(&format!("hung-{number}"), json!({"customvalues": {"hooks": {"pre-install": "slow"}}})))
    });
    until("five changes hang", || world.api.list("Pod", "", "labelSelector=job-name").len() == 5);
    let settings = json!({"checks": [{"group": "apps", "kind": "Deployment", "script": "while true do end"}]});
    let selector = json!({"services": fleet.names});
    world.plugin("looping", json!({"source": {"builtin": "lua"}, "selector": selector, "settings": settings}));
    world.plugin_is("looping", "Loaded");
    world.charts.set_outage(Some(Reply::stall()));
    let downloads = world.chart_server.count(".tgz");
    world.handle(&fleet.names[0]).set(json!({"version": "1.1.0"}));
    until("a download stalls", || world.chart_server.count(".tgz") > downloads);

    latency::repairs(&fleet, "50 looping checks, a stalled download, 5 hung Helms");
    assert!(world.operator().metric("shturval_plugin_call_failures_total", "looping") > 0.0, "no check has looped");
    assert_eq!(world.api.list("Job", "", "").len(), 5);
}

/// What the Python example adds to the resident memory, a minute after it has loaded from a cold cache.
pub fn python() {
    let world = World::start(&[]);
    let service = world.installed("python", json!({"replicas": 1}));
    let (before, bytes) = (usage::at_rest(&world), component_bytes("python-replicas"));
    let (digest, server) = (sha256(&bytes), Server::start(move |_| Reply::ok(bytes.clone())));
    let seconds = timed(|| {
        world.plugin("python", json!({"source": {"url": server.url, "sha256": digest}, "settings": {"minimum": 2}}));
        service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "plugin python");
    });
    std::thread::sleep(Duration::from_secs(60));
    let after = usage::at_rest(&world);
    let figure = format!("{:+.0} MiB, from {before:.0} to {after:.0}; loaded in {seconds:.0} s", after - before);
    report("the Python example, resident a minute after its load", figure);
}
