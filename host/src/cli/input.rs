//! Users' files, read as kubectl reads them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use shturval_api::{group_of, names, schema};
use shturval_helm::manifest;
use shturval_util::json::{self, items};
use shturval_util::text;
use shturval_util::units::Bytes;
use shturval_util::yaml::{self, Document};

/// A file is read whole, so an endless one must not fill the memory.
const MAX_FILE: Bytes = Bytes::mib(16);
/// Far deeper than any real tree of manifests.
const MAX_FOLDER_DEPTH: usize = 32;

/// One object of a file.
pub struct Item {
    pub file: String,
    pub document: Document,
}

impl Item {
    pub fn value(&self) -> &Value {
        &self.document.value
    }

    pub fn kind(&self) -> &str {
        json::text(&self.value()["kind"])
    }

    pub fn name(&self) -> &str {
        json::text(&self.value()["metadata"]["name"])
    }

    /// Whether its kind is one of ours, or is in our group and missing or nearly ours. A typo is reported, not skipped.
    pub fn is_ours(&self) -> bool {
        let is_in_group = group_of(json::text(&self.value()["apiVersion"])) == names::GROUP;
        let is_close = |crd: &Value| {
            strsim::levenshtein(&self.kind().to_lowercase(), json::text(&crd["spec"]["names"]["singular"])) <= 2
        };
        // The platform has other kinds in the same group.
        shturval_api::crds::for_kind(self.kind()).is_some()
            || (is_in_group && (self.kind().is_empty() || shturval_api::crds::ALL.iter().any(is_close)))
    }

    /// None if the manifest leaves it to whoever applies it.
    pub fn namespace(&self) -> Option<&str> {
        self.value()["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    pub fn is(&self, kind: &str, name: &str) -> bool {
        self.kind() == kind && self.name() == name
    }

    /// How much of their paths the files of two items have in common.
    pub fn nearness(&self, other: &Self) -> usize {
        self.file.split('/').zip(other.file.split('/')).take_while(|(a, b)| a == b).count()
    }

    pub fn place(&self, pointer: &str) -> String {
        format!("{}:{}", self.file, self.document.line(pointer))
    }

    /// The object as its type. Fails if the API server would refuse it. Its status is ignored.
    pub fn parse<K: DeserializeOwned>(&self) -> Result<K> {
        if let Some(finding) = schema::check(self.value()).first() {
            bail!("{}: {} {}: {finding}", self.place(&finding.pointer), self.kind(), self.name());
        }
        let mut object = self.value().clone();
        json::remove(&mut object, "/status");
        json::map_at(&mut object, &["metadata"])
            .retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
        schema::drop_nulls(&mut object);
        serde_json::from_value(object).with_context(|| format!("{}: {} {}", self.place(""), self.kind(), self.name()))
    }
}

/// A file that could be read but not understood.
#[derive(Debug, thiserror::Error)]
#[error("{file}:{line}: {cause}")]
pub struct Malformed {
    pub file: String,
    pub line: usize,
    pub cause: String,
}

/// Folders are replaced by the YAML and JSON files in and under them.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            walk(path, 0, &mut files)?
        } else {
            files.push(path.clone())
        }
        ensure!(files.len() > before, "{} holds no .yaml, .yml or .json file", path.display());
    }
    Ok(files)
}

fn walk(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    ensure!(
        depth <= MAX_FOLDER_DEPTH,
        "{} is nested deeper than the limit of {MAX_FOLDER_DEPTH} folders",
        folder.display()
    );
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            walk(&path, depth + 1, files)?;
        } else if path
            .extension()
            .is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)))
        {
            files.push(path);
        }
    }
    Ok(())
}

/// Reads a whole file of at most `limit`. `-` is standard input.
pub fn bytes(path: &Path, limit: Bytes) -> Result<Vec<u8>> {
    let read = || {
        if path == "-" {
            text::read_at_most(std::io::stdin(), limit)
        } else {
            text::read_at_most(std::fs::File::open(path)?, limit)
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The documents of a YAML or JSON file. Text that is not YAML is a [`Malformed`] error.
pub fn documents(path: &Path) -> Result<Vec<Document>> {
    let file = path.display().to_string();
    let text = text::decode(&bytes(path, MAX_FILE)?).with_context(|| file.clone())?;
    // A stream of JSON objects is no YAML, but kubectl takes it.
    let as_json = || {
        let values = serde_json::Deserializer::from_str(&text)
            .into_iter()
            .map(|value| value.map(|value| Document { value, ..Document::default() }));
        values.collect::<Result<Vec<_>, _>>().ok()
    };
    let malformed = |yaml::Error { line, cause }| Malformed { file, line, cause }.into();
    yaml::documents(&text)
        .or_else(|error| text.trim_start().starts_with('{').then(as_json).flatten().ok_or_else(|| malformed(error)))
}

pub fn read_file(path: &Path) -> Result<Vec<Item>> {
    let mut found = Vec::new();
    documents(path)?.into_iter().for_each(|document| flatten(document, &mut found));
    Ok(found.into_iter().map(|document| Item { file: path.display().to_string(), document }).collect())
}

pub fn read(paths: &[PathBuf]) -> Result<Vec<Item>> {
    Ok(expand(paths)?.iter().map(|path| read_file(path)).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn flatten(list: Document, found: &mut Vec<Document>) {
    if !manifest::is_list(&list.value) {
        return found.push(list);
    }
    for (index, item) in items(&list.value["items"]).iter().enumerate() {
        let prefix = format!("/items/{index}");
        let inner = list
            .lines
            .range(format!("{prefix}/")..format!("{prefix}0"))
            .map(|(pointer, line)| (pointer[prefix.len()..].to_owned(), *line));
        flatten(
            Document { value: item.clone(), lines: inner.chain([(String::new(), list.line(&prefix))]).collect() },
            found,
        );
    }
}
