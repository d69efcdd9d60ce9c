//! A Kubernetes operator that runs services as Helm releases and leaves their semantics to WebAssembly plugins.
//!
//! This package is the process: `cli` parses the command line, `operator` starts the servers and the election, and
//! `controller` turns watch events into passes. What a pass does is in the crates under `crates/`.

#![deny(missing_docs)]

mod cli;
mod controller;
mod crypto;
mod operator;
mod server;
mod terminal;

pub use self::cli::main;
