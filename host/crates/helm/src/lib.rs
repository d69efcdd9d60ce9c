//! Helm's two parts in a change: its binary renders the chart, and its Secrets are the record. No Helm process writes
//! to the cluster, and only an install or upgrade starts one.

#![deny(missing_docs)]

mod index;
mod lookup_proxy;
pub mod manifest;
mod payload;
mod process;
pub mod redact;
mod render;
mod revision;
mod storage;
mod transform;

pub use self::index::ReleaseIndex;
pub use self::lookup_proxy::Observer;
pub use self::payload::Payload;
pub use self::process::Helm;
pub use self::render::{Capabilities, Request};
pub use self::revision::{Claim, StoredRevision, set_labels};
pub use self::storage::Storage;
pub use self::transform::Documents;
