//! What to do about one service, for the controller and for `plan` alike: `intent` merges, `decide` compares the
//! result with the release, `dependencies` and `hooks` say whether a change may go ahead, and `change` prepares it.

mod change;
mod crds;
mod decide;
mod dependencies;
pub mod hooks;
mod intent;
pub mod shared;
mod situation;

pub use change::{Change, Goal, Inputs, uninstall_event};
pub use crds::apply as apply_crds;
pub use decide::{Step, Timing};
pub use dependencies::{Fleet, Peer, find_cycle};
pub use intent::{Intent, Sources, keeps_release, merge, patches_of, refuse_self_removal};
pub use situation::Situation;
