//! What a rollout does besides its upgrade: the chart's tests, and the way back.

use shturval_api::{Blocker, ExtraArgs, Reason};
use shturval_policy::action::Outcome;
use shturval_policy::release::Release;

use super::hooks::after_failure;
use crate::hooks::after_hooks_label;
use crate::pass::Pass;
use crate::prepare::PreparedRollback;
use crate::tracker::Tracker;
use crate::transaction::{Mandate, Transaction};

pub(super) async fn roll_back(
    pass: &Pass<'_>,
    PreparedRollback { rollback, target, event, .. }: &PreparedRollback<'_>,
    tracker: &mut Tracker,
    mandate: &Mandate,
) -> Outcome {
    let (mut transaction, labels) =
        (Transaction::begin(pass, mandate, tracker), [after_hooks_label(&pass.selection, event)]);
    let result = Box::pin(transaction.roll_back(target.revision, &rollback.extra, labels.into())).await;
    match transaction.end(result, tracker).await {
        Ok(()) => Outcome::Changed,
        Err(setback) => after_failure(pass, pass.stored_chart(target), event, setback, |it| rollback.failure(it)).await,
    }
}

pub(super) async fn test(
    pass: &Pass<'_>,
    Release { revision, .. }: &Release,
    extra: &ExtraArgs,
    tracker: &mut Tracker,
    mandate: &Mandate,
) -> Outcome {
    let mut transaction = Transaction::begin(pass, mandate, tracker);
    let result = Box::pin(transaction.test(extra)).await;
    let Err(setback) = transaction.end(result, tracker).await else { return Outcome::Changed };
    match setback.outcome(|message| Blocker::new(Reason::RolloutFailed, message)) {
        Outcome::Failed(Blocker { message, .. }) => {
            let stopped = format!("verifying revision {revision}: the clock is stopped, because its tests cannot run");
            Outcome::Failed(Blocker::new(Reason::RolloutVerifying, format!("{stopped}: {message}")))
        }
        other => other,
    }
}
