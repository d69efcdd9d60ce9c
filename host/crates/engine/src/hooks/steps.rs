//! Runs one step of all hooks plugins, in order.

use std::sync::Arc;

use serde_json::Value;
use shturval_api::{Gate, HookAnswer, HookEvent, Writes, names};
use shturval_policy::marks::Label;
use shturval_policy::transforms::Effect;
use shturval_sandbox::{CallError, Plugin, Selection, Subject};
use shturval_util::json::Values;
use shturval_util::secrets::Secrets;

use super::answers::HookAnswers;

/// The hooks plugins of one service, with what they are told about.
pub struct Hooks<'a> {
    pub selection: &'a Selection,
    pub subject: Subject<'a>,
    /// Those of the subject.
    pub secrets: Secrets,
}

impl Hooks<'_> {
    /// `default-hooks` is first, and a refusal is final.
    pub async fn before(&self, event: &HookEvent, answers: &mut HookAnswers) -> Result<(), CallError> {
        for plugin in [&self.selection.defaults.hooks].into_iter().chain(&self.selection.plugins) {
            if decide(answers, plugin, plugin.before(&self.subject, event).await)? {
                break;
            }
        }
        Ok(())
    }

    pub async fn transform_values(&self, mut values: Values, answers: &mut HookAnswers) -> Result<Values, CallError> {
        for plugin in self.selection.plugins.iter().filter(|plugin| plugin.transforms_values()) {
            let answer = plugin.transform_values(&self.subject, &values).await;
            let Some(transformed) = answers.record(plugin, answer)? else { continue };
            // It may have copied a secret to where a confined plugin would see it.
            if !plugin.is_confined() && !self.secrets.is_empty() {
                self.secrets.add_places(&transformed.clone().into(), &values.into());
            }
            values = transformed;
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
            let answer = plugin.needs_objects(&self.subject, values).await;
            found.extend((answers.tolerate(plugin, answer)? == Some(true)).then(|| plugin.clone()));
        }
        let last = &self.selection.defaults.hooks;
        if !found.is_empty() || last.needs_objects(&self.subject, values).await? {
            found.push(last.clone());
        }
        Ok(found)
    }

    /// `plugins` are the [`Hooks::transformers`].
    pub async fn transform_objects(
        &self,
        plugins: &[Arc<Plugin>],
        rendered: Vec<Value>,
        answers: &mut HookAnswers,
    ) -> Result<Vec<Value>, CallError> {
        let Some((default, users)) = plugins.split_last() else { return Ok(rendered) };
        let mut changed = None::<Vec<Value>>;
        for plugin in users {
            let answer = plugin.transform_objects(&self.subject, changed.as_ref().unwrap_or(&rendered)).await;
            changed = answers.record(plugin, answer)?.or(changed);
        }
        answers.effect = changed.as_ref().map(|changed| Effect::between(&rendered, changed));
        let objects = changed.unwrap_or(rendered);
        Ok(answers.record(default, default.transform_objects(&self.subject, &objects).await)?.unwrap_or(objects))
    }

    pub async fn after(&self, event: &HookEvent) -> Result<HookAnswers, CallError> {
        let mut answers = HookAnswers::default();
        for plugin in &self.selection.plugins {
            decide(&mut answers, plugin, plugin.after(&self.subject, event).await)?;
        }
        Ok(answers)
    }

    /// One that fails keeps no other from being told.
    pub async fn after_failure(&self, event: &HookEvent, cause: &str) -> HookAnswers {
        let mut answers = HookAnswers::default();
        for plugin in &self.selection.plugins {
            collect(&mut answers, plugin, plugin.after_failure(&self.subject, event, cause).await);
        }
        answers
    }

    /// One that fails keeps no other from being asked.
    pub async fn clean_up(&self) -> HookAnswers {
        let mut answers = HookAnswers::default();
        for plugin in &self.selection.plugins {
            collect(&mut answers, plugin, plugin.clean_up(&self.subject).await);
        }
        answers
    }
}

/// The label that makes the `after` hooks of this change run. It has no value if there are none.
pub fn after_hooks_label(selection: &Selection, HookEvent { operation, key, .. }: &HookEvent) -> Label {
    let has_hooks = selection.plugins.iter().any(|plugin| plugin.follows_up(*operation));
    (names::AFTER_HOOKS_LABEL.into(), has_hooks.then(|| format!("{operation}.{key}")))
}

/// Notes a plugin's decision, if it has one. Returns whether it refuses.
fn decide(
    answers: &mut HookAnswers,
    plugin: &Plugin,
    answer: Option<Result<HookAnswer, CallError>>,
) -> Result<bool, CallError> {
    let Some(answer) = answers.tolerate(plugin, answer.transpose())?.flatten() else { return Ok(false) };
    let is_refusal = matches!(answer.decision, Gate::Refuse(_));
    answers.decisions.push((plugin.name.clone(), answer));
    Ok(is_refusal)
}

/// For a step that can hold nothing up, whatever the plugin's failure policy.
fn collect(answers: &mut HookAnswers, plugin: &Plugin, answer: Option<Result<Writes, CallError>>) {
    match answer {
        Some(Ok(writes)) => answers.writes.push((plugin.name.clone(), writes)),
        Some(Err(failure)) => answers.skipped.push(failure),
        None => {}
    }
}
