//! A Kubernetes operator that runs services as Helm releases and leaves their semantics to WebAssembly plugins.
//!
//! `controller` turns watch events into passes over one object. A pass over a service asks `release` what to do, and
//! `release` asks the plugins in `wasm`. Changes go through `helm`, with charts from `repo`. A settled service is kept
//! so by `drift` and `health`, on the watches of `cluster`. `cli` runs the same code without writing anything.

mod api;
mod backoff;
mod cli;
mod cluster;
mod controller;
mod crypto;
mod digest;
mod drift;
mod health;
mod helm;
mod json;
mod metrics;
mod operator;
mod release;
mod repo;
mod server;
mod text;
mod units;
mod wasm;
mod yaml;

pub use cli::main;

/// Property tests are seeded, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
