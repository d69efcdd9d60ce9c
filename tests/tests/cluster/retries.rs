//! The annotation `retry`.

use crate::*;

#[test]
fn each_new_value_ends_a_back_off_once() {
    let (world, mut random) = (World::shared(), fastrand::Rng::with_seed(2));
    // A release that does not fit its Secret is not tried again for minutes.
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(900_000).collect();
    let server = Repository::of([Chart::app("1.0.0").file("noise", noise)]).serve();
    world.add_repository("retried", json!({"url": server.url}));
    let service = world.service("retried", json!({"reponame": "retried"}));
    let attempts = || {
        world.operator_writes().iter().filter(|it| it.starts_with("create /api/v1/namespaces/retried/secrets")).count()
    };
    service.wait("Install", "ErrorInstallService");
    for (token, expected) in [("first", 2), ("second", 3)] {
        service.annotate("retry", token).annotate("unrelated", token);
        until("it has been tried again", || attempts() >= expected);
        service.wait("Install", "ErrorInstallService");
        assert_eq!(attempts(), expected);
    }
}

#[test]
fn a_new_value_ends_a_helm_run_that_hangs() {
    let service = World::shared().installed("retry-hung", json!({}));
    service.set_values(json!({"hooks": {"pre-upgrade": "slow"}}));
    hook_pod(&service, "pre-upgrade");
    service.set_values(json!({})).annotate("retry", "now").ready_at(3);

    let service = World::shared().installed("retry-hung-uninstall", json!({"hooks": {"pre-delete": "slow"}}));
    hook_pod(service.delete(), "pre-delete");
    service.set(json!({"extraargs": {"no-hooks": "true"}})).annotate("retry", "now").gone();
}
