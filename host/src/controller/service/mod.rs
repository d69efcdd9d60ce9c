//! The actor of a service. Its pass observes, resolves, decides, acts and reports. Each step is the engine's or the
//! policy's; what is here is their order, and what only a running operator has: `permit`, `report` and `metadata`.
//! The monitor runs beside it, in the `background`.

mod background;
mod basis;
mod change;
mod freshness;
mod gauges;
mod kept;
mod metadata;
mod permit;
mod report;
mod state;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use shturval_api::{Blocker, Reason, Service, has_finalizer, names};
use shturval_cluster::{ApiResult, Reads, found};
use shturval_engine::{ChartSupply, Pass, Resolved, clean_up_for_hooks, find_effect, values_from};
use shturval_policy::action::{Action, Decision, Outcome, RECHECK};
use shturval_policy::decide::{decide, monitoring, recheck};
use shturval_policy::desired::{Desired, Merge};
use shturval_policy::holders;
use shturval_policy::notices::Notice;
use shturval_policy::provenance::{self, Upkeep};
use shturval_policy::release::Release;
use shturval_policy::schedule::CATCH_UP;
use shturval_policy::snapshot::Snapshot;
use shturval_policy::transforms;
use shturval_policy::values_from::secrecy;
use shturval_sandbox::Selection;
use shturval_util::units::sooner;
use tokio::sync::Notify;

use self::basis::Basis;
use self::change::Changer;
use self::kept::KeptList;
use self::state::ServiceState;
use super::actor::Actor;
use super::context::Context;
use super::intake::CustomKind;
use super::store::Store;

/// The garbage collector may already have decided on a patch when its stale owner reference is replaced.
const COLLECTOR_GRACE: Duration = Duration::from_secs(3);
/// A revision is blamed only if its dependencies were looked at this recently. It outlasts a slow pass.
const INQUIRY_LIFETIME: Duration = Duration::from_secs(10);

/// The task of one service.
pub struct ServiceActor {
    context: Arc<Context>,
    name: String,
    wake: Arc<Notify>,
    state: ServiceState,
    /// When the checks of its dependencies last looked at its request.
    inquired: Option<Instant>,
    changer: Changer,
    kept: KeptList,
    /// Follows what the hooks of the last pass have read.
    _hook_reads: Option<Arc<Reads>>,
    /// Follows the Secrets and ConfigMaps of `valuesFrom`.
    value_reads: Option<Reads>,
}

impl CustomKind for Service {
    fn store(context: &Context) -> &Store<Self> {
        &context.services
    }

    fn changed(context: &Context, old: Option<&Self>, new: Option<&Self>) {
        context.peers.wake_waiting();
        // A registry is asked for the versions of each chart that a service has.
        new.inspect(|service| context.repos.wake(&service.spec.reponame));
        context
            .plugins
            .wake_matching(|plugin| old.into_iter().chain(new).any(|service| plugin.spec.selector.matches(service)));
        new.or(old).inspect(|service| context.patches.wake_matching(|patch| patch.target() == service.name()));
    }
}

impl Actor for ServiceActor {
    type Object = Service;

    fn new(context: Arc<Context>, service: &Service, wake: Arc<Notify>) -> Self {
        let state = ServiceState::new(&context, service, &wake);
        Self {
            changer: Changer::new(context.clone(), wake.clone()),
            context,
            name: service.name().into(),
            wake,
            state,
            inquired: None,
            kept: KeptList::default(),
            _hook_reads: None,
            value_reads: None,
        }
    }

    fn pass(&mut self, service: Arc<Service>) -> BoxFuture<'_, ApiResult<Option<Duration>>> {
        Box::pin(async move {
            let next = self.run(service).await;
            self.changer.end_pass();
            self.state.settling.end_pass();
            next
        })
    }

    fn retire(&mut self) {
        let name = &self.name;
        self.context.holders.lock().let_go(name);
        self.context.wake_peers(&self.context.engine.claims.publish(name, None));
        self.context.engine.secrets.lock().remove(name);
        self.state.reporter.withdraw();
    }
}

impl ServiceActor {
    /// One pass. Returns when to make the next even if nothing changes.
    async fn run(&mut self, service: Arc<Service>) -> ApiResult<Option<Duration>> {
        let context = self.context.clone();
        let basis = Basis::new(&context, &service, self.state.tracker.release());
        let Some((snapshot, selection)) = self.observe(service).await? else { return Ok(None) };
        let service = snapshot.service.clone();
        let notify = |notice| context.tell(&service, notice);
        let monitor = self.state.monitor.clone();
        let spare = |object: &_| monitor.spare(object);
        let reads = Arc::new(Reads::followed(&context.watches.queries, &self.wake));
        let secrets = context.engine.secrets_of(&service);
        secrecy::renew(&secrets, &snapshot, self.state.memory.values());
        let latest = || context.latest(service.name());
        let (engine, notify, spare, latest) = (&context.engine, &notify, &spare, &latest);
        let pass = Pass { engine, snapshot, selection, secrets, is_preview: false, reads, notify, spare, latest };

        let next = self.reconcile(&pass, &basis).await;
        self._hook_reads = Some(pass.reads);
        // Without its watch, a Secret could change unnoticed.
        let next =
            next.map(|next| sooner(next, self.value_reads.as_ref().and_then(Reads::watch_loss).map(|_| RECHECK)));
        // If this pass has changed the count of failures, the next one stores it.
        next.map(|next| if metadata::is_marked(&service, &self.state) { next } else { Some(Duration::ZERO) })
    }

    async fn reconcile(&mut self, pass: &Pass<'_>, basis: &Basis) -> ApiResult<Option<Duration>> {
        let (context, wake) = (self.context.clone(), self.wake.clone());
        let Some(resolved) = basis.unless_outdated(&context, &wake, pass, self.resolve(pass)).await else {
            return Ok(Some(Duration::ZERO));
        };
        let Some(resolved) = resolved? else { return Ok(Some(CATCH_UP)) };
        let desired = resolved.as_ref().map(|resolved| &resolved.desired);
        let merge = desired.ok().map(|desired| &desired.merge);

        let reading = self.state.read_health(&context, &wake, &pass.snapshot);
        let decision = decide(&self.state.facts(&pass.snapshot, &context.settings, Some(&reading)), desired);
        if decision.rollout.is_blaming && self.inquired.is_none_or(|at| at.elapsed() > INQUIRY_LIFETIME) {
            let inquiry = basis.unless_outdated(&context, &wake, pass, context.inquire(&pass.snapshot.service));
            self.inquired = inquiry.await.map(|()| Instant::now());
            return Ok(Some(Duration::ZERO));
        }
        // To a watch that has missed a bad edit, the restored revision looks as if that edit had been taken back.
        let has_marks = !decision.rollout.marks.is_empty();
        if has_marks && !freshness::may_write(&context, pass, &mut self.state.tracker).await? {
            return Ok(Some(CATCH_UP));
        }
        self.state.note_decision(pass, merge, &decision);
        if has_marks {
            return Ok(self.write_marks(pass, merge, &decision).await.retry());
        }
        let mut next = recheck(&self.state.facts(&pass.snapshot, &context.settings, None), merge, &decision);
        if let Ok(desired) = desired {
            next = sooner(next, self.keep_record(pass, desired, &decision).await);
        }

        let outcome = match (&decision.action, &resolved) {
            (Action::RemoveFinalizer(keep), _) => {
                if decision.is_at_rest(&pass.snapshot.service) {
                    basis.unless_outdated(&context, &wake, pass, clean_up_for_hooks(pass)).await;
                }
                return metadata::remove_finalizer(&self.context, pass, &mut self.state.tracker, *keep).await;
            }
            (Action::Postpone(delay), _) => Outcome::Postponed(*delay),
            (Action::Blocked(blocker), _) | (Action::Change(_), Err(blocker)) => Outcome::Waiting(blocker.clone()),
            (Action::Change(change), Ok(resolved)) => {
                self.changer.run(pass, basis, resolved, &decision, change, &mut self.state).await?
            }
            (Action::Keep(keep), _) => {
                next = sooner(next, self.clean_up(pass, &keep.release).await);
                if decision.rollout.replaces_pods {
                    next = sooner(next, shturval_engine::replace_stuck_pods(pass, &keep.release).await);
                }
                keep.outcome()
            }
            (Action::LeaveAlone | Action::ConfirmAbsent, _) => Outcome::Settled,
        };

        if !outcome.may_be_waiting_for_hooks() {
            self.state.monitor.end_sparing();
        }
        // After a change, the next pass observes the release and reports.
        if !matches!(outcome, Outcome::Changed | Outcome::Postponed(_)) {
            self.state.assign(pass, decision.monitoring);
            self.state.report(pass, merge, &decision, outcome.blocker());
        }
        if decision.is_at_rest(&pass.snapshot.service) {
            let is_clean = basis.unless_outdated(&context, &wake, pass, clean_up_for_hooks(pass)).await;
            next = sooner(next, (is_clean != Some(true)).then_some(RECHECK));
        }
        if let Ok(resolved) = &resolved {
            let trial = basis.unless_outdated(&context, &wake, pass, self.note_effect(pass, resolved, &decision));
            next = sooner(next, trial.await.flatten());
        }
        Ok(sooner(next, outcome.retry()))
    }

    /// None if the service is deleted and has been let go already.
    async fn observe(&mut self, service: Arc<Service>) -> ApiResult<Option<(Snapshot, Selection)>> {
        let (context, state) = (&self.context, &mut self.state);
        let take = |release: &_| {
            let refusal = || context.take_release(release, &service).err();
            context.peers.wait_if(service.name(), &self.wake, refusal).map_or(Ok(()), Err)
        };
        let read = state.tracker.observe(&context.engine, &service, &take).await;
        if state.attempts.is_retry_asked(&service) {
            state.start_afresh(&service);
        }
        if service.is_deleted() && !has_finalizer(&*service) {
            state.monitor.reset();
            state.reporter.withdraw();
            return Ok(None);
        }
        let service = metadata::mark(context, service, state).await?;
        let service = self.kept.tidy(context, &self.wake, service, &state.tracker).await?;
        let is_crd_deleted = service.is_deleted() && metadata::is_crd_deleted(&context.engine.cluster).await?;
        let is_successor = |other: &Service| holders::waits_for(other, state.tracker.release());
        let has_successor = service.is_deleted() && !context.services.matching(is_successor).is_empty();
        let selection = context.selection(&service);
        let (patches, reads) =
            (context.patches_of(service.name()), Reads::followed(&context.watches.queries, &self.wake));
        let layers = values_from::read(Some(&reads), &[], &service, &patches).await;
        self.value_reads = Some(reads);
        let mut history = state.tracker.history().clone();
        history.writer = match history.records.last().and_then(|newest| newest.writer.as_ref()) {
            Some(writer) => Some(context.authority.presence.judge(writer).await),
            None => None,
        };
        let snapshot = Snapshot {
            patches,
            layers,
            plugins: selection.selected.clone(),
            release: state.tracker.release().clone(),
            history,
            unreadable: read.err().map(|error| format!("{error:#}")),
            barred: state.tracker.barred().cloned(),
            has_successor,
            is_crd_deleted,
            default_rollback: context.settings.rollback,
            service,
        };
        state.settling.observe(&snapshot, &state.memory, selection.is_loading, Instant::now());
        Ok(Some((snapshot, selection)))
    }

    /// None if the watches lag. The monitor is assigned on the way, since it must not wait for the hooks.
    async fn resolve(&mut self, pass: &Pass<'_>) -> ApiResult<Option<Result<Resolved, Blocker>>> {
        let merge = match self.merge(pass).await {
            Ok(merge) => merge,
            Err(failure) => return Ok(Some(Err(failure))),
        };
        // A foreground deletion collects the patch that made a service manual first, and its event may arrive first.
        if self.state.memory.leaves_manual(&merge) && !freshness::is_fresh(&self.context, pass).await? {
            return Ok(None);
        }
        let missing = shturval_engine::missing(pass).await;
        let monitoring =
            monitoring(&self.state.facts(&pass.snapshot, &self.context.settings, None), Some((&merge, &missing)));
        self.state.assign(pass, monitoring);
        Ok(Some(Ok(shturval_engine::resolve(pass, &self.state.memory, merge, missing).await)))
    }

    async fn merge(&mut self, pass: &Pass<'_>) -> Result<Merge, Blocker> {
        let ServiceState { attempts, memory, .. } = &mut self.state;
        let key = pass.merge_key();
        if let Some(failure) = attempts.merges.hold(&key, Instant::now()) {
            return Err(failure);
        }
        let merge = shturval_engine::merge(pass, memory).await;
        let merge = merge.map_err(|failure| attempts.merges.fail(key, failure, Instant::now()))?;
        attempts.merges.clear();
        Ok(merge)
    }

    /// Nothing is done or said on the strength of a mark until the next pass has read it back.
    async fn write_marks(&mut self, pass: &Pass<'_>, merge: Option<&Merge>, decision: &Decision) -> Outcome {
        for (revision, labels) in &decision.rollout.marks {
            if let Err(error) = found(self.state.tracker.set_labels(&pass.engine.cluster, *revision, labels).await) {
                let message = format!("cannot note the rollout on revision {revision}: {error}");
                let failure = Blocker::new(Reason::ErrCheckSscStatus, message).retry_in(RECHECK);
                self.state.report(pass, merge, decision, Some(&failure));
                return Outcome::Failed(failure);
            }
        }
        Outcome::Changed
    }

    /// Keeps the record of the service's inputs on its release. Returns when to try again.
    async fn keep_record(&mut self, pass: &Pass<'_>, desired: &Desired, decision: &Decision) -> Option<Duration> {
        let is_collector_busy = self.context.last_stale_owner.lock().is_some_and(|at| at.elapsed() < COLLECTOR_GRACE);
        let mut labels = values_from::upkeep(pass, decision).await;
        labels.extend(transforms::upkeep(desired, decision));
        match provenance::upkeep(&pass.snapshot, &desired.missing, decision, is_collector_busy) {
            Upkeep::Nothing => {}
            Upkeep::AwaitCollector => return Some(COLLECTOR_GRACE / 10),
            Upkeep::Relabel(more) => labels.extend(more),
        }
        let revision = pass.snapshot.current().filter(|_| !labels.is_empty())?.revision;
        let error = match freshness::label(&self.context, pass, &mut self.state.tracker, revision, &labels).await {
            Ok(is_noted) => return (!is_noted).then_some(CATCH_UP),
            Err(error) => error,
        };
        tracing::warn!(%error, "cannot record the service's inputs on revision {revision}");
        Some(RECHECK)
    }

    /// Notes on the release what its transforms do, if that is unknown. It holds nothing else up. Returns when to try
    /// again.
    async fn note_effect(&mut self, pass: &Pass<'_>, resolved: &Resolved, decision: &Decision) -> Option<Duration> {
        let ServiceState { attempts, tracker, .. } = &mut self.state;
        let (revision, trial) = transforms::trial(&pass.snapshot, decision)?;
        if let Some(failure) = attempts.trials.hold(&revision, Instant::now()) {
            return failure.retry;
        }
        let note = async {
            let repository = Some(self.context.repository(&pass.snapshot.service.spec.reponame)?);
            let labels = find_effect(pass, resolved, &trial, ChartSupply { repository, fetched: None }).await?;
            freshness::label(&self.context, pass, tracker, revision, &labels)
                .await
                .map_err(Reason::ErrCheckSscStatus.because())
        };
        let failure = match Box::pin(note).await {
            Ok(is_noted) => return (!is_noted).then_some(CATCH_UP),
            Err(failure) => failure,
        };
        tracing::debug!("cannot find out what the transforms do: {}", pass.secrets.mask(&failure.message));
        attempts.trials.fail(revision, failure, Instant::now()).retry
    }

    /// Finishes the clean-up after a change, if the release says that there is one. It holds nothing else up. Returns
    /// when to try again.
    async fn clean_up(&mut self, pass: &Pass<'_>, release: &Release) -> Option<Duration> {
        let ServiceState { attempts, tracker, .. } = &mut self.state;
        if !release.labels.contains_key(names::LEFTOVERS_LABEL) || pass.snapshot.service.suspension().is_some() {
            return None;
        }
        if let Some(failure) = attempts.clean_ups.hold(&release.revision, Instant::now()) {
            return failure.retry;
        }
        if pass.sharing().unreadable().is_some() || !self.context.has_all_claims() {
            return Some(RECHECK);
        }
        let mandate = self.context.authority.mandate().await;
        // Somebody's Helm may be bringing these very objects back.
        if !tracker.confirm(&pass.engine.cluster).await.unwrap_or(false) {
            return Some(CATCH_UP);
        }
        let failure = shturval_engine::clean_up(pass, tracker, &mandate).await.err();
        failure.iter().for_each(|failure| (pass.notify)(Notice::warning(failure.reason, &failure.message)));
        // Nothing announces that an object which is kept for now can be judged.
        let is_unfinished = tracker.history().newest.as_ref()?.labels.contains_key(names::LEFTOVERS_LABEL);
        let failure =
            failure.or(is_unfinished.then(|| Blocker::new(Reason::ObjectKept, "an object is kept for now")))?;
        attempts.clean_ups.fail(release.revision, failure, Instant::now()).retry
    }
}
