//! The annotation `suspend`.

use crate::*;

#[test]
fn a_suspended_service_is_judged_but_neither_changed_repaired_nor_uninstalled() {
    let (world, service) = (World::shared(), World::shared().installed("suspended", json!({})));
    assert_contains(&world.cli(&["suspend", "suspended", "--reason=incident 12"], "").ok(), "suspended: Ready");
    assert_eq!(service.wait("Sync", "DriftIgnored"), "drift is not looked for while the service is suspended");
    assert_contains(&world.cli(&["status", "suspended"], "").ok(), "suspended: incident 12");

    world.api.delete("ConfigMap", &service.own());
    service.wait("Ready", ILL);
    service.pass().wait("Install", "Installed");
    assert_contains(&greet(&service, "new").wait("Install", "Suspended"), "an upgrade (the values differ) waits");
    assert_eq!((service.revision(), world.api.uid("ConfigMap", &service.own())), (1, None));

    assert_contains(&world.cli(&["resume", "suspended"], "").ok(), "suspended: Ready");
    assert_eq!(service.rendered()["greeting"], "new");

    service.annotate("suspend", "").delete().wait("Uninstall", "Suspended");
    assert_eq!(service.history().last(), Some(&(2, "deployed".into())));
    service.annotate("suspend", "false").gone();
}

#[test]
fn suspending_a_rollout_keeps_it_from_going_back() {
    let service = judged(World::shared(), "suspended-rollout", json!({}));
    greet(service.annotate("rollout-timeout", "1h"), "bad").rollout_is("Verifying", 2);
    service.annotate("suspend", "true").annotate("rollout-timeout", "1ms");
    service.pass().wait_for_message("Ready", "RolloutVerifying", "the service is suspended");
    assert_eq!(service.revision(), 2);
    service.annotate("suspend", "false").wait("Install", REJECTED);
}
