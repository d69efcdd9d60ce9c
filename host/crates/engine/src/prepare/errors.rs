//! Keeps secrets out of the errors of a rendering, by the rule of [`crate::public_words`].

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use anyhow::anyhow;
use regex_lite::Regex;
use serde_json::Value;
use shturval_helm::{Payload, Request, manifest};
use shturval_policy::release::{ReleaseName, Verb};
use shturval_util::json::{self, Values};
use shturval_util::secrets::{
    COMMON_PASSWORDS, MASK, Names, Overlap, PrivateWords, SHORTEST_SECRET, Surplus, WeakPasswords, Words, mask_words,
    runs, stand_ins,
};
use shturval_util::text::one_line;

use super::deploy::PreparedDeploy;
use crate::capabilities::capabilities;
use crate::deployed_charts::PATIENTLY;
use crate::found_secrets::FoundSecrets;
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
    failed end stream node content unexpected leading trailing UTF octet control characters \
    no associated with gotpl number args want function defined during tpl undefined variable missing bad unclosed \
    unterminated action operand command has field method argument arguments but non be nested reference name too many \
    semantic version improper constraint decode certificate private PEM as an a looking beginning after parsing \
    regexp closing time url port host server requested must implement convert element item length";
/// In bytes. A longer cause loses its middle before it is compared with what `lookup` finds.
const LONGEST_CAUSE: usize = 8 << 10;

/// Where an error names a template or a missing key.
static PLACE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let place = concat!(
        r#"[\w.-]*(?:/[\w.-]+)*/templates/[\w./-]+(?::\d+)*|executing "[^"]*" at <.*?>:|error calling \w+|"#,
        r#"\b(?:contain|find|missing|no)(?: the)? key ["']?[\w.-]+|\bkey ["']?[\w.-]+["']? not found in (?i:secret)"#,
    );
    Regex::new(place).ok()
});

/// Splits an error where it first names a template, or tells of a panic in one. Only what follows can quote its data.
fn after_template(message: &str) -> Option<(&str, &str)> {
    message.find("/templates/").or(message.find("template failed: ")).map(|start| message.split_at(start))
}

/// The `cause` with a `mask` on all but the places that it names, unless they have one of the `passwords`.
fn outside_of_places(cause: &str, passwords: &[String], mask: impl Fn(&str) -> String) -> String {
    // The code that `tpl` runs may come from a Secret.
    let places = PLACE.iter().flat_map(|pattern| pattern.find_iter(cause));
    let places = places.filter(|place| !place.as_str().starts_with(r#"executing "gotpl""#));
    let is_password = |word: &str| !word.is_empty() && passwords.iter().any(|password| password == word);
    let places = places.filter(|place| !place.as_str().split([' ', '"', '\'']).any(is_password));
    let (mut masked, mut end) = (String::new(), 0);
    for place in places {
        masked += &mask(&cause[end..place.start()]);
        masked += place.as_str();
        end = place.end();
    }
    masked + &mask(&cause[end..])
}

/// Whether a template spells each use of a `word` in the `cause`, together with the words on either side.
fn is_only_in_phrases(word: &str, cause: &str, templates: &[Cow<str>]) -> bool {
    let words: Vec<_> = [""].into_iter().chain(cause.split_whitespace()).chain([""]).collect();
    let is_spelt = |phrase: &[&str]| templates.iter().any(|code| code.contains(phrase.join(" ").trim()));
    !word.contains(char::is_whitespace) && words.windows(3).filter(|phrase| phrase[1].contains(word)).all(is_spelt)
}

/// Those of the release and its `deployed` objects, and of the Secrets that the `inputs` refer to.
fn names(release: &ReleaseName, deployed: &[Value], inputs: &Inputs) -> Names {
    Names::of(deployed, inputs.secret_names().iter().chain([&release.namespace, &release.name]))
}

/// Whether two errors of templates differ at most in the order of their words. Go gives a map's keys in any order.
fn is_alike(error: &str, cause: &str) -> bool {
    let sorted = |text| {
        // A password may have only signs.
        let signs = str::matches(text, |it: char| !it.is_alphanumeric() && !it.is_whitespace());
        let mut pieces: Vec<_> = runs(text).chain(signs).collect();
        pieces.sort_unstable();
        pieces
    };
    after_template(error).is_some_and(|(_, own)| sorted(own) == sorted(cause))
}

impl PreparedDeploy<'_> {
    /// Why Helm cannot render the chart, as it may be shown.
    pub(super) async fn mask_render_error(&self, pass: &Pass<'_>, error: anyhow::Error) -> anyhow::Error {
        let message = format!("{error:#}");
        let Some((head, cause)) = after_template(&message) else { return error };
        let inputs = self.inputs().await;
        let spelt = match inputs.may_look_up_passwords() {
            true => self.without_looked_up(pass, &inputs, &message).await.unwrap_or_else(|| MASK.into()),
            false => cause.into(),
        };
        let Some(public) = inputs.public_words(&pass.snapshot, &pass.secrets) else { return error };
        let masked = public.mask(&spelt, WORDING);
        if masked == cause || self.fails_without_secrets(pass, cause).await {
            return error;
        }
        anyhow!("{head}{masked}")
    }

    /// The cause in a template's error, with only what the templates and values spell and no looked-up Secret holds.
    /// The chart is rendered again, to see what `lookup` finds.
    async fn without_looked_up(&self, pass: &Pass<'_>, inputs: &Inputs, error: &str) -> Option<String> {
        let (head, cause) = after_template(error)?;
        let cause = &if cause.len() > LONGEST_CAUSE { one_line(cause, LONGEST_CAUSE) } else { cause.into() };
        let Pass { engine, snapshot, .. } = pass;
        let deployed: Vec<_> = snapshot.current().iter().flat_map(|revision| revision.known_objects()).collect();
        let names = names(&snapshot.release, &deployed, inputs);

        let found = FoundSecrets::for_error(cause, deployed.iter()).ok()?;
        let previous = snapshot.history.newest_number();
        let again = engine.helm.render_observed(self.request(pass), previous, &engine.cluster, found.observer()).await;
        // A Secret may have changed between the two renderings.
        let mut repeated = Words::default();
        repeated.add(again.err().map(|error| format!("{error:#}")));

        let (templates, mut spelt): (Vec<_>, _) = (inputs.templates().collect(), Words::default());
        spelt.add(&templates);
        spelt.add(names.all());
        if !pass.is_preview {
            spelt.add(json::scalars(&self.event.values.clone().into()));
        }
        // Helm puts this before the text of `fail` and `required`.
        spelt.add((!head.contains("execution error at (")).then_some(WORDING));

        // A long secret has many an ordinary word by chance.
        let is_quoted = |it: &Surplus| it.key == Overlap::WHOLE || !is_only_in_phrases(&it.text, cause, &templates);
        let passwords: Vec<_> =
            found.shared_texts().into_iter().flatten().filter(is_quoted).map(|it| it.text).collect();
        let mut private = PrivateWords::default();
        private.weak = WeakPasswords::beside(names);
        private.weak.add(passwords.iter().map(String::as_str).chain(COMMON_PASSWORDS));
        let is_short_password = |word: &str| word.len() < SHORTEST_SECRET && passwords.iter().any(|it| it == word);
        let is_private = |word: &str| spelt.lack(word) || repeated.lack(word) || is_short_password(word);
        Some(outside_of_places(cause, &passwords, |text| mask_words(&private.mask(text), is_private)))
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
