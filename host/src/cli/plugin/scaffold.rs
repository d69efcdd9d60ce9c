//! `plugin new`: writes a Rust plugin from a template, with its own copy of the SDK.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cli::exit::Exit;
use crate::cli::output::{say, write_file};

/// Start a plugin in Rust, in a new folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shturval-operator plugin new my-check --kind health")]
pub struct Arguments {
    /// The folder to make. Its name is the plugin's
    name: PathBuf,
    /// The interface to implement
    #[arg(long, default_value = "health", value_parser = ["health", "checks", "merge", "hooks", "notify"])]
    kind: String,
}

macro_rules! embed {
    ($root:literal: $($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!($root, $path)))),*]
    };
}

/// Copied into the plugin, so that it builds with nothing but crates.io.
const SDK: &[(&str, &str)] = embed!("../../../../":
    "LICENSE",
    "wit/checks.wit",
    "wit/host.wit",
    "wit/notify.wit",
    "wit/plugin.wit",
    "plugins/sdk/Cargo.toml",
    "plugins/sdk/src/bindings.rs",
    "plugins/sdk/src/checks.rs",
    "plugins/sdk/src/coverage.rs",
    "plugins/sdk/src/defaults/health/mod.rs",
    "plugins/sdk/src/defaults/health/fields.rs",
    "plugins/sdk/src/defaults/health/others.rs",
    "plugins/sdk/src/defaults/health/pod.rs",
    "plugins/sdk/src/defaults/health/workloads.rs",
    "plugins/sdk/src/defaults/hooks.rs",
    "plugins/sdk/src/defaults/merge.rs",
    "plugins/sdk/src/defaults/mod.rs",
    "plugins/sdk/src/error.rs",
    "plugins/sdk/src/glue.rs",
    "plugins/sdk/src/health.rs",
    "plugins/sdk/src/hooks.rs",
    "plugins/sdk/src/host.rs",
    "plugins/sdk/src/lib.rs",
    "plugins/sdk/src/merge.rs",
    "plugins/sdk/src/notify.rs",
    "plugins/sdk/src/probing.rs",
);

/// The Cargo.toml, and a source file and cases for each interface. `PLUGIN_NAME` in them is replaced.
const TEMPLATES: &[(&str, &str)] = embed!("../../../templates/": "manifest.toml", "health.rs", "health.yaml", "checks.rs", "checks.yaml", "merge.rs", "merge.yaml", "hooks.rs", "hooks.yaml", "notify.rs", "notify.yaml");

pub fn run(Arguments { name: folder, kind }: &Arguments) -> Result<Exit> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_valid = regex_lite::Regex::new("^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$")?.is_match(&name);
    ensure!(
        is_valid,
        "{name:?} cannot name a plugin: use lower-case letters, digits and dashes, and start with a letter"
    );
    ensure!(!folder.exists(), "{} exists already", folder.display());
    let own = [
        ("manifest.toml".to_owned(), "Cargo.toml"),
        (format!("{kind}.rs"), "src/lib.rs"),
        (format!("{kind}.yaml"), "cases.yaml"),
    ];
    for (template, content) in TEMPLATES {
        for (_, path) in own.iter().filter(|(wanted, _)| wanted == template) {
            write_file(&folder.join(path), content.replace("PLUGIN_NAME", &name).as_bytes())?;
        }
    }
    write_file(&folder.join(".gitignore"), b"/target\n/*.wasm\n")?;
    SDK.iter().try_for_each(|(path, content)| write_file(&folder.join("vendor").join(path), content.as_bytes()))?;
    say(&format!(
        "Made {0}. Edit {0}/src/lib.rs and {0}/cases.yaml, then:\n  cd {0}\n  shturval-operator plugin build\n  \
         shturval-operator plugin test\n  shturval-operator plugin manifest --service NAME | kubectl apply -f -",
        folder.display()
    ));
    Ok(Exit::Fine)
}
