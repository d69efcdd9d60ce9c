//! Which plugins a service gets, and which ones it has to wait for.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use kube::ResourceExt;
use serde_json::{Value, json};
use shturval_api::{
    Blocker, Builtin, Enforcement, FailurePolicy, Interface, KindGrant, PluginSpec, Reason, Selector, Service,
    ShturvalPlugin,
};
use shturval_util::digest;

use super::builtin;
use crate::engine::Runtime;
use crate::plugin::Plugin;

/// The built-ins that every service gets.
#[derive(Clone)]
pub struct Defaults {
    /// `default-merge`, which combines a service's values with its patches.
    pub merge: Arc<Plugin>,
    /// `default-health`, which is asked after the users' plugins.
    pub health: Arc<Plugin>,
    /// `default-hooks`, which gates before the other plugins and transforms after them.
    pub hooks: Arc<Plugin>,
}

impl Defaults {
    /// Compiles and loads the three embedded components.
    pub async fn load(runtime: &Arc<Runtime>) -> Result<Self> {
        // They must cope with the largest release on the busiest node.
        let mut spec = PluginSpec::default();
        (spec.limits.timeout, spec.limits.memory) = (Some("1m".into()), Some("1Gi".into()));
        let load = async |builtin: Builtin| {
            let (name, mut spec) = (builtin.name(), spec.clone());
            if builtin == Builtin::DefaultHealth {
                let (group, kind) = ("storage.k8s.io".into(), "StorageClass".into());
                spec.grants.read.push(KindGrant { group, kind, names: None });
            }
            let component = runtime.compile(builtin::component(builtin).into()).await?;
            let loaded = Plugin::load(name, &spec, component).await;
            let mut plugin = loaded.map_err(|blocker| anyhow!("{name}: {}", blocker.message))?;
            plugin.is_default = true;
            anyhow::Ok(Arc::new(plugin))
        };
        let (merge, health, hooks) =
            tokio::try_join!(load(Builtin::DefaultMerge), load(Builtin::DefaultHealth), load(Builtin::DefaultHooks))?;
        Ok(Self { merge, health, hooks })
    }
}

/// The outcome of the last attempt to load a plugin.
#[derive(Clone, Default)]
pub struct Load {
    /// The generation of the ShturvalPlugin that was tried.
    pub generation: i64,
    /// Why the attempt failed. None if it succeeded.
    pub failure: Option<Blocker>,
    /// The newest version that loaded, with the selector that it was meant for.
    pub running: Option<(Arc<Plugin>, Selector)>,
}

/// A ShturvalPlugin that a service may be given, if its selector matches.
pub struct Candidate {
    /// The ShturvalPlugin as it is now, which may be newer than what is loaded.
    pub object: Arc<ShturvalPlugin>,
    /// None until the first attempt to load it has ended.
    pub load: Option<Load>,
}

impl Candidate {
    /// None if there is no telling.
    fn interfaces(&self) -> Option<BTreeSet<Interface>> {
        let builtin =
            self.object.spec.builtin().filter(|builtin| self.object.spec.allows([builtin.interface()]).is_ok());
        let running = || Some(self.load.as_ref()?.running.as_ref()?.0.component.interfaces());
        let reported = || self.object.loaded_status().map(|status| status.interfaces.clone());
        let allowed = || Some(self.object.spec.interfaces.as_ref()?.iter().copied().collect());
        builtin.map(|builtin| [builtin.interface()].into()).or_else(running).or_else(reported).or_else(allowed)
    }

    /// False only for a plugin that is known to export nothing but `health` and `notify`.
    pub fn may_change_releases(&self) -> bool {
        !self.exports_only(&[Interface::Health, Interface::Notify])
    }

    /// For one that may change releases: whether it does, or did when it was last loaded. `gate` only says when.
    fn has_changed_releases(&self) -> bool {
        if self.object.spec.builtin() == Some(Builtin::Gate) {
            return false;
        }
        let is_running = self.load.as_ref().is_some_and(|load| load.running.is_some());
        is_running || self.object.is_known_to_change_releases()
    }

    /// Whether it is known to export `lifecycle`, or may yet turn out to.
    fn may_have_lifecycle(&self) -> bool {
        let is_reported = self.object.status.as_ref().is_some_and(|status| status.lifecycle);
        match self.object.spec.builtin() {
            Some(builtin) => matches!(builtin, Builtin::Gate | Builtin::Job),
            None => is_reported || (self.load.is_none() && self.object.loaded_status().is_none()),
        }
    }

    fn exports_only(&self, these: &[Interface]) -> bool {
        self.interfaces().is_some_and(|known| !known.is_empty() && known.iter().all(|it| these.contains(it)))
    }

    /// Whether it is known to export `notify`.
    pub fn notifies(&self) -> bool {
        self.interfaces().is_some_and(|known| known.contains(&Interface::Notify))
    }

    /// False only for a plugin that is known not to export `health`.
    pub fn may_judge(&self) -> bool {
        self.interfaces().is_none_or(|known| known.contains(&Interface::Health))
    }

    /// The same whether or not the plugin is loaded. A built-in's digest would change with the operator.
    fn influence(&self) -> Value {
        let (object, running) = (&self.object, self.load.as_ref().and_then(|load| load.running.as_ref()));
        let reported = || object.status.as_ref().map_or("", |status| status.digest.trim_start_matches("sha256:"));
        let digest = running.map_or_else(reported, |(plugin, _)| &plugin.component.digest);
        json!([object.name_any(), object.spec.source.builtin.as_deref().unwrap_or(digest), object.spec.settings])
    }
}

/// A selected plugin that is not loaded.
#[derive(Clone)]
struct Gap {
    interfaces: Option<BTreeSet<Interface>>,
    is_skipped: bool,
    may_have_lifecycle: bool,
    message: String,
}

/// The plugins of one service: those that run, and those that it has to wait for or do without.
#[derive(Clone)]
pub struct Selection {
    /// The built-ins, which it gets besides `plugins`.
    pub defaults: Defaults,
    /// The users' plugins that run, in order.
    pub plugins: Vec<Arc<Plugin>>,
    /// The name, code and settings of each of the users' plugins that can change a release, loaded or not.
    pub influence: Vec<Value>,
    /// The same without those that have never been seen to export `merge` or `hooks`.
    pub known_influence: Vec<Value>,
    /// Every selected plugin, loaded or not, with whether it can change a release.
    pub selected: Vec<(Arc<ShturvalPlugin>, bool)>,
    /// A fingerprint that changes with anything that can change a plugin's answer.
    pub id: String,
    /// Whether the current generation of some selected plugin has yet to load or fail.
    pub is_loading: bool,
    /// Whether a health plugin that ran before the operator's start has yet to load again.
    pub is_resuming: bool,
    /// The plugins that may be health plugins and have failed to load, each with the cause.
    pub unloaded: Vec<(Arc<ShturvalPlugin>, String)>,
    /// Those of `plugins` that are not copies of a default.
    additional: Vec<Arc<Plugin>>,
    gaps: Vec<Gap>,
}

impl Selection {
    /// Picks the candidates whose selector matches the service, sorted by `spec.order` and then by name.
    pub fn new(defaults: &Defaults, candidates: &[Candidate], service: &Service) -> Self {
        let mut selected: Vec<_> = candidates.iter().filter(|it| it.object.spec.selector.matches(service)).collect();
        selected.sort_by_key(|it| (it.object.spec.order, it.object.name_any()));
        let mut selection = Self::of(defaults, Vec::new());
        selected.into_iter().for_each(|candidate| selection.add(candidate, service));
        let (ids, gaps) = (selection.plugins.iter().map(|it| &it.id), selection.gaps.iter().map(|it| &it.message));
        selection.id = digest::fingerprint(&json!(ids.chain(gaps).collect::<Vec<_>>()));
        selection
    }

    /// Exactly these plugins, for the commands that ignore selectors.
    pub fn of(defaults: &Defaults, plugins: Vec<Arc<Plugin>>) -> Self {
        let (influence, selected, id, gaps) = Default::default();
        Self {
            defaults: defaults.clone(),
            additional: plugins.clone(),
            plugins,
            influence,
            known_influence: Vec::new(),
            selected,
            id,
            is_loading: false,
            is_resuming: false,
            unloaded: Vec::new(),
            gaps,
        }
    }

    fn add(&mut self, candidate: &Candidate, service: &Service) {
        let (object, mut interfaces) = (&candidate.object, candidate.interfaces());
        self.selected.push((object.clone(), candidate.may_change_releases()));
        // It only observes, so nothing waits for it, and nothing is judged anew when it changes.
        if candidate.exports_only(&[Interface::Notify]) {
            return;
        }
        if candidate.may_change_releases() {
            self.influence.push(candidate.influence());
            self.known_influence.extend(candidate.has_changed_releases().then(|| candidate.influence()));
        }
        let attempt = candidate.load.as_ref().filter(|load| Some(load.generation) == object.metadata.generation);
        let running =
            candidate.load.as_ref().and_then(|load| load.running.as_ref()).filter(|(_, meant)| meant.matches(service));
        if let Some((plugin, _)) = running {
            self.plugins.push(plugin.clone());
            self.additional.extend((object.spec.builtin() != Some(Builtin::DefaultHooks)).then(|| plugin.clone()));
            // The old version may go on judging while the new one loads, but it must not cause a change.
            interfaces.iter_mut().for_each(|interfaces| _ = interfaces.remove(&Interface::Health));
        }
        let has_run = object.loaded_status().is_some_and(|status| status.interfaces.contains(&Interface::Health));
        self.is_resuming |= has_run && candidate.load.is_none();
        if object.spec.enforcement == Enforcement::Observe {
            interfaces.get_or_insert([Interface::Merge, Interface::Hooks].into()).remove(&Interface::Health);
        }
        let may_skip = object.spec.failure_policy == FailurePolicy::Ignore;
        let (is_skipped, state) = match attempt {
            // Even a plugin that may be skipped holds changes up while it loads, or they would be made twice.
            None if may_skip => {
                interfaces.get_or_insert([Interface::Merge, Interface::Hooks].into()).remove(&Interface::Health);
                (false, "is loading".into())
            }
            None => (false, "is loading".into()),
            Some(_) if running.is_some() => return,
            Some(load) => {
                let cause = load.failure.as_ref().map_or("", |failure| &failure.message);
                self.unloaded.extend(candidate.may_judge().then(|| (object.clone(), cause.into())));
                (may_skip, format!("is not loaded: {cause}"))
            }
        };
        self.is_loading |= attempt.is_none();
        let message = format!("plugin {} {state}", object.name_any());
        self.gaps.push(Gap { interfaces, is_skipped, may_have_lifecycle: candidate.may_have_lifecycle(), message });
    }

    fn gap(&self, interface: Interface, is_skipped: bool) -> Option<&str> {
        let may_export = |gap: &&Gap| gap.interfaces.as_ref().is_none_or(|known| known.contains(&interface));
        self.gaps.iter().filter(may_export).find(|gap| gap.is_skipped == is_skipped).map(|gap| gap.message.as_str())
    }

    /// Fails while a plugin that may export this interface is not loaded and may not be skipped.
    pub fn require(&self, interface: Interface) -> Result<(), Blocker> {
        self.gap(interface, false).map_or(Ok(()), |message| Err(Blocker::new(Reason::PluginNotReady, message)))
    }

    /// The same for `lifecycle`. No other hook sees a rollback, so no other holds one up.
    pub fn require_lifecycle(&self) -> Result<(), Blocker> {
        let gap = self.gaps.iter().find(|gap| gap.may_have_lifecycle && !gap.is_skipped);
        gap.map_or(Ok(()), |gap| Err(Blocker::new(Reason::PluginNotReady, &gap.message)))
    }

    /// Why a plugin that may export this interface is left out.
    pub fn skipped(&self, interface: Interface) -> Option<&str> {
        self.gap(interface, true)
    }

    /// A fingerprint of the plugins that transform objects, for the release's label. `default-hooks` does not count.
    /// None if there is no such plugin.
    pub fn transforms(&self) -> Option<String> {
        let identities: Vec<_> =
            self.additional.iter().filter(|it| it.transforms_objects()).map(|it| it.identity()).collect();
        (!identities.is_empty()).then(|| digest::fingerprint(&identities.into()))
    }
}
