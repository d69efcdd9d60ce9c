//! The passwords that a chart makes up when it is installed.
//!
//! Helm runs the hooks of an install once, so a chart may put a random password in one and trust it to last. But an
//! install is repeated after a failure, and by then the first password may be the only one that opens the data. What is
//! made up shows in a second rendering, and is given its former content wherever the chart has put it.
//!
//! Whatever still differs between the two is random by itself, or derived from the discarded password in a way that
//! cannot be repeated here. Its looks do not tell which, so it is in doubt if its template can see that password.

mod copies;
mod hashes;
mod mixed;
mod pem;
mod renderings;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;
use shturval_util::secrets::contents;

use self::renderings::{Key, Renderings};
pub use self::sources::{Sources, may_make_up};
use crate::plan::Hook;

/// What a rendering has been given.
#[derive(Debug)]
pub struct Restored {
    /// The keys that have their old content, by the position of their Secret.
    pub keys: BTreeMap<usize, BTreeSet<String>>,
    /// The fields that may still belong to a discarded password.
    pub doubts: Vec<Doubt>,
    /// What is made up in the old content.
    pub passwords: Vec<String>,
}

/// A field that differs between the two renderings.
#[derive(Debug)]
pub struct Doubt {
    /// The position of its object.
    pub position: usize,
    /// A JSON pointer into that.
    pub field: String,
}

/// Whether this is a Secret that only the hooks of an install render.
pub fn is_made_once(object: &Value) -> bool {
    let hook = Hook::declared_by(object).filter(|hook| hook.kind == "Secret");
    let is_for = |events: [&str; 2]| hook.as_ref().is_some_and(|it| events.iter().any(|event| it.is_for(event)));
    is_for(["pre-install", "post-install"]) && !is_for(["pre-upgrade", "post-upgrade"])
}

/// Whether the live Secret can become this one without being deleted.
pub fn can_be_updated(live: &Value, secret: &Value) -> bool {
    let is_frozen = live["immutable"] == true && (secret["immutable"] != true || contents(live) != contents(secret));
    live["type"] == secret["type"].as_str().filter(|it| !it.is_empty()).unwrap_or("Opaque") && !is_frozen
}

/// Gives the `objects` of a rendering the passwords that the `live` Secrets have, which are listed by position.
/// `templates` has the path of each object's template, and `again` is a second rendering.
pub fn keep(
    objects: &mut [Value],
    templates: &[String],
    again: &mut [Value],
    live: &BTreeMap<usize, Value>,
    sources: &Sources,
) -> Result<Restored> {
    let mut keys = Vec::new();
    for (position, live) in live {
        let rendered = [&*objects, &*again].map(|it| it.get(*position).map(contents).unwrap_or_default());
        for (key, old) in contents(live).into_iter().filter(|(_, old)| !old.is_empty()) {
            let [new, other] = rendered.each_ref().map(|it| it.get(&key).cloned().unwrap_or_default());
            // A password comes before the address that has it, and before its hash.
            let order = (!hashes::within(&new).is_empty() || hashes::has_digest(&new), new.len());
            keys.push((order, Key { position: *position, name: key, old, rendered: [new, other] }));
        }
    }
    keys.sort_by_key(|(order, _)| *order);

    let mut renderings = Renderings::new([objects, again], sources);
    let mut kept = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, key) in keys {
        if renderings.keep_key(&key, &live[&key.position])? {
            kept.entry(key.position).or_default().insert(key.name);
        }
    }
    let mut doubts = Vec::new();
    if renderings.rehash() {
        let origins: BTreeSet<_> = kept.keys().filter_map(|position| templates.get(*position)).collect();
        let is_shared = sources.may_share();
        for (position, _) in templates.iter().enumerate().filter(|(_, it)| is_shared || origins.contains(it)) {
            doubts.extend(renderings.differences_at(position).into_iter().map(|field| Doubt { position, field }));
        }
    }
    Ok(Restored { keys: kept, doubts, passwords: renderings.into_passwords() })
}
