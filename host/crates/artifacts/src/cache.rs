//! Chart archives on disk, named by their digest.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use reqwest::Response;
use shturval_api::Version;
use shturval_util::units::Bytes;
use shturval_util::{digest, folder, json, text, yaml};

use super::chart;
use super::http::copy_body;
use crate::chart::{ChartFile, ChartFolder};
use crate::error::Mismatch;

/// One download, which is held in memory until it is verified.
const MAX_ARCHIVE: Bytes = Bytes::mib(50);
/// Beyond this, archives that are not in use are evicted.
const MAX_CACHE: Bytes = Bytes::mib(512);

/// A verified chart. Its file stays in the cache for as long as this lives.
#[derive(Debug)]
pub struct Archive {
    /// The `.tgz` file, to hand to Helm.
    pub path: PathBuf,
    /// The name in its Chart.yaml.
    pub name: String,
    /// The version as its Chart.yaml spells it.
    pub version: String,
    /// Whether the chart or a subchart may bring CRDs: some folder in it is named `crds`.
    pub has_crds: bool,
    /// Of the `.tgz` file, in bytes.
    pub size: u64,
    digest: String,
    used: Mutex<Instant>,
    /// The names of the repositories that this process has fetched it from.
    pub(crate) repositories: Mutex<BTreeSet<String>>,
    unpacked: tokio::sync::Mutex<Weak<ChartFolder>>,
}

impl Archive {
    fn is(&self, name: &str, version: &str) -> bool {
        self.name == name && Version::parse(&self.version) == Version::parse(version)
    }

    /// The chart, unpacked under `scratch`. Services that use one chart at the same time share its folder.
    pub async fn folder(&self, scratch: &Path) -> Result<Arc<ChartFolder>> {
        let mut unpacked = self.unpacked.lock().await;
        let folder = match unpacked.upgrade().filter(|folder| folder.is_intact()) {
            Some(folder) => folder,
            None => ChartFolder::spawn(scratch, self.files().await?).await?,
        };
        *unpacked = Arc::downgrade(&folder);
        Ok(folder)
    }

    /// The chart's files, those of its subcharts included, read from the archive anew on every call.
    pub async fn files(&self) -> Result<Vec<ChartFile>> {
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || chart::unpack(&std::fs::read(path)?)).await?
    }
}

/// A folder of verified archives, bounded in size and shared by all repositories.
pub struct ChartCache {
    path: PathBuf,
    scratch: PathBuf,
    capacity: Bytes,
    archives: Mutex<HashMap<String, Arc<Archive>>>,
}

impl ChartCache {
    /// Creates the folder if need be.
    /// `path` outlives the process. `scratch` is for temporary files, on the same file system.
    pub fn open(path: &Path, scratch: &Path) -> Result<Self> {
        folder::ensure(path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { path: path.into(), scratch: scratch.into(), capacity: MAX_CACHE, archives: Mutex::default() })
    }

    /// The folder for temporary files.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The archive of a chart, checked against its name, its version, and its SHA-256 if that is given.
    /// `download` is awaited only if the archive is not cached. Without a digest it always is.
    pub async fn get(
        &self,
        name: &str,
        version: &str,
        digest: Option<&str>,
        download: impl Future<Output = Result<Response>>,
    ) -> Result<Arc<Archive>> {
        let expected = digest.map(|digest| digest.trim_start_matches("sha256:").to_ascii_lowercase());
        let archive = match expected.as_ref().and_then(|digest| self.cached(digest)) {
            Some(archive) => archive,
            None => {
                let mut bytes = Vec::new();
                let actual = copy_body(download.await?, &mut bytes, MAX_ARCHIVE).await?;
                if let Some(expected) = expected {
                    ensure!(
                        expected == actual,
                        Mismatch(format!(
                            "the archive of version {version} has digest {actual}, but the repository says {expected}"
                        ))
                    );
                }
                self.store(&bytes, actual)?
            }
        };
        // Otherwise the release would never match its spec, and be upgraded for ever.
        ensure!(
            archive.is(name, version),
            Mismatch(format!("the archive of version {version} holds chart {} {}", archive.name, archive.version))
        );
        *archive.used.lock() = Instant::now();
        Ok(archive)
    }

    /// The archives of this chart that this process has fetched from the repository. There are several if the version
    /// has been published again.
    pub fn fetched(&self, repository: &str, name: &str, version: &str) -> Vec<Arc<Archive>> {
        let is_wanted = |it: &&Arc<Archive>| it.is(name, version) && it.repositories.lock().contains(repository);
        self.archives.lock().values().filter(is_wanted).cloned().collect()
    }

    /// The file is checked on every use: it may have been damaged or removed.
    fn cached(&self, digest: &str) -> Option<Arc<Archive>> {
        // The repository's text must not lead out of the folder.
        hex::decode(digest).ok()?;
        let bytes = text::read_at_most(std::fs::File::open(self.path_of(digest)).ok()?, MAX_ARCHIVE).ok()?;
        if digest::sha256(&bytes) != digest {
            return None;
        }
        let known = self.archives.lock().get(digest).cloned();
        known.or_else(|| self.store(&bytes, digest.into()).ok())
    }

    fn path_of(&self, digest: &str) -> PathBuf {
        self.path.join(format!("{digest}.tgz"))
    }

    fn store(&self, bytes: &[u8], digest: String) -> Result<Arc<Archive>> {
        let files = chart::unpack(bytes)?;
        let metadata = files.iter().find(|file| file.path == "Chart.yaml").context("the archive has no Chart.yaml")?;
        let metadata = yaml::parse(&text::decode(&metadata.content)?).context("Chart.yaml")?;
        let version = &metadata["version"];
        let archive = Archive {
            path: self.path_of(&digest),
            name: json::text(&metadata["name"]).into(),
            version: version.as_str().map_or_else(|| version.to_string(), str::to_owned),
            has_crds: files.iter().any(|file| file.path.split('/').any(|folder| folder == "crds")),
            digest: digest.clone(),
            size: bytes.len() as u64,
            used: Mutex::new(Instant::now()),
            repositories: Mutex::default(),
            unpacked: Default::default(),
        };
        let mut archives = self.archives.lock();
        self.make_room(&mut archives, archive.size)?;
        let partial = tempfile::NamedTempFile::new_in(folder::ensure(&self.scratch)?)?;
        std::fs::write(&partial, bytes).context("cannot write to the chart cache")?;
        partial.persist(&archive.path)?;
        Ok(archives.entry(digest).or_insert(Arc::new(archive)).clone())
    }

    /// Evicts what an earlier process left and this one has not used, then the least recently used.
    fn make_room(&self, archives: &mut HashMap<String, Arc<Archive>>, needed: u64) -> Result<()> {
        let mut files = Vec::new();
        for entry in std::fs::read_dir(folder::ensure(&self.path)?)?.flatten() {
            let known = archives.get(entry.file_name().to_string_lossy().trim_end_matches(".tgz"));
            let is_in_use = known.is_some_and(|archive| Arc::strong_count(archive) > 1);
            files.push((
                known.map(|it| (*it.used.lock(), it.digest.clone())),
                is_in_use,
                entry.metadata()?.len(),
                entry,
            ));
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        let mut total = needed + files.iter().map(|file| file.2).sum::<u64>();
        for (known, _, size, entry) in files.into_iter().filter(|file| !file.1) {
            if total > self.capacity.0 && std::fs::remove_file(entry.path()).is_ok() {
                total -= size;
                known.inspect(|(_, digest)| drop(archives.remove(digest)));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_stays_bounded_and_keeps_what_is_in_use() {
        let root = tempfile::tempdir().unwrap();
        let mut cache = ChartCache::open(&root.path().join("charts"), root.path()).unwrap();
        let archives: Vec<_> = (0..4)
            .map(|minor| chart::pack(&[("a/Chart.yaml", format!("name: a\nversion: 1.{minor}.0").as_bytes())]))
            .collect();
        cache.capacity = Bytes(archives[0].len() as u64 * 5 / 2);
        let store = |bytes: &Vec<u8>| cache.store(bytes, digest::sha256(bytes)).unwrap();
        let in_use = store(&archives[0]);
        let others: Vec<_> = archives[1..].iter().map(|bytes| store(bytes).path.clone()).collect();
        assert_eq!(
            [&in_use.path, &others[0], &others[1], &others[2]].map(|path| path.exists()),
            [true, false, false, true]
        );

        std::fs::write(&in_use.path, "damaged").unwrap();
        assert!(cache.cached(&in_use.digest).is_none());
    }
}
