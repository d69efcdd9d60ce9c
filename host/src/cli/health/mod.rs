//! `health`: the verdict on every object and check of a live service, from the operator's own plugins.

mod checks;
mod live;
mod objects;
mod report;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use kube::ResourceExt;
use shturval_api::{Enforcement, FailurePolicy, Status, rules};
use shturval_cluster::{Cluster, Connection};
use shturval_engine::health::LOAD;
use shturval_engine::{DeployedCharts, advice};
use shturval_policy::checks::Line;
use shturval_policy::release::ReleaseName;
use shturval_sandbox::{Candidate, TRUST_ADVICE};

use self::checks::{Origin, Outcome};
use self::live::{LiveService, Object};
use self::report::Report;
use super::exit::Exit;
use super::input::{self, Item};
use super::inventory::{self, Inventory, Loader};
use super::output::Output;

pub use self::report::Change;

const HIDDEN_VALUES: &str =
    "the files' plugins see *** for values that may come from a secret, so a verdict on those may differ";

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

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let items = input::read(&arguments.plugins)?;
    let (manifests, name): (Vec<_>, _) =
        (items.iter().filter(|it| it.kind() == "ShturvalPlugin").collect(), &arguments.name);
    ensure!(manifests.is_empty() == arguments.plugins.is_empty(), "the files of --plugin hold no ShturvalPlugin");
    let cluster = arguments.connection.open().await?;
    let before = Inventory::of(&cluster).await?;
    let after = before.clone().apply(&items)?;
    let mut live = LiveService::new(cluster, inventory::named(&before.services, name)?, &before).await?;

    let mut report;
    if manifests.is_empty() {
        (report, _) = examine(&live, loader(&live, &before), None).await?;
    } else {
        report = compare(&mut live, &before, &after, &manifests, &BTreeSet::new()).await?;
        let selects =
            |item: &&Item| after.plugins.get(item.name()).is_some_and(|it| it.spec.selector.matches(&live.service));
        let strangers = manifests.into_iter().filter(|item| !selects(item));
        report.warnings.extend(strangers.map(|item| format!("plugin {}: its selector leaves {name} out", item.name())));
    }
    report.mask(&live.secrets);
    // Some are the operator's, which may not have known a Secret as it is now.
    live.secrets.mask_all(report.messages_mut());
    let note = live.mask_private_words(report.messages_mut()).await?;
    report.notes.extend(note);
    arguments.output.print(&report, || Ok(report.text()))?;
    Ok(Exit::finding_if(!report.status.allows_readiness()))
}

/// The verdicts on a service's present objects that differ between the plugins `before` and `after`. Those with
/// the names in `confined` are not trusted, and see neither a secret nor the `unseen` texts. Notes on what they
/// have been denied are returned too.
pub async fn changes(
    cluster: &Cluster,
    deployed_charts: &DeployedCharts,
    [before, after]: [&Inventory; 2],
    name: &str,
    manifests: &[&Item],
    confined: &BTreeSet<String>,
    unseen: &BTreeSet<String>,
) -> Result<(Vec<Change>, Vec<String>)> {
    let mut live = LiveService::new(cluster.clone(), inventory::named(&before.services, name)?, before).await?;
    unseen.iter().for_each(|text| live.secrets.insist_on(text));
    let hides_words = !confined.is_empty()
        && Box::pin(shturval_engine::add_private_words(deployed_charts, &live.snapshot, &live.secrets)).await?;
    let mut report = compare(&mut live, before, after, manifests, confined).await?;
    report.mask(&live.secrets);
    let mut withheld = report.withheld();
    withheld.extend(hides_words.then(|| format!("{HIDDEN_VALUES}; {TRUST_ADVICE}")));
    Ok((report.changes.unwrap_or_default(), withheld))
}

/// The report under the plugins `after`, of which the `manifests` are new or changed.
async fn compare(
    live: &mut LiveService,
    before: &Inventory,
    after: &Inventory,
    manifests: &[&Item],
    confined: &BTreeSet<String>,
) -> Result<Report> {
    let (report, outcomes) = examine(live, loader(live, before), None).await?;
    // What they would come to matters, not that `for` would put it off.
    live.forget_checks(|plugin| manifests.iter().any(|item| item.name() == plugin));
    // Other labels can have other plugins select it.
    if let Some(service) = after.services.get(live.service.name()) {
        live.service.metadata.labels = ReleaseName::of(&live.service).noted_on(service).metadata.labels;
        live.service.spec.serviceclass.clone_from(&service.spec.serviceclass);
    }
    let mut precedents = before.precedents();
    let targets = outcomes.iter().filter_map(|outcome| Some(outcome.check.as_ref()?.target.grants()));
    precedents.0.extend(targets.map(|grants| (Default::default(), grants.into())));
    let loader = loader(live, after).confining(confined, precedents);
    let (changed, _) = examine(live, loader, Some((&outcomes, manifests))).await?;
    Ok(changed.compared_with(&report))
}

fn loader<'a>(live: &'a LiveService, inventory: &'a Inventory) -> Loader<'a> {
    Loader::of_those(Candidate::may_judge, inventory, Some(&live.cluster), live.runtime.clone())
}

/// `trial` has the outcomes without the manifests that are being tried, and those manifests.
async fn examine(
    live: &LiveService,
    mut loader: Loader<'_>,
    trial: Option<(&[Outcome], &[&Item])>,
) -> Result<(Report, Vec<Outcome>)> {
    let (selection, mut report) = (loader.selection(&live.service).await, Report::new(live.service.name()));
    for (plugin, cause) in &selection.unloaded {
        let (name, spec) = (plugin.name_any(), &plugin.spec);
        if let Some(item) = trial.and_then(|(_, manifests)| manifests.iter().find(|item| item.name() == name)) {
            bail!("{}: plugin {name} would not load: {cause}", item.place(""));
        }
        let is_needed = spec.enforcement == Enforcement::Enforce && spec.failure_policy == FailurePolicy::Fail;
        let earlier = live.stored().into_iter().flat_map(|stored| &stored.checks);
        let earlier: Vec<_> = earlier.filter(|check| check.plugin == name && check.name != LOAD).collect();
        report.add_failure(format!("plugin {name} does not load: {cause}"), is_needed && earlier.is_empty());
        for shown in earlier {
            let is_skipped = shown.status == Status::Unknown && spec.failure_policy == FailurePolicy::Ignore;
            let origin = Origin { cause: "the previous version of its plugin still runs".into(), is_operator: true };
            report.add_check(Line { shown: shown.clone(), is_skipped }, Some(origin));
        }
    }
    let outcomes = checks::run_all(live, &selection, trial.map(|(known, _)| known)).await;
    objects::judge(live, &selection, &outcomes, &mut report).await;
    outcomes.iter().for_each(|outcome| report.add_check(outcome.line.clone(), outcome.origin.clone()));
    report.warnings.extend(outcomes.iter().filter_map(|outcome| outcome.warning.clone()));

    let (kinds, mut served) = (live.objects.iter().map(Object::kind).collect(), None);
    for plugin in &selection.plugins {
        let Some(spec) = loader.inventory.plugins.get(&*plugin.name).map(|object| &object.spec) else { continue };
        let mut warnings = advice::unmatched(plugin, &kinds, "this release");
        warnings.extend(rules::plugin_grants(spec).iter().map(ToString::to_string));
        let wanted = advice::wanted(spec, plugin, &live.service).await;
        warnings.extend(advice::unserved(&live.cluster, &wanted, &mut served).await?);
        report.warnings.extend(warnings.iter().map(|warning| format!("plugin {}: {warning}", plugin.name)));
    }
    if trial.is_none() {
        report.compare_with_operator(&live.service);
    }
    Ok((report, outcomes))
}
