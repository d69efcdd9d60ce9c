//! Every decision of the operator, as functions of plain data. Nothing here is async, does I/O or reads a clock: the
//! time is an argument. `clippy.toml` holds the crate to that.
//!
//! A pass hands a [`snapshot::Snapshot`] and a [`desired::Desired`] to [`decide::decide`], which says *what* to do.
//! [`schedule`], [`attempts`], [`settling`] and [`queue`] say *when* a change may start, and [`plan`] *how* it is
//! made. [`memory`] and [`marks`] keep what must outlive the process, [`verification`] is the clock of a rollout,
//! and [`summarize::summarize`] makes the status.

#![deny(missing_docs)]

pub mod action;
pub mod attempts;
pub mod backoff;
pub mod checks;
pub mod crds;
pub mod decide;
pub mod deletion;
pub mod dependencies;
pub mod desired;
pub mod drift;
mod failures;
pub mod findings;
#[cfg(test)]
mod fixtures;
pub mod grace;
pub mod herald;
pub mod history;
pub mod holders;
pub mod holding;
pub mod managers;
pub mod marks;
pub mod memory;
pub mod notices;
pub mod outbox;
pub mod passwords;
pub mod plan;
pub mod pods;
pub mod provenance;
pub mod queue;
pub mod reading;
mod rejected_inputs;
pub mod release;
pub mod replicas;
pub mod schedule;
pub mod settling;
pub mod snapshot;
pub mod stuck_pods;
pub mod summarize;
pub mod transforms;
pub mod unjudged;
pub mod values_from;
pub mod verification;
