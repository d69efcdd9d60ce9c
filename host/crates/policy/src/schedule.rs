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
        Change::Recover(_) | Change::FollowUp(_) => false,
    }
}

/// What has to happen before the chart is fetched and the hooks are asked. The hooks of an uninstall are asked first,
/// because their refusal says more than a wait.
pub fn wait_to_prepare(change: &Change, service: &Service, fleet: &Fleet) -> Option<Blocker> {
    match change {
        Change::Deploy(_) => fleet.install_blocker(service),
        Change::Uninstall(_) | Change::Recover(_) | Change::FollowUp(_) => None,
    }
}

/// What has to happen before Helm runs. `unreadable` is another service whose release cannot be read.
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
