//! Random edits to a folder of manifests. Each is planned with `--prune` and applied with kubectl, and then the cluster
//! has to differ by just what the plan said. `SEED` and `ROUNDS` give a longer run.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::*;

const SERVICES: usize = 8;
const SERVICE: &str = "ShturvalServiceConfig";

/// The manifests of one service, by their kinds.
type Files = BTreeMap<&'static str, Value>;
/// The uid and the content of each object, by its kind and name.
type Objects = BTreeMap<String, Value>;

fn random_values(random: &mut Rng) -> Value {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"word": random.u8(..2).to_string()}});
    let objects = [config_map("extra", json!({"n": random.u8(..2).to_string()})), secret, claim("data")];
    let values = [
        ("greeting", json!(random.choice(["hello", "hi"]))),
        ("replicas", json!(0)),
        ("image", json!(random.choice(["app", "app:2"]))),
        ("resources", random.choice([json!({"limits": null}), json!({"limits": {"cpu": "200m"}})]).unwrap()),
        ("objects", objects.into_iter().filter(|_| random.bool()).collect()),
    ];
    values.into_iter().filter(|_| random.u8(..3) > 0).collect()
}

fn edit(name: &str, files: &mut Files, random: &mut Rng) {
    let Some(service) = files.get_mut(SERVICE) else {
        files.insert(SERVICE, World::service_manifest(name, json!({"customvalues": random_values(random)})));
        return;
    };
    let (kind, object) = match random.u8(..16) {
        0 => return files.clear(),
        1 => return service["spec"]["version"] = json!(random.choice(["1.0.0", "1.1.0", "^1", "2.0.0"])),
        2 => return service["spec"]["mode"] = json!(random.choice(["auto", "manual", "absent"])),
        3 => {
            return service["metadata"]["annotations"] = json!({"ops.shturval.tech/force": random.u32(..).to_string()});
        }
        4..=7 => {
            return service["spec"] =
                with(service["spec"].take(), json!({"mode": "auto", "customvalues": random_values(random)}));
        }
        8..=11 => {
            let values = random.choice([
                random_values(&mut random.clone()),
                json!({"-greeting": ""}),
                json!({"-replicas": null}),
            ]);
            let spec = json!({"shturvalServiceConfigName": name, "customvalues": values});
            ("ShturvalServicePatch", resource("ShturvalServicePatch", name, spec))
        }
        12 | 13 => {
            let patch = format!("[{{op: add, path: /metadata/labels, value: {{team: t{}}}}}]", random.u8(..2));
            let settings =
                json!({"patches": [{"patch": patch, "target": {"kind": random.choice(["Deployment", "Secret"])}}]});
            let spec = json!({"source": {"builtin": "patch"}, "selector": {"services": [name]}, "settings": settings});
            ("ShturvalPlugin", resource("ShturvalPlugin", name, spec))
        }
        _ => {
            service["spec"]["valuesFrom"] = json!([{"kind": "ConfigMap", "namespace": "default", "name": name}]);
            let site = config_map(name, json!({"values.yaml": format!("site: {}", random.u8(..3))}));
            return drop(files.insert("ConfigMap", with_metadata(site, "namespace", json!("default"))));
        }
    };
    if files.remove(kind).is_none() || random.bool() {
        files.insert(kind, object);
    }
}

fn objects(service: &Handle) -> Objects {
    let mut found = Objects::new();
    for kind in ["ConfigMap", "Secret", "Deployment", CLAIM] {
        for it in service.world.api.list(kind, &service.name, "labelSelector=app.kubernetes.io/managed-by%3DHelm") {
            let metadata = &it["metadata"];
            let content = json!([metadata["uid"], metadata["labels"], it["data"], it["spec"]]);
            found.extend(
                metadata["deletionTimestamp"]
                    .is_null()
                    .then(|| (format!("{kind} {}", text(&metadata["name"])), content)),
            );
        }
    }
    found
}

/// The action and the changes to objects that have happened.
fn outcome((revision, before): &(u64, Objects), service: &Handle) -> (String, BTreeMap<String, String>) {
    let action = match (*revision, service.revision()) {
        (old, new) if old == new => "none",
        (0, 1) => "install",
        (_, 0) => "uninstall",
        (old, new) if new == old + 1 => "upgrade",
        _ => "several revisions",
    };
    let after = objects(service);
    let change = |key: &String| match (before.get(key), after.get(key)) {
        (old, new) if old == new => None,
        (None, _) => Some((key.clone(), "added".into())),
        (_, None) => Some((key.clone(), "removed".into())),
        _ => Some((key.clone(), "changed".into())),
    };
    (action.into(), before.keys().chain(after.keys()).filter_map(change).collect())
}

/// The same as a plan has it. A kept object stays as it is, and so does one that is taken back with no difference.
fn prediction(plan: &Value) -> (String, BTreeMap<String, String>) {
    let written = items(&plan["objects"])
        .iter()
        .filter(|it| it["change"] != "kept" && !(it["takenOver"] == true && it["diff"] == ""));
    let change = |it: &Value| (format!("{} {}", text(&it["kind"]), text(&it["name"])), text(&it["change"]).into());
    (text(&plan["action"]).replace("refuse", "none"), written.map(change).collect())
}

#[test]
fn the_operator_writes_what_the_plan_predicts() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (mut random, world) = (Rng::with_seed(setting("SEED", 1)), World::start(&["--settle-time=0"]));
    let mut folder: BTreeMap<_, _> = (0..SERVICES).map(|index| (format!("s{index}"), Files::new())).collect();
    let mut actions = BTreeMap::<_, usize>::new();
    for round in 0..setting("ROUNDS", 3) {
        let former = folder.clone();
        for (name, files) in &mut folder {
            while *files == former[name] {
                edit(name, files, &mut random);
            }
        }
        let manifests = documents(&folder.values().flat_map(|files| files.values().cloned()).collect::<Vec<_>>());
        let before: Vec<_> =
            folder.keys().map(|name| world.handle(name)).map(|it| (it.revision(), objects(&it))).collect();
        let plans = world.cli(&["plan", "-f=-", "--prune", "-o=json"], &manifests).json();

        // Together, as far as the operator can tell.
        world.operator().process.kill();
        world.kubectl(&["apply", "-f=-"], &manifests).ok();
        for (name, files) in &former {
            let removed = files.keys().filter(|kind| **kind != "ConfigMap" && !folder[name].contains_key(*kind));
            removed.for_each(|kind| world.api.delete(kind, name));
        }
        world.restart_operator();

        for ((name, files), before) in folder.iter().zip(&before) {
            let service = world.handle(name);
            let plan = items(&plans["services"]).iter().find(|plan| plan["name"] == *name).unwrap();
            if let Some(refusal) = plan["reason"].as_str() {
                service.wait("Ready", refusal);
            } else if files.is_empty() {
                service.gone();
            } else {
                until(&format!("{name} has settled"), || {
                    ["Ready", "Manual", "Absent"]
                        .contains(&text(&condition(&service.pass().object(), "Ready")["reason"]))
                });
            }
            assert_eq!(
                prediction(plan),
                outcome(before, &service),
                "round {round}: {:?} -> {files:?}: {plan}",
                former[name]
            );
            *actions.entry(text(&plan["action"]).to_owned()).or_default() += 1;
        }
    }
    println!("{actions:?}");
    assert!(actions.len() >= 3, "{actions:?}");
}
