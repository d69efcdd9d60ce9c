//! Takes the secrets out of the values, and puts made-up words in their place.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::Value;
use shturval_helm::redact::{holds_secret, key_of_field, sounds_secret};
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{self, Values};
use shturval_util::secrets::{is_switch, stand_ins};

use super::known::Known;
use super::plain::{self, ChartText};
use crate::cli::plan::scope::{PATCH, SERVICE, Scope};

/// Hands out the words for one service.
pub struct StandIns<'a> {
    scope: &'a Scope<'a>,
    snapshot: &'a Snapshot,
    /// How many have been handed out.
    count: usize,
    /// An inline text gets the same word wherever it stands. A Secret's does not, which would confirm a guess.
    inline: HashMap<String, String>,
    /// Whether the numbers and the words of the chart stay in a Secret's file of values.
    pub keeps_settings: bool,
}

/// The new value in the place of a former one.
#[derive(Clone, Copy)]
struct Successor<'a> {
    real: &'a Value,
    public: &'a Value,
}

/// What is known of the former values as a whole.
struct Former<'a> {
    /// The keys and texts that the cluster's manifests have, if a Secret may have given any other.
    inline: Option<HashSet<String>>,
    chart: &'a ChartText,
    known: &'a Known,
}

impl Former<'_> {
    fn is_public_key(&self, key: &str) -> bool {
        let is_inline = self.inline.as_ref().is_none_or(|inline| inline.contains(key));
        (is_inline && plain::is_key(key)) || plain::is_short_key(key) || self.chart.has(key)
    }
}

impl<'a> StandIns<'a> {
    pub fn new(scope: &'a Scope<'a>, snapshot: &'a Snapshot) -> Self {
        Self { scope, snapshot, count: 0, inline: HashMap::new(), keeps_settings: false }
    }

    /// The snapshot without what Secrets give, and without the inline values that only the cluster has. None if it has
    /// neither. Those that are settings of the `chart` stay, so that it renders the same objects.
    pub fn snapshot(&mut self, chart: &ChartText) -> Option<Snapshot> {
        let mut public = self.snapshot.with_lost_nulls().unwrap_or_else(|| self.snapshot.clone());
        let given = self.scope.values_in_files(SERVICE, public.service.name());
        self.hide_inline(&mut Arc::make_mut(&mut public.service).spec.customvalues, given, chart);
        for patch in &mut public.patches {
            let given = self.scope.values_in_files(PATCH, &patch.name_any());
            self.hide_inline(&mut Arc::make_mut(patch).spec.customvalues, given, chart);
        }
        public.layers = public.layers.with_other_secrets(|content| self.hide_secret(content, chart));
        (self.count > 0).then_some(public)
    }

    fn hide_secret(&mut self, content: &Value, chart: &ChartText) -> Value {
        let keeps_settings = self.keeps_settings && content.is_object();
        let content = self.without_token_keys(content, &|key| plain::is_short_key(key) || chart.has(key));
        map_texts(&content, "", &mut |key, text| {
            let is_setting = || plain::is_quantity(key, text) || chart.offers(key, text);
            if keeps_settings && !sounds_secret(key) && is_setting() { text.into() } else { self.next() }
        })
    }

    /// The tree with a word for each key that is not public.
    fn without_token_keys(&mut self, tree: &Value, is_public: &dyn Fn(&str) -> bool) -> Value {
        let mut field = |(key, field): (&String, &Value)| {
            (if is_public(key) { key.clone() } else { self.for_inline(key) }, self.without_token_keys(field, is_public))
        };
        match tree {
            Value::Object(fields) => Value::Object(fields.iter().map(&mut field).collect()),
            Value::Array(items) => items.iter().map(|item| self.without_token_keys(item, is_public)).collect(),
            _ => tree.clone(),
        }
    }

    /// The values with a word for each text, for when nothing is known about them.
    pub fn for_all(&mut self, values: &Values) -> Values {
        into_map(map_texts(&values.clone().into(), "", &mut |_, _| self.next()))
    }

    /// The values of a stored revision. What the `new` values have too is treated as there: they are given as they are,
    /// and without their secrets. Of all else, only what is plain and inline stays.
    pub fn former(&mut self, revision: &Release, new: [&Values; 2], chart: &ChartText, known: &Known) -> Values {
        let has_secrets = self.snapshot.history.secret_values.contains_key(&revision.revision);
        let former = Former { inline: has_secrets.then(|| self.inline_texts()), chart, known };
        let [real, public] = &new.map(|values| Value::from(values.clone()));
        into_map(self.former_at(&revision.values.clone().into(), "", Successor { real, public }, &former))
    }

    fn former_at(&mut self, value: &Value, key: &str, new: Successor, former: &Former) -> Value {
        if json::same(value, new.real) && !new.public.is_null() {
            return new.public.clone();
        }
        if let Value::Object(fields) = value {
            let field = |(key, field): (&String, _)| {
                let is_public = former.is_public_key(key) || !new.public[key].is_null();
                let shown = if is_public { key.clone() } else { self.for_inline(key) };
                let new = Successor { real: &new.real[key], public: &new.public[&shown] };
                (shown, self.former_at(field, key, new, former))
            };
            return Value::Object(fields.iter().map(field).collect());
        }
        let texts = json::scalars(new.public);
        let staying: HashSet<_> = texts.iter().flat_map(|text| plain::pieces(text)).collect();
        let is_inline_now = !new.real.is_null() && json::same(new.real, new.public);
        let value = &if value.is_array() && !is_inline_now {
            self.without_token_keys(value, &|key| former.is_public_key(key))
        } else {
            value.clone()
        };
        let mut hide = |key: &str, text: &str| {
            // The cluster has forgotten where it came from, once its successor has been applied.
            if is_inline_now && plain::is_quantity(key, text) && !sounds_secret(key) {
                return text.into();
            }
            if former.inline.as_ref().is_some_and(|inline| !inline.contains(text)) {
                return self.next();
            }
            let is_public = |own_key: &str, piece: &str| {
                staying.contains(piece)
                    || (is_harmless([key, own_key], text, piece, former.chart) && !former.known.has_part_of(piece))
            };
            plain::replace_pieces(key, text, |own_key, piece| {
                (self.inline.contains_key(piece) || !is_public(own_key, piece)).then(|| self.for_inline(piece))
            })
        };
        let mut hidden = map_texts(value, key, &mut hide);
        // A secret that stays in its place in a list keeps its word.
        for (index, item) in hidden.as_array_mut().into_iter().flatten().enumerate() {
            if json::same(&value[index], &new.real[index]) && !new.public[index].is_null() {
                item.clone_from(&new.public[index]);
            }
        }
        hidden
    }

    /// Those of the service and its patches before the files are applied, and those that its status shows.
    fn inline_texts(&self) -> HashSet<String> {
        let (before, name) = (self.scope.before, self.snapshot.service.name());
        let service = before.services.get(name);
        let applied = service.map(|service| shturval_policy::memory::Memory::load(service).values().clone());
        let patches = before.patches.values().filter(|patch| patch.target() == name).map(|it| &it.spec.customvalues);
        let all = patches.chain(service.map(|service| &service.spec.customvalues)).chain(&applied);
        let trees = all.map(|values| Value::from(values.clone()));
        trees.flat_map(|tree| json::keys(&tree).into_iter().chain(json::scalars(&tree))).collect()
    }

    /// `given` are those that the files have for the same object. Any other may have been set by hand.
    fn hide_inline(&mut self, values: &mut Values, given: &Value, chart: &ChartText) {
        *values = into_map(self.inline_at(&values.clone().into(), "", given, chart));
    }

    fn inline_at(&mut self, value: &Value, key: &str, given: &Value, chart: &ChartText) -> Value {
        if json::same(value, given) {
            return value.clone();
        }
        if let Value::Object(fields) = value {
            let field = |(key, field): (&String, _)| {
                let is_public = given.get(key).is_some() || plain::is_key(key) || chart.has(key);
                (
                    if is_public { key.clone() } else { self.for_inline(key) },
                    self.inline_at(field, key, &given[key], chart),
                )
            };
            return Value::Object(fields.iter().map(field).collect());
        }
        // kubectl replaces a list whole, and may only have dropped its nulls.
        if given.is_array() {
            return value.clone();
        }
        let service = self.snapshot.service.name();
        let value = self.without_token_keys(value, &|key| plain::is_key(key) || chart.has(key));
        map_texts(&value, key, &mut |key, text| {
            plain::replace_pieces(key, text, |own_key, piece| {
                let is_public = text == service || is_harmless([key, own_key], text, piece, chart);
                (!is_public).then(|| self.for_inline(piece))
            })
        })
    }

    fn for_inline(&mut self, piece: &str) -> String {
        let word = self.inline.get(piece).cloned().unwrap_or_else(|| self.next());
        self.inline.insert(piece.into(), word.clone());
        word
    }

    fn next(&mut self) -> String {
        self.count += 1;
        stand_ins::word(self.count)
    }
}

/// Whether a piece of an inline text cannot be a password, given the key of the text and its own.
fn is_harmless([key, own_key]: [&str; 2], text: &str, piece: &str, chart: &ChartText) -> bool {
    let is_choice = || chart.offers(own_key, piece) && !plain::is_common_password(piece);
    let is_setting = plain::is_name(key, text) || plain::is_plain(own_key, piece) || is_choice();
    is_setting && (!holds_secret(key) || is_switch(text))
}

/// The tree with what `replace` makes of each text or number and its key. An empty text stays, since a chart takes it
/// for a value that is not set.
fn map_texts(value: &Value, key: &str, replace: &mut impl FnMut(&str, &str) -> String) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key, map_texts(field, key_of_field(value, key), replace))).collect()
        }
        Value::Array(items) => items.iter().map(|item| map_texts(item, key, replace)).collect(),
        Value::String(text) if !text.is_empty() => replace(key, text).into(),
        Value::Number(number) => {
            let replaced = replace(key, &number.to_string());
            if replaced == number.to_string() { value.clone() } else { replaced.into() }
        }
        _ => value.clone(),
    }
}

fn into_map(tree: Value) -> Values {
    serde_json::from_value(tree).unwrap_or_default()
}
