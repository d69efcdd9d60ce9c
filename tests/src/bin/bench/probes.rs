//! What 1,000 probes cost while their verdicts stand.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shturval_tests::*;

use crate::fleet::{Fleet, NAMESPACE};
use crate::{report, timed, usage};

const WINDOW: Duration = Duration::from_secs(60);

/// 100 services have 10 probes each, every 10 seconds. Each has a Secret and an expression, and no two replies are alike.
pub fn probes() {
    let (fleet, authority) = (Fleet::start(100, &[]), Authority::default());
    fleet.converge("1.0.0");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NAMESPACE, "name": "login"}});
    fleet.world.api.apply(&with(secret, json!({"stringData": {"token": "a-token", "ca.crt": authority.pem()}})));
    let status: fn(u64) -> Value = |count| json!({"db": "up", "uptime": count});
    let rows = [
        ("HTTP", "http", None, status),
        ("HTTPS", "http", Some(authority.server_config(false)), status),
        ("queries with a steady value", "prometheus", None, |count| sample(count, 0)),
        ("queries with a new value each time", "prometheus", None, |count| sample(count, count)),
    ];
    for (name, kind, tls, reply) in rows {
        let count = AtomicU64::new(0);
        let server =
            Server::start_with(tls, move |_| Reply::ok(reply(count.fetch_add(1, Ordering::SeqCst)).to_string()));
        let probe = |number| {
            let target = json!({"url": format!("{}/${{name}}/{number}", server.url), "secret": "login"});
            let (target, healthy) = match kind {
                "http" => (target, "response.json.db == 'up'"),
                _ => (with(target, json!({"query": "errors"})), "value < 0.01"),
            };
            json!({"name": format!("p{number}"), "every": "10s", kind: target, "healthy": healthy})
        };
        let settings = json!({"probes": (0..10).map(probe).collect::<Value>()});
        fleet.world.plugin("probes", json!({"source": {"builtin": "probe"}, "selector": {}, "settings": settings}));
        until("every probe has settled", || server.count("") >= 3000);
        fleet.names.iter().for_each(|name| drop(fleet.world.handle(name).ready().check_is("p9", "Healthy")));
        report(&format!("1,000 probes every 10 s, {name}"), cost(&fleet.world, &server));
    }
    report("1,000 probes, resident", format!("{:.0} MiB", usage::at_rest(&fleet.world)));
}

/// An answer of Prometheus with one series.
fn sample(time: u64, billionths: u64) -> Value {
    let series = json!({"metric": {"job": "web"}, "value": [time, format!("{billionths}e-9")]});
    json!({"status": "success", "data": {"resultType": "vector", "result": [series]}})
}

fn cost(world: &World, server: &Server) -> String {
    let counts =
        || (server.count(""), world.operator_writes().len(), usage::cpu_seconds(world.operator().process.id()));
    let (before, seconds) = (counts(), timed(|| std::thread::sleep(WINDOW)));
    let after = counts();
    let (requests, writes, share) = (after.0 - before.0, after.1 - before.1, (after.2 - before.2) / seconds * 100.0);
    format!("{share:.2}% of a core, {writes} writes, {requests} requests in {seconds:.0} s")
}
