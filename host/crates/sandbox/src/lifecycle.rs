//! The steps around a change. Each is that of the interface `lifecycle` if the plugin names it there, and otherwise
//! that of `hooks`.

use anyhow::Result;
use shturval_api::{Gate, HookAnswer, HookEvent, Operation, Writes};
use shturval_util::json::Values;

use crate::bindings::hooks;
use crate::bindings::lifecycle::{self, Steps};
use crate::calls::{Answer, delay, describe, invoke};
use crate::plugin::{Call, Plugin, Reach, Subject};

impl Plugin {
    /// Whether [`Plugin::after`] has an answer for this operation.
    pub fn follows_up(&self, operation: Operation) -> bool {
        let has_plain_step = self.steps.contains(hooks::Steps::AFTER) && operation != Operation::Rollback;
        self.lifecycle_steps.contains(Steps::AFTER) || has_plain_step
    }

    /// Asks whether a change may go ahead. None if the plugin takes no part in that. The writes of this step and the
    /// others are within the plugin's grants, and are the caller's to make.
    pub async fn before(&self, subject: &Subject<'_>, event: &HookEvent) -> Option<Answer<HookAnswer>> {
        if !self.lifecycle_steps.contains(Steps::BEFORE) {
            return self.hooks_before(subject, event).await;
        }
        let (about, change, check) =
            (describe(subject.service), self.change(subject, event), |it| self.answer(it, subject));
        Some(self.call("before", Reach::Full(subject), invoke!(lifecycle.call_before(&about, &change)), check).await)
    }

    /// Tells the plugin that Helm has succeeded. None if it does not want to know.
    pub async fn after(&self, subject: &Subject<'_>, event: &HookEvent) -> Option<Answer<HookAnswer>> {
        if !self.lifecycle_steps.contains(Steps::AFTER) {
            return self.hooks_after(subject, event).await;
        }
        let (about, change, check) =
            (describe(subject.service), self.change(subject, event), |it| self.answer(it, subject));
        Some(self.call("after", Reach::Full(subject), invoke!(lifecycle.call_after(&about, &change)), check).await)
    }

    /// Tells the plugin that Helm has failed. None if it does not want to know.
    pub async fn after_failure(&self, subject: &Subject<'_>, event: &HookEvent, cause: &str) -> Option<Answer<Writes>> {
        let change = self.lifecycle_steps.contains(Steps::AFTER_FAILURE).then(|| self.change(subject, event))?;
        let (about, cause) = (describe(subject.service), cause.to_owned());
        let check = |lifecycle::Writes { apply, delete }| self.granted(hooks::Writes { apply, delete }, subject);
        let reach = Reach::Full(subject);
        Some(
            self.call("after-failure", reach, invoke!(lifecycle.call_after_failure(&about, &change, &cause)), check)
                .await,
        )
    }

    /// What the plugin has no more use for, while no change is under way. None if it has no such step.
    pub async fn clean_up(&self, subject: &Subject<'_>) -> Option<Answer<Writes>> {
        let about = self.lifecycle_steps.contains(Steps::CLEAN_UP).then(|| describe(subject.service))?;
        let check = |delete| self.granted(hooks::Writes { apply: Vec::new(), delete }, subject);
        Some(self.call("clean-up", Reach::Full(subject), invoke!(lifecycle.call_clean_up(&about)), check).await)
    }

    fn change(
        &self,
        subject: &Subject,
        HookEvent { operation, key, version, values, replaced }: &HookEvent,
    ) -> lifecycle::Change {
        let revision = |version: &str, values: &Values| lifecycle::Revision {
            version: version.into(),
            values: self.print_values(subject, values),
        };
        let (own, replaced) =
            (Some(revision(version, values)), replaced.as_ref().map(|it| revision(&it.version, &it.values)));
        let (operation, installed, target) = match operation {
            Operation::Install => (lifecycle::Operation::Install, None, own),
            Operation::Upgrade => (lifecycle::Operation::Upgrade, replaced, own),
            Operation::Rollback => (lifecycle::Operation::Rollback, replaced, own),
            Operation::Uninstall => (lifecycle::Operation::Uninstall, own, None),
        };
        lifecycle::Change { operation, key: key.clone(), plugin: self.name.to_string(), installed, target }
    }

    fn answer(&self, answer: lifecycle::Answer, subject: &Subject) -> Result<HookAnswer> {
        let decision = match answer.decision {
            lifecycle::Decision::Proceed => Gate::Proceed,
            lifecycle::Decision::Wait(lifecycle::Wait { reason, retry_after_ms }) => {
                Gate::Wait { reason: self.reason(reason, subject)?, retry: retry_after_ms.map(delay) }
            }
            lifecycle::Decision::Refuse(reason) => Gate::Refuse(self.reason(reason, subject)?),
        };
        let lifecycle::Writes { apply, delete } = answer.writes;
        Ok(HookAnswer {
            decision,
            writes: self.granted(hooks::Writes { apply, delete }, subject)?,
            can_write_and_wait: true,
        })
    }
}
