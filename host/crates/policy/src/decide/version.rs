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
    // The digest takes the place of a build, so there is no telling which one Flux has installed. It is believed once.
    let hides_build =
        |version: &str| !memory.was_settled() && as_published(version, snapshot) == snapshot.service.spec.version;
    memory.pinned_version(merge).or(last.filter(|version| range.keeps(version) || hides_build(version)))
}

/// A kept version as its repository has it. Flux stores that of a chart from a registry with the digest as its build.
pub(super) fn as_published<'a>(kept: &'a str, snapshot: &'a Snapshot) -> &'a str {
    let wanted = snapshot.service.spec.version.as_str();
    let published = without_digest(kept).filter(|_| working_revision(snapshot).is_some_and(|it| it.is_by_flux()));
    published.map_or(kept, |plain| if wanted.split('+').next() == Some(plain) { wanted } else { plain })
}

/// Whether a revision has the kept version, or what that was published as.
pub(super) fn is_same_version(kept: &str, stored: &str) -> bool {
    kept == stored || (without_digest(stored).is_none() && without_digest(kept) == stored.split('+').next())
}

/// None unless the version ends as Flux would have it end.
fn without_digest(version: &str) -> Option<&str> {
    let is_digest = |build: &str| build.len() == 12 && build.bytes().all(|it| it.is_ascii_hexdigit());
    version.split_once('+').filter(|(_, build)| is_digest(build)).map(|(published, _)| published)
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
