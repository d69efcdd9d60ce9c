//! Labels, annotations and other names that are stored in the cluster. None of them may change.

pub const GROUP: &str = "ops.shturval.tech";
pub const FINALIZER: &str = "ops.shturval.tech/finalizer";
pub const FIELD_MANAGER: &str = "shturval-operator";
/// The service that is the operator itself.
pub const OWN_SERVICE: &str = "shturval-services";

pub const CLASS_LABEL: &str = "shturval.tech/class";
pub const SYSTEM_NAMESPACE_LABEL: &str = "shturval.tech/system-namespace";
/// On a patch: its target.
pub const TARGET_LABEL: &str = "ops.shturval.tech/ssc";
/// On a service: where its release is.
pub const LOCATION_LABEL: &str = "ops.shturval.tech/release-namespace";
/// On a release: a hash of the users' plugins that transformed its objects.
pub const TRANSFORMS_LABEL: &str = "ops.shturval.tech/transforms";
/// On a release whose `after` hooks are still to run: the operation and its key.
pub const AFTER_HOOKS_LABEL: &str = "ops.shturval.tech/after-hooks";

pub const DELETION_POLICY: &str = "ops.shturval.tech/deletion-policy";
pub const DRIFT: &str = "ops.shturval.tech/drift";
pub const DRIFT_IGNORE_FIELDS: &str = "ops.shturval.tech/drift-ignore-fields";
pub const HEALTH: &str = "ops.shturval.tech/health";
/// Set by a hook on an object that several releases may render.
pub const SHARED: &str = "ops.shturval.tech/shared";
/// Only ever in memory: why a part of the object could not be read.
pub const UNREADABLE: &str = "ops.shturval.tech/unreadable";

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
