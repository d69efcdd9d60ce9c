//! A service and the objects of its release, as the cluster has them now.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;
use shturval_api::{Kind, ObjectRef, Service, ServiceStatus, group_of};
use shturval_artifacts::ChartCache;
use shturval_cluster::{Cluster, Connection, Live, Reads};
use shturval_engine::outside::{ChartSource, LiveCluster};
use shturval_engine::{DeployedCharts, values_from};
use shturval_helm::Helm;
use shturval_policy::memory::Memory;
use shturval_policy::release::Release;
use shturval_policy::snapshot::{Snapshot, patches_of};
use shturval_policy::values_from::secrecy;
use shturval_sandbox::{Defaults, Runtime};
use shturval_util::secrets::Secrets;

use crate::cli::inventory::{self, Inventory};
use crate::cli::render;

/// What the verdicts are about.
pub struct LiveService {
    pub cluster: Cluster,
    pub service: Service,
    pub objects: Vec<Object>,
    /// Those of the services, and the others if the user may list them.
    pub namespaces: BTreeSet<String>,
    pub runtime: (Arc<Runtime>, Defaults),
    /// What the output must not show.
    pub secrets: Secrets,
    pub snapshot: Snapshot,
    chart: ChartSource,
    scratch: tempfile::TempDir,
}

impl LiveService {
    pub async fn new(cluster: Cluster, service: &Service, inventory: &Inventory) -> Result<Self> {
        let (release, history) = inventory::release_of(&cluster, service, &inventory.services).await?;
        let deployed = history.current().and(history.deployed.as_ref());
        let deployed = deployed.with_context(|| format!("{} has no release yet; see `status`", service.name()))?;
        let service = release.noted_on(service);
        let listed = cluster.list_metadata(&Kind::of::<Namespace>(false), "", "").await.unwrap_or_default();
        let of_services = inventory.services.values().map(|service| service.location().into());
        let patches = patches_of(service.name(), inventory.patches.values());
        let selecting = inventory.plugins.values().filter(|plugin| plugin.spec.selector.matches(&service));
        let snapshot = Snapshot {
            layers: values_from::read(Some(&Reads::once(&cluster)), &[], &service, &patches).await,
            service: Arc::new(service.clone()),
            patches,
            plugins: selecting.map(|plugin| (plugin.clone(), plugin.is_known_to_change_releases())).collect(),
            release: release.clone(),
            history: history.clone(),
            unreadable: None,
            barred: None,
            has_successor: false,
            is_crd_deleted: false,
            default_rollback: Default::default(),
        };
        let secrets = Secrets::default();
        secrecy::renew(&secrets, &snapshot, Memory::load(&service).values());
        shturval_engine::add_passwords(&secrets, &cluster, &snapshot).await?;
        Ok(Self {
            secrets,
            snapshot,
            objects: Object::all_of(&cluster, deployed, &release.namespace).await?,
            namespaces: listed.into_iter().map(|namespace| namespace.name).chain(of_services).collect(),
            chart: ChartSource::stored(&release, deployed),
            scratch: tempfile::tempdir()?,
            runtime: inventory::runtime().await?,
            cluster,
            service,
        })
    }

    /// The operator's last word, if it has one on the checks.
    pub fn stored(&self) -> Option<&ServiceStatus> {
        self.service.status.as_ref().filter(|status| !status.checks.is_empty())
    }

    /// Drops that word on the checks of some plugins, given their names.
    pub fn forget_checks(&mut self, is_dropped: impl Fn(&str) -> bool) {
        self.service.status.iter_mut().for_each(|status| status.checks.retain(|check| !is_dropped(&check.plugin)));
    }

    /// Masks what the chart has looked up, made up or computed from a secret. Returns a note if it has masked more.
    pub async fn mask_private_words(&self, mut messages: Vec<&mut String>) -> Result<Option<String>> {
        messages.retain(|message| !message.is_empty());
        if messages.is_empty() {
            return Ok(None);
        }
        let scratch = self.scratch.path();
        let cache = ChartCache::open(&scratch.join("deployed"), scratch)?;
        // It reaches the cluster only through a proxy of ours.
        let helm = Helm::find(&scratch.join("helm"), Connection::default(), render::TIMEOUT).await.ok();
        let charts = DeployedCharts::patient(self.cluster.clone(), cache.into(), helm.map(Arc::new));
        Box::pin(shturval_engine::mask_private_words(&charts, &self.snapshot, &self.secrets, messages)).await
    }

    /// What answers a plugin's requests.
    pub fn outside(&self) -> Arc<LiveCluster> {
        let reads = Arc::new(Reads::once(&self.cluster));
        LiveCluster::new(reads, self.chart.clone(), self.scratch.path().into(), self.secrets.clone())
    }
}

/// One object of the release.
pub struct Object {
    pub reference: ObjectRef,
    /// The live object as JSON, or else the declared one.
    pub text: String,
    pub exists: bool,
}

impl Object {
    /// Reads the objects of a revision from the cluster.
    async fn all_of(cluster: &Cluster, release: &Release, namespace: &str) -> Result<Vec<Self>> {
        let named = release.parsed_objects().filter(|object| !ObjectRef::of(object).name.is_empty());
        let distinct = cluster.distinct(named, namespace).await;
        try_join_all(distinct.into_iter().map(|declared| Self::read(cluster, declared, namespace))).await
    }

    async fn read(cluster: &Cluster, declared: Value, namespace: &str) -> Result<Self> {
        let address = cluster.locate(&declared, namespace).await?;
        let reference = address.as_ref().map_or_else(|| ObjectRef::of(&declared), ObjectRef::at);
        let live = match &address {
            Some(address) => cluster.get(address).await.with_context(|| format!("cannot read {address}"))?,
            None => None,
        };
        let exists = live.is_some();
        Ok(Self { reference, text: live.map_or_else(|| declared.to_string(), |it| Live::new(it).json.into()), exists })
    }

    /// Its group and its kind.
    pub fn kind(&self) -> (String, String) {
        (group_of(&self.reference.api_version).into(), self.reference.kind.clone())
    }
}
