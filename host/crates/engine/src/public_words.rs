//! The words that a release has from its chart and its values. Helm does not tell what `lookup` has found, and a
//! template can disguise any secret. So if a chart gets or makes secrets, every other word of its objects is taken for
//! one.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;
use shturval_artifacts::{Archive, ChartFile};
use shturval_cluster::Cluster;
use shturval_helm::redact::{sounds_secret, under_secret_keys};
use shturval_policy::passwords::may_make_up;
use shturval_policy::release::ReleaseName;
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{self, Values, text};
use shturval_util::secrets::{
    COMMON_PASSWORDS, PrivateWords, SHORTEST_SECRET, STATUS_WORDS, Secrets, Words, embedded, held_by, mask_words,
};

use crate::lookups::{Lookups, has_lookup, has_secret_lookup};

/// What Helm and the default hooks put into any chart's objects.
const ADDED: &str = "Helm true false ops.shturval.tech/shared";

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
        self.has_gaps || self.may_have_other_subcharts || self.code().any(|code| has_lookup(&code))
    }

    /// A value in `values.yaml` or another file may be run as a template, but no CRD's description is.
    fn code(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let files = self.texts_at(|path| path.contains("templates/") || !path.contains("crds/"));
        files.chain(self.values.iter().flat_map(json::scalars).map(Cow::from))
    }

    fn texts_at(&self, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = Cow<'_, str>> {
        self.files.iter().filter(move |file| is_wanted(&file.path)).map(|file| String::from_utf8_lossy(&file.content))
    }

    /// The passwords that `lookup` may have found. None if they cannot be read.
    async fn looked_up(&self, cluster: &Cluster, release: &ReleaseName) -> Option<Vec<String>> {
        let code: Vec<_> = self.code().filter(|code| has_secret_lookup(code)).collect();
        let defaults: Vec<_> = self.texts_at(|path| path.ends_with("values.yaml")).collect();
        let [code, defaults] = [&code, &defaults].map(|texts| texts.iter().map(AsRef::as_ref).collect());
        let values = &self.values.iter().flat_map(json::scalars).collect();
        Lookups { code, defaults, values }.passwords(cluster, release).await
    }

    /// Their words, but for the `known` secrets. None if nothing secret can have gone into the objects.
    pub async fn public_words(
        mut self,
        cluster: &Cluster,
        snapshot: &Snapshot,
        known: &Secrets,
    ) -> Option<PublicWords> {
        if known.is_empty() && !self.may_look_up() && !self.code().any(|code| may_make_up(&code)) {
            return None;
        }
        let looked_up = self.looked_up(cluster, &snapshot.release).await;
        let transformers = snapshot.plugins.iter().filter(|(_, changes_release)| *changes_release);
        self.values.extend(transformers.map(|(plugin, _)| Value::from(plugin.spec.settings.clone())));
        self.values.iter_mut().for_each(|values| known.mask_tree(values));
        let (ReleaseName { namespace, name }, lacks_secrets) = (&snapshot.release, looked_up.is_none());
        let mut words = Words::default();
        // Without the Secrets, any of the chart's words may be a password too.
        if !lacks_secrets {
            words = Words::of(&self.values);
            self.files.iter().for_each(|file| words.add([&*file.path, &String::from_utf8_lossy(&file.content)]));
        }
        words.add([ADDED, STATUS_WORDS, namespace, name]);
        let passwords = looked_up.into_iter().flatten().chain(COMMON_PASSWORDS.map(String::from));
        let weak_passwords = passwords.filter(|password| !words.lack(password)).collect();
        Some(PublicWords { words, weak_passwords, names: [namespace, name].map(String::clone).into(), lacks_secrets })
    }
}

/// The words that a message about a release may have.
pub(crate) struct PublicWords {
    words: Words,
    /// Those that `lookup` may have found and that are made of public words, such as `changeme`.
    weak_passwords: BTreeSet<String>,
    /// Those of the release, its namespace and its objects.
    names: BTreeSet<String>,
    /// Whether the Secrets that `lookup` may have found could not be read.
    pub lacks_secrets: bool,
}

impl PublicWords {
    /// Adds what anybody sees who lists these objects.
    pub fn add_names<'a>(&mut self, objects: impl Iterator<Item = &'a Value>) {
        for object in objects {
            let name = Some(text(&object["metadata"]["name"])).filter(|name| may_exist(name));
            self.words.add([text(&object["apiVersion"]), text(&object["kind"])].into_iter().chain(name));
            self.names.extend(name.map(String::from));
        }
    }

    /// The other words of these objects. The `known` secrets are left to their own mask, since a file among them has
    /// many ordinary words.
    pub fn private_in<'a>(&self, objects: impl Iterator<Item = &'a Value>, known: &Secrets) -> PrivateWords {
        let is_field = |key: &String| key.chars().all(|it| it.is_ascii_alphabetic());
        let keys = |object| json::keys(object).into_iter().filter(|key| !is_field(key));
        let objects: Vec<_> = objects.collect();
        let texts_of = |object| keys(object).chain(json::scalars(object)).chain(held_by(object));
        let texts: Vec<_> = objects.iter().copied().flat_map(texts_of).collect();
        let foreign: Vec<_> = texts.iter().filter(|text| self.words.lack(text)).map(|text| known.mask(text)).collect();
        let mut private = self.words.private_in(foreign.iter().map(String::as_str));
        // The Secret that such a password has come from may have changed since.
        let under_keys = objects.iter().flat_map(|object| under_secret_keys(object, ""));
        let evident = under_keys.chain(texts.iter().flat_map(|text| self.in_options_and_urls(text)));
        let is_weak = |it: &&str| it.len() >= SHORTEST_SECRET && !self.words.lack(it) && !is_in_name(it, &self.names);
        private.add_as_spelt_in(&texts.join("\n"), self.weak_passwords().chain(evident.filter(is_weak)));
        private
    }

    /// A message without any word that is neither among these, nor part of its sender's `wording`.
    pub fn mask(mut self, message: &str, wording: &str) -> String {
        self.words.add([wording]);
        let mut weak = PrivateWords::default();
        weak.add_as_spelt_in(message, self.weak_passwords());
        mask_words(&weak.mask(message), |word| self.words.lack(word))
    }

    /// The passwords in words such as `--password=…`. For one that is part of a name, it is the whole word.
    fn in_options_and_urls<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let may_have_one = |word: &&str| word.contains('@') || (word.contains('=') && sounds_secret(word));
        let words = text.split_whitespace().filter(may_have_one);
        let found = words.flat_map(|word| embedded(word).into_iter().map(move |password| (word, password)));
        found.map(|(word, password)| if is_in_name(password, &self.names) { word } else { password })
    }

    fn weak_passwords(&self) -> impl Iterator<Item = &str> {
        self.weak_passwords.iter().map(String::as_str).filter(|password| !is_in_name(password, &self.names))
    }
}

/// Whether a Secret's text is a part of one of these names. It is then left readable: a mask in a name that everybody
/// knows would tell the text.
pub(crate) fn is_in_name(text: &str, names: &BTreeSet<String>) -> bool {
    names.iter().any(|name| name.contains(text))
}

/// Whether an object can have this name.
pub(crate) fn may_exist(name: &str) -> bool {
    name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.:".contains(it))
}
