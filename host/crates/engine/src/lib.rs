//! What to do about one service, for the controller and for `plan` alike: `intent` merges, `decide` compares the
//! result with the release, `dependencies` and `hooks` say whether a change may go ahead, and `change` prepares it.
//! `provenance` holds a change back while a patch or plugin that the release was built with is missing.

mod change;
mod crds;
mod decide;
pub mod health;
pub mod hooks;
mod intent;
pub mod outside;
pub mod plugin_source;
pub mod provenance;
pub mod repository;
pub mod shared;
mod situation;

pub use self::change::{Change, Goal, Inputs, uninstall_event, uninstall_key};
pub use self::crds::{ChartCrds, Stage};
pub use self::decide::{Step, Timing};
pub use self::intent::{Intent, Sources, keeps_release, merge, patches_of, refuse_self_removal};
pub use self::situation::Situation;
