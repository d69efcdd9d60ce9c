//! What `status` knows of a service, which is also its JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use shturval_api::condition::READY;
use shturval_api::{KeptObject, Mode, Reason, RolloutStatus, Service, UnhealthyObject};
use shturval_policy::dependencies::{Fleet, Peer, serves};

use crate::cli::output::Colour;

/// A longer chain of blockers is cut off.
const MAX_BLOCKERS: usize = 96;

/// What is shown of one service.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub name: String,
    mode: Mode,
    pub ready: bool,
    pub reason: String,
    pub message: String,
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub available_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
    /// The text of the annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended: Option<String>,
    /// By name, and the providers of its classes.
    pub depends_on: Vec<String>,
    pub unhealthy_objects: Vec<UnhealthyObject>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_objects: Vec<KeptObject>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blocked_by: Vec<State>,
}

/// What a service's status says to the others.
pub fn peer(service: &Service) -> Peer {
    let status = service.status.as_ref();
    let is_ready = service.current_status().is_some_and(serves);
    let has_release = status.is_some_and(|it| !it.current_version.is_empty() || it.revision.is_some());
    let mode = service.reported_mode();
    Peer { is_ready, is_sound: is_ready, mode, is_mode_known: true, has_release }
}

/// Runs `body` on the services as their statuses have them.
pub fn with_fleet<T>(services: &BTreeMap<String, Arc<Service>>, body: impl FnOnce(&Fleet) -> T) -> T {
    body(&Fleet::new(services.values().map(Arc::as_ref), &peer))
}

impl State {
    pub fn new(service: &Service, fleet: &Fleet) -> Self {
        let (status, peer) = (service.status.clone().unwrap_or_default(), peer(service));
        let is_seen = service.current_status().is_some();
        let (reason, message) = match status.conditions.get(READY).or(status.conditions.0.iter().find(|it| !it.holds()))
        {
            _ if !is_seen => ("Pending".into(), "the operator has not seen the current spec yet".into()),
            Some(condition) => (condition.reason.clone(), condition.message.clone()),
            None => (if status.ready { "Ready" } else { "NotReady" }.into(), String::new()),
        };
        let providers = service
            .spec
            .dependencyclass
            .iter()
            .flat_map(|class| fleet.providers(class, service))
            .map(|it| it.name().to_owned());
        Self {
            name: service.name().into(),
            mode: peer.mode,
            ready: peer.is_ready,
            version: status.current_version,
            available_version: status.available_version,
            rollout: status.rollout,
            suspended: service.suspension().map(String::from),
            depends_on: service
                .spec
                .dependency
                .iter()
                .cloned()
                .chain(providers)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            unhealthy_objects: status.unhealthy_objects,
            kept_objects: service.kept_objects(),
            blocked_by: Vec::new(),
            reason,
            message,
        }
    }

    /// Each service appears once, which also ends a cycle.
    pub fn with_blockers<'a>(
        service: &'a Service,
        fleet: &Fleet<'a>,
        seen: &mut BTreeSet<&'a str>,
        depth: usize,
    ) -> Self {
        let mut state = Self::new(service, fleet);
        seen.insert(service.name());
        let blockers = match Reason::named(&state.reason) {
            Some(Reason::WaitingInstallDependency) => {
                fleet.unready(service).into_iter().chain(fleet.distant_hold(service)).collect()
            }
            Some(Reason::WaitingUninstallDependency) => fleet.dependents(service),
            _ => Vec::new(),
        };
        for blocker in blockers {
            if !seen.contains(blocker.name()) && depth < MAX_BLOCKERS {
                state.blocked_by.push(Self::with_blockers(blocker, fleet, seen, depth + 1));
            }
        }
        state
    }

    pub fn is_as_wanted(&self) -> bool {
        self.ready || self.reason == Reason::Absent.to_string()
    }

    pub fn colour(&self) -> Colour {
        match Reason::named(&self.reason) {
            Some(Reason::Absent | Reason::Manual) => Colour::Dim,
            _ if self.ready => Colour::Green,
            Some(reason) if !reason.is_progress() => Colour::Red,
            _ => Colour::Yellow,
        }
    }
}
