//! Helm charts that are built in memory.

use std::collections::BTreeMap;
use std::path::Path;

/// A chart, put together file by file.
#[derive(Clone)]
pub struct Chart {
    /// The name for its archive and the index. Changing it leaves Chart.yaml as it is.
    pub name: String,
    /// The version for its archive and the index. Changing it leaves Chart.yaml as it is.
    pub version: String,
    files: BTreeMap<String, Vec<u8>>,
}

impl Chart {
    /// A chart with nothing but a Chart.yaml.
    pub fn new(name: &str, version: &str) -> Self {
        let metadata = format!("apiVersion: v2\nname: {name}\nversion: \"{version}\"\n");
        Self { name: name.into(), version: version.into(), files: BTreeMap::new() }.file("Chart.yaml", metadata)
    }

    /// The chart in tests/charts/app, which renders whatever its values say.
    pub fn app(version: &str) -> Self {
        Self::new("app", version).folder(&crate::source("tests/charts/app"))
    }

    /// Adds or replaces a file. `path` is relative to the chart's root.
    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    /// Adds the files under `root`, other than those that the chart has already, such as its Chart.yaml.
    pub fn folder(mut self, root: &Path) -> Self {
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            match std::fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => drop(
                    self.files
                        .entry(path.strip_prefix(root).unwrap().display().to_string())
                        .or_insert(std::fs::read(&path).unwrap()),
                ),
            }
        }
        self
    }

    /// `NAME-VERSION.tgz`, as `helm package` names an archive.
    pub fn file_name(&self) -> String {
        format!("{}-{}.tgz", self.name, self.version)
    }

    /// The chart as a gzipped tar file.
    pub fn archive(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, content) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, format!("{}/{path}", self.name), &content[..]).unwrap();
        }
        crate::gzip(&tar.into_inner().unwrap())
    }
}
