//! A service's objects from files alone: the merge, `valuesFrom`, the chart and the transforms, with no cluster.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use shturval_api::{Blocker, Constraint, ExtraArgs, Interface, Mode, Patch, ReferentKind, Service};
use shturval_artifacts::{ChartCache, Repository};
use shturval_helm::{Capabilities, Helm, Request};
use shturval_policy::plan::{defined_kinds, is_hook};
use shturval_policy::release::{ReleaseName, Verb};
use shturval_policy::values_from::Layer;
use shturval_sandbox::{Selection, Subject};
use shturval_util::json;
use shturval_util::secrets::{self, MASK, Secrets};

use crate::hooks::{HookAnswers, Hooks};
use crate::outside::Canned;
use crate::{crds, merge_patches, values_from};

/// What stands in for the engine and the cluster.
pub struct Offline<'a> {
    /// The Helm binary.
    pub helm: &'a Helm,
    /// Where the chart is downloaded to.
    pub charts: &'a ChartCache,
    /// The objects that `valuesFrom` and the plugins may read.
    pub files: &'a [Value],
    /// What the chart is told about the cluster.
    pub capabilities: Capabilities,
}

/// What a first install would apply. What has come from a Secret is masked.
pub struct Rendering {
    /// After the patches. The objects are those of mode `auto`, whatever it is.
    pub mode: Mode,
    /// The objects of the chart's `crds/`.
    pub crds: Vec<Value>,
    /// The objects of the release.
    pub objects: Vec<Value>,
    /// The chart's hooks.
    pub hooks: Vec<Value>,
    /// The failures of plugins that may be skipped.
    pub skipped: Vec<String>,
}

impl Offline<'_> {
    /// Renders a service with its patches, which are in order.
    pub async fn render(
        mut self,
        service: &Service,
        patches: &[Arc<Patch>],
        selection: &Selection,
        repository: &Repository,
    ) -> Result<Rendering> {
        let failed = |blocker: Blocker| anyhow!(blocker.message);
        selection.require(Interface::Merge).and(selection.require(Interface::Hooks)).map_err(failed)?;
        let release =
            ReleaseName::new(&service.spec.namespace, service.wanted_release_name().map_err(|it| anyhow!(it))?);
        let extra = ExtraArgs::parse(&service.spec.extraargs)?;
        extra.bar_to_deploy().map_or(Ok(()), |bar| Err(anyhow!(bar)))?;
        let versions = Constraint::parse(&service.spec.version).context("spec.version")?;

        let (merged, skipped_merge) = merge_patches(service, patches, selection).await?;
        let layers = values_from::read(None, self.files, service, patches).await.applied(&merged.applied, None);
        if let Some(failure) = layers.failure() {
            return Err(anyhow!("{}; with no cluster, only the files are looked at", failure.message));
        }
        let secrets = Secrets::default();
        secrets.renew(
            layers.scalars(ReferentKind::Secret),
            Default::default(),
            json::scalars(&merged.values.clone().into()),
        );

        let archive = repository.fetch(self.charts, &service.spec.chart, &versions, extra.pass_credentials).await?;
        let mut outside = Canned::hiding(secrets.clone());
        outside.objects = self.files.into();
        let chart_files = archive.files().await?.into_iter();
        outside.chart = chart_files.map(|file| (file.path, String::from_utf8_lossy(&file.content).into())).collect();
        let hooks =
            Hooks { selection, subject: Subject { service, outside: Arc::new(outside) }, secrets: secrets.clone() };
        let mut answers = HookAnswers::default();
        let values = hooks.transform_values(layers.lay_around(&merged.values), &mut answers).await?;
        let transformers = hooks.transformers(&values, &mut answers).await?;

        let crds = if extra.skip_crds { Vec::new() } else { crds::chart::objects(&archive, &values).await? };
        // They are applied first.
        self.capabilities.add_kinds(crds.iter().flat_map(defined_kinds));
        let (release, archive, values, extra) = (&release, &archive, &values, &extra);
        let request = Request { release, verb: Verb::Install, archive, values, extra, secrets: &secrets };
        let objects = self.helm.template(request, &self.capabilities).await?;
        let mut objects = hooks.transform_objects(&transformers, objects, &mut answers).await?;
        for object in &mut objects {
            // A chart may have made anything of a value on its way into a Secret.
            if !Layer::all_of(service, patches).is_empty() {
                secrets::replace_data(object, MASK);
            }
            secrets.mask_tree(object);
        }

        let (hooks, objects) = objects.into_iter().partition(is_hook);
        let unloaded = [Interface::Merge, Interface::Hooks].into_iter().filter_map(|it| selection.skipped(it));
        let failures = skipped_merge.iter().chain(&answers.skipped).map(ToString::to_string);
        let skipped = unloaded.map(String::from).chain(failures).collect();
        Ok(Rendering { mode: merged.mode, crds, objects, hooks, skipped })
    }
}
