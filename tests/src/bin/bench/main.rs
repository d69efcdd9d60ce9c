//! Measures the release build beside its peers. Arguments pick rows by name. Linux only: it reads /proc.

mod fleet;
mod large;
mod latency;
mod peers;
mod platform;
mod probes;
mod trouble;
mod usage;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use shturval_tests::*;

use self::fleet::Fleet;

static RUNS: LazyLock<usize> = LazyLock::new(|| std::env::var("RUNS").map_or(3, |runs| runs.parse().unwrap()));

fn main() {
    let rows: [(&str, fn()); 13] = [
        ("throughput", throughput),
        ("graph", platform::graph),
        ("charts", platform::charts),
        ("value", large::value),
        ("large", large::memory),
        ("scale", scale),
        ("spread", spread),
        ("memory", memory),
        ("chain", latency::chain),
        ("call", latency::call),
        ("probes", probes::probes),
        ("trouble", trouble::trouble),
        ("python", trouble::python),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    assert!(wanted.iter().all(|name| rows.iter().any(|row| row.0 == name)), "the rows are {:?}", rows.map(|row| row.0));
    rows.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)).for_each(|(_, row)| row());
}

fn report(measure: &str, figure: String) {
    println!("{measure:<64} {figure}");
}

fn timed(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

/// Every contender gets a fresh cluster for every run, and the runs take turns.
fn throughput() {
    let (mut times, mut rests) = ([const { Vec::new() }; 3], Vec::new());
    for run in 1..=*RUNS {
        let fleet = Fleet::start(100, &[]);
        times[0].push(["1.0.0", "1.1.0"].map(|version| timed(|| fleet.converge(version))));
        rests.push(usage::at_rest(&fleet.world));
        if run == *RUNS {
            latency::repairs(&fleet, "100 services");
            latency::health(&fleet);
        }
        drop(fleet);
        times[1].push(peers::helm(100));
        times[2].push(peers::helmfile(&fleet::names(100), |_| Vec::new(), peers::VERSIONS));
    }
    for (stage, name) in ["install", "upgrade"].iter().enumerate() {
        let [ours, helm, helmfile] =
            times.each_ref().map(|runs| percentile(runs.iter().map(|run| run[stage]).collect(), 50));
        let figure = format!(
            "{ours:.1} s: {:.2} of helm's {helm:.1} s, {:.2} of helmfile's {helmfile:.1} s",
            ours / helm,
            ours / helmfile
        );
        report(&format!("100 services, {name}"), figure);
    }

    report("100 services, resident at rest", format!("{:.0} MiB", percentile(rests, 50)));
}

fn scale() {
    let fleet = Fleet::start(1000, &["--resync-interval=1m"]);
    let world = &fleet.world;
    report("1,000 services, install", format!("{:.1} s", timed(|| fleet.converge("1.0.0"))));
    report("1,000 services, resident at rest", format!("{:.0} MiB", usage::at_rest(world)));

    let counts = || {
        let operator = world.operator();
        (
            operator.helm_runs(),
            world.operator_writes().len(),
            operator.passes(),
            usage::cpu_seconds(operator.process.id()),
        )
    };
    let (before, seconds) = (counts(), timed(|| std::thread::sleep(Duration::from_secs(62))));
    let after = counts();
    let figure = format!(
        "{} Helm, {} writes, {:.2}% of a core",
        after.0 - before.0,
        after.1 - before.1,
        (after.3 - before.3) / seconds * 100.0
    );
    report(&format!("1,000 services, a minute at rest with {} resync passes", after.2 - before.2), figure);

    let downloads = world.chart_server.count(".tgz");
    let restart = timed(|| {
        world.restart_operator();
        world.operator().wait_until_verified(1000);
    });
    let figure = format!(
        "{restart:.1} s, {} Helm, {} downloads",
        world.operator().helm_runs(),
        world.chart_server.count(".tgz") - downloads
    );
    report("1,000 services, restart", figure);

    latency::repairs(&fleet, "1,000 services");
    (0..5).for_each(|number| {
        drop(world.service(&format!("slow-{number}"), json!({"customvalues": {"hooks": {"pre-install": "slow"}}})))
    });
    until("five hooks run", || world.api.list("Job", "", "").len() == 5);
    latency::repairs(&fleet, "1,000 services and 5 slow changes");
}

/// Tells the cost of many services from that of many releases in one namespace, all of which Helm's look-ups read.
fn spread() {
    let per_service = |count: usize| {
        let fleet = Fleet::start(count, &[]);
        let namespace = |number: usize| format!("spread-{}", number / 100);
        (0..count).step_by(100).for_each(|number| fleet.world.namespace(&namespace(number)));
        timed(|| fleet.converge_with("1.0.0", |number| json!({"namespace": namespace(number)}))) * 1e3 / count as f64
    };
    let (few, many) = (percentile((0..*RUNS).map(|_| per_service(100)).collect(), 50), per_service(1000));
    let figure = format!("{many:.0} ms per service: {:.2} times the {few:.0} ms at 100", many / few);
    report("1,000 services, 100 to a namespace, install", figure);
}

fn memory() {
    let fleet = Fleet::start(100, &[]);
    let (world, filler) = (&fleet.world, "x".repeat(1000));
    // Here and not in a timed run, since sampling takes CPU time that the peers would not pay.
    let peak = |run: usize| usage::peak(world, || fleet.converge(["1.0.0", "1.1.0"][run % 2]));
    report(
        "100 services, peak PSS of operator and Helm",
        format!("{:.0} MiB", percentile((0..*RUNS).map(peak).collect(), 50)),
    );
    let restarted = |_| {
        world.restart_operator();
        world.operator().wait_until_verified(100);
        usage::at_rest(world)
    };
    let without = percentile((0..*RUNS).map(restarted).collect(), 50);
    for number in 0..5000 {
        let metadata = json!({"namespace": "default", "name": format!("unrelated-{number}")});
        world.api.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": filler}}));
        world
            .api
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": filler}}));
    }
    let with = percentile((0..*RUNS).map(restarted).collect(), 50);
    report(
        "10,000 unrelated Secrets and ConfigMaps",
        format!("{with:.1} MiB against {without:.1}: {:+.1}%", (with / without - 1.0) * 100.0),
    );
}
