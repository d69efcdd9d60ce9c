//! What to do about one service, for the controller and for `plan` alike: `intent` merges, `decide` compares the
//! result with the release, `dependencies` and `hooks` say whether a change may go ahead, and `change` prepares it.
//! `provenance` holds a change back while a patch or plugin that the release was built with is missing.

mod change;
mod crds;
mod decide;
mod dependencies;
pub mod hooks;
mod intent;
pub mod provenance;
pub mod shared;
mod situation;

pub use change::{Change, Goal, Inputs, uninstall_event, uninstall_key};
pub use crds::{ChartCrds, Stage};
pub use decide::{Step, Timing};
pub use dependencies::{Fleet, Peer, find_cycle};
pub use intent::{Intent, Sources, keeps_release, merge, patches_of, refuse_self_removal};
pub use situation::Situation;
