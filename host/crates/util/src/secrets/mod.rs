//! Keeps what Secrets hold out of text for people. Helm, the API server and plugins all quote what they are given.

mod embedded;
mod mask;
mod names;
mod overlap;
mod places;
mod signs;
mod spellings;
pub mod stand_ins;
mod surplus;
mod weak;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::RwLock;
use serde_json::Value;

use self::mask::words_around;
use self::places::Places;
use self::spellings::{SHORTEST_PART, Spellings};
use crate::{base64_runs, json};

pub use self::embedded::{
    SHORTEST_PASSWORD, embedded, is_switch, mask_embedded, mask_urls, passwords_in, random_words,
};
pub use self::mask::MASK;
pub use self::names::{Names, STATUS_WORDS};
pub use self::overlap::Overlap;
pub use self::signs::is_sign;
pub use self::spellings::SHORTEST_SECRET;
pub use self::surplus::{Surplus, surplus, with_runs};
pub use self::weak::{COMMON_PASSWORDS, WeakPasswords};
pub use self::words::{PrivateWords, Words, mask_words, runs};

/// The fields of a Secret that have its content.
pub const SECRET_FIELDS: [&str; 2] = ["data", "stringData"];
/// The signs that stand between a password and its user, host or key.
const SEPARATORS: &str = ":@/=,;&\"'`()[]{}<>";
/// A secret longer than this may be a whole file, full of ordinary words.
const LONGEST_PASSWORD: usize = 64;
/// The shortest part of such a secret that is masked, unless it is a whole line.
const SHORTEST_PART_OF_FILE: usize = 12;
/// Beyond this many, the secrets that have been rotated are forgotten.
const MAX_REMEMBERED: usize = 10_000;

/// Secret texts, which cannot be printed or serialised. Its clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Texts>>);

type Spelt = BTreeMap<String, Spellings>;

#[derive(Default)]
struct Texts {
    /// Read from Secrets. They outlast a rotation, since an old Pod may still quote one.
    known: Spelt,
    /// They may have come from a Secret.
    suspected: Spelt,
    /// Anybody can read these elsewhere, so a mask would only tell that a Secret has them too.
    public: BTreeSet<String>,
    /// Those of the release, in which a secret may stand by chance.
    names: Names,
    /// Where the values have them, if a plugin must not see them.
    places: Places,
    /// The [`PrivateWords`] of objects that a plugin must not see.
    words: Option<(AhoCorasick, WeakPasswords)>,
}

impl Texts {
    fn hidden(&self) -> impl Iterator<Item = (&String, &Spellings)> {
        self.known.iter().chain(&self.suspected).filter(|(secret, _)| !self.public.contains(*secret))
    }

    fn mask(&self, text: &str) -> String {
        let masked = self.mask_secrets(text);
        let Some((foreign, weak)) = &self.words else { return masked };
        let found = foreign.find_overlapping_iter(&masked).map(|found| found.range());
        mask::mask_ranges(&masked, found.chain(weak.places(&masked)).collect())
    }

    fn mask_secrets(&self, text: &str) -> String {
        if self.hidden().next().is_none() {
            return text.into();
        }
        let has_secret = |inner: &str| inner.len() >= SHORTEST_PART && self.mask_secrets(inner) != inner;
        let text = &*base64_runs::replace(text, |_, inner| has_secret(inner).then(|| MASK.into()));
        let mut found = self.parts_in(text);
        found.retain(|range| !self.has_only_public_words(words_around(text, range)));
        for (secret, spellings) in self.hidden() {
            let whole = spellings.whole.iter().flat_map(|spelling| text.match_indices(spelling));
            let whole = whole.map(|(start, spelling)| start..start + spelling.len());
            found.extend(whole.filter(|range| !self.is_in_public_word(text, range)));
            found.extend(as_whole_value(text, secret));
        }
        found.retain(|range| !self.names.have_word(&text[range.clone()]) || !self.names.explain(text, range));
        found.retain(|range| !names::is_in_path_of_template(text, range));
        mask::mask_ranges(text, found)
    }

    fn has_only_public_words(&self, text: &str) -> bool {
        let public = || self.public.iter().map(String::as_str).chain([STATUS_WORDS]).flat_map(runs);
        runs(text).next().is_some() && runs(text).all(|run| public().any(|word| word == run))
    }

    /// Whether this range is only a part of a public word, as the user `postgres` is of the name `postgresql`.
    fn is_in_public_word(&self, text: &str, range: &Range<usize>) -> bool {
        let word = words_around(text, range);
        word.len() > range.len() && word.chars().all(char::is_alphanumeric) && self.has_only_public_words(word)
    }

    /// Where the text has a part of a secret that no public text has too.
    fn parts_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for length in [SHORTEST_PART, SHORTEST_PART_OF_FILE] {
            let mut secrets = self.hidden().filter(|(secret, _)| shortest_part(secret) == length).peekable();
            if secrets.peek().is_none() {
                continue;
            }
            let runs: HashSet<_> = text.as_bytes().windows(length).collect();
            let sources = secrets.flat_map(|(_, spellings)| &spellings.in_parts);
            let mut shared: HashSet<_> =
                sources.flat_map(|source| source.as_bytes().windows(length)).filter(|run| runs.contains(run)).collect();
            if shared.is_empty() {
                continue;
            }
            self.public
                .iter()
                .flat_map(|public| public.as_bytes().windows(length))
                .for_each(|run| _ = shared.remove(run));
            let starts = text.as_bytes().windows(length).enumerate().filter(|(_, run)| shared.contains(run));
            found.extend(
                starts.map(|(start, _)| text.floor_char_boundary(start)..text.ceil_char_boundary(start + length)),
            );
        }
        found
    }

    fn add(&mut self, secret: &str) {
        if !self.known.contains_key(secret) {
            self.known.insert(secret.into(), Spellings::of(secret));
        }
    }
}

impl Secrets {
    /// Adds a text that has been read from a Secret.
    pub fn add(&self, secret: &str) {
        self.0.write().add(secret);
    }

    /// The same for a text of ordinary words, which is masked only where it stands whole.
    pub fn add_whole(&self, secret: &str) {
        self.0.write().known.insert(secret.into(), Spellings::of_whole(secret));
    }

    /// The same for one that is masked although a manifest has it too, until the next renewal.
    pub fn insist_on(&self, secret: &str) {
        let texts = &mut *self.0.write();
        texts.public.remove(secret);
        texts.known.entry(secret.into()).or_insert_with(|| Spellings::of_whole(secret));
    }

    /// Has these words masked too. Fails if there are too many to search for.
    pub fn add_words(&self, words: &PrivateWords) -> anyhow::Result<()> {
        self.0.write().words = Some((words.automaton()?, words.weak.clone()));
        Ok(())
    }

    /// A copy that masks only whole secrets, and the passwords in them. It is for texts that a stranger can shape, who
    /// could otherwise guess a secret piece by piece.
    pub fn only_whole(&self) -> Self {
        let copy = Self::default();
        for (secret, _) in self.0.read().hidden() {
            passwords_in(secret).into_iter().chain([&**secret]).for_each(|text| copy.add_whole(text));
        }
        copy
    }

    /// Adds what is `known`, and replaces what is `suspected` and what is `public`, all in one step.
    pub fn renew(&self, known: BTreeSet<String>, suspected: BTreeSet<String>, public: BTreeSet<String>) {
        let texts = &mut *self.0.write();
        if texts.known.len() > MAX_REMEMBERED {
            texts.known.clear();
        }
        known.iter().for_each(|secret| texts.add(secret));
        let unknown = suspected.difference(&public).filter(|secret| !texts.known.contains_key(*secret));
        texts.suspected = unknown.map(|secret| (secret.clone(), Spellings::of(secret))).collect();
        texts.public = public;
    }

    /// Tells it the names of the release. A secret that is one of their words is left where it stands as a name.
    pub fn set_names(&self, names: Names) {
        self.0.write().names = names;
    }

    /// An empty set that knows the same names.
    pub fn with_only_names(&self) -> Self {
        Self(Arc::new(RwLock::new(Texts { names: self.0.read().names.clone(), ..Texts::default() })))
    }

    /// Notes that the `real` values have a secret wherever the `public` ones have something else.
    pub fn add_places(&self, real: &Value, public: &Value) {
        self.0.write().places.add(real, public, &mut Vec::new());
    }

    /// Masks whatever the values have in such a place.
    pub fn mask_places(&self, values: &mut Value) {
        self.0.read().places.mask(values, &mut Vec::new());
    }

    /// Those that this mask leaves alone, because they are spelt like a public text.
    pub fn also_public(&self) -> Vec<String> {
        let texts = self.0.read();
        texts.known.keys().filter(|secret| texts.public.contains(*secret)).cloned().collect()
    }

    /// Those that are ordinary words, and so may stand in a name by chance.
    pub fn ordinary_words(&self) -> Vec<String> {
        self.0.read().hidden().map(|(secret, _)| secret).filter(|secret| names::is_word(secret)).cloned().collect()
    }

    /// Whether no text is known to be a secret.
    pub fn is_empty(&self) -> bool {
        self.0.read().known.is_empty()
    }

    /// Whether this very text is a secret, however short.
    pub fn contains(&self, text: &str) -> bool {
        let texts = self.0.read();
        (texts.known.contains_key(text) || texts.suspected.contains_key(text)) && !texts.public.contains(text)
    }

    /// Whether a text or number somewhere in the value has a secret that has been read from a Secret.
    pub fn occur_in(&self, value: &Value) -> bool {
        let texts = self.0.read();
        if texts.known.is_empty() {
            return false;
        }
        let scalars = json::scalars(value);
        let occurs = |secret: &String, spellings: &Spellings| {
            scalars.contains(secret) || scalars.iter().any(|text| spellings.whole.iter().any(|it| text.contains(it)))
        };
        texts.known.iter().any(|(secret, spellings)| !texts.public.contains(secret) && occurs(secret, spellings))
    }

    /// The text without the secrets. It has to be masked before it is cut, or a part of one could stay.
    pub fn mask(&self, text: &str) -> String {
        self.0.read().mask(text)
    }

    /// Masks each of these names of objects in place.
    pub fn mask_names<'a>(&self, names: impl IntoIterator<Item = &'a mut String>) {
        // By itself, a name could not be told from a password.
        let kind = "Pod ";
        for name in names {
            *name = self.mask(&format!("{kind}{name}")).strip_prefix(kind).unwrap_or(MASK).into();
        }
    }

    /// Masks every text and number of a tree in place.
    pub fn mask_tree(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.contains(text) => *value = MASK.into(),
            Value::String(text) => *text = self.mask(text),
            Value::Number(number) if self.contains(&number.to_string()) => *value = MASK.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_tree(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_tree(field)),
            _ => {}
        }
    }

    /// Masks each of these texts in place.
    pub fn mask_all<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        texts.into_iter().for_each(|text| *text = self.mask(text));
    }
}

/// The bytes of an entry in the `data` of a manifest's Secret. The API server skips line breaks in it.
pub fn decode_data(value: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(json::text(value).replace(['\r', '\n'], "")).ok()
}

/// What the API server makes of a Secret's `data` and `stringData`.
pub fn contents(secret: &Value) -> BTreeMap<String, Vec<u8>> {
    let decode = |(key, value): (&String, &Value)| Some((key.clone(), decode_data(value)?));
    let plain = json::entries(&secret["stringData"]).map(|(key, value)| (key.clone(), json::text(value).into()));
    json::entries(&secret["data"]).filter_map(decode).chain(plain).collect()
}

/// The texts that an object holds if it is a Secret, without the white space around them.
pub fn held_by(object: &Value) -> Vec<String> {
    if object["kind"] != "Secret" {
        return Vec::new();
    }
    // Unlike its `contents`, this includes an entry of `data` that `stringData` overrides.
    let decoded = json::entries(&object["data"]).filter_map(|(_, value)| decode_data(value));
    let plain = json::entries(&object["stringData"]).map(|(_, value)| json::text(value).into());
    decoded.chain(plain).map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()).collect()
}

/// Puts this text in the place of all that an object holds, if it is a Secret.
pub fn replace_data(object: &mut Value, stand_in: &str) {
    for field in SECRET_FIELDS.into_iter().filter(|_| object["kind"] == "Secret").collect::<Vec<_>>() {
        let entries = object.get_mut(field).and_then(Value::as_object_mut);
        entries.into_iter().flatten().for_each(|(_, value)| *value = stand_in.into());
    }
}

/// Where a short secret stands in quotes, or is the value of a line of YAML.
fn as_whole_value(text: &str, secret: &str) -> Vec<Range<usize>> {
    if secret.is_empty() || secret.len() >= SHORTEST_SECRET {
        return Vec::new();
    }
    let is_whole = |range: &Range<usize>| {
        let (before, after) = (&text[..range.start], &text[range.end..]);
        let is_quoted = before.ends_with(['"', '\'']) && after.starts_with(['"', '\'', '\\']);
        is_quoted || (before.ends_with(": ") && (after.is_empty() || after.starts_with('\n')))
    };
    text.match_indices(secret).map(|(start, _)| start..start + secret.len()).filter(is_whole).collect()
}

fn shortest_part(secret: &str) -> usize {
    if secret.len() <= LONGEST_PASSWORD { SHORTEST_PART } else { SHORTEST_PART_OF_FILE }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use proptest::prelude::*;

    use super::*;

    fn texts(texts: &[&str]) -> BTreeSet<String> {
        texts.iter().map(|text| text.to_string()).collect()
    }

    #[test]
    fn a_secret_is_masked_however_it_is_quoted() {
        for (secret, text, expected) in [
            ("hunter2", "hunter2, aHVudGVyMg== and hunter", "***, *** and hunter"),
            ("hunter2\n", "a hunter2 b aHVudGVyMgo=", "a *** b ***"),
            (r#"a"b<c d"#, r#"a\"b<c d a\"b\u003cc d a\\\"b<c d a%22b%3Cc+d"#, "*** *** *** ***"),
            ("it's", "key: 'it''s'", "key: '***'"),
            ("first line\nsecond line", "first line second line, or second line", "***, or ***"),
            ("abc", "abc is \"abc\", and key: abc\n", "abc is \"***\", and key: ***\n"),
            ("it's a\u{a0}b\x1b", r#""it's a\u00a0b\x1b""#, r#""***""#),
            ("a'b'c", r"'a\'b\'c'", "'***'"),
            ("*Generated1 #2", "unknown anchor 'Generated1'", "unknown anchor '***'"),
            ("one two three four five six", "v: one two three\n  four five six", "v: ***\n ***"),
            ("73914682", "7.3914682e+07 or 73,914,682", "*** or ***"),
            (
                "a rule: any container is in CrashLoopBackOff",
                "container is in CrashLoopBackOff",
                "container is in CrashLoopBackOff",
            ),
            ("postgres", "(postgresql/templates/a.yaml:4:2): postgres", "(postgresql/templates/a.yaml:4:2): ***"),
            ("swordfish", "get https://git/swordfish/templates/a", "get https://git/***/templates/a"),
            ("", "a: \n\"\"", "a: \n\"\""),
        ] {
            let secrets = Secrets::default();
            secrets.add(secret);
            assert_eq!(secrets.mask(text), expected);
        }
    }

    #[test]
    fn what_is_known_outlasts_a_renewal_and_what_is_public_is_shown() {
        let secrets = Secrets::default();
        secrets.renew(texts(&["rotated", "postgres"]), texts(&["former"]), texts(&["postgres"]));
        assert_eq!(secrets.mask("rotated postgres former"), "*** postgres ***");
        secrets.renew(texts(&["current"]), texts(&[]), texts(&[]));
        assert_eq!(secrets.mask("rotated current former"), "*** *** former");
        secrets.renew(texts(&["u:p@shop-database/x"]), texts(&[]), texts(&["shop-database"]));
        assert_eq!(secrets.mask("shop-database-0 has u:p@shop-database/x"), "shop-database-0 has ***");
        secrets.renew(texts(&["postgres"]), texts(&[]), texts(&["bitnami/postgresql"]));
        assert_eq!(secrets.mask("db-postgresql-0: psql -Upostgres, postgres"), "db-postgresql-0: psql -U***, ***");
    }

    proptest! {
        #![proptest_config(crate::seeded!())]

        #[test]
        fn no_secret_survives_in_any_text_or_in_its_base64(around in "(.{0,5})", secret in "[a-zя\"']{9,20}") {
            let (secrets, text) = (Secrets::default(), format!("{around}{secret}{around}"));
            secrets.add(&secret);
            prop_assert!(!secrets.mask(&text).contains(&secret));
            prop_assert!(secrets.mask(&BASE64_STANDARD.encode(&text)).contains(MASK));
        }
    }
}
