//! Finds what a chart's `lookup` has put into its objects. Helm does not tell, and the Secret may have changed since.
//! So the chart is rendered once more, with the same values and without the cluster, and the two results are compared.

use std::collections::BTreeSet;
use std::sync::Arc;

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

/// What has come of a chart once, and from what.
pub(crate) struct Rendition {
    /// Tells it from every other.
    pub key: String,
    pub origin: Origin,
    release: ReleaseName,
    verb: Verb,
    /// For a stored revision, only its hooks.
    objects: Vec<Arc<Value>>,
}

/// The chart and the values of a [`Rendition`].
pub(crate) enum Origin {
    Stored(Arc<Release>),
    New(Arc<Archive>, Values),
}

impl Rendition {
    /// A revision that Helm has stored, with its `hooks`.
    pub fn stored(release: &ReleaseName, revision: &Arc<Release>, hooks: Vec<Value>) -> Self {
        Self {
            key: format!("render {}/{} {} of {}", release.namespace, release.name, revision.revision, revision.created),
            origin: Origin::Stored(revision.clone()),
            release: release.clone(),
            verb: if revision.is_upgrade { Verb::Upgrade } else { Verb::Install },
            objects: hooks.into_iter().map(Arc::new).collect(),
        }
    }

    /// The `objects` and hooks that have just been rendered.
    pub fn new(
        release: &ReleaseName,
        verb: Verb,
        archive: &Arc<Archive>,
        values: &Values,
        objects: Vec<Arc<Value>>,
    ) -> Self {
        let inputs = digest::fingerprint(&json!([archive.path, values, objects]));
        Self {
            key: format!("render {}/{} from {inputs}", release.namespace, release.name),
            origin: Origin::New(archive.clone(), values.clone()),
            release: release.clone(),
            verb,
            objects,
        }
    }

    /// Fails if the chart cannot do without the cluster.
    pub async fn looked_up(&self, cluster: &Cluster, helm: &Helm, archive: &Archive) -> Result<LookedUp> {
        let values = match &self.origin {
            Origin::Stored(revision) => &revision.values,
            Origin::New(_, values) => values,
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

    /// Empty unless it is a stored revision.
    pub fn hooks(&self) -> &[Arc<Value>] {
        if matches!(self.origin, Origin::Stored(_)) { &self.objects } else { &[] }
    }

    /// With the hooks.
    pub fn objects(&self) -> Vec<Arc<Value>> {
        let stored = match &self.origin {
            Origin::Stored(revision) => revision.parsed_objects().map(Arc::new).collect(),
            Origin::New(..) => Vec::new(),
        };
        [stored, self.objects.clone()].concat()
    }
}

/// What `lookup` may have put into some `objects`, for as long as there is no telling: every word that is not in a line
/// of the `literals`, or in the same place of an object that is `cleared` otherwise.
pub(crate) fn suspects(objects: &[Arc<Value>], cleared: &[Arc<Value>], literals: &Literals) -> LookedUp {
    let whole = surplus(objects.iter().map(AsRef::as_ref), cleared, literals);
    let parts = whole.iter().flat_map(|it| runs(&it.text).map(|run| Surplus { key: it.key.clone(), text: run.into() }));
    parts.chain(whole.iter().cloned()).collect()
}
