//! Labels, annotations and other names that are stored in the cluster. None of them may change.

/// The API group of the custom resources.
pub const GROUP: &str = "ops.shturval.tech";
/// The finalizer on a service or repository that has cleaning up to do.
pub const FINALIZER: &str = "ops.shturval.tech/finalizer";
/// The field manager of the operator's own writes, and the source of its Events.
pub const FIELD_MANAGER: &str = "shturval-operator";
/// Helm's field manager, which is the name of its executable.
pub const HELM_MANAGER: &str = "helm";
/// The service that is the operator itself.
pub const OWN_SERVICE: &str = "shturval-services";

/// On a service: a copy of `spec.serviceclass`, if that is a valid label value.
pub const CLASS_LABEL: &str = "shturval.tech/class";
/// On a release's namespace: `"true"`, unless it had a value already.
pub const SYSTEM_NAMESPACE_LABEL: &str = "shturval.tech/system-namespace";
/// On a patch: its target.
pub const TARGET_LABEL: &str = "ops.shturval.tech/ssc";
/// On a service: where its release is.
pub const LOCATION_LABEL: &str = "ops.shturval.tech/release-namespace";
/// On a service: what its release is called, if that is not the service's own name.
pub const RELEASE_LABEL: &str = "ops.shturval.tech/release-name";
/// On a service: how often `atomic` has undone the same inputs.
pub const FAILURES_LABEL: &str = "ops.shturval.tech/failures";
/// On a release: a hash of the users' plugins that transformed its objects.
pub const TRANSFORMS_LABEL: &str = "ops.shturval.tech/transforms";
/// On a release: what those plugins have changed in its objects, as a hash or a word.
pub const EFFECT_LABEL: &str = "ops.shturval.tech/transforms-effect";
/// On a release whose `after` hooks are still to run: the operation and its key.
pub const AFTER_HOOKS_LABEL: &str = "ops.shturval.tech/after-hooks";
/// On a release that the operator uninstalls: the last revision that worked, and the key of the hooks.
pub const UNINSTALL_LABEL: &str = "ops.shturval.tech/uninstall";
/// On a release whose earlier revisions may have left objects that are still to be removed.
pub const LEFTOVERS_LABEL: &str = "ops.shturval.tech/leftovers";
/// On a release: the uid of the service that it belongs to.
pub const SERVICE_UID_LABEL: &str = "ops.shturval.tech/service-uid";
/// On a release: the start of one label for each patch and plugin that it was built with.
pub const INPUT_LABEL_PREFIX: &str = "ops.shturval.tech/input-";
/// On a release: the start of one label for its service and for each patch, if that had `valuesFrom`.
pub const VALUES_FROM_LABEL_PREFIX: &str = "ops.shturval.tech/values-from-";
/// On a revision with values that have come from a Secret.
pub const SECRET_VALUES_LABEL: &str = "ops.shturval.tech/secret-values";
/// On a release whose service a patch has made manual.
pub const MANUAL_LABEL: &str = "ops.shturval.tech/manual";
/// On a release that misses a patch or plugin: the state of the service when that was noticed.
pub const HELD_LABEL: &str = "ops.shturval.tech/held";
/// On a revision that the operator has made: its number, and the operation. Its description may be any text.
pub const OPERATION_LABEL: &str = "ops.shturval.tech/operation";
/// On a revision that has, or follows one that has, the nulls which kubectl has dropped from the manifests.
pub const NULLS_LABEL: &str = "ops.shturval.tech/nulls";
/// On the Lease by which a process of the operator shows that it lives.
pub const PRESENCE_LABEL: &str = "ops.shturval.tech/operator";
/// On a revision that is being verified, or has been.
pub const ROLLOUT_LABEL: &str = "ops.shturval.tech/rollout";
/// On the revision to go back to: the inputs that are rejected.
pub const REJECTED_LABEL: &str = "ops.shturval.tech/rejected";
/// On a revision: the values of [`FORCE`] and [`ROLLBACK_TO`] that have acted.
pub const REQUESTS_LABEL: &str = "ops.shturval.tech/requests";

/// Annotation on a service: the name that its Helm release is to have.
pub const WANTED_RELEASE: &str = "ops.shturval.tech/release-name";
/// Annotation on a service: its [`PrunePolicy`](crate::PrunePolicy).
pub const PRUNE: &str = "ops.shturval.tech/prune";
/// Annotation on a service: each new value asks for one more try.
pub const RETRY: &str = "ops.shturval.tech/retry";
/// Annotation on a service: the token of the one change that may do what going back could not undo.
pub const APPROVE: &str = "ops.shturval.tech/approve";
/// Annotation on a service: each new value upgrades it once.
pub const FORCE: &str = "ops.shturval.tech/force";
/// Annotation on a service: with any text but `false`, nothing is changed or repaired.
pub const SUSPEND: &str = "ops.shturval.tech/suspend";
/// Annotation on a service: its [`RollbackPolicy`](crate::RollbackPolicy).
pub const ROLLBACK: &str = "ops.shturval.tech/rollback";
/// Annotation on a service: `REVISION/TOKEN`. Each new value takes the release back to that revision.
pub const ROLLBACK_TO: &str = "ops.shturval.tech/rollback-to";
/// Annotation on a service: the time that an upgrade has to become healthy.
pub const ROLLOUT_TIMEOUT: &str = "ops.shturval.tech/rollout-timeout";
/// Annotation on a service: the time for which an upgrade has to stay healthy.
pub const ROLLOUT_SOAK: &str = "ops.shturval.tech/rollout-soak";
/// Annotation on a service: whether the chart's Helm tests have to pass too.
pub const ROLLOUT_TEST: &str = "ops.shturval.tech/rollout-test";
/// Annotation on a service: its [`DeletionPolicy`](crate::DeletionPolicy).
pub const DELETION_POLICY: &str = "ops.shturval.tech/deletion-policy";
/// Annotation on a service: its [`DriftPolicy`](crate::DriftPolicy). On an object, `ignore` stops its repair.
pub const DRIFT: &str = "ops.shturval.tech/drift";
/// Annotation on a service: its [`IgnoreRules`](crate::IgnoreRules).
pub const DRIFT_IGNORE: &str = "ops.shturval.tech/drift-ignore";
/// Annotation on a service: its [`KeptObject`](crate::KeptObject)s, as JSON.
pub const KEPT: &str = "ops.shturval.tech/kept-objects";
/// Annotation on an object: the JSON pointers of the fields that keep their live values.
pub const DRIFT_IGNORE_FIELDS: &str = "ops.shturval.tech/drift-ignore-fields";
/// Annotation on an object: with `ignore`, it gets no health verdict.
pub const HEALTH: &str = "ops.shturval.tech/health";
/// Set by a hook on an object that several releases may render.
pub const SHARED: &str = "ops.shturval.tech/shared";
/// Annotation on a revision whose change is under way: the operator's process that makes it.
pub const WRITER: &str = "ops.shturval.tech/writer";
/// Annotation on such a revision: how far the change has come.
pub const PROGRESS: &str = "ops.shturval.tech/progress";
/// On an object that an earlier version of the operator has given a temporary `helm.sh/resource-policy`.
pub const PINNED: &str = "ops.shturval.tech/pinned";
/// On an object that was there before the operator made it a part of a release, and that no uninstall deletes.
pub const ADOPTED: &str = "ops.shturval.tech/adopted";
/// On an object from a chart's `crds/`: the services that have it there.
pub const APPLIED_BY: &str = "ops.shturval.tech/applied-by";
/// Only ever in memory: why a part of the object could not be read.
pub const UNREADABLE: &str = "ops.shturval.tech/unreadable";

/// The annotation in which client-side `kubectl apply` keeps the manifest that it was given.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The label that Helm sets to `Helm` on every object of a release.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Helm's annotation with the name of the release that owns an object.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
/// Helm's annotation with the namespace of the release that owns an object.
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The annotation that, set to `keep`, stops Helm from deleting an object.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// The annotation that makes an object a hook to Argo CD, and means nothing to Helm.
pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
/// The annotation with the options by which Argo CD syncs an object, between commas.
pub const ARGO_SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
