//! Finds and opens the component that a command is about.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use shturval_api::{PluginSpec, ShturvalPlugin};
use shturval_engine::plugin_source::{self, MAX_COMPONENT, Places};
use shturval_sandbox::{Compiled, Runtime};

use crate::cli::input;

/// A component's file, checked by the operator's own runtime.
pub struct ComponentFile {
    pub name: String,
    pub bytes: Vec<u8>,
    pub compiled: Arc<Compiled>,
}

impl ComponentFile {
    /// A folder stands for the one `.wasm` file in it.
    pub async fn open(runtime: &Arc<Runtime>, path: &Path) -> Result<Self> {
        let path = if path.is_dir() { only_component(path)? } else { path.into() };
        let bytes = plugin_source::unzip(input::bytes(&path, MAX_COMPONENT)?)?;
        let compiled = runtime.compile(bytes.clone()).await.with_context(|| path.display().to_string())?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self { name: name.trim_end_matches(".gz").trim_end_matches(".wasm").into(), bytes, compiled })
    }
}

pub fn only_component(folder: &Path) -> Result<PathBuf> {
    let files = std::fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    match &files.filter(|path| path.extension().is_some_and(|it| it == "wasm")).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        [] => bail!("there is no .wasm file in {}; run `plugin build` first", folder.display()),
        _ => bail!("there are several .wasm files in {}; name one", folder.display()),
    }
}

/// The plugins of a `.wasm` file or of a manifest, not yet given their settings.
pub async fn open(runtime: &Arc<Runtime>, path: &Path) -> Result<Vec<(ShturvalPlugin, Arc<Compiled>)>> {
    if path.is_dir() || path.extension().is_some_and(|it| it == "wasm" || it == "gz") {
        let file = ComponentFile::open(runtime, path).await?;
        return Ok(vec![(ShturvalPlugin::new(&file.name, PluginSpec::default()), file.compiled)]);
    }
    let (items, mut found) = (input::read_file(path)?, Vec::new());
    let files: Vec<_> = items.iter().map(|item| item.value().clone()).collect();
    for item in items.iter().filter(|item| item.kind() == "ShturvalPlugin") {
        let object: ShturvalPlugin = item.parse()?;
        let fetched = plugin_source::component(runtime, &object, Places { files: &files, cluster: None }).await;
        let (component, _) = fetched.map_err(|blocker| {
            anyhow!("{}: plugin {}: {}", item.place("/spec/source"), item.name(), blocker.message)
        })?;
        found.push((object, component));
    }
    ensure!(!found.is_empty(), "{} is no component and has no ShturvalPlugin", path.display());
    Ok(found)
}
