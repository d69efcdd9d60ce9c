//! Drives the policy against a small model of Helm and the cluster, through random edits, failures, crashes and
//! restores. `checks` has what must never happen, and what must be true once the faults stop.
//!
//! A pass is one step here, so races inside a pass are left to the tests on a real cluster.

mod checks;
mod cluster;
mod events;
mod helm;
mod operator;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use crate::cluster::{Cluster, SERVICES};
use crate::operator::{Luck, Operator};

const SEEDS: u64 = 100;
const STEPS_PER_SEED: u32 = 1000;
/// Rounds of one pass for each service. They have to outlast the longest back-off on each level of dependencies.
const ROUNDS_TO_CONVERGE: u32 = 40;

/// `SEED=7` runs that one alone. A failed test prints each of its steps.
#[test]
fn nothing_is_lost_needless_or_out_of_order_and_everything_converges() {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse().expect("SEED is a number"));
    let mut changes = BTreeMap::new();
    for seed in only.map_or(0..SEEDS, |seed| seed..seed + 1) {
        let result = std::panic::catch_unwind(|| run(seed, only.is_some()));
        for (change, count) in result.unwrap_or_else(|_| panic!("seed {seed} fails; SEED={seed} shows its steps")) {
            *changes.entry(change).or_insert(0) += count;
        }
    }
    println!("{changes:?}");
    let is_covered = |change: &&str| changes.get(change).is_some_and(|count| *count >= 10);
    let rare: Vec<_> = operator::CHANGES.into_iter().filter(|change| !is_covered(change)).collect();
    assert!(only.is_some() || rare.is_empty(), "the simulation hardly ever reaches {rare:?}");
}

/// Returns how often each kind of change was made.
fn run(seed: u64, is_verbose: bool) -> BTreeMap<&'static str, u32> {
    let (mut random, mut cluster, mut operator) = (Rng::with_seed(seed), Cluster::new(), Operator::default());
    let log = |cluster: &Cluster, step: String| is_verbose.then(|| println!("{:>6.0?} {step}", cluster.uptime));
    for _ in 0..STEPS_PER_SEED {
        cluster.uptime += Duration::from_millis(random.u64(0..4000));
        let name = SERVICES[random.usize(..SERVICES.len())];
        let step = match random.u8(0..100) {
            0..15 => events::happen(&mut cluster, name, &mut random),
            15 => operator.crash(),
            16..22 => operator.pass(&mut cluster, name, Luck::Failure),
            22..24 => operator.pass(&mut cluster, name, Luck::Crash),
            24..26 => {
                let step = operator.pass(&mut cluster, name, Luck::Crash);
                helm::forget_writer(&mut cluster, name);
                step + ", and leaves no writer"
            }
            _ => operator.pass(&mut cluster, name, Luck::Success),
        };
        log(&cluster, format!("{name}: {step}"));
    }

    events::end_faults(&mut cluster);
    let mut run_rounds = |cluster: &mut Cluster, rounds| {
        for name in (0..rounds).flat_map(|_| SERVICES) {
            cluster.uptime += Duration::from_secs(10);
            events::lift_hold(cluster, name);
            let step = operator.pass(cluster, name, Luck::Success);
            log(cluster, format!("{name}: {step}"));
        }
    };
    run_rounds(&mut cluster, ROUNDS_TO_CONVERGE);
    checks::has_converged(&cluster);
    let settled = cluster.releases.clone();
    run_rounds(&mut cluster, 2);
    assert!(cluster.releases == settled, "a release has changed although nothing else has");
    operator.changes
}
