//! Puts the kept password wherever a rendering has the discarded one: plain, escaped, hashed or inside base64.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex_lite::{Captures, Regex};
use serde_json::Value;
use shturval_util::{digest, escape, yaml};

use super::{Sources, mixed};

/// A shorter text may be in another object by chance.
const MIN_DISTINCTIVE: usize = 8;
/// How often a text may have been put through base64.
pub(super) const MAX_ENCODINGS: usize = 3;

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

static BASE64: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("[A-Za-z0-9+/]{6,}={0,2}").ok());

/// Edits the texts of one rendering.
#[derive(Default)]
pub(super) struct Editor {
    /// The encodings and hashes of kept passwords that it has written.
    pub derived: BTreeSet<String>,
    /// Whether a copy may have been escaped, which the discarded password is too plain to show.
    pub has_guessed: bool,
}

impl Editor {
    /// Puts `old` in the place of `new`, in each form that the chart may have given it.
    pub fn replace(&mut self, objects: &mut [Value], new: &[u8], old: &[u8], sources: &Sources) {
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
        self.edit(objects, |editor, mut text| {
            for (from, candidates) in forms.iter() {
                let Some(to) = candidates.first().filter(|_| text.contains(from)) else { continue };
                editor.has_guessed |= text != *from && candidates.iter().any(|other| other != to);
                editor.derived.extend((to.as_bytes() != old && !to.contains(' ')).then(|| to.clone()));
                text = text.replace(from, to);
            }
            text
        });
    }

    /// Makes each bcrypt hash of a discarded password one of the password that has taken its place.
    pub fn rehash(&mut self, objects: &mut [Value], passwords: &BTreeMap<Vec<u8>, Vec<u8>>) {
        self.edit(objects, |editor, text| {
            mixed::hashes(text.as_bytes()).into_iter().fold(text.clone(), |edited, hash| {
                let old = passwords.iter().find(|(new, _)| mixed::is_hash_of(hash, new)).map(|(_, old)| old);
                let Some(renewed) = old.and_then(|old| mixed::hash_like(hash, old)) else { return edited };
                editor.derived.insert(renewed.clone());
                edited.replace(hash, &renewed)
            })
        });
    }

    fn edit(&mut self, objects: &mut [Value], change: impl Fn(&mut Self, String) -> String) {
        let mut pending: Vec<_> = objects.iter_mut().collect();
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => *text = self.edit_text(text, MAX_ENCODINGS, &change),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
    }

    fn edit_text(&mut self, text: &str, depth: usize, change: &impl Fn(&mut Self, String) -> String) -> String {
        let edit_inside = |inner: &str| {
            let edited = self.edit_text(inner, depth.checked_sub(1)?, change);
            let encoded = (edited != inner).then(|| BASE64_STANDARD.encode(edited))?;
            self.derived.insert(encoded.clone());
            Some(encoded)
        };
        let text = replace_base64(text, edit_inside).into_owned();
        change(self, text)
    }
}

/// Replaces each run of base64 that stands for text with what `edit` makes of that text, if anything.
pub(super) fn replace_base64(text: &str, mut edit: impl FnMut(&str) -> Option<String>) -> Cow<'_, str> {
    let Some(base64) = &*BASE64 else { return text.into() };
    base64.replace_all(text, |run: &Captures| {
        let inner = BASE64_STANDARD.decode(&run[0]).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        inner.and_then(|inner| edit(&inner)).unwrap_or_else(|| run[0].into())
    })
}
