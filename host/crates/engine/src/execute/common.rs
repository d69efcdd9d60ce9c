//! What comes before and after every kind of change.

use shturval_api::{Blocker, Reason};
use shturval_helm::Guard;
use shturval_policy::notices::Notice;
use shturval_util::text;

use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::tracker::Tracker;

/// A chart with dozens of CRDs must not crowd out the service's other Events.
const MAX_NOTICES: usize = 10;

/// Makes the writes that hooks have returned. The change has to wait if they have deleted an object that is not gone.
pub(super) async fn apply_hook_writes(pass: &Pass<'_>, answers: &HookAnswers) -> Result<Option<Blocker>, Blocker> {
    if let Some(address) = answers.apply_writes(&pass.reads, &pass.snapshot.release.namespace, pass.spare).await? {
        let message = format!("waiting until {address}, which a hook has deleted, is gone");
        return Ok(Some(Blocker::new(Reason::HookWaiting, message)));
    }
    notify_of_skipped(pass, answers);
    Ok(None)
}

pub(super) fn notify_of_skipped(pass: &Pass, answers: &HookAnswers) {
    answers.skipped.iter().for_each(|error| (pass.notify)(Notice::warning(Reason::PluginSkipped, error)));
}

/// Hands the guard's history to the tracker, and tells the user what it has done.
pub(super) fn finish(pass: &Pass, guard: Guard, tracker: &mut Tracker) {
    let (history, notices) = guard.finish();
    tracker.absorb(history);
    let (kept, others): (Vec<_>, Vec<_>) = notices.into_iter().partition(|notice| notice.reason == Reason::ObjectKept);
    others.into_iter().for_each(pass.notify);
    let mut kept = kept.into_iter().map(|notice| notice.message);
    let mut messages: Vec<_> = kept.by_ref().take(MAX_NOTICES).collect();
    messages.extend(Some(text::listed(kept, 5, "; ")).filter(|rest| !rest.is_empty()));
    messages.into_iter().for_each(|message| (pass.notify)(Notice::warning(Reason::ObjectKept, message)));
}
