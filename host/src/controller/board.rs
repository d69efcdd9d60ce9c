//! What each service's actor has last concluded, for the others to see. A status would not do: after a restart it is
//! old, and a standard CRD prunes the generation from it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Mutex, RwLock};
use shturval_api::{Mode, Service};
use shturval_engine::{Sources, patches_of};
use shturval_policy::dependencies::{Fleet, Peer};
use shturval_policy::release::ReleaseName;
use tokio::sync::Notify;

use super::Context;

#[derive(Clone, PartialEq)]
pub struct Standing {
    /// What the conclusion was drawn from.
    pub sources: Sources,
    pub is_ready: bool,
    pub mode: Mode,
    /// Or is about to have one, or has objects that are still going.
    pub has_release: bool,
}

#[derive(Default)]
pub struct Board {
    standings: RwLock<HashMap<String, Standing>>,
    waiting: Mutex<HashMap<String, Arc<Notify>>>,
    /// Whether every service that was there at the start has published its claims.
    pub has_all_claims: AtomicBool,
}

impl Board {
    pub fn standing(&self, service: &str) -> Option<Standing> {
        self.standings.read().get(service).cloned()
    }

    /// Returns whether this is news.
    pub fn publish(&self, service: &str, standing: Option<Standing>) -> bool {
        let old = match &standing {
            Some(standing) => self.standings.write().insert(service.into(), standing.clone()),
            None => self.standings.write().remove(service),
        };
        if old != standing {
            self.wake_waiting();
        }
        old != standing
    }

    /// If `check` fails, the service is woken by the next change to any other.
    pub fn wait_unless<T, E>(
        &self,
        service: &str,
        wake: &Arc<Notify>,
        check: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        // First, so that a change during the check is not missed.
        self.waiting.lock().insert(service.into(), wake.clone());
        check().inspect(|_| drop(self.waiting.lock().remove(service)))
    }

    pub fn wake_waiting(&self) {
        self.waiting.lock().drain().for_each(|(_, wake)| wake.notify_one());
    }
}

impl Context {
    pub(super) fn patches_of(&self, service: &str) -> Vec<Arc<shturval_api::Patch>> {
        patches_of(service, &self.patches.matching(|patch| patch.target() == service))
    }

    pub(super) fn with_fleet<T>(&self, body: impl FnOnce(&Fleet) -> T) -> T {
        let peer = |service: &Service| {
            let standing = self.board.standing(service.name());
            let has_release = standing.as_ref().is_some_and(|standing| standing.has_release);
            let current =
                standing.filter(|standing| standing.sources == Sources::of(service, &self.patches_of(service.name())));
            // Until it has been looked at, a service that may be leaving counts as leaving.
            let reported = service
                .status
                .as_ref()
                .and_then(|status| status.applied_mode)
                .filter(|_| service.mode() != Mode::Absent);
            Peer {
                is_ready: current.as_ref().is_some_and(|standing| standing.is_ready),
                is_mode_known: current.is_some(),
                mode: current.map(|standing| standing.mode).or(reported).unwrap_or(service.mode()),
                has_release: has_release || self.releases.exists(&ReleaseName::new(service.location(), service.name())),
            }
        };
        let services = self.services.all();
        body(&Fleet::new(services.iter().map(Arc::as_ref), &peer))
    }
}
