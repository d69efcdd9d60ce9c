//! Loads plugins, away from any service's pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use kube::ResourceExt;
use shturval_api::condition::READY;
use shturval_api::{Blocker, PluginStatus, Reason, Service, ShturvalPlugin};
use shturval_cluster::{ApiResult, Reads};
use shturval_engine::plugin_source::{self, Loaded, Places};
use shturval_metrics::METRICS;
use shturval_policy::backoff;
use shturval_sandbox::{Candidate, Load, Plugin, Selection};
use shturval_util::text;
use shturval_util::units::sooner;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::actor::{Actor, for_as_long_as};
use super::context::Context;
use super::intake::CustomKind;
use super::plugin_warnings::Warnings;
use super::status::{StatusWriter, stamp};
use super::store::Store;

const MAX_LISTED_SERVICES: usize = 200;
/// Services wait for a plugin, so a source that is back must be noticed soon.
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A load that is over sooner than this is not worth a status of its own.
const QUIET_LOADING: Duration = Duration::from_secs(2);
/// A plugin that fails for many services must not rewrite its status for each.
const ERROR_INTERVAL: Duration = Duration::from_secs(5);

impl Context {
    pub(super) fn selection(&self, service: &Service) -> Selection {
        Selection::new(&self.engine.defaults, &self.candidates(), service)
    }

    /// All plugins, each with what has come of loading it.
    pub(super) fn candidates(&self) -> Vec<Candidate> {
        self.plugins.all().into_iter().map(|object| self.candidate(object)).collect()
    }

    pub(super) fn candidate(&self, object: Arc<ShturvalPlugin>) -> Candidate {
        Candidate { load: self.loads.read().get(&object.uid().unwrap_or_default()).cloned(), object }
    }
}

/// The task of one plugin.
pub struct PluginActor {
    context: Arc<Context>,
    wake: Arc<Notify>,
    name: String,
    uid: String,
    status: PluginStatus,
    writer: StatusWriter,
    load: Option<Load>,
    /// Follows the ConfigMap or Secret.
    reads: Option<Reads>,
    due: Option<Instant>,
    failures: u32,
    warnings: Warnings,
    _error_relay: Option<AbortOnDropHandle<()>>,
}

impl CustomKind for ShturvalPlugin {
    const IS_OPTIONAL: bool = true;

    fn store(context: &Context) -> &Store<ShturvalPlugin> {
        &context.plugins
    }

    fn changed(context: &Context, old: Option<&ShturvalPlugin>, new: Option<&ShturvalPlugin>) {
        old.into_iter().chain(new).for_each(|plugin| wake_services(context, plugin));
    }
}

impl Actor for PluginActor {
    type Object = ShturvalPlugin;

    fn new(context: Arc<Context>, plugin: &ShturvalPlugin, wake: Arc<Notify>) -> Self {
        let status = plugin.status.clone().unwrap_or_default();
        let writer = StatusWriter::new(plugin.status.as_ref(), &status.conditions);
        let (name, uid) = (plugin.name_any(), plugin.uid().unwrap_or_default());
        Self {
            context,
            wake,
            name,
            uid,
            status,
            writer,
            load: None,
            reads: None,
            due: None,
            failures: 0,
            warnings: Warnings::default(),
            _error_relay: None,
        }
    }

    fn pass(&mut self, object: Arc<ShturvalPlugin>) -> BoxFuture<'_, ApiResult<Option<Duration>>> {
        Box::pin(async move {
            let generation = object.metadata.generation.unwrap_or_default();
            let is_current = self.load.as_ref().is_some_and(|load| load.generation == generation);
            let is_due =
                self.due.is_some_and(|due| due <= Instant::now()) || self.reads.as_ref().is_some_and(Reads::are_stale);
            if !is_current || is_due {
                let Some(outcome) = self.attempt(&object).await? else { return Ok(Some(Duration::ZERO)) };
                self.take_in(&object, outcome);
            }
            let failure = self.load.as_ref().and_then(|load| load.failure.clone());
            let again = self.warn(&object, failure.is_none()).await;
            self.report(&object, failure).await?;
            Ok(sooner(again, self.due.map(|due| due.saturating_duration_since(Instant::now()))))
        })
    }

    fn retire(&mut self) {
        self.context.loads.write().remove(&self.uid);
        METRICS.plugin_is(&self.name, None);
    }
}

fn wake_services(context: &Context, plugin: &ShturvalPlugin) {
    context.services.wake_matching(|service| plugin.spec.selector.matches(service));
}

impl PluginActor {
    /// None if the spec changed meanwhile.
    async fn attempt(&mut self, object: &ShturvalPlugin) -> ApiResult<Option<Result<Loaded, Blocker>>> {
        let (context, wake) = (self.context.clone(), self.wake.clone());
        let reads = Reads::followed(&context.watches.queries, &wake);
        let outcome = {
            let load = plugin_source::load(&context.runtime, object, Places { files: &[], cluster: Some(&reads) });
            // After any other edit the compiled code is still of use, and the next pass finds it in the cache.
            let has_same_source =
                || context.plugins.get(&object.name_any()).is_some_and(|it| it.spec.source == object.spec.source);
            let mut load = Box::pin(for_as_long_as(has_same_source, &wake, load));
            match tokio::time::timeout(QUIET_LOADING, &mut load).await {
                Ok(outcome) => outcome,
                Err(_) if Some(self.status.observed_generation) == object.metadata.generation => load.await,
                Err(_) => {
                    self.report(
                        object,
                        Some(Blocker::new(Reason::Loading, "the component is being fetched and compiled")),
                    )
                    .await?;
                    load.await
                }
            }
        };
        self.reads = Some(reads);
        let latest = context.plugins.get(&self.name).map(|it| (it.uid(), it.metadata.generation));
        Ok(outcome.filter(|_| latest == Some((object.uid(), object.metadata.generation))))
    }

    fn running(&self) -> Option<&Arc<Plugin>> {
        self.load.as_ref()?.running.as_ref().map(|(plugin, _)| plugin)
    }

    /// Sets the warnings of a spec that has loaded. Returns when to do so again.
    async fn warn(&mut self, object: &ShturvalPlugin, is_loaded: bool) -> Option<Duration> {
        let Some(plugin) = self.running().filter(|_| is_loaded).cloned() else {
            self.status.warnings.clear();
            return None;
        };
        let selected = self.context.services.matching(|service| object.spec.selector.matches(service));
        let spec = (&object.spec, object.metadata.generation);
        let (found, again) = self.warnings.of(&self.context, spec, &plugin, &selected).await;
        self.status.warnings = found.unwrap_or(std::mem::take(&mut self.status.warnings));
        again
    }

    fn take_in(&mut self, object: &ShturvalPlugin, outcome: Result<Loaded, Blocker>) {
        let generation = object.metadata.generation.unwrap_or_default();
        self.failures = if outcome.is_ok() { 0 } else { self.failures.saturating_add(1) };
        let load = match outcome {
            Ok(Loaded { plugin, resolved_oci }) => {
                let plugin = self.running().filter(|old| old.id == plugin.id).cloned().unwrap_or(Arc::new(plugin));
                let status = &mut self.status;
                (status.loaded_generation, status.resolved_oci) = (generation, resolved_oci);
                (status.digest, status.interfaces) =
                    (format!("sha256:{}", plugin.component.digest), plugin.component.interfaces());
                status.lifecycle = plugin.component.has_lifecycle();
                self._error_relay = Some(relay_errors(&plugin, self.wake.clone()));
                self.due = None;
                Load { generation, failure: None, running: Some((plugin, object.spec.selector.clone())) }
            }
            Err(failure) => {
                // Settings are retried too: checking them can run out of time on a busy node.
                // A signature is pushed after its artifact.
                let may_pass = matches!(
                    failure.reason,
                    Reason::SourceUnavailable | Reason::InvalidSettings | Reason::SignatureInvalid
                );
                let delay = backoff::delay(self.failures);
                self.due =
                    Some(Instant::now() + if may_pass { delay.min(LONGEST_RETRY) } else { delay.max(LONGEST_RETRY) });
                let old = self.load.take().and_then(|load| load.running);
                let old = old.filter(|(plugin, _)| object.spec.allows(plugin.component.interfaces()).is_ok());
                Load {
                    generation,
                    failure: Some(failure),
                    running: old.map(|(plugin, meant)| (Arc::new(plugin.under(&object.spec)), meant)),
                }
            }
        };
        self.context.loads.write().insert(self.uid.clone(), load.clone());
        self.load = Some(load);
        wake_services(&self.context, object);
    }

    async fn report(&mut self, object: &ShturvalPlugin, mut failure: Option<Blocker>) -> ApiResult<()> {
        let generation = object.metadata.generation.unwrap_or_default();
        if let (Some(failure), Some(_)) = (&mut failure, self.running()) {
            failure.message += "; the previous version keeps running";
        }
        let last_call = self.running().map(|plugin| plugin.last_error.borrow().clone()).unwrap_or_default();
        let matched = self.context.services.matching(|service| object.spec.selector.matches(service));
        let status = &mut self.status;
        status.services = matched.iter().take(MAX_LISTED_SERVICES).map(|service| service.name_any()).collect();
        status.last_error =
            failure.as_ref().filter(|it| it.reason != Reason::Loading).map_or(last_call, |it| it.message.clone());
        let mut loaded = format!("loaded; services selected: {}", matched.len());
        loaded.extend((!status.warnings.is_empty()).then(|| format!("; {}", text::listed(&status.warnings, 2, "; "))));
        status.conditions.report(READY, failure.as_ref().map_or(Ok((Reason::Loaded, &loaded)), Err), stamp(object));
        (status.ready, status.observed_generation) = (failure.is_none(), generation);
        METRICS.plugin_is(&self.name, Some(status.ready));
        self.writer.write(&self.context, object, &self.status, &self.status.conditions).await
    }
}

fn relay_errors(plugin: &Plugin, wake: Arc<Notify>) -> AbortOnDropHandle<()> {
    let mut errors = plugin.last_error.subscribe();
    AbortOnDropHandle::new(tokio::spawn(async move {
        while errors.changed().await.is_ok() {
            wake.notify_one();
            tokio::time::sleep(ERROR_INTERVAL).await;
        }
    }))
}
