//! Keeps secrets out of the errors of a rendering, by the rule of [`crate::public_words`].

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use anyhow::anyhow;
use regex_lite::Regex;
use serde_json::Value;
use shturval_helm::{Payload, Request, manifest};
use shturval_policy::release::Verb;
use shturval_util::json::Values;
use shturval_util::secrets::{COMMON_PASSWORDS, MASK, Names, Words, mask_words, mask_words_outside, runs, stand_ins};

use super::deploy::PreparedDeploy;
use crate::capabilities::capabilities;
use crate::deployed_charts::PATIENTLY;
use crate::pass::Pass;
use crate::public_words::Inputs;
use crate::word_search::WordSearch;

/// What Helm, Go's templates and the API server say when a template fails on the data that it has been given.
const WORDING: &str = "execution error at template executing calling nil pointer evaluating interface wrong type for \
    value expected got invalid string map int int64 float64 bool slice index out of range untyped can't cannot evaluate \
    field in over iterate incompatible types comparison illegal base64 data input byte YAML JSON yaml json parse on \
    converting to line did not find key found character that start any token mapping values are allowed this context \
    unknown anchor referenced escape could unmarshal unmarshaling while decoding into Go struct is forbidden User get \
    list resource API group the namespace cluster scope secrets configmaps unable apiresource from unstructured \
    failed end stream node content unexpected leading trailing UTF octet control characters";

/// A quoted text of a template; what ends a phrase in it; and where an error names a template or a missing key.
static PATTERNS: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
    let text = r#""(?:[^"\\\n]|\\.)*"|`[^`]*`"#;
    let place = concat!(
        r#"[\w.-]*(?:/[\w.-]+)*/templates/[\w./-]+(?::\d+)*|executing "[^"]*" at <.*?>:|error calling \w+|"#,
        r#"\b(?:contain|find|missing|no)(?: the)? key ["']?[\w.-]+|\bkey ["']?[\w.-]+["']? not found in (?i:secret)"#,
    );
    Some([Regex::new(text).ok()?, Regex::new(r#"["`]|\\.|%[\d.+#-]*[a-z]"#).ok()?, Regex::new(place).ok()?])
});

/// A call of `eq` whose first or last argument is a quoted word.
static COMPARISON: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\beq +(?:"([^\s"]{4,})"|[^}\n]*?"([^\s"]{4,})" *(?:\) *)*-?\}\})"#).ok());

/// Splits an error where it first names a template, or tells of a panic in one. Only what follows can quote its data.
fn after_template(message: &str) -> Option<(&str, &str)> {
    message.find("/templates/").or(message.find("template failed: ")).map(|start| message.split_at(start))
}

/// The cause of a failure with only what the templates spell. A word by itself may be a weak password that `lookup` has
/// found, although the chart has it too. So only the phrases of a template stay, the places in it, and the `names`.
fn with_only_phrases(cause: &str, inputs: &Inputs, names: &Names, is_from_helm: bool) -> String {
    let Some([texts, breaks, places]) = PATTERNS.as_ref() else { return MASK.into() };
    let templates: Vec<_> = inputs.templates().collect();
    let texts = templates.iter().flat_map(|code| texts.find_iter(code)).map(|text| text.as_str());
    let phrases = texts.flat_map(|text| breaks.split(text)).filter(|phrase| phrase.contains(' '));
    let quoted = phrases.flat_map(|phrase| cause.match_indices(phrase)).map(|(start, it)| start..start + it.len());
    let kept: Vec<_> =
        quoted.chain(places.find_iter(cause).map(|place| place.range())).chain(names.places(cause)).collect();
    let mut wording = Words::default();
    wording.add(is_from_helm.then_some(WORDING));
    let refused = compared_words(&templates);
    mask_words(&mask_words_outside(cause, &kept, |word| wording.lack(word)), |word| refused.contains(word))
}

/// The words that a template compares something with, and the common passwords. A phrase may name one to refuse it.
fn compared_words<'a>(templates: &'a [Cow<str>]) -> HashSet<&'a str> {
    let comparisons =
        templates.iter().flat_map(|code| COMPARISON.iter().flat_map(|pattern| pattern.captures_iter(code)));
    comparisons
        .filter_map(|found| found.get(1).or(found.get(2)))
        .map(|word| word.as_str())
        .chain(COMMON_PASSWORDS)
        .collect()
}

/// Those of the deployed objects, and of the Secrets that the `inputs` refer to.
fn names(Pass { snapshot, .. }: &Pass, inputs: &Inputs) -> Names {
    let objects: Vec<_> = snapshot.current().iter().flat_map(|revision| revision.known_objects()).collect();
    Names::of(&objects, inputs.secret_names().iter().chain([&snapshot.release.namespace, &snapshot.release.name]))
}

/// Whether two errors of templates differ at most in the order of their words. Go gives a map's keys in any order.
fn is_alike(error: &str, cause: &str) -> bool {
    let sorted = |text| {
        let mut words: Vec<_> = runs(text).collect();
        words.sort_unstable();
        words
    };
    after_template(error).is_some_and(|(_, own)| sorted(own) == sorted(cause))
}

impl PreparedDeploy<'_> {
    /// Why Helm cannot render the chart, as it may be shown.
    pub(super) async fn mask_render_error(&self, pass: &Pass<'_>, error: anyhow::Error) -> anyhow::Error {
        let message = format!("{error:#}");
        let Some((head, cause)) = after_template(&message) else { return error };
        let inputs = self.inputs().await;
        // Helm puts this before the text of `fail` and `required`.
        let is_from_helm = !head.contains("execution error at (");
        let phrases = if inputs.may_look_up_passwords() {
            with_only_phrases(cause, &inputs, &names(pass, &inputs), is_from_helm)
        } else {
            cause.into()
        };
        let Some(public) = inputs.public_words(&pass.snapshot, &pass.secrets) else { return error };
        let masked = public.mask(&phrases, WORDING);
        if masked == cause || self.fails_without_secrets(pass, cause).await {
            return error;
        }
        anyhow!("{head}{masked}")
    }

    /// An error about the `rendered` objects, as it may be shown.
    pub(super) async fn mask_object_error(
        &self,
        pass: &Pass<'_>,
        rendered: &Payload,
        error: anyhow::Error,
    ) -> anyhow::Error {
        let objects: Vec<_> = manifest::readable_objects(&rendered.manifest).into_iter().map(Arc::new).collect();
        let search = WordSearch {
            charts: &pass.engine.deployed_charts,
            snapshot: &pass.snapshot,
            revisions: &[],
            new: Some(&self.rendition(pass, objects.clone(), rendered).into()),
            known: &pass.secrets,
            passwords: &[],
            patience: PATIENTLY,
        };
        let message = format!("{error:#}");
        let masked = search.run(|| objects.clone(), &[&message], None).await.words.mask(&message);
        if masked == message { error } else { anyhow!(masked) }
    }

    /// Whether the chart fails in just these words if it has no secret, and its `lookup` finds nothing.
    async fn fails_without_secrets(&self, pass: &Pass<'_>, cause: &str) -> bool {
        let Ok(capabilities) = capabilities(&pass.engine.cluster).await else { return false };
        let values = &self.values_with_stand_ins(pass);
        let mut extra = self.deploy.extra.clone();
        extra.skip_schema_validation = true;
        let fails_alike = async |verb| {
            let request = Request { verb, values, extra: &extra, ..self.request(pass) };
            let rendered = pass.engine.helm.template(request, &capabilities).await;
            rendered.is_err_and(|error| is_alike(&format!("{error:#}"), cause))
        };
        // Many a chart refuses an upgrade whose password `lookup` does not find.
        fails_alike(Verb::Install).await || (self.deploy.verb() == Verb::Upgrade && fails_alike(Verb::Upgrade).await)
    }

    fn values_with_stand_ins(&self, pass: &Pass<'_>) -> Values {
        let mut values = Value::from(self.event.values.clone());
        pass.secrets.mask_tree(&mut values);
        // A chart may put a value into YAML as it is, where a mask would be an alias.
        serde_json::from_str(&values.to_string().replace(MASK, &stand_ins::word(0))).unwrap_or_default()
    }
}
