//! The start of an uninstall: the chart's hooks, and the deletions.

use shturval_api::{Blocker, Reason};
use shturval_policy::action::{Outcome, Uninstall};
use shturval_policy::deletion::Purpose;

use super::hooks::after_failure;
use crate::pass::Pass;
use crate::prepare::PreparedUninstall;
use crate::tracker::Tracker;
use crate::transaction::{Mandate, Transaction};

pub(super) async fn run(
    pass: &Pass<'_>,
    prepared: &PreparedUninstall<'_>,
    tracker: &mut Tracker,
    mandate: &Mandate,
) -> Outcome {
    let (Uninstall { release, extra, .. }, event) = (prepared.uninstall, &prepared.event);
    let mut transaction = Transaction::begin(pass, mandate, tracker);
    let result = Box::pin(transaction.uninstall(extra, Purpose::Uninstall, &event.key)).await;
    let Err(setback) = transaction.end(result, tracker).await else { return Outcome::Changed };
    after_failure(pass, pass.stored_chart(release), event, setback, |it| Blocker::new(Reason::ErrorRemoveService, it))
        .await
}
