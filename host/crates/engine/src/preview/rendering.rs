//! Renders a chart for a preview: as the operator would, and once more without secrets, to tell what may be shown. A
//! chart that must not see a secret is rendered only in the second way.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde_json::Value;
use shturval_api::{ObjectRef, group_of};
use shturval_helm::{Capabilities, manifest};
use shturval_policy::plan::{Hook, Loss, defined_kinds, is_hook};
use shturval_policy::release::Verb;
use shturval_sandbox::TRUST_ADVICE;
use shturval_util::json::{self, Values};
use shturval_util::secrets::stand_ins;
use shturval_util::{text, yaml};

use super::public::PublicRevision;
use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::prepare::{PreparedDeploy, Rendered};

/// How many objects a note names.
const MAX_NAMED: usize = 20;

/// The cause of a failed rendering that may only be due to the lack of secrets.
#[derive(Debug, thiserror::Error)]
#[error("there is no telling which objects would change, because the chart cannot be rendered without secrets")]
pub struct Inconclusive;

/// What a change is made from, without its secrets.
pub struct PublicInputs<'a> {
    /// The new values.
    pub values: &'a Values,
    /// The deployed revision. None if there is none, or its chart is not at hand.
    pub deployed: Option<PublicRevision<'a>>,
    /// What the cluster serves now.
    pub capabilities: &'a Capabilities,
    /// Why the chart must be given nothing else.
    pub distrust: Option<&'a str>,
}

/// The objects and hooks that have been rendered from the [`PublicInputs`].
pub struct PublicObjects {
    /// Those of the change, or why there are none.
    pub new: Result<Vec<Value>>,
    /// Those of the deployed revision.
    pub deployed: Option<Vec<Value>>,
}

/// What an install or upgrade is to make.
pub(super) struct Rendering {
    pub objects: Vec<Arc<Value>>,
    pub hooks: Vec<Hook>,
    /// What keeping a password puts at risk.
    pub loss: Option<Loss>,
    /// False if a secret has been withheld that may have made a difference.
    pub is_exact: bool,
    /// Whether the chart has been told that this is revision 1, and that every API version of Helm's is served.
    pub is_mocked: bool,
}

impl Rendering {
    fn of(all: Vec<Value>, is_exact: bool) -> Self {
        let (hooks, objects): (Vec<_>, Vec<_>) = all.into_iter().partition(is_hook);
        let hooks = hooks.iter().filter_map(|object| Hook::of(object, "a hook", yaml::as_json(object)));
        let objects = objects.into_iter().map(Arc::new).collect();
        Self { objects, hooks: hooks.collect(), loss: None, is_exact, is_mocked: true }
    }

    fn all_objects(&self) -> Vec<Value> {
        let hooks = self.hooks.iter().flat_map(|hook| manifest::readable_objects(&hook.manifest));
        self.objects.iter().map(|object| Value::clone(object)).chain(hooks).collect()
    }
}

/// Renders one change.
pub(super) struct Renderer<'a> {
    pub pass: &'a Pass<'a>,
    pub prepared: &'a PreparedDeploy<'a>,
    pub public: &'a PublicInputs<'a>,
    /// What the transforms answer is added to these.
    pub answers: &'a mut HookAnswers,
    pub warnings: &'a mut Vec<String>,
}

impl Renderer<'_> {
    /// As it would go once these `crds` are applied.
    pub async fn render(mut self, crds: &[&Value]) -> (Result<Rendering>, PublicObjects) {
        let Self { pass, prepared, public, .. } = self;
        let mut pending = Vec::new();
        for (version, kind) in crds.iter().flat_map(|crd| defined_kinds(crd)) {
            let is_unserved = matches!(pass.engine.cluster.kind(&version, &kind).await, Ok(None));
            pending.extend(is_unserved.then_some((version, kind)));
        }
        let mut capabilities = public.capabilities.clone();
        capabilities.add_kinds(pending.iter().cloned());
        let (archive, verb) = (prepared.chart.archive(), prepared.deploy.verb());
        let new = PublicRevision { archive, values: public.values, verb, selection: &pass.selection, previous: None };
        let deployed = async |previous| {
            PublicRevision { previous, ..public.deployed? }.objects(pass, public.capabilities).await.ok()
        };

        if let Some(why) = public.distrust {
            let (history, is_served) = (&pass.snapshot.history, asked_about(prepared, &pending).await.is_none());
            let new = PublicRevision { previous: is_served.then(|| history.newest_number()), ..new };
            let previous = new.previous.and(history.current()).map(|current| current.revision.saturating_sub(1));
            let rendered = new.render(pass, &capabilities, prepared.may_look_up().await, self.answers);
            let (rendered, deployed) = tokio::join!(rendered, deployed(previous));
            let (lacks_transforms, is_mocked) =
                rendered.as_ref().map_or((false, false), |it| (it.lacks_transforms, it.is_mocked));
            let public = PublicObjects { new: rendered.map(|rendered| rendered.objects), deployed };
            let rendering = self.without_secrets(why, &public, lacks_transforms, is_mocked).await;
            return (rendering, public);
        }
        let (rendering, deployed) = tokio::join!(self.with_secrets(&pending, &capabilities), deployed(None));
        let new = match &rendering {
            Ok(rendering) if !self.has_secret_inputs().await => Ok(rendering.all_objects()),
            _ => new.objects(pass, &capabilities).await,
        };
        (rendering, PublicObjects { new, deployed })
    }

    async fn with_secrets(&mut self, pending: &[(String, String)], capabilities: &Capabilities) -> Result<Rendering> {
        let Self { pass, prepared, .. } = *self;
        let Some(group) = asked_about(prepared, pending).await else {
            let Rendered { payload, objects, kept } = prepared.dry_run(pass, self.answers).await?;
            self.warnings.extend(kept.warnings);
            return Ok(Rendering { objects, hooks: payload.hooks, loss: kept.loss, is_exact: true, is_mocked: false });
        };
        self.warnings.push(format!(
            "the chart asks whether the cluster serves {group}, as it will by then; so it is rendered without the \
             cluster, and `lookup` finds nothing"
        ));
        let objects = pass.engine.helm.template(prepared.request(pass), capabilities).await?;
        let hooks = pass.hooks(prepared.chart.source());
        let objects = hooks.transform_objects(&prepared.transformers, objects, self.answers).await?;
        Ok(Rendering::of(objects, true))
    }

    /// Whether the values, a transform, a kept password or `lookup` may have brought a secret into the objects.
    async fn has_secret_inputs(&self) -> bool {
        !self.pass.secrets.is_empty() || self.has_secret_values() || self.prepared.may_look_up().await
    }

    fn has_secret_values(&self) -> bool {
        *self.public.values != self.prepared.event.values
    }

    /// What is the same in both `public` renderings is taken from the deployed revision, so that the lack of secrets
    /// does not show as a change.
    async fn without_secrets(
        &mut self,
        why: &str,
        public: &PublicObjects,
        lacks_transforms: bool,
        is_mocked: bool,
    ) -> Result<Rendering> {
        let Self { pass, prepared, .. } = *self;
        let is_exact = !lacks_transforms && !self.has_secret_values() && !prepared.may_look_up().await;
        self.warnings.extend((!is_exact).then(|| {
            format!(
                "{why}, so the chart is rendered without secrets: `lookup` finds nothing, secret values are masked, \
                 and what depends on those may show as changed; {TRUST_ADVICE}"
            )
        }));
        let mut objects = match &public.new {
            Ok(objects) => objects.clone(),
            Err(error) if !is_exact && self.may_fail_for_secrets(public.deployed.is_some()) => {
                return Err(anyhow!("{error:#}").context(Inconclusive));
            }
            Err(error) => return Err(anyhow!("{error:#}")),
        };
        let baseline = public.deployed.as_ref().filter(|_| !is_exact || is_mocked);
        if let Some((deployed, baseline)) = pass.snapshot.current().zip(baseline) {
            let doubtful = restore(&mut objects, baseline, &pass.stored_objects(deployed).await?);
            self.warnings.extend((!doubtful.is_empty()).then(|| {
                let names = text::listed(doubtful, MAX_NAMED, ", ");
                format!(
                    "without secrets, there is no telling whether these would be added, changed or removed: {names}"
                )
            }));
        }
        Ok(Rendering { is_mocked, ..Rendering::of(objects, is_exact) })
    }

    /// It does not if the deployed revision can do without the same secrets.
    fn may_fail_for_secrets(&self, has_baseline: bool) -> bool {
        let deployed = self.public.deployed.filter(|_| has_baseline);
        let words_in = |values: &Values| values.values().flat_map(stand_ins::all_in).collect::<BTreeSet<_>>();
        let known = deployed.map(|deployed| words_in(deployed.values)).unwrap_or_default();
        let has_new_secret = !words_in(self.public.values).is_subset(&known);
        // An install expects `lookup` to find nothing.
        let is_upgrade = self.prepared.deploy.verb() == Verb::Upgrade;
        has_new_secret || (is_upgrade && !has_baseline)
    }
}

/// Gives the new `objects` what the `stored` revision has, wherever they agree with its public form, the `baseline`.
/// Returns those that count as unchanged for lack of evidence: only secrets may have made them, or only their lack.
fn restore(objects: &mut Vec<Value>, baseline: &[Value], stored: &[Value]) -> Vec<String> {
    let name = |object: &Value| ObjectRef::of(object).to_string();
    let by_name = |all: &'_ [Value]| -> HashMap<_, _> { all.iter().map(name).zip(0..).collect() };
    let [in_new, in_baseline, in_stored] = [objects, baseline, stored].map(by_name);
    let mut doubtful = Vec::new();
    objects.retain_mut(|object| {
        match (in_baseline.get(&name(object)), in_stored.get(&name(object))) {
            (Some(stand_in), Some(original)) => json::restore(object, &baseline[*stand_in], &stored[*original]),
            (Some(stand_in), None) if *object == baseline[*stand_in] => {
                doubtful.push(name(object));
                return false;
            }
            _ => {}
        }
        true
    });
    for object in stored.iter().filter(|it| !in_baseline.contains_key(&name(it)) && !in_new.contains_key(&name(it))) {
        doubtful.push(name(object));
        objects.push(object.clone());
    }
    doubtful
}

/// The group of one of these kinds that a template looks for in `.Capabilities.APIVersions`. Only `helm template`
/// can be told that the cluster will serve it.
async fn asked_about<'a>(prepared: &PreparedDeploy<'_>, pending: &'a [(String, String)]) -> Option<&'a str> {
    pending.first()?;
    let files = prepared.chart.archive().files().await.ok()?;
    files.iter().filter(|file| file.path.contains("templates/")).find_map(|file| {
        let template = String::from_utf8_lossy(&file.content).to_lowercase();
        let mut questions = template.lines().filter(|line| line.contains("apiversions"));
        questions.find_map(|line| pending.iter().map(|(version, _)| group_of(version)).find(|it| line.contains(it)))
    })
}
