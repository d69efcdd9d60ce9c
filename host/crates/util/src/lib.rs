//! Tools that know nothing of the operator: JSON trees, YAML as Helm reads it, text, secrets, units, hashes and
//! folders.

#![deny(missing_docs)]

pub mod base64_runs;
pub mod digest;
pub mod escape;
pub mod folder;
pub mod json;
pub mod secrets;
pub mod text;
pub mod units;
pub mod yaml;

/// The settings of a property test. They are seeded, so that a failure repeats.
#[macro_export]
macro_rules! seeded {
    () => {
        proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }
    };
}
