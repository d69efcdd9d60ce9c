//! What must hold, stated from what the user has asked for. Nothing here calls the decisions that it checks.

use kube::ResourceExt;
use shturval_api::condition::READY;
use shturval_api::{Constraint, Mode, Reason, Service, names};
use shturval_policy::marks::{Cause, Marks};
use shturval_policy::release::{Labels, State};
use shturval_util::json::Values;

use crate::cluster::{Cluster, Revision, SERVICES};
use crate::helm;

fn deployed<'a>(cluster: &'a Cluster, name: &str) -> Option<&'a Revision> {
    cluster.releases[name].iter().rfind(|revision| revision.record.state == State::Deployed)
}

fn allows(service: &Service, version: &str) -> bool {
    Constraint::parse(&service.spec.version).unwrap().keeps(version)
}

/// Data goes only with an uninstall that was asked for, and nothing goes that another service's release has.
pub fn may_delete(cluster: &Cluster, name: &str, object: &str) {
    let is_asked_for = cluster.services.get(name).is_some_and(|service| cluster.is_leaving(service));
    assert!(is_asked_for || !helm::holds_data(object), "protected: {name} deletes {object}, which holds data");
    for other in cluster.services.keys().filter(|other| *other != name) {
        let is_installed = cluster.releases[other].last().is_some_and(|it| it.record.state != State::Uninstalled);
        let has_it = deployed(cluster, other).is_some_and(|it| it.release.objects.iter().any(|it| **it == *object));
        assert!(!(is_installed && has_it), "protected: {name} deletes {object}, which {other} has too");
    }
}

/// A manual or suspended service is neither changed nor repaired.
pub fn may_touch(cluster: &Cluster, name: &str) {
    assert!(cluster.services[name].suspension().is_none(), "protected: {name} is suspended");
    assert!(cluster.merged(&cluster.services[name]).mode != Mode::Manual, "protected: {name} is manual");
}

/// All that the user has asked of a service's release, as text.
fn wish(cluster: &Cluster, name: &str) -> String {
    let service = &cluster.services[name];
    let (merged, tokens) = (cluster.merged(service), [names::RETRY, names::FORCE].map(|key| service.annotation(key)));
    format!("{:?}", (merged.mode, merged.values, &service.spec.version, tokens, service.is_deleted()))
}

/// A rejection binds only for as long as the wish stays the same, and the release is there.
pub fn note_wishes(cluster: &mut Cluster, name: &str) {
    if cluster.rejected.get(name) != Some(&wish(cluster, name)) || !cluster.history(name).is_present() {
        cluster.rejected.remove(name);
    }
}

/// Only what works is verified. Only a rollout that is in trouble is rejected, unless the user asks.
pub fn may_mark(cluster: &mut Cluster, name: &str, revision: u32, labels: &Labels) {
    let labels = labels.clone().into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let (marks, history, service) = (Marks::parse(&labels, revision), cluster.history(name), &cluster.services[name]);
    let newest = history.records.last().unwrap();
    if marks.is_verified() && !newest.marks.is_verified() {
        assert!(revision == newest.revision && cluster.is_healthy(name), "{name} verifies what does not work");
    }
    let Some(rejection) = marks.rejection else { return };
    if rejection.cause == Cause::Request {
        assert_eq!(service.rollback_target(), Ok(Some(revision)), "wrong rollback: nobody has asked {name}");
    } else {
        let target = history.records.iter().find(|record| record.revision == revision).unwrap();
        let release = history.newest.as_ref().unwrap();
        let is_rollout = service.annotation(names::ROLLBACK) == Some("auto")
            && release.is_upgrade
            && release.rolled_back_to.is_none()
            && !newest.marks.is_verified();
        let has_failed = newest.state == State::Failed || !cluster.is_healthy(name) || rejection.cause == Cause::Tests;
        let is_current = release.values == cluster.merged(service).values;
        assert!(is_rollout && has_failed && is_current && target.marks.is_verified(), "wrong rollback of {name}");
    }
    cluster.rejected.insert(name.into(), wish(cluster, name));
}

/// A rollback follows from a rejection, and is made once.
pub fn may_take_back(cluster: &Cluster, name: &str, target: u32) {
    let history = cluster.history(name);
    let (newest, (wanted, rejection)) = (history.newest.as_ref().unwrap(), history.rejection().unwrap());
    let is_done = newest.state == State::Deployed && newest.rolled_back_to == Some(target);
    assert!(wanted == target && !(is_done && newest.revision > rejection.revision), "needless: {name} goes back");
}

/// A revision has a cause, loses nothing to a restore, and comes after its dependencies.
pub fn may_deploy(cluster: &Cluster, name: &str, version: &str, values: &Values) {
    let service = &cluster.services[name];
    assert!(!cluster.rejected.contains_key(name), "{name} tries again what was rejected");
    let is_forced =
        service.annotation(names::FORCE).is_some_and(|token| cluster.forced.get(name).is_none_or(|it| it != token));
    assert!(!cluster.is_leaving(service) && allows(service, version), "{name} deploys what was not asked for");
    let newest = cluster.releases[name].last().filter(|newest| newest.record.state == State::Deployed);
    if let Some(Revision { release, is_by_hand, .. }) = newest {
        let is_same = release.values == *values && release.version == version;
        assert!(!is_same || is_forced, "needless: {name} is deployed again as it is");
        let may_stay = allows(service, &release.version) && !is_by_hand;
        assert!(!may_stay || release.version == version, "needless: {name} leaves {} for {version}", release.version);
        // Each patch sets a value of its own name.
        for patch in cluster.in_backup.iter().map(|patch| patch.name_any()) {
            assert!(!release.values.contains_key(&patch), "protected: {name} loses patch {patch} to a restore");
        }
    }
    for dependency in &service.spec.dependency {
        let stays = cluster.services.get(dependency).is_some_and(|it| !cluster.is_leaving(it));
        assert!(stays, "order: {name} is deployed although {dependency} is leaving");
    }
}

/// An uninstall was asked for, and leaves no release without what it depends on.
pub fn may_uninstall(cluster: &Cluster, name: &str) {
    let service = &cluster.services[name];
    assert!(cluster.is_leaving(service), "protected: {name} is uninstalled, and nobody has asked for that");
    let dependents: Vec<_> = dependents(cluster, service).collect();
    assert!(dependents.is_empty(), "order: {name} goes before {dependents:?}");
}

fn dependents<'a>(cluster: &'a Cluster, service: &'a Service) -> impl Iterator<Item = &'a str> {
    let class = &service.spec.serviceclass;
    let is_replaced = cluster.services.values().any(|it| it.spec.serviceclass == *class && !cluster.is_leaving(it));
    let needs_it = move |other: &Service| {
        other.spec.dependency.iter().any(|name| name == service.name())
            || (other.spec.dependencyclass.contains(class) && !is_replaced)
    };
    cluster
        .services
        .values()
        .filter(move |other| needs_it(other) && cluster.history(other.name()).is_present())
        .map(|it| it.name())
}

/// A service that says it is ready is manual, or has a deployed release.
pub fn is_honest(cluster: &Cluster, name: &str) {
    let service = &cluster.services[name];
    if is_ready(service) && cluster.merged(service).mode != Mode::Manual {
        let is_deployed = cluster.releases[name].last().is_some_and(|it| it.record.state == State::Deployed);
        assert!(is_deployed && !cluster.is_leaving(service), "{name} says that it is ready");
        let is_proven = !cluster.releases[name].last().unwrap().record.marks.is_verifying();
        assert!(is_proven && !cluster.rejected.contains_key(name), "{name} is ready in the middle of a rollout");
    }
}

fn is_ready(service: &Service) -> bool {
    service.status.as_ref().is_some_and(|status| status.ready)
}

/// Each service is as it was asked to be, or waits for another that the user has to change first.
pub fn has_converged(cluster: &Cluster) {
    for (name, service) in &cluster.services {
        let merged = cluster.merged(service);
        let reason = service.status.as_ref().and_then(|status| Reason::named(&status.conditions.get(READY)?.reason));
        let has_converged = match reason {
            Some(Reason::Manual) => merged.mode == Mode::Manual && !service.is_deleted(),
            Some(Reason::Absent) => {
                merged.mode == Mode::Absent && !service.is_deleted() && cluster.releases[name].is_empty()
            }
            Some(Reason::Ready) => deployed(cluster, name).is_some_and(|Revision { release, .. }| {
                release.values == merged.values && allows(service, &release.version) && !helm::owes_hooks(cluster, name)
            }),
            Some(Reason::RolloutRejected) => {
                cluster.history(name).rejection().is_some() || !cluster.history(name).is_present()
            }
            // With a verified revision, a bad rollout would have been taken back.
            Some(Reason::RolloutFailed) => cluster.history(name).last_verified().is_none(),
            Some(Reason::ErrorServiceNotHealthy) => !cluster.is_healthy(name),
            Some(Reason::RolloutVerifying) => rests_on_trouble(cluster, service),
            Some(Reason::WaitingInstallDependency) => {
                lacks_a_dependency(cluster, service) || rests_on_trouble(cluster, service)
            }
            Some(Reason::WaitingUninstallDependency) => dependents(cluster, service).next().is_some(),
            _ => false,
        };
        assert!(has_converged, "convergence: {name} ends in {reason:?}");
    }
}

fn lacks_a_dependency(cluster: &Cluster, service: &Service) -> bool {
    let ready = || cluster.services.values().filter(|it| is_ready(it));
    service.spec.dependency.iter().any(|name| !ready().any(|it| it.name() == name))
        || service.spec.dependencyclass.iter().any(|class| !ready().any(|it| it.spec.serviceclass == *class))
}

/// Whether some service before this one is not ready. They are listed in the order of their dependencies.
fn rests_on_trouble(cluster: &Cluster, service: &Service) -> bool {
    let mut before = SERVICES.into_iter().take_while(|name| *name != service.name());
    service.spec.serviceclass.is_empty()
        && before.any(|name| !cluster.services.get(name).is_some_and(|it| is_ready(it)))
}
