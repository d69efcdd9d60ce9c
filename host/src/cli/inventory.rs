//! Our objects as they would be with some files applied.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::core::object::HasStatus;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use shturval_api::{Blocker, Patch, Repo, Service, ShturvalPlugin, names};
use shturval_cluster::{Cluster, Reads, found};
use shturval_engine::plugin_source::{self, Places};
use shturval_policy::history::History;
use shturval_policy::release::ReleaseName;
use shturval_sandbox::{Candidate, Defaults, Load, Plugin, Runtime, Selection};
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

    pub fn apply(mut self, items: &[Item]) -> Result<Self> {
        for item in items {
            match item.kind() {
                _ if !item.is_ours() => self.others.push(item.value().clone()),
                "ShturvalServicePatch" => {
                    apply(&mut self.patches, item, |a, b| serde_json::json!(a.spec) == serde_json::json!(b.spec))?
                }
                "ShturvalRepoConfig" => apply(&mut self.repos, item, |a, b| a.spec == b.spec)?,
                "ShturvalPlugin" => apply(&mut self.plugins, item, |a, b| a.spec == b.spec)?,
                _ => apply(&mut self.services, item, |a, b| stored_spec(a) == stored_spec(b))?,
            }
        }
        Ok(self)
    }
}

/// With the default mode, which the API server fills in.
fn stored_spec(service: &Service) -> Value {
    let mut spec = service.spec.clone();
    spec.mode = Some(service.mode());
    serde_json::json!(spec)
}

/// As with `kubectl apply`, the file replaces the spec, and the labels and annotations of the file before it.
fn apply<K>(known: &mut ByName<K>, item: &Item, has_same_spec: fn(&K, &K) -> bool) -> Result<()>
where
    K: Resource + HasStatus<Status: Clone> + DeserializeOwned,
{
    let mut new: K = item.parse()?;
    new.labels_mut().remove(names::LOCATION_LABEL);
    // A saved object comes back as a new one.
    (new.meta_mut().uid, new.meta_mut().generation) = (None, Some(1));
    if let Some(old) = known.get(item.name()) {
        let mut metadata = old.meta().clone();
        let last_applied = old.annotations().get(names::LAST_APPLIED).and_then(|text| serde_json::from_str(text).ok());
        let last_applied: Value = last_applied.unwrap_or_default();
        for (field, map) in [("labels", &mut metadata.labels), ("annotations", &mut metadata.annotations)] {
            let stays = |key: &str| key == names::LOCATION_LABEL || last_applied["metadata"][field].get(key).is_none();
            map.get_or_insert_default().retain(|key, _| stays(key));
        }
        metadata.labels.get_or_insert_default().extend(new.labels().clone());
        metadata.annotations.get_or_insert_default().remove(names::LAST_APPLIED);
        metadata.annotations.get_or_insert_default().extend(new.annotations().clone());
        metadata.generation = metadata.generation.map(|generation| generation + i64::from(!has_same_spec(old, &new)));
        (*new.meta_mut(), *new.status_mut()) = (metadata, old.status().cloned());
    }
    known.insert(item.name().into(), Arc::new(new));
    Ok(())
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

/// Loads the built-ins among these items, and says why each that fails does. The others would need a download.
pub async fn builtin_faults(items: &[Item]) -> Result<Vec<(&Item, Blocker)>> {
    let plugins = items.iter().filter(|item| item.kind() == "ShturvalPlugin");
    let plugins = plugins.filter_map(|item| Some((item, item.parse::<ShturvalPlugin>().ok()?)));
    let plugins: Vec<_> = plugins.filter(|(_, plugin)| plugin.spec.source.builtin.is_some()).collect();
    if plugins.is_empty() {
        return Ok(Vec::new());
    }
    // The components are kept, so that each is compiled once.
    let (runtime, mut components, mut faults) = (bare_runtime()?, Vec::new(), Vec::new());
    for (item, plugin) in plugins {
        let load = async {
            let places = Places { files: &[], cluster: None };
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
    inventory: &'a Inventory,
    cluster: Option<&'a Cluster>,
    runtime: Arc<Runtime>,
    pub defaults: Defaults,
    candidates: Vec<Candidate>,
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
        Self { inventory, cluster, runtime, defaults, candidates: candidates.filter(is_wanted).collect() }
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
            let running = loaded.ok().map(|loaded| (Arc::new(loaded.plugin), object.spec.selector.clone()));
            *load = Some(Load { generation: object.metadata.generation.unwrap_or_default(), failure, running });
        }
        Selection::new(&self.defaults, &self.candidates, service)
    }
}
