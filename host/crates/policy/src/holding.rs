//! Which objects hold data, as far as their kind and their metadata tell.

use serde_json::Value;
use shturval_api::{group_of, names, namespace_of};
use shturval_util::json::{entries, items, text};

/// The groups under `k8s.io` that Kubernetes serves itself. Others, such as those of snapshots and buckets, are CRDs.
const BUILT_IN: &str = "admissionregistration apiextensions apiregistration certificates coordination discovery events \
    flowcontrol.apiserver networking node rbac.authorization resource scheduling storage";
/// The finalizers by which Kubernetes itself orders a deletion.
const DELETION_FINALIZERS: [&str; 2] = ["foregroundDeletion", "orphan"];
/// How the kinds end that only scale, route, restrict or monitor. Their controllers make all of it again.
const EMPTY_KINDS: &str = "Autoscaler ScaledObject ScaledJob TriggerAuthentication \
    Route RouteTCP RouteUDP Gateway GatewayClass Ingress HTTPProxy VirtualService Middleware ReferenceGrant \
    TargetGroupBinding Policy PolicyException Constraint ConstraintTemplate \
    Rule ServiceMonitor PodMonitor Scrape ScrapeConfig Probe ShturvalRepoConfig";
/// A policy or rule about one of these may take them along.
const STORED_THINGS: [&str; 4] = ["Backup", "Snapshot", "Retention", "Replication"];

/// Whether this is a claim, a volume, or a workload that makes claims.
pub fn stores_data(object: &Value) -> bool {
    matches!(text(&object["kind"]), "PersistentVolumeClaim" | "PersistentVolume")
        || !items(&object["spec"]["volumeClaimTemplates"]).is_empty()
}

/// Whether this is a custom resource that may stand for data, such as a database, a topic or a bucket.
pub fn may_stand_for_data(object: &Value) -> bool {
    let kind = text(&object["kind"]);
    let is_empty = EMPTY_KINDS.split_whitespace().any(|ending| kind.ends_with(ending))
        && !STORED_THINGS.iter().any(|thing| kind.contains(thing));
    !is_built_in(text(&object["apiVersion"])) && !is_empty
}

/// Whether Kubernetes itself has, or has had, the group of this API version.
pub fn is_built_in(api_version: &str) -> bool {
    let group = group_of(api_version);
    let is_listed = |name| BUILT_IN.split_whitespace().any(|it| it == name);
    group.strip_suffix(".k8s.io").map_or(!group.contains('.'), is_listed)
}

/// The finalizer by which the controller of such a resource may delete that data along with it.
pub fn finalizer(live: &Value) -> Option<&str> {
    let mut finalizers = items(&live["metadata"]["finalizers"]).iter().map(text);
    finalizers.find(|name| !DELETION_FINALIZERS.contains(name)).filter(|_| may_stand_for_data(live))
}

/// Whether an object of a manifest needs this other one: it is in that Namespace, is of the kind of that CRD, or names
/// that claim, volume, Secret or ConfigMap. `home` is the release's namespace.
pub fn needs(object: &Value, other: &Value, home: &str) -> bool {
    let (kind, name) = (text(&other["kind"]), text(&other["metadata"]["name"]));
    let word = match kind {
        "Namespace" => return namespace_of(object, home) == name,
        "CustomResourceDefinition" => {
            let group = group_of(text(&object["apiVersion"]));
            return other["spec"]["group"] == group && other["spec"]["names"]["kind"] == object["kind"];
        }
        "PersistentVolumeClaim" if makes_claim(object, name) => return true,
        "PersistentVolumeClaim" => "claim",
        "PersistentVolume" => "volumename",
        _ => &kind.to_lowercase(),
    };
    refers_to(object, word, name, false)
}

/// Whether a StatefulSet would use the claim of this name for one of its replicas.
fn makes_claim(set: &Value, name: &str) -> bool {
    let stem = |template: &Value| format!("{}-{}", text(&template["metadata"]["name"]), text(&set["metadata"]["name"]));
    let own = name.rsplit_once('-').map(|(stem, _)| stem);
    items(&set["spec"]["volumeClaimTemplates"]).iter().any(|template| own == Some(&stem(template)))
}

/// Whether the `name` stands under a key with this word in it, or in the field `name` there.
fn refers_to(value: &Value, word: &str, name: &str, is_under_word: bool) -> bool {
    let is_reference = |key: &str| key.to_lowercase().contains(word) || (is_under_word && key == "name");
    (is_under_word && value == name)
        || entries(value).any(|(key, field)| refers_to(field, word, name, is_reference(key)))
        || items(value).iter().any(|item| refers_to(item, word, name, is_under_word))
}

/// The sync option of this name, `Prune` or `Delete`, if it keeps Argo CD from deleting the object unasked.
pub fn sync_option<'a>(annotation: &'a str, name: &str) -> Option<&'a str> {
    let forbids = |option: &&str| matches!(option.strip_prefix(name), Some("=false" | "=confirm"));
    annotation.split(',').map(str::trim).find(forbids)
}

/// The annotation with an object's sync options.
pub fn sync_options(object: &Value) -> &str {
    text(&object["metadata"]["annotations"][names::ARGO_SYNC_OPTIONS])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_needs_what_it_names_or_is_in() {
        let named = |kind: &str, name: &str| json!({"kind": kind, "metadata": {"name": name}});
        let pod =
            json!({"envFrom": [{"secretRef": {"name": "login"}}], "volumes": [{"name": "logs", "claimName": "data"}]});
        let mut set = named("StatefulSet", "db");
        set["spec"] = json!({"template": pod, "volumeClaimTemplates": [named("", "wal")]});
        for (kind, name, is_needed) in [
            ("Secret", "login", true),
            ("Secret", "data", false),
            ("PersistentVolumeClaim", "data", true),
            ("PersistentVolumeClaim", "wal-db-0", true),
            ("PersistentVolumeClaim", "logs", false),
            ("Namespace", "shop", true),
            ("Namespace", "other", false),
        ] {
            assert_eq!(needs(&set, &named(kind, name), "shop"), is_needed, "{kind} {name}");
        }
    }

    #[test]
    fn a_finalizer_counts_on_a_custom_resource_that_may_hold_something() {
        for (api_version, kind, name, counts) in [
            ("acid.zalan.do/v1", "postgresql", "a.example/b", true),
            ("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "a.example/b", true),
            ("objectstorage.k8s.io/v1alpha1", "BucketClaim", "a.example/b", true),
            ("rbac.authorization.k8s.io/v1", "Role", "a.example/b", false),
            ("a.example/v1", "BackupPolicy", "a.example/b", true),
            ("ops.shturval.tech/v1beta2", "ShturvalServiceConfig", names::FINALIZER, true),
            ("acid.zalan.do/v1", "postgresql", "foregroundDeletion", false),
            ("keda.sh/v1alpha1", "ScaledObject", "finalizer.keda.sh", false),
            ("kyverno.io/v1", "ClusterPolicy", "a.example/b", false),
            ("gateway.networking.k8s.io/v1", "HTTPRoute", "a.example/b", false),
            ("v1", "Service", "service.kubernetes.io/load-balancer-cleanup", false),
        ] {
            let live = json!({"apiVersion": api_version, "kind": kind, "metadata": {"finalizers": [name]}});
            assert_eq!(finalizer(&live).is_some(), counts, "{kind} with {name}");
        }
    }
}
