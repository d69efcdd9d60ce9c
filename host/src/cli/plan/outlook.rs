//! What becomes of the other services, which tells a wait that ends from one that never does.

use std::collections::{BTreeMap, BTreeSet};

use shturval_api::{Blocker, Mode, Service};
use shturval_engine::{Earlier, Engine};
use shturval_policy::action::Change;
use shturval_policy::dependencies::{Fleet, Peer};
use shturval_policy::schedule;
use shturval_policy::snapshot::patches_of;

use crate::cli::inventory::Inventory;
use crate::cli::{status, validate};

/// All services, once the files have taken effect.
pub struct Outlook<'a> {
    inventory: &'a Inventory,
    /// By the default merge, since loading the plugins of every service would take too long.
    modes: BTreeMap<&'a str, Mode>,
    /// Those that have been planned to be installed or upgraded.
    pub changing: BTreeSet<String>,
    pub earlier: Earlier,
}

impl<'a> Outlook<'a> {
    pub async fn new(engine: &Engine, inventory: &'a Inventory) -> Self {
        let mut modes = BTreeMap::new();
        for service in inventory.services.values() {
            let merged =
                engine.defaults.merge.merge(service, &patches_of(service.name(), inventory.patches.values())).await;
            modes.insert(service.name(), merged.map_or(service.mode(), |merged| merged.mode));
        }
        Self { inventory, modes, changing: BTreeSet::new(), earlier: Earlier::new(&inventory.others) }
    }

    /// The services that keep their releases.
    pub fn staying(&self) -> impl Iterator<Item = &'a Service> {
        self.inventory.services.values().map(AsRef::as_ref).filter(|service| !self.is_leaving(service))
    }

    fn is_leaving(&self, service: &Service) -> bool {
        (service.is_deleted() || self.modes.get(service.name()) == Some(&Mode::Absent)) && !service.spec.iscritical
    }

    /// What the change has to wait for at first.
    pub fn wait(&self, change: &Change, service: &Service) -> Option<Blocker> {
        status::with_fleet(&self.inventory.services, |fleet| schedule::wait_to_start(change, service, fleet, None))
    }

    /// What it would still wait for if every other service did as it is told.
    pub fn endless_wait(&self, change: &Change, service: &Service) -> Option<Blocker> {
        let services = &self.inventory.services;
        let peer = |other: &Service| {
            let (now, mode) = (status::peer(other), self.modes.get(other.name()).copied().unwrap_or_default());
            let is_ready = now.is_ready || mode == Mode::Manual || validate::cycle(other.name(), services).is_none();
            let has_release = now.has_release && !self.is_leaving(other);
            Peer { is_ready, is_sound: is_ready, mode, is_mode_known: true, has_release }
        };
        schedule::wait_to_start(change, service, &Fleet::new(services.values().map(AsRef::as_ref), &peer), None)
    }
}
