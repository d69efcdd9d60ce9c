//! Helm makes every change to a release, and is reached only through the [`Guard`]. Everything that only reads a
//! release is native, so a settled service starts no process.

#![deny(missing_docs)]

mod appliers;
mod command;
mod error;
mod guard;
mod index;
pub mod manifest;
pub mod post_render;
mod process;
pub mod redact;
mod release;
mod storage;

pub use self::appliers::Appliers;
pub use self::command::{Capabilities, Deployment, Target};
pub use self::error::{ErrorKind, HelmError};
pub use self::guard::{Candidate, Guard, Neighbour, Neighbours, is_hook, will_be_autoscaled};
pub use self::index::ReleaseIndex;
pub use self::process::{ABORT_GRACE, EXEC_COMMAND, Helm, exec};
pub use self::release::{set_labels, set_state, stored_chart, stored_hook_objects, stored_namespace};
pub use self::storage::Storage;
