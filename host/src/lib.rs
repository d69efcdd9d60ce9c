//! A Kubernetes operator that runs services as Helm releases and leaves their semantics to WebAssembly plugins.
//!
//! `controller` turns watch events into passes over one object. A pass over a service asks `release` what to do, and
//! `release` asks the plugins in `wasm`. Changes go through `helm`, with charts from `repo`. A settled service is kept
//! so by `drift` and `health`, on the watches of `cluster`. `cli` runs the same code without writing anything.

mod backoff;
mod cli;
mod controller;
mod crypto;
mod operator;
mod server;

pub use self::cli::main;
