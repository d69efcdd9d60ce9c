use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::*;

#[test]
fn services_come_up_and_go_down_in_order() {
    let world = World::shared();
    let top = world.service("order-top", json!({"dependency": ["order-base"], "dependencyclass": ["order-network"]}));
    assert_contains(
        &top.wait("Install", "WaitingInstallDependency"),
        "order-base (no such service), class order-network (no other service has it)",
    );
    let network = world.service("order-network", json!({"serviceclass": "order-network"}));
    let base = world.service("order-base", json!({"customvalues": {"replicas": 1, "image": "broken"}}));
    network.ready();
    base.wait("Healthy", "ErrorServiceNotHealthy");
    assert_eq!(top.pass().revision(), 0);
    base.set_values(json!({"replicas": 1}));
    top.ready();

    for service in [&base, &network] {
        assert_contains(&service.delete().wait("Uninstall", "WaitingUninstallDependency"), "order-top");
    }
    // Dependencies gate changes, but not repairs.
    world.api.delete("ConfigMap", &top.own());
    world.api.wait("ConfigMap", &top.own(), "/data/greeting", "hello");
    top.set(json!({"mode": "absent"}));
    base.gone();
    network.gone();
}

#[test]
fn manual_satisfies_a_dependency_and_absent_does_not() {
    let world = World::shared();
    let base = world.service("modes-base", json!({"mode": "absent"}));
    let top = world.service("modes-top", json!({"dependency": ["modes-base"]}));
    top.wait_for_message("Install", "WaitingInstallDependency", "modes-base (absent)");
    base.set(json!({"mode": "manual"}));
    top.ready();
}

#[test]
fn an_upgrade_waits_for_the_current_generation_of_its_dependency() {
    let world = World::shared();
    let (base, top) =
        (world.installed("fresh-base", json!({})), world.service("fresh-top", json!({"dependency": ["fresh-base"]})));
    top.ready();
    base.set_values(json!({"hooks": {"pre-upgrade": "slow"}}));
    top.set(json!({"version": "1.1.0"})).wait("Install", "WaitingInstallDependency");
    assert_eq!(top.revision(), 1);
    finish_hook(&base, "pre-upgrade");
    top.ready_at(2);
}

#[test]
fn a_cycle_is_named() {
    let world = World::shared();
    let first = world.service("cycle-a", json!({"dependency": ["cycle-b"]}));
    world.service("cycle-b", json!({"dependency": ["cycle-a"]}));
    first.wait_for_message("Install", "WaitingInstallDependency", "cycle-a -> cycle-b -> cycle-a");
}

#[test]
fn a_class_holds_only_its_last_provider_and_delete_does_not_wait() {
    let world = World::shared();
    let providers = ["last-one", "last-two"].map(|name| world.service(name, json!({"serviceclass": "last"})));
    world.service("last-user", json!({"dependencyclass": ["last"]})).ready();
    providers[0].ready().delete().gone();
    providers[1].ready().delete().wait("Uninstall", "WaitingUninstallDependency");
    providers[1].annotate("deletion-policy", "Delete").gone();
    assert_eq!(providers[1].revision(), 0);
}

#[test]
fn providers_that_patches_remove_together_do_not_count_on_each_other() {
    let world = World::start(&[]);
    let providers = ["one", "two"].map(|name| world.service(name, json!({"serviceclass": "network"})));
    world.service("user", json!({"dependencyclass": ["network"]})).ready();
    providers.iter().for_each(|provider| _ = provider.ready());
    world.operator().process.kill();
    providers.iter().for_each(|provider| provider.patch(&provider.name, json!({"mode": "absent"})));
    world.restart_operator();
    for provider in &providers {
        provider.wait("Uninstall", "WaitingUninstallDependency");
        assert_eq!(provider.revision(), 1);
    }
}

#[test]
fn other_releases_pause_around_a_change_to_the_operators_own() {
    let world = World::start(&["--self-update-pause=1h"]);
    let other = world.installed("other", json!({}));
    // Waiting is ignored for its own release, or this would never end.
    let own = world.service(
        "shturval-services",
        json!({"extraargs": {"wait": "true"}, "customvalues": {"replicas": 1, "image": "slow"}}),
    );
    own.wait("Install", "Installed");
    other.set(json!({"version": "1.1.0"})).wait("Install", "SelfUpdateInProgress");
    world.restart_operator();
    other.pass().wait("Install", "SelfUpdateInProgress");
    assert_contains(
        &own.set(json!({"mode": "absent"})).wait("Uninstall", "ServiceIsCritical"),
        "never uninstalls itself",
    );

    let long_ago = json!({"metadata": {"labels": {"modifiedAt": "1000000000"}}});
    world.api.patch("Secret", &own.at("sh.helm.release.v1.shturval-services.v1"), long_ago);
    other.ready_at(2);
    assert_eq!(own.revision(), 1);

    // The new revision inherits that label.
    own.set(json!({"mode": "auto", "version": "1.1.0"})).told("Upgraded", "1.1.0");
    other.set(json!({"version": "2.0.0"})).wait("Install", "SelfUpdateInProgress");
}

#[test]
fn a_dependency_that_goes_while_a_chart_is_fetched_is_waited_for() {
    let (world, is_open) = (World::shared(), Arc::new(AtomicBool::new(false)));
    let (repository, gate) = (Repository::of([Chart::app("1.0.0").file("never-cached", "")]), is_open.clone());
    let server = Server::start(move |request| {
        until("the chart may be sent", || !request.path.ends_with(".tgz") || gate.load(Ordering::SeqCst));
        repository.reply(request)
    });
    world.add_repository("slow-chart", json!({"url": server.url}));
    let base = world.installed("vanishing-base", json!({}));
    let top = world.service("vanishing-top", json!({"reponame": "slow-chart", "dependency": ["vanishing-base"]}));
    until("the download has begun", || server.count(".tgz") > 0);
    base.delete().gone();
    is_open.store(true, Ordering::SeqCst);
    top.wait("Install", "WaitingInstallDependency");
    assert_eq!(top.revision(), 0);
}
