//! Renders a chart for a preview. That does without the cluster if the chart asks about CRDs that do not exist yet, or
//! must not see a secret.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use shturval_api::{ObjectRef, group_of};
use shturval_helm::{Capabilities, Request};
use shturval_policy::plan::{Hook, Loss, defined_kinds, is_hook};
use shturval_policy::release::Verb;
use shturval_sandbox::TRUST_ADVICE;
use shturval_util::json::{self, Values};
use shturval_util::yaml;

use super::stand_ins::StandIns;
use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::prepare::{PreparedDeploy, Rendered};

/// The cause of a failed rendering that may only be due to the lack of secrets.
#[derive(Debug, thiserror::Error)]
#[error("there is no telling which objects would change, because the chart cannot be rendered without secrets")]
pub struct Inconclusive;

/// What an install or upgrade is to make.
pub(super) struct Rendering {
    pub objects: Vec<Arc<Value>>,
    pub hooks: Vec<Hook>,
    /// What keeping a password puts at risk.
    pub loss: Option<Loss>,
    /// False if a secret has been withheld that may have made a difference.
    pub is_exact: bool,
}

/// As it would go once these `crds` are applied. A `distrust` says why the chart must not see a secret.
pub(super) async fn render(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    crds: &[&Value],
    distrust: Option<&str>,
    answers: &mut HookAnswers,
    warnings: &mut Vec<String>,
) -> Result<Rendering> {
    let mut pending = Vec::new();
    for (version, kind) in crds.iter().flat_map(|crd| defined_kinds(crd)) {
        let is_unserved = matches!(pass.engine.cluster.kind(&version, &kind).await, Ok(None));
        pending.extend(is_unserved.then_some((version, kind)));
    }
    let mut is_exact = true;
    let all = if let Some(why) = distrust {
        let has_secrets = StandIns::new(&pass.secrets).replace(&prepared.event.values) != prepared.event.values;
        is_exact = !has_secrets && !prepared.may_look_up().await;
        warnings.extend((!is_exact).then(|| {
            format!(
                "{why}, so the chart is rendered without secrets: `lookup` finds nothing, secret values are masked, \
                 and what depends on those may show as changed; {TRUST_ADVICE}"
            )
        }));
        // An install expects `lookup` to find nothing.
        let may_need_secrets = has_secrets || (!is_exact && prepared.deploy.verb() == Verb::Upgrade);
        without_secrets(pass, prepared, &capabilities(pass, &pending).await?, may_need_secrets, answers).await?
    } else if let Some(group) = asked_about(prepared, &pending).await {
        warnings.push(format!(
            "the chart asks whether the cluster serves {group}, as it will by then; so it is rendered without the \
             cluster, and `lookup` finds nothing"
        ));
        without_cluster(pass, prepared, prepared.request(pass), &capabilities(pass, &pending).await?, answers).await?
    } else {
        let Rendered { payload, objects, kept } = prepared.dry_run(pass, answers).await?;
        warnings.extend(kept.warnings);
        return Ok(Rendering { objects, hooks: payload.hooks, loss: kept.loss, is_exact });
    };
    let (hooks, objects): (Vec<_>, Vec<_>) = all.into_iter().partition(is_hook);
    let hooks = hooks.iter().filter_map(|object| Hook::of(object, "a hook", yaml::as_json(object)));
    Ok(Rendering { objects: objects.into_iter().map(Arc::new).collect(), hooks: hooks.collect(), loss: None, is_exact })
}

/// If the chart stays the same, it is rendered just so from the deployed values too. What is the same in both
/// renderings is then taken from the deployed revision, so that the lack of secrets does not show as a change.
async fn without_secrets(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    capabilities: &Capabilities,
    may_need_secrets: bool,
    answers: &mut HookAnswers,
) -> Result<Vec<Value>> {
    let mut stand_ins = StandIns::new(&pass.secrets);
    let mut render = async |values: &Values, answers: &mut HookAnswers| {
        let (count, hidden, mut extra) = (stand_ins.count(), stand_ins.replace(values), prepared.deploy.extra.clone());
        extra.skip_schema_validation |= hidden != *values;
        // Its errors can quote no secret, and a mask in them would only confirm a guess.
        let request =
            Request { values: &hidden, extra: &extra, secrets: &Default::default(), ..prepared.request(pass) };
        (without_cluster(pass, prepared, request, capabilities, answers).await, stand_ins.count() > count)
    };
    let archive = prepared.chart.archive();
    let deployed = pass.snapshot.current().filter(|it| it.chart == archive.name && it.version == archive.version);
    let baseline = match deployed {
        Some(deployed) => render(&deployed.values, &mut HookAnswers::default()).await.0.ok(),
        None => None,
    };
    let mut objects = match render(&prepared.event.values, answers).await {
        (Err(error), has_new_secret) if may_need_secrets && (has_new_secret || baseline.is_none()) => {
            return Err(error.context(Inconclusive));
        }
        (rendered, _) => rendered?,
    };
    let Some((deployed, baseline)) = deployed.zip(baseline) else { return Ok(objects) };
    let stored = pass.stored_objects(deployed).await?;
    for object in &mut objects {
        let own = ObjectRef::of(object);
        let [stand_in, original] = [&baseline, &stored].map(|all| all.iter().find(|it| ObjectRef::of(it) == own));
        stand_in.zip(original).into_iter().for_each(|(stand_in, original)| json::restore(object, stand_in, original));
    }
    Ok(objects)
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

/// What the cluster will serve.
async fn capabilities(pass: &Pass<'_>, pending: &[(String, String)]) -> Result<Capabilities> {
    let cluster = &pass.engine.cluster;
    let served = cluster.discover().await?.kinds.into_iter().map(|kind| (kind.api_version.clone(), kind.name.clone()));
    let kube_version = Some(cluster.client().apiserver_version().await?.git_version);
    let mut capabilities = Capabilities { kube_version, ..Default::default() };
    capabilities.add_kinds(served.chain(pending.iter().cloned()));
    Ok(capabilities)
}

/// Only `helm template` can be told that.
async fn without_cluster(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    request: Request<'_>,
    capabilities: &Capabilities,
    answers: &mut HookAnswers,
) -> Result<Vec<Value>> {
    let objects = pass.engine.helm.template(request, capabilities).await?;
    Ok(pass.hooks(prepared.chart.source()).transform_objects(&prepared.transformers, objects, answers).await?)
}
