//! The passwords that a chart makes up when it is installed.
//!
//! Helm runs the hooks of an install once, so a chart may put a random password in one and trust it to last. But an
//! install is repeated after a failure, and by then the first password may be the only one that opens the data. What is
//! made up shows in a second rendering, and is given its former content wherever the chart has put it.

mod copies;
mod mixed;
#[cfg(test)]
mod tests;
mod traces;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_api::ObjectRef;
use shturval_util::json::{self, items, map_at, text};
use shturval_util::secrets::contents;

use self::copies::Editor;
use self::mixed::FixedText;
use self::traces::Discarded;
use crate::managers::{self, Author};
use crate::plan::Hook;

const PEM: &str = "-----BEGIN ";
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE";
const REMEDY: &str = "set that password in the values, or delete the Secret if no data depends on it";

/// The texts that a chart may have run as templates. They tell which functions it cannot have called.
pub struct Sources(pub Vec<String>);

impl Sources {
    fn mention(&self, function: &str) -> bool {
        self.0.iter().any(|source| source.contains(function))
    }
}

/// What a rendering has been given.
#[derive(Debug, Default)]
pub struct Restored {
    /// The keys that have their old content, by the position of their Secret.
    pub keys: BTreeMap<usize, BTreeSet<String>>,
    /// The encodings and hashes of that content, which are as secret as it is.
    pub derived: BTreeSet<String>,
}

/// Whether this is a Secret that only the hooks of an install render.
pub fn is_made_once(object: &Value) -> bool {
    let hook = Hook::declared_by(object).filter(|hook| hook.kind == "Secret");
    let is_for = |events: [&str; 2]| hook.as_ref().is_some_and(|it| events.iter().any(|event| it.is_for(event)));
    is_for(["pre-install", "post-install"]) && !is_for(["pre-upgrade", "post-upgrade"])
}

/// Whether this is a claim, a volume, or a StatefulSet that makes claims.
pub fn stores_data(object: &Value) -> bool {
    matches!(text(&object["kind"]), "PersistentVolumeClaim" | "PersistentVolume")
        || !items(&object["spec"]["volumeClaimTemplates"]).is_empty()
}

/// Whether the live Secret can become this one without being deleted.
pub fn can_be_updated(live: &Value, secret: &Value) -> bool {
    let is_frozen = live["immutable"] == true && (secret["immutable"] != true || contents(live) != contents(secret));
    live["type"] == secret["type"].as_str().filter(|it| !it.is_empty()).unwrap_or("Opaque") && !is_frozen
}

/// Gives the `objects` of a rendering the passwords that the `live` Secrets have, which are listed by position. `again`
/// is a second rendering. Fails rather than leave anything that belongs to a password which is discarded for that.
pub fn keep(
    objects: &mut [Value],
    mut again: Vec<Value>,
    live: &BTreeMap<usize, Value>,
    sources: &Sources,
) -> Result<Restored> {
    let mut keys = Vec::new();
    for (position, live) in live {
        let rendered = objects.get(*position).map(contents).unwrap_or_default();
        for (key, old) in contents(live).into_iter().filter(|(_, old)| !old.is_empty()) {
            let new = rendered.get(&key).map_or(&[][..], Vec::as_slice);
            // A password comes before the address that has it, and before its hash.
            keys.push(((!mixed::hashes(new).is_empty(), new.len()), *position, key, old));
        }
    }
    keys.sort();

    let mut renderings = Renderings {
        objects: [objects, &mut again],
        sources,
        editors: Default::default(),
        discarded: Default::default(),
        passwords: BTreeMap::new(),
    };
    let mut kept = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, position, key, old) in keys {
        if renderings.keep_key(position, &live[&position], &key, old)? {
            kept.entry(position).or_default().insert(key);
        }
    }
    let hooks = shturval_util::text::listed(kept.keys().map(|position| ObjectRef::of(&live[position])), 3, ", ");
    Ok(Restored { derived: renderings.finish(&hooks)?, keys: kept })
}

/// Two renderings of one chart, which become more alike with each password that is kept. The first is the one to use.
struct Renderings<'a> {
    objects: [&'a mut [Value]; 2],
    sources: &'a Sources,
    editors: [Editor; 2],
    discarded: [Discarded; 2],
    /// Those that the first has had, each with the one that has taken its place.
    passwords: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Renderings<'_> {
    /// Returns whether the key has been given its `old` content.
    fn keep_key(&mut self, position: usize, live: &Value, key: &str, old: Vec<u8>) -> Result<bool> {
        let [Some(secret), Some(twin)] = self.objects.each_mut().map(|objects| objects.get_mut(position)) else {
            return Ok(false);
        };
        if ObjectRef::of(secret) != ObjectRef::of(twin) {
            return Ok(false);
        }
        let has_certificate = contents(secret).values().any(|content| content.starts_with(CERTIFICATE.as_bytes()));
        let [new, other] = [&*secret, &*twin].map(|it| contents(it).remove(key).unwrap_or_default());
        if new.is_empty() && is_filled_in(live, key) {
            [secret, twin].into_iter().for_each(|it| set_content(it, key, &old));
            return Ok(true);
        }
        let is_pem = new.starts_with(PEM.as_bytes());
        // A certificate opens no data, and the next attempt may have to mend the names in it. Its key goes with it.
        if new == other || (has_certificate && is_pem) {
            return Ok(false);
        }
        // Of a hash of one of the user's values, only the salt is made up.
        let own_words = FixedText::of(&new, &other).made_up(&new);
        let made_up = || self.passwords.keys().map(Vec::as_slice).chain(own_words.iter().copied());
        let is_of_value = |hash| !made_up().any(|password| mixed::is_hash_of(hash, password));
        let follow_values: Vec<_> = mixed::hashes(&new).into_iter().map(is_of_value).collect();
        let [old, renewed] = [&old, &other].map(|content| mixed::with_hashes_of(&new, content, &follow_values));
        if new == renewed {
            return Ok(false);
        }
        let fixed = FixedText::of(&new, &renewed);
        ensure!(
            is_pem || fixed.is_same_in(&old, &new),
            "the key {key} of the hook {} may have a password that the chart has made up, amid text that has changed \
             since; edit that text in the live Secret too, or delete the Secret if no data depends on it",
            ObjectRef::of(live)
        );
        for (side, new) in [&new, &renewed].into_iter().enumerate() {
            let new_words = if is_pem { vec![&new[..]] } else { fixed.made_up(new) };
            let old_words = fixed.made_up(&old);
            self.discarded[side].add(&new_words.join(&b' '));
            let are_paired = new_words.len() == old_words.len() && !is_pem;
            let words = new_words.into_iter().zip(old_words).filter(|_| are_paired);
            // The whole first, and then each password in it.
            for (new, old) in [(&new[..], &old[..])].into_iter().chain(words) {
                self.editors[side].replace(self.objects[side], new, old, self.sources);
                self.passwords.extend((side == 0).then(|| (new.into(), old.into())));
            }
            set_content(&mut self.objects[side][position], key, &old);
        }
        Ok(true)
    }

    /// Returns what has been derived from the kept passwords, which these `hooks` have.
    fn finish(self, hooks: &str) -> Result<BTreeSet<String>> {
        let Self { objects: [objects, again], editors: [mut editor, _], discarded, passwords, sources } = self;
        ensure!(
            !editor.has_guessed,
            "the hook {hooks} keeps a password with characters that the chart may have to escape in its copies, and \
             this rendering does not show whether it does; if the next attempts fail too, {REMEDY}"
        );
        for (object, twin) in objects.iter().zip(&*again).filter(|_| !passwords.is_empty()) {
            if let Some(field) = traces::find(object, twin, &discarded, sources) {
                bail!(
                    "the hook {hooks} keeps its password, but the chart may have derived {field} of {} from the one \
                     that it has made up instead; {REMEDY}",
                    ObjectRef::of(object)
                );
            }
        }
        editor.rehash(objects, &passwords);
        Ok(editor.derived)
    }
}

fn set_content(secret: &mut Value, key: &str, content: &[u8]) {
    if contents(secret).get(key).is_none_or(|present| present != content) {
        json::remove(secret, &format!("/stringData/{key}"));
        map_at(secret, &["data"]).insert(key.into(), BASE64_STANDARD.encode(content).into());
    }
}

/// Whether a Job or a person has written this key, and not the chart.
fn is_filled_in(live: &Value, key: &str) -> bool {
    let has_it = |entry: &&Value| {
        ["f:data", "f:stringData"].iter().any(|it| !entry["fieldsV1"][it][format!("f:{key}")].is_null())
    };
    managers::of(live)
        .iter()
        .filter(has_it)
        .any(|entry| matches!(Author::of(entry), Author::Person | Author::Controller))
}
