//! Which chart version a release has to keep. A range never upgrades a release by itself.

use std::sync::Arc;

use shturval_api::{Constraint, Mode};

use crate::desired::Merge;
use crate::memory::Memory;
use crate::release::Release;
use crate::snapshot::Snapshot;

/// The version to go on with. None if it has to be chosen from the repository.
pub(super) fn kept_version<'a>(
    snapshot: &'a Snapshot,
    memory: &'a Memory,
    merge: &Merge,
    range: &Constraint,
) -> Option<&'a str> {
    let chart = &snapshot.service.spec.chart;
    let last = match working_revision(snapshot) {
        Some(current) => Some(current.version.as_str()).filter(|_| current.chart == *chart),
        // A release that was removed by hand may have left data, so it comes back at the version that it had.
        None => memory.removed_version(chart),
    };
    memory.pinned_version(merge).or(last.filter(|version| range.keeps(version)))
}

/// The revision whose chart version stays in mode auto. Values are transformed with its stored chart, which needs no
/// repository.
pub fn kept_revision<'a>(snapshot: &'a Snapshot, memory: &Memory, merge: &Merge) -> Option<&'a Arc<Release>> {
    if merge.merged.mode != Mode::Auto || snapshot.service.is_deleted() {
        return None;
    }
    let range = Constraint::parse(&snapshot.service.spec.version).ok()?;
    working_revision(snapshot).filter(|current| kept_version(snapshot, memory, merge, &range) == Some(&current.version))
}

/// A version that has never worked is not worth keeping.
fn working_revision(snapshot: &Snapshot) -> Option<&Arc<Release>> {
    snapshot.current().and(snapshot.history.deployed.as_ref())
}
