//! The order in which Helm installs and uninstalls kinds.

const INSTALL: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy \
    PodDisruptionBudget ServiceAccount Secret SecretList ConfigMap StorageClass PersistentVolume PersistentVolumeClaim \
    CustomResourceDefinition ClusterRole ClusterRoleList ClusterRoleBinding ClusterRoleBindingList Role RoleList \
    RoleBinding RoleBindingList Service DaemonSet Pod ReplicationController ReplicaSet Deployment \
    HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService MutatingWebhookConfiguration \
    ValidatingWebhookConfiguration";

/// Sorts kinds for an install. Those that Helm does not know come last, by name.
pub fn of_install(kind: &str) -> (usize, String) {
    (position(kind).unwrap_or(usize::MAX), kind.into())
}

/// Sorts kinds for an uninstall. It is the reverse, but Services go before their workloads, and unknown kinds still last.
pub fn of_uninstall(kind: &str) -> (usize, String) {
    let place = if kind == "Service" { position("IngressClass") } else { position(kind) };
    (place.map_or(usize::MAX, |place| INSTALL.len() - place), kind.into())
}

fn position(kind: &str) -> Option<usize> {
    INSTALL.split(' ').position(|known| known == kind)
}
