//! Everything about a change short of making it: the chart, the final values, and what the hooks say.

use std::sync::Arc;

use serde_json::{Value, json};
use shturval_api::{Blocker, ExtraArgs, HookEvent, Operation, Reason, names};
use shturval_artifacts::{Archive, ChartFolder, FetchError, Repository};
use shturval_helm::post_render::Transform;
use shturval_helm::{Deployment, Guard, Target, manifest};
use shturval_policy::action::{Change, Deploy, FollowUp, Recovery, Rollback, Uninstall};
use shturval_policy::decide::uninstall_event;
use shturval_policy::provenance;
use shturval_policy::release::{Labels, Release, Verb};
use shturval_sandbox::{Plugin, Selection};
use shturval_util::digest;
use shturval_util::json::Values;
use tokio_util::sync::CancellationToken;

use crate::crds::ChartCrds;
use crate::hooks::HookAnswers;
use crate::outside::ChartSource;
use crate::pass::Pass;
use crate::resolve::Resolved;

/// A chart that has been fetched. It stays unpacked for plugins for as long as this lives.
#[derive(Clone)]
pub struct Chart {
    archive: Arc<Archive>,
    folder: Arc<ChartFolder>,
}

/// Where the chart of an install or upgrade comes from.
#[derive(Default)]
pub struct ChartSupply {
    /// None if the service's repository does not exist.
    pub repository: Option<Arc<Repository>>,
    /// The chart, if it has been fetched already.
    pub fetched: Option<Chart>,
}

/// A change that only has to be executed. Nothing has been written yet.
pub enum Prepared<'a> {
    /// An install or an upgrade.
    Deploy(Box<PreparedDeploy<'a>>),
    /// The start of an uninstall.
    Uninstall(PreparedUninstall<'a>),
    /// With the service's values, which Helm's errors must not show.
    Recover(&'a Recovery, &'a Values),
    /// With the same.
    RollBack(&'a Rollback, &'a Values),
    /// The tests of this revision.
    Test(&'a Release, &'a ExtraArgs),
    /// It needs no preparation.
    FollowUp(&'a FollowUp),
}

/// An install or upgrade with its chart.
pub struct PreparedDeploy<'a> {
    /// What was decided.
    pub deploy: &'a Deploy,
    /// The chart to deploy.
    pub chart: Chart,
    /// What the hooks were told, which includes the final version and values.
    pub event: HookEvent,
    /// What they have answered.
    pub answers: HookAnswers,
    /// The plugins that want to see the rendered objects.
    pub(crate) transformers: Vec<Arc<Plugin>>,
    repository: Arc<Repository>,
    labels: Labels,
}

/// An uninstall whose hooks have been asked.
pub struct PreparedUninstall<'a> {
    /// What was decided.
    pub uninstall: &'a Uninstall,
    /// What the hooks were told.
    pub event: HookEvent,
    /// What they have answered.
    pub answers: HookAnswers,
}

/// Prepares a change. The hooks are asked, and [`Prepared::hook_blocker`] says whether they allow it.
pub async fn prepare<'a>(
    pass: &Pass<'_>,
    resolved: &'a Resolved,
    change: &'a Change,
    supply: ChartSupply,
) -> Result<Prepared<'a>, Blocker> {
    Ok(match change {
        Change::Deploy(deploy) => Prepared::Deploy(Box::new(prepare_deploy(pass, resolved, deploy, supply).await?)),
        Change::Uninstall(uninstall) => {
            let release = &uninstall.release;
            let event = uninstall_event(&pass.snapshot, &release.version, &release.values);
            let mut answers = HookAnswers::default();
            pass.hooks(pass.stored_chart(release)).before(&event, &mut answers).await?;
            Prepared::Uninstall(PreparedUninstall { uninstall, event, answers })
        }
        Change::Recover(recovery) => Prepared::Recover(recovery, &resolved.desired.merge.merged.values),
        Change::RollBack(rollback) => Prepared::RollBack(rollback, &resolved.desired.merge.merged.values),
        Change::Test(release, extra) => Prepared::Test(release, extra),
        Change::FollowUp(follow_up) => Prepared::FollowUp(follow_up),
    })
}

async fn prepare_deploy<'a>(
    pass: &Pass<'_>,
    resolved: &Resolved,
    deploy: &'a Deploy,
    supply: ChartSupply,
) -> Result<PreparedDeploy<'a>, Blocker> {
    let Pass { snapshot, selection, .. } = pass;
    let repository = supply.repository.ok_or_else(|| {
        let message = format!("there is no ShturvalRepoConfig {}", snapshot.service.spec.reponame);
        Blocker::new(Reason::RuntimeRepositoryNotReady, message)
    })?;
    let chart = match supply.fetched {
        Some(chart) => chart,
        None => fetch(pass, deploy, &repository).await?,
    };
    let hooks = pass.hooks(chart.source());
    let mut values = resolved.desired.values.clone()?;
    let mut answers = resolved.answers.clone().unwrap_or_default();
    if resolved.answers.is_none() {
        values = hooks.transform_values(values, &mut answers).await?;
    }

    let (operation, base) = match deploy.verb() {
        Verb::Install => (Operation::Install, None),
        Verb::Upgrade => (Operation::Upgrade, snapshot.history.deployed.as_ref().map(|it| (it.revision, it.since))),
    };
    let (version, transforms) = (chart.archive.version.clone(), resolved.desired.transforms.clone());
    let key = digest::fingerprint(&json!([snapshot.sources(), operation, base, version, values, transforms]));
    let event = HookEvent { operation, key, version, values };
    hooks.before(&event, &mut answers).await?;
    let transformers = hooks.transformers(&event.values, &mut answers).await?;

    let has_after_hooks = selection.plugins.iter().any(|plugin| plugin.follows_up());
    let mut labels = provenance::labels(snapshot);
    labels.insert(names::TRANSFORMS_LABEL.into(), transforms);
    labels.insert(names::AFTER_HOOKS_LABEL.into(), has_after_hooks.then(|| format!("{operation}.{}", event.key)));
    Ok(PreparedDeploy { deploy, chart, event, answers, transformers, repository, labels })
}

/// Fetches the chart of an install or upgrade, and unpacks it.
pub async fn fetch(
    Pass { engine, snapshot, .. }: &Pass<'_>,
    deploy: &Deploy,
    repository: &Repository,
) -> Result<Chart, Blocker> {
    let name = &snapshot.service.spec.chart;
    // A mended chart may have been published since. If the index cannot be fetched, the known one has to do.
    if deploy.ends_rejection.is_some() {
        let _ = repository.refresh(&engine.charts).await;
    }
    let fetched = repository.fetch(&engine.charts, name, &deploy.versions, deploy.extra.pass_credentials).await;
    let archive = fetched.map_err(|error| match error {
        FetchError::Refresh(_) => Blocker::new(Reason::RepositoryNotUpdated, error),
        FetchError::Chart(_) => Blocker::new(deploy.failure(), error),
        FetchError::Signature(_) => Blocker::new(Reason::SignatureInvalid, error),
    })?;
    let folder = archive.folder(engine.charts.scratch()).await.map_err(deploy.failure().because())?;
    Ok(Chart { archive, folder })
}

impl Chart {
    /// False once somebody has removed its files from the cache.
    pub fn is_intact(&self) -> bool {
        self.archive.path.exists() && self.folder.is_intact()
    }

    pub(crate) fn source(&self) -> ChartSource {
        ChartSource::Archive(self.archive.clone())
    }
}

impl Prepared<'_> {
    /// The refusal or the wait of a hook.
    pub fn hook_blocker(&self, selection: &Selection) -> Option<Blocker> {
        match self {
            Self::Deploy(prepared) => prepared.answers.blocker(selection),
            Self::Uninstall(prepared) => prepared.answers.blocker(selection),
            Self::Recover(..) | Self::RollBack(..) | Self::Test(..) | Self::FollowUp(_) => None,
        }
    }

    /// What the status has to say before the change begins. None if it is not worth a status.
    pub fn announcement(&self) -> Option<Blocker> {
        let (reason, message) = match self {
            Self::Deploy(prepared) => {
                let Archive { name, version, .. } = &*prepared.chart.archive;
                match prepared.deploy.difference {
                    Some(difference) => (Reason::Upgrading, format!("upgrading to {name} {version}: {difference}")),
                    None => (Reason::Installing, format!("installing {name} {version}")),
                }
            }
            Self::Recover(Recovery::RollBack(revision, _), _) => {
                (Reason::ReleaseRollback, format!("an operation was cut off; rolling back to revision {revision}"))
            }
            Self::Recover(Recovery::MarkFailed(_), _) => {
                (Reason::ReleaseRollback, "an operation was cut off; it is marked as failed and tried again".into())
            }
            Self::RollBack(Rollback { target, verdict, .. }, _) => {
                (Reason::ReleaseRollback, format!("rolling back to revision {target}, because {verdict}"))
            }
            Self::Test(release, _) => {
                (Reason::RolloutVerifying, format!("verifying revision {}: its tests are running", release.revision))
            }
            // Before a purge, the status stores that the `after` hooks have run. A restart would otherwise run them
            // again, without the release's values.
            Self::Uninstall(PreparedUninstall { uninstall: Uninstall { release, .. }, .. })
            | Self::FollowUp(FollowUp::Purge(release)) => {
                (Reason::ServiceUninstalling, format!("uninstalling {} {}", release.chart, release.version))
            }
            Self::FollowUp(_) => return None,
        };
        Some(Blocker::new(reason, message))
    }
}

impl PreparedDeploy<'_> {
    /// The arguments of Helm's run.
    pub(crate) fn deployment<'a>(
        &'a self,
        pass: &'a Pass,
        extra: &'a ExtraArgs,
        interrupt: &'a CancellationToken,
    ) -> Deployment<'a> {
        let target = Target { release: &pass.snapshot.release, extra, values: &self.event.values, interrupt };
        let (labels, stamp) = (self.labels.clone(), &self.deploy.stamp);
        Deployment { target, verb: self.deploy.verb(), archive: &self.chart.archive, labels, stamp }
    }

    /// The objects of a dry run, whoever owns them now. That is for [`crate::adoption`] to judge.
    pub(crate) async fn render(
        &self,
        pass: &Pass<'_>,
        guard: &Guard<'_>,
        transform: Option<Transform<'_>>,
        interrupt: &CancellationToken,
    ) -> anyhow::Result<Vec<Value>> {
        let mut extra = self.deploy.extra.clone().without_waiting();
        extra.take_ownership = true;
        manifest::all_objects(&guard.render(self.deployment(pass, &extra, interrupt), transform).await?)
    }

    /// The chart's `crds/`. None if the service skips them.
    pub(crate) fn crds<'a>(&'a self, pass: &'a Pass) -> Option<ChartCrds<'a>> {
        (!self.deploy.extra.skip_crds).then(|| ChartCrds {
            sharing: pass.sharing(),
            archive: &self.chart.archive,
            values: &self.event.values,
            deployed: pass.snapshot.history.deployed.as_deref().filter(|_| self.deploy.verb() == Verb::Upgrade),
            repository: &self.repository,
            cache: &pass.engine.charts,
            pass_credentials: self.deploy.extra.pass_credentials,
        })
    }
}
