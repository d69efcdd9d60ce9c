//! One pass over a service, as far as it goes without writing: observe, resolve, decide and prepare.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use shturval_api::{Blocker, Mode, Operation, Reason, Service, rules};
use shturval_artifacts::{ChartCache, Repository};
use shturval_cluster::{Cluster, Connection, Reads};
use shturval_engine::{
    ChartSupply, Engine, Pass, Prepared, PreparedDeploy, PreparedRollback, PreparedUninstall, Preview, Resolved,
    locate, merge, prepare, preview, repository, resolve, values_from,
};
use shturval_helm::{ErrorKind, Helm};
use shturval_policy::action::{Action, Change, Comparison, Goal, Rollback};
use shturval_policy::decide::{Facts, Timing, decide};
use shturval_policy::deletion::Purpose;
use shturval_policy::history::History;
use shturval_policy::memory::Memory;
use shturval_policy::release::ReleaseName;
use shturval_policy::schedule;
use shturval_policy::snapshot::{Snapshot, patches_of};
use shturval_policy::values_from::secrecy;
use shturval_sandbox::Selection;
use shturval_util::secrets::Secrets;

use super::diff;
use super::dropped::DroppedObjects;
use super::mask::Mask;
use super::report::Plan;
use crate::cli::inventory::{Inventory, Loader};
use crate::cli::status;

/// Of Helm's dry run.
const RENDER_TIMEOUT: Duration = Duration::from_secs(60);

/// Plans services one after another, and fetches each plugin, index and chart once.
pub struct Planner<'a> {
    engine: Engine,
    inventory: &'a Inventory,
    loader: Loader<'a>,
    repositories: tokio::sync::Mutex<HashMap<String, Arc<Repository>>>,
    dropped: DroppedObjects<'a>,
}

impl<'a> Planner<'a> {
    pub async fn new(
        cluster: &'a Cluster,
        inventory: &'a Inventory,
        connection: &Connection,
        scratch: &Path,
    ) -> Result<Self> {
        let helm = Helm::find(&scratch.join("helm"), connection.clone(), RENDER_TIMEOUT, 1, Default::default()).await?;
        let loader = Loader::new(inventory, Some(cluster)).await?;
        let charts = ChartCache::open(&scratch.join("charts"), scratch)?;
        let engine = Engine::new(cluster.clone(), helm, charts, loader.defaults.clone());
        Ok(Self {
            engine,
            inventory,
            loader,
            repositories: Default::default(),
            dropped: DroppedObjects::new(inventory),
        })
    }

    /// Fills in the plan of one service.
    pub async fn plan(&mut self, service: &Service, plan: &mut Plan) {
        let selection = self.loader.selection(service).await;
        let snapshot = self.observe(service, &selection, plan).await;
        let reads = Arc::new(Reads::once(&self.engine.cluster));
        let secrets = Secrets::default();
        secrecy::renew(&secrets, &snapshot, Memory::load(service).values());
        let pass = Pass { engine: &self.engine, snapshot, selection, secrets, reads, notify: &|_| {}, spare: &|_| {} };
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
        pass.secrets.mask_all(plan.texts_mut());
    }

    async fn observe(&self, service: &Service, selection: &Selection, plan: &mut Plan) -> Snapshot {
        let located = locate(&self.engine.cluster, service, self.inventory.services.values()).await;
        let unreadable = located.as_ref().err().map(|error| format!("{error:#}"));
        let barred = located.as_ref().ok().and_then(|it| it.as_ref().err()).cloned();
        let (release, history) =
            located.ok().and_then(Result::ok).unwrap_or((ReleaseName::of(service), History::default()));
        let service = release.noted_on(service);
        let patches = patches_of(service.name(), self.inventory.patches.values());
        plan.current_version = history.current().map(|current| current.version.clone());
        plan.notes.extend(patches.iter().filter_map(|patch| patch.lost_nulls()));
        if history.newest.as_ref().is_some_and(|newest| newest.state.is_pending()) {
            plan.notes.push("a Helm operation is under way or was cut off; it ends or is undone first".into());
        }
        let reads = Reads::once(&self.engine.cluster);
        Snapshot {
            layers: values_from::read(&reads, &self.inventory.others, &service, &patches).await,
            service: Arc::new(service),
            patches,
            plugins: selection.selected.clone(),
            release,
            history: history.with_nothing_under_way(),
            unreadable,
            barred,
            is_crd_deleted: false,
            default_rollback: Default::default(),
        }
    }

    /// Fails with what the service's condition would say.
    async fn follow_the_controller(&self, pass: &Pass<'_>, plan: &mut Plan) -> Result<(), Blocker> {
        let Pass { snapshot, .. } = pass;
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
            }
            Action::Change(change) => self.show_change(pass, &resolved?, &change, plan).await?,
            Action::Postpone(_) | Action::LeaveAlone | Action::ConfirmAbsent | Action::RemoveFinalizer(_) => {}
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
        let wait =
            status::with_fleet(&self.inventory.services, |fleet| schedule::wait_to_start(change, service, fleet, None));
        let shown = match &prepared {
            Prepared::Deploy(prepared) => {
                plan.notes.extend(wait.map(|wait| wait.message));
                self.show_deploy(pass, prepared, plan).await
            }
            Prepared::Uninstall(prepared) => {
                let shown = self.show_uninstall(pass, prepared, plan).await;
                plan.notes.extend(wait.map(|wait| wait.message));
                shown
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
        // A hook that says wait only delays the change. One that refuses keeps Helm from failing.
        prepared.hook_blocker(&pass.selection).filter(|blocker| !blocker.reason.is_progress()).map_or(shown, Err)
    }

    async fn show_deploy(
        &self,
        pass: &Pass<'_>,
        prepared: &PreparedDeploy<'_>,
        plan: &mut Plan,
    ) -> Result<(), Blocker> {
        let (Snapshot { history, release, .. }, event) = (&pass.snapshot, &prepared.event);
        let failed = |error| Blocker::new(prepared.deploy.failure(), error);
        plan.begin(event.operation, Some(&event.version));
        let Preview { rendered, conflict, crds, answers, warnings } = preview(pass, prepared).await?;
        plan.notes.extend(warnings);

        let current = history.current().filter(|_| event.operation == Operation::Upgrade);
        let old: Vec<_> = current.iter().flat_map(|current| current.parsed_objects()).collect();
        let new = rendered.as_deref().unwrap_or(&old);
        let mask = Mask::new(old.iter().chain(new), &pass.secrets, rendered.is_err());
        current.inspect(|current| mask.note_replaced(&current.values, &event.values));
        plan.values = diff::values(current.map(|current| &current.values), &event.values, &mask);
        plan.objects = diff::objects(&old, new, &release.namespace);
        let dropped = match rendered {
            Ok(_) => self.dropped.show(pass, new, &crds, Purpose::Change, plan).await,
            Err(_) => Ok(()),
        };
        let diffs = plan.objects.iter_mut().map(|object| &mut object.diff);
        mask.diffs(diffs, current.iter().map(|current| &current.values).chain([&event.values]));
        plan.show_hooks(&answers);
        dropped.map_err(failed)?;
        match rendered {
            // Helm's dry run installs no CRDs, neither the chart's own nor a dependency's.
            Err(error) if ErrorKind::of(&error) == ErrorKind::UnknownKind => {
                plan.notes.push(format!("the objects cannot be shown until their CRDs exist: {error:#}"));
                Ok(())
            }
            // The operator recovers from it first, which a dry run cannot.
            Err(error) if ErrorKind::of(&error) == ErrorKind::Unfinished => {
                plan.notes.push("the objects cannot be shown until the release's last operation has ended".into());
                Ok(())
            }
            Err(error) => Err(failed(error)),
            Ok(_) => conflict.map(failed).map_or(Ok(()), Err),
        }
    }

    async fn show_uninstall(
        &self,
        pass: &Pass<'_>,
        prepared: &PreparedUninstall<'_>,
        plan: &mut Plan,
    ) -> Result<(), Blocker> {
        let objects: Vec<_> = prepared.uninstall.release.parsed_objects().collect();
        plan.objects = diff::objects(&objects, &[], &pass.snapshot.release.namespace);
        let dropped = self.dropped.show(pass, &[], &[], Purpose::Uninstall, plan).await;
        plan.show_hooks(&prepared.answers);
        dropped.map_err(Reason::ErrorRemoveService.because())
    }

    /// None if there is no such repository.
    async fn repository(&self, name: &str) -> Result<Option<Arc<Repository>>, Blocker> {
        let mut known = self.repositories.lock().await;
        if let Some(repo) = self.inventory.repos.get(name).filter(|_| !known.contains_key(name)) {
            let opened = repository::open(name, &repo.spec, &Reads::once(&self.engine.cluster)).await;
            known.insert(name.into(), Arc::new(opened.map_err(Reason::RuntimeRepositoryNotReady.because())?));
        }
        Ok(known.get(name).cloned())
    }
}
