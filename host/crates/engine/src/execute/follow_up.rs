//! What is left to do after a change: `after` hooks, objects that have yet to go, and old revisions.

use std::time::Duration;

use shturval_api::{Address, Blocker, HookEvent, Operation, Reason, names};
use shturval_cluster::found;
use shturval_policy::action::{FollowUp, Outcome, RECHECK};
use shturval_policy::notices::Notice;
use shturval_policy::release::{Labels, Release};
use shturval_util::text;

use super::hooks::carry_out;
use crate::namespace;
use crate::outside::ChartSource;
use crate::pass::Pass;
use crate::tracker::Tracker;
use crate::transaction::{Mandate, Transaction};

pub(super) async fn run(
    pass: &Pass<'_>,
    follow_up: &FollowUp,
    tracker: &mut Tracker,
    mandate: &Mandate,
) -> Result<Outcome, Blocker> {
    match follow_up {
        FollowUp::AfterDeploy(release, event) => after_deploy(pass, release, event, tracker).await,
        FollowUp::FinishUninstall { event, waits_for_objects } => {
            let transaction = Transaction::begin(pass, mandate, tracker);
            let remaining = Box::pin(transaction.remaining()).await;
            let remaining = transaction.end(remaining, tracker).await.map_err(Reason::ErrorRemoveService.because())?;
            match remaining.first().filter(|_| *waits_for_objects) {
                Some(first) => Ok(wait_for_objects(pass, first, &remaining).await),
                None => after_uninstall(pass, event).await,
            }
        }
        FollowUp::Purge(release) => {
            purge(pass, tracker, mandate).await?;
            (pass.notify)(Notice::normal(
                Reason::Uninstalled,
                format!("uninstalled {} {}", release.chart, release.version),
            ));
            Ok(Outcome::Changed)
        }
        FollowUp::AfterRemoval(event) => after_uninstall(pass, event).await,
    }
}

async fn after_deploy(
    pass: &Pass<'_>,
    release: &Release,
    event: &HookEvent,
    tracker: &mut Tracker,
) -> Result<Outcome, Blocker> {
    let replaced = match pass.snapshot.history.replaced().filter(|_| event.operation != Operation::Install) {
        Some(number) => pass.revision(number).await.ok().map(|revision| revision.installed()),
        None => None,
    };
    let answers = pass.hooks(pass.stored_chart(release)).after(&HookEvent { replaced, ..event.clone() }).await?;
    if let Some(wait) = carry_out(pass, &answers).await? {
        return Ok(Outcome::Waiting(wait));
    }
    let done = Labels::from([(names::AFTER_HOOKS_LABEL.into(), None)]);
    if let Err(error) = found(tracker.set_labels(&pass.engine.cluster, release.revision, &done).await) {
        // The release itself has not failed, so no condition may say that it has.
        tracing::warn!(%error, "cannot note on the release that its hooks have run");
        return Ok(Outcome::Postponed(RECHECK));
    }
    Ok(Outcome::Changed)
}

/// One watch is enough: when its object has gone, the next pass takes another.
async fn wait_for_objects(pass: &Pass<'_>, first: &Address, all: &[Address]) -> Outcome {
    if pass.reads.get(first).await.is_ok_and(|live| live.is_none()) {
        return Outcome::Postponed(Duration::ZERO);
    }
    let message = format!("waiting until these are gone: {}", text::listed(all, 10, ", "));
    Outcome::Waiting(Blocker::new(Reason::ServiceUninstalling, message).retry_in(RECHECK))
}

async fn after_uninstall(pass: &Pass<'_>, event: &HookEvent) -> Result<Outcome, Blocker> {
    let answers = pass.hooks(ChartSource::None).after(event).await?;
    // Nothing can be written into a namespace that is gone, and the service must still be able to go.
    if !answers.due_writes().is_empty()
        && namespace::is_gone(&pass.engine.cluster, &pass.snapshot.release.namespace).await
    {
        return Ok(Outcome::Changed);
    }
    Ok(carry_out(pass, &answers).await?.map_or(Outcome::Changed, Outcome::Waiting))
}

/// Deletes the revisions of a release that has been uninstalled.
pub async fn purge(pass: &Pass<'_>, tracker: &mut Tracker, mandate: &Mandate) -> Result<(), Blocker> {
    let mut transaction = Transaction::begin(pass, mandate, tracker);
    let result = transaction.purge().await;
    transaction.end(result, tracker).await.map_err(Reason::ErrorRemoveService.because())
}

/// Removes what only earlier revisions had, if their replacement has had to leave it.
pub async fn clean_up(pass: &Pass<'_>, tracker: &mut Tracker, mandate: &Mandate) -> Result<(), Blocker> {
    let mut transaction = Transaction::begin(pass, mandate, tracker);
    let result = Box::pin(transaction.clean_up()).await;
    transaction.end(result, tracker).await.map_err(|setback| {
        Blocker::new(Reason::ObjectKept, format!("what only an earlier revision had is kept for now: {setback}"))
    })
}
