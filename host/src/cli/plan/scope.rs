//! Which services the files concern, and what is worth saying about the files themselves.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use kube::ResourceExt;
use serde_json::Value;
use shturval_api::{Service, ShturvalPlugin, names, nulls};
use shturval_helm::redact::is_reference;
use shturval_policy::snapshot::patches_of;
use shturval_policy::values_from::Layer;
use shturval_sandbox::Candidate;
use shturval_util::json;
use shturval_util::secrets::{SHORTEST_PASSWORD, random_words};
use shturval_util::text::{did_you_mean, listed};

use super::trust::Distrust;
use crate::cli::applying::Method;
use crate::cli::input::Item;
use crate::cli::inventory::Inventory;

pub const SERVICE: &str = "ShturvalServiceConfig";
pub const PATCH: &str = "ShturvalServicePatch";
const PLUGIN: &str = "ShturvalPlugin";

/// The files, and the cluster before and after they are applied.
pub struct Scope<'a> {
    pub items: &'a [Item],
    pub before: &'a Inventory,
    pub after: &'a Inventory,
    /// Whether the files are all there is.
    pub is_everything: bool,
    /// None unless the user has said how they are applied.
    pub method: Option<Method>,
    pub distrust: Distrust,
    pub texts: OnceLock<BTreeSet<String>>,
}

impl<'a> Scope<'a> {
    /// The service as the cluster has it, unless it is new.
    pub fn as_before<'b>(&'b self, service: &'b Service) -> &'b Service {
        self.before.services.get(service.name()).map_or(service, AsRef::as_ref)
    }

    /// Whether the files have this object.
    pub fn has(&self, kind: &str, name: &str) -> bool {
        self.items.iter().any(|item| item.is(kind, name))
    }

    /// The `customvalues` that the files give this object. Null if they lack it.
    pub fn values_in_files(&self, kind: &str, name: &str) -> &'a Value {
        let item = self.items.iter().rfind(|item| item.is(kind, name));
        item.map_or(&Value::Null, |item| &item.value()["spec"]["customvalues"])
    }

    /// The services that the files name, patch, select or supply, now or before. Each comes after its dependencies.
    /// One that a patch names need not exist.
    pub fn services(&self) -> Vec<&'a str> {
        let services = self.after.services.values().filter(|service| self.is_everything || self.concerns(service));
        let patches = self.after.patches.iter().filter(|(name, _)| self.has(PATCH, name));
        let wanted: BTreeSet<_> = services.map(|it| it.name()).chain(patches.map(|(_, it)| it.target())).collect();

        let (mut ordered, mut seen) = (Vec::new(), BTreeSet::new());
        let mut stack: Vec<_> = wanted.iter().map(|name| (*name, false)).collect();
        while let Some((name, is_due)) = stack.pop() {
            if is_due {
                ordered.extend(wanted.contains(name).then_some(name));
            } else if seen.insert(name) {
                stack.push((name, true));
                stack.extend(self.dependencies(name).map(|dependency| (dependency, false)));
            }
        }
        ordered
    }

    /// By name, and the providers of its classes.
    pub fn dependencies(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let services = &self.after.services;
        services.get(name).into_iter().flat_map(|service| {
            let is_needed = |other: &&Arc<Service>| {
                service.spec.dependency.iter().any(|name| name == other.name())
                    || service.spec.dependencyclass.contains(&other.spec.serviceclass)
            };
            services.values().filter(is_needed).map(|other| other.name())
        })
    }

    fn concerns(&self, service: &Service) -> bool {
        let is_about = |item: &Item, inventory: &Inventory| match item.kind() {
            SERVICE => item.name() == service.name(),
            PATCH => inventory.patches.get(item.name()).is_some_and(|patch| patch.target() == service.name()),
            PLUGIN => inventory.plugins.get(item.name()).is_some_and(|plugin| plugin.spec.selector.matches(service)),
            kind => kind == "ShturvalRepoConfig" && item.name() == service.spec.reponame,
        };
        let layers = Layer::all_of(service, &patches_of(service.name(), self.after.patches.values()));
        let is_supplied = |layer: &Layer| self.after.others.iter().any(|it| layer.reference.refers_to(it));
        self.items.iter().any(|item| is_about(item, self.before) || is_about(item, self.after))
            || layers.iter().any(is_supplied)
    }

    /// The nulls that may not arrive, and the patches whose files may have been removed.
    pub fn notes(&self, service: &Service) -> Vec<String> {
        let is_at_risk = |kind, name: &str| self.method != Some(Method::ServerSide) && self.has(kind, name);
        let fragile = |kind, name: &str, values| nulls::fragile(values).filter(|_| is_at_risk(kind, name));
        let mut notes =
            Vec::from_iter(service.lost_nulls().or(fragile(SERVICE, service.name(), &service.spec.customvalues)));
        let patches = patches_of(service.name(), self.after.patches.values());
        for patch in &patches {
            let warning = patch.lost_nulls().or(fragile(PATCH, &patch.name_any(), &patch.spec.customvalues));
            notes.extend(warning.map(|warning| format!("patch {}: {warning}", patch.name_any())));
        }
        let others = listed(patches.iter().map(|it| it.name_any()).filter(|name| !self.has(PATCH, name)), 5, ", ");
        if self.has(SERVICE, service.name()) && !others.is_empty() {
            notes.push(format!("the files lack these of its patches, which stay unless you give --prune: {others}"));
        }
        notes
    }

    /// What is wrong with the files, and belongs to no service.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.distrust.warnings.clone();
        for (name, plugin) in self.after.plugins.iter().filter(|(name, _)| self.has(PLUGIN, name)) {
            let unknown =
                plugin.spec.selector.services.iter().flatten().filter(|it| !self.after.services.contains_key(*it));
            warnings.extend(unknown.map(|service| format!("plugin {name}: {}", self.no_such_service(service))));
        }
        for (name, repo) in &self.after.repos {
            let is_moved = self.before.repos.get(name).is_some_and(|old| old.spec.url != repo.spec.url);
            warnings.extend(is_moved.then(|| format!("repository {name} gets another URL, for all of its services")));
        }
        let mut seen = BTreeSet::new();
        let repeated = self.items.iter().filter(|item| item.is_ours() && !seen.insert((item.kind(), item.name())));
        warnings.extend(
            repeated.map(|it| format!("{} {} is defined again at {}, which wins", it.kind(), it.name(), it.place(""))),
        );
        warnings
    }

    /// The inline texts of a service that the cluster has and the files lack. The readers of the files are not to learn
    /// them. Of an object that the files have too, only what looks like a password counts, so that an edit is shown.
    pub fn unseen_values(&self, name: &str) -> BTreeSet<String> {
        let service = self.before.services.get(name).map(|it| (self.has(SERVICE, name), &it.spec.customvalues));
        let patches = self.before.patches.iter().filter(|(_, patch)| patch.target() == name);
        let patches = patches.map(|(own, patch)| (self.has(PATCH, own), &patch.spec.customvalues));
        let mut unseen = BTreeSet::new();
        for (is_in_files, values) in service.into_iter().chain(patches) {
            // A mask on a name would garble every object.
            let is_name = |key: &&str| is_reference(key) || key.to_lowercase().ends_with("nameoverride");
            let leaves = json::leaves(values).into_iter().filter(|(path, _)| !path.last().is_some_and(is_name));
            let texts = leaves.flat_map(|(_, value)| json::scalars(value)).filter(|it| it.len() >= SHORTEST_PASSWORD);
            unseen.extend(
                texts.filter(|text| !is_in_files || (!text.contains('\n') && random_words(text).next().is_some())),
            );
        }
        unseen.retain(|text| !self.texts().contains(text) && text != name);
        unseen
    }

    /// Every string and number of the files.
    fn texts(&self) -> &BTreeSet<String> {
        self.texts.get_or_init(|| self.items.iter().flat_map(|item| json::scalars(item.value())).collect())
    }

    pub fn patch_in_files(&self, service: &str) -> Option<&str> {
        let mut patches = self.after.patches.iter();
        patches.find(|(name, patch)| patch.target() == service && self.has(PATCH, name)).map(|(name, _)| name.as_str())
    }

    pub fn no_such_service(&self, name: &str) -> String {
        format!("there is no service {name}{}", did_you_mean(name, self.after.services.keys().map(String::as_str)))
    }

    /// The manifests of the health plugins that change for a service. None if it keeps the ones that it has.
    pub fn changed_judges(&self, name: &str) -> Option<Vec<&'a Item>> {
        let judges = |inventory: &'a Inventory| {
            let service = inventory.services.get(name)?;
            let may_judge = |object: &Arc<ShturvalPlugin>| Candidate { object: object.clone(), load: None }.may_judge();
            let judges = inventory.plugins.iter().filter(|(_, it)| it.spec.selector.matches(service) && may_judge(it));
            Some(judges.map(|(name, plugin)| (name.as_str(), &plugin.spec)).collect::<Vec<_>>())
        };
        let (before, after) = (judges(self.before)?, judges(self.after)?);
        let is_new = |item: &&Item| after.iter().any(|judge| item.is(PLUGIN, judge.0) && !before.contains(judge));
        (before != after).then(|| self.items.iter().filter(is_new).collect())
    }

    /// Whether drift that has been left alone so far may be repaired now.
    pub fn may_start_repairs(&self, service: &Service) -> bool {
        self.before.services.get(service.name()).is_none_or(|old| {
            let keys = [names::DRIFT, names::DRIFT_IGNORE, names::SUSPEND];
            old.reported_mode() != shturval_api::Mode::Auto
                || keys.into_iter().any(|key| old.annotation(key) != service.annotation(key))
        })
    }
}
