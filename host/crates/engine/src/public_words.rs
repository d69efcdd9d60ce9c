//! The words that a release has from its chart and its values. Helm does not tell what `lookup` has found, and a
//! template can disguise any secret. So if a chart gets or makes secrets, every other word of its objects is taken for
//! one.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;
use shturval_artifacts::{Archive, ChartFile};
use shturval_helm::redact::{evident_passwords, names_a_secret};
use shturval_policy::passwords::may_make_up;
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{self, Values, text};
use shturval_util::secrets::{
    COMMON_PASSWORDS, Names, PrivateWords, STATUS_WORDS, Secrets, Surplus, Words, held_by, mask_words,
};
use shturval_util::yaml;

/// What Helm, Flux and the default hooks put into any chart's objects.
const ADDED: &str = "true false app.kubernetes.io/managed-by Helm helm.toolkit.fluxcd.io/name \
    meta.helm.sh/release-namespace ops.shturval.tech/shared";

/// The kinds of Kubernetes that charts look up for other things than passwords.
const HARMLESS_KINDS: &str = "Namespace Node Service ServiceAccount PersistentVolumeClaim PersistentVolume \
    StorageClass IngressClass CustomResourceDefinition APIService";

/// A call of `lookup`, unlike the word in a comment, with the kind if it is spelt and one of Kubernetes' own.
static LOOKUP: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"^lookup\s+(?:"(?:[\w.]+\.k8s\.io/)?v\w+"\s+"(\w+)"|["`$.(\\])"#).ok());

/// The kind that each `lookup` of a template reads. It is empty if it is computed, or a custom one.
fn looked_up_kinds(code: &str) -> impl Iterator<Item = &str> {
    let calls = code.match_indices("lookup").filter_map(|(start, _)| LOOKUP.as_ref()?.captures(&code[start..]));
    calls.map(|call| call.get(1).map_or("", |kind| kind.as_str()))
}

/// What some objects have been rendered from.
#[derive(Default)]
pub(crate) struct Inputs {
    files: Vec<ChartFile>,
    values: Vec<Value>,
    /// Whether a chart or a subchart may be missing.
    pub has_gaps: bool,
    /// Whether somebody else has rendered them, perhaps from edited subcharts. Helm stores none.
    pub may_have_other_subcharts: bool,
}

impl Inputs {
    pub async fn add_archive(&mut self, archive: &Archive) {
        let files = archive.files().await;
        self.has_gaps |= files.is_err();
        self.add_files(files.unwrap_or_default());
    }

    pub fn add_files(&mut self, files: Vec<ChartFile>) {
        // Revisions mostly have the same ones.
        let is_new = |file: &ChartFile| self.files.iter().all(|it| it.path != file.path || it.content != file.content);
        let new: Vec<_> = files.into_iter().filter(is_new).collect();
        self.files.extend(new);
    }

    pub fn add_values(&mut self, values: &Values) {
        self.values.push(values.clone().into());
    }

    /// Whether the chart or its values may read the cluster.
    pub fn may_look_up(&self) -> bool {
        let has_lookup = || self.code().any(|code| looked_up_kinds(&code).next().is_some());
        self.has_gaps || self.may_have_other_subcharts || has_lookup()
    }

    /// Whether the files and values that are at hand may read a password there.
    pub fn may_look_up_passwords(&self) -> bool {
        let is_harmless = |kind: &str| HARMLESS_KINDS.split(' ').any(|harmless| harmless == kind);
        self.code().any(|code| !looked_up_kinds(&code).all(is_harmless))
    }

    /// A value in `values.yaml` or another file may be run as a template, but no CRD's description is.
    fn code(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let files = self.texts_at(|path| path.contains("templates/") || !path.contains("crds/"));
        files.chain(self.values.iter().flat_map(json::scalars).map(Cow::from))
    }

    /// The names of the Secrets that the values, or the chart's defaults, refer to.
    pub fn secret_names(&self) -> Vec<String> {
        let defaults: Vec<_> =
            self.texts_at(|path| path.ends_with("values.yaml")).flat_map(|it| yaml::parse(&it)).collect();
        let leaves = self.values.iter().chain(&defaults).filter_map(Value::as_object).flat_map(json::leaves);
        let references = leaves.filter(|(path, _)| path.last().is_some_and(|key| names_a_secret(key)));
        references.map(|(_, name)| text(name).into()).collect()
    }

    /// The texts of the chart's templates.
    pub fn templates(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.texts_at(|path| path.contains("templates/"))
    }

    fn texts_at(&self, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = Cow<'_, str>> {
        self.files.iter().filter(move |file| is_wanted(&file.path)).map(|file| String::from_utf8_lossy(&file.content))
    }

    /// Their words, but for the `known` secrets. None if nothing secret can have gone into the objects.
    pub fn public_words(mut self, snapshot: &Snapshot, known: &Secrets) -> Option<PublicWords> {
        if known.is_empty() && !self.may_look_up() && !self.code().any(|code| may_make_up(&code)) {
            return None;
        }
        let transformers = snapshot.plugins.iter().filter(|(_, changes_release)| *changes_release);
        let mut settings = transformers.map(|(plugin, _)| Value::from(plugin.spec.settings.clone())).collect();
        self.values.iter_mut().chain([&mut settings]).for_each(|values| known.mask_tree(values));
        let (mut words, mut added) = (Words::of(self.values.iter().chain([&settings])), Words::of([&settings]));
        for words in [&mut words, &mut added] {
            words.add([ADDED, &snapshot.release.namespace, &snapshot.release.name]);
        }
        self.files.iter().for_each(|file| words.add([&*file.path, &String::from_utf8_lossy(&file.content)]));
        words.add([STATUS_WORDS]);
        Some(PublicWords { words, added })
    }
}

/// The words that a message about a release may have.
pub(crate) struct PublicWords {
    words: Words,
    /// Those that others put into the objects, once Helm has rendered them.
    added: Words,
}

impl PublicWords {
    /// Adds what anybody sees who lists these objects.
    pub fn add_names<'a>(&mut self, objects: impl Iterator<Item = &'a Value>) {
        for object in objects {
            let name = Some(text(&object["metadata"]["name"])).filter(|name| Names::may_exist(name));
            self.words.add([text(&object["apiVersion"]), text(&object["kind"])].into_iter().chain(name));
        }
    }

    /// The other words of these objects. The `known` secrets are left to their own mask, since a file among them has
    /// many ordinary words.
    pub fn private_in<'a>(&self, objects: impl Iterator<Item = &'a Value>, known: &Secrets) -> PrivateWords {
        let is_field = |key: &String| key.chars().all(|it| it.is_ascii_alphabetic());
        let keys = |object| json::keys(object).into_iter().filter(|key| !is_field(key));
        let texts = objects.flat_map(|object| keys(object).chain(json::scalars(object)).chain(held_by(object)));
        let foreign: Vec<_> = texts.filter(|text| self.words.lack(text)).map(|text| known.mask(&text)).collect();
        self.words.private_in(foreign.iter().map(String::as_str))
    }

    /// The common passwords and the [`evident_passwords`] of these objects, as far as they pass for public words. They
    /// may be the chart's defaults.
    pub fn evident_in<'a>(&self, objects: impl Iterator<Item = &'a Value>) -> Vec<String> {
        let passwords = objects.flat_map(evident_passwords).chain(COMMON_PASSWORDS.map(String::from));
        passwords.filter(|password| !self.words.lack(password)).collect()
    }

    /// The texts that `lookup` may have found and that pass for public words.
    pub fn weak_in<'a>(&self, surplus: impl IntoIterator<Item = &'a Surplus>) -> impl Iterator<Item = &'a String> {
        let is_added = |it: &Surplus| !self.added.lack(&it.key) && !self.added.lack(&it.text);
        surplus.into_iter().filter(move |it| !self.words.lack(&it.text) && !is_added(it)).map(|it| &it.text)
    }

    /// A message without any word that is neither among these, nor part of its sender's `wording`.
    pub fn mask(mut self, message: &str, wording: &str) -> String {
        self.words.add([wording]);
        mask_words(message, |word| self.words.lack(word))
    }
}
