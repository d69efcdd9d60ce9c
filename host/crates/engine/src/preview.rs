//! What an install or upgrade would apply. It is the counterpart of `execute` that writes nothing.

use anyhow::Result;
use futures::FutureExt;
use serde_json::Value;
use shturval_api::Blocker;
use shturval_helm::post_render::Transform;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::adoption;
use crate::crds::Stage;
use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::prepare::PreparedDeploy;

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
    let guard = pass.guard(&pass.snapshot.history);
    let rendered = prepared.render(pass, &guard, transform, &CancellationToken::new()).await;
    warnings.extend(guard.finish().1.into_iter().map(|notice| notice.message));
    let conflict = match &rendered {
        Ok(objects) if !prepared.deploy.extra.take_ownership => adoption::survey(pass, prepared, objects).await.err(),
        _ => None,
    };
    let answers = answers.lock().await.clone();
    Ok(Preview { rendered, conflict, crds, answers, warnings })
}
