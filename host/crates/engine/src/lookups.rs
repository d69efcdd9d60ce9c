//! Finds what a chart's `lookup` has put into its objects. Helm does not tell, so the chart is rendered once more while
//! its lookups are observed. What the Secrets hold now is seen then. What they have held is missing from the result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use serde_json::{Value, json};
use shturval_api::ExtraArgs;
use shturval_artifacts::Archive;
use shturval_cluster::Cluster;
use shturval_helm::redact::{evident_passwords, is_setting, sounds_secret};
use shturval_helm::{Helm, Observer, Request};
use shturval_policy::release::{Release, ReleaseName, Verb};
use shturval_util::digest;
use shturval_util::json::Values;
use shturval_util::secrets::{Overlap, Secrets, Surplus, contents, surplus, with_runs};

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

    /// Runs Helm. Fails if the chart needs a Secret that is gone.
    pub async fn find_looked_up(&self, cluster: &Cluster, helm: &Helm, archive: &Archive) -> Result<LookedUp> {
        let objects = self.objects();
        let overlap = Overlap::of(objects.iter().map(AsRef::as_ref))?;
        let shared = Arc::new(Mutex::new(LookedUp::new()));
        let observer = {
            let shared = shared.clone();
            move |found: &Value| shared.lock().extend(secrets_in(found).iter().flat_map(|it| overlap.with(it)))
        };
        let again = self.render_again(cluster, helm, archive, Arc::new(observer)).await?;
        let mut looked_up = surplus(objects.iter().map(AsRef::as_ref), &again);
        looked_up.append(&mut shared.lock());
        Ok(looked_up)
    }

    async fn render_again(
        &self,
        cluster: &Cluster,
        helm: &Helm,
        archive: &Archive,
        observer: Observer,
    ) -> Result<Vec<Value>> {
        let (values, revision) = match &self.origin {
            Origin::Stored(stored) => (&stored.values, stored.revision),
            Origin::New { values, revision, .. } => (values, *revision),
        };
        let (extra, secrets) = (&mut ExtraArgs::default(), &Secrets::default());
        extra.skip_schema_validation = true;
        let request = Request { release: &self.release, verb: self.verb, archive, values, extra, secrets };
        let render = |request| helm.render_observed(request, revision.saturating_sub(1), cluster, observer.clone());
        let mut objects = render(request).await;
        // Many a chart refuses an upgrade whose password `lookup` does not find.
        if objects.is_err() && self.verb == Verb::Upgrade {
            objects = render(Request { verb: Verb::Install, ..request }).await;
        }
        // Helm's error may quote the values.
        objects.map_err(|_| anyhow!("the chart cannot be rendered again"))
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

/// The evident passwords of any object, and all that a Secret holds but for settings such as a user or a host.
fn secrets_in(object: &Value) -> Vec<String> {
    // Helm's records are large, and no template can unpack them.
    if object["type"] == "helm.sh/release.v1" {
        return Vec::new();
    }
    let data = if object["kind"] == "Secret" { contents(object) } else { BTreeMap::new() };
    let texts = data.iter().map(|(key, content)| (key, String::from_utf8_lossy(content).trim().to_owned()));
    let is_name = |text: &str| text.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
    let secret = texts.filter(|(key, text)| sounds_secret(key) || !is_setting(key) || !is_name(text));
    secret.map(|(_, text)| text).chain(evident_passwords(object)).collect()
}

/// What `lookup` may have put into some `objects`, until a rendering tells more: every word that is not in the
/// same place of an object that is `cleared` otherwise.
pub(crate) fn suspects(objects: &[Arc<Value>], cleared: &[Arc<Value>]) -> LookedUp {
    with_runs(surplus(objects.iter().map(AsRef::as_ref), cleared))
}
