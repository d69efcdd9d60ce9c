//! What an install or upgrade would apply. It is the counterpart of `execute` that writes nothing.

use anyhow::{Result, ensure};
use futures::FutureExt;
use serde_json::Value;
use shturval_api::{Blocker, ObjectRef};
use shturval_helm::manifest;
use shturval_helm::post_render::Transform;
use shturval_policy::release::{ReleaseName, Verb};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::crds::Stage;
use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::prepare::PreparedDeploy;
use crate::shared;

/// The result of Helm's dry run.
pub struct Preview {
    /// The objects of the new revision, or why the chart could not be rendered.
    pub rendered: Result<Vec<Value>>,
    /// Why Helm would refuse to apply them.
    pub conflict: Option<anyhow::Error>,
    /// The objects of the chart's `crds/`.
    pub crds: Vec<Value>,
    /// What the hooks have answered, including their transforms of the objects.
    pub answers: HookAnswers,
    /// What the operator would warn of.
    pub warnings: Vec<String>,
}

/// Renders an install or upgrade. Fails if the chart's `crds/` cannot be read.
pub async fn preview(pass: &Pass<'_>, prepared: &PreparedDeploy<'_>) -> Result<Preview, Blocker> {
    let (mut crds, mut warnings) = (Vec::new(), Vec::new());
    if let Some(chart_crds) = prepared.crds(pass) {
        crds = chart_crds.objects().await.map_err(prepared.deploy.failure().because())?;
        match chart_crds.apply(Stage::DryRun).await {
            Ok(applied) => warnings.extend(applied.skipped),
            Err(error) => warnings.push(format!("cannot check crds/: {error:#}")),
        }
    }

    let (hooks, answers) = (&pass.hooks(prepared.chart.source()), &Mutex::new(prepared.answers.clone()));
    let transform = move |objects| {
        async move { Ok(hooks.transform_objects(&prepared.transformers, objects, &mut *answers.lock().await).await?) }
            .boxed()
    };
    let transform: Option<Transform> = if prepared.transformers.is_empty() { None } else { Some(&transform) };
    // The operator takes shared objects over before Helm checks their owners, which a dry run must not do.
    let skips_owner_check = transform.is_some() && !prepared.deploy.extra.take_ownership;
    let mut extra = prepared.deploy.extra.clone().without_waiting();
    extra.take_ownership |= skips_owner_check;

    let (guard, interrupt) = (pass.guard(&pass.snapshot.history), CancellationToken::new());
    let rendered = guard.render(prepared.deployment(pass, &extra, &interrupt), transform).await;
    let rendered = rendered.and_then(|text| manifest::all_objects(&text));
    warnings.extend(guard.finish().1);
    let conflict = match &rendered {
        Ok(objects) if skips_owner_check => check_owners(pass, prepared.deploy.verb(), objects).await.err(),
        _ => None,
    };
    let answers = answers.lock().await.clone();
    Ok(Preview { rendered, conflict, crds, answers, warnings })
}

/// Helm's own check of the objects that are new to the release, but for those that the operator would take over.
async fn check_owners(Pass { engine, snapshot, .. }: &Pass<'_>, verb: Verb, rendered: &[Value]) -> Result<()> {
    let current = snapshot.history.current().filter(|_| verb == Verb::Upgrade);
    let known: Vec<_> = current.iter().flat_map(|it| it.parsed_objects()).map(|it| ObjectRef::of(&it)).collect();
    for object in rendered.iter().filter(|object| !known.contains(&ObjectRef::of(object))) {
        let Some(address) = engine.cluster.locate(object, &snapshot.release.namespace).await? else { continue };
        let Some(live) = engine.cluster.get(&address).await? else { continue };
        let is_shared =
            shared::is_marked(object) && shared::is_shared(&engine.defaults.hooks, &snapshot.service, &live).await;
        let is_own = ReleaseName::owning(&live).as_ref() == Some(&snapshot.release);
        ensure!(is_shared || is_own, "{address} exists, and is not this release's");
    }
    Ok(())
}
