//! The rules across fields and objects, for the webhooks, `validate` and the controllers alike.
//!
//! An error is something that can never work. What depends on the order in which objects arrive is a warning.

use std::collections::BTreeSet;

use serde::Serialize;
use shturval_util::text::did_you_mean;

use super::names;
use crate::builtin::Builtin;
use crate::extra_args::ExtraArgs;
use crate::limits::Limits;
use crate::plugin::{KindGrant, PluginSpec};
use crate::rollout::RollbackPolicy;
use crate::urls::{self, Reference};
use crate::values_from::ValuesReference;
use crate::version::Constraint;
use crate::{Patch, Repo, Service};

pub use crate::syntax::{MAX_NAME, is_label_value, is_release_name};

/// The message for a plugin with no source or several. The CRD's own rule uses it too.
pub const ONE_SOURCE: &str = "give exactly one of builtin, configMap, url and oci";
/// The message for a plugin that has a URL but no digest. The CRD's own rule uses it too.
pub const URL_NEEDS_DIGEST: &str = "a url source needs sha256";

/// The message for a plugin whose source cannot carry a signature.
const VERIFY_NEEDS_OCI: &str = "only an oci source has signatures; pin any other with sha256";

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The object can never work, and is refused.
    Error,
    /// The object is accepted, but may not do what was meant.
    Warning,
}

/// One thing that is wrong with an object.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Whether the object is refused for it.
    pub severity: Severity,
    /// The JSON pointer of the field.
    pub pointer: String,
    /// What is wrong, for a person. It is shown after the field's path.
    pub message: String,
}

impl Finding {
    /// An error at this JSON pointer. If `message` is an error value, its chain of causes is included.
    pub fn error(pointer: &str, message: impl std::fmt::Display) -> Self {
        Self { severity: Severity::Error, pointer: pointer.into(), message: format!("{message:#}") }
    }

    /// A warning at this JSON pointer.
    pub fn warning(pointer: &str, message: impl std::fmt::Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(pointer, message) }
    }

    /// Whether it is reason to refuse the object.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The pointer as a dotted path, such as `spec.source.url`.
    pub fn field(&self) -> String {
        shturval_util::json::unescape(&self.pointer.trim_start_matches('/').replace('/', "."))
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}: {}", self.field(), self.message)
    }
}

/// Checks a service by itself: its name, dependencies, class, version, `extraargs`, `valuesFrom` and annotations.
pub fn service(service: &Service) -> Vec<Finding> {
    let (spec, mut findings) = (&service.spec, Vec::new());
    if service.name().len() > MAX_NAME {
        findings.push(Finding::error("/metadata/name", format!("Helm allows a release name {MAX_NAME} characters")));
    }
    if spec.dependency.iter().any(|name| name == service.name()) {
        findings.push(Finding::error("/spec/dependency", "a service cannot depend on itself"));
    }
    if !spec.serviceclass.is_empty() && !is_label_value(&spec.serviceclass) {
        findings.push(Finding::warning("/spec/serviceclass", "is no valid label value, so it is not mirrored"));
    }
    findings.extend(Constraint::parse(&spec.version).err().map(|error| Finding::error("/spec/version", error)));
    match ExtraArgs::parse(&spec.extraargs) {
        Ok(args) => findings.extend(args.warning().map(|warning| Finding::warning("/spec/extraargs", warning))),
        Err(error) => findings.push(Finding::warning("/spec/extraargs", error)),
    }
    findings.extend(values_from(&spec.values_from));
    findings.extend(service.wanted_release_name().err().map(|error| Finding::error("/metadata/annotations", error)));
    let policies = [
        service.deletion_policy().err(),
        service.drift_policy().err(),
        service.prune_policy().err(),
        service.ignore_rules().err(),
        service.rollout_settings(RollbackPolicy::Auto).err(),
        service.rollback_target().err(),
    ];
    findings.extend(policies.into_iter().flatten().map(|error| Finding::warning("/metadata/annotations", error)));
    findings
}

/// An error for each entry of `valuesFrom` whose `targetPath` is no path.
pub fn values_from(entries: &[ValuesReference]) -> Vec<Finding> {
    let check = |(index, entry): (usize, &ValuesReference)| {
        Some(Finding::error(&format!("/spec/valuesFrom/{index}/targetPath"), entry.target().err()?))
    };
    entries.iter().enumerate().filter_map(check).collect()
}

/// Why a part of the spec could not be read.
pub fn unreadable(metadata: &kube::core::ObjectMeta) -> Option<Finding> {
    metadata.annotations.as_ref()?.get(names::UNREADABLE).map(|cause| Finding::error("/spec", cause))
}

/// An error if an update asks for a namespace where the release is not. It applies only while there is a release.
pub fn namespace_move(old: &Service, new: &Service) -> Option<Finding> {
    let location = old.location();
    let moves = new.spec.namespace != old.spec.namespace && new.spec.namespace != location;
    moves.then(|| Finding::error("/spec/namespace", refused_move(location, &new.spec.namespace)))
}

/// The message that refuses to move a release between namespaces, and says what to do instead.
pub fn refused_move(from: &str, to: &str) -> String {
    format!("the release is in namespace {from} and cannot move to {to}; change it back, or set mode: absent first")
}

/// An error if an update asks for a name that the release does not have. It applies only while there is a release.
pub fn release_rename(old: &Service, new: &Service) -> Option<Finding> {
    let (name, wanted) = (old.release_name(), new.wanted_release_name().ok()?);
    let renames = Ok(wanted) != old.wanted_release_name() && wanted != name;
    renames.then(|| Finding::error("/metadata/annotations", refused_rename(name, wanted)))
}

/// The message that refuses to rename a release, and says what to do instead.
pub fn refused_rename(from: &str, to: &str) -> String {
    let annotation = names::WANTED_RELEASE;
    format!("the release is called {from} and cannot become {to}; change {annotation} back, or set mode: absent first")
}

/// The message for a service that names the release of an earlier one.
pub fn release_conflict(service: &Service, holder: &str) -> String {
    let (namespace, name) = (&service.spec.namespace, service.wanted_release_name().unwrap_or_default());
    format!("release {name} in namespace {namespace} belongs to service {holder}, so this service changes nothing")
}

/// What exists besides the object that is being checked.
#[derive(Default)]
pub struct Known {
    /// The names of all repositories.
    pub repos: BTreeSet<String>,
    /// The names of all services.
    pub services: BTreeSet<String>,
}

fn missing(pointer: &str, kind: &str, name: &str, known: &BTreeSet<String>) -> Option<Finding> {
    let hint = || did_you_mean(name, known.iter().map(String::as_str));
    (!known.contains(name)).then(|| Finding::warning(pointer, format!("there is no {kind} {name} yet{}", hint())))
}

/// Warns of each dependency, and of a repository, that does not exist yet.
pub fn service_references(service: &Service, known: &Known) -> Vec<Finding> {
    let dependencies = service.spec.dependency.iter().filter(|name| *name != service.name());
    let dependencies =
        dependencies.map(|name| missing("/spec/dependency", "ShturvalServiceConfig", name, &known.services));
    dependencies
        .chain([missing("/spec/reponame", "ShturvalRepoConfig", &service.spec.reponame, &known.repos)])
        .flatten()
        .collect()
}

/// Warns if the service to patch does not exist yet.
pub fn patch_references(patch: &Patch, known: &Known) -> Option<Finding> {
    missing("/spec/shturvalServiceConfigName", "ShturvalServiceConfig", patch.target(), &known.services)
}

/// An error if the repository's URL is unusable.
pub fn repo(repo: &Repo) -> Option<Finding> {
    urls::parse_url(&repo.spec.url).err().map(|error| Finding::error("/spec/url", error))
}

/// Checks a plugin's source, selector, limits, `for`, `interfaces` and `http` grant. Every finding is an error.
pub fn plugin(spec: &PluginSpec) -> Vec<Finding> {
    let source = &spec.source;
    let given = [source.builtin.is_some(), source.config_map.is_some(), source.url.is_some(), source.oci.is_some()];
    let bad_address = spec.grants.http.iter().find(|address| urls::parse_address(address).is_none());
    let faults = [
        ("/spec/source", (given.iter().filter(|given| **given).count() != 1).then(|| ONE_SOURCE.to_owned())),
        ("/spec/source/sha256", (source.url.is_some() && source.sha256.is_none()).then(|| URL_NEEDS_DIGEST.to_owned())),
        ("/spec/source/builtin", source.builtin.as_deref().and_then(|name| fault(Builtin::named(name)))),
        ("/spec/source/url", source.url.as_deref().and_then(|url| fault(urls::parse_http_url(url)))),
        ("/spec/source/oci", source.oci.as_deref().and_then(|text| fault(Reference::parse(text)))),
        ("/spec/source/verify", (source.verify.is_some() && source.oci.is_none()).then(|| VERIFY_NEEDS_OCI.to_owned())),
        ("/spec/selector/labels", spec.selector.label_selector().err()),
        ("/spec/limits", fault(Limits::of(spec))),
        ("/spec/for", fault(spec.grace())),
        ("/spec/interfaces", spec.allows(spec.builtin().map(Builtin::interface)).err()),
        ("/spec/grants/http", bad_address.map(|address| format!("{address:?} is not host:port"))),
    ];
    faults.into_iter().filter_map(|(pointer, fault)| Some(Finding::error(pointer, fault?))).collect()
}

/// The errors of [`plugin`], and the warnings of [`plugin_grants`].
pub fn plugin_findings(spec: &PluginSpec) -> Vec<Finding> {
    [plugin(spec), plugin_grants(spec)].concat()
}

/// Warns of each grant that can never match, whatever the cluster serves.
pub fn plugin_grants(spec: &PluginSpec) -> Vec<Finding> {
    let warn = |(pointer, grant): (String, _)| Some(Finding::warning(&pointer, misspelt_grant(grant)?));
    kind_grants(spec).filter_map(warn).collect()
}

/// The entries of `read` and `write`, each with its JSON pointer.
pub fn kind_grants(spec: &PluginSpec) -> impl Iterator<Item = (String, &KindGrant)> {
    [("read", &spec.grants.read), ("write", &spec.grants.write)].into_iter().flat_map(|(verb, grants)| {
        grants.iter().enumerate().map(move |(index, grant)| (format!("/spec/grants/{verb}/{index}"), grant))
    })
}

/// Why a grant can never match, with the cure.
pub fn misspelt_grant(KindGrant { group, kind, names }: &KindGrant) -> Option<String> {
    let spelt = |group: &str, kind: &str| {
        let group = group.split('/').next().filter(|group| !["core", "v1"].contains(group)).unwrap_or_default();
        format!("write {{group: {group:?}, kind: {kind}}}")
    };
    let cure = if group.contains('*') || kind.contains('*') {
        "there are no wildcards, so list each kind".into()
    } else if let Some((group, kind)) = kind.rsplit_once('/').or(kind.split_once('.').map(|(a, b)| (b, a))) {
        spelt(group, kind)
    } else if !kind.starts_with(|first: char| first.is_ascii_uppercase()) {
        "write the kind as a manifest does, such as Pod and not pods".into()
    } else if group.contains('/') || ["core", "v1"].contains(&group.as_str()) {
        spelt(group, kind)
    } else if names.as_ref().is_some_and(Vec::is_empty) {
        "list some names, or leave `names` out".into()
    } else {
        return None;
    };
    Some(format!("{{group: {group:?}, kind: {kind}}} can never match; {cure}"))
}

fn fault<T>(result: anyhow::Result<T>) -> Option<String> {
    result.err().map(|error| format!("{error:#}"))
}

/// The value that the class label should have. None if there is no class, or it is no valid label value.
pub fn class_label(service: &Service) -> Option<&str> {
    Some(service.spec.serviceclass.as_str()).filter(|class| is_label_value(class))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_that_can_never_match_is_told_with_its_cure() {
        for (group, kind, cure) in [
            ("", "batch/Job", Some(r#"write {group: "batch", kind: Job}"#)),
            ("", "batch/v1/Job", Some(r#"write {group: "batch", kind: Job}"#)),
            ("", "Issuer.cert-manager.io", Some(r#"write {group: "cert-manager.io", kind: Issuer}"#)),
            ("apps/v1", "Deployment", Some(r#"write {group: "apps", kind: Deployment}"#)),
            ("core", "Pod", Some(r#"write {group: "", kind: Pod}"#)),
            ("", "pods", Some("write the kind as a manifest does, such as Pod and not pods")),
            ("apps", "*", Some("there are no wildcards, so list each kind")),
            ("batch", "Job", None),
        ] {
            let warning = misspelt_grant(&KindGrant { group: group.into(), kind: kind.into(), names: None });
            assert_eq!(warning.as_deref().and_then(|it| it.split_once("; ")).map(|(_, cure)| cure), cure, "{kind}");
        }
    }
}
