//! What a Secret holds reaches Helm and the hooks, and nothing that people read.

use crate::*;

const PASSWORDS: [&str; 4] = ["Zq7-first<pass\"word", "Zq7-fails in helm", "bad Zq7-degrades", "Zq7-planned"];

/// Fails if the text has the mark that all passwords share, or one of them in base64.
#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let marks = PASSWORDS.map(base64).into_iter().chain(["Zq7".into()]);
    let leaks: Vec<_> = marks.flat_map(|mark| text.lines().filter(move |line| line.contains(&mark))).collect();
    assert!(leaks.is_empty(), "{what}: {leaks:#?}");
}

#[test]
fn a_planted_password_shows_in_no_status_event_log_notification_or_output() {
    let (world, server) = (World::start(&["--settle-time=0", "--zap-log-level=debug"]), Endpoint::start(Reply::ok("")));
    let selector = json!({"services": ["planted"]});
    world.plugin(
        "told",
        json!({"source": {"builtin": "notify"}, "selector": selector, "settings": {"url": server.url}}),
    );
    // The check and the hook both quote the password.
    let verdicts = json!({"failed": "data.values.contains('bad')", "current": "true", "message": "data.values"});
    world.plugin("planted", cel(json!([with(json!({"apiVersion": "v1", "kind": "ConfigMap"}), verdicts)])));
    world.load("talks", "misbehaving", json!({"selector": selector, "settings": {"before": "quote"}}));
    world.plugin_is("told", "Loaded");
    let service = with_password(&world, "planted", PASSWORDS[0]);
    let mut shown = Vec::new();
    let mut look = || {
        shown.push(json!([service.object(), world.api.list("ShturvalPlugin", "", "")]).to_string());
        for command in ["status", "health", "explain", "history"] {
            for format in ["-o=text", "-o=json"] {
                shown.push(format!("{:?}", world.cli(&[command, "planted", format], "")));
            }
        }
        shown.push(format!("{:?}", world.cli(&["wait", "planted", "--timeout=1s"], "")));
    };

    // The API server refuses the password as a label, and quotes it.
    let raw = "{{ if contains \"fails\" .Values.word }}{apiVersion: v1, kind: Secret, \
               metadata: {name: a, labels: {a: {{ quote .Values.word }}, b: {{ b64enc .Values.word }} }}}{{ end }}";
    service.set_values(json!({"raw": raw})).ready_at(2).verify_upgrades("3s", "1s");
    look();
    service.secret("db", json!({"password": PASSWORDS[1]}));
    service.wait_for_message("Install", "ErrorUpdateService", "Invalid value: \"***\"");
    look();
    service.secret("db", json!({"password": PASSWORDS[2]}));
    service.wait_for_message("Install", REJECTED, "\"word\":\"***\"");
    // A restart drops the notifications that still wait.
    let is_told = |body: &str| body.contains(REJECTED) && body.contains("not healthy in time");
    until("the rejection is told", || server.requests().iter().any(|request| is_told(request.text())));
    // The release has a password now that no Secret has, and that a new process has never read.
    let first_log = world.operator().process.log();
    world.restart_operator();
    world.api.delete("Secret", &service.at("db"));
    service.pass();
    look();

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": PASSWORDS[3]}});
    let inline = World::service_manifest("planted", json!({}));
    for (file, format) in [(&secret, "-o=text"), (&secret, "-o=json"), (&inline, "-o=text"), (&inline, "-o=json")] {
        let plan = world.cli(&["plan", "-f=-", format], &file.to_string());
        assert!(plan.stdout.contains("upgrade") && plan.stdout.contains("***"), "{plan:?}");
        shown.push(format!("{plan:?}"));
    }
    for command in ["suspend", "resume", "rollback", "retry"] {
        shown.push(format!("{:?}", world.cli(&[command, "planted", "--timeout=2s"], "")));
    }

    let told: Vec<_> = server.requests().into_iter().map(|request| request.text().to_owned()).collect();
    assert!(told.iter().any(|body| body.contains(REJECTED)) && first_log.contains("the values are"), "{told:?}");
    assert_clean("statuses and commands", &shown.join("\n"));
    assert_clean("notifications", &told.join("\n"));
    assert_clean("Events", &documents(&world.api.list("Event", "default", "")));
    assert_clean("the log", &(first_log + &world.operator().process.log()));
    assert_clean("metrics", &world.operator().metrics());
}

#[test]
fn a_plan_hides_what_a_hook_has_read_from_a_secret_now_or_earlier() {
    let world = World::shared();
    world.namespace("hook-reads");
    world.handle("hook-reads").secret("db", json!({"password": PASSWORDS[0]}));
    world.load(
        "hook-reads",
        "misbehaving",
        json!({"settings": {"copy": "db"}, "grants": {"read": [{"kind": "Secret"}]}}),
    );
    let service = world.installed("hook-reads", json!({}));
    assert_eq!(service.rendered()["greeting"], base64(PASSWORDS[0]));
    service.annotate("suspend", "true").pass().secret("db", json!({"password": PASSWORDS[3]}));
    let manifest = with_metadata(
        World::service_manifest("hook-reads", json!({})),
        "annotations",
        json!({"ops.shturval.tech/suspend": "false"}),
    );
    let plan = world.cli(&["plan", "-f=-"], &manifest.to_string()).ok();
    assert_contains(&plan, "+ greeting: \"***\"");
    assert_clean("the plan", &plan);
}

#[test]
fn a_command_hides_the_password_of_an_earlier_revision_that_an_object_still_quotes() {
    let world = World::shared();
    let check =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "current": "true", "message": "data.?said.orValue('')"});
    world.plugin("still-quoted", cel(json!([check])));
    let service = with_password(world, "still-quoted", PASSWORDS[0]);
    service.secret("db", json!({"password": PASSWORDS[3]}));
    world.api.patch(
        "ConfigMap",
        &service.ready_at(2).own(),
        json!({"data": {"said": format!("not {}", PASSWORDS[0])}}),
    );
    assert_contains(&world.cli(&["health", "still-quoted"], "").ok(), "not ***");
}
