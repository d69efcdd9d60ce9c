//! Where the operator keeps its files.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shturval_util::folder;
use tempfile::TempDir;

/// How the name of a scratch folder starts, so that a later process can find those left behind.
const SCRATCH_PREFIX: &str = "run-";

/// The folders of one process: for repositories.yaml, for caches, and for temporary files that go when it ends.
pub struct Folders {
    pub config: PathBuf,
    /// Outlives the process.
    pub cache: PathBuf,
    pub scratch: TempDir,
    /// Tells the next process that the scratch folder is still in use.
    _lock: File,
    _stand_in: Option<TempDir>,
}

impl Folders {
    /// Creates the folders, and removes what killed processes have left.
    /// A folder that cannot be written is replaced by a temporary one: outside a Pod, /helm rarely can be.
    pub fn prepare(config: &Path, cache: &Path) -> Result<Self> {
        let mut fall_back = None::<TempDir>;
        let mut usable = |wanted: PathBuf| {
            let Err(error) = folder::ensure(&wanted).and_then(tempfile::tempfile_in) else {
                return anyhow::Ok(std::path::absolute(wanted)?);
            };
            let folder = fall_back
                .take()
                .map_or_else(private_temp_dir, Ok)
                .with_context(|| format!("cannot write to {}: {error}", wanted.display()))?;
            tracing::warn!(%error, "cannot write to {}; using {} instead", wanted.display(), folder.path().display());
            Ok(fall_back.insert(folder).path().into())
        };
        let (config, cache) = (usable(config.into())?, usable(cache.join("shturval"))?);
        sweep(&cache);
        let scratch = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&cache)?;
        let lock = File::open(scratch.path())?;
        lock.lock()?;
        Ok(Self { config, cache, scratch, _lock: lock, _stand_in: fall_back })
    }
}

fn private_temp_dir() -> std::io::Result<TempDir> {
    tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir()
}

/// Removes the scratch folders of processes that were killed.
fn sweep(cache: &Path) {
    for entry in std::fs::read_dir(cache).into_iter().flatten().flatten() {
        let is_scratch = entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX);
        if is_scratch && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
