//! The same change once more, with no secret among its inputs. What comes of that may be shown to anybody, whatever a
//! chart or a plugin makes of its inputs.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use shturval_api::ExtraArgs;
use shturval_artifacts::Archive;
use shturval_helm::{Capabilities, Request};
use shturval_policy::release::Verb;
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::Selection;
use shturval_util::json::Values;
use shturval_util::secrets::{Secrets, stand_ins};

use crate::hooks::{HookAnswers, Hooks};
use crate::outside::ChartSource;
use crate::pass::Pass;
use crate::prepare::PreparedDeploy;
use crate::resolve::merge_patches;

/// A revision with a stand-in for each secret of its values.
#[derive(Clone, Copy)]
pub struct PublicRevision<'a> {
    /// Its chart.
    pub archive: &'a Arc<Archive>,
    /// Its final values.
    pub values: &'a Values,
    /// What `.Release` says is happening.
    pub verb: Verb,
    /// The plugins that make it.
    pub selection: &'a Selection,
    /// The number of the revision before it, if an upgrade has to be just as it would be for the cluster of today.
    pub previous: Option<u32>,
}

/// What a chart makes without secrets and without the cluster.
pub(super) struct PublicRendering {
    /// With the chart's hooks.
    pub objects: Vec<Value>,
    /// Whether the transforms are left out, because one has read a Secret.
    pub lacks_transforms: bool,
    /// Whether the chart has been told that this is revision 1, and that every API version of Helm's is served.
    pub is_mocked: bool,
}

/// The final values, had the service, its patches and their sources been those of the `public` snapshot. The transforms
/// are left out if one reads a Secret.
pub async fn public_values(pass: &Pass<'_>, prepared: &PreparedDeploy<'_>, public: &Snapshot) -> Result<Values> {
    let layered = layered_values(public, &pass.selection).await?;
    let read = Secrets::default();
    let hooks = pass.hooks_noting(prepared.chart.source(), read.clone());
    let transformed = hooks.transform_values(layered.clone(), &mut HookAnswers::default()).await?;
    Ok(if read.is_empty() { transformed } else { layered })
}

/// The values of a snapshot, before any transform.
pub async fn layered_values(snapshot: &Snapshot, selection: &Selection) -> Result<Values> {
    let (merged, _) = merge_patches(&snapshot.service, &snapshot.patches, selection).await?;
    Ok(snapshot.layers.applied(&merged.applied, None).lay_around(&merged.values))
}

impl PublicRevision<'_> {
    /// Its objects and hooks.
    pub async fn objects(self, pass: &Pass<'_>, capabilities: &Capabilities) -> Result<Vec<Value>> {
        Ok(self.render(pass, capabilities, true, &mut HookAnswers::default()).await?.objects)
    }

    /// Many a chart refuses an upgrade whose password `lookup` does not find. If it `may_look_up`, it is then rendered
    /// as for an install.
    pub(super) async fn render(
        self,
        pass: &Pass<'_>,
        capabilities: &Capabilities,
        may_look_up: bool,
        answers: &mut HookAnswers,
    ) -> Result<PublicRendering> {
        let Self { archive, values, verb, selection, previous } = self;
        let mut extra = ExtraArgs::parse(&pass.snapshot.service.spec.extraargs).unwrap_or_default();
        extra.skip_schema_validation |= values.values().any(stand_ins::are_in);
        // An error can quote no secret, and a mask in it would only confirm a guess.
        let read = Secrets::default();
        let request = Request { release: &pass.snapshot.release, verb, archive, values, extra: &extra, secrets: &read };
        let mut rendered = match previous.filter(|_| verb == Verb::Upgrade) {
            Some(previous) => pass.engine.helm.upgrade_without_lookup(request, previous).await,
            None => pass.engine.helm.template(request, capabilities).await,
        };
        let mut is_mocked = previous.is_none() || verb == Verb::Install;
        if rendered.is_err() && may_look_up && verb == Verb::Upgrade {
            let install = Request { verb: Verb::Install, ..request };
            rendered = pass.engine.helm.template(install, capabilities).await.or(rendered);
            is_mocked = true;
        }
        let rendered = rendered?;

        let hooks = pass.hooks_noting(ChartSource::Archive(archive.clone()), read.clone());
        let hooks = Hooks { selection, ..hooks };
        let plugins = hooks.transformers(values, &mut HookAnswers::default()).await?;
        let transformed = hooks.transform_objects(&plugins, rendered.clone(), answers).await?;
        let lacks_transforms = !read.is_empty();
        let objects = if lacks_transforms { rendered } else { transformed };
        Ok(PublicRendering { objects, lacks_transforms, is_mocked })
    }
}
