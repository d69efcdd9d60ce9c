//! Takes the secrets out of the values, and puts made-up words in their place.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::Value;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_util::json::{self, Values};
use shturval_util::secrets::stand_ins;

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
}

/// The new value in the place of a former one.
#[derive(Clone, Copy)]
struct Successor<'a> {
    real: &'a Value,
    public: &'a Value,
}

/// What is known of the former values as a whole.
struct Former<'a> {
    /// The texts that the cluster's manifests have, if a Secret may have given any other.
    inline: Option<HashSet<String>>,
    chart: &'a ChartText,
    known: &'a Known,
}

impl<'a> StandIns<'a> {
    pub fn new(scope: &'a Scope<'a>, snapshot: &'a Snapshot) -> Self {
        Self { scope, snapshot, count: 0, inline: HashMap::new() }
    }

    /// The snapshot without what Secrets give, and without the inline values that only the cluster has. None if it has
    /// neither. Those that are settings of the `chart` stay, so that it renders the same objects.
    pub fn snapshot(&mut self, chart: &ChartText) -> Option<Snapshot> {
        let mut public = self.snapshot.with_lost_nulls().unwrap_or_else(|| self.snapshot.clone());
        if !self.scope.has(SERVICE, public.service.name()) {
            self.hide_inline(&mut Arc::make_mut(&mut public.service).spec.customvalues, chart);
        }
        for patch in public.patches.iter_mut().filter(|patch| !self.scope.has(PATCH, &patch.name_any())) {
            self.hide_inline(&mut Arc::make_mut(patch).spec.customvalues, chart);
        }
        public.layers = public.layers.with_other_secrets(|value| map_texts(value, "", &mut |_, _| self.next()));
        (self.count > 0).then_some(public)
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
                let new = Successor { real: &new.real[key], public: &new.public[key] };
                (key.clone(), self.former_at(field, key, new, former))
            };
            return Value::Object(fields.iter().map(field).collect());
        }
        let texts = json::scalars(new.public);
        let staying: HashSet<_> = texts.iter().flat_map(|text| plain::pieces(text)).collect();
        let mut hide = |key: &str, text: &str| {
            if former.inline.as_ref().is_some_and(|inline| !inline.contains(text)) {
                return self.next();
            }
            let is_public = |piece: &str| {
                let is_harmless = plain::is_name(key, text) || plain::is_plain(piece) || former.chart.has(piece);
                staying.contains(piece) || (is_harmless && !former.known.has_part_of(piece))
            };
            plain::replace_pieces(text, |piece| {
                (self.inline.contains_key(piece) || !is_public(piece)).then(|| self.for_inline(piece))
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
        all.flat_map(|values| values.values()).flat_map(json::scalars).collect()
    }

    fn hide_inline(&mut self, values: &mut Values, chart: &ChartText) {
        let service = self.snapshot.service.name();
        let mut hide = |key: &str, text: &str| {
            let is_public = |piece: &str| {
                plain::is_name(key, text) || text == service || plain::is_setting(piece) || chart.has(piece)
            };
            plain::replace_pieces(text, |piece| (!is_public(piece)).then(|| self.for_inline(piece)))
        };
        *values = into_map(map_texts(&values.clone().into(), "", &mut hide));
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

/// The tree with what `replace` makes of each text or number and its key. An empty text stays, since a chart takes it
/// for a value that is not set.
fn map_texts(value: &Value, key: &str, replace: &mut impl FnMut(&str, &str) -> String) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, map_texts(field, key, replace))).collect(),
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
