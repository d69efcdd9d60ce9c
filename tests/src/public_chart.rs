//! Other people's charts, from a folder with two archives of each, and `NAME.yaml` where a chart needs values.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Chart, Repository, run, text, yaml};

/// Two versions of a chart.
pub struct PublicChart {
    /// As its Chart.yaml has it.
    pub name: String,
    /// Each with its archive, the older first.
    pub versions: Vec<(String, PathBuf)>,
    /// For both versions.
    pub values: Value,
}

impl PublicChart {
    /// The charts of a folder, in the order of their names.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let mut charts = BTreeMap::<String, Vec<(String, PathBuf)>>::new();
        let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        for path in files.filter(|path| path.extension().is_some_and(|it| it == "tgz")) {
            let metadata = yaml(&run(Command::new("helm").args(["show", "chart"]).arg(&path), "").ok());
            charts.entry(text(&metadata["name"]).into()).or_default().push((text(&metadata["version"]).into(), path));
        }
        let chart = |(name, mut versions): (String, Vec<(String, PathBuf)>)| {
            assert_eq!(versions.len(), 2, "the archives of {name}");
            versions.sort_by_key(|(version, _)| -> Vec<u64> {
                version.split(['v', '.', '-']).flat_map(str::parse).collect()
            });
            let values = std::fs::read_to_string(folder.join(format!("{name}.yaml"))).map_or(json!({}), |it| yaml(&it));
            Self { name, versions, values }
        };
        charts.into_iter().map(chart).collect()
    }

    /// The charts that the program's arguments name. The first is a folder, and any others pick charts by name.
    pub fn from_arguments() -> Vec<Self> {
        let arguments: Vec<_> = std::env::args().skip(1).collect();
        let (folder, wanted) = arguments.split_first().expect("give the folder of the charts");
        let mut charts = Self::all_in(Path::new(folder));
        charts.retain(|chart| wanted.is_empty() || wanted.contains(&chart.name));
        assert!(!charts.is_empty(), "there is no such chart in {folder}");
        charts
    }

    /// Adds both versions to a repository.
    pub fn publish(&self, repository: &Repository) {
        for (version, path) in &self.versions {
            let chart = Chart::new(&self.name, version);
            repository.add_archive(&chart, &chart.file_name(), std::fs::read(path).unwrap());
        }
    }
}
