//! Two renderings of one chart, which become more alike with each password that is kept.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_api::ObjectRef;
use shturval_util::json::{self, map_at};
use shturval_util::secrets::contents;
use shturval_util::{base64_runs, digest};

use super::mixed::FixedText;
use super::pem::Parts;
use super::sources::Sources;
use super::{copies, hashes};
use crate::managers::{self, Author};

/// Parts of the names of the annotations with which charts make Pods restart.
const RESTARTERS: [&str; 2] = ["checksum", "rollme"];

/// One key of a live Secret.
pub(super) struct Key {
    /// That of the Secret among the objects.
    pub position: usize,
    pub name: String,
    pub old: Vec<u8>,
    /// What the two renderings have had before any password was replaced.
    pub rendered: [Vec<u8>; 2],
}

/// The first is the one to use.
pub(super) struct Renderings<'a> {
    objects: [&'a mut [Value]; 2],
    sources: &'a Sources,
    /// The passwords that each has had, with those that have taken their places.
    discarded: [BTreeMap<Vec<u8>, Vec<u8>>; 2],
    /// Whether a private key or a certificate has been kept, which others may have to match.
    has_kept_pem: bool,
    /// What is made up in the keys that have been kept.
    passwords: Vec<String>,
    /// The keys with a hash of something other than a password, each after the position of its Secret.
    other_hashes: Vec<(usize, String)>,
}

impl<'a> Renderings<'a> {
    pub fn new(objects: [&'a mut [Value]; 2], sources: &'a Sources) -> Self {
        let (discarded, passwords, other_hashes) = Default::default();
        Self { objects, sources, discarded, has_kept_pem: false, passwords, other_hashes }
    }

    /// Returns whether the key has been given its old content.
    pub fn keep_key(&mut self, key: &Key, live: &Value) -> Result<bool> {
        let (position, Key { name, old, rendered, .. }) = (key.position, key);
        let [Some(secret), Some(twin)] = self.objects.each_mut().map(|objects| objects.get_mut(position)) else {
            return Ok(false);
        };
        if ObjectRef::of(secret) != ObjectRef::of(twin) {
            return Ok(false);
        }
        let [new, other] = [&*secret, &*twin].map(|it| contents(it).remove(name).unwrap_or_default());
        let is_rotated = new == other && key.has_own_password(&new);
        if is_rotated {
            key.ensure_fits(&FixedText::of(&rendered[0], &rendered[1]), old, live)?;
        }
        if is_rotated || (new.is_empty() && is_filled_in(live, name)) {
            [secret, twin].into_iter().for_each(|it| set_content(it, name, old));
            return Ok(true);
        }
        if new == other {
            return Ok(false);
        }
        let parts = Parts::of(&new);
        let is_pem = !parts.blocks.is_empty() && parts.rest == Parts::of(&other).rest;
        // A certificate opens no data, and the next attempt may have to mend the names in it. Its key goes with it.
        if is_pem && certificates(secret) != certificates(twin) {
            return Ok(false);
        }
        // A hash of none of the passwords is taken to be of one of the user's values, and so only its salt is made up.
        let own_words = FixedText::of(&new, &other).made_up(&new);
        let made_up = || self.discarded[0].keys().map(Vec::as_slice).chain(own_words.iter().copied());
        let is_of_value = |hash| !made_up().any(|password| hashes::is_of(hash, password));
        let follow_values: Vec<_> = hashes::within(&new).into_iter().map(is_of_value).collect();
        // A digest that is kept may be of a password and of a value that has been edited.
        let has_digest = !self.discarded[0].is_empty() && own_words.iter().any(|word| hashes::has_digest(word));
        self.other_hashes.extend((has_digest || follow_values.contains(&true)).then(|| (position, name.clone())));
        let [old, other] = [old, &other].map(|content| hashes::taken_from(&new, content, &follow_values));
        if new == other {
            set_content(twin, name, &new);
            return Ok(false);
        }
        let fixed = FixedText::of(&new, &other);
        let is_lone_pem = is_pem && Parts::of(&old).rest.trim() == parts.rest.trim();
        if !is_lone_pem {
            key.ensure_fits(&fixed, &old, live)?;
            self.passwords.extend(fixed.made_up(&old).into_iter().flat_map(str::from_utf8).map(String::from));
        }
        self.has_kept_pem |= !parts.blocks.is_empty();
        for (side, new) in [&new, &other].into_iter().enumerate() {
            let (new_words, old_words) = (fixed.made_up(new), fixed.made_up(&old));
            let are_paired = new_words.len() == old_words.len() && parts.blocks.is_empty();
            let words = new_words.into_iter().zip(old_words).filter(|_| are_paired);
            // The whole first, and then each password in it.
            [(&new[..], &old[..])].into_iter().chain(words).for_each(|(new, old)| self.replace(side, new, old));
            set_content(&mut self.objects[side][position], name, &old);
        }
        Ok(true)
    }

    /// A password that is known already keeps its counterpart, since this may be an escaped one.
    fn replace(&mut self, side: usize, new: &[u8], old: &[u8]) {
        if !self.discarded[side].contains_key(new) && !self.discarded[side].values().any(|kept| kept == new) {
            copies::replace(self.objects[side], new, old, self.sources);
            self.discarded[side].insert(new.into(), old.into());
        }
    }

    /// Hashes the kept passwords wherever the discarded ones have been hashed. False if there are none.
    pub fn rehash(&mut self) -> bool {
        // Both need the same salt, and a discarded password is as random as any.
        let source = self.discarded[0].keys().next().map(|discarded| digest::sha256(discarded));
        let Some(salt) = source.and_then(|digest| digest.as_bytes().first_chunk().copied()) else { return false };
        self.objects.iter_mut().zip(&self.discarded).for_each(|(objects, it)| copies::rehash(objects, it, salt));
        true
    }

    pub fn into_passwords(self) -> Vec<String> {
        self.passwords.into_iter().filter(|password| password.len() >= copies::MIN_DISTINCTIVE).collect()
    }

    /// The fields in which the two still differ, of the object at this position.
    pub fn differences_at(&self, position: usize) -> Vec<String> {
        let [object, twin] = self.objects.each_ref().map(|objects| objects.get(position).unwrap_or(&Value::Null));
        // Such a hash may as well be of something that is derived from a password.
        let hashes = self.other_hashes.iter().filter(|(at, _)| *at == position);
        let mut found: Vec<_> = hashes.map(|(_, key)| json::child("/data", key)).collect();
        let mut pending = vec![(String::new(), object, twin)];
        while let Some((pointer, one, other)) = pending.pop() {
            match (one, other) {
                _ if one == other || restarts_pods(&pointer) => {}
                (Value::Object(one), Value::Object(other)) if one.keys().eq(other.keys()) => {
                    let fields = one.iter().zip(other.values());
                    pending.extend(fields.map(|((key, one), other)| (json::child(&pointer, key), one, other)));
                }
                (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
                    let items = one.iter().zip(other).enumerate();
                    pending.extend(items.map(|(index, (one, other))| (format!("{pointer}/{index}"), one, other)));
                }
                (Value::String(one), Value::String(other))
                    if !self.has_kept_pem && Parts::of(one.as_bytes()).rest == Parts::of(other.as_bytes()).rest => {}
                _ => found.push(pointer),
            }
        }
        found
    }
}

impl Key {
    /// Whether its old content lacks a password that it has `now` been given from another key. The two have come apart.
    fn has_own_password(&self, now: &[u8]) -> bool {
        let [rendered, now, old] = [&self.rendered[0][..], now, &self.old].map(String::from_utf8_lossy);
        let [rendered, now, old] = [rendered, now, old].map(|text| base64_runs::decoded(&text).into_bytes());
        let lacking = FixedText::of(&now, &old).made_up(&now);
        FixedText::of(&now, &rendered).made_up(&now).iter().any(|given| lacking.contains(given))
    }

    fn ensure_fits(&self, fixed: &FixedText, old: &[u8], live: &Value) -> Result<()> {
        ensure!(
            fixed.fits(old),
            "the key {} of the hook {} may have a password that the chart has made up, amid text that has changed \
             since; edit that text in the live Secret too, or delete the Secret if no data depends on it",
            self.name,
            ObjectRef::of(live)
        );
        Ok(())
    }
}

fn restarts_pods(pointer: &str) -> bool {
    let annotation = pointer.split_once("/template/metadata/annotations/").map(|(_, name)| name.to_lowercase());
    annotation.is_some_and(|name| RESTARTERS.iter().any(|part| name.contains(part)))
}

fn certificates(secret: &Value) -> Vec<String> {
    let of_content = |content: &Vec<u8>| Parts::of(content).certificates().cloned().collect::<Vec<_>>();
    contents(secret).values().flat_map(of_content).collect()
}

fn set_content(secret: &mut Value, key: &str, content: &[u8]) {
    match (secret["stringData"].get(key), str::from_utf8(content)) {
        (Some(_), Ok(text)) => secret["stringData"][key] = text.into(),
        _ => {
            json::remove(secret, &format!("/stringData/{key}"));
            map_at(secret, &["data"]).insert(key.into(), BASE64_STANDARD.encode(content).into());
        }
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
