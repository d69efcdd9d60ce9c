//! Finds what a chart's `lookup` has put into its objects. Helm does not tell, and the Secret may have changed since.
//! So the chart is rendered once more, with the same values and without the cluster, and the two results are compared.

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
use shturval_util::secrets::{Literals, Secrets, Surplus, runs, surplus};

use crate::capabilities::capabilities;
use crate::public_words::Inputs;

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
    New { archive: Arc<Archive>, values: Values, objects: Vec<Arc<Value>> },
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

    /// Tells it from every other.
    pub fn key(&self) -> &str {
        self.key.get_or_init(|| {
            let which = match &self.origin {
                Origin::Stored(revision) => format!("{} of {}", revision.revision, revision.created),
                Origin::New { archive, values, objects } => {
                    digest::fingerprint(&json!([archive.path, values, objects, self.hooks]))
                }
            };
            format!("render {}/{} {which}", self.release.namespace, self.release.name)
        })
    }

    /// Fails if the chart cannot do without the cluster.
    pub async fn looked_up(&self, cluster: &Cluster, helm: &Helm, archive: &Archive) -> Result<LookedUp> {
        let values = match &self.origin {
            Origin::Stored(revision) => &revision.values,
            Origin::New { values, .. } => values,
        };
        let (capabilities, secrets) = (capabilities(cluster).await?, &Secrets::default());
        let extra = &mut ExtraArgs::default();
        extra.skip_schema_validation = true;
        let request = Request { release: &self.release, verb: self.verb, archive, values, extra, secrets };
        let mut public = helm.template(request, &capabilities).await;
        // Many a chart refuses an upgrade whose password `lookup` does not find.
        if public.is_err() && self.verb == Verb::Upgrade {
            public = helm.template(Request { verb: Verb::Install, ..request }, &capabilities).await;
        }
        // Helm's error may quote the values.
        let public = public.map_err(|_| anyhow!("the chart cannot be rendered without the cluster"))?;
        let mut inputs = Inputs::default();
        inputs.add_archive(archive).await;
        Ok(surplus(self.objects().iter().map(AsRef::as_ref), &public, &inputs.literals()))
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

/// What `lookup` may have put into some `objects`, for as long as there is no telling: every word that is not in a line
/// of the `literals`, or in the same place of an object that is `cleared` otherwise.
pub(crate) fn suspects(objects: &[Arc<Value>], cleared: &[Arc<Value>], literals: &Literals) -> LookedUp {
    let whole = surplus(objects.iter().map(AsRef::as_ref), cleared, literals);
    let parts = whole.iter().flat_map(|it| runs(&it.text).map(|run| Surplus { key: it.key.clone(), text: run.into() }));
    parts.chain(whole.iter().cloned()).collect()
}
