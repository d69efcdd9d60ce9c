//! The largest of the public charts.

use shturval_tests::*;

use crate::platform::{await_deployed, folder};
use crate::{RUNS, percentile, report, timed, usage};

const STACK: &str = "kube-prometheus-stack";
/// Those with the largest archives, of which no two have the same CRD.
const LARGEST: [&str; 5] = [STACK, "kyverno", "traefik", "cilium", "argo-cd"];

fn charts(names: &[&str]) -> Vec<PublicChart> {
    let mut charts = PublicChart::all_in(&folder("CHARTS"));
    charts.retain(|chart| names.contains(&chart.name.as_str()));
    assert_eq!(charts.len(), names.len(), "CHARTS has to have {names:?}");
    charts
}

/// Changes one value of the newer version, which changes one object. Its webhooks are off, and with them its hooks,
/// for which both would only wait.
pub fn value() {
    let chart = charts(&[STACK]).remove(0);
    let (version, archive) = (&chart.versions[1].0, chart.versions[1].1.display().to_string());
    let values = |days: usize| {
        let operator = json!({"admissionWebhooks": {"enabled": false}, "tls": {"enabled": false}});
        let prometheus = json!({"prometheusSpec": {"retention": format!("{days}d")}});
        with(chart.values.clone(), json!({"prometheusOperator": operator, "prometheus": prometheus}))
    };
    let (world, plane) = (World::start(&["--settle-time=0"]), ControlPlane::start());
    chart.publish(&world.charts);
    let ours = |revision: usize| {
        let service =
            world.service(STACK, json!({"chart": STACK, "version": version, "customvalues": values(revision)}));
        let mut statuses = world.api.watch("ShturvalServiceConfig");
        while service.status()["revision"] != revision {
            let event = statuses.next().unwrap_or_default();
            let has_failed = |it: &Value| it["type"] == "Degraded" && it["status"] == "True";
            let failure = items(&event["object"]["status"]["conditions"]).iter().find(|it| has_failed(it));
            assert!(failure.is_none_or(|it| it["reason"] == "ErrorServiceNotHealthy"), "{failure:?}");
        }
    };
    let helms = |revision: usize| {
        let arguments =
            ["upgrade", "--install", STACK, &archive, "--namespace", STACK, "--create-namespace", "--values=-"];
        let mut helm = plane.command("helm", &arguments);
        run(helm.env("KUBECONFIG", plane.kubeconfig("operator")), values(revision).to_string()).ok();
    };
    let run = |revision| {
        let seconds = timed(|| ours(revision));
        usage::at_rest(&world);
        [seconds, timed(|| helms(revision))]
    };
    let upgrades: Vec<_> = (1..=*RUNS + 1).map(run).skip(1).collect();
    let [ours, helm] = [0, 1].map(|column| percentile(upgrades.iter().map(|run| run[column]).collect(), 50));
    report(&format!("one value of {STACK}"), format!("{ours:.2} s: {:.2} of helm's {helm:.2} s", ours / helm));
}

/// Installs five charts at once, and then upgrades them at once.
pub fn memory() {
    let (world, charts) = (World::start(&[]), charts(&LARGEST));
    charts.iter().for_each(|chart| chart.publish(&world.charts));
    for (stage, name) in ["install", "upgrade"].iter().enumerate() {
        let mut seconds = 0.0;
        let peak = usage::peak(&world, || seconds = timed(|| await_deployed(&world, &charts, stage)));
        report(
            &format!("five large charts, {name}, peak PSS of operator and Helm"),
            format!("{peak:.0} MiB, in {seconds:.1} s"),
        );
    }
}
