//! Every reason that a condition or an Event can carry. Alerts match these spellings.

use std::fmt;
use std::time::Duration;

macro_rules! reasons {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {
        /// The `reason` of a condition or an Event, spelt as the variant is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($(#[$doc])* $name),* }

        const ALL: &[Reason] = &[$(Reason::$name),*];
    };
}

reasons! {
    // Repositories.
    /// The repository's URL and credentials are usable, and it is registered.
    Registered,
    /// The repository's index is fetched, or its registry answers.
    IndexFetched,
    /// The repository's URL or Secret is unusable, or `repositories.yaml` cannot be written.
    ErrorAddHelmRepo,
    /// The repository does not answer, refuses, or sends no index.
    ErrorCheckHelmRepo,
    /// A deleted repository cannot be taken out of `repositories.yaml`.
    ErrorRemoveHelmRepo,

    // Install.
    /// The release has the wanted chart, version and values. Also the Event of a finished install.
    Installed,
    /// An install is about to start, or is running.
    Installing,
    /// An upgrade is about to start, or is running.
    Upgrading,
    /// The service's repository does not exist, or is not registered.
    RuntimeRepositoryNotReady,
    /// The index of the service's repository is not fetched yet, or cannot be.
    RepositoryNotUpdated,
    /// A dependency is missing, not ready, or part of a cycle.
    WaitingInstallDependency,
    /// `spec.version`, a value in `spec.extraargs` or `valuesFrom`, or an annotation about rollouts cannot be parsed.
    ErrConvertParams,
    /// The release's Secrets cannot be read, which holds up an install or upgrade.
    ErrCheckSscStatus,
    /// The install failed, or its chart could not be fetched.
    ErrorInstallService,
    /// The upgrade failed, or its chart could not be fetched.
    ErrorUpdateService,
    /// A rollback failed, or the recovery from an operation that was cut off.
    ErrorRollbackService,
    /// The newest revision is pending or being uninstalled, and not by this process.
    ReleasePending,
    /// A rejected revision, or an operation that was cut off, is being undone.
    ReleaseRollback,
    /// The newest revision has yet to become healthy, stay so, or pass its tests.
    RolloutVerifying,
    /// The newest revision has failed its verification, and there is no verified one to go back to.
    RolloutFailed,
    /// The release has gone back to an earlier revision, and its current inputs are not tried again.
    RolloutRejected,
    /// Three attempts with `atomic` have failed at the current inputs, which are not tried again.
    RetriesExhausted,
    /// The change has a step that going back could not undo, and waits for the annotation `approve`.
    ApprovalRequired,
    /// A change or an uninstall waits until the service is resumed.
    Suspended,
    /// `spec.namespace` is not where the release is.
    NamespaceChangeRefused,
    /// The annotation `release-name` is not what the release is called.
    ReleaseNameChangeRefused,
    /// An earlier service has the release that this one names.
    ReleaseConflict,
    /// Changes are paused because the operator's own release is changing, or has just changed.
    SelfUpdateInProgress,
    /// A patch or plugin that the release was built with has been lost, as in a restore.
    PatchesMissing,
    /// A Secret or ConfigMap of `valuesFrom` is missing or cannot be read, or the field itself has been lost.
    ValuesNotFound,

    // Plugins, as a service sees them.
    /// A plugin that selects the service is not loaded.
    PluginNotReady,
    /// A hook failed, or its writes did.
    PluginFailed,
    /// A hook says wait, or an object that a hook deleted is still there.
    HookWaiting,
    /// A hook refuses the change.
    HookRefused,

    // Sync.
    /// The objects are as the release declares them.
    InSync,
    /// Drift is not looked for, because the policy is `ignore` or the service is suspended.
    DriftIgnored,
    /// Something was changed by hand, and stays so because the policy is `warn`.
    DriftDetected,
    /// Something keeps undoing a repair.
    DriftConflict,
    /// Two releases disagree about an object's content, or about which owns it.
    SharedObjectConflict,
    /// The watch on one of the release's kinds cannot start.
    GitOpsEngineNotReady,
    /// The stored manifest cannot be parsed whole, or a plugin failed to transform the rendered objects.
    ErrorRenderManifests,
    /// Upgrades are stopped, because the release still differs after several in a row.
    ErrorCheckValuesDrift,
    /// An object cannot be read or repaired, or the drift policy is misspelt.
    ErrorCheckDrift,

    // Healthy.
    /// The release's objects are healthy.
    Healthy,
    /// Health cannot be judged: an object cannot be read, or a health plugin failed.
    ErrorCheckServiceHealth,
    /// An object, or the service as a whole, is neither healthy nor suspended.
    ErrorServiceNotHealthy,

    // Uninstall.
    /// There is no release. Also the Event of a finished uninstall.
    Uninstalled,
    /// The uninstall is refused: the service is critical, or is the operator itself.
    ServiceIsCritical,
    /// Releases that depend on this one still exist.
    WaitingUninstallDependency,
    /// The uninstall is about to start or is running, or its objects are not gone yet.
    ServiceUninstalling,
    /// The uninstall failed.
    ErrorRemoveService,
    /// The deletion policy or a value in `spec.extraargs` cannot be parsed, which holds up an uninstall.
    ErrorConvertParams,
    /// The Secrets of this release or another cannot be read, which holds up an uninstall.
    ErrorCheckSscStatus,

    // Patch and UpdateNamespace.
    /// The service's patches are merged.
    PatchesApplied,
    /// The merge plugin failed, or the service or one of its patches cannot be read.
    PatchFailed,
    /// The release's namespace has its label.
    NamespaceLabelled,
    /// The release's namespace is gone, or cannot be read.
    GetNamespaceFailed,
    /// The release's namespace cannot be labelled.
    UpdateNamespaceFailed,

    // Ready, Progressing and Degraded.
    /// The service or repository is ready.
    Ready,
    /// The service counts as ready, because nothing is checked in mode `manual`.
    Manual,
    /// The service is not ready: no release is wanted, and there is none.
    Absent,
    /// `Progressing` or `Degraded` is false: nothing is under way, or nothing is at fault.
    Settled,

    // Patches.
    /// The patch's service exists.
    Accepted,
    /// The patch is in its service's merged values. The upgrade may still be to come.
    Applied,
    /// The patch's service does not exist.
    SSCNotFound,
    /// The service has not merged this version of the patch.
    NotAppliedYet,

    // Plugins.
    /// The plugin's current spec is loaded.
    Loaded,
    /// The component is being fetched and compiled.
    Loading,
    /// The plugin's source, selector, limits or grants are not valid.
    InvalidSpec,
    /// The component cannot be fetched.
    SourceUnavailable,
    /// The component's digest is not `source.sha256`.
    DigestMismatch,
    /// No key of `verify` has signed the component, or a service's chart.
    SignatureInvalid,
    /// The file is no WebAssembly component, or does not fit the plugin contract.
    InvalidComponent,
    /// The compiler has passed a limit, was killed, or cannot store its code.
    CompilerFailed,
    /// The plugin rejects `spec.settings`, or failed while checking them.
    InvalidSettings,

    // Events alone.
    /// An upgrade has finished.
    Upgraded,
    /// An install or upgrade has given way to a later edit, or its hook has been stopped.
    ChangeWithdrawn,
    /// An upgrade has undone somebody's `helm rollback`.
    RollbackUndone,
    /// The annotation `rollback-to` names no revision that the release can go back to.
    RollbackRefused,
    /// A rollback has left a change in place, because Kubernetes never takes it back.
    RollbackPartial,
    /// A Pod has been deleted that kept its StatefulSet from following a rollback or a fix.
    PodReplaced,
    /// An object was put back as its release declares it.
    DriftRepaired,
    /// A service was deleted, and its release left in place.
    ReleaseKept,
    /// A key of `spec.extraargs` is not on the allow-list.
    ExtraArgIgnored,
    /// A CRD in the chart's `crds/` was not applied.
    CrdSkipped,
    /// A hook with `failurePolicy: Ignore` failed, and the change went on without it.
    PluginSkipped,
    /// An object has left the release but stays in the cluster, or keeps a part that the chart drops.
    ObjectKept,
    /// A CRD or Namespace that was there already has become a part of the release.
    ObjectAdopted,
    /// Only server-side apply has objected to a change, which is therefore applied client-side.
    ClientSideApply,
}

impl Reason {
    /// These send no Event, because one that says more follows at once.
    pub const PASSING: [Self; 6] = [
        Self::Installing,
        Self::Upgrading,
        Self::ServiceUninstalling,
        Self::NotAppliedYet,
        Self::Loading,
        Self::Absent,
    ];

    /// The reason with this spelling. None for one that this operator never writes.
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().copied().find(|reason| reason.to_string() == name)
    }

    /// The spellings of all reasons.
    pub fn names() -> Vec<String> {
        ALL.iter().map(Self::to_string).collect()
    }

    /// Whether this is a stage on the way, and not a fault.
    pub fn is_progress(self) -> bool {
        use Reason::*;
        matches!(
            self,
            Installing
                | Upgrading
                | WaitingInstallDependency
                | ReleasePending
                | ReleaseRollback
                | RolloutVerifying
                | SelfUpdateInProgress
                | HookWaiting
                | WaitingUninstallDependency
                | ServiceUninstalling
                | NotAppliedYet
                | Loading
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

/// Why a condition is false.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    /// The condition's `reason`.
    pub reason: Reason,
    /// The condition's `message`: what is wrong or awaited, for a person.
    pub message: String,
    /// When to look again even if nothing changes.
    pub retry: Option<Duration>,
}

impl Blocker {
    /// A blocker without a retry. If `message` is an error, its chain of causes is included.
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self { reason, message: format!("{message:#}"), retry: None }
    }

    /// Asks for another look after `delay`, even if nothing changes.
    pub fn retry_in(self, delay: Duration) -> Self {
        Self { retry: Some(delay), ..self }
    }
}

impl Reason {
    /// A function for `map_err` that turns an error into a [`Blocker`] with this reason.
    pub fn because<E: fmt::Display>(self) -> impl FnOnce(E) -> Blocker {
        move |error| Blocker::new(self, error)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;

    use super::*;

    fn read(path: &str) -> String {
        fs::read_to_string(format!("{}/../../../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    /// The first cell of each table row, and whether the row is marked as never emitted.
    fn documented() -> Vec<(String, bool)> {
        let row =
            |line: &str| Some((line.strip_prefix("| `")?.split('`').next()?.into(), line.contains("Never emitted")));
        read("docs/conditions.md").lines().filter_map(row).collect()
    }

    #[test]
    fn the_index_of_reasons_matches_the_code() {
        let emitted: BTreeSet<_> = documented().into_iter().filter(|(_, never)| !never).map(|(name, _)| name).collect();
        assert_eq!(emitted, ALL.iter().map(Reason::to_string).collect());
    }

    #[test]
    fn an_end_to_end_test_expects_each_reason() {
        let files = fs::read_dir(format!("{}/../../../tests/tests/cluster", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let tests: String = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok()).collect();
        let untested: Vec<_> = ALL.iter().filter(|reason| !tests.contains(&format!("\"{reason}\""))).collect();
        assert!(untested.is_empty(), "{untested:?}");
    }
}
