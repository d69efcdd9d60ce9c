//! Every reason that a condition or an Event can carry. Alerts match these spellings.

use std::fmt;
use std::time::Duration;

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($name),* }

        const ALL: &[Reason] = &[$(Reason::$name),*];
    };
}

reasons! {
    // Repositories.
    Registered, IndexFetched, ErrorAddHelmRepo, ErrorCheckHelmRepo, ErrorRemoveHelmRepo,
    // Install.
    Installed, Installing, Upgrading, RuntimeRepositoryNotReady, RepositoryNotUpdated, WaitingInstallDependency,
    ErrConvertParams, ErrCheckSscStatus, ErrorInstallService, ErrorUpdateService, ErrorRollbackService, ReleasePending,
    ReleaseRollback, NamespaceChangeRefused, SelfUpdateInProgress, PatchesMissing,
    // Plugins, as a service sees them.
    PluginNotReady, PluginFailed, HookWaiting, HookRefused,
    // Sync.
    InSync, DriftIgnored, DriftDetected, DriftConflict, SharedObjectConflict, GitOpsEngineNotReady,
    ErrorRenderManifests, ErrorCheckValuesDrift, ErrorCheckDrift,
    // Healthy.
    Healthy, ErrorCheckServiceHealth, ErrorServiceNotHealthy,
    // Uninstall.
    Uninstalled, ServiceIsCritical, WaitingUninstallDependency, ServiceUninstalling, ErrorRemoveService,
    ErrorConvertParams, ErrorCheckSscStatus,
    // Patch and UpdateNamespace.
    PatchesApplied, PatchFailed, NamespaceLabelled, GetNamespaceFailed, UpdateNamespaceFailed,
    // Ready, Progressing and Degraded.
    Ready, Manual, Absent, Settled,
    // Patches.
    Accepted, Applied, SSCNotFound, NotAppliedYet,
    // Plugins.
    Loaded, Loading, InvalidSpec, SourceUnavailable, DigestMismatch, InvalidComponent, InvalidSettings,
    // Events alone.
    Upgraded, DriftRepaired, ReleaseKept, ExtraArgIgnored, CrdSkipped, PluginSkipped, ObjectKept,
}

impl Reason {
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().copied().find(|reason| reason.to_string() == name)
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
    pub reason: Reason,
    pub message: String,
    /// When to look again even if nothing changes.
    pub retry: Option<Duration>,
}

impl Blocker {
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self { reason, message: format!("{message:#}"), retry: None }
    }

    pub fn retry_in(self, delay: Duration) -> Self {
        Self { retry: Some(delay), ..self }
    }
}

impl Reason {
    /// For `map_err`.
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
