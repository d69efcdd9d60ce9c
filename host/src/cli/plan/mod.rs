//! Follows the controller's own steps for each service, and stops where it would write.

mod diff;
mod dropped;
mod mask;
mod report;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use shturval_api::{Blocker, DeletionPolicy, Interface, Mode, ObjectRef, Reason, Service, names, rules};
use shturval_artifacts::{ChartCache, Repository};
use shturval_cluster::{Cluster, Connection, Reads};
use shturval_engine::hooks::Said;
use shturval_engine::outside::ChartSource;
use shturval_engine::provenance::{self, Missing};
use shturval_engine::shared::{self, Claims, Sharing};
use shturval_engine::{
    Change, ChartCrds, Goal, Inputs, Intent, Situation, Stage, Step, Timing, refuse_self_removal, uninstall_event,
    uninstall_key,
};
use shturval_helm::post_render::Transform;
use shturval_helm::{Deployment, ErrorKind, Guard, Helm, Storage, Target, manifest};
use shturval_policy::deletion::Purpose;
use shturval_policy::history::History;
use shturval_policy::release::{ReleaseName, Verb};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use self::mask::Mask;
use self::report::{Action, Plan};
use super::inventory::{Inventory, Loader};
use super::output::Output;
use super::{Exit, input, status};

const RENDER_TIMEOUT: Duration = Duration::from_secs(60);

/// Show what applying manifests would do to the cluster, and change nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shturval-operator plan -f patch.yaml\n  shturval-operator plan -f services/ --exit-code"
)]
pub struct Arguments {
    /// Files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit with 1 if anything would change
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

struct Planner<'a> {
    cluster: &'a Cluster,
    inventory: &'a Inventory,
    loader: Loader<'a>,
    helm: Helm,
    charts: ChartCache,
    repositories: HashMap<String, Arc<Repository>>,
    /// Empty until `claims_read` is set.
    claims: Claims,
    claims_read: OnceCell<()>,
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let items = input::read(&arguments.files)?;
    let cluster = arguments.connection.open().await?;
    let before = Inventory::of(&cluster).await?;
    let after = before.clone().apply(&items)?;
    let scratch = tempfile::tempdir()?;
    let mut planner = Planner::new(&cluster, &after, &arguments.connection, scratch.path()).await?;
    let mut plans = Vec::new();
    for name in concerned(&items, &before, &after) {
        let mut plan = Plan::new(name);
        match after.services.get(name) {
            Some(service) => planner.plan(service, &mut plan).await.unwrap_or_else(|blocker| plan.stop(blocker)),
            None => plan.notes.push("there is no such service yet, so its patches wait".into()),
        }
        plans.push(plan);
    }
    arguments.output.print(&json!({"services": plans}), || Ok(report::text(&plans)))?;
    Ok(Exit::finding_if(
        plans.iter().any(|plan| plan.action == Action::Error || (arguments.exit_code && plan.action != Action::None)),
    ))
}

/// The services that the files name, patch, select or supply, now or before.
fn concerned<'a>(items: &[input::Item], before: &'a Inventory, after: &'a Inventory) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for (item, inventory) in items.iter().filter(|item| item.is_ours()).flat_map(|item| [(item, before), (item, after)])
    {
        let is_concerned = |service: &&Arc<Service>| match item.kind() {
            "ShturvalServiceConfig" => service.name() == item.name(),
            "ShturvalRepoConfig" => service.spec.reponame == item.name(),
            "ShturvalPlugin" => {
                inventory.plugins.get(item.name()).is_some_and(|plugin| plugin.spec.selector.matches(service))
            }
            _ => false,
        };
        names.extend(after.services.values().filter(is_concerned).map(|service| service.name()));
        names.extend(
            inventory
                .patches
                .get(item.name())
                .filter(|_| item.kind() == "ShturvalServicePatch")
                .map(|patch| patch.target()),
        );
    }
    names
}

impl<'a> Planner<'a> {
    async fn new(
        cluster: &'a Cluster,
        inventory: &'a Inventory,
        connection: &Connection,
        scratch: &Path,
    ) -> Result<Self> {
        let helm = Helm::find(&scratch.join("helm"), connection.clone(), RENDER_TIMEOUT, 1, Default::default()).await?;
        let (loader, charts) =
            (Loader::new(inventory, Some(cluster)).await?, ChartCache::open(&scratch.join("charts"), scratch)?);
        Ok(Self {
            cluster,
            inventory,
            loader,
            helm,
            charts,
            repositories: HashMap::new(),
            claims: Claims::default(),
            claims_read: OnceCell::new(),
        })
    }

    async fn plan(&mut self, service: &Arc<Service>, plan: &mut Plan) -> Result<(), Blocker> {
        if let Some(finding) = rules::service(service).into_iter().find(rules::Finding::is_error) {
            return Err(Blocker::new(Reason::ErrConvertParams, finding));
        }
        let (service, history) = self.locate(service).await.map_err(Reason::ErrCheckSscStatus.because())?;
        let situation = self.loader.situation(service, self.cluster, self.charts.scratch().into()).await;
        let (service, status) = (&situation.service, situation.service.status.clone().unwrap_or_default());
        plan.current_version = history.current().map(|current| current.version.clone());
        plan.notes.extend(situation.patches.iter().filter_map(|patch| patch.fragile_deletions()));
        let intent = Intent::of(&situation, &status).await?;
        plan.mode = Some(intent.merged.mode);
        let is_kept = service.is_deleted() && shturval_engine::keeps_release(service, &status).is_some();
        match intent.merged.mode {
            Mode::Manual => Ok(()),
            _ if is_kept => Ok(()),
            Mode::Auto if !service.is_deleted() => {
                self.converge(
                    Inputs { situation: &situation, status: &status, intent: &intent, history: &history },
                    plan,
                )
                .await
            }
            _ => self.remove(&situation, &history, plan).await,
        }
    }

    /// A service without a release follows its spec to another namespace.
    async fn locate(&self, service: &Arc<Service>) -> Result<(Arc<Service>, History)> {
        let history =
            Storage::new(self.cluster, &ReleaseName::new(service.location(), service.name())).history().await?;
        if history.is_present() || service.location() == service.spec.namespace {
            return Ok((service.clone(), history));
        }
        let mut moved = (**service).clone();
        moved.metadata.labels.get_or_insert_default().remove(names::LOCATION_LABEL);
        let history = Storage::new(self.cluster, &ReleaseName::new(moved.location(), moved.name())).history().await?;
        Ok((Arc::new(moved), history))
    }

    async fn converge(&mut self, inputs: Inputs<'_>, plan: &mut Plan) -> Result<(), Blocker> {
        let (situation, service) = (inputs.situation, &inputs.situation.service);
        // Recovery is taken as done: what follows it is the interesting part.
        let goal = inputs.goal(Timing { now: Timestamp::MAX, pending_timeout: Duration::ZERO }).await?;
        plan.notes.extend(goal.extra.warning().into_iter().chain(goal.unverified.clone()));
        let missing = self.check_inputs(situation, inputs.history).await;
        match goal.step {
            Step::Settled if inputs.history.current().is_some_and(|it| provenance::was_manual(it)) => return missing,
            Step::Settled => {
                plan.notes.extend(missing.err().map(|blocker| blocker.message));
                return Ok(());
            }
            Step::Install => {}
            Step::Upgrade(difference) => plan.message = difference.into(),
            _ => plan.notes.push("a Helm operation is under way or was cut off; it ends or is undone first".into()),
        }
        missing?;
        let repository = self.repository(&service.spec.reponame).await?;
        let archive = goal.fetch(&repository, &self.charts, &service.spec.chart).await?;
        let change = inputs.change(&goal, archive).await?;
        plan.begin(&change.event);
        plan.notes.extend(
            status::with_fleet(&self.inventory.services, |fleet| fleet.may_install(service))
                .err()
                .map(|waiting| waiting.message),
        );
        let current = inputs.history.current().filter(|_| change.verb == Verb::Upgrade);
        let old: Vec<_> = current.iter().flat_map(|current| current.parsed_objects()).collect();
        let mut brought = Vec::new();
        if !goal.extra.skip_crds {
            let (sharing, deployed) = (self.sharing(situation), current.and(inputs.history.deployed.as_deref()));
            let crds = ChartCrds { sharing, change: &change, deployed, repository: &repository, cache: &self.charts };
            brought = crds.objects().await.map_err(goal.failure().because())?;
            match crds.apply(Stage::DryRun).await {
                Ok(applied) => plan.notes.extend(applied.skipped),
                Err(error) => plan.notes.push(format!("cannot check crds/: {error:#}")),
            }
        }
        let guard = self.guard(situation, inputs.history);
        let (rendered, said) = render(&guard, situation, &goal, &change).await;
        plan.notes.extend(guard.finish().1);
        let new = rendered.as_deref().unwrap_or(&old);
        let mask = Mask::new(old.iter().chain(new), rendered.is_err());
        plan.values = diff::values(current.map(|current| &current.values), &change.event.values, &mask);
        plan.objects = diff::objects(&old, new, &situation.release.namespace);
        if rendered.is_ok() {
            self.show_dropped(situation, inputs.history, new, &brought, Purpose::Change, plan)
                .await
                .map_err(goal.failure().because())?;
        }
        mask.diffs(&mut plan.objects, current.iter().map(|current| &current.values).chain([&change.event.values]));
        plan.hear(&said, &situation.selection)?;
        match rendered {
            // Helm's dry run installs no CRDs, neither the chart's own nor a dependency's.
            Err(error) if ErrorKind::of(&error) == ErrorKind::UnknownKind => {
                plan.notes.push(format!("the objects cannot be shown until their CRDs exist: {error:#}"))
            }
            Err(error) => return Err(Blocker::new(goal.failure(), error)),
            Ok(objects) if !goal.extra.take_ownership && !change.transformers.is_empty() => {
                self.check_owners(situation, &old, &objects).await.map_err(goal.failure().because())?;
            }
            Ok(_) => {}
        }
        Ok(())
    }

    /// Helm's own check, which the dry run has skipped for the sake of shared objects.
    async fn check_owners(&self, situation: &Situation, old: &[Value], new: &[Value]) -> Result<()> {
        let known: Vec<_> = old.iter().map(ObjectRef::of).collect();
        for object in new.iter().filter(|object| !known.contains(&ObjectRef::of(object))) {
            let Some(address) = self.cluster.locate(object, &situation.release.namespace).await? else {
                continue;
            };
            let Some(live) = self.cluster.get(&address).await? else { continue };
            let is_shared = shared::is_marked(object)
                && shared::is_shared(&self.loader.defaults.hooks, &situation.service, &live).await;
            ensure!(
                is_shared || ReleaseName::owning(&live).as_ref() == Some(&situation.release),
                "{address} exists, and is not this release's"
            );
        }
        Ok(())
    }

    async fn remove(&self, situation: &Situation, history: &History, plan: &mut Plan) -> Result<(), Blocker> {
        let (Some(release), service) = (history.current(), &situation.service) else { return Ok(()) };
        let event = uninstall_event(&uninstall_key(&situation.sources), &release.version, &release.values);
        let mut said = Said::default();
        plan.begin(&event);
        self.check_inputs(situation, history).await?;
        refuse_self_removal(service)?;
        situation.selection.require(Interface::Hooks)?;
        situation.hooks(situation.stored_chart(release)).before(&event, &mut said).await?;
        plan.objects = diff::objects(&release.parsed_objects().collect::<Vec<_>>(), &[], &situation.release.namespace);
        let shown = self.show_dropped(situation, history, &[], &[], Purpose::Uninstall, plan).await;
        shown.map_err(Reason::ErrorRemoveService.because())?;
        if service.deletion_policy().map_err(Reason::ErrorConvertParams.because())? != DeletionPolicy::Delete {
            plan.notes.extend(
                status::with_fleet(&self.inventory.services, |fleet| fleet.may_uninstall(service))
                    .err()
                    .map(|waiting| waiting.message),
            );
        }
        plan.hear(&said, &situation.selection)
    }

    /// Fails if the operator would wait for a patch or plugin that the release was built with.
    async fn check_inputs(&self, situation: &Situation, history: &History) -> Result<(), Blocker> {
        let Some(release) = history.current().filter(|_| !situation.service.is_deleted()) else { return Ok(()) };
        match provenance::missing(situation, release, self.cluster)
            .await
            .map_err(Reason::ErrCheckSscStatus.because())?
        {
            Missing::Awaited(blocker, _) => Err(blocker),
            Missing::Nothing | Missing::OnPurpose => Ok(()),
        }
    }

    fn sharing<'b>(&'b self, Situation { service, release, .. }: &'b Situation) -> Sharing<'b> {
        Sharing {
            cluster: self.cluster,
            claims: &self.claims,
            release,
            default_hooks: &self.loader.defaults.hooks,
            service,
        }
    }

    fn guard<'b>(&'b self, situation: &'b Situation, history: &History) -> Guard<'b> {
        let Situation { service, release, .. } = situation;
        Guard::new(&self.helm, self.cluster, self.sharing(situation), service, release, history.clone())
    }

    async fn repository(&mut self, name: &str) -> Result<Arc<Repository>, Blocker> {
        if let Some(known) = self.repositories.get(name) {
            return Ok(known.clone());
        }
        let missing =
            || Blocker::new(Reason::RuntimeRepositoryNotReady, format!("there is no ShturvalRepoConfig {name}"));
        let opened = shturval_engine::repository::open(
            name,
            &self.inventory.repos.get(name).ok_or_else(missing)?.spec,
            &Reads::once(self.cluster),
        )
        .await;
        let repository = Arc::new(opened.map_err(Reason::RuntimeRepositoryNotReady.because())?);
        Ok(self.repositories.entry(name.into()).or_insert(repository).clone())
    }
}

async fn render(guard: &Guard<'_>, situation: &Situation, goal: &Goal, change: &Change) -> (Result<Vec<Value>>, Said) {
    let (hooks, said) =
        (&situation.hooks(ChartSource::Archive(change.archive.clone())), &tokio::sync::Mutex::new(change.said.clone()));
    let transform = move |objects| {
        async move { Ok(hooks.transform_objects(&change.transformers, objects, &mut *said.lock().await).await?) }
            .boxed()
    };
    let mut extra = goal.extra.clone().without_waiting();
    // The operator would take shared objects over first.
    extra.take_ownership |= !change.transformers.is_empty();
    let deployment = Deployment {
        target: Target {
            release: &situation.release,
            extra: &extra,
            values: &change.event.values,
            interrupt: &CancellationToken::new(),
        },
        verb: change.verb,
        archive: &change.archive,
        labels: change.labels.clone(),
    };
    let transform: Option<Transform> = if change.transformers.is_empty() { None } else { Some(&transform) };
    let rendered = guard.render(deployment, transform).await.and_then(|manifest| manifest::all_objects(&manifest));
    (rendered, said.lock().await.clone())
}
