//! Which texts a plan must not show: it often ends up in a comment, or in the log of a CI job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;
use shturval_engine::{Pass, Write, secret_texts, secret_texts_nearby};
use shturval_helm::redact::{holds_secret, is_reference, key_of_item, sounds_secret};
use shturval_util::base64_runs;
use shturval_util::json::{self, Values, entries, text};
use shturval_util::secrets::{
    MASK, SHORTEST_SECRET, Secrets, embedded, held_by, is_switch, mask_embedded, passwords_in, random_words,
};

/// Everything under such a key is masked. `key` and `cert` would take all of keycloak and cert-manager.
const SECRET_SECTIONS: [&str; 4] = ["password", "secret", "token", "credential"];
/// Masking a shorter text that may be no secret wherever it occurs would garble the objects.
const SHORTEST_GUESS: usize = 6;
const UNREADABLE: &str = "(not shown, because the Secrets that it may have cannot be read)";

/// A digest, and what stands before it if it is that of an image, which an excerpt may have cut off.
static DIGEST: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"([@…]sha256:)?[0-9a-f]{32,}").ok());

/// What a mask is made from.
pub struct Sources<'a> {
    /// The release's objects as they were and as they are, besides those of the `writes`.
    pub existing: Vec<&'a Value>,
    /// The objects that the plan compares.
    pub writes: Vec<&'a Write>,
    /// The values, before and after.
    pub values: Vec<&'a Values>,
    /// Whether the chart may have read Secrets that are not the release's.
    pub may_look_up: bool,
    /// Without the rendered objects, there is no telling which text is bound for a Secret.
    pub hides_all_text: bool,
}

impl<'a> Sources<'a> {
    /// For the objects of a stored revision, whose chart is not at hand.
    pub fn of_stored(writes: &'a [Write], values: Vec<&'a Values>) -> Self {
        Self { existing: Vec::new(), writes: writes.iter().collect(), values, may_look_up: true, hides_all_text: false }
    }
}

pub struct Mask {
    /// What the release's Secrets hold or have held. None if they cannot be read, so that no diff can be shown.
    in_secrets: Option<BTreeSet<String>>,
    /// What they will hold.
    in_new_secrets: BTreeSet<String>,
    /// The texts of the deployed values.
    deployed: BTreeSet<String>,
    /// The texts that are masked wherever they stand.
    hidden: Secrets,
    /// What `valuesFrom` and the hooks have read from Secrets, and what only the cluster's values have.
    read: Secrets,
    /// The texts of the values. A digest among them is a commit or an image, and not what a chart has computed.
    given: BTreeSet<String>,
    hides_all_text: bool,
}

impl Mask {
    pub async fn new(
        pass: &Pass<'_>,
        Sources { mut existing, writes, values, may_look_up, hides_all_text }: Sources<'_>,
    ) -> Self {
        let (cluster, home) = (&pass.engine.cluster, &pass.snapshot.release.namespace);
        let nearby =
            if may_look_up { secret_texts_nearby(cluster, home, &values).await } else { Some(BTreeSet::new()) };
        existing.extend(writes.iter().flat_map(|write| &write.before));
        let in_secrets = secret_texts(cluster, &pass.snapshot, &existing).await.filter(|_| nearby.is_some());
        let texts_of = |values: &Values| values.values().flat_map(json::scalars).collect::<Vec<_>>();
        let mask = Self {
            in_secrets,
            in_new_secrets: writes.iter().flat_map(|write| held_by(&write.after)).collect(),
            deployed: pass.snapshot.history.live_revisions().iter().flat_map(|it| texts_of(&it.values)).collect(),
            hidden: Secrets::default(),
            read: pass.secrets.only_whole(),
            given: values.iter().flat_map(|values| texts_of(values)).collect(),
            hides_all_text,
        };
        let mut guessed = Vec::new();
        let changed = writes.iter().filter(|write| write.before.as_ref() != Some(&write.after));
        changed.flat_map(|it| it.before.iter().chain([&it.after])).for_each(|it| find_secrets(it, "", &mut guessed));
        values
            .into_iter()
            .flat_map(json::leaves)
            .for_each(|(path, value)| drop(mask.judge(value, &path, &mut guessed)));
        let guessed = guessed.iter().flat_map(|secret| secret.lines()).filter(|line| line.len() >= SHORTEST_GUESS);

        let held = mask.in_secrets.iter().flatten().chain(&mask.in_new_secrets);
        let one_liners = held.clone().map(String::as_str).filter(|it| !it.contains('\n') && !is_switch(it));
        let sure = held
            .chain(nearby.iter().flatten())
            .flat_map(|text| passwords_in(text).into_iter().chain(random_words(text)))
            .chain(one_liners);
        let objects = existing.iter().copied().chain(writes.iter().map(|write| &write.after));
        let names = objects.map(|it| text(&it["metadata"]["name"])).chain([&*pass.snapshot.release.namespace]);
        let names: BTreeSet<_> = names.collect();
        // A Secret often has the name of the release, as a user or a host.
        let is_no_name = |secret: &&str| secret.len() >= SHORTEST_SECRET && !names.iter().any(|it| it.contains(secret));
        let hidden = sure.chain(guessed).filter(is_no_name);
        hidden.for_each(|secret| mask.hidden.add_whole(secret));
        mask
    }

    /// Where a hook puts what it has read from a Secret, the release has what that Secret held before.
    pub fn note_replaced(read: &Secrets, old: &Values, new: &Values) {
        let new: BTreeMap<_, _> = json::leaves(new).into_iter().collect();
        let is_secret = |path: &Vec<&str>| new.get(path).is_some_and(|value| read.occur_in(value));
        let replaced = json::leaves(old).into_iter().filter(|(path, value)| !value.is_array() && is_secret(path));
        replaced.flat_map(|(_, value)| json::scalars(value)).for_each(|text| read.add(&text));
    }

    /// The value at this path, as it may be shown.
    pub fn value(&self, value: &Value, path: &[&str]) -> Value {
        let mut shown = self.judge(value, path, &mut Vec::new());
        self.hidden.mask_tree(&mut shown);
        shown
    }

    /// The value without what its key or its place says is secret. `hidden` collects what is surely so.
    fn judge(&self, value: &Value, path: &[&str], hidden: &mut Vec<String>) -> Value {
        let plain = match value {
            Value::Object(fields) => {
                // An environment variable is named by a sibling of its value.
                let name = |key| if key == "value" { text(&value["name"]) } else { key };
                return fields
                    .iter()
                    .map(|(key, field)| (key, self.judge(field, &[path, &[name(key.as_str())]].concat(), hidden)))
                    .collect();
            }
            Value::Array(items) => {
                let key = |index| key_of_item(items, index, path.last().unwrap_or(&""));
                let item = |(index, item)| self.judge(item, &[path, &[key(index)]].concat(), hidden);
                return items.iter().enumerate().map(item).collect();
            }
            Value::String(plain) if !plain.is_empty() => plain.clone(),
            Value::Number(number) => number.to_string(),
            _ => return value.clone(),
        };
        let is_in_section = path.iter().any(|key| SECRET_SECTIONS.iter().any(|word| key.to_lowercase().contains(word)));
        let is_in_secret = self.is_in_secret(&plain, value.is_string());
        let is_read = self.read.contains(&plain) || self.read.mask(&plain) != plain;
        hidden.extend(embedded(&plain).into_iter().map(String::from));
        let key = path.last().unwrap_or(&"");
        // The name of a Secret is often that of the release, and masking it would garble every object.
        let is_sure = holds_secret(key)
            || (!is_reference(key) && is_in_section)
            || (is_in_secret && !key.starts_with("existing"));
        hidden.extend(is_sure.then(|| plain.clone()));
        let is_masked = is_in_section
            || is_in_secret
            || is_read
            || is_sure
            || sounds_secret(key)
            || ((self.hides_all_text || self.in_secrets.is_none()) && value.is_string());
        match value {
            _ if is_masked => MASK.into(),
            Value::String(text) => mask_embedded(text).into(),
            _ => value.clone(),
        }
    }

    /// A new value that a Secret already has a part like is only a guess, which the mask must not confirm.
    fn is_in_secret(&self, plain: &str, is_text: bool) -> bool {
        let decoded = base64_runs::decoded(plain);
        let has_it = |content: &String| match plain.len() < SHORTEST_SECRET {
            true => is_text && content.lines().any(|line| line == plain),
            false => content.contains(plain.trim()) || *content == decoded.trim(),
        };
        match self.in_secrets.iter().flatten().any(has_it) {
            true => self.deployed.contains(plain),
            false => self.in_new_secrets.iter().any(has_it),
        }
    }

    /// A text of an object, or one that may quote an object.
    pub fn text(&self, text: &str) -> String {
        let has_password = |_: &str, inner: &str| !embedded(&base64_runs::decoded(inner)).is_empty();
        let text = base64_runs::replace(text, |run, inner| has_password(run, inner).then(|| MASK.into()));
        let text = mask_embedded(&self.hidden.mask(&self.read.mask(&text)));
        // Anybody could try passwords against the checksum of a file that has one.
        let is_given = |found: &Captures| found.get(1).is_some() || self.given.iter().any(|it| it.contains(&found[0]));
        let blank = |found: &Captures| if is_given(found) { found[0].to_owned() } else { MASK.into() };
        DIGEST.as_ref().map_or(text.clone(), |pattern| pattern.replace_all(&text, blank).into_owned())
    }

    /// The same for a whole diff.
    pub fn diff(&self, diff: &str) -> String {
        if self.in_secrets.is_none() && !diff.is_empty() { UNREADABLE.into() } else { self.text(diff) }
    }
}

/// An object names Secrets everywhere, so only the keys and variables that stand for a secret itself count.
fn find_secrets(value: &Value, key: &str, hidden: &mut Vec<String>) {
    let name = |key| if key == "value" { text(&value["name"]) } else { key };
    entries(value).for_each(|(key, field)| find_secrets(field, name(key), hidden));
    json::items(value).iter().for_each(|item| find_secrets(item, key, hidden));
    hidden.extend(value.as_str().filter(|_| holds_secret(key)).map(String::from));
}
