use crate::*;

#[test]
fn removing_the_last_override_brings_the_defaults_back() {
    let service = World::shared().installed("last-override", json!({"greeting": "hi"}));
    assert_eq!(service.rendered()["greeting"], "hi");
    service.set_values(json!({})).ready_at(2);
    assert_eq!(service.rendered()["greeting"], "hello");
}

#[test]
fn numbers_stay_exact_and_render_as_with_plain_helm() {
    let world = World::shared();
    let raw = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shown}, data: {all: '{{ .Values.big }} {{ .Values.million }} {{ .Values.one }}'}}";
    let values = json!({"big": 9_007_199_254_740_993_u64, "million": 1_000_000, "one": 1.0, "raw": raw});
    let service = world.handle("numbers");
    service.patch("numbers", json!({"customvalues": values}));
    world.installed("numbers", json!({}));
    let applied = &service.status()["appliedCustomValues"];
    assert_eq!(
        (applied["big"].as_u64(), applied["million"].as_u64(), applied["one"].as_f64()),
        (Some(9_007_199_254_740_993), Some(1_000_000), Some(1.0))
    );

    let plain = run(
        &mut service.helm("template", &[&archive(&service, &Chart::app("1.0.0")), "--values=-"]),
        values.to_string(),
    )
    .ok();
    assert_contains(&plain, &format!("'{}'", text(&world.api.get("ConfigMap", "numbers/shown")["data"]["all"])));
    assert_eq!(service.pass().revision(), 1);
}

#[test]
fn strings_that_look_like_something_else_reach_the_template_unchanged() {
    let odd = json!({"a": "on", "b": "no", "c": "0644", "d": "1e3", "y": "key", "e.f.g": "dots", "h": "Штурвал 🚢", "i": "{{ x }}, a=b\n"});
    let service = World::shared().installed("strings", json!({"odd": odd}));
    assert_eq!(service.rendered()["odd"], odd);
    assert_eq!(service.pass().revision(), 1);
}

#[test]
fn null_survives_and_cancels_the_default() {
    let service =
        World::shared().installed("null-value", json!({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}));
    service.patch("null-value", json!({"customvalues": {"resources": {"limits": {"cpu": null}}}}));
    service.ready_at(2);
    assert_eq!(service.status()["appliedCustomValues"]["resources"]["limits"], json!({"cpu": null, "memory": "1Gi"}));
    assert_eq!(service.rendered()["resources"]["limits"], json!({"memory": "1Gi"}));
    assert_eq!(service.pass().revision(), 2);
}

#[test]
fn a_removed_key_leaves_the_status_too() {
    let service = World::shared().installed("removed-key", json!({"a": {"b": 1, "c": 2}}));
    service.set_values(json!({"a": {"b": 1}})).ready_at(2);
    assert_eq!(service.status()["appliedCustomValues"], json!({"a": {"b": 1}}));
}

#[test]
fn values_that_nest_too_deep_stop_only_their_own_service() {
    let world = World::shared();
    let service = world.installed("deep-values", json!({"greeting": "kept"}));
    let deep = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
    service.patch("deep-values", json!({"customvalues": deep}));
    assert_contains(
        &service.wait("Patch", "PatchFailed"),
        "deep-values: spec.customvalues is nested deeper than the limit",
    );
    world.installed("deep-values-neighbour", json!({}));
    world.api.delete("ShturvalServicePatch", "deep-values");
    assert_eq!(service.ready().revision(), 1);
}

#[test]
fn a_password_in_the_values_reaches_no_message() {
    let world = World::shared();
    let values =
        json!({"password": "hunter2-in-values", "raw": "{{ fail (print \"bad password \" .Values.password) }}"});
    let service = world.service("quiet-values", json!({"customvalues": values}));
    assert_contains(&service.wait("Install", "ErrorInstallService"), "bad password ***");
    assert!(!service.event("ErrorInstallService").contains("hunter2"));
    assert!(!world.operator().process.log().contains("hunter2-in-values"));
}

#[test]
fn values_that_do_not_fit_the_status_are_left_out_of_it_and_hold_nothing_up() {
    let world = World::start(&["--settle-time=0"]);
    world.charts.add(&Chart::new("empty", "1.0.0"));
    let filler = |kilobytes: usize| "a b ".repeat(kilobytes * 250);
    let large = world.service("large", json!({"chart": "empty", "customvalues": {"a": filler(800)}}));
    // These values are within the limit, but the rest of the object leaves no room for them.
    let spec = json!({"chart": "empty", "customvalues": {"a": filler(500)}, "extraargs": {"description": filler(700)}});
    let crowded = world.service("crowded", spec);
    for service in [&large, &crowded] {
        assert_contains(&service.ready().wait("Patch", "PatchesApplied"), "left out of appliedCustomValues");
        assert_eq!(service.status()["appliedCustomValues"], json!({}));
    }
    world.restart_operator();
    world.operator().wait_until_verified(2);
    assert_eq!((large.revision(), crowded.revision()), (1, 1));
    large.set_values(json!({"a": 1})).ready_at(2);
    assert_eq!(large.status()["appliedCustomValues"], json!({"a": 1}));
    crowded.delete().gone();
}
