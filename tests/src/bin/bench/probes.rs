//! What 1,000 probes cost while their verdicts stand.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shturval_tests::*;

use crate::fleet::{Fleet, NAMESPACE};
use crate::{report, timed, usage};

const WINDOW: Duration = Duration::from_secs(60);

/// 100 services have 10 probes each, every 10 seconds. Each has an expression on the JSON of its reply.
pub fn probes() {
    let (fleet, authority, replies) = (Fleet::start(100, &[]), Authority::default(), AtomicU64::new(0));
    fleet.converge("1.0.0");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NAMESPACE, "name": "login"}});
    fleet.world.api.apply(&with(secret, json!({"stringData": {"token": "a-token", "ca.crt": authority.pem()}})));
    let reply = |uptime: u64| Reply::ok(json!({"db": "up", "uptime": uptime}).to_string());
    let servers = [
        ("HTTP, the same reply", Server::start(move |_| reply(0))),
        ("HTTP, a new reply each time", Server::start(move |_| reply(replies.fetch_add(1, Ordering::SeqCst)))),
        ("HTTPS, the same reply", Server::start_with(Some(authority.server_config(false)), move |_| reply(0))),
    ];
    for (kind, server) in &servers {
        let probe = |number| {
            let request = json!({"url": format!("{}/${{name}}/{number}", server.url), "secret": "login"});
            json!({"name": format!("p{number}"), "every": "10s", "http": request, "healthy": "response.json.db == 'up'",
                "message": "'up for ' + string(response.json.uptime)"})
        };
        let settings = json!({"probes": (0..10).map(probe).collect::<Value>()});
        fleet.world.plugin("probes", json!({"source": {"builtin": "probe"}, "selector": {}, "settings": settings}));
        until("every probe has settled", || server.count("") >= 3000);
        fleet.names.iter().for_each(|name| drop(fleet.world.handle(name).ready().check_is("p9", "Healthy")));
        report(&format!("1,000 probes every 10 s, {kind}"), cost(&fleet.world, server));
    }
    report("1,000 probes, resident", format!("{:.0} MiB", usage::at_rest(&fleet.world)));
}

fn cost(world: &World, server: &Server) -> String {
    let counts =
        || (server.count(""), world.operator_writes().len(), usage::cpu_seconds(world.operator().process.id()));
    let (before, seconds) = (counts(), timed(|| std::thread::sleep(WINDOW)));
    let after = counts();
    let (requests, writes, share) = (after.0 - before.0, after.1 - before.1, (after.2 - before.2) / seconds * 100.0);
    format!("{share:.2}% of a core, {writes} writes, {requests} requests in {seconds:.0} s")
}
