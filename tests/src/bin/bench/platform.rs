//! A platform as people run it: services that depend on each other, and many different charts.

use std::time::Duration;

use shturval_tests::*;

use crate::fleet::Fleet;
use crate::{RUNS, peers, percentile, report, timed, usage};

pub fn folder(variable: &str) -> std::path::PathBuf {
    let path = std::env::var_os(variable).filter(|path| !path.is_empty());
    path.unwrap_or_else(|| panic!("this row needs the folder {variable}")).into()
}

/// Installs all services of the corpus's graph, also those that it leaves absent. Each has the benchmark's chart.
pub fn graph() {
    let file = std::fs::read(folder("CORPUS").join("shturval/platform-graph.json")).unwrap();
    let graph: Vec<Value> = serde_json::from_slice(&file).unwrap();
    let names: Vec<String> = graph.iter().map(|service| text(&service["name"]).into()).collect();
    // helmfile has no classes, so both contenders wait for the first service of a class.
    let provider = |class: &Value| &graph.iter().find(|it| it["serviceclass"] == *class).unwrap()["name"];
    let needs = |number: usize| -> Vec<&str> {
        let (named, classes) = (items(&graph[number]["dependency"]), items(&graph[number]["dependencyclass"]));
        named.iter().chain(classes.iter().map(provider)).map(text).collect()
    };
    let install = |flags: &[&str]| {
        let fleet = Fleet::named(names.clone(), flags);
        let spec = |number: usize| json!({"dependency": needs(number), "iscritical": graph[number]["iscritical"]});
        timed(|| fleet.converge_with("1.0.0", spec))
    };
    // One of the services is the operator's own release, after which all others pause.
    let run = |_| [install(&[]), install(&["--self-update-pause=0"]), peers::helmfile(&names, needs, ["1.0.0"])[0]];
    let runs: Vec<_> = (0..*RUNS).map(run).collect();
    let [paused, unpaused, helmfile] =
        [0, 1, 2].map(|column| percentile(runs.iter().map(|run| run[column]).collect(), 50));
    for (measure, ours) in [("install", paused), ("install without the self-update pause", unpaused)] {
        let figure = format!("{ours:.1} s: {:.2} of helmfile's {helmfile:.1} s", ours / helmfile);
        report(&format!("a graph of {} services, {measure}", names.len()), figure);
    }
}

/// Asks for one of the two versions of each chart, and waits until all are deployed. Readiness is not asked for, since
/// nothing binds claims here.
pub fn await_deployed(world: &World, charts: &[PublicChart], which: usize) {
    for PublicChart { name, versions, values } in charts {
        world.service(name, json!({"chart": name, "version": versions[which].0, "customvalues": values}));
    }
    for chart in charts {
        within(PATIENCE * 4, &format!("{} is deployed", chart.name), || {
            let service = world.handle(&chart.name).object();
            let install = condition(&service, "Install");
            let has_version = service["status"]["currentVersion"] == chart.versions[which].0;
            if has_version && install["reason"] == "Installed" { Ok(()) } else { Err(install.to_string()) }
        });
    }
}

/// Installs and upgrades each chart in `CHARTS`.
pub fn charts() {
    let (world, charts) = (World::start(&[]), PublicChart::all_in(&folder("CHARTS")));
    charts.iter().for_each(|chart| chart.publish(&world.charts));
    [0, 1].into_iter().for_each(|which| await_deployed(&world, &charts, which));
    std::thread::sleep(Duration::from_secs(30));
    let figure = format!("{:.0} MiB", usage::at_rest(&world));
    report(&format!("{} public charts, resident 30 s after an upgrade of each", charts.len()), figure);
}
