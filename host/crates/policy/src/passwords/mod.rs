//! The passwords that a chart makes up when it is installed.
//!
//! Helm runs the hooks of an install once, so a chart may put a random password in one and trust it to last. But an
//! install is repeated after a failure, and by then the first password may be the only one that opens the data. What is
//! made up shows in a second rendering, and is given its former content wherever the chart has put it.

mod content;
mod mixed;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::Value;
use shturval_api::ObjectRef;
use shturval_util::json::{items, text};

use self::content::{contents, set_content, substitute};
use self::mixed::FixedText;
use crate::managers::{self, Author};
use crate::plan::Hook;

/// A shorter text may be in another object by chance.
const MIN_DISTINCTIVE: usize = 8;
const PEM: &[u8] = b"-----BEGIN ";
const CERTIFICATE: &[u8] = b"-----BEGIN CERTIFICATE";

/// Whether this is a Secret that only the hooks of an install render.
pub fn is_made_once(object: &Value) -> bool {
    let hook = Hook::of(object, "", String::new()).filter(|hook| hook.kind == "Secret");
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
/// is a second rendering. Returns the keys that have been kept, by position too.
pub fn keep(
    objects: &mut [Value],
    again: Vec<Value>,
    live: &BTreeMap<usize, Value>,
) -> Result<BTreeMap<usize, BTreeSet<String>>> {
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

    let mut renderings = Renderings { objects, again, made_up: Vec::new() };
    let mut kept = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, position, key, old) in keys {
        if renderings.keep_key(position, &live[&position], &key, old)? {
            kept.entry(position).or_default().insert(key);
        }
    }
    Ok(kept)
}

/// Two renderings of one chart, which become more alike with each password that is kept.
struct Renderings<'a> {
    objects: &'a mut [Value],
    again: Vec<Value>,
    /// The passwords that the first has had before that.
    made_up: Vec<Vec<u8>>,
}

impl Renderings<'_> {
    /// Returns whether the key has been given its `old` content.
    fn keep_key(&mut self, position: usize, live: &Value, key: &str, old: Vec<u8>) -> Result<bool> {
        let (Some(secret), Some(twin)) = (self.objects.get_mut(position), self.again.get(position)) else {
            return Ok(false);
        };
        if ObjectRef::of(secret) != ObjectRef::of(twin) {
            return Ok(false);
        }
        let has_certificate = contents(secret).values().any(|content| content.starts_with(CERTIFICATE));
        let [new, other] = [&*secret, twin].map(|it| contents(it).remove(key).unwrap_or_default());
        if new.is_empty() && is_filled_in(live, key) {
            set_content(secret, key, &old);
            return Ok(true);
        }
        // A certificate opens no data, and the next attempt may have to mend the names in it. Its key goes with it.
        if new == other || (has_certificate && new.starts_with(PEM)) {
            return Ok(false);
        }
        let own_words = FixedText::of(&new, &other).made_up(&new);
        let passwords: Vec<_> = self.made_up.iter().map(Vec::as_slice).chain(own_words).collect();
        let follow_values = mixed::are_of_values(&new, &passwords);
        let [old, renewed] = [&old, &other].map(|content| mixed::with_hashes_of(&new, content, &follow_values));
        if new == renewed {
            return Ok(false);
        }
        let fixed = FixedText::of(&new, &renewed);
        ensure!(
            new.starts_with(PEM) || fixed.is_same_in(&old, &new),
            "the key {key} of the hook {} may have a password that the chart has made up, amid text that has changed \
             since; edit that text in the live Secret too, or delete the Secret if no data depends on it",
            ObjectRef::of(live)
        );
        for (objects, new) in [(&mut *self.objects, &new), (&mut self.again[..], &renewed)] {
            replace_everywhere(objects, &fixed, new, &old);
            set_content(&mut objects[position], key, &old);
        }
        self.made_up.push(new.clone());
        Ok(true)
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

/// Replaces the copies of `new`, and then those of each password in it, if that has its counterpart in `old`.
fn replace_everywhere(objects: &mut [Value], fixed: &FixedText, new: &[u8], old: &[u8]) {
    let (new_words, old_words) = (fixed.made_up(new), fixed.made_up(old));
    let are_paired = new_words.len() == old_words.len() && !new.starts_with(PEM);
    let words = new_words.into_iter().zip(old_words).filter(|_| are_paired);
    for (new, old) in [(new, old)].into_iter().chain(words).filter(|(new, _)| new.len() >= MIN_DISTINCTIVE) {
        objects.iter_mut().for_each(|object| substitute(object, new, old));
    }
}
