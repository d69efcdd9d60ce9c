//! Makes the hooks' writes before, after and between changes.

use shturval_api::{Blocker, HookEvent, Reason};
use shturval_policy::action::Outcome;
use shturval_policy::notices::Notice;
use shturval_policy::release::Verb;

use crate::hooks::{HookAnswers, writes};
use crate::namespace;
use crate::outside::ChartSource;
use crate::pass::Pass;
use crate::prepare::Prepared;
use crate::transaction::Setback;

/// Makes the writes that are due. Returns what the change has to wait for: a hook, or an object that one has deleted.
pub(super) async fn carry_out(pass: &Pass<'_>, answers: &HookAnswers) -> Result<Option<Blocker>, Blocker> {
    let lingering = writes::apply(pass, answers.due_writes()).await?.map(|address| {
        Blocker::new(Reason::HookWaiting, format!("waiting until {address}, which a hook has deleted, is gone"))
    });
    let wait = answers.blocker(&pass.selection).or(lingering);
    if wait.is_none() {
        answers.skipped.iter().for_each(|error| (pass.notify)(Notice::warning(Reason::PluginSkipped, error)));
    }
    Ok(wait)
}

/// What comes before the plan: the namespace of an install, and the writes of the `before` hooks. Returns what the change
/// has to wait for.
pub(super) async fn begin(pass: &Pass<'_>, prepared: &Prepared<'_>) -> Result<Option<Blocker>, Blocker> {
    if let Prepared::Deploy(prepared) = prepared
        && prepared.deploy.verb() == Verb::Install
        && !prepared.deploy.extra.never_create_namespace
    {
        let created = namespace::create(&pass.engine.cluster, &pass.snapshot.release.namespace).await;
        created.map_err(prepared.deploy.failure().because())?;
    }
    let Some(answers) = prepared.answers() else { return Ok(None) };
    carry_out(pass, answers).await
}

/// Makes the writes that a `before` hook is waiting for, and nothing else of the change.
pub async fn write_for_waiting_hook(pass: &Pass<'_>, prepared: &Prepared<'_>) -> Outcome {
    begin(pass, prepared).await.map_or_else(Outcome::Failed, |wait| wait.map_or(Outcome::Changed, Outcome::Waiting))
}

/// Tells the hooks that a change has failed, unless it is to go on. Whatever they do, it is that failure which the
/// status reports. `describe` makes the condition of its message.
pub(super) async fn after_failure(
    pass: &Pass<'_>,
    chart: ChartSource,
    event: &HookEvent,
    setback: Setback,
    describe: impl FnOnce(String) -> Blocker,
) -> Outcome {
    let (is_final, outcome) = (setback.is_final(), setback.outcome(describe));
    if let Some(failure) = outcome.blocker().filter(|_| is_final) {
        let answers = pass.hooks(chart).after_failure(event, &failure.message).await;
        let written = writes::apply(pass, answers.due_writes()).await;
        let faults = answers.skipped.into_iter().map(Blocker::from).chain(written.err());
        faults.for_each(|fault| (pass.notify)(Notice::warning(fault.reason, fault.message)));
    }
    outcome
}

/// Deletes what the hooks have no more use for. No change may be under way. Returns whether that has worked.
pub async fn clean_up_for_hooks(pass: &Pass<'_>) -> bool {
    let answers = pass.hooks(ChartSource::None).clean_up().await;
    let written = writes::apply(pass, answers.due_writes()).await;
    // A plugin's own failure is in its status.
    written.inspect_err(|failure| tracing::warn!("{}", failure.message)).is_ok() && answers.skipped.is_empty()
}
