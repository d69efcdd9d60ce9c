//! The operator beside plain Helm. Each has a cluster of its own, and the same chart goes through both.

mod differences;
mod writes;

use std::cell::OnceCell;
use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use self::differences::{Volatile, compare_objects, compare_releases, documents};
use self::writes::{Trail, Write};
use crate::{
    ControlPlane, Handle, PublicChart, World, condition, eventually, items, run, source, stored_release, text,
};

const TIMEOUT: &str = "--timeout=20s";
const CLIENT_SIDE: [&str; 2] = ["helm", "--server-side=false"];

/// Two clusters that have had the same changes. One chart after another can be tried on them.
pub struct Twins {
    ours: World,
    helms: ControlPlane,
    /// Ours first.
    trails: [Trail; 2],
}

/// One chart on its way through both.
struct Trial<'a> {
    twins: &'a Twins,
    chart: &'a PublicChart,
    service: Handle<'a>,
    volatile: OnceCell<Volatile>,
    /// The path of every object that either has written.
    touched: BTreeSet<String>,
}

impl Twins {
    /// Starts both clusters, and the operator.
    pub fn start() -> Self {
        let plane = || ControlPlane::audited(&ControlPlane::crds_in(&source("crds")), Trail::policy());
        let ours = World::on(plane(), &["--settle-time=0", "--helm-timeout=20s", "--max-history=10"]);
        let helms = plane();
        Self { trails: [Trail::of(&ours), Trail::of(&helms)], ours, helms }
    }

    /// Installs the older version, upgrades, rolls back and uninstalls, and panics at the first step after which the
    /// two differ. Then each of `helms` takes over a release that the operator has made.
    ///
    /// Returns what plain Helm itself cannot do with the chart here, if anything. The steps from there on are left out.
    pub fn compare(&self, chart: &PublicChart, helms: &[&str]) -> Result<(), String> {
        chart.publish(&self.ours.charts);
        let (service, volatile) = (self.ours.handle(&chart.name), OnceCell::new());
        let mut trial = Trial { twins: self, chart, service, volatile, touched: BTreeSet::new() };
        let result = trial.live_through().and_then(|()| helms.iter().try_for_each(|helm| trial.hand_over(helm)));
        trial.clear();
        result
    }
}

impl Trial<'_> {
    fn live_through(&mut self) -> Result<(), String> {
        self.step("install", |trial| trial.deploy(0)).map_err(|cause| self.try_alone() + &cause)?;
        self.step("upgrade", |trial| trial.deploy(1))?;
        self.step("rollback", |trial| {
            trial.service.annotate("rollback-to", "1/compare");
            trial.await_revision(3);
        })?;
        self.step("uninstall", |trial| trial.service.delete().gone())
    }

    /// Says what the operator makes of a chart that Helm cannot install.
    fn try_alone(&self) -> String {
        self.request(0);
        eventually("the install has ended", || match text(&condition(&self.service.object(), "Install")["reason"]) {
            "Installed" => Ok("(the operator succeeds) ".into()),
            "ErrorInstallService" => Ok(String::new()),
            other => Err(other.to_owned()),
        })
    }

    /// Has Helm do it, and then the operator.
    fn step(&mut self, verb: &str, ours: impl FnOnce(&Self)) -> Result<(), String> {
        let mut failed_attempt = Vec::new();
        if self.helm(&self.twins.helms, &["helm"], verb).is_err() {
            failed_attempt = self.twins.trails[1].news(&self.chart.name);
            self.touched.extend(failed_attempt.iter().map(Write::path));
            self.retry_client_side(verb)?;
        }
        let mut helms_writes = self.twins.trails[1].news(&self.chart.name);
        ours(self);
        let our_writes = self.twins.trails[0].news(&self.chart.name);
        self.touched.extend(our_writes.iter().chain(&helms_writes).map(Write::path));

        let heading = format!("{}, after the {verb}", self.chart.name);
        writes::assert_same_runs(&our_writes, &helms_writes, &heading);
        // Helm's second attempt does not write again what its first has written.
        helms_writes.splice(..0, failed_attempt);
        writes::assert_same_order(&our_writes, &helms_writes, &heading);
        // The garbage collector and the finalizers take their time.
        crate::within(crate::PATIENCE / 9, &format!("there are no differences for {heading}"), || {
            Some(self.differences()).filter(|found| !found.is_empty()).map_or(Ok(()), Err)
        });
        Ok(())
    }

    /// Helm has to be told to do without server-side apply, where the operator falls back by itself.
    fn retry_client_side(&self, verb: &str) -> Result<(), String> {
        let (helms, name) = (&self.twins.helms, &self.chart.name);
        for failed in helms.api.list("Secret", name, "labelSelector=owner%3Dhelm,status%3Dfailed") {
            helms.api.delete("Secret", &format!("{name}/{}", text(&failed["metadata"]["name"])));
        }
        self.helm(helms, &CLIENT_SIDE, verb)
    }

    /// `program` is Helm, with any flags of its own.
    fn helm(&self, plane: &ControlPlane, program: &[&str], verb: &str) -> Result<(), String> {
        let (PublicChart { name, versions, values }, kubeconfig) = (self.chart, plane.kubeconfig("operator"));
        if verb == "upgrade" {
            self.update_crds(plane);
        }
        let mut command = plane.command(program[0], &[verb, name, "--namespace", name, TIMEOUT]);
        match verb {
            "install" => command.arg(&versions[0].1).args(["--values=-", "--create-namespace"]),
            "upgrade" => command.arg(&versions[1].1).arg("--values=-"),
            "rollback" => command.arg("1"),
            _ => &mut command,
        };
        let ran = run(command.args(&program[1..]).env("KUBECONFIG", kubeconfig), values.to_string());
        let cause = ran.stderr.lines().find(|line| line.starts_with("Error")).unwrap_or_default();
        (ran.code == 0).then_some(()).ok_or(format!("{verb}: {cause:.300}"))
    }

    /// The operator updates the chart's `crds/`, which Helm leaves to its user.
    fn update_crds(&self, plane: &ControlPlane) {
        let newer = self.chart.versions[1].1.display().to_string();
        let rendered = |flags: &[&str]| documents(&self.template(plane, &newer, flags));
        if !plane.helm(&["show", "crds", &newer]).ok().trim().is_empty() {
            let templates = rendered(&[]);
            let is_from_crds =
                |object: &Value| object["kind"] == "CustomResourceDefinition" && !templates.contains(object);
            let crds: Vec<_> = rendered(&["--include-crds"]).into_iter().filter(is_from_crds).collect();
            for crd in crds {
                let path = plane.api.path("CustomResourceDefinition", text(&crd["metadata"]["name"]));
                let path = format!("{path}?fieldManager=helm&force=true");
                plane.api.request(Method::PATCH, &path, "application/apply-patch+yaml", crd.to_string()).unwrap();
            }
        }
    }

    /// In a namespace in which `lookup` finds nothing.
    fn template(&self, plane: &ControlPlane, archive: &str, flags: &[&str]) -> String {
        let PublicChart { name, values, .. } = self.chart;
        let mut command = plane.command("helm", &["template", name, archive, "--namespace=default"]);
        run(command.args(["--values=-", "--dry-run=server", "--is-upgrade"]).args(flags), values.to_string()).ok()
    }

    fn deploy(&self, which: usize) {
        self.request(which);
        self.await_revision(which as u64 + 1);
    }

    /// Asks for one of the two versions. Data is not spared, since Helm does not spare it.
    fn request(&self, which: usize) {
        let PublicChart { name, versions, values } = self.chart;
        let spec = json!({"chart": name, "version": versions[which].0, "customvalues": values});
        let mut manifest = World::service_manifest(name, spec);
        manifest["metadata"]["annotations"] =
            json!({"ops.shturval.tech/prune": "all", "ops.shturval.tech/drift": "warn"});
        self.twins.ours.api.apply(&manifest);
    }

    fn await_revision(&self, revision: u64) {
        eventually(&format!("{} is at revision {revision}", self.chart.name), || {
            let (status, newest) = (self.service.status(), self.service.history().pop());
            assert!(newest.as_ref().is_none_or(|(_, state)| state != "failed"), "{}: {status}", self.chart.name);
            let is_there = status["revision"] == revision && newest == Some((revision, "deployed".into()));
            is_there.then_some(()).ok_or(status["conditions"].to_string())
        });
    }

    fn differences(&self) -> Vec<String> {
        let planes = [&*self.twins.ours, &self.twins.helms];
        let releases = planes.map(|plane| {
            let secrets = plane.api.list("Secret", &self.chart.name, "labelSelector=owner%3Dhelm");
            secrets.into_iter().map(|secret| (stored_release(&secret), secret)).collect::<Vec<_>>()
        });
        let mut found = compare_releases(releases);
        for path in &self.touched {
            found.extend(compare_objects(planes.map(|plane| plane.api.read(path).ok())));
        }
        found.retain(|difference| !self.volatile.get_or_init(|| self.find_volatile()).covers(difference));
        found.iter().map(ToString::to_string).collect()
    }

    fn find_volatile(&self) -> Volatile {
        let both = || {
            self.chart
                .versions
                .iter()
                .map(|(_, it)| self.template(&self.twins.helms, &it.display().to_string(), &[]))
                .collect()
        };
        Volatile::between(both)
    }

    /// Plain Helm lists, upgrades, rolls back and uninstalls a release that the operator has installed.
    fn hand_over(&mut self, helm: &str) -> Result<(), String> {
        let (ours, name) = (&self.twins.ours, &self.chart.name);
        self.clear();
        self.deploy(0);
        self.service.annotate("deletion-policy", "Orphan").delete().gone();
        let listed = run(&mut ours.command(helm, &["list", "--namespace", name, "--output=json"]), "").json();
        assert_eq!((items(&listed).len(), text(&listed[0]["status"])), (1, "deployed"), "{name}: {helm} list");

        let attempt = |plane: &ControlPlane, verb: &str| match self.helm(plane, &[helm], verb) {
            Err(_) if helm == CLIENT_SIDE[0] && verb != "uninstall" => self.helm(plane, &CLIENT_SIDE, verb),
            result => result,
        };
        // It is no fault of the release if this Helm fails on one of its own too.
        for verb in ["upgrade", "rollback", "uninstall"] {
            let Err(error) = attempt(ours, verb) else { continue };
            let on_its_own = ["install", "upgrade", "rollback", "uninstall"];
            on_its_own.iter().try_for_each(|verb| attempt(&self.twins.helms, verb))?;
            panic!("{name}: {helm} fails on the operator's release at the {error}");
        }
        assert_eq!(self.service.history(), [], "{name}");
        Ok(())
    }

    /// Leaves both clusters as they were before the chart.
    fn clear(&mut self) {
        let (Twins { ours, helms, trails }, name) = (self.twins, &self.chart.name);
        if ours.api.find("ShturvalServiceConfig", name).is_some() {
            self.service.annotate("deletion-policy", "Orphan").delete().gone();
        }
        self.touched.extend(trails.iter().flat_map(|trail| trail.news(name)).map(|write| write.path()));
        for api in [&ours.api, &helms.api] {
            let releases = format!("{}?labelSelector=owner%3Dhelm", api.path("Secret", &format!("{name}/")));
            let delete = |path: &str| drop(api.request(Method::DELETE, path, "application/json", String::new()));
            delete(&releases);
            // A webhook that nothing serves would stand in the way of the rest.
            self.touched.iter().filter(|path| path.contains("webhookconfigurations")).for_each(|path| delete(path));
            eventually(&format!("the objects of {name} are gone"), || {
                let left: Vec<_> = self.touched.iter().filter(|path| api.read(path).is_ok()).collect();
                left.iter().for_each(|path| delete(&format!("{path}?propagationPolicy=Background")));
                if left.is_empty() { Ok(()) } else { Err(left) }
            });
        }
    }
}
