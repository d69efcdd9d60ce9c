//! Helm makes every change to a release, and is reached only through the [`Guard`]. Everything that only reads a
//! release is native, so a settled service starts no process.

mod appliers;
mod command;
mod extra_args;
mod guard;
mod history;
mod index;
pub mod manifest;
pub mod post_render;
mod process;
mod record;
pub mod redact;
mod release;

pub use appliers::Appliers;
pub use command::{Deployment, Target, Verb, is_too_large};
pub use extra_args::ExtraArgs;
pub use guard::{Guard, Neighbours, Purpose};
pub use history::History;
pub use index::ReleaseIndex;
pub use process::{ABORT_GRACE, EXEC_COMMAND, Helm, exec};
pub use record::{Record, ReleaseName};
pub use release::{Labels, Release, State, set_labels, set_state, stored_chart};

/// Helm's field manager is the name of its executable.
pub const FIELD_MANAGER: &str = "helm";
