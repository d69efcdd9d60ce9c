//! The files may be a stranger's pull request. So nothing in them is given a Secret of the cluster, unless the cluster
//! already gives it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use shturval_api::urls::{Reference, parse_http_url};
use shturval_api::{ExtraArgs, Kind, ReferentKind, RepoSpec, SecretRef, Service, Source, ValuesReference};
use shturval_cluster::Cluster;
use shturval_engine::PreparedDeploy;
use shturval_policy::snapshot::{Snapshot, patches_of};
use shturval_policy::values_from::Layer;
use shturval_sandbox::TRUST_ADVICE;
use shturval_util::json::{self, Values};

use crate::cli::input::Item;
use crate::cli::inventory::Inventory;

/// What the files bring that the cluster has not got. The default trusts them.
#[derive(Default)]
pub struct Distrust {
    /// The names of the plugins whose spec or code is new.
    pub plugins: BTreeSet<String>,
    /// What has been withheld.
    pub warnings: Vec<String>,
    /// The names of the repositories whose URL is new.
    repos: BTreeSet<String>,
    /// The keys and texts in the values of the cluster's own services and patches.
    texts: BTreeSet<String>,
    /// What the cluster's own services take from Secrets, each with the name of the service.
    sources: Vec<(String, ValuesReference)>,
    /// The Secrets among the files.
    own_secrets: Vec<Value>,
    /// Whether anything at all is distrusted.
    is_on: bool,
}

impl Distrust {
    /// Also takes from the objects `after` the files those credentials of the cluster that would go to a new address.
    pub async fn of(cluster: &Cluster, items: &[Item], before: &Inventory, after: &mut Inventory) -> Result<Self> {
        let mut distrust = Self { is_on: true, ..Self::default() };
        distrust.check_repos(cluster, items, before, after).await?;
        distrust.check_plugins(cluster, before, after).await?;
        distrust.check_services(before, after);
        let services = before.services.values().map(|service| &service.spec.customvalues);
        let known = services.chain(before.patches.values().map(|patch| &patch.spec.customvalues));
        distrust.texts = known.flat_map(texts_of).collect();
        for (name, service) in &before.services {
            let layers = Layer::all_of(service, &patches_of(name, before.patches.values()));
            distrust.sources.extend(layers.into_iter().map(|layer| (name.clone(), layer.reference)));
        }
        distrust.own_secrets = after.others.iter().filter(|it| it["kind"] == "Secret").cloned().collect();
        Ok(distrust)
    }

    /// Why a chart has to be rendered without secrets, for this change. None if all of its code is trusted.
    pub fn of_rendering(&self, snapshot: &Snapshot, prepared: &PreparedDeploy) -> Option<&'static str> {
        let values = &prepared.event.values;
        let Snapshot { service, patches, history, .. } = snapshot;
        let is_new_source = |Layer { reference, .. }: Layer| {
            let is_own = self.own_secrets.iter().any(|secret| reference.refers_to(secret));
            reference.kind == ReferentKind::Secret
                && !is_own
                && !self.sources.contains(&(service.name().into(), reference))
        };
        let (texts, deployed) = (texts_of(values), history.deployed.iter().flat_map(|it| texts_of(&it.values)));
        let deployed: BTreeSet<_> = deployed.collect();
        let is_new = |text: &String| !self.texts.contains(text) && !deployed.contains(text);
        // A chart may join several texts before it runs them as one template.
        let is_open = |text: &String| text.ends_with('{') || text.rfind("{{") > text.rfind("}}");
        let has_new_template = texts.iter().any(|text| is_new(text) && text.contains("{{"))
            || (texts.iter().any(is_open) && texts.iter().any(is_new));
        let reasons = [
            (self.repos.contains(&service.spec.reponame), "its repository is new"),
            (Layer::all_of(service, patches).into_iter().any(is_new_source), "it takes a new value from a Secret"),
            (has_new_template, "its values have a new template"),
            (prepared.has_confined_transformer(), "a new plugin transforms its objects"),
        ];
        reasons.into_iter().find_map(|(applies, reason)| (self.is_on && applies).then_some(reason))
    }

    /// What the Secrets of `valuesFrom` hold, and no manifest of the cluster shows. It must not come to count as public
    /// because the files have guessed it.
    pub fn private_values(&self, Snapshot { service, layers, release, .. }: &Snapshot) -> BTreeSet<String> {
        let mut secrets = layers.scalars(ReferentKind::Secret);
        let names = [service.name(), &release.name, &release.namespace, &service.spec.chart];
        secrets.retain(|text| self.is_on && !self.texts.contains(text) && !names.contains(&&**text));
        secrets
    }

    /// Whether the charts of the repository with this name may be given secrets.
    pub fn trusts_repository(&self, name: &str) -> bool {
        !self.repos.contains(name)
    }

    async fn check_repos(
        &mut self,
        cluster: &Cluster,
        items: &[Item],
        before: &Inventory,
        after: &mut Inventory,
    ) -> Result<()> {
        for (name, repo) in &mut after.repos {
            let url = repo.spec.url.trim_end_matches('/');
            let mut same: Vec<_> =
                before.repos.values().filter(|it| it.spec.url.trim_end_matches('/') == url).collect();
            self.repos.extend(same.is_empty().then(|| name.clone()));
            same.retain(|known| known.spec.insecure || !repo.spec.insecure);
            if let Some(secret) = &repo.spec.secret_ref
                && same.iter().all(|known| known.spec.secret_ref.as_ref() != Some(secret))
                && is_stored(cluster, secret).await?
            {
                self.withhold(format!("repository {name}"), secret);
                Arc::make_mut(repo).spec.secret_ref = None;
            }
            // A field that was set by hand outlasts an apply.
            let file = items.iter().rfind(|item| item.is("ShturvalRepoConfig", name)).map(Item::value);
            let is_inherited =
                |key, text: &String| !text.is_empty() && file.is_some_and(|it| it["spec"][key].is_null());
            let RepoSpec { username, password, .. } = &repo.spec;
            let is_paired =
                same.iter().any(|known| (&known.spec.username, &known.spec.password) == (username, password));
            if (is_inherited("username", username) || is_inherited("password", password)) && !is_paired {
                self.withhold(format!("repository {name}"), "its stored credentials");
                let spec = &mut Arc::make_mut(repo).spec;
                (spec.username, spec.password) = Default::default();
            }
        }
        Ok(())
    }

    async fn check_plugins(&mut self, cluster: &Cluster, before: &Inventory, after: &mut Inventory) -> Result<()> {
        for (name, plugin) in &mut after.plugins {
            let source = &plugin.spec.source;
            let is_known = before.plugins.get(name).is_some_and(|known| known.spec == plugin.spec);
            if !is_known || has_new_code(cluster, source, &after.others).await? {
                self.plugins.insert(name.clone());
            }
            let is_paired = |known: &Source| known.secret_ref == source.secret_ref && origin(known) == origin(source);
            if let Some(secret) = &source.secret_ref
                && !before.plugins.values().any(|known| is_paired(&known.spec.source))
            {
                self.withhold(format!("plugin {name}"), secret);
                Arc::make_mut(plugin).spec.source.secret_ref = None;
            }
        }
        Ok(())
    }

    /// `pass-credentials` sends them to one more address.
    fn check_services(&mut self, before: &Inventory, after: &mut Inventory) {
        let passes = |service: &Service| ExtraArgs::parse(&service.spec.extraargs).is_ok_and(|it| it.pass_credentials);
        let passing: BTreeSet<_> =
            before.services.values().filter(|it| passes(it)).map(|it| &it.spec.reponame).collect();
        for (name, service) in &mut after.services {
            let reponame = &service.spec.reponame;
            if passes(service) && !passing.contains(reponame) && !self.repos.contains(reponame) {
                self.withhold(format!("service {name}"), "pass-credentials");
                Arc::make_mut(service).spec.extraargs.retain(|key, _| !key.contains("pass-credentials"));
            }
        }
    }

    fn withhold(&mut self, object: String, what: impl std::fmt::Display) {
        self.warnings.push(format!(
            "{object} is planned without {what}, which the cluster does not use for that address; {TRUST_ADVICE}"
        ));
    }
}

/// With the keys, since a chart may run a whole map as a template.
fn texts_of(values: &Values) -> BTreeSet<String> {
    let tree = Value::from(values.clone());
    json::scalars(&tree).into_iter().chain(json::keys(&tree)).collect()
}

/// One that is only among the files is their own.
async fn is_stored(cluster: &Cluster, SecretRef { namespace, name }: &SecretRef) -> Result<bool> {
    match cluster.metadata(&Kind::secret().at(namespace, name)).await {
        Err(error) if error.code == 403 => Ok(true),
        found => Ok(found?.is_some()),
    }
}

/// Whether the files have the ConfigMap of a plugin's component, with another one in it.
async fn has_new_code(cluster: &Cluster, source: &Source, files: &[Value]) -> Result<bool> {
    let Some(place) = &source.config_map else { return Ok(false) };
    let is_it = |file: &&Value| file["kind"] == "ConfigMap" && file["metadata"]["name"] == place.name;
    let given: Vec<_> = files.iter().filter(is_it).map(|file| &file["binaryData"][&place.key]).collect();
    if given.is_empty() {
        return Ok(false);
    }
    let stored = cluster.get(&Kind::of::<ConfigMap>(true).at(&place.namespace, &place.name)).await?.unwrap_or_default();
    Ok(given.into_iter().any(|component| *component != stored["binaryData"][&place.key]))
}

/// Whom a download's credentials are sent to, and whether that is checked.
fn origin(source: &Source) -> (Option<String>, Option<String>, bool) {
    let server = source.url.as_deref().and_then(|url| parse_http_url(url).ok());
    let registry = source.oci.as_deref().and_then(|oci| Reference::parse(oci).ok());
    (server.map(|url| url.origin().ascii_serialization()), registry.map(|it| it.host), source.insecure)
}
