//! Prepares an install or an upgrade: its chart, its final values, and the labels of its revision.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use shturval_api::{Blocker, HookEvent, Operation, Reason, names};
use shturval_artifacts::Repository;
use shturval_helm::{Documents, Payload, Request, manifest};
use shturval_metrics::METRICS;
use shturval_policy::action::Deploy;
use shturval_policy::provenance;
use shturval_policy::release::{Labels, Verb};
use shturval_policy::values_from::{record, secrecy};
use shturval_sandbox::Plugin;
use shturval_util::digest;

use super::chart::{Chart, ChartSupply, fetch};
use super::passwords::{self, Kept};
use crate::crds::ChartCrds;
use crate::hooks::{HookAnswers, after_hooks_label};
use crate::lookups::{Origin, Rendition};
use crate::pass::Pass;
use crate::public_words::Inputs;
use crate::resolve::{Resolved, merge_patches};
use crate::shared::Sharing;

/// An install or upgrade with its chart.
pub struct PreparedDeploy<'a> {
    /// What was decided.
    pub deploy: &'a Deploy,
    /// The chart to deploy.
    pub chart: Chart,
    /// What the hooks were told, which includes the final version and values.
    pub event: HookEvent,
    /// What they have answered.
    pub answers: HookAnswers,
    /// Tells this change from every other, for an approval.
    pub(crate) change: Value,
    /// The plugins that want to see the rendered objects.
    pub(crate) transformers: Vec<Arc<Plugin>>,
    repository: Arc<Repository>,
    labels: Labels,
}

/// A new revision, as Helm and the transforms have made it.
pub(crate) struct Rendered {
    pub payload: Payload,
    /// The objects of its manifest.
    pub objects: Vec<Arc<Value>>,
    pub kept: Kept,
}

/// Its `before` hooks have yet to be asked.
pub(super) async fn prepare<'a>(
    pass: &Pass<'_>,
    resolved: &Resolved,
    deploy: &'a Deploy,
    supply: ChartSupply,
) -> Result<PreparedDeploy<'a>, Blocker> {
    let Pass { snapshot, selection, .. } = pass;
    let repository = supply.repository.ok_or_else(|| {
        let message = format!("there is no ShturvalRepoConfig {}", snapshot.service.spec.reponame);
        Blocker::new(Reason::RuntimeRepositoryNotReady, message)
    })?;
    let chart = match supply.fetched {
        Some(chart) => chart,
        None => fetch(pass, deploy, &repository).await?,
    };
    let hooks = pass.hooks(chart.source());
    let (mut values, mut answers) = (resolved.desired.values.clone()?, resolved.answers.clone());
    if let Some(restored) = snapshot.with_lost_nulls().filter(|_| !snapshot.counts_lost_nulls()) {
        let merged = merge_patches(&restored.service, &restored.patches, selection).await;
        let (merged, _) = merged.map_err(Reason::PatchFailed.because())?;
        (values, answers) = (resolved.desired.merge.layers.lay_around(&merged.values), None);
    }
    if answers.is_none() {
        values = hooks.transform_values(values, answers.insert(HookAnswers::default())).await?;
    }
    let mut answers = answers.unwrap_or_default();

    let (operation, base) = match deploy.verb() {
        Verb::Install => (Operation::Install, None),
        Verb::Upgrade => (Operation::Upgrade, snapshot.history.deployed.as_ref()),
    };
    let origin = base.map(|base| match deploy.extra.rollback_on_failure {
        // `atomic` makes a new revision each time that it undoes an attempt.
        true => json!([base.version, base.values, resolved.desired.force]),
        false => json!([base.revision, base.since]),
    });
    let (version, transforms) = (chart.archive.version.clone(), resolved.desired.transforms.clone());
    let key = digest::fingerprint(&json!([snapshot.sources(), operation, origin, version, values, transforms]));
    let (key, replaced) = (resolved.desired.merge.layers.salted(key), base.map(|base| base.installed()));
    let change = json!([resolved.desired.attempted_inputs(), version, base.map(|base| base.revision)]);
    let event = HookEvent { operation, key, version, values, replaced };
    let transformers = hooks.transformers(&event.values, &mut answers).await?;

    let mut labels = provenance::labels(snapshot);
    labels.extend(record::labels(snapshot));
    labels.extend([secrecy::label(&pass.secrets, &event.values)]);
    labels.insert(names::NULLS_LABEL.into(), Some("true".into()));
    labels.extend([after_hooks_label(selection, &event)]);
    Ok(PreparedDeploy { deploy, chart, event, answers, change, transformers, repository, labels })
}

impl PreparedDeploy<'_> {
    /// The labels that are known before it is rendered, for the revision with this number.
    pub(crate) fn labels_of(&self, revision: u32) -> Labels {
        self.labels.clone().into_iter().chain(self.deploy.stamp.labels(revision)).collect()
    }

    /// Whether a confined plugin wants to see the rendered objects.
    pub fn has_confined_transformer(&self) -> bool {
        self.transformers.iter().any(|plugin| plugin.is_confined())
    }

    /// Whether the chart or its values may read the cluster.
    pub async fn may_look_up(&self) -> bool {
        self.inputs().await.may_look_up()
    }

    pub(super) async fn inputs(&self) -> Inputs {
        let mut inputs = Inputs::default();
        inputs.add_archive(&self.chart.archive).await;
        inputs.add_values(&self.event.values);
        inputs
    }

    /// What has come of it: these `objects`, and the hooks of the `payload`.
    pub(crate) fn rendition(&self, pass: &Pass<'_>, objects: Vec<Arc<Value>>, payload: &Payload) -> Rendition {
        let (archive, values) = (self.chart.archive.clone(), self.event.values.clone());
        let origin = Origin::New { archive, values, objects, revision: payload.version };
        Rendition::new(&pass.snapshot.release, self.deploy.verb(), origin, payload.hook_objects())
    }

    /// What Helm is to render.
    pub(crate) fn request<'a>(&'a self, pass: &'a Pass) -> Request<'a> {
        Request {
            release: &pass.snapshot.release,
            verb: self.deploy.verb(),
            archive: &self.chart.archive,
            values: &self.event.values,
            extra: &self.deploy.extra,
            secrets: &pass.secrets,
        }
    }

    /// The revision after the one with the number `previous`. What the transforms want written is added to `answers`.
    pub(crate) async fn render(&self, pass: &Pass<'_>, previous: u32, answers: &mut HookAnswers) -> Result<Rendered> {
        let (mut payload, mut kept) = (self.transformed(pass, previous, answers).await?, Kept::default());
        if self.deploy.verb() == Verb::Install && pass.snapshot.service.spares_data() {
            let again = async { self.transformed(pass, previous, &mut HookAnswers::default()).await };
            kept = Box::pin(passwords::keep(pass, self.request(pass), &mut payload, again)).await?;
        }
        let parse = move || {
            let objects = manifest::rendered_objects(&payload.manifest)?.into_iter().map(Arc::new).collect();
            Ok(Rendered { payload, objects, kept })
        };
        tokio::task::spawn_blocking(parse).await?
    }

    async fn transformed(&self, pass: &Pass<'_>, previous: u32, answers: &mut HookAnswers) -> Result<Payload> {
        let mut payload = match pass.engine.helm.render(self.request(pass), previous).await {
            Ok(payload) => payload,
            Err(error) => return Err(Box::pin(self.mask_render_error(pass, error)).await),
        };
        match self.transform(pass, &mut payload, answers).await {
            Ok(()) => Ok(payload),
            Err(error) => Err(Box::pin(self.mask_object_error(pass, &payload, error)).await),
        }
    }

    async fn transform(&self, pass: &Pass<'_>, payload: &mut Payload, answers: &mut HookAnswers) -> Result<()> {
        if self.transformers.is_empty() {
            return Ok(());
        }
        let (documents, hooks) = (Documents::of(payload)?, pass.hooks(self.chart.source()));
        let objects = hooks.transform_objects(&self.transformers, documents.objects(), answers).await?;
        documents.replace(objects, payload)
    }

    /// [`Self::render`] for a revision that will not be made.
    pub(crate) async fn dry_run(&self, pass: &Pass<'_>, answers: &mut HookAnswers) -> Result<Rendered> {
        let (previous, started) = (pass.snapshot.history.newest_number(), Instant::now());
        let rendered = self.render(pass, previous, answers).await;
        METRICS.helm_ran("dry-run", rendered.is_ok(), started.elapsed());
        rendered
    }

    /// The chart's `crds/`. None if the service skips them.
    pub(crate) fn crds<'a>(&'a self, pass: &'a Pass, sharing: Sharing<'a>) -> Option<ChartCrds<'a>> {
        let deployed = pass.snapshot.history.deployed.as_deref().filter(|_| self.deploy.verb() == Verb::Upgrade);
        (!self.deploy.extra.skip_crds).then(|| ChartCrds {
            sharing,
            archive: &self.chart.archive,
            values: &self.event.values,
            deployed,
            repository: &self.repository,
            parsed: Default::default(),
        })
    }
}
