//! Runs one step of all hooks plugins, in order, and carries out the writes that they return.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use shturval_api::{Address, Blocker, Gate, HookEvent, ObjectRef, Reason, Writes};
use shturval_cluster::{Cluster, Reads, Writer};
use shturval_helm::redact;
use shturval_sandbox::{CallError, Plugin, Selection, Subject};
use shturval_util::json::{self, Values};

/// For a hook that says wait without saying how long.
const DEFAULT_WAIT: Duration = Duration::from_secs(30);

/// What the hooks have answered so far.
#[derive(Clone, Default)]
pub struct HookAnswers {
    /// What each `before` hook has decided, by its plugin.
    pub decisions: Vec<(Arc<str>, Gate)>,
    /// What each plugin wants written.
    pub writes: Vec<(Arc<str>, Writes)>,
    /// The failures of plugins that may be skipped.
    pub skipped: Vec<CallError>,
}

/// The hooks plugins of one service, with what they are told about.
pub struct Hooks<'a> {
    pub selection: &'a Selection,
    pub subject: Subject<'a>,
}

impl HookAnswers {
    fn record<T>(&mut self, plugin: &Plugin, answer: Result<(T, Writes), CallError>) -> Result<Option<T>, CallError> {
        let failure = answer.as_ref().err().cloned();
        let Some((result, writes)) = plugin.tolerate(answer)? else {
            self.skipped.extend(failure);
            return Ok(None);
        };
        self.writes.extend((!writes.is_empty()).then(|| (plugin.name.clone(), writes)));
        Ok(Some(result))
    }

    /// What holds the change back. A refusal outranks a wait.
    pub fn blocker(&self, selection: &Selection) -> Option<Blocker> {
        let mut wait = None;
        for (plugin, decision) in &self.decisions {
            match decision {
                Gate::Proceed => {}
                Gate::Refuse(reason) if Arc::ptr_eq(plugin, &selection.defaults.hooks.name) => {
                    return Some(Blocker::new(Reason::ServiceIsCritical, reason));
                }
                Gate::Refuse(reason) => {
                    return Some(Blocker::new(Reason::HookRefused, format!("plugin {plugin} refuses: {reason}")));
                }
                Gate::Wait { reason, retry } => {
                    let blocker = Blocker::new(Reason::HookWaiting, format!("plugin {plugin} says wait: {reason}"));
                    wait = wait.or(Some(blocker.retry_in(retry.unwrap_or(DEFAULT_WAIT))));
                }
            }
        }
        wait
    }

    /// Makes the writes. Returns an object that is still being deleted, which `reads` then follows.
    pub(crate) async fn apply_writes(
        &self,
        reads: &Reads,
        namespace: &str,
        spare: &(dyn Fn(&Address) + Sync),
    ) -> Result<Option<Address>, Blocker> {
        let mut lingering = None;
        for (plugin, writes) in &self.writes {
            let outcome = write(reads, namespace, plugin, writes, spare).await;
            let failed = |error| {
                Blocker::new(
                    Reason::PluginFailed,
                    redact::message(&format!("plugin {plugin}: {error:#}"), &Values::new()),
                )
            };
            lingering = lingering.or(outcome.map_err(failed)?);
        }
        Ok(lingering)
    }
}

async fn write(
    reads: &Reads,
    namespace: &str,
    plugin: &str,
    writes: &Writes,
    spare: &(dyn Fn(&Address) + Sync),
) -> Result<Option<Address>> {
    let cluster = reads.cluster();
    for object in &writes.apply {
        let (address, mut object) = (locate(cluster, &ObjectRef::of(object), namespace).await?, object.clone());
        json::remove(&mut object, "/metadata/namespace");
        // One manager per plugin, so that two of them can share an object. The server allows 128 characters.
        let manager: String = format!("shturval-plugin-{plugin}").chars().take(128).collect();
        let applied = cluster.apply(&address, &object, Writer { manager: &manager, dry_run: false }).await;
        applied.map_err(|error| anyhow!("cannot apply {address}: {error}"))?;
    }
    let mut lingering = None;
    for reference in &writes.delete {
        let Some(kind) = cluster.kind(&reference.api_version, &reference.kind).await? else { continue };
        let address = kind.at(namespace, &reference.name);
        spare(&address);
        cluster.delete(&address).await.with_context(|| format!("cannot delete {address}"))?;
        if lingering.is_none() && cluster.get(&address).await?.is_some() && reads.get(&address).await?.is_some() {
            lingering = Some(address);
        }
    }
    Ok(lingering)
}

/// The grant has made sure that the object names no other namespace.
async fn locate(cluster: &Cluster, reference: &ObjectRef, namespace: &str) -> Result<Address> {
    Ok(cluster.served_kind(&reference.api_version, &reference.kind).await?.at(namespace, &reference.name))
}

impl Hooks<'_> {
    /// `default-hooks` is first, and its refusal is final.
    pub async fn before(&self, event: &HookEvent, answers: &mut HookAnswers) -> Result<(), CallError> {
        for plugin in
            [&self.selection.defaults.hooks].into_iter().chain(&self.selection.plugins).filter(|it| it.gates())
        {
            let decision = answers.record(plugin, plugin.before(&self.subject, event).await)?;
            let is_refusal = matches!(decision, Some(Gate::Refuse(_)));
            answers.decisions.extend(decision.map(|decision| (plugin.name.clone(), decision)));
            if is_refusal {
                break;
            }
        }
        Ok(())
    }

    pub async fn transform_values(&self, mut values: Values, answers: &mut HookAnswers) -> Result<Values, CallError> {
        for plugin in self.selection.plugins.iter().filter(|plugin| plugin.transforms_values()) {
            values = answers.record(plugin, plugin.transform_values(&self.subject, &values).await)?.unwrap_or(values);
        }
        Ok(values)
    }

    /// The plugins that want to see the rendered objects. `default-hooks` is last, and sees what any other has made.
    pub async fn transformers(
        &self,
        values: &Values,
        answers: &mut HookAnswers,
    ) -> Result<Vec<Arc<Plugin>>, CallError> {
        let mut found = Vec::new();
        for plugin in self.selection.plugins.iter().filter(|plugin| plugin.transforms_objects()) {
            let answer = plugin.needs_objects(&self.subject, values).await.map(|needs| (needs, Writes::default()));
            found.extend((answers.record(plugin, answer)? == Some(true)).then(|| plugin.clone()));
        }
        let last = &self.selection.defaults.hooks;
        if !found.is_empty() || last.needs_objects(&self.subject, values).await? {
            found.push(last.clone());
        }
        Ok(found)
    }

    pub async fn transform_objects(
        &self,
        plugins: &[Arc<Plugin>],
        mut objects: Vec<Value>,
        answers: &mut HookAnswers,
    ) -> Result<Vec<Value>, CallError> {
        for plugin in plugins {
            objects =
                answers.record(plugin, plugin.transform_objects(&self.subject, &objects).await)?.unwrap_or(objects);
        }
        Ok(objects)
    }

    pub async fn after(&self, event: &HookEvent, answers: &mut HookAnswers) -> Result<(), CallError> {
        for plugin in self.selection.plugins.iter().filter(|plugin| plugin.follows_up()) {
            answers.record(plugin, plugin.after(&self.subject, event).await.map(|writes| ((), writes)))?;
        }
        Ok(())
    }
}
