//! The files of a chart.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use shturval_util::units::Bytes;
use shturval_util::{folder, text};

/// Helm's own limit.
const MAX_UNPACKED: Bytes = Bytes::mib(100);
/// Bounds an archive of tiny files, which the limit on size would let through.
const MAX_FILES: usize = 20_000;
/// Bounds the recursion into archives within archives.
const MAX_SUBCHART_DEPTH: usize = 10;

/// One regular file of a chart.
#[derive(Clone, Debug)]
pub struct ChartFile {
    /// Relative to the chart's root.
    pub path: String,
    /// Its bytes, which need not be text.
    pub content: Vec<u8>,
}

/// The files of a `.tgz` archive. Packed subcharts are unpacked into `charts/NAME/`.
pub fn unpack(archive: &[u8]) -> Result<Vec<ChartFile>> {
    let (mut files, mut budget) = (Vec::new(), MAX_UNPACKED);
    unpack_into(archive, None, &mut files, &mut budget).context("the archive is not a chart")?;
    Ok(files)
}

fn unpack_into(archive: &[u8], parent: Option<&str>, files: &mut Vec<ChartFile>, budget: &mut Bytes) -> Result<()> {
    ensure!(archive.starts_with(&[0x1f, 0x8b]), "it is not gzipped");
    let tar = text::read_at_most(flate2::read::GzDecoder::new(archive), *budget)
        .with_context(|| format!("unpacking at most {MAX_UNPACKED}"))?;
    budget.0 -= tar.len() as u64;
    for entry in tar::Archive::new(&tar[..]).entries()? {
        let entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let Some((_, inner)) = name.split_once('/').filter(|_| entry.header().entry_type().is_file()) else { continue };
        ensure!(!inner.starts_with('/') && inner.split('/').all(|part| part != ".."), "{name:?} leads outside it");
        ensure!(files.len() < MAX_FILES, "it has more than {MAX_FILES} files");
        let path = parent.map_or_else(|| inner.to_owned(), |parent| format!("{parent}/{name}"));
        let content = text::read_at_most(entry, MAX_UNPACKED)?;
        match path.rsplit_once('/') {
            Some((folder, file))
                if folder.rsplit('/').next() == Some("charts")
                    && file.ends_with(".tgz")
                    && !inner.starts_with("files/") =>
            {
                ensure!(
                    folder.matches("charts").count() <= MAX_SUBCHART_DEPTH,
                    "subcharts nest deeper than {MAX_SUBCHART_DEPTH}"
                );
                unpack_into(&content, Some(folder), files, budget)?;
            }
            _ => files.push(ChartFile { path, content }),
        }
    }
    Ok(())
}

/// A chart unpacked for plugins to read. No path leads out of it.
#[derive(Debug)]
pub struct ChartFolder {
    root: Dir,
    /// Every file's path from the chart's root, sorted.
    pub paths: Vec<String>,
    temporary: tempfile::TempDir,
}

impl ChartFolder {
    /// [`ChartFolder::create`] on a thread that may block.
    pub async fn spawn(scratch: &Path, files: Vec<ChartFile>) -> Result<Arc<Self>> {
        let scratch = scratch.to_owned();
        tokio::task::spawn_blocking(move || Self::create(&scratch, files).map(Arc::new)).await?
    }

    /// Writes the files into a new folder under `scratch`, which is removed when this is dropped.
    pub fn create(scratch: &Path, files: Vec<ChartFile>) -> Result<Self> {
        let temporary =
            folder::ensure(scratch).and_then(tempfile::tempdir_in).context("cannot create a temporary folder")?;
        let root = Dir::open_ambient_dir(temporary.path(), ambient_authority())?;
        for file in &files {
            root.create_dir_all(Path::new(&file.path).parent().unwrap_or(Path::new("")))?;
            root.write(&file.path, &file.content).with_context(|| format!("cannot unpack {}", file.path))?;
        }
        let mut paths: Vec<_> = files.into_iter().map(|file| file.path).collect();
        paths.sort();
        Ok(Self { root, paths, temporary })
    }

    /// False once somebody has removed any of it.
    pub fn is_intact(&self) -> bool {
        self.paths.iter().all(|path| self.temporary.path().join(path).exists())
    }

    /// The content of one file. A path that leads outside is `PermissionDenied`.
    pub fn read(&self, path: &str) -> std::io::Result<Vec<u8>> {
        self.root.read(path)
    }
}

#[cfg(test)]
pub(super) fn pack(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, *content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subcharts_are_unpacked_in_place() {
        let subchart = pack(&[("b/Chart.yaml", b"")]);
        let files = unpack(&pack(&[("a/Chart.yaml", b""), ("a/charts/b-1.0.0.tgz", &subchart)])).unwrap();
        assert_eq!(files.iter().map(|file| &file.path).collect::<Vec<_>>(), ["Chart.yaml", "charts/b/Chart.yaml"]);
    }

    #[test]
    fn escapes_and_bombs_are_refused() {
        let cause = |archive: Vec<u8>| format!("{:#}", unpack(&archive).unwrap_err());
        assert!(cause(pack(&[("a/../../etc/x", b"")])).contains("leads outside"));
        assert!(cause(pack(&[("a/zeros", &vec![0; 101 << 20])])).contains("limit of 100 MiB"));
    }
}
