use crate::*;

/// Values that render the ClusterRole `name`.
fn role(name: &str, ownership: Option<&str>, verb: &str) -> Value {
    let annotations = ownership.map_or(json!({}), |ownership| json!({"werf.io/ownership": ownership}));
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]);
    json!({"objects": [{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name, "annotations": annotations}, "rules": rules}]})
}

fn shared(name: &str) -> Value {
    role(name, Some("anyone"), "get")
}

fn uid(world: &World, name: &str) -> Value {
    world.api.get("ClusterRole", name)["metadata"]["uid"].take()
}

#[test]
fn releases_installed_at_once_share_it_and_no_order_of_uninstall_deletes_it() {
    let world = World::shared();
    for (name, order) in [("share-up", [0, 1, 2]), ("share-down", [2, 1, 0])] {
        let services =
            [0, 1, 2].map(|number| world.service(&format!("{name}-{number}"), json!({"customvalues": shared(name)})));
        services.iter().for_each(|service| {
            assert_eq!((service.ready().wait("Sync", "InSync").is_empty(), service.revision()), (false, 1))
        });
        let original = uid(world, name);
        for index in order {
            world.api.patch("ClusterRole", name, json!({"rules": []}));
            world.api.wait("ClusterRole", name, "/rules/0/verbs/0", "get");
            services[index].delete().gone();
            assert_eq!(uid(world, name), original);
        }
    }
}

#[test]
fn an_upgrade_that_drops_it_leaves_it() {
    let service = World::shared().installed("share-drop", shared("share-drop"));
    let original = uid(service.world, "share-drop");
    service.set_values(json!({})).ready_at(2);
    assert_eq!(uid(service.world, "share-drop"), original);
}

#[test]
fn the_annotation_can_be_added_and_removed() {
    let world = World::shared();
    let first = world.installed("share-toggle", role("share-toggle", None, "get"));
    let before = world.api.get("ClusterRole", "share-toggle");
    let second = world.service("share-toggle-2", json!({"customvalues": shared("share-toggle")}));
    assert_contains(&second.wait("Install", "ErrorInstallService"), "release share-toggle owns it");
    assert_eq!(world.api.get("ClusterRole", "share-toggle"), before);

    first.set_values(shared("share-toggle")).ready_at(2);
    second.pass().ready();
    // The other release still has it, whatever this one says now.
    first.set_values(role("share-toggle", Some("release"), "get")).ready_at(3).delete().gone();
    assert_eq!(uid(world, "share-toggle"), before["metadata"]["uid"]);
    second.set_values(role("share-toggle", None, "get")).ready().delete().gone();
    assert!(world.api.find("ClusterRole", "share-toggle").is_none());
}

#[test]
fn another_value_of_the_annotation_is_an_error() {
    let service =
        World::shared().service("share-typo", json!({"customvalues": role("share-typo", Some("anybody"), "get")}));
    assert_contains(
        &service.wait("Install", "ErrorRenderManifests"),
        "ClusterRole share-typo: annotation werf.io/ownership is \"anybody\"",
    );
}

#[test]
fn releases_that_disagree_both_say_so_and_neither_fights() {
    let world = World::shared();
    let (first, second) = (
        world.installed("share-get", shared("share-rival")),
        world.installed("share-list", role("share-rival", Some("anyone"), "list")),
    );
    assert_contains(&first.wait("Sync", "SharedObjectConflict"), "service share-list wants other content");
    assert_contains(&second.wait("Sync", "SharedObjectConflict"), "service share-get wants other content");
    assert_eq!(first.pass().events("DriftRepaired").len() + second.pass().events("DriftRepaired").len(), 0);
    second.delete().gone();
    world.api.wait("ClusterRole", "share-rival", "/rules/0/verbs/0", "get");
}

#[test]
fn adopted_releases_are_covered_across_a_restart() {
    let world = World::start(&["--settle-time=0"]);
    let [leaves, drops] = ["leaves", "drops"].map(|name| {
        let service = world.handle(name);
        install_by_hand(&service, &shared(name), &[]);
        assert_eq!(world.installed(name, shared(name)).revision(), 1);
        service
    });
    let originals = ["leaves", "drops"].map(|name| uid(&world, name));
    world.operator().process.kill();
    leaves.delete();
    drops.set_values(json!({}));
    world.restart_operator();
    leaves.gone();
    drops.ready_at(2);
    assert_eq!(["leaves", "drops"].map(|name| uid(&world, name)), originals);
    assert!(world.api.find("ConfigMap", &leaves.own()).is_none());
}

#[test]
fn while_a_release_has_never_been_read_nothing_that_it_may_have_is_deleted() {
    let world = World::start(&["--settle-time=0"]);
    let unread = world.installed("unread", shared("both"));
    // Or a repair could put the role's marks back.
    unread.annotate("drift", "ignore").wait("Sync", "DriftIgnored");
    let [drops, leaves] =
        [("drops", shared("both")), ("leaves", json!({}))].map(|(name, values)| world.installed(name, values));
    // Now only the other release says that the role is shared.
    let objects = [role("both", None, "get")["objects"][0].take(), config_map("own", json!({}))];
    drops.set_values(json!({"objects": objects})).ready_at(2);
    let (original, secret) = (uid(&world, "both"), unread.at("sh.helm.release.v1.unread.v1"));
    world.operator().process.kill();
    let intact = world.api.get("Secret", &secret)["data"].take();
    world.api.patch("Secret", &secret, json!({"data": {"release": base64("garbage")}}));
    world.restart_operator();

    drops.set_values(json!({})).ready_at(3);
    assert_eq!(uid(&world, "both"), original);
    drops.told("ObjectKept", "ConfigMap drops/own is kept, because the release of service unread cannot be read");
    assert_contains(&leaves.delete().wait("Uninstall", "ErrorCheckSscStatus"), "service unread");

    world.api.patch("Secret", &secret, json!({"data": intact}));
    leaves.gone();
    world.api.wait_until_gone("ConfigMap", "drops/own");
    assert_eq!(uid(&world, "both"), original);
}
