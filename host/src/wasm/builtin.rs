//! The embedded components. `make plugins` builds them from plugins/builtin.

use anyhow::{Context, Result};

use crate::api::Interface;

pub const DEFAULT_MERGE: &str = "default-merge";
pub const DEFAULT_HEALTH: &str = "default-health";
pub const DEFAULT_HOOKS: &str = "default-hooks";

pub struct Builtin {
    pub name: &'static str,
    /// Known without compiling, so that a script with a typo holds up no install.
    pub interface: Interface,
    pub bytes: &'static [u8],
}

macro_rules! embed {
    ($name:literal, $interface:ident) => {
        Builtin {
            name: $name,
            interface: Interface::$interface,
            bytes: include_bytes!(concat!("../../../plugins/builtin/components/", $name, ".wasm")),
        }
    };
}

static ALL: [Builtin; 5] = [
    embed!("cel", Health),
    embed!("lua", Health),
    embed!("default-merge", Merge),
    embed!("default-health", Health),
    embed!("default-hooks", Hooks),
];

pub fn find(name: &str) -> Result<&'static Builtin> {
    let names = || ALL.iter().map(|builtin| builtin.name).collect::<Vec<_>>().join(", ");
    ALL.iter()
        .find(|it| it.name == name)
        .with_context(|| format!("there is no built-in {name:?}; there are {}", names()))
}
