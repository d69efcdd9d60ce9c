//! The functions of `merge`, `health` and `hooks`: arguments go in as WIT types, and answers are checked on the way out.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kube::ResourceExt;
use serde_json::Value;
use shturval_api::{
    Gate, HookEvent, Judged, Merged, Mode, ObjectRef, Operation, Opinion, Patch, Service, Status, Verdict, Writes,
    names,
};
use shturval_util::json::Values;
use shturval_util::text;
use shturval_util::units::Bytes;

use super::bindings::{health, hooks, merge, types};
use crate::grants::GroupKind;
use crate::plugin::{Call, CallError, Plugin, Reach, Subject};

/// A longer message is bad output. One within the limit is still cut to a line.
const MAX_MESSAGE: Bytes = Bytes(64 << 10);
/// Twice what the API server stores in one object.
const MAX_VALUES: Bytes = Bytes::mib(3);
/// The objects, or names of patches, in one answer. Far more than a real release has.
const MAX_OBJECTS: usize = 20_000;
/// The writes in one answer, each of which costs a request to the API server.
const MAX_WRITES: usize = 1000;
/// A plugin that always asks to be called again at once must not occupy a core.
const SHORTEST_DELAY: Duration = Duration::from_millis(250);

pub(super) type Answer<T> = Result<T, CallError>;

/// Calls one function of an interface. The arguments are moved into the call.
macro_rules! invoke {
    ($interface:ident . $function:ident ($($argument:expr),*)) => {
        move |call: &mut Call| Box::pin(async move {
            let indices = call.component.$interface.as_ref();
            let guest = indices.ok_or_else(|| wasmtime::Error::msg(concat!("does not export ", stringify!($interface))))?;
            guest.load(&mut call.store, &call.instance)?.$function(&mut call.store, &call.settings, $($argument),*).await
        })
    };
}
pub(super) use invoke;

impl Plugin {
    /// Has the component check its settings, and notes what it wants to be asked.
    pub(super) async fn take_settings(&mut self) -> Answer<()> {
        if self.merges() {
            self.call("load", Reach::Nothing(None), invoke!(merge.call_load()), Ok).await?;
        }
        if self.component.health.is_some() {
            self.scope = self.call("load", Reach::Nothing(None), invoke!(health.call_load()), Ok).await?;
        }
        if self.component.hooks.is_some() {
            self.steps = self.call("load", Reach::Nothing(None), invoke!(hooks.call_load()), Ok).await?;
        }
        if self.component.coverage.is_some() {
            self.coverage = self.call("kinds", Reach::Nothing(None), invoke!(coverage.call_kinds()), Ok).await?.into();
        }
        if self.component.notify.is_some() {
            self.load_receiver().await?;
        }
        if self.has_checks() {
            self.load_checks().await?;
        }
        Ok(())
    }

    /// Whether it exports `merge`, and so can combine a service's values with its patches.
    pub fn merges(&self) -> bool {
        self.component.merge.is_some()
    }

    /// Whether, with its settings, it judges the health of single objects.
    pub fn judges_objects(&self) -> bool {
        self.scope.contains(health::Scope::OBJECTS)
    }

    /// Whether, with its settings, it judges the health of a service as a whole.
    pub fn judges_services(&self) -> bool {
        self.scope.contains(health::Scope::SERVICE)
    }

    /// Whether it wants [`Plugin::before`] called, and so can hold up or refuse a change.
    pub fn gates(&self) -> bool {
        self.steps.contains(hooks::Steps::BEFORE)
    }

    /// Whether it wants [`Plugin::transform_values`] called.
    pub fn transforms_values(&self) -> bool {
        self.steps.contains(hooks::Steps::TRANSFORM_VALUES)
    }

    /// Whether it may change rendered objects. [`Plugin::needs_objects`] says whether it does for given values.
    pub fn transforms_objects(&self) -> bool {
        self.steps.contains(hooks::Steps::TRANSFORM_OBJECTS)
    }

    /// Whether it wants [`Plugin::after`] called.
    pub fn follows_up(&self) -> bool {
        self.steps.contains(hooks::Steps::AFTER)
    }

    /// Merges the service's mode and values with those of `patches`, which are in order. The call can reach nothing.
    pub async fn merge(&self, service: &Service, patches: &[impl AsRef<Patch>]) -> Answer<Merged> {
        let patches: Vec<_> = patches.iter().map(|it| patch(it.as_ref())).collect();
        let (about, own_mode, values) = (describe(service), mode(service.mode()), print(&service.spec.customvalues));
        let check = |merged: merge::Merged| {
            let mut names = merged.applied.iter().chain(&merged.mode_set_by);
            ensure!(
                merged.applied.len() <= MAX_OBJECTS && names.all(|name| name.len() <= 253),
                "these are not the names of patches"
            );
            let mode = match merged.mode {
                types::Mode::Auto => Mode::Auto,
                types::Mode::Manual => Mode::Manual,
                types::Mode::Absent => Mode::Absent,
            };
            Ok(Merged {
                mode,
                mode_set_by: merged.mode_set_by,
                values: parse_values(&merged.values)?,
                applied: merged.applied,
            })
        };
        self.call(
            "merge",
            Reach::Nothing(Some(service)),
            invoke!(merge.call_merge(&about, own_mode, &values, &patches)),
            check,
        )
        .await
    }

    /// Judges one object's health. `object` is JSON: the live object if it `exists`, or else the declared one.
    pub async fn check_object(
        &self,
        subject: &Subject<'_>,
        reference: &ObjectRef,
        object: &str,
        exists: bool,
    ) -> Answer<Opinion> {
        let (about, object, reach) =
            (describe(subject.service), self.visible(subject, reference, object), Reach::Full(subject));
        match exists {
            true => self.call("check-object", reach, invoke!(health.call_check_object(&about, &object)), opinion).await,
            false => {
                self.call("check-missing", reach, invoke!(health.call_check_missing(&about, &object)), opinion).await
            }
        }
    }

    /// Judges a service as a whole, given its objects and the verdict on each.
    pub async fn check_service(&self, subject: &Subject<'_>, objects: &[Judged<'_>]) -> Answer<Opinion> {
        let judged = |Judged { reference, object, verdict }: &Judged| {
            let ObjectRef { api_version, kind, namespace, name } = reference.clone();
            let verdict = verdict
                .clone()
                .map(|Verdict { status, message }| health::Verdict { status: STATUSES[status as usize].0, message });
            let object = object.map(|object| self.visible(subject, reference, object));
            health::Judged { reference: types::ObjectRef { api_version, kind, namespace, name }, object, verdict }
        };
        let (about, objects) = (describe(subject.service), objects.iter().map(judged).collect::<Vec<_>>());
        self.call("check-service", Reach::Full(subject), invoke!(health.call_check_service(&about, &objects)), opinion)
            .await
    }

    /// Asks whether a change may go ahead. The writes are within the plugin's grants, and are the caller's to make.
    pub async fn before(&self, subject: &Subject<'_>, change: &HookEvent) -> Answer<(Gate, Writes)> {
        let (about, change) = (describe(subject.service), event(change));
        let check = |gate: hooks::Gate| {
            let decision = match gate.decision {
                hooks::Decision::Proceed => Gate::Proceed,
                hooks::Decision::Wait(wait) => {
                    Gate::Wait { reason: message(&wait.reason)?, retry: wait.retry_after_ms.map(delay) }
                }
                hooks::Decision::Refuse(reason) => Gate::Refuse(message(&reason)?),
            };
            Ok((decision, self.granted(gate.writes, subject)?))
        };
        self.call("before", Reach::Full(subject), invoke!(hooks.call_before(&about, &change)), check).await
    }

    /// The values as the plugin changes them, and the writes that it asks for. Its clock stands still.
    pub async fn transform_values(&self, subject: &Subject<'_>, values: &Values) -> Answer<(Values, Writes)> {
        let (about, values) = (describe(subject.service), print(values));
        let check = |new: hooks::NewValues| Ok((parse_values(&new.values)?, self.granted(new.writes, subject)?));
        self.call(
            "transform-values",
            Reach::Frozen(subject),
            invoke!(hooks.call_transform_values(&about, &values)),
            check,
        )
        .await
    }

    /// Whether the plugin has to see the objects that are rendered from these values.
    pub async fn needs_objects(&self, subject: &Subject<'_>, values: &Values) -> Answer<bool> {
        let (about, values) = (describe(subject.service), print(values));
        self.call("needs-objects", Reach::Frozen(subject), invoke!(hooks.call_needs_objects(&about, &values)), Ok).await
    }

    /// The rendered objects as the plugin changes them, and the writes that it asks for. Its clock stands still.
    pub async fn transform_objects(&self, subject: &Subject<'_>, objects: &[Value]) -> Answer<(Vec<Value>, Writes)> {
        let (about, objects) = (describe(subject.service), objects.iter().map(Value::to_string).collect::<Vec<_>>());
        let check = |new: hooks::NewObjects| Ok((parse_objects(&new.objects)?, self.granted(new.writes, subject)?));
        self.call(
            "transform-objects",
            Reach::Frozen(subject),
            invoke!(hooks.call_transform_objects(&about, &objects)),
            check,
        )
        .await
    }

    /// Tells the plugin that a change has succeeded, and returns the writes that it asks for.
    pub async fn after(&self, subject: &Subject<'_>, change: &HookEvent) -> Answer<Writes> {
        let (about, change) = (describe(subject.service), event(change));
        self.call("after", Reach::Full(subject), invoke!(hooks.call_after(&about, &change)), |writes| {
            self.granted(writes, subject)
        })
        .await
    }

    /// The object as this plugin may see it.
    fn visible(&self, subject: &Subject, reference: &ObjectRef, object: &str) -> String {
        let kind = GroupKind::new(&reference.api_version, &reference.kind);
        self.access(Some(subject.service)).visible(kind, &reference.name, object)
    }

    fn granted(&self, writes: hooks::Writes, subject: &Subject) -> Result<Writes> {
        ensure!(writes.apply.len() + writes.delete.len() <= MAX_WRITES, "more than the limit of {MAX_WRITES} writes");
        let reference =
            |types::ObjectRef { api_version, kind, namespace, name }| ObjectRef { api_version, kind, namespace, name };
        let writes =
            Writes { apply: parse_objects(&writes.apply)?, delete: writes.delete.into_iter().map(reference).collect() };
        for object in writes.apply.iter().map(ObjectRef::of).chain(writes.delete.iter().cloned()) {
            ensure!(!object.name.is_empty(), "a {} to write has no name", object.kind);
            self.access(Some(subject.service))
                .check_write(&object)
                .map_err(|denied| anyhow!("cannot write {object}: {denied}"))?;
        }
        Ok(writes)
    }
}

/// In the order of [`Status`].
const STATUSES: [(health::Status, Status); 6] = [
    (health::Status::Healthy, Status::Healthy),
    (health::Status::Suspended, Status::Suspended),
    (health::Status::Progressing, Status::Progressing),
    (health::Status::Missing, Status::Missing),
    (health::Status::Degraded, Status::Degraded),
    (health::Status::Unknown, Status::Unknown),
];

fn opinion(opinion: health::Opinion) -> Result<Opinion> {
    let verdict = |it: health::Verdict| {
        anyhow::Ok(Verdict { status: STATUSES[it.status as usize].1, message: message(&it.message)? })
    };
    Ok(Opinion { verdict: opinion.verdict.map(verdict).transpose()?, recheck: opinion.recheck_after_ms.map(delay) })
}

fn delay(milliseconds: u32) -> Duration {
    Duration::from_millis(milliseconds.into()).max(SHORTEST_DELAY)
}

pub(super) fn message(text: &str) -> Result<String> {
    ensure!(text.len() as u64 <= MAX_MESSAGE.0, "the message is longer than the limit of {MAX_MESSAGE}");
    Ok(text::one_line(text, 1000))
}

fn print(values: &Values) -> String {
    serde_json::to_string(values).unwrap_or_default()
}

fn parse_values(text: &str) -> Result<Values> {
    ensure!(text.len() as u64 <= MAX_VALUES.0, "the values are larger than the limit of {MAX_VALUES}");
    // serde's message may quote them.
    serde_json::from_str(text).ok().context("the values are not a JSON object")
}

fn parse_objects(texts: &[String]) -> Result<Vec<Value>> {
    ensure!(texts.len() <= MAX_OBJECTS, "more than the limit of {MAX_OBJECTS} objects");
    let parse = |(index, text): (usize, &String)| {
        let object =
            serde_json::from_str(text).ok().filter(|it: &Value| it["apiVersion"].is_string() && it["kind"].is_string());
        object.with_context(|| format!("object {index} is not JSON with an apiVersion and a kind"))
    };
    texts.iter().enumerate().map(parse).collect()
}

/// kubectl's annotation is left out: it repeats the values, which a health plugin is not given.
fn pairs(map: &BTreeMap<String, String>) -> Vec<(String, String)> {
    map.iter().filter(|(key, _)| *key != names::LAST_APPLIED).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn mode(mode: Mode) -> types::Mode {
    match mode {
        Mode::Auto => types::Mode::Auto,
        Mode::Manual => types::Mode::Manual,
        Mode::Absent => types::Mode::Absent,
    }
}

pub(super) fn describe(service: &Service) -> types::Service {
    types::Service {
        name: service.name().into(),
        namespace: service.location().into(),
        chart: service.spec.chart.clone(),
        version: service.spec.version.clone(),
        class: service.spec.serviceclass.clone(),
        critical: service.spec.iscritical,
        labels: pairs(service.labels()),
        annotations: pairs(service.annotations()),
    }
}

fn patch(patch: &Patch) -> merge::Patch {
    merge::Patch {
        name: patch.name_any(),
        order: patch.spec.patch_order,
        mode: patch.spec.mode.map(mode),
        values: print(&patch.spec.customvalues),
        labels: pairs(patch.labels()),
        annotations: pairs(patch.annotations()),
    }
}

fn event(event: &HookEvent) -> hooks::Event {
    let operation = match event.operation {
        Operation::Install => hooks::Operation::Install,
        Operation::Upgrade => hooks::Operation::Upgrade,
        Operation::Uninstall => hooks::Operation::Uninstall,
    };
    hooks::Event { operation, key: event.key.clone(), version: event.version.clone(), values: print(&event.values) }
}
