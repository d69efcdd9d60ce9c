//! Helm makes every change to a release. Everything that only reads one is native, so a settled service starts no
//! process.

mod command;
mod extra_args;
mod history;
pub mod manifest;
pub mod post_render;
mod process;
pub mod redact;
mod release;

pub use command::{Deployment, Target, Verb, is_too_large};
pub use extra_args::ExtraArgs;
pub use history::{History, Record, ReleaseIndex, ReleaseName};
pub use process::{ABORT_GRACE, GUARD_COMMAND, Helm, guard};
pub use release::{Release, State, rewrite, stored_chart};

/// Helm's field manager is the name of its executable.
pub const FIELD_MANAGER: &str = "helm";
