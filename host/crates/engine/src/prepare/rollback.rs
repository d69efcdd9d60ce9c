//! Prepares a rollback, of which only `lifecycle` hooks are told.

use std::sync::Arc;

use serde_json::json;
use shturval_api::{Blocker, HookEvent, Operation};
use shturval_policy::action::Rollback;
use shturval_policy::release::Release;
use shturval_util::digest;

use crate::hooks::HookAnswers;
use crate::pass::Pass;

/// A rollback whose hooks have been asked.
pub struct PreparedRollback<'a> {
    /// What was decided.
    pub rollback: &'a Rollback,
    /// The revision to go back to.
    pub target: Arc<Release>,
    pub(crate) event: HookEvent,
    pub(crate) answers: HookAnswers,
}

pub(super) async fn prepare<'a>(pass: &Pass<'_>, rollback: &'a Rollback) -> Result<PreparedRollback<'a>, Blocker> {
    let (Pass { snapshot, selection, .. }, Rollback { rejected, .. }) = (pass, rollback);
    selection.require_lifecycle()?;
    let target = pass.revision(rollback.target).await.map_err(|error| rollback.failure(error))?;
    let replaced = pass.revision(*rejected).await.ok().map(|it| it.installed());
    let key = digest::fingerprint(&json!([snapshot.service.metadata.uid, target.since, rejected]));
    let (version, operation) = (target.version.clone(), Operation::Rollback);
    let event = HookEvent { operation, key, version, values: target.values.clone(), replaced };
    let mut answers = HookAnswers::default();
    pass.hooks(pass.stored_chart(&target)).before(&event, &mut answers).await?;
    Ok(PreparedRollback { rollback, target, event, answers })
}
