//! Renders a chart before the CRDs that it needs exist. Helm's dry run applies none, and fails on their objects.

use anyhow::Result;
use futures::FutureExt;
use serde_json::Value;
use shturval_api::group_of;
use shturval_helm::{Capabilities, ErrorKind, Guard, is_hook};
use shturval_util::json::{self, items, text};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::prepare::{DryRun, PreparedDeploy};

/// What Helm puts on the objects that it hands a post-renderer, and takes off again.
const FILE_ANNOTATION: &str = "postrenderer.helm.sh/postrender-filename";

/// The API version and the kind of all that a CRD serves. Nothing for any other object.
pub fn kinds_defined_by(crd: &Value) -> Vec<(String, String)> {
    let versions = items(&crd["spec"]["versions"]).iter().filter(|_| crd["kind"] == "CustomResourceDefinition");
    let (group, kind) = (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
    versions
        .filter(|it| it["served"] != false)
        .map(|it| (format!("{group}/{}", text(&it["name"])), kind.into()))
        .collect()
}

/// The dry run of an install or upgrade, as it would go once these `crds` are applied.
pub(super) async fn dry_run(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    guard: &Guard<'_>,
    crds: &[&Value],
    warnings: &mut Vec<String>,
) -> DryRun {
    let mut pending = Vec::new();
    for (version, kind) in crds.iter().flat_map(|crd| kinds_defined_by(crd)) {
        let is_unserved = matches!(pass.engine.cluster.kind(&version, &kind).await, Ok(None));
        pending.extend(is_unserved.then_some((version, kind)));
    }
    let mut answers = prepared.answers.clone();
    let rendered = if let Some(group) = asked_about(prepared, &pending).await {
        warnings.push(format!(
            "the chart asks whether the cluster serves {group}, as it will by then; so it is rendered without the \
             cluster, and `lookup` finds nothing"
        ));
        without_cluster(pass, prepared, &pending, &mut answers).await
    } else {
        let plain = prepared.dry_run(pass, guard).await;
        if !plain.rendered.as_ref().is_err_and(|error| ErrorKind::of(error) == ErrorKind::UnknownKind) {
            return plain;
        }
        past_helm(pass, prepared, guard, &mut answers).await
    };
    DryRun { rendered, transformed: None, answers }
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
    let (cluster, interrupt) = (&pass.engine.cluster, CancellationToken::new());
    let served = cluster.all_kinds().await?.into_iter().map(|kind| (kind.api_version.clone(), kind.name.clone()));
    let kube_version = Some(cluster.client().apiserver_version().await?.git_version);
    let mut capabilities = Capabilities { kube_version, ..Default::default() };
    capabilities.add_kinds(served.chain(pending.iter().cloned()));
    let target = pass.target(&prepared.deploy.extra, &prepared.event.values, &interrupt);
    let objects = pass.engine.helm.template(target, prepared.deploy.verb(), prepared.chart.archive(), &capabilities);
    let hooks = pass.hooks(prepared.chart.source());
    let objects = hooks.transform_objects(&prepared.transformers, objects.await?, answers).await?;
    Ok(objects.into_iter().filter(|object| !is_hook(object)).collect())
}

/// A post-renderer keeps the objects of unserved kinds from Helm, and they are added to what it prints.
async fn past_helm(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    guard: &Guard<'_>,
    answers: &mut HookAnswers,
) -> Result<Vec<Value>> {
    let (hooks, seen) = (&pass.hooks(prepared.chart.source()), &Mutex::new((answers, Vec::new())));
    let transform = move |objects| {
        async move {
            let ((answers, withheld), mut served) = (&mut *seen.lock().await, Vec::new());
            withheld.clear();
            for mut object in hooks.transform_objects(&prepared.transformers, objects, answers).await? {
                if pass.engine.cluster.locate(&object, "").await?.is_some() {
                    served.push(object);
                } else if !is_hook(&object) {
                    json::remove(&mut object, &json::child("/metadata/annotations", FILE_ANNOTATION));
                    json::map_at(&mut object, &["metadata"])
                        .retain(|_, it| it.as_object().is_none_or(|it| !it.is_empty()));
                    withheld.push(object);
                }
            }
            Ok(served)
        }
        .boxed()
    };
    let served = prepared.render(pass, guard, Some(&transform), &CancellationToken::new()).await?;
    let withheld = std::mem::take(&mut seen.lock().await.1);
    Ok([served, withheld].concat())
}
