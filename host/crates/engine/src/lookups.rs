//! Finds what a chart's `lookup` has put into its objects. Helm does not tell, and the Secret may have changed since.
//! So the chart is rendered once more, with a `lookup` that finds stand-ins, and the two results are compared.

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
use shturval_util::secrets::{Secrets, Surplus, Words, runs, surplus};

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

    /// Tells it from every other.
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

    /// Fails if the chart refuses the stand-ins, or needs a Secret that is gone.
    pub async fn looked_up(&self, cluster: &Cluster, helm: &Helm, archive: &Archive) -> Result<LookedUp> {
        let (values, revision) = match &self.origin {
            Origin::Stored(stored) => (&stored.values, stored.revision),
            Origin::New { values, revision, .. } => (values, *revision),
        };
        let (extra, secrets) = (&mut ExtraArgs::default(), &Secrets::default());
        extra.skip_schema_validation = true;
        let request = Request { release: &self.release, verb: self.verb, archive, values, extra, secrets };
        let render = |request| helm.render_with_stand_ins(request, revision.saturating_sub(1), cluster);
        let mut rendering = render(request).await;
        // Many a chart refuses an upgrade whose password `lookup` does not find.
        if rendering.is_err() && self.verb == Verb::Upgrade {
            rendering = render(Request { verb: Verb::Install, ..request }).await;
        }
        // Helm's error may quote the values.
        let rendering = rendering.map_err(|_| anyhow!("the chart cannot be rendered with stand-ins"))?;

        let objects = self.objects();
        let objects = || objects.iter().map(AsRef::as_ref);
        let mut found = surplus(objects(), &rendering.objects);
        // A chart may put its default in the place of a stand-in, and that may be the password.
        let words = Words::of(objects());
        let in_use = rendering.passwords.into_iter().filter(|password| !words.lack(password));
        found.extend(in_use.map(|text| Surplus { key: "password".into(), text }));
        Ok(found)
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

/// What `lookup` may have put into some `objects`, for as long as there is no telling: every word that is not in the
/// same place of an object that is `cleared` otherwise.
pub(crate) fn suspects(objects: &[Arc<Value>], cleared: &[Arc<Value>]) -> LookedUp {
    let whole = surplus(objects.iter().map(AsRef::as_ref), cleared);
    let parts = whole.iter().flat_map(|it| runs(&it.text).map(|run| Surplus { key: it.key.clone(), text: run.into() }));
    parts.chain(whole.iter().cloned()).collect()
}
