//! Renders a chart before the CRDs that it asks about exist.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use shturval_api::group_of;
use shturval_helm::Capabilities;
use shturval_policy::plan::{Hook, defined_kinds, is_hook};
use shturval_util::yaml;

use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::prepare::PreparedDeploy;

/// The objects and the hooks of an install or upgrade, as it would go once these `crds` are applied.
pub(super) async fn render(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    crds: &[&Value],
    answers: &mut HookAnswers,
    warnings: &mut Vec<String>,
) -> Result<(Vec<Arc<Value>>, Vec<Hook>)> {
    let mut pending = Vec::new();
    for (version, kind) in crds.iter().flat_map(|crd| defined_kinds(crd)) {
        let is_unserved = matches!(pass.engine.cluster.kind(&version, &kind).await, Ok(None));
        pending.extend(is_unserved.then_some((version, kind)));
    }
    let Some(group) = asked_about(prepared, &pending).await else {
        let rendered = prepared.dry_run(pass, answers).await?;
        warnings.extend(rendered.kept.warnings);
        return Ok((rendered.objects, rendered.payload.hooks));
    };
    warnings.push(format!(
        "the chart asks whether the cluster serves {group}, as it will by then; so it is rendered without the cluster, \
         and `lookup` finds nothing"
    ));
    let (hooks, objects): (Vec<_>, Vec<_>) =
        without_cluster(pass, prepared, &pending, answers).await?.into_iter().partition(is_hook);
    let hooks = hooks.iter().filter_map(|object| Hook::of(object, "a hook", yaml::as_json(object)));
    Ok((objects.into_iter().map(Arc::new).collect(), hooks.collect()))
}

/// The group of one of these kinds that a template looks for in `.Capabilities.APIVersions`.
async fn asked_about<'a>(prepared: &PreparedDeploy<'_>, pending: &'a [(String, String)]) -> Option<&'a str> {
    pending.first()?;
    let files = prepared.chart.archive().files().await.ok()?;
    files.iter().filter(|file| file.path.contains("templates/")).find_map(|file| {
        let template = String::from_utf8_lossy(&file.content).to_lowercase();
        let mut questions = template.lines().filter(|line| line.contains("apiversions"));
        questions.find_map(|line| pending.iter().map(|(version, _)| group_of(version)).find(|it| line.contains(it)))
    })
}

/// Only `helm template` can be told what a cluster serves.
async fn without_cluster(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    pending: &[(String, String)],
    answers: &mut HookAnswers,
) -> Result<Vec<Value>> {
    let cluster = &pass.engine.cluster;
    let served = cluster.discover().await?.kinds.into_iter().map(|kind| (kind.api_version.clone(), kind.name.clone()));
    let kube_version = Some(cluster.client().apiserver_version().await?.git_version);
    let mut capabilities = Capabilities { kube_version, ..Default::default() };
    capabilities.add_kinds(served.chain(pending.iter().cloned()));
    let objects = pass.engine.helm.template(prepared.request(pass), &capabilities).await?;
    Ok(pass.hooks(prepared.chart.source()).transform_objects(&prepared.transformers, objects, answers).await?)
}
