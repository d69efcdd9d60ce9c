//! What an install or upgrade would apply. It is the counterpart of `execute` that writes nothing.

mod earlier;
mod live;
mod unserved;

use anyhow::Result;
use serde_json::Value;
use shturval_api::Blocker;

use crate::adoption;
use crate::crds::Stage;
use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::prepare::{DryRun, PreparedDeploy};

pub use self::earlier::Earlier;
pub use self::live::{Write, repairs, writes};
pub use self::unserved::kinds_defined_by;

/// The result of Helm's dry run.
pub struct Preview {
    /// The objects of the new revision, or why the chart could not be rendered.
    pub rendered: Result<Vec<Value>>,
    /// Why Helm would refuse to apply them.
    pub conflict: Option<anyhow::Error>,
    /// The objects of the chart's `crds/`.
    pub crds: Vec<Value>,
    /// Those of them that would be written, each with whether it exists.
    pub due_crds: Vec<(Value, bool)>,
    /// What the hooks have answered, including their transforms of the objects.
    pub answers: HookAnswers,
    /// What the operator would warn of.
    pub warnings: Vec<String>,
}

/// Renders an install or upgrade. Fails if the chart's `crds/` cannot be read.
pub async fn preview(pass: &Pass<'_>, prepared: &PreparedDeploy<'_>, earlier: &Earlier) -> Result<Preview, Blocker> {
    let (mut crds, mut due_crds, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(chart_crds) = prepared.crds(pass) {
        crds = chart_crds.objects().await.map_err(prepared.deploy.failure().because())?;
        match chart_crds.apply(Stage::DryRun).await {
            Ok(applied) => (warnings, due_crds) = (applied.skipped, applied.due),
            Err(error) => warnings.push(format!("cannot check crds/: {error:#}")),
        }
    }

    let guard = pass.guard(&pass.snapshot.history);
    let all_crds = crds.iter().chain(&earlier.applied).collect::<Vec<_>>();
    let DryRun { rendered, answers, .. } = unserved::dry_run(pass, prepared, &guard, &all_crds, &mut warnings).await;
    warnings.extend(guard.finish().1.into_iter().map(|notice| notice.message));
    let conflict = match &rendered {
        Ok(objects) if !prepared.deploy.extra.take_ownership => {
            let mut objects = objects.clone();
            objects.retain(|object| !earlier.removes_object(object, &pass.snapshot.release.namespace));
            adoption::survey(pass, prepared, &objects).await.err()
        }
        _ => None,
    };
    Ok(Preview { rendered, conflict, crds, due_crds, answers, warnings })
}
