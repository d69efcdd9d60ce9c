//! What twenty public charts render.

use std::collections::BTreeMap;

use crate::*;

#[test]
fn public_charts_are_in_sync_across_a_restart_and_every_kind_is_repaired() {
    let (world, files) = (World::start(&[]), files("rendered"));
    assert_eq!(files.len(), 20);
    let mut services = Vec::new();
    for file in &files {
        let (name, manifest) = (file.file_stem().unwrap().to_str().unwrap(), std::fs::read(file).unwrap());
        world.charts.add(
            &Chart::new(name, "1.0.0")
                .file("all.txt", manifest)
                .file("templates/all.yaml", "{{ .Files.Get \"all.txt\" }}"),
        );
        services.push(world.service(name, json!({"chart": name})));
    }
    services.iter().for_each(|service| drop(service.wait("Sync", "InSync")));
    let is_ours = |write: &String| {
        write.contains("ops.shturval.tech") || write.contains("/events") || write.contains("dryRun=All")
    };
    let writes = || world.operator_writes().into_iter().filter(|write| !is_ours(write)).collect::<Vec<_>>();
    let before = writes().len();
    world.restart_operator();
    services.iter().for_each(|service| drop(service.pass().wait("Sync", "InSync")));
    assert_eq!((&writes()[before..], world.operator().helm_runs()), (&[][..], 0));

    let mut samples = BTreeMap::new();
    for (service, file) in services.iter().zip(&files) {
        assert_eq!((service.revision(), service.events("DriftRepaired")), (1, vec![]));
        // As the default and not as -n, which would refuse objects that name another namespace.
        world.kubectl(&["config", "set-context", "--current", "--namespace", &service.name], "").ok();
        let live = world.kubectl(&["get", "-o=json", "-f", file.to_str().unwrap()], "").json();
        samples.extend(
            items(&live["items"]).iter().map(|object| (text(&object["kind"]).to_owned(), object["metadata"].clone())),
        );
    }
    assert!(samples.len() >= 12, "{:?}", samples.keys());
    for (kind, metadata) in samples {
        let name = format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"]));
        let own = ["labels", "annotations"].into_iter().find_map(|part| {
            let is_charts = |key: &&String| {
                !key.starts_with("meta.helm.sh") && !key.ends_with("managed-by") && !key.ends_with("revision")
            };
            Some((part, metadata[part].as_object()?.keys().find(is_charts)?))
        });
        let (part, key) = own.unwrap_or_else(|| panic!("{kind} {name} declares nothing to edit"));
        world.api.patch(&kind, &name, json!({"metadata": {part: {key: "edited"}}}));
        world.api.wait(
            &kind,
            &name,
            &format!("/metadata/{part}/{}", key.replace('/', "~1")),
            metadata[part][key].clone(),
        );
    }
}
