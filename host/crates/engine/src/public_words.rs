//! The words that a release has from its chart and its values. Helm does not tell what `lookup` has found, and a
//! template can disguise any secret. So if a chart gets or makes secrets, every other word of its objects is taken for
//! one.

use serde_json::Value;
use shturval_artifacts::{Archive, ChartFile};
use shturval_policy::passwords::may_make_up;
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{self, Values, text};
use shturval_util::secrets::{PrivateWords, STATUS_WORDS, Secrets, Words};
use shturval_util::text::whole_words;

/// What Helm and the default hooks put into any chart's objects.
const ADDED: &str = "Helm true false ops.shturval.tech/shared";

/// What some objects have been rendered from.
#[derive(Default)]
pub(crate) struct Inputs {
    files: Vec<ChartFile>,
    values: Vec<Value>,
    /// Whether a chart or a subchart may be missing.
    pub has_gaps: bool,
}

impl Inputs {
    pub async fn add_archive(&mut self, archive: &Archive) {
        let files = archive.files().await;
        self.has_gaps |= files.is_err();
        self.files.extend(files.unwrap_or_default());
    }

    pub fn add_files(&mut self, files: Vec<ChartFile>) {
        self.files.extend(files);
    }

    pub fn add_values(&mut self, values: &Values) {
        self.values.push(values.clone().into());
    }

    /// Whether the chart or its values may read the cluster.
    pub fn may_look_up(&self) -> bool {
        self.may_run(|code| whole_words(code, "lookup").next().is_some())
    }

    fn may_run(&self, is_wanted: fn(&str) -> bool) -> bool {
        // A value in `values.yaml` or another file may be run as a template, but no CRD's description is.
        let mut code =
            self.files.iter().filter(|file| file.path.contains("templates/") || !file.path.contains("crds/"));
        self.has_gaps
            || code.any(|file| is_wanted(&String::from_utf8_lossy(&file.content)))
            || self.values.iter().flat_map(json::scalars).any(|text| is_wanted(&text))
    }

    /// Their words, but for the `known` secrets. None if nothing secret can have gone into the objects.
    pub fn public_words(mut self, snapshot: &Snapshot, known: &Secrets) -> Option<PublicWords> {
        if known.is_empty() && !self.may_look_up() && !self.may_run(may_make_up) {
            return None;
        }
        let transformers = snapshot.plugins.iter().filter(|(_, changes_release)| *changes_release);
        self.values.extend(transformers.map(|(plugin, _)| Value::from(plugin.spec.settings.clone())));
        self.values.iter_mut().for_each(|values| known.mask_tree(values));
        let mut words = Words::of(&self.values);
        words.add([ADDED, STATUS_WORDS, &snapshot.release.namespace, &snapshot.release.name]);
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

    /// The other words of these objects. The `known` secrets are left to their own mask, since a file among them has
    /// many ordinary words.
    pub fn private_in<'a>(&self, objects: impl Iterator<Item = &'a Value>, known: &Secrets) -> PrivateWords {
        let is_field = |key: &String| key.chars().all(|it| it.is_ascii_alphabetic());
        let keys = |object| json::keys(object).into_iter().filter(|key| !is_field(key));
        let texts = objects.flat_map(|object| keys(object).chain(json::scalars(object)));
        let texts: Vec<_> = texts.filter(|text| self.0.lack(text)).map(|text| known.mask(&text)).collect();
        self.0.private_in(texts.iter().map(String::as_str))
    }
}

/// Whether an object can have this name.
pub(crate) fn may_exist(name: &str) -> bool {
    name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.:".contains(it))
}
