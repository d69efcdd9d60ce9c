//! Takes real charts through a move to the operator: Helm 3 or Helm 4 installs the older version, and the operator
//! adopts the release, repairs edits, upgrades it, rolls it back and removes it. None of that may need an approval, and
//! whatever is kept on the way is printed. Each run has a cluster of its own.
//!
//! The arguments are those of [`PublicChart::from_arguments`].

use std::collections::BTreeMap;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use shturval_tests::*;

/// Runs mostly wait for their cluster to start.
const RUNS_AT_ONCE: usize = 2;
const HELM_TIMEOUT: &str = "--timeout=60s";
/// The outcome that fails the run.
const FAILED: &str = "FAILED";
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const PORT: &str = "/spec/ports/0/port";

/// A chart that is being tried.
struct Subject(PublicChart);

impl Deref for Subject {
    type Target = PublicChart;

    fn deref(&self) -> &PublicChart {
        &self.0
    }
}

fn main() {
    let subjects: Vec<_> = PublicChart::from_arguments().into_iter().map(Subject).collect();
    let helms = [("Helm 3", std::env::var("HELM3").expect("HELM3 is not set")), ("Helm 4", "helm".into())];
    let runs = Mutex::new(subjects.iter().flat_map(|subject| helms.iter().map(move |helm| (subject, helm))));
    let (next, outcomes) = (|| runs.lock().next(), Mutex::new(BTreeMap::<_, usize>::new()));
    std::thread::scope(|scope| {
        for _ in 0..RUNS_AT_ONCE {
            scope.spawn(|| {
                while let Some((subject, (label, helm))) = next() {
                    let outcome = subject.judge(helm);
                    println!("{:<36} {label}: {outcome}", subject.name);
                    *outcomes.lock().entry(outcome).or_default() += 1;
                }
            });
        }
    });
    println!("{} charts: {:?}", subjects.len(), outcomes.lock());
    assert!(!outcomes.lock().contains_key(FAILED));
}

impl Subject {
    /// Where the operator fails, plain Helm gets the same task.
    fn judge(&self, helm: &str) -> &'static str {
        match catch_unwind(AssertUnwindSafe(|| self.move_to_the_operator(helm))) {
            Ok(outcome) => outcome,
            Err(_) if self.works_with_plain_helm(helm) => FAILED,
            Err(_) => "fails with plain Helm too",
        }
    }

    /// Helm's `install` of the older version, `upgrade` to the newer, or `uninstall`.
    fn run_helm(&self, plane: &ControlPlane, helm: &str, verb: &str) -> bool {
        let mut command = plane.command(helm, &[verb, &self.name, "--namespace", &self.name, HELM_TIMEOUT]);
        match verb {
            "install" => command.arg(&self.versions[0].1).args(["--values=-", "--create-namespace"]),
            "upgrade" => command.arg(&self.versions[1].1).arg("--values=-"),
            _ => &mut command,
        };
        let ran = run(&mut command, self.values.to_string());
        if ran.code != 0 {
            eprintln!("{}: plain {verb} failed: {}", self.name, ran.stderr);
        }
        ran.code == 0
    }

    fn works_with_plain_helm(&self, helm: &str) -> bool {
        let plane = ControlPlane::start();
        ["install", "upgrade", "uninstall"].iter().all(|verb| self.run_helm(&plane, helm, verb))
    }

    fn move_to_the_operator(&self, helm: &str) -> &'static str {
        let world = World::start(&["--settle-time=0", "--helm-timeout=60s"]);
        self.publish(&world.charts);
        if !self.run_helm(&world, helm, "install") {
            return "plain Helm cannot install it";
        }
        let spec = json!({"chart": self.name, "version": self.versions[0].0, "customvalues": self.values});
        let service = world.service(&self.name, spec);
        assert_eq!(self.settle(&service, 0), [1]);

        let edits = edit_and_await_repairs(&service);
        assert_eq!(self.settle(&service, edits), [1]);

        service.set(json!({"version": self.versions[1].0}));
        let revisions = self.settle(&service, edits);
        assert_eq!(service.status()["currentVersion"], self.versions[1].0);
        let fell_back = !service.events("ClientSideApply").is_empty();
        assert_eq!(revisions, [1, 2], "{}", self.name);

        service.annotate("rollback-to", "1/public").wait("Install", "RolloutRejected");
        until("it is back", || service.history().pop() == Some((3, "deployed".into())));
        let warnings = ["ObjectKept", "RollbackPartial", "CrdSkipped"].into_iter().flat_map(|it| service.events(it));
        warnings.for_each(|warning| println!("{:<36} {warning}", self.name));

        service.delete().gone();
        assert_eq!(service.history(), [], "{}", self.name);
        if fell_back { "passed, client-side" } else { "passed" }
    }

    /// Checks that there have been so many repairs, and returns the stored revisions.
    /// Readiness is not asked for: nothing here gives a load balancer an address, or binds a claim.
    fn settle(&self, service: &Handle, repairs: usize) -> Vec<u64> {
        for _ in 0..2 {
            service.wait("Install", "Installed");
            service.wait("Sync", "InSync");
            service.pass();
        }
        let repaired = service.world.operator().metric("shturval_drift_repairs_total", &self.name) as usize;
        assert_eq!(repaired, repairs, "{}: {:?}", self.name, service.events("DriftRepaired"));
        service.history().into_iter().map(|(revision, _)| revision).collect()
    }
}

/// Edits each workload's image and each Service's port, and deletes each ConfigMap. Returns how many that were.
fn edit_and_await_repairs(service: &Handle) -> usize {
    let (api, mut edits) = (&service.world.api, 0);
    for kind in ["Deployment", "DaemonSet", "StatefulSet", "Service", "ConfigMap"] {
        for object in api.list(kind, "", "labelSelector=app.kubernetes.io/managed-by%3DHelm") {
            let metadata = &object["metadata"];
            // Hooks lack this annotation.
            if metadata["annotations"]["meta.helm.sh/release-name"] != service.name {
                continue;
            }
            let name = format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"]));
            let (pointer, value) = if kind == "Service" { (PORT, json!(18_081)) } else { (IMAGE, json!("edited")) };
            if kind == "ConfigMap" {
                api.delete(kind, &name);
                until(&format!("{name} is back"), || api.find(kind, &name).is_some());
            } else if let Some(declared) = object.pointer(pointer) {
                let edit = json!([{"op": "replace", "path": pointer, "value": value}]);
                // The chart's own webhook may refuse the edit, since nothing runs behind it.
                let Ok(_) = api.try_patch(kind, &name, &edit) else { continue };
                api.wait(kind, &name, pointer, declared.clone());
            } else {
                continue;
            }
            edits += 1;
        }
    }
    edits
}
