//! An install or an upgrade: the chart's `crds/`, the rendering, and the new revision.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use shturval_api::Reason;
use shturval_policy::action::Resume;
use shturval_policy::notices::Notice;
use shturval_policy::plan::{Progress, defined_kinds};
use shturval_policy::release::{Release, Verb};
use shturval_policy::transforms;
use shturval_util::json;

use super::Transaction;
use super::draft::Draft;
use super::revise::NewRevision;
use crate::crds::{Applied, ChartCrds, Stage};
use crate::hooks::{HookAnswers, writes};
use crate::prepare::{PreparedDeploy, Rendered};
use crate::repository;

impl<'a> Transaction<'a> {
    /// Installs or upgrades. An upgrade writes nothing, `crds/` included, until its objects have passed their dry runs.
    pub async fn deploy(&mut self, prepared: &PreparedDeploy<'_>) -> Result<()> {
        self.note_start(prepared.deploy.verb().into());
        self.redactor.note_values(&prepared.event.values);
        self.call_off_uninstall().await?;
        if let Some(reopened) = self.reopen_deployment(prepared).await? {
            return Box::pin(self.resume(&reopened)).await;
        }
        let (mandate, crds) = (self.mandate, prepared.crds(self.pass, self.sharing()));
        let crds = crds.as_ref();

        let (mut tried, mut has_crds_to_write) = (None, crds.is_some());
        if prepared.deploy.verb() == Verb::Upgrade {
            let trying = async {
                let Applied { due, has_work, .. } = self.apply_crds(crds, Stage::DryRun).await?;
                let due: Vec<_> = due.into_iter().map(|(crd, _)| crd).collect();
                has_crds_to_write = has_work;
                let adds_kinds = self.adds_kinds(&due).await?;
                let (mut new, answers) = match self.render(prepared, crds).await {
                    // The chart may insist on those kinds.
                    Err(_) if adds_kinds => return Ok(None),
                    rendered => rendered?,
                };
                let checked = self.check(&mut new, &due).await?;
                // A chart that looks at `.Capabilities` has to see what its own `crds/` add.
                anyhow::Ok((!adds_kinds).then_some((new, answers, checked)))
            };
            tried = mandate.bound(Box::pin(trying)).await?;
        }

        let applied = mandate.bound(self.apply_crds(crds.filter(|_| has_crds_to_write), Stage::Before)).await?;
        let (mut new, answers, checked) = match tried {
            Some((new, answers, checked)) => (new, answers, (!has_crds_to_write).then_some(checked)),
            None => {
                let (new, answers) = mandate.bound(Box::pin(self.render(prepared, crds))).await?;
                (new, answers, None)
            }
        };
        if let Some(earlier) = self.history.progress_with_running_hook() {
            if checked.is_none() {
                mandate.bound(self.check(&mut new, &[])).await?;
            }
            return Err(Box::pin(self.end_earlier_change(&earlier)).await?.into());
        }
        let transform_writes = answers.due_writes();
        let checked = checked.filter(|_| transform_writes.is_empty());
        writes::apply(self.pass, transform_writes).await.map_err(|failure| anyhow!(failure.message))?;
        answers.skipped.iter().for_each(|error| self.notify(Notice::warning(Reason::PluginSkipped, error)));
        new.progress.has_widened_crds = applied.is_partial;
        Box::pin(self.revise(new, checked)).await?;

        if let Err(error) = self.apply_crds(crds.filter(|_| applied.is_partial), Stage::AfterSuccess).await {
            self.notify(Notice::warning(Reason::CrdSkipped, error));
        }
        Ok(())
    }

    /// It leaves the values out, since anybody who can list Secrets' metadata could test guesses against its hash.
    fn goal_of(&self, prepared: &PreparedDeploy<'_>) -> Value {
        let chart = prepared.chart.archive();
        json!([chart.name, chart.version, self.pass.selection.transforms()])
    }

    async fn reopen_deployment(&mut self, prepared: &PreparedDeploy<'_>) -> Result<Option<Resume>> {
        let has_values = |newest: &&Arc<Release>| json::same_values(&newest.values, &prepared.event.values);
        let Some(newest) = self.history.newest.as_ref().filter(has_values) else { return Ok(None) };
        let labels = prepared.labels_of(newest.revision);
        self.reopen(&self.goal_of(prepared), None, &labels, &prepared.deploy.extra).await
    }

    /// The last stage of the `crds/` for a revision that another pass has begun, and whose chart is no longer at hand.
    pub(super) async fn narrow_crds(&self, revision: &Release, deployed: Option<&Release>) -> Result<()> {
        let sharing = self.sharing();
        let repository = &repository::of_service(sharing.cluster, sharing.service).await?;
        let archive = &repository::chart_of(repository, sharing.charts, sharing.service, revision).await?;
        let (values, parsed) = (&revision.values, Default::default());
        let crds = ChartCrds { sharing, archive, values, deployed, repository, parsed };
        self.apply_crds(Some(&crds), Stage::AfterSuccess).await.map(drop)
    }

    async fn apply_crds(&self, crds: Option<&ChartCrds<'_>>, stage: Stage) -> Result<Applied> {
        let Some(crds) = crds else { return Ok(Applied::default()) };
        let applied = crds.apply(stage).await?;
        applied.skipped.iter().for_each(|skipped| self.notify(Notice::warning(Reason::CrdSkipped, skipped)));
        applied.kept.iter().filter(|_| stage == Stage::AfterSuccess).for_each(|kept| self.notify(kept.clone()));
        Ok(applied)
    }

    async fn adds_kinds(&self, crds: &[Value]) -> Result<bool> {
        for (version, kind) in crds.iter().flat_map(defined_kinds) {
            if self.mandate.cluster.kind(&version, &kind).await?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The new revision, and what the transforms have answered.
    async fn render<'b>(
        &self,
        prepared: &PreparedDeploy<'_>,
        crds: Option<&'b ChartCrds<'b>>,
    ) -> Result<(NewRevision<'b>, HookAnswers)>
    where
        'a: 'b,
    {
        let (previous, deploy) = (self.history.newest_number(), prepared.deploy);
        let mut answers = HookAnswers::default();
        let Rendered { payload, objects, kept } = prepared.render(self.pass, previous, &mut answers).await?;
        self.redactor.note_rendition(prepared.rendition(self.pass, objects.clone(), &payload));
        let salt = Timestamp::now().to_string();
        let draft = Draft::new(self.sharing(), crds, deploy.verb().into(), &deploy.extra);
        let draft = draft.with_objects(objects, &prepared.event.values).with_salted_hooks(
            &payload.hooks,
            previous.saturating_add(1),
            &salt,
        )?;
        let mut draft = draft.after_history(&self.history, None).await?;
        kept.warnings.iter().for_each(|warning| self.notify(Notice::warning(Reason::ObjectKept, warning)));
        draft.target.kept_secrets.clone_from(&kept.secrets);
        draft.target.losses.extend(kept.loss);

        let mut labels = prepared.labels_of(previous.saturating_add(1));
        // Without this, the next change to the transform plugins may upgrade the release although it changes nothing.
        let effect = answers.effect().on_own_revision();
        labels.extend(transforms::labels(self.pass.selection.transforms().as_deref(), Some(&effect)));
        let inherited = self.history.newest.iter().filter(|_| deploy.verb() == Verb::Upgrade);
        let inherited = inherited.flat_map(|newest| newest.foreign_labels.clone());
        let labels = inherited.chain(labels.into_iter().filter_map(|(key, value)| Some((key, value?)))).collect();
        let progress = Progress { salt, kept_secrets: kept.secrets, ..self.fresh_progress(&self.goal_of(prepared)) };
        let change = prepared.change.clone();
        Ok((NewRevision { draft, payload, labels, rolls_back_to: None, progress, change }, answers))
    }
}
