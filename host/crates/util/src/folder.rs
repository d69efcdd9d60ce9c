//! Folders that somebody may remove while the operator runs.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// Creates the folder and its parents, for this user alone, unless it exists. Call it before each write into a cache.
pub fn ensure(path: &Path) -> std::io::Result<&Path> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map(|()| path)
}
