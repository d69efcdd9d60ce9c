//! One pass over a service: `observe` its release, merge, then `converge` or `remove` by its mode, and `report`.
//! A change waits for its `inputs` and for `settling`, has to get past `permit`, and is made `guarded`. In between
//! changes, `watched` follows the objects for `sync` and `assess`.

mod assess;
mod converge;
mod deploy;
mod guarded;
mod inputs;
mod namespace;
mod observe;
mod permit;
mod remove;
mod report;
mod retry;
mod settling;
mod slot;
mod sync;
mod watched;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use kube::ResourceExt;
use serde_json::json;
use shturval_api::condition::{HEALTHY, INSTALL, PATCH, SYNC, UNINSTALL, UPDATE_NAMESPACE};
use shturval_api::{Blocker, Mode, Reason, Service, ServiceStatus, names, rules};
use shturval_cluster::{ApiError, ApiResult, Reads};
use shturval_engine::{Intent, Situation, keeps_release, provenance};
use shturval_metrics::METRICS;
use shturval_util::json;
use shturval_util::units::sooner;
use tokio::sync::Notify;

use self::converge::Attempts;
use self::inputs::Seen;
use self::observe::Observed;
use self::settling::{Caution, Settling};
use self::slot::Slot;
use self::watched::Watched;
use super::Context;
use super::actor::Actor;
use super::status::{StatusWriter, finalizers, has_finalizer, patch_metadata};
use super::store::Store;
use crate::backoff::Backoff;

/// A plugin that loads sooner than this causes no flicker in the statuses of its services.
const LOADING_GRACE: Duration = Duration::from_secs(5);

pub struct ServiceActor {
    context: Arc<Context>,
    wake: Arc<Notify>,
    name: String,
    /// What the next write will say.
    status: ServiceStatus,
    writer: StatusWriter,
    /// When this pass wants the next one.
    retry: Option<Duration>,
    observed: Observed,
    watched: Option<Watched>,
    attempts: Attempts,
    merges: Backoff<Blocker>,
    clean_ups: Backoff<()>,
    /// The last value of the annotation `retry` that has acted.
    retry_token: Option<String>,
    seen: Seen,
    settling: Settling,
    slot: Slot,
    /// Whether this pass has got as far as starting Helm.
    is_changing: bool,
    /// Follows what the hooks of the last pass have read.
    hook_reads: Option<Arc<Reads>>,
    /// Which namespace was last seen labelled, and when.
    labelled: Option<(String, Instant)>,
    loading_since: Option<Instant>,
    /// Whether ill health is only a rollout.
    is_rolling_out: bool,
}

/// Why a pass does not reach its end.
enum Stop {
    /// To be reported.
    Blocked(Blocker),
    /// Something has changed. Look again after this long, and report nothing yet.
    Again(Duration),
    Api(ApiError),
}

impl<T: Into<Blocker>> From<T> for Stop {
    fn from(blocker: T) -> Self {
        Self::Blocked(blocker.into())
    }
}

impl Actor for ServiceActor {
    type Object = Service;

    fn store(context: &Context) -> &Store<Service> {
        &context.services
    }

    fn changed(context: &Context, old: Option<&Service>, new: Option<&Service>) {
        context.board.wake_waiting();
        context
            .plugins
            .wake_matching(|plugin| old.into_iter().chain(new).any(|service| plugin.spec.selector.matches(service)));
        new.or(old).inspect(|service| context.patches.wake_matching(|patch| patch.target() == service.name()));
    }

    fn new(context: Arc<Context>, service: &Service, wake: Arc<Notify>) -> Self {
        let status = service.status.clone().unwrap_or_default();
        Self {
            name: service.name().into(),
            writer: StatusWriter::new(service.status.as_ref(), &status.conditions),
            observed: Observed::new(service),
            slot: Slot::default(),
            attempts: Attempts::default(),
            merges: Backoff::default(),
            clean_ups: Backoff::default(),
            retry_token: service.retry_token().map(String::from),
            seen: Seen::default(),
            settling: Settling::default(),
            is_changing: false,
            retry: None,
            watched: None,
            hook_reads: None,
            labelled: None,
            loading_since: None,
            is_rolling_out: false,
            context,
            wake,
            status,
        }
    }

    fn pass(&mut self, service: Arc<Service>) -> BoxFuture<'_, ApiResult<Option<Duration>>> {
        Box::pin(async move {
            (self.retry, self.is_changing) = (None, false);
            let result = self.run(service).await;
            self.slot.leave_unless_wanted();
            self.settling.end_pass();
            match result {
                Ok(()) => Ok(self.retry),
                Err(Stop::Again(delay)) => Ok(Some(delay)),
                Err(Stop::Blocked(blocker)) => Err(ApiError { code: 0, message: blocker.message }),
                Err(Stop::Api(error)) => Err(error),
            }
        })
    }

    fn retire(&mut self) {
        self.context.claims.publish(&self.name, None).iter().for_each(|other| self.context.services.wake(other));
        self.context.board.publish(&self.name, None);
        METRICS.service_is(&self.name, None);
    }
}

impl ServiceActor {
    fn retry_in(&mut self, delay: Option<Duration>) {
        self.retry = sooner(self.retry, delay);
    }

    async fn run(&mut self, service: Arc<Service>) -> Result<(), Stop> {
        let seen = self.observe(&service).await;
        self.retry_in(seen.is_err().then_some(shturval_engine::health::RETRY));
        self.notice_retry(&service);
        if service.is_deleted() && !has_finalizer(&*service) {
            self.watched = None;
            self.context.board.publish(&self.name, None);
            return Ok(());
        }
        let (service, context) = (self.mark(service).await.map_err(Stop::Api)?, self.context.clone());
        let (patches, selection) = (context.patches_of(&self.name), context.selection(&service));
        let situation = Situation::new(
            service,
            patches,
            selection,
            Reads::followed(&context.queries, &self.wake),
            context.charts.scratch().into(),
        );
        self.notice_inputs(&situation);
        if situation.service.is_deleted() {
            if let Some(why) = keeps_release(&situation.service, &self.status) {
                return self.let_go(&situation, Some(why)).await;
            }
            if self.is_crd_deleted().await.map_err(Stop::Api)? {
                return self.let_go(&situation, Some("the service was only deleted along with its CRD")).await;
            }
            if seen.is_ok() && !self.observed.history.is_present() && self.status.current_version.is_empty() {
                return self.let_go(&situation, None).await;
            }
        }
        let loading = situation.selection.is_loading.then(|| self.loading_since.unwrap_or_else(Instant::now));
        self.loading_since = loading;
        if let Some(left) = loading.and_then(|since| LOADING_GRACE.checked_sub(since.elapsed())) {
            if let Some(deployed) =
                self.observed.history.deployed.clone().filter(|_| seen.is_ok() && self.was_auto(&situation.service))
            {
                let mut watched = self.watch(&deployed).await;
                let _ = self.sync(&situation, &mut watched).await;
                self.watched = Some(watched);
            }
            return Err(Stop::Again(self.retry.unwrap_or(left).min(left)));
        }
        let is_done = self.follow_mode(&situation, seen).await;
        self.hook_reads = Some(situation.reads.clone());
        if is_done? { Ok(()) } else { self.report(&situation).await }
    }

    /// Returns true if the object has been let go.
    async fn follow_mode(&mut self, situation: &Situation, seen: anyhow::Result<()>) -> Result<bool, Stop> {
        let service = &situation.service;
        let intent = match self.merge(situation).await {
            Ok(intent) => intent,
            Err(blocker) => {
                self.note(situation, PATCH, Err(blocker));
                if seen.is_ok() && self.was_auto(service) {
                    self.look_after(situation, None).await?;
                }
                return Ok(false);
            }
        };
        let leaves_manual = self.status.applied_mode == Some(Mode::Manual) && intent.merged.mode != Mode::Manual;
        // The patch may only be being replaced, or be the first to go of a folder that has the service too.
        let caution = self.settling.caution(self.context.settings.settle_time, Instant::now());
        if let Some((Caution::InputGone, left)) = caution.filter(|_| leaves_manual) {
            return Err(Stop::Again(left));
        }
        // A foreground deletion collects the patches first, and their events may be the first to arrive.
        if leaves_manual && !self.context.is_fresh(situation).await.map_err(Stop::Api)? {
            return Err(Stop::Again(permit::CATCH_UP));
        }
        self.note(situation, PATCH, Ok((Reason::PatchesApplied, &intent.message)));
        let (status, merged) = (&mut self.status, &intent.merged);
        (status.applied_mode, status.applied_patches) = (Some(merged.mode), merged.applied.clone());
        // A merge plugin may also go by labels, which are not among the inputs.
        if !json::same_values(&status.applied_custom_values, &merged.values) && status.merged_inputs == intent.inputs {
            status.settled_inputs.clear();
        }
        status.applied_custom_values = merged.values.clone();
        if intent.skipped.is_none() {
            status.merged_inputs = intent.inputs.clone();
        } else if status.merged_inputs != intent.inputs {
            status.merged_inputs.clear();
        }
        let missing = if seen.is_ok() { self.missing_inputs(situation).await } else { None };
        match merged.mode {
            Mode::Manual if service.is_deleted() => {
                return self.let_go(situation, Some("a patch sets the mode to manual")).await.map(|()| true);
            }
            Mode::Auto if !service.is_deleted() => {
                self.status.conditions.remove(&[UNINSTALL]);
                let was_manual = self.observed.history.current().is_some_and(|release| provenance::was_manual(release));
                match missing {
                    Some(blocker) if was_manual => {
                        self.stand_down(&[]);
                        self.note(situation, INSTALL, Err(blocker));
                    }
                    missing => self.converge(situation, &intent, seen, missing).await?,
                }
            }
            Mode::Manual => {
                self.stand_down(&[INSTALL, UNINSTALL]);
                self.status.current_mode = Some(Mode::Manual);
                self.note_release();
                if self.observed.history.current().is_none() {
                    self.forget_version();
                }
                // Restored without the patch that made it manual, the service would change the release.
                if seen.is_ok() && service.mode() != Mode::Manual {
                    self.record_inputs(situation, Mode::Manual).await;
                }
            }
            Mode::Auto | Mode::Absent => {
                self.stand_down(&[INSTALL]);
                return self.remove(situation, seen, missing).await;
            }
        }
        Ok(false)
    }

    async fn merge(&mut self, situation: &Situation) -> Result<Intent, Blocker> {
        let attempt = json!([situation.sources, situation.service.labels(), situation.selection.id]).to_string();
        if let Some((blocker, left)) = self.merges.holding(&attempt) {
            return Err(blocker.clone().retry_in(left));
        }
        let intent = Intent::of(situation, &self.status).await;
        let intent =
            intent.map_err(|blocker| blocker.clone().retry_in(self.merges.fail(&attempt, blocker, Duration::ZERO)))?;
        self.merges.clear();
        self.retry_in(intent.skipped.as_ref().map(|_| shturval_engine::health::RETRY));
        Ok(intent)
    }

    /// Whether drift is repaired while the mode cannot be worked out.
    fn was_auto(&self, service: &Service) -> bool {
        self.status.applied_mode == Some(Mode::Auto) && service.mode() != Mode::Manual && !service.is_deleted()
    }

    /// Stops following the release's objects.
    fn stand_down(&mut self, conditions: &[&str]) {
        self.watched = None;
        self.status.conditions.remove(&[conditions, &[SYNC, HEALTHY, UPDATE_NAMESPACE]].concat());
        self.status.unhealthy_objects.clear();
        self.status.settled_inputs.clear();
    }

    /// The finalizer and our labels are in place before anything is installed.
    async fn mark(&self, service: Arc<Service>) -> ApiResult<Arc<Service>> {
        let label = |key| service.labels().get(key).map(String::as_str);
        let (class, location) = (rules::class_label(&service), self.observed.release.namespace.as_str());
        if has_finalizer(&*service)
            && label(names::CLASS_LABEL) == class
            && label(names::LOCATION_LABEL) == Some(location)
        {
            return Ok(service);
        }
        let labels = json!({names::CLASS_LABEL: class, names::LOCATION_LABEL: location});
        patch_metadata::<Self>(
            &self.context,
            &service,
            json!({"finalizers": finalizers(&*service, true), "labels": labels}),
        )
        .await
    }
}
