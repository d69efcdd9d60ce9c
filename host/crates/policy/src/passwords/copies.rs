//! Puts the kept password wherever a rendering has the discarded one: plain, escaped, hashed or inside base64.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_util::base64_runs::{self, MAX_LAYERS};
use shturval_util::{digest, escape, yaml};

use super::hashes;
use super::sources::Sources;

/// A shorter text may be in another object by chance.
pub(super) const MIN_DISTINCTIVE: usize = 8;

/// What a template function makes of a password.
pub(super) type Form = fn(&str) -> String;

/// Each with a part of that function's name.
const FORMS: [(&str, Form); 8] = [
    ("urlquery", escape::for_query),
    ("quote", escape::for_go),
    ("Json", escape::for_go_json),
    ("RawJson", escape::for_json),
    ("Yaml", |it| yaml::print(&it).unwrap_or_default().trim_end().into()),
    ("sha1sum", |it| digest::sha1(it.as_bytes())),
    ("sha256sum", |it| digest::sha256(it.as_bytes())),
    ("sha512sum", |it| digest::sha512(it.as_bytes())),
];

/// Puts `old` in the place of `new`, in each form that the chart may have given it.
pub(super) fn replace(objects: &mut [Value], new: &[u8], old: &[u8], sources: &Sources) {
    if new.len() < MIN_DISTINCTIVE {
        return;
    }
    let mut forms = BTreeMap::from([(BASE64_STANDARD.encode(new), vec![BASE64_STANDARD.encode(old)])]);
    if let (Ok(new), Ok(old)) = (str::from_utf8(new), str::from_utf8(old)) {
        forms.insert(new.into(), vec![old.into()]);
        for (_, form) in FORMS.iter().filter(|(function, _)| sources.mention(function)) {
            forms.entry(form(new)).or_default().push(form(old));
        }
    }
    // One form may have another in it.
    let mut forms: Vec<_> = forms.into_iter().collect();
    forms.sort_by_key(|(from, _)| std::cmp::Reverse(from.len()));
    edit(objects, |text| {
        forms.iter().fold(text, |text, (from, candidates)| match &candidates[..] {
            // If only the old password needs escaping, a copy amid other text does not show whether the chart does it.
            [to, others @ ..] if text == *from || others.iter().all(|other| other == to) => text.replace(from, to),
            _ => text,
        })
    });
}

/// Makes each bcrypt hash of a discarded password one of the password that has taken its place.
pub(super) fn rehash(objects: &mut [Value], passwords: &BTreeMap<Vec<u8>, Vec<u8>>, salt: [u8; 16]) {
    edit(objects, |text| {
        hashes::within(text.as_bytes()).into_iter().fold(text.clone(), |edited, hash| {
            let old = passwords.iter().find(|(new, _)| hashes::is_of(hash, new)).map(|(_, old)| old);
            let Some(renewed) = old.and_then(|old| hashes::of(old, salt)) else { return edited };
            edited.replace(hash, &renewed)
        })
    });
}

fn edit(objects: &mut [Value], change: impl Fn(String) -> String) {
    let mut pending: Vec<_> = objects.iter_mut().collect();
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => *text = edited(text, MAX_LAYERS, &change),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
}

fn edited(text: &str, layers: usize, change: &impl Fn(String) -> String) -> String {
    let edit_inside = |run: &str, inner: &str| {
        let changed = Some(edited(inner, layers.checked_sub(1)?, change)).filter(|changed| changed != inner)?;
        let encoded = BASE64_STANDARD.encode(changed);
        // A chart may cut the padding off.
        Some(if run.len().is_multiple_of(4) { encoded } else { encoded.trim_end_matches('=').into() })
    };
    change(base64_runs::replace(text, edit_inside).into_owned())
}
