//! An install or an upgrade, and the way on with one that has been cut off.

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
        let describe = |message| Blocker::new(reason, message);
        return after_failure(pass, prepared.chart.source(), &prepared.event, setback, describe).await;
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
        Recovery::Resume(resume) => {
            reason = match resume.revision.state {
                State::PendingInstall => Reason::ErrorInstallService,
                State::PendingUpgrade => Reason::ErrorUpdateService,
                _ => reason,
            };
            Box::pin(transaction.resume(resume)).await
        }
    };
    if let Err(setback) = transaction.end(result, tracker).await {
        return setback.outcome(|message| Blocker::new(reason, message));
    }
    if reason != Reason::ErrorRollbackService {
        announce_success(pass, tracker);
    }
    Outcome::Changed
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
