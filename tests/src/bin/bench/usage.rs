use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use shturval_tests::*;

/// 0 if the process has just ended.
fn mebibytes(process: u32, file: &str, field: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default();
    text.lines()
        .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<f64>().ok())
        .unwrap_or(0.0)
        / 1024.0
}

/// Resident memory, once the operator has made no pass for a second.
pub fn at_rest(world: &World) -> f64 {
    let operator = world.operator();
    until("the operator is at rest", || {
        let passes = operator.passes();
        std::thread::sleep(Duration::from_secs(1));
        operator.passes() == passes
    });
    mebibytes(operator.process.id(), "status", "VmRSS:")
}

pub fn cpu_seconds(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    stat.rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

/// The peak PSS of the operator and its children, sampled twenty times a second.
pub fn peak(world: &World, work: impl FnOnce()) -> f64 {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let (process, mut peak) = (&world.operator().process, 0.0_f64);
            while !is_done.load(Ordering::SeqCst) {
                peak = peak.max(
                    process
                        .children()
                        .into_iter()
                        .chain([process.id()])
                        .map(|id| mebibytes(id, "smaps_rollup", "Pss:"))
                        .sum(),
                );
                std::thread::sleep(Duration::from_millis(50));
            }
            peak
        });
        work();
        is_done.store(true, Ordering::SeqCst);
        sampler.join().unwrap()
    })
}
