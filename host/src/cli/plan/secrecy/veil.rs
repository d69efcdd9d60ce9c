//! Masks the parts of a value that a rendering without secrets does not have in the same place.

use std::collections::HashSet;

use serde_json::Value;
use shturval_helm::redact::key_of_field;
use shturval_util::json::{self, Values, entries, items};
use shturval_util::secrets::MASK;
use similar::{DiffOp, DiffTag};

use super::known::Known;
use super::plain;
use crate::cli::plan::excerpt::changes;

/// Ends a line whose secret has changed, so that it differs from the line that looks the same. It is never shown.
pub const CHANGED: char = '␀';

/// What stands in one place of several trees. Each is null if it has no such place.
#[derive(Clone, Copy)]
pub struct Counterparts<'a> {
    /// In the revision's manifest or values, if those have a public form. All else is the live object's own.
    pub declared: &'a Value,
    /// In that public form.
    pub public: &'a Value,
    /// In the public form of the revision that it is compared with.
    pub other: &'a Value,
    /// The key that says which setting this is.
    pub key: &'a str,
}

impl<'a> Counterparts<'a> {
    fn map(self, step: impl Fn(&'a Value) -> &'a Value) -> Self {
        Self { declared: step(self.declared), public: step(self.public), other: step(self.other), ..self }
    }
}

/// How the values and objects of one revision are masked.
pub struct Veil<'a> {
    pub known: &'a Known,
    /// The revision's number. A rendering without the cluster has a 1 in its place.
    pub number: u32,
    /// Whether the revision is its public form with the deployed secrets put back. A comparison with those would
    /// confirm a stranger's guesses, so the public form is shown as it is.
    pub is_restored: bool,
}

impl Veil<'_> {
    /// The value as it may be shown.
    pub fn over(&self, value: &Value, places: Counterparts) -> Value {
        let Counterparts { declared, public, other, key } = places;
        if json::same(value, public) || (self.is_restored && json::same(value, declared)) {
            return public.clone();
        }
        let text = match value {
            Value::Object(_) => return self.over_map(value, places).into(),
            Value::Array(list) => {
                let item = |index| self.over(&list[index], places.map(|other| counterpart(list, index, other)));
                return (0..list.len()).map(item).collect();
            }
            Value::Null | Value::Bool(_) => return value.clone(),
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
        };
        let shown = match json::same(value, declared) {
            true => self.over_text(&text, &json::scalars(public).pop_first().unwrap_or_default()),
            false => self.over_unknown(key, &text, other),
        };
        if shown == text { value.clone() } else { shown.into() }
    }

    fn over_map(&self, map: &Value, places: Counterparts) -> Values {
        let has_other_keys = entries(places.public).any(|(key, _)| places.declared.get(key).is_none());
        let field = |(key, field): (&String, &Value)| {
            let is_replaced = has_other_keys && places.declared.get(key).is_some();
            let is_token = !plain::is_short_key(key) && places.other.get(key).is_none();
            let is_secret = places.public.get(key).is_none() && (is_replaced || is_token);
            let places = Counterparts { key: key_of_field(map, key), ..places.map(|map| &map[key]) };
            (if is_secret { MASK.into() } else { key.clone() }, self.over(field, places))
        };
        entries(map).map(field).collect()
    }

    /// The words that the `public` text has too, and masks for the rest.
    pub fn over_text(&self, text: &str, public: &str) -> String {
        let [lines, public_lines] = [text, public].map(|it| it.split_inclusive('\n').collect::<Vec<_>>());
        let block = |(_, own, public): (_, std::ops::Range<usize>, std::ops::Range<usize>)| {
            self.over_words(&lines[own].concat(), &public_lines[public].concat())
        };
        changes(&lines, &public_lines).iter().map(DiffOp::as_tag_tuple).map(block).collect()
    }

    fn over_words(&self, text: &str, public: &str) -> String {
        // The line break stays, so that the next line does not join this one.
        let (body, ending) = text.split_at(text.trim_end_matches('\n').len());
        let (own, public) = (words(body), words(public));
        let (mut shown, mut last_mask) = (String::new(), None);
        for (tag, range, other) in changes(&own, &public).iter().map(DiffOp::as_tag_tuple) {
            let part = own[range].concat();
            let is_revision = part == public[other].concat().replace('1', &self.number.to_string());
            if tag == DiffTag::Equal || part.is_empty() || is_revision {
                shown += &part;
                continue;
            }
            // Signs between two masks may be the secret's own.
            let is_sign = |it: char| !it.is_alphanumeric() && !it.is_whitespace();
            match last_mask.filter(|end| shown[*end..].chars().all(is_sign)) {
                Some(end) => shown.truncate(end),
                None => shown += MASK,
            }
            last_mask = Some(shown.len());
        }
        shown + ending
    }

    /// For a text that nothing vouches for: the pieces that are plain, or that the `other` revision has there.
    fn over_unknown(&self, key: &str, text: &str, other: &Value) -> String {
        let public: HashSet<_> = plain::pieces(json::text(other)).collect();
        plain::replace_pieces(key, text, |key, piece| {
            let is_shown = (public.contains(piece) || plain::is_plain(key, piece)) && !self.known.has_part_of(piece);
            (!is_shown).then(|| MASK.into())
        })
    }
}

/// Makes the two masked forms of a value equal where the `real` ones are, and different where only a secret differs.
pub fn reconcile(real: [&Value; 2], before: &mut Value, after: &Value) {
    let [old, new] = real;
    if json::same(old, new) {
        return before.clone_from(after);
    }
    match (before, after) {
        (Value::Object(fields), Value::Object(after)) => {
            for (key, field) in fields.iter_mut().filter(|(key, _)| old.get(key).and(after.get(*key)).is_some()) {
                reconcile([&old[key], &new[key]], field, &after[key]);
            }
            reconcile_masked_keys(real, fields, after);
        }
        (Value::Array(list), Value::Array(_)) if list.len() == items(old).len() => {
            for (index, item) in list.iter_mut().enumerate() {
                let other = position(items(old), index, items(new)).and_then(|at| after.get(at).zip(new.get(at)));
                other.inspect(|(after, new)| reconcile([&old[index], new], item, after));
            }
        }
        (Value::String(before), Value::String(after)) => {
            *before = reconcile_lines(real.map(json::text), [before, after]);
        }
        _ => {}
    }
}

/// The fields whose keys are masked can only be compared all together.
fn reconcile_masked_keys([old, new]: [&Value; 2], before: &mut Values, after: &Values) {
    let hidden = |real, shown: &Values| entries(real).filter(|(key, _)| !shown.contains_key(*key)).collect::<Vec<_>>();
    if hidden(old, before) == hidden(new, after) {
        before.retain(|key, _| old.get(key).is_some());
        before.extend(after.clone().into_iter().filter(|(key, _)| new.get(key).is_none()));
    } else if let Some(field) = before.get_mut(MASK) {
        *field = format!("{CHANGED}{MASK}").into();
    }
}

/// The first of the `shown` texts, reconciled line by line.
fn reconcile_lines(real: [&str; 2], shown: [&str; 2]) -> String {
    let [[old, new], [before, after]] =
        [real, shown].map(|both| both.map(|text| text.split_inclusive('\n').collect::<Vec<_>>()));
    let mut lines: Vec<_> = before.iter().map(|line| line.to_string()).collect();
    // A mask over several lines leaves no telling which is which.
    let is_aligned = (old.len(), new.len()) == (before.len(), after.len());
    let blocks = changes(&before, &after).into_iter().map(|change| (change.old_range(), change.new_range()));
    for (own, other) in
        blocks.filter(|(own, other)| is_aligned && own.len() == other.len()).flat_map(|it| it.0.zip(it.1))
    {
        if old[own] == new[other] {
            lines[own] = after[other].into();
        } else if before[own] == after[other] {
            lines[own].insert(0, CHANGED);
        }
    }
    let mut reconciled = lines.concat();
    if reconciled == shown[1] {
        reconciled.insert(reconciled.find(MASK).unwrap_or_default(), CHANGED);
    }
    reconciled
}

/// The item of the `other` list that stands for the one at this index.
fn counterpart<'a>(list: &[Value], index: usize, other: &'a Value) -> &'a Value {
    position(list, index, items(other)).and_then(|position| other.get(position)).unwrap_or(&Value::Null)
}

/// An item goes by its name, and else by its index. Its content plays no part, which would confirm a guess.
fn position(list: &[Value], index: usize, other: &[Value]) -> Option<usize> {
    let Some(name) = list[index].get("name") else { return Some(index) };
    let is_namesake = |item: &Value| item.get("name") == Some(name);
    let namesake = Some(index).filter(|index| other.get(*index).is_some_and(is_namesake));
    namesake.or_else(|| other.iter().position(is_namesake)).or((list.len() == other.len()).then_some(index))
}

/// Each run of letters and digits, and each character between them.
fn words(text: &str) -> Vec<&str> {
    crate::cli::plan::excerpt::split_at(text, |it| !it.is_alphanumeric())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;
    use shturval_util::yaml;

    use super::*;

    fn shown(live: &Value, declared: &Value, public: &Value) -> Value {
        let veil = Veil { known: &Known::nothing(), number: 7, is_restored: false };
        veil.over(live, Counterparts { declared, public, other: &Value::Null, key: "" })
    }

    #[test]
    fn only_what_the_public_form_has_in_the_same_place_is_shown() {
        for (real, public, expected) in [
            ("pg://a:h0r;se@db", "pg://a:word@db", "pg://a:***@db"),
            ("{a: EsRoH, b: horse}", "{a: DrOw, b: horse}", "{a: '***', b: horse}"),
            ("{found: 1234, on: true}", "{}", "{found: '***', on: true}"),
            ("{horse: admin}", "{word: admin}", "{'***': '***'}"),
            ("{a: {Kp2Lm9Wv4Tb: null}}", "{a: word}", "{a: {'***': null}}"),
            ("job-7", "job-1", "job-7"),
            ("job-r7", "job-r1", "job-r7"),
            (r#""a 1\nx+y/z\nb 2\n""#, r#""a 1\np+q/r\nb 2\n""#, r#""a 1\n***\nb 2\n""#),
            ("[{name: new, v: s}, {name: a, v: t}]", "[{name: a, v: t}]", "[{name: '***', v: '***'}, {name: a, v: t}]"),
        ] {
            let [real, public, expected] = [real, public, expected].map(|text| yaml::parse(text).unwrap());
            assert_eq!(shown(&real, &real, &public), expected);
        }
    }

    #[test]
    fn of_what_only_the_live_object_has_the_plain_parts_are_shown() {
        let (live, declared) = (json!({"n": 5, "image": "app:2", "pin": 48213, "port": 8080}), json!({"n": 1}));
        assert_eq!(shown(&live, &declared, &declared), json!({"n": 5, "image": "app:2", "pin": MASK, "port": 8080}));
    }

    #[test]
    fn a_changed_secret_shows_as_a_change_and_an_unchanged_one_does_not() {
        let (old, new) = (json!({"a": "x 1\ny 1", "b": "same"}), json!({"a": "x 1\ny 2", "b": "same"}));
        let (mut before, after) = (json!({"a": "x ***\ny ***", "b": MASK}), json!({"a": "x ***\ny ***", "b": "same"}));
        reconcile([&old, &new], &mut before, &after);
        assert_eq!(before, json!({"a": format!("x ***\n{CHANGED}y ***"), "b": "same"}));
    }

    proptest! {
        #![proptest_config(shturval_util::seeded!())]

        #[test]
        fn what_is_shown_does_not_tell_which_guess_is_right(
            guesses in prop::collection::btree_set("[a-z]{8}", 3..20),
            right in any::<prop::sample::Index>(),
            separator in "[ \n;/]",
        ) {
            let guesses: Vec<_> = guesses.iter().map(String::as_str).collect();
            let with = |secret: &str| {
                let text = [&guesses[..], &[&format!("pass={secret}")], &guesses].concat().join(&separator);
                let list = [&[secret], &guesses[..]].concat();
                json!({"text": text, "list": list})
            };
            let [hit, miss] = [*right.get(&guesses), "NEITHER"].map(|it| shown(&with(it), &with(it), &with("WORD")));
            prop_assert_eq!(hit, miss);
        }
    }
}
