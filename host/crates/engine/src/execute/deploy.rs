//! An install or an upgrade, and the way on with one that has been cut off.

use std::time::Duration;

use shturval_api::{Blocker, Reason};
use shturval_policy::action::{Outcome, Recovery};
use shturval_policy::notices::Notice;
use shturval_policy::release::{Labels, State};
use shturval_sandbox::CallError;

use super::hooks::after_failure;
use crate::pass::Pass;
use crate::prepare::PreparedDeploy;
use crate::tracker::Tracker;
use crate::transaction::{Mandate, Transaction};

pub(super) async fn run(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    tracker: &mut Tracker,
    mandate: &Mandate,
) -> Outcome {
    let mut transaction = Transaction::begin(pass, mandate, tracker);
    let result = Box::pin(transaction.deploy(prepared)).await;
    let is_plugins = result.as_ref().is_err_and(|error| error.is::<CallError>());
    if let Err(setback) = transaction.end(result, tracker).await {
        let reason = if is_plugins { Reason::ErrorRenderManifests } else { prepared.deploy.failure() };
        let (describe, is_withdrawal) = (|message| Blocker::new(reason, message), setback.is_withdrawal());
        // The hooks are told in any case, since they may have something to take back.
        let outcome = after_failure(pass, prepared.chart.source(), &prepared.event, setback, describe).await;
        return if is_withdrawal { give_way(pass) } else { outcome };
    }
    announce_success(pass, tracker);
    if prepared.deploy.undoes_rollback {
        let name = pass.snapshot.service.name();
        let message = format!(
            "a `helm rollback` has been undone, because the service asks for something else; to go back and stay \
             there, run `shturval-operator rollback {name} [REVISION]`"
        );
        (pass.notify)(Notice::warning(Reason::RollbackUndone, message));
    }
    Outcome::Changed
}

pub(super) async fn recover(pass: &Pass<'_>, recovery: &Recovery, tracker: &mut Tracker, mandate: &Mandate) -> Outcome {
    let (mut transaction, mut reason) = (Transaction::begin(pass, mandate, tracker), Reason::ErrorRollbackService);
    let result = match recovery {
        Recovery::RollBack(revision, extra) => Box::pin(transaction.roll_back(*revision, extra, Labels::new())).await,
        Recovery::MarkFailed(revision) => transaction.set_state(*revision, State::Failed).await,
        Recovery::Discard(_) => {
            reason = Reason::ErrorUpdateService;
            Box::pin(transaction.discard_failed()).await
        }
        Recovery::Resume(resume) => {
            reason = match resume.revision.state {
                State::PendingInstall => Reason::ErrorInstallService,
                State::PendingUpgrade => Reason::ErrorUpdateService,
                _ => reason,
            };
            Box::pin(transaction.resume(resume)).await
        }
    };
    match transaction.end(result, tracker).await {
        Err(setback) if setback.is_withdrawal() => return give_way(pass),
        Err(setback) => return setback.outcome(|message| Blocker::new(reason, message)),
        Ok(()) if matches!(recovery, Recovery::Discard(_)) => return give_way(pass),
        Ok(()) if reason == Reason::ErrorRollbackService => {}
        Ok(()) => announce_success(pass, tracker),
    }
    Outcome::Changed
}

fn give_way(pass: &Pass) -> Outcome {
    let message = "a change has been given up, because the service has been edited since it began";
    (pass.notify)(Notice::normal(Reason::ChangeWithdrawn, message));
    Outcome::Postponed(Duration::ZERO)
}

fn announce_success(pass: &Pass, tracker: &Tracker) {
    let Some(newest) = &tracker.history().newest else { return };
    let (chart, version) = (&newest.chart, &newest.version);
    let done = match newest.is_upgrade {
        false => Notice::normal(Reason::Installed, format!("installed {chart} {version}")),
        true => Notice::normal(Reason::Upgraded, format!("upgraded to {chart} {version}")),
    };
    (pass.notify)(Notice { release: Some((version.clone(), newest.revision)), ..done });
}
