//! `health`: the verdict on every object and check of a live service, from the operator's own plugins.

mod checks;
mod objects;
mod report;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use shturval_api::{Enforcement, FailurePolicy, Service, ServiceStatus, names, rules};
use shturval_cluster::{Cluster, Connection, Reads};
use shturval_engine::outside::{ChartSource, LiveCluster};
use shturval_engine::{advice, locate};
use shturval_sandbox::{Candidate, Defaults, Runtime};

use self::checks::Outcome;
use self::objects::Object;
use self::report::Report;
use super::exit::Exit;
use super::input::{self, Item};
use super::inventory::{self, Inventory, Loader};
use super::output::Output;

/// Show the verdict on each object and check of a service, and what nobody judges
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shturval-operator health shop\n  shturval-operator health shop --plugin probe.yaml"
)]
pub struct Arguments {
    /// The service
    name: String,
    /// Show what applying this ShturvalPlugin manifest would change; may be repeated
    #[arg(long = "plugin", value_name = "FILE")]
    plugins: Vec<PathBuf>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

/// The service as it is now.
struct LiveService {
    cluster: Cluster,
    service: Service,
    objects: Vec<Object>,
    chart: ChartSource,
    scratch: tempfile::TempDir,
    runtime: (Arc<Runtime>, Defaults),
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let items = input::read(&arguments.plugins)?;
    let (manifests, name): (Vec<_>, _) =
        (items.iter().filter(|it| it.kind() == "ShturvalPlugin").collect(), &arguments.name);
    ensure!(manifests.is_empty() == arguments.plugins.is_empty(), "the files of --plugin hold no ShturvalPlugin");
    let cluster = arguments.connection.open().await?;
    let before = Inventory::of(&cluster).await?;
    let after = before.clone().apply(&items)?;
    let live = LiveService::new(cluster, inventory::named(&before.services, name)?).await?;

    let (mut report, outcomes) = live.examine(&before, None).await?;
    if !manifests.is_empty() {
        let (mut changed, _) = live.examine(&after, Some((&outcomes, &manifests))).await?;
        let selects =
            |item: &&Item| after.plugins.get(item.name()).is_some_and(|it| it.spec.selector.matches(&live.service));
        let strangers = manifests.into_iter().filter(|item| !selects(item));
        changed
            .warnings
            .extend(strangers.map(|item| format!("plugin {}: its selector leaves {name} out", item.name())));
        report = changed.compared_with(&report);
    }
    arguments.output.print(&report, || Ok(report.text()))?;
    Ok(Exit::finding_if(!report.status.allows_readiness()))
}

impl LiveService {
    async fn new(cluster: Cluster, service: &Service) -> Result<Self> {
        let (release, history) = locate(&cluster, service).await?;
        let deployed = history.current().and(history.deployed.as_ref());
        let deployed = deployed.with_context(|| format!("{} has no release yet; see `status`", service.name()))?;
        let mut service = service.clone();
        service.labels_mut().insert(names::LOCATION_LABEL.into(), release.namespace.clone());
        Ok(Self {
            objects: Object::all_of(&cluster, deployed, &release.namespace).await?,
            chart: ChartSource::stored(&release, deployed),
            scratch: tempfile::tempdir()?,
            runtime: inventory::runtime().await?,
            cluster,
            service,
        })
    }

    /// The operator's last word, if it has one on the checks.
    fn stored(&self) -> Option<&ServiceStatus> {
        self.service.status.as_ref().filter(|status| !status.checks.is_empty())
    }

    fn outside(&self) -> Arc<LiveCluster> {
        LiveCluster::new(Arc::new(Reads::once(&self.cluster)), self.chart.clone(), self.scratch.path().into())
    }

    /// `trial` has the outcomes without the manifests that are being tried, and those manifests.
    async fn examine(
        &self,
        inventory: &Inventory,
        trial: Option<(&[Outcome], &[&Item])>,
    ) -> Result<(Report, Vec<Outcome>)> {
        let mut loader = Loader::of_those(Candidate::may_judge, inventory, Some(&self.cluster), self.runtime.clone());
        let (selection, mut report) = (loader.selection(&self.service).await, Report::new(self.service.name()));
        for (plugin, fault) in loader.failures() {
            let (name, spec) = (plugin.name_any(), &plugin.spec);
            if let Some(item) = trial.and_then(|(_, manifests)| manifests.iter().find(|item| item.name() == name)) {
                bail!("{}: plugin {name} would not load: {}", item.place(""), fault.message);
            }
            let is_needed = spec.enforcement == Enforcement::Enforce && spec.failure_policy == FailurePolicy::Fail;
            report.add_failure(format!("plugin {name} does not load: {}", fault.message), is_needed);
        }
        let outcomes = checks::run_all(self, &selection, trial.map(|(known, _)| known)).await;
        objects::judge(self, &selection, &outcomes, &mut report).await;
        outcomes.iter().for_each(|outcome| report.add_check(outcome.line.clone(), outcome.origin.clone()));

        let (kinds, mut served) = (self.objects.iter().map(Object::kind).collect(), None);
        for plugin in &selection.plugins {
            let Some(spec) = inventory.plugins.get(&*plugin.name).map(|object| &object.spec) else { continue };
            let mut warnings = advice::unmatched(plugin, &kinds, "this release");
            warnings.extend(rules::plugin_grants(spec).iter().map(ToString::to_string));
            let wanted = advice::wanted(spec, plugin, &self.service).await;
            warnings.extend(advice::unserved(&self.cluster, &wanted, &mut served).await?);
            report.warnings.extend(warnings.iter().map(|warning| format!("plugin {}: {warning}", plugin.name)));
        }
        if trial.is_none() {
            report.compare_with_operator(&self.service);
        }
        Ok((report, outcomes))
    }
}
