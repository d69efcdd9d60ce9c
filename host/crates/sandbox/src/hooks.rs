//! The functions of the interface `hooks`. `lifecycle` says when its `before` and `after` are used.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use shturval_api::{Gate, HookAnswer, HookEvent, ObjectRef, Operation, Writes};
use shturval_util::json::{self, Values};

use crate::bindings::{hooks, types};
use crate::calls::{Answer, MAX_OBJECTS, delay, describe, invoke, parse_values};
use crate::confinement::Hidden;
use crate::plugin::{Call, Plugin, Reach, Subject};

/// The writes in one answer, each of which costs a request to the API server.
const MAX_WRITES: usize = 1000;

impl Plugin {
    /// Whether it wants [`Plugin::transform_values`] called.
    pub fn transforms_values(&self) -> bool {
        self.steps.contains(hooks::Steps::TRANSFORM_VALUES)
    }

    /// Whether it may change rendered objects. [`Plugin::needs_objects`] says whether it does for given values.
    pub fn transforms_objects(&self) -> bool {
        self.steps.contains(hooks::Steps::TRANSFORM_OBJECTS)
    }

    /// The values as the plugin changes them, and the writes that it asks for. Its clock stands still.
    pub async fn transform_values(&self, subject: &Subject<'_>, values: &Values) -> Answer<(Values, Writes)> {
        let hidden = self.hidden_values(subject, values);
        let (about, values) = (describe(subject.service), self.print_values(subject, values));
        let check = |new: hooks::NewValues| {
            let values = hidden.iter().try_fold(parse_values(&new.values)?, |values, it| it.restore(values))?;
            Ok((values, self.granted(new.writes, subject)?))
        };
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
        let (about, values) = (describe(subject.service), self.print_values(subject, values));
        self.call("needs-objects", Reach::Frozen(subject), invoke!(hooks.call_needs_objects(&about, &values)), Ok).await
    }

    /// The rendered objects as the plugin changes them, and the writes that it asks for. Its clock stands still.
    pub async fn transform_objects(&self, subject: &Subject<'_>, objects: &[Value]) -> Answer<(Vec<Value>, Writes)> {
        let hidden = self.is_confined().then(|| Hidden::of_objects(objects.into(), &*subject.outside));
        let objects = hidden.as_ref().map_or(objects, |hidden| json::items(&hidden.shown));
        let (about, objects) = (describe(subject.service), objects.iter().map(Value::to_string).collect::<Vec<_>>());
        let check = |new: hooks::NewObjects| {
            let objects = hidden.iter().try_fold(parse_objects(&new.objects)?, |objects, it| it.restore(objects))?;
            Ok((objects, self.granted(new.writes, subject)?))
        };
        self.call(
            "transform-objects",
            Reach::Frozen(subject),
            invoke!(hooks.call_transform_objects(&about, &objects)),
            check,
        )
        .await
    }

    /// None if the plugin has no such step, or the interface no such operation.
    pub(super) async fn hooks_before(&self, subject: &Subject<'_>, change: &HookEvent) -> Option<Answer<HookAnswer>> {
        let change = self
            .steps
            .contains(hooks::Steps::BEFORE)
            .then(|| event(change, self.print_values(subject, &change.values)))??;
        let about = describe(subject.service);
        let check = |gate: hooks::Gate| {
            let decision = match gate.decision {
                hooks::Decision::Proceed => Gate::Proceed,
                hooks::Decision::Wait(wait) => {
                    Gate::Wait { reason: self.reason(wait.reason, subject)?, retry: wait.retry_after_ms.map(delay) }
                }
                hooks::Decision::Refuse(reason) => Gate::Refuse(self.reason(reason, subject)?),
            };
            Ok(HookAnswer { decision, writes: self.granted(gate.writes, subject)?, can_write_and_wait: false })
        };
        Some(self.call("before", Reach::Full(subject), invoke!(hooks.call_before(&about, &change)), check).await)
    }

    /// None in the same cases.
    pub(super) async fn hooks_after(&self, subject: &Subject<'_>, change: &HookEvent) -> Option<Answer<HookAnswer>> {
        let change = self
            .steps
            .contains(hooks::Steps::AFTER)
            .then(|| event(change, self.print_values(subject, &change.values)))??;
        let about = describe(subject.service);
        let check = |writes| {
            Ok(HookAnswer {
                decision: Gate::Proceed,
                writes: self.granted(writes, subject)?,
                can_write_and_wait: false,
            })
        };
        Some(self.call("after", Reach::Full(subject), invoke!(hooks.call_after(&about, &change)), check).await)
    }

    /// Fails if one of the writes is malformed, or outside the plugin's grants.
    pub(super) fn granted(&self, writes: hooks::Writes, subject: &Subject) -> Result<Writes> {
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

fn parse_objects(texts: &[String]) -> Result<Vec<Value>> {
    ensure!(texts.len() <= MAX_OBJECTS, "more than the limit of {MAX_OBJECTS} objects");
    let parse = |(index, text): (usize, &String)| {
        let object =
            serde_json::from_str(text).ok().filter(|it: &Value| it["apiVersion"].is_string() && it["kind"].is_string());
        object.with_context(|| format!("object {index} is not JSON with an apiVersion and a kind"))
    };
    texts.iter().enumerate().map(parse).collect()
}

fn event(event: &HookEvent, values: String) -> Option<hooks::Event> {
    let operation = match event.operation {
        Operation::Install => hooks::Operation::Install,
        Operation::Upgrade => hooks::Operation::Upgrade,
        Operation::Uninstall => hooks::Operation::Uninstall,
        Operation::Rollback => return None,
    };
    Some(hooks::Event { operation, key: event.key.clone(), version: event.version.clone(), values })
}
