//! One slow thing holds up nothing else.

use crate::*;

/// Breaks the service's Pod and its ConfigMap, and waits until the one is reported and the other repaired.
#[track_caller]
fn is_looked_after(service: &Handle) {
    let api = &service.world.api;
    api.delete("ConfigMap", &service.own());
    until("the object is put back", || api.find("ConfigMap", &service.own()).is_some());
    break_a_pod(service);
    service.wait_for_message("Healthy", "ErrorServiceNotHealthy", "CrashLoopBackOff");
}

fn break_a_pod(service: &Handle) {
    let pod = service.world.api.list("Pod", &service.name, "labelSelector=app").remove(0);
    let patch = json!({"metadata": {"annotations": {"outcome": "broken"}}});
    service.world.api.patch("Pod", &service.at(text(&pod["metadata"]["name"])), patch);
}

/// A repository without digests, in which the archive of version 1.1.0 never comes.
fn stalling_repository(name: &str) -> Server {
    let charts = Repository::of(["1.0.0", "1.1.0", "2.0.0"].map(Chart::app));
    let server = Server::start(move |request| match charts.reply(request) {
        _ if request.path.ends_with("1.1.0.tgz") => Reply::stall(),
        index if request.path.ends_with(".yaml") => {
            Reply::ok(String::from_utf8(index.body).unwrap().replace("digest:", "checksum:"))
        }
        archive => archive,
    });
    World::shared().add_repository(name, json!({"url": server.url}));
    server
}

#[test]
fn a_stalled_download_holds_up_neither_repair_nor_health_and_is_dropped_for_a_newer_spec() {
    let server = stalling_repository("stalled");
    let service = World::shared().service("stalled", json!({"reponame": "stalled", "customvalues": {"replicas": 1}}));
    service.ready().set(json!({"version": "1.1.0"})).wait_for_message("Install", "Upgrading", "fetching chart app");
    is_looked_after(&service);
    service.set(json!({"version": "2.0.0"})).told("Upgraded", "2.0.0");
    assert_eq!((server.count("1.1.0.tgz"), service.events("ErrorUpdateService")), (1, vec![]));
}

#[test]
fn a_stalled_download_without_a_digest_holds_up_no_other() {
    let (world, server) = (World::shared(), stalling_repository("no-digests"));
    let stuck = world.service("no-digest-stuck", json!({"reponame": "no-digests", "version": "1.1.0"}));
    until("the download has begun", || server.count("1.1.0.tgz") == 1);
    world.service("no-digest-free", json!({"reponame": "no-digests"})).ready();
    assert_eq!(stuck.events("ErrorInstallService"), [""; 0]);
    stuck.delete().gone();
}

#[test]
fn a_looping_check_holds_up_no_repair_withdraws_the_verdict_and_ends_with_its_plugin() {
    let world = World::start(&[]);
    let service =
        world.installed("looping", json!({"objects": [config_map("a", json!({})), config_map("b", json!({}))]}));
    let looping = |timeout: &str| {
        let settings = json!({"checks": [{"kind": "ConfigMap", "script": "while true do end"}]});
        world.plugin(
            "looping",
            json!({"source": {"builtin": "lua"}, "settings": settings, "limits": {"timeout": timeout}}),
        );
        world.plugin_is("looping", "Loaded");
    };
    let calls =
        || world.operator().metric("shturval_plugin_calls_total", "plugin=\"looping\",function=\"check-object\"");
    looping("1m");
    service.wait_for_message("Healthy", "ErrorCheckServiceHealth", "no verdict in 20s");
    world.api.delete("ConfigMap", &service.own());
    service.event("DriftRepaired");
    world.api.delete("ShturvalPlugin", "looping");
    service.ready();
    assert_eq!(calls(), 0.0, "no call has had to end");

    looping("1s");
    service.wait_for_message("Healthy", "ErrorCheckServiceHealth", "time limit of 1s");
    let unhealthy = service.status()["unhealthyObjects"].to_string();
    assert_eq!(unhealthy.matches("was not asked").count(), 2, "{unhealthy}");
}

#[test]
fn a_hook_that_hangs_holds_up_neither_repair_nor_health() {
    let world = World::shared();
    let service = world.installed("hanging-hook", json!({"replicas": 1}));
    let server = Server::start(|_| Reply::stall());
    let terms = json!({"limits": {"timeout": "1m"}, "grants": {"http": [server.address]}});
    world.load("hanging-hook", "misbehaving", with(terms, json!({"settings": {"before": {}, "askFirst": server.url}})));
    service.set(json!({"version": "1.1.0"}));
    until("the hook hangs", || !server.requests().is_empty());
    let api = &world.api;
    api.delete("ConfigMap", &service.own());
    service.event("DriftRepaired");
    break_a_pod(&service);
    until("the Pod is reported", || service.status()["unhealthyObjects"].to_string().contains("CrashLoopBackOff"));
    api.delete("ShturvalPlugin", "hanging-hook");
    service.told("Upgraded", "1.1.0");
    assert_eq!(service.events("PluginFailed"), [""; 0]);
}

#[test]
fn a_critical_change_passes_hung_ones_while_others_say_that_they_are_queued() {
    let world = World::start(&["--max-concurrent-reconciles=1", "--settle-time=0"]);
    let [hung, plain, urgent] = ["hung", "plain", "urgent"].map(|name| world.installed(name, json!({"replicas": 1})));
    hung.set(json!({"customvalues": {"hooks": {"pre-upgrade": "slow"}}}));
    hook_pod(&hung, "pre-upgrade");
    plain.set(json!({"version": "1.1.0"})).wait_for_message("Install", "Upgrading", "it is queued");
    urgent.set(json!({"version": "1.1.0", "iscritical": true})).ready_at(2);
    is_looked_after(&plain);
    // Not even its own Helm holds up a service's health.
    break_a_pod(&hung);
    hung.wait_for_message("Healthy", "ErrorServiceNotHealthy", "CrashLoopBackOff");
    assert_eq!(plain.revision(), 1);
    finish_hook(&hung, "pre-upgrade");
    plain.told("Upgraded", "1.1.0");
}

#[test]
fn the_operators_own_change_holds_up_no_other_while_it_waits_for_a_hung_one() {
    let world = World::start(&["--self-update-pause=0", "--settle-time=0"]);
    let [own, hung, plain] = ["shturval-services", "hung", "plain"].map(|name| world.installed(name, json!({})));
    hung.set(json!({"customvalues": {"hooks": {"pre-upgrade": "slow"}}}));
    hook_pod(&hung, "pre-upgrade");
    own.set(json!({"version": "1.1.0"})).wait_for_message("Install", "Upgrading", "it is queued");
    plain.set(json!({"version": "1.1.0"})).ready_at(2);
    assert_eq!(own.revision(), 1);
    finish_hook(&hung, "pre-upgrade");
    own.ready_at(2);
}

#[test]
fn a_large_plugin_compiles_in_a_bounded_process_that_no_small_one_waits_for() {
    let world = World::start(&[]);
    let python = component_bytes("python-replicas");
    let mut foreign = python.clone();
    let import = foreign.windows(18).position(|name| name == b"wasi:random/random").unwrap();
    foreign[import..][..18].copy_from_slice(b"wasi:future/random");
    let serve = |name: &str, bytes: Vec<u8>| {
        let (digest, server) = (sha256(&bytes), Server::start(move |_| Reply::ok(bytes.clone())));
        world.plugin(name, json!({"source": {"url": server.url, "sha256": digest}}));
        server
    };
    let _large = serve("large", python);
    world.plugin_is("large", "Loading");
    let compiler = eventually("it compiles", || world.operator().process.children().pop().ok_or("no process"));

    let _foreign = serve("foreign", foreign);
    assert_contains(&world.plugin_is("foreign", "InvalidComponent"), "wasi:future/random");
    world.api.patch("ShturvalPlugin", "large", json!({"spec": {"order": 1}}));
    world.load("small", "misbehaving", json!({}));
    assert_eq!(world.operator().process.children(), [compiler]);
    assert_contains(&std::fs::read_to_string(format!("/proc/{compiler}/limits")).unwrap(), "2147483648");

    world.api.delete("ShturvalPlugin", "large");
    until("the compiler has ended", || {
        std::fs::read(format!("/proc/{compiler}/cmdline")).unwrap_or_default().is_empty()
    });
    let mut stored = std::process::Command::new("find");
    assert_eq!(run(stored.arg(&world.operator().home).args(["-size", "+4M"]), "").ok(), "", "it has not finished");
}

#[test]
fn a_large_plugin_is_never_compiled_by_the_operator_itself() {
    let world = World::start(&[]);
    // Large, and yet quick to compile: it ends in a nameless custom section of 8 MiB.
    let padded = [component_bytes("misbehaving"), vec![0, 0x80, 0x80, 0x80, 4], vec![0; 8 << 20]].concat();
    world.installed("started", json!({}));
    let modules = world.operator().home.join("shturval/compiled/modules");
    std::fs::remove_dir_all(&modules).and_then(|()| std::fs::write(&modules, "in the way")).unwrap();
    world.plugin("large", json!({"source": world.upload("large", &padded)}));
    assert_contains(&world.plugin_is("large", "CompilerFailed"), "cannot be stored");
    world.load("small", "misbehaving", json!({}));
    std::fs::remove_file(&modules).unwrap();
    world.plugin("large", json!({"source": world.upload("large", &padded), "order": 1}));
    world.plugin_is("large", "Loaded");
}
