//! The start of an uninstall: the hooks' writes, and Helm.

use shturval_api::{Blocker, Reason};
use shturval_helm::Target;
use shturval_policy::action::{Outcome, Uninstall};
use shturval_policy::deletion::Purpose;
use tokio_util::sync::CancellationToken;

use super::common::{apply_hook_writes, finish};
use crate::pass::Pass;
use crate::prepare::PreparedUninstall;
use crate::tracker::Tracker;

pub(super) async fn run(
    pass: &Pass<'_>,
    prepared: &PreparedUninstall<'_>,
    tracker: &mut Tracker,
    interrupt: &CancellationToken,
) -> Result<Outcome, Blocker> {
    if let Some(wait) = apply_hook_writes(pass, &prepared.answers).await? {
        return Ok(Outcome::Waiting(wait));
    }
    let Uninstall { release, extra, .. } = prepared.uninstall;
    let target = Target { release: &pass.snapshot.release, extra, values: &release.values, interrupt };
    let mut guard = pass.guard(tracker.history());
    let result = guard.uninstall(target, Purpose::Uninstall, &prepared.event.key).await;
    finish(pass, guard, tracker);
    result.map(|()| Outcome::Changed).map_err(Reason::ErrorRemoveService.because())
}
