//! Dry runs that tell what transform plugins do to a release, so that one which changes nothing makes no revision.

use std::sync::Arc;

use shturval_api::Blocker;
use shturval_policy::action::Deploy;
use shturval_policy::release::{Labels, Release};
use shturval_policy::transforms::{self, Effect};

use super::chart::ChartSupply;
use super::deploy::{self, PreparedDeploy, Rendered};
use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::resolve::Resolved;

/// For an upgrade to other transform plugins alone: the labels that the deployed revision gets instead, if they give
/// the objects that it has.
pub(super) async fn labels_instead(pass: &Pass<'_>, prepared: &PreparedDeploy<'_>) -> Option<(u32, Labels)> {
    let deployed = pass.snapshot.history.deployed.as_ref().filter(|_| prepared.deploy.may_be_needless)?;
    let effect = prepared.chart.needless_effect.get_or_init(|| effect_if_same(pass, prepared, deployed)).await;
    Some((deployed.revision, labels(pass, effect.as_ref()?)))
}

async fn effect_if_same(pass: &Pass<'_>, prepared: &PreparedDeploy<'_>, deployed: &Release) -> Option<Effect> {
    let (Rendered { payload, objects, .. }, answers) = dry_run(pass, prepared).await.ok()?;
    if !answers.has_only_an_effect() {
        return None;
    }
    let transformed = objects.into_iter().map(Arc::unwrap_or_clone).chain(payload.hook_objects());
    let is_same = Effect::of(deployed) == Some(answers.effect())
        || transforms::are_same(pass.stored_objects(deployed).await.ok()?, transformed.collect());
    is_same.then(|| answers.effect())
}

/// The labels that say what the transforms do to the release as it is, by a dry run of this [`transforms::trial`].
pub async fn find_effect(
    pass: &Pass<'_>,
    resolved: &Resolved,
    trial: &Deploy,
    supply: ChartSupply,
) -> Result<Labels, Blocker> {
    let rendered = dry_run(pass, &deploy::prepare(pass, resolved, trial, supply).await?).await;
    rendered.map(|(_, answers)| labels(pass, &answers.effect())).map_err(trial.failure().because())
}

async fn dry_run(pass: &Pass<'_>, prepared: &PreparedDeploy<'_>) -> anyhow::Result<(Rendered, HookAnswers)> {
    let _turn = pass.engine.dry_runs.acquire().await;
    let mut answers = prepared.answers.clone();
    Ok((prepared.dry_run(pass, &mut answers).await?, answers))
}

fn labels(pass: &Pass, effect: &Effect) -> Labels {
    transforms::labels(pass.selection.transforms().as_deref(), Some(effect))
}
