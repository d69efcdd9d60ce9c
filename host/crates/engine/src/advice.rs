//! What a plugin names that matches nothing, and the cure. Such a plugin loads, and would silently judge nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use shturval_api::{Kind, PluginSpec, Service, qualified, rules};
use shturval_cluster::{ApiResult, Cluster};
use shturval_sandbox::{KindPattern, Plugin, Target};
use shturval_util::text::did_you_mean;
use wildmatch::WildMatch;

/// Some kinds, each as its group and its name.
pub type Kinds = BTreeSet<(String, String)>;

/// The cure for a check on objects that a controller makes.
pub const USE_A_PROBE: &str =
    "only what a chart renders is judged, so for Pods and whatever else a controller makes use a probe with `objects`";

/// Whether one of these kinds fits the pattern.
pub fn matches(KindPattern { group, kind, .. }: &KindPattern, kinds: &Kinds) -> bool {
    let (group, kind) = (WildMatch::new(group), WildMatch::new(kind));
    kinds.iter().any(|found| group.matches(&found.0) && kind.matches(&found.1))
}

/// Warns of each entry of a plugin's settings that is about none of these kinds. `whose` says where they are from.
pub fn unmatched(plugin: &Plugin, kinds: &Kinds, whose: &str) -> Vec<String> {
    let warn = |KindPattern { place, group, kind }: &KindPattern| {
        let cure = closest(group, kind, kinds).unwrap_or_else(|| format!("; {USE_A_PROBE}"));
        format!("settings.{place} matches nothing: there is no {} in {whose}{cure}", qualified(group, kind))
    };
    plugin.coverage.iter().filter(|pattern| !matches(pattern, kinds)).map(warn).collect()
}

/// A sentence ending that suggests the same kind in another group, or a similar one in this group.
fn closest(group: &str, kind: &str, kinds: &Kinds) -> Option<String> {
    if let Some((group, kind)) = kinds.iter().find(|(other, name)| name == kind && other != group) {
        return Some(format!("; did you mean kind {kind} of the group {group:?}?"));
    }
    let in_group = kinds.iter().filter(|(other, _)| other == group || group == "*");
    // ClusterIssuer is no slip for Issuer.
    let alike = in_group.map(|(_, name)| name.as_str()).filter(|name| name.len().abs_diff(kind.len()) <= 2);
    Some(did_you_mean(kind, alike)).filter(|hint| !hint.is_empty())
}

/// A kind that a plugin needs the cluster to serve.
pub struct Wanted {
    place: String,
    group: String,
    kind: String,
    /// None if any version will do.
    api_version: Option<String>,
}

/// The kinds of a plugin's grants, and of its checks of this service.
pub async fn wanted(spec: &PluginSpec, plugin: &Plugin, service: &Service) -> Vec<Wanted> {
    let mut wanted = Vec::new();
    for (pointer, grant) in rules::kind_grants(spec).filter(|(_, grant)| rules::misspelt_grant(grant).is_none()) {
        let place = rules::Finding::warning(&pointer, "").field();
        wanted.push(Wanted { place, group: grant.group.clone(), kind: grant.kind.clone(), api_version: None });
    }
    // A plan that fails shows in the service's status.
    let checks = if plugin.has_checks() { plugin.plan(service).await.unwrap_or_default() } else { Vec::new() };
    for check in checks {
        if let Target::Objects(query) = check.target {
            let (place, group) = (format!("check {}", check.name), shturval_api::group_of(&query.api_version).into());
            wanted.push(Wanted { place, group, kind: query.kind, api_version: Some(query.api_version) });
        }
    }
    wanted
}

/// Warns of each of these kinds that the cluster does not serve. `served` keeps all kinds, once a cure has needed them.
pub async fn unserved(
    cluster: &Cluster,
    wanted: &[Wanted],
    served: &mut Option<Vec<Arc<Kind>>>,
) -> ApiResult<Vec<String>> {
    let mut warnings = Vec::new();
    for Wanted { place, group, kind, api_version } in wanted {
        let first_try =
            api_version.clone().unwrap_or(if group.is_empty() { "v1".into() } else { format!("{group}/v1") });
        let cure = match (cluster.kind_in_any_version(&first_try, kind).await?, api_version) {
            (Some(found), Some(version)) if found.api_version != *version => {
                format!(" in {version}; write apiVersion: {}", found.api_version)
            }
            (Some(_), _) => continue,
            (None, _) => {
                let served = match served {
                    Some(served) => served,
                    None => served.insert(cluster.discover().await?.kinds),
                };
                let namesake = served.iter().find(|other| other.name == *kind).filter(|_| api_version.is_some());
                let kinds = served.iter().map(|kind| (kind.group().into(), kind.name.clone())).collect();
                let cure = namesake.map(|other| format!("; did you mean apiVersion: {}?", other.api_version));
                cure.or_else(|| closest(group, kind, &kinds)).unwrap_or("; correct its name, or install its CRD".into())
            }
        };
        warnings.push(format!("{place} matches nothing: the cluster serves no {}{cure}", qualified(group, kind)));
    }
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cure_is_a_kind_that_exists() {
        let kinds = [("apps", "Deployment"), ("", "Service"), ("cert-manager.io", "Issuer")];
        let kinds = kinds.into_iter().map(|(group, kind)| (group.into(), kind.into())).collect();
        for (group, kind, cure) in [
            ("apps", "Deploymnet", Some("; did you mean Deployment?")),
            ("*", "services", Some("; did you mean Service?")),
            ("", "Deployment", Some(r#"; did you mean kind Deployment of the group "apps"?"#)),
            ("cert-manager.io", "ClusterIssuer", None),
            ("", "Pod", None),
        ] {
            assert_eq!(closest(group, kind, &kinds).as_deref(), cure, "{kind}");
        }
    }
}
