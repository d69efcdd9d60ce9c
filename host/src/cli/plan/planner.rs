//! One pass over a service, as far as it goes without writing: observe, resolve, decide and prepare.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use shturval_api::{Blocker, DriftPolicy, Mode, Operation, Reason, Service, rules};
use shturval_artifacts::{ChartCache, Repository};
use shturval_cluster::{Cluster, Connection, Reads};
use shturval_engine::{
    ChartSupply, DeployedCharts, Earlier, Engine, Pass, Prepared, PreparedRollback, PreparedUninstall, Resolved,
    locate, merge, prepare, repository, resolve, values_from,
};
use shturval_helm::{Capabilities, Helm};
use shturval_policy::action::{Action, Change, Comparison, Goal, Monitoring, Rollback};
use shturval_policy::decide::{Facts, Timing, decide};
use shturval_policy::history::History;
use shturval_policy::memory::Memory;
use shturval_policy::release::ReleaseName;
use shturval_policy::snapshot::{Snapshot, patches_of};
use shturval_policy::values_from::secrecy;
use shturval_policy::{drift, holders};
use shturval_sandbox::{Selection, TRUST_ADVICE};
use shturval_util::secrets::Secrets;
use tokio::sync::{Mutex, OnceCell};

use super::claims::OtherReleases;
use super::objects::{self, Surroundings};
use super::outlook::Outlook;
use super::report::{BrokenPlugin, Plan, PlannedAction};
use super::scope::Scope;
use super::secrecy::{Origin, Revisions, note_secret_places};
use super::{diff, steps};
use crate::cli::inventory::Loader;
use crate::cli::{health, render};

/// Plans services one after another, and fetches each plugin, index and chart once.
pub struct Planner<'a> {
    engine: Engine,
    /// Apart from the engine's charts, which the files' own repositories may have supplied.
    deployed_charts: DeployedCharts,
    scope: &'a Scope<'a>,
    broken: &'a [BrokenPlugin],
    outlook: Mutex<Outlook<'a>>,
    loader: Loader<'a>,
    /// For the plugins as the cluster has them.
    former_loader: Mutex<Loader<'a>>,
    repositories: Mutex<HashMap<String, Arc<Repository>>>,
    others: OtherReleases<'a>,
    capabilities: OnceCell<Capabilities>,
}

impl<'a> Planner<'a> {
    pub async fn new(
        cluster: &'a Cluster,
        scope: &'a Scope<'a>,
        broken: &'a [BrokenPlugin],
        connection: &Connection,
        scratch: &Path,
    ) -> Result<Self> {
        let helm = Helm::find(&scratch.join("helm"), connection.clone(), render::TIMEOUT).await?;
        let loader = Loader::new(scope.after, Some(cluster))
            .await?
            .confining(&scope.distrust.plugins, scope.before.precedents());
        let former_loader = loader.like_for(scope.before).into();
        let charts = ChartCache::open(&scratch.join("charts"), scratch)?;
        let engine = Engine::new(cluster.clone(), helm, charts, loader.defaults.clone());
        let deployed_charts = ChartCache::open(&scratch.join("deployed"), scratch)?;
        let outlook = Outlook::new(&engine, scope.after).await;
        let others = OtherReleases::new(outlook.staying().collect());
        Ok(Self {
            deployed_charts: DeployedCharts::patient(
                cluster.clone(),
                deployed_charts.into(),
                Some(engine.helm.clone()),
            ),
            engine,
            scope,
            broken,
            outlook: outlook.into(),
            loader,
            former_loader,
            repositories: Default::default(),
            others,
            capabilities: OnceCell::new(),
        })
    }

    /// The plan of one service, whose dependencies have been planned before it.
    pub async fn plan(&mut self, name: &str) -> Plan {
        let mut plan = Plan::new(name);
        let Some(service) = self.scope.after.services.get(name) else {
            let message = format!("a patch is for it, but {}", self.scope.no_such_service(name));
            plan.stop(Blocker::new(Reason::SSCNotFound, message));
            return plan;
        };
        plan.notes = self.scope.notes(service);
        self.plan_release(service, &mut plan).await;
        self.plan_verdicts(service, &mut plan).await;
        if service.is_deleted()
            && let Some(patch) = self.scope.patch_in_files(name)
        {
            plan.stop(Blocker::new(
                Reason::SSCNotFound,
                format!("it is deleted, but the files still have its patch {patch}"),
            ));
        }
        if matches!(plan.action, PlannedAction::Install | PlannedAction::Upgrade) {
            self.outlook.get_mut().changing.insert(name.into());
        }
        plan
    }

    async fn plan_verdicts(&self, service: &Service, plan: &mut Plan) {
        let Scope { before, after, .. } = self.scope;
        let selects =
            |it: &&BrokenPlugin| after.plugins.get(&it.name).is_some_and(|it| it.spec.selector.matches(service));
        let broken: Vec<_> = self.broken.iter().filter(selects).collect();
        plan.notes.extend(broken.iter().map(|plugin| format!("its plugin {} would not load", plugin.name)));
        let is_judged = plan.mode == Some(Mode::Auto) && plan.current_version.is_some() && !service.is_deleted();
        let Some(manifests) = self.scope.changed_judges(service.name()).filter(|_| is_judged && broken.is_empty())
        else {
            return;
        };
        let (confined, unseen) = (&self.scope.distrust.plugins, &self.scope.unseen_values(service.name()));
        let (cluster, charts) = (&self.engine.cluster, &self.deployed_charts);
        match health::changes(cluster, charts, [before, after], service.name(), &manifests, confined, unseen).await {
            Ok((changes, withheld)) if changes.is_empty() && withheld.is_empty() => {
                plan.notes.push("its health plugins change, and no verdict does".into())
            }
            Ok((changes, withheld)) => {
                plan.verdicts = changes;
                plan.notes.extend(withheld);
            }
            Err(error) => plan.notes.push(format!("there is no telling what its health plugins would say: {error:#}")),
        }
    }

    async fn plan_release(&mut self, service: &Service, plan: &mut Plan) {
        let selection = self.loader.selection(service).await;
        let snapshot = self.observe(service, &selection, plan).await;
        let reads = Arc::new(Reads::once(&self.engine.cluster));
        let secrets = Secrets::default();
        secrecy::renew(&secrets, &snapshot, Memory::load(service).values());
        self.scope.unseen_values(service.name()).iter().for_each(|text| secrets.insist_on(text));
        self.scope.distrust.private_values(&snapshot).iter().for_each(|text| secrets.insist_on(text));
        let pass = Pass {
            engine: &self.engine,
            snapshot,
            selection,
            secrets,
            is_preview: true,
            reads,
            notify: &|_| {},
            spare: &|_| {},
            latest: &|| None,
        };
        if let Err(blocker) = self.follow_the_controller(&pass, plan).await {
            plan.stop(blocker);
        }
        for finding in rules::service(service).into_iter().filter(rules::Finding::is_error) {
            match plan.mode {
                _ if plan.has_failed() => {}
                // A service that depends on itself would wait for ever.
                Some(Mode::Auto) => plan.stop(Blocker::new(Reason::ErrConvertParams, finding)),
                _ => plan.notes.push(format!("the webhook, if it is on, refuses this spec: {finding}")),
            }
        }
        let (secrets, plugins) = (pass.secrets.only_whole(), &pass.selection.plugins);
        plan.mask_names(&secrets);
        // All other texts are masked where they are made. A search in a stranger's would only confirm guesses.
        let may_quote = plan.has_writes() || plugins.iter().any(|plugin| plugin.merges());
        if may_quote && !plugins.iter().any(|plugin| plugin.is_confined()) {
            secrets.mask_all(plan.texts_mut());
        }
    }

    async fn observe(&self, service: &Service, selection: &Selection, plan: &mut Plan) -> Snapshot {
        // One that is deleted hands its release over.
        let others = || self.scope.after.services.values().filter(|other| !other.is_deleted());
        let unknown = || (ReleaseName::of(service), History::default());
        let ((release, history), barred, unreadable) = match locate(&self.engine.cluster, service, others()).await {
            Ok(Ok(located)) => (located, None, None),
            Ok(Err(refusal)) => (unknown(), Some(refusal), None),
            Err(error) => (unknown(), None, Some(format!("{error:#}"))),
        };
        let has_successor = service.is_deleted() && others().any(|other| holders::waits_for(other, &release));
        let service = release.noted_on(service);
        let patches = patches_of(service.name(), self.scope.after.patches.values());
        plan.current_version = history.current().map(|current| current.version.clone());
        if history.newest.as_ref().is_some_and(|newest| newest.state.is_pending()) {
            plan.notes.push("a Helm operation is under way or was cut off; it ends or is undone first".into());
        }
        let reads = Reads::once(&self.engine.cluster);
        Snapshot {
            layers: values_from::read(Some(&reads), &self.outlook.lock().await.earlier.applied, &service, &patches)
                .await,
            service: Arc::new(service),
            patches,
            plugins: selection.selected.clone(),
            release,
            history: history.with_nothing_under_way(),
            unreadable,
            barred,
            has_successor,
            is_crd_deleted: false,
            default_rollback: Default::default(),
        }
    }

    /// Tells the pass what a confined plugin must not be given.
    async fn learn_secrets(&self, pass @ Pass { snapshot, secrets, .. }: &Pass<'_>) -> Result<()> {
        shturval_engine::add_passwords(secrets, &self.engine.cluster, snapshot).await?;
        note_secret_places(pass, self.scope).await;
        let mut confined =
            snapshot.plugins.iter().filter(|(it, _)| self.scope.distrust.plugins.contains(&it.name_any()));
        if confined.any(|(plugin, changes_release)| *changes_release && !plugin.spec.grants.read.is_empty()) {
            // No word of the files may count as public.
            let service = Arc::new(self.scope.as_before(&snapshot.service).clone());
            let deployed = Snapshot { service, plugins: Vec::new(), ..snapshot.clone() };
            shturval_engine::add_private_words(&self.deployed_charts, &deployed, secrets).await?;
        }
        Ok(())
    }

    /// Fails with what the service's condition would say.
    async fn follow_the_controller(&self, pass: &Pass<'_>, plan: &mut Plan) -> Result<(), Blocker> {
        let Pass { snapshot, .. } = pass;
        let confined = || pass.selection.plugins.iter().filter(|plugin| plugin.is_confined());
        if let Some(plugin) = confined().find(|plugin| plugin.merges())
            && !self.scope.unseen_values(snapshot.service.name()).is_empty()
        {
            let message =
                format!("plugin {} would merge values that only the cluster has; {TRUST_ADVICE}", plugin.name);
            return Err(Blocker::new(Reason::PatchFailed, message));
        }
        if confined().next().is_some() {
            Box::pin(self.learn_secrets(pass)).await.map_err(Reason::ErrCheckSscStatus.because())?;
        }
        let memory = &Memory::load(&snapshot.service);
        let resolved = match merge(pass, memory).await {
            Ok(merge) => Ok(resolve(pass, memory, merge, shturval_engine::missing(pass).await).await),
            Err(failure) => Err(failure),
        };
        let desired = resolved.as_ref().map(|resolved| &resolved.desired);
        plan.mode = desired.ok().map(|desired| desired.merge.merged.mode);
        // Every wait is taken as over.
        let timing = Timing { now: Timestamp::MAX, ..Timing::default() };
        let (attempts, verification) = &Default::default();
        let decision = decide(&Facts { snapshot, memory, attempts, verification, reading: None, timing }, desired);
        if decision.goal == Goal::Uninstalled && snapshot.current().is_some() {
            plan.begin(Operation::Uninstall, None);
        }
        match decision.action {
            Action::Blocked(blocker) => return Err(blocker),
            Action::Keep(keep) => {
                plan.notes.extend(keep.warnings.into_iter().map(|warning| warning.message));
                match keep.comparison {
                    Comparison::Unverified(why) => plan.notes.push(why),
                    Comparison::Rejected => return keep.hold.map_or(Ok(()), Err),
                    _ => {}
                }
                let service = &snapshot.service;
                let is_repaired = decision.monitoring == Monitoring::Follow
                    && drift::reason_not_to_look(service, &snapshot.history).is_none()
                    && service.drift_policy() != Ok(DriftPolicy::Warn);
                if is_repaired && self.scope.may_start_repairs(service) {
                    objects::show_repairs(pass, &keep.release, self.revisions(pass).await?, plan).await;
                }
            }
            Action::Change(change) => self.show_change(pass, &resolved?, &change, plan).await?,
            Action::RemoveFinalizer(keep) => {
                let keep = keep.filter(|_| snapshot.current().is_some());
                plan.notes.extend(keep.map(|why| format!("the service goes and its release stays, because {why}")));
            }
            Action::Postpone(_) | Action::LeaveAlone | Action::ConfirmAbsent => {}
        }
        Ok(())
    }

    async fn show_change(
        &self,
        pass: &Pass<'_>,
        resolved: &Resolved,
        change: &Change,
        plan: &mut Plan,
    ) -> Result<(), Blocker> {
        let service = &pass.snapshot.service;
        let mut supply = ChartSupply::default();
        if let Change::Deploy(deploy) = change {
            plan.notes.extend(deploy.extra.warning());
            plan.message = deploy.difference.unwrap_or_default().into();
            supply.repository = self.repository(&service.spec.reponame).await?;
        }
        let prepared = prepare(pass, resolved, change, supply).await?;
        let outlook = &mut *self.outlook.lock().await;
        let (wait, endless_wait) = (outlook.wait(change, service), outlook.endless_wait(change, service));
        let awaits_dependency =
            wait.is_some() || self.scope.dependencies(service.name()).any(|it| outlook.changing.contains(it));
        let wait = wait.filter(|_| endless_wait.is_none()).map(|wait| wait.message);
        let shown = match &prepared {
            Prepared::Deploy(prepared) => {
                plan.notes.extend(wait);
                let surroundings = Surroundings {
                    scope: self.scope,
                    others: &self.others,
                    revisions: self.revisions(pass).await?,
                    earlier: &mut outlook.earlier,
                    awaits_dependency,
                };
                let shown = objects::show_deploy(pass, prepared, surroundings, plan).await;
                endless_wait.map_or(shown, Err)
            }
            Prepared::Uninstall(prepared) => {
                let shown = self.show_uninstall(pass, prepared, &mut outlook.earlier, plan).await;
                plan.notes.extend(wait);
                endless_wait.map_or(shown, Err)
            }
            // No file is at fault, and somebody is about to approve it.
            Prepared::RollBack(prepared) if self.scope.items.is_empty() => {
                let shown =
                    objects::show_rollback(pass, prepared, &self.others, self.revisions(pass).await?, plan).await;
                shown.map_err(Reason::ErrorRollbackService.because())
            }
            Prepared::RollBack(PreparedRollback { rollback: Rollback { target, verdict, .. }, .. }) => {
                let message = format!("the release goes back to revision {target}, because {verdict}");
                Err(Blocker::new(Reason::RolloutRejected, message))
            }
            Prepared::Relabel(..) => {
                plan.message.clear();
                Ok(())
            }
            Prepared::Recover(..) | Prepared::Test(..) | Prepared::FollowUp(_) => Ok(()),
        };
        // A hook that says wait only delays the change. One that refuses keeps it from failing.
        prepared.hook_blocker(&pass.selection).filter(|blocker| !blocker.reason.is_progress()).map_or(shown, Err)
    }

    async fn show_uninstall(
        &self,
        pass: &Pass<'_>,
        prepared: &PreparedUninstall<'_>,
        earlier: &mut Earlier,
        plan: &mut Plan,
    ) -> Result<(), Blocker> {
        let objects: Vec<_> = prepared.uninstall.release.parsed_objects().collect();
        plan.objects = diff::removals(&objects, &pass.snapshot.release.namespace);
        objects::hide_names(pass, &prepared.uninstall.release, self.revisions(pass).await?, plan).await;
        let read_claims = self.others.read_claims(pass.sharing());
        let mut planned = shturval_engine::preview_uninstall(pass, &prepared.uninstall.extra, read_claims).await;
        if let Ok(planned) = &mut planned {
            steps::show_removals(planned, &[], &pass.snapshot.release.namespace, plan);
            steps::list(planned, &[], None, plan);
        }
        objects::note_removals(earlier, &objects, &pass.snapshot.release.namespace, plan);
        plan.show_hooks(&prepared.answers);
        planned.map(drop).map_err(Reason::ErrorRemoveService.because())
    }

    async fn revisions<'b>(&'b self, pass: &'b Pass<'b>) -> Result<Revisions<'b>, Blocker> {
        let capabilities = self.capabilities.get_or_try_init(|| shturval_engine::capabilities(&self.engine.cluster));
        let capabilities = capabilities.await.map_err(Reason::ErrCheckSscStatus.because())?;
        Ok(Revisions::new(pass, self.scope, capabilities, self.origin(pass).await))
    }

    /// What the release has been made with. The files have no say in that, unless the cluster lacks it.
    async fn origin(&self, pass: &Pass<'_>) -> Origin {
        let (Scope { before, after, .. }, cluster) = (self.scope, &self.engine.cluster);
        let service = self.scope.as_before(&pass.snapshot.service);
        let name = &service.spec.reponame;
        let repository = match before.repos.get(name) {
            Some(repo) if after.repos.get(name).is_none_or(|new| new.spec != repo.spec) => {
                repository::open_among(name, &repo.spec, &[], Some(&Reads::once(cluster))).await.ok().map(Arc::new)
            }
            _ => self.repository(name).await.ok().flatten(),
        };
        Origin { repository, selection: self.former_loader.lock().await.selection(service).await }
    }

    /// None if there is no such repository.
    async fn repository(&self, name: &str) -> Result<Option<Arc<Repository>>, Blocker> {
        let mut known = self.repositories.lock().await;
        if let Some(repo) = self.scope.after.repos.get(name).filter(|_| !known.contains_key(name)) {
            let reads = Reads::once(&self.engine.cluster);
            let opened = repository::open_among(name, &repo.spec, &self.scope.after.others, Some(&reads)).await;
            known.insert(name.into(), Arc::new(opened.map_err(Reason::RuntimeRepositoryNotReady.because())?));
        }
        Ok(known.get(name).cloned())
    }
}
