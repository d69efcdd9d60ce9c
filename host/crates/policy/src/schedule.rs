//! When a change may go ahead, as far as other services are concerned. A wait never turns it into another change.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use shturval_api::{Blocker, Reason, Service, names};

use crate::action::Change;
use crate::dependencies::Fleet;
use crate::release::Record;

/// How soon to look again when the watches lag. The event that is missing wakes the service sooner.
pub const CATCH_UP: Duration = Duration::from_millis(500);

/// Whether the change may have to wait for another service. If not, nobody needs to look at the others.
pub fn depends_on_peers(change: &Change, service: &Service) -> bool {
    match change {
        Change::Deploy(_) => !service.spec.dependency.is_empty() || !service.spec.dependencyclass.is_empty(),
        Change::Uninstall(_) => true,
        Change::RollBack(_) | Change::Test(..) | Change::Recover(_) | Change::FollowUp(_) => false,
    }
}

/// What has to happen before the chart is fetched and the hooks are asked. The hooks of an uninstall are asked first,
/// because their refusal says more than a wait.
pub fn wait_to_prepare(change: &Change, service: &Service, fleet: &Fleet) -> Option<Blocker> {
    match change {
        Change::Deploy(_) => fleet.install_blocker(service),
        _ => None,
    }
}

/// What has to happen before a change begins. `unreadable` is another service whose release cannot be read.
pub fn wait_to_start(change: &Change, service: &Service, fleet: &Fleet, unreadable: Option<&str>) -> Option<Blocker> {
    let Change::Uninstall(uninstall) = change else { return wait_to_prepare(change, service, fleet) };
    let dependents = fleet.uninstall_blocker(service).filter(|_| uninstall.waits_for_dependents);
    dependents.or(unreadable.map(unreadable_neighbour))
}

/// Why an uninstall cannot run while this other service's release is unreadable. Unlike an upgrade, it cannot put its
/// deletions off.
pub fn unreadable_neighbour(service: &str) -> Blocker {
    let message = format!("the release of service {service} cannot be read, and may share objects with this one");
    Blocker::new(Reason::ErrorCheckSscStatus, message)
}

/// The pause of all other changes around one of the operator's own release, whose `newest` revision this is. It goes
/// by that revision's timestamp, so that it outlives the Pod that made the change.
pub fn self_update_pause(
    newest: &Record,
    pause: Duration,
    pending_timeout: Duration,
    now: Timestamp,
) -> Option<Blocker> {
    let pause = match pause {
        pause if newest.state.is_pending() => pause + pending_timeout,
        Duration::ZERO => return None,
        // The timestamp is rounded down.
        pause => pause + Duration::from_secs(1),
    };
    let age = Duration::try_from(now.duration_since(newest.modified)).unwrap_or_default();
    let message = format!("changes are paused while the operator's own release, {}, changes", names::OWN_SERVICE);
    Some(Blocker::new(Reason::SelfUpdateInProgress, message).retry_in(pause.checked_sub(age)?))
}

#[cfg(test)]
mod tests {
    use shturval_api::Mode;

    use super::*;
    use crate::action::Action;
    use crate::dependencies::Peer;
    use crate::fixtures::{Case, Edit, MINUTE, records};

    #[test]
    fn only_installs_upgrades_and_uninstalls_wait_for_other_services() {
        let mut dependent = Service::new("dependent", Default::default());
        dependent.spec.dependency = vec!["web".into()];
        let peer = |_: &Service| Peer {
            is_ready: true,
            is_sound: true,
            mode: Mode::Auto,
            is_mode_known: true,
            has_release: true,
        };
        let (install, uninstall) = (Some(Reason::WaitingInstallDependency), Some(Reason::WaitingUninstallDependency));
        let cases: [(&str, Edit, _, _); 6] = [
            ("an upgrade", |it| it.other_values(), None, [install, install]),
            ("a recovery", |it| it.history("pending-install").after(9 * MINUTE), None, [None, None]),
            ("after hooks", |it| it.label(names::AFTER_HOOKS_LABEL, "install.key"), None, [None, None]),
            ("an uninstall", |it| it.deleted(), None, [None, uninstall]),
            ("a forced one", |it| it.deleted().annotate(names::DELETION_POLICY, "Delete"), None, [None, None]),
            (
                "beside an unreadable release",
                |it| it.deleted().annotate(names::DELETION_POLICY, "Delete"),
                Some("other"),
                [None, Some(Reason::ErrorCheckSscStatus)],
            ),
        ];
        for (what, edit, unreadable, expected) in cases {
            let case = edit(Case::new("deployed").service(|it| it.spec.dependency = vec!["lacking".into()]));
            let (service, Action::Change(change)) = (&*case.snapshot.service, case.decide().action) else {
                panic!("{what}")
            };
            let fleet = Fleet::new([service, &dependent], &peer);
            let waits =
                [wait_to_prepare(&change, service, &fleet), wait_to_start(&change, service, &fleet, unreadable)];
            assert_eq!(waits.map(|wait| Some(wait?.reason)), expected, "{what}");
            assert!(depends_on_peers(&change, service) || expected == [None, None], "{what}");
        }
    }

    #[test]
    fn changes_pause_while_and_after_the_operator_updates_itself() {
        for (state, pause, age, left) in [
            ("deployed", 60, 30, Some(31)),
            ("deployed", 60, 62, None),
            ("deployed", 0, 0, None),
            ("pending-upgrade", 0, 30, Some(270)),
            ("pending-upgrade", 60, 400, None),
        ] {
            let now = Timestamp::from_second(age).unwrap();
            let found = self_update_pause(&records(state)[0], Duration::from_secs(pause), 5 * MINUTE, now);
            assert_eq!(found.and_then(|it| it.retry), left.map(Duration::from_secs), "{state} {pause} {age}");
        }
    }
}
