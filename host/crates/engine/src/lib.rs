//! The steps of a pass over one service, for the controller and the commands alike. They gather what the policy needs
//! and carry out what it decides.
//!
//! The [`Tracker`] observes the release, and [`resolve`] asks the plugins what is desired. Once the policy has decided
//! on a change, [`prepare`] fetches the chart and asks the hooks. The controller goes on to [`execute`], and `plan` to
//! [`preview`]. Both make the same plan from a `survey`, and only a `transaction` has `apply` carry it out. Beside all that, the [`Monitor`] looks after drift and health.

#![deny(missing_docs)]

pub mod advice;
mod apply;
mod background;
mod capabilities;
mod command_words;
mod crds;
mod deployed_charts;
mod edits;
mod evidence;
mod execute;
mod found_secrets;
pub mod health;
mod hooks;
mod live_secrets;
mod lookups;
mod monitor;
mod namespace;
mod offline;
mod old_pods;
pub mod outside;
mod pass;
pub mod plugin_source;
mod prepare;
mod preview;
mod public_words;
mod redactor;
pub mod repository;
mod resolve;
mod shared;
mod survey;
pub mod tolerance;
mod tracker;
mod transaction;
pub mod values_from;
mod word_search;

pub use self::capabilities::capabilities;
pub use self::command_words::{add_private_words, mask_private_words};
pub use self::deployed_charts::DeployedCharts;
pub use self::execute::{clean_up, clean_up_for_hooks, execute, purge, replace_stuck_pods, write_for_waiting_hook};
pub use self::hooks::HookAnswers;
pub use self::live_secrets::{secret_texts, secret_texts_nearby};
pub use self::monitor::{Assignment, Inquiries, Monitor, Report, Supervisor, Watches};
pub use self::offline::{Offline, Rendering};
pub use self::pass::{Engine, Latest, Pass};
pub use self::prepare::{
    Chart, ChartSupply, Prepared, PreparedDeploy, PreparedRollback, PreparedUninstall, fetch, find_effect, prepare,
};
pub use self::preview::{
    Earlier, Forecast, Inconclusive, Preview, PublicInputs, PublicObjects, PublicRevision, Write, layered_values,
    preview, preview_rollback, preview_uninstall, public_values, repairs, writes,
};
pub use self::redactor::add_passwords;
pub use self::resolve::{Resolved, merge, merge_patches, missing, resolve};
pub use self::shared::{Claims, Sharing};
pub use self::tracker::{TakeRelease, Tracker, locate};
pub use self::transaction::{Authority, Mandate, Pruning, Trial};
