//! Tests on public data, which is not in this repository. `CORPUS` names its folder.

mod health;
mod platform;
mod rendered;

use std::path::PathBuf;

use shturval_tests::*;

fn corpus(path: &str) -> PathBuf {
    let path = PathBuf::from(std::env::var_os("CORPUS").unwrap_or_default()).join(path);
    assert!(path.is_absolute() && path.exists(), "{} is missing; run `make conformance CORPUS=folder`", path.display());
    path
}

fn files(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = std::fs::read_dir(corpus(folder)).unwrap().flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    files.sort();
    files
}
