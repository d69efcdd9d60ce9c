//! The model of the API server: our objects, Helm's revisions, and the objects that releases have made.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use shturval_api::{Merged, Mode, Patch, Service, names};
use shturval_policy::history::{self, History};
use shturval_policy::release::{Record, Release};
use shturval_policy::snapshot::patches_of;

/// `storage` needs one of the two networks, `database` needs `storage`, and `web` needs both.
pub const SERVICES: [&str; 5] = ["network-a", "network-b", "storage", "database", "web"];

/// One of Helm's Secrets.
#[derive(Clone, PartialEq)]
pub struct Revision {
    pub record: Record,
    pub release: Arc<Release>,
    /// Whether its version or values were chosen by somebody's own Helm.
    pub is_by_hand: bool,
    /// The value of `force` that it was begun with.
    pub force: Option<String>,
}

/// Everything that outlives the operator's process.
pub struct Cluster {
    start: Instant,
    pub uptime: Duration,
    pub last_edit: Instant,
    uids: u32,
    pub services: BTreeMap<String, Arc<Service>>,
    pub patches: BTreeMap<String, Arc<Patch>>,
    /// Patches that a restore has yet to bring back.
    pub in_backup: Vec<Arc<Patch>>,
    pub releases: BTreeMap<String, Vec<Revision>>,
    /// By name, each with the release that wrote it last.
    pub objects: BTreeMap<String, String>,
    /// The chart versions in the repository.
    pub versions: Vec<String>,
    /// The services whose releases cannot be read.
    pub unreadable: BTreeSet<String>,
    /// The services whose hooks plugin is not loaded.
    pub broken_hooks: BTreeSet<String>,
    /// The services that are unhealthy, whatever their values.
    pub outages: BTreeSet<String>,
    /// By service: what the user had asked for when it was rejected, until that changes.
    pub rejected: BTreeMap<String, String>,
    /// By service: the last value of `force` that has made a revision.
    pub forced: BTreeMap<String, String>,
}

impl Cluster {
    pub fn new() -> Self {
        #[expect(clippy::disallowed_methods, reason = "there is no other way to make an Instant")]
        let start = Instant::now();
        let mut cluster = Self {
            start,
            uptime: Duration::ZERO,
            last_edit: start,
            uids: 0,
            services: BTreeMap::new(),
            patches: BTreeMap::new(),
            in_backup: Vec::new(),
            releases: SERVICES.map(|name| (name.into(), Vec::new())).into(),
            objects: BTreeMap::new(),
            versions: vec!["1.0.0".into(), "1.1.0".into(), "2.0.0".into()],
            unreadable: BTreeSet::new(),
            broken_hooks: BTreeSet::new(),
            outages: BTreeSet::new(),
            rejected: BTreeMap::new(),
            forced: BTreeMap::new(),
        };
        SERVICES.into_iter().for_each(|name| cluster.create_service(name));
        cluster
    }

    pub fn instant(&self) -> Instant {
        self.start + self.uptime
    }

    pub fn wall_clock(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.uptime
    }

    /// The metadata of an object that is created now.
    pub fn new_metadata(&mut self, name: &str) -> ObjectMeta {
        self.uids += 1;
        self.last_edit = self.instant();
        ObjectMeta {
            name: Some(name.into()),
            uid: Some(self.uids.to_string()),
            generation: Some(1),
            ..ObjectMeta::default()
        }
    }

    pub fn create_service(&mut self, name: &str) {
        let mut service = Service { metadata: self.new_metadata(name), spec: Default::default(), status: None };
        let spec = &mut service.spec;
        (spec.chart, spec.namespace, spec.version) = (name.into(), name.into(), "^1".into());
        match name {
            "storage" => spec.dependencyclass = vec!["network".into()],
            "database" => spec.dependency = vec!["storage".into()],
            "web" => (spec.dependency, spec.dependencyclass) = (vec!["database".into()], vec!["network".into()]),
            _ => spec.serviceclass = "network".into(),
        }
        if name != "network-b" {
            let rollout = [(names::ROLLBACK, "auto"), (names::ROLLOUT_TIMEOUT, "12s"), (names::ROLLOUT_SOAK, "5s")];
            service.annotations_mut().extend(rollout.map(|(key, value)| (key.into(), value.into())));
        }
        self.services.insert(name.into(), Arc::new(service));
    }

    /// Sets an annotation of a service, if it exists.
    pub fn annotate(&mut self, name: &str, key: &str, value: &str) {
        if let Some(service) = self.services.get_mut(name).map(Arc::make_mut) {
            service.annotations_mut().insert(key.into(), value.into());
        }
    }

    /// Whether the objects of a release work. Those with the value `bad` do not.
    pub fn is_healthy(&self, name: &str) -> bool {
        let is_good = |release: Arc<Release>| release.values.get("bad").is_none_or(|bad| bad != true);
        !self.outages.contains(name) && self.history(name).deployed.is_some_and(is_good)
    }

    /// Changes a service's spec, if it exists.
    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Service)) {
        self.last_edit = self.instant();
        if let Some(service) = self.services.get_mut(name).map(Arc::make_mut) {
            edit(service);
            service.metadata.generation = Some(service.generation() + 1);
        }
    }

    pub fn patches_of(&self, name: &str) -> Vec<Arc<Patch>> {
        patches_of(name, self.patches.values())
    }

    pub fn history(&self, name: &str) -> History {
        let revisions = &self.releases[name];
        let records: Vec<_> = revisions.iter().map(|revision| revision.record.clone()).collect();
        let release = |record: &Record| revisions.iter().find(|it| it.record == *record).map(|it| it.release.clone());
        History {
            secret_values: Default::default(),
            writer: records.last().and_then(|newest| newest.writer.as_ref()).map(|_| history::Writer::Gone),
            newest: records.last().and_then(release),
            deployed: history::last_worked(&records).and_then(release),
            records,
        }
    }

    /// The mode and values that the service has with the patches that are in the cluster.
    pub fn merged(&self, service: &Service) -> Merged {
        let mut merged =
            Merged { mode: service.mode(), values: service.spec.customvalues.clone(), ..Merged::default() };
        for patch in self.patches_of(service.name()) {
            merged.mode = patch.spec.mode.unwrap_or(merged.mode);
            merged.values.extend(patch.spec.customvalues.clone());
            merged.applied.push(patch.name_any());
        }
        merged
    }

    /// Whether the user has asked for the service's release to go.
    pub fn is_leaving(&self, service: &Service) -> bool {
        service.is_deleted() || self.merged(service).mode == Mode::Absent
    }
}
