//! Our objects as a command sees them, and their plugins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::{Resource, ResourceExt};
use serde_json::Value;
use shturval_api::{Blocker, Patch, Repo, Service, ShturvalPlugin};
use shturval_cluster::{Cluster, Reads, found};
use shturval_engine::plugin_source::{self, Loaded, Places};
use shturval_policy::history::History;
use shturval_policy::release::ReleaseName;
use shturval_sandbox::{Candidate, Defaults, Load, Plugin, Precedents, Runtime, Selection};
use shturval_util::text::did_you_mean;

use super::input::Item;

pub type ByName<K> = BTreeMap<String, Arc<K>>;

#[derive(Clone, Default)]
pub struct Inventory {
    pub services: ByName<Service>,
    pub patches: ByName<Patch>,
    pub repos: ByName<Repo>,
    pub plugins: ByName<ShturvalPlugin>,
    /// The files' other objects, among which a plugin's ConfigMap or the objects of `valuesFrom` may be.
    pub others: Vec<Value>,
}

fn by_name<K: Resource>(objects: Vec<Arc<K>>) -> ByName<K> {
    objects.into_iter().map(|object| (object.name_any(), object)).collect()
}

pub async fn services(cluster: &Cluster) -> Result<ByName<Service>> {
    let services = found(cluster.all().await).context("cannot list the services")?;
    services.map(by_name).context("the cluster has no ShturvalServiceConfig CRD")
}

pub fn named<'a>(services: &'a ByName<Service>, name: &str) -> Result<&'a Arc<Service>> {
    services.get(name).with_context(|| {
        format!("there is no service {name}{}", did_you_mean(name, services.keys().map(String::as_str)))
    })
}

/// The release of one of these services. Fails if it cannot be read, or is another service's.
pub async fn release_of(
    cluster: &Cluster,
    service: &Service,
    services: &ByName<Service>,
) -> Result<(ReleaseName, History)> {
    let located = shturval_engine::locate(cluster, service, services.values()).await;
    located.context("cannot read the release")?.map_err(|refusal| anyhow::anyhow!(refusal.message))
}

impl Inventory {
    pub async fn of(cluster: &Cluster) -> Result<Self> {
        Ok(Self {
            services: services(cluster).await?,
            patches: by_name(cluster.all().await.context("cannot list the patches")?),
            repos: by_name(cluster.all().await.context("cannot list the repositories")?),
            plugins: by_name(found(cluster.all().await).context("cannot list the plugins")?.unwrap_or_default()),
            others: Vec::new(),
        })
    }

    /// What its plugins are granted.
    pub fn precedents(&self) -> Precedents {
        Precedents(self.plugins.values().map(|it| (it.spec.selector.clone(), it.spec.grants.clone().into())).collect())
    }
}

/// The plugin runtime of a command, with the user's own cache of compiled code.
pub fn bare_runtime() -> Result<Arc<Runtime>> {
    let home = || std::env::var_os("HOME").map(|home| PathBuf::from(home).join(".cache"));
    let cache =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home).filter(|folder| folder.is_absolute());
    Runtime::new(cache.map(|folder| folder.join("shturval-operator/compiled")).as_deref())
}

/// The same with the plugins that every service gets.
pub async fn runtime() -> Result<(Arc<Runtime>, Defaults)> {
    let runtime = bare_runtime()?;
    Ok((runtime.clone(), Defaults::load(&runtime).await?))
}

/// Loads the plugins among these items, and says why each that fails does. With no cluster, only built-ins are tried.
/// `read` gives the plugin that an item stands for.
pub async fn plugin_faults<'a>(
    items: &'a [Item],
    read: impl Fn(&Item) -> Option<ShturvalPlugin>,
    places: Places<'_>,
) -> Result<Vec<(&'a Item, Blocker)>> {
    let plugins = items.iter().filter(|item| item.kind() == "ShturvalPlugin");
    let plugins = plugins.filter_map(|item| Some((item, read(item)?)));
    let plugins: Vec<_> =
        plugins.filter(|(_, it)| it.spec.source.builtin.is_some() || places.cluster.is_some()).collect();
    if plugins.is_empty() {
        return Ok(Vec::new());
    }
    // The components are kept, so that each is compiled once.
    let (runtime, mut components, mut faults) = (bare_runtime()?, Vec::new(), Vec::new());
    for (item, plugin) in plugins {
        let load = async {
            let (component, _) = plugin_source::component(&runtime, &plugin, places).await?;
            components.push(component.clone());
            Plugin::load(item.name(), &plugin.spec, component).await
        };
        faults.extend(load.await.err().map(|fault| (item, fault)));
    }
    Ok(faults)
}

/// Loads each plugin once, when a service first needs it.
pub struct Loader<'a> {
    pub inventory: &'a Inventory,
    cluster: Option<&'a Cluster>,
    runtime: Arc<Runtime>,
    pub defaults: Defaults,
    candidates: Vec<Candidate>,
    /// The names of the plugins that are confined, and what they may reach.
    confined: (BTreeSet<String>, Arc<Precedents>),
}

impl<'a> Loader<'a> {
    /// For the plugins that can change a release.
    pub async fn new(inventory: &'a Inventory, cluster: Option<&'a Cluster>) -> Result<Self> {
        Ok(Self::of_those(Candidate::may_change_releases, inventory, cluster, runtime().await?))
    }

    /// For the plugins that pass `is_wanted`.
    pub fn of_those(
        is_wanted: fn(&Candidate) -> bool,
        inventory: &'a Inventory,
        cluster: Option<&'a Cluster>,
        (runtime, defaults): (Arc<Runtime>, Defaults),
    ) -> Self {
        let candidates = inventory.plugins.values().map(|object| Candidate { object: object.clone(), load: None });
        Self {
            inventory,
            cluster,
            runtime,
            defaults,
            candidates: candidates.filter(is_wanted).collect(),
            confined: Default::default(),
        }
    }

    /// One for the hooks of another inventory, which shares what this one compiles.
    pub fn like_for(&self, inventory: &'a Inventory) -> Self {
        Self::of_those(
            Candidate::may_change_releases,
            inventory,
            self.cluster,
            (self.runtime.clone(), self.defaults.clone()),
        )
    }

    /// Keeps every secret from the plugins of these names, and lets them reach no more than the `precedents`.
    pub fn confining(self, plugins: &BTreeSet<String>, precedents: Precedents) -> Self {
        Self { confined: (plugins.clone(), precedents.into()), ..self }
    }

    pub async fn selection(&mut self, service: &Service) -> Selection {
        let reads = self.cluster.map(Reads::once);
        for Candidate { object, load } in
            self.candidates.iter_mut().filter(|it| it.load.is_none() && it.object.spec.selector.matches(service))
        {
            let loaded = plugin_source::load(
                &self.runtime,
                object,
                Places { files: &self.inventory.others, cluster: reads.as_ref() },
            )
            .await;
            let failure = loaded.as_ref().err().cloned();
            let running = loaded.ok().map(|Loaded { mut plugin, .. }| {
                let (confined, precedents) = &self.confined;
                plugin.precedents = confined.contains(&*plugin.name).then(|| precedents.clone());
                (Arc::new(plugin), object.spec.selector.clone())
            });
            *load = Some(Load { generation: object.metadata.generation.unwrap_or_default(), failure, running });
        }
        Selection::new(&self.defaults, &self.candidates, service)
    }
}
