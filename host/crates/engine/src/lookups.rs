//! Finds what a chart's `lookup` has put into its objects. Helm does not tell, so the chart is rendered again, twice.
//!
//! Without the cluster, it lacks whatever `lookup` has found, unless that equals the chart's default. With the cluster,
//! it lacks a password that has been changed since, and a proxy sees those that have not.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use shturval_api::ExtraArgs;
use shturval_artifacts::Archive;
use shturval_cluster::Cluster;
use shturval_helm::{Helm, Request};
use shturval_policy::release::{Release, ReleaseName, Verb};
use shturval_util::digest;
use shturval_util::json::Values;
use shturval_util::secrets::{Secrets, Surplus, surplus, with_runs};

use crate::capabilities::capabilities;
use crate::found_secrets::FoundSecrets;

/// The texts that some objects owe to `lookup`, or to chance.
pub(crate) type LookedUp = BTreeSet<Surplus>;

/// A revision's objects and hooks, with what they have been rendered from.
pub(crate) struct Rendition {
    pub origin: Origin,
    pub hooks: Vec<Arc<Value>>,
    release: ReleaseName,
    verb: Verb,
    /// Made on first use, since every deployment has a rendition and few have a message to mask.
    key: OnceLock<String>,
}

/// The chart, the values and the objects of a [`Rendition`].
pub(crate) enum Origin {
    Stored(Arc<Release>),
    New { archive: Arc<Archive>, values: Values, objects: Vec<Arc<Value>>, revision: u32 },
}

impl Rendition {
    pub fn new(release: &ReleaseName, verb: Verb, origin: Origin, hooks: Vec<Value>) -> Self {
        let hooks = hooks.into_iter().map(Arc::new).collect();
        Self { origin, hooks, release: release.clone(), verb, key: OnceLock::new() }
    }

    /// A revision that Helm has stored, with its `hooks`.
    pub fn stored(release: &ReleaseName, revision: &Arc<Release>, hooks: Vec<Value>) -> Self {
        let verb = if revision.is_upgrade { Verb::Upgrade } else { Verb::Install };
        Self::new(release, verb, Origin::Stored(revision.clone()), hooks)
    }

    /// A text that no other rendition has, under which its results are kept.
    pub fn key(&self) -> &str {
        self.key.get_or_init(|| {
            let which = match &self.origin {
                Origin::Stored(revision) => format!("{} of {}", revision.revision, revision.created),
                Origin::New { archive, values, objects, .. } => {
                    digest::fingerprint(&json!([archive.path, values, objects, self.hooks]))
                }
            };
            format!("render {}/{} {which}", self.release.namespace, self.release.name)
        })
    }

    /// Runs Helm. Fails if the chart cannot do without the cluster.
    pub async fn find_looked_up(&self, cluster: &Cluster, helm: &Helm, archive: &Archive) -> Result<LookedUp> {
        let (values, revision) = match &self.origin {
            Origin::Stored(stored) => (&stored.values, stored.revision),
            Origin::New { values, revision, .. } => (values, *revision),
        };
        let (extra, secrets) = (&mut ExtraArgs::default(), &Secrets::default());
        extra.skip_schema_validation = true;
        let request = Request { release: &self.release, verb: self.verb, archive, values, extra, secrets };
        let objects = self.objects();
        let objects = || objects.iter().map(AsRef::as_ref);

        let found = FoundSecrets::for_objects(objects())?;
        let render = |request| helm.render_observed(request, revision.saturating_sub(1), cluster, found.observer());
        let mut looked_up = surplus(objects(), &or_as_install(request, render).await?);
        // If `lookup` has found nothing, the other rendering would be the same.
        if let Some(shared) = found.shared_texts() {
            let capabilities = &capabilities(cluster).await?;
            let without_cluster = or_as_install(request, |request| helm.template(request, capabilities)).await?;
            looked_up.extend(surplus(objects(), &without_cluster).into_iter().chain(shared));
        }
        Ok(looked_up)
    }

    /// With the hooks.
    pub fn objects(&self) -> Vec<Arc<Value>> {
        let mut objects: Vec<_> = match &self.origin {
            Origin::Stored(revision) => revision.parsed_objects().map(Arc::new).collect(),
            Origin::New { objects, .. } => objects.clone(),
        };
        objects.extend(self.hooks.iter().cloned());
        objects
    }
}

/// Renders as asked, or else as for an install: many a chart refuses an upgrade whose password `lookup` does not find.
async fn or_as_install<'a, Rendering>(
    request: Request<'a>,
    render: impl Fn(Request<'a>) -> Rendering,
) -> Result<Vec<Value>>
where
    Rendering: Future<Output = Result<Vec<Value>>>,
{
    let mut objects = render(request).await;
    if objects.is_err() && request.verb == Verb::Upgrade {
        objects = render(Request { verb: Verb::Install, ..request }).await;
    }
    // Helm's error may quote the values.
    objects.map_err(|_| anyhow!("the chart cannot be rendered again"))
}

/// What `lookup` may have put into some `objects`, until a rendering tells more: every word that is not in the
/// same place of an object that is `cleared` otherwise.
pub(crate) fn suspects(objects: &[Arc<Value>], cleared: &[Arc<Value>]) -> LookedUp {
    with_runs(surplus(objects.iter().map(AsRef::as_ref), cleared))
}
