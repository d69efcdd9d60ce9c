//! The words that a release has from its chart and its values. Helm does not tell what `lookup` has found, and a
//! template can disguise any secret. So if a chart is given secrets, every other word of its objects is taken for one.

use serde_json::Value;
use shturval_artifacts::{Archive, ChartFile};
use shturval_cluster::Cluster;
use shturval_helm::StoredRevision;
use shturval_policy::release::ReleaseName;
use shturval_util::json::{self, Values, text};
use shturval_util::secrets::{Secrets, Words};
use shturval_util::text::whole_words;

/// What some objects have been rendered from.
#[derive(Default)]
pub(crate) struct Inputs {
    files: Vec<ChartFile>,
    values: Vec<Value>,
    /// Whether a chart or a subchart is not at hand.
    has_gaps: bool,
}

impl Inputs {
    /// For a revision that is rendered from this chart.
    pub async fn of(archive: &Archive) -> Self {
        let files = archive.files().await;
        Self { has_gaps: files.is_err(), files: files.unwrap_or_default(), values: Vec::new() }
    }

    /// For the stored revisions with these numbers.
    pub async fn stored(cluster: &Cluster, release: &ReleaseName, revisions: &[u32]) -> Self {
        let mut inputs = Self::default();
        for revision in revisions {
            let stored = StoredRevision::fetch(cluster, &release.secret(*revision)).await.ok();
            let files = stored.as_ref().and_then(|stored| stored.payload.chart_files().ok());
            // Helm stores no subcharts.
            inputs.has_gaps |= files.is_none() || stored.is_some_and(|it| it.payload.manifest.contains("/charts/"));
            inputs.files.extend(files.unwrap_or_default());
        }
        inputs
    }

    pub fn with_values<'a>(mut self, values: impl IntoIterator<Item = &'a Values>) -> Self {
        self.values.extend(values.into_iter().map(|values| values.clone().into()));
        self
    }

    /// Whether the chart or its values may read the cluster.
    pub fn may_look_up(&self) -> bool {
        let calls_lookup = |text: &str| whole_words(text, "lookup").next().is_some();
        // A value in `values.yaml` or another file may be run as a template, but no CRD's description is.
        let mut code =
            self.files.iter().filter(|file| file.path.contains("templates/") || !file.path.contains("crds/"));
        let in_files = code.any(|file| calls_lookup(&String::from_utf8_lossy(&file.content)));
        self.has_gaps || in_files || self.values.iter().flat_map(json::scalars).any(|text| calls_lookup(&text))
    }

    /// Their words, but for the `known` secrets. None if nothing secret can have gone into the objects.
    pub fn public_words(mut self, release: &ReleaseName, known: &Secrets) -> Option<PublicWords> {
        if !self.may_look_up() && (known.is_empty() || self.files.is_empty()) {
            return None;
        }
        self.values.iter_mut().for_each(|values| known.mask_tree(values));
        let mut words = Words::of(&self.values);
        words.add([&release.namespace, &release.name]);
        for file in &self.files {
            words.add([&*file.path, &String::from_utf8_lossy(&file.content)]);
        }
        Some(PublicWords(words))
    }
}

/// The words that a message about a release may have.
pub(crate) struct PublicWords(pub Words);

impl PublicWords {
    /// Adds what anybody sees who lists these objects.
    pub fn add_names<'a>(&mut self, objects: impl Iterator<Item = &'a Value>) {
        for object in objects {
            let name = Some(text(&object["metadata"]["name"])).filter(|name| may_exist(name));
            self.0.add([text(&object["apiVersion"]), text(&object["kind"])].into_iter().chain(name));
        }
    }

    /// The message without the other words that it quotes from these objects. The `known` secrets are left to their own
    /// mask, since a file among them has many ordinary words.
    pub fn mask<'a>(&self, message: &str, objects: impl Iterator<Item = &'a Value>, known: &Secrets) -> String {
        let is_field = |key: &String| key.chars().all(|it| it.is_ascii_alphabetic());
        let keys = |object| json::keys(object).into_iter().filter(|key| !is_field(key));
        let texts = objects.flat_map(|object| keys(object).chain(json::scalars(object)));
        let texts: Vec<_> = texts.filter(|text| self.0.lack(text)).map(|text| known.mask(&text)).collect();
        self.0.mask_quotes(message, texts.iter().map(String::as_str))
    }
}

/// Whether an object can have this name.
pub(crate) fn may_exist(name: &str) -> bool {
    name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.:".contains(it))
}
