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
    /// The names of the processes that have used this cache, and have been killed.
    pub killed: Vec<String>,
    /// Tells the next process that the scratch folder is still in use.
    _lock: File,
    _stand_in: Option<TempDir>,
}

impl Folders {
    /// Creates the folders, and removes what killed processes have left. `process` is the name of this one.
    /// A folder that cannot be written is replaced by a temporary one: outside a Pod, /helm rarely can be.
    pub fn prepare(config: &Path, cache: &Path, process: &str) -> Result<Self> {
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
        let killed = sweep(&cache);
        let scratch =
            tempfile::Builder::new().prefix(&format!("{SCRATCH_PREFIX}{process}")).rand_bytes(0).tempdir_in(&cache)?;
        let lock = File::open(scratch.path())?;
        lock.lock()?;
        Ok(Self { config, cache, scratch, killed, _lock: lock, _stand_in: fall_back })
    }
}

fn private_temp_dir() -> std::io::Result<TempDir> {
    tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir()
}

/// Removes the scratch folders of processes that were killed, and returns their names.
fn sweep(cache: &Path) -> Vec<String> {
    let mut killed = Vec::new();
    for entry in std::fs::read_dir(cache).into_iter().flatten().flatten() {
        let Some(process) = entry.file_name().to_string_lossy().strip_prefix(SCRATCH_PREFIX).map(String::from) else {
            continue;
        };
        if File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = std::fs::remove_dir_all(entry.path());
            killed.push(process);
        }
    }
    killed
}
