//! Compares objects place by place with another rendering of their chart. That finds a former password even if the
//! chart has the same word elsewhere.

use std::borrow::Borrow;
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use serde_json::Value;

use super::signs::{EndSigns, surplus_series};
use super::{SEPARATORS, held_by, runs};
use crate::json::{self, text};

/// The fields that say what an object or a container is. Their texts are public.
const NAMING_FIELDS: [&str; 5] = ["apiVersion", "kind", "name", "namespace", "image"];

/// The keys that lead to a text. The items of a list share its place, since they may move.
type Place = Vec<String>;
/// How often each run of letters and digits stands in one place.
type Counts = HashMap<String, usize>;

/// A text of an object that may not be the chart's own, as when another rendering lacks it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Surplus {
    /// The key that it stands under, or `password` if that is not known.
    pub key: String,
    /// A phrase, a word or a part of one, as a message may quote it.
    pub text: String,
}

/// What the `real` objects have more than the `public` ones.
pub fn surplus<'a>(real: impl IntoIterator<Item = &'a Value>, public: &[impl Borrow<Value>]) -> BTreeSet<Surplus> {
    let mut found = BTreeSet::new();
    let real = Vec::from_iter(real);
    let taken: HashSet<_> = real.iter().map(|object| kind_and_name(object)).collect();
    for object in real {
        let counterparts: Vec<_> = counterparts(object, public, &taken).into_iter().map(texts_by_place).collect();
        for (place, texts) in texts_by_place(object) {
            let others: Vec<_> = counterparts.iter().filter_map(|other| other.get(&place)).collect();
            let (own, allowed) = (counts(&texts), &highest_counts(&others));
            let is_surplus = |run: &str| own.get(run) > allowed.get(run);
            let lines = texts.iter().flat_map(|text| text.lines()).filter(|line| runs(line).any(is_surplus));
            let neighbours = LazyCell::new(|| neighbours_in(&others));
            let signs = LazyCell::new(|| EndSigns::of(&texts, &others));
            let spans = lines.flat_map(|line| {
                let strays = strays(runs(line).filter(|run| !is_surplus(run)), &neighbours);
                let spans = spans(line, &|run| is_surplus(run) || strays.contains(&run));
                spans.into_iter().flat_map(|span| signs.around(line, span))
            });
            let replacements: Vec<_> = allowed.keys().filter(|run| allowed.get(*run) > own.get(*run)).collect();
            let parts = spans.flat_map(|span| parts(span, &replacements)).chain(surplus_series(&texts, &others));
            let key = place.last().cloned().unwrap_or_default();
            found.extend(parts.map(|part| Surplus { key: key.clone(), text: part.into() }));
        }
    }
    found
}

/// These texts, and each of their runs.
pub fn with_runs(mut texts: BTreeSet<Surplus>) -> BTreeSet<Surplus> {
    let parts = texts.iter().flat_map(|it| runs(&it.text).map(|run| Surplus { key: it.key.clone(), text: run.into() }));
    texts.append(&mut parts.collect());
    texts
}

fn kind_and_name(object: &Value) -> (&str, &str) {
    (text(&object["kind"]), text(&object["metadata"]["name"]))
}

/// The object with the same name. A name may have a revision or a random ending, so failing that, all of its kind whose
/// names no real object has `taken`.
fn counterparts<'a>(object: &Value, public: &'a [impl Borrow<Value>], taken: &HashSet<(&str, &str)>) -> Vec<&'a Value> {
    let of_kind = || public.iter().map(Borrow::<Value>::borrow).filter(|other| other["kind"] == object["kind"]);
    let namesakes: Vec<_> = of_kind().filter(|other| kind_and_name(other) == kind_and_name(object)).collect();
    if namesakes.is_empty() {
        of_kind().filter(|other| !taken.contains(&kind_and_name(other))).collect()
    } else {
        namesakes
    }
}

/// The runs of a line, with an empty one for either end.
fn between_ends<'a>(runs: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    [""].into_iter().chain(runs).chain([""]).collect()
}

/// Each two runs that follow one another, given the texts that several objects have in one place.
fn neighbours_in<'a>(places: &[&'a Vec<String>]) -> HashSet<[&'a str; 2]> {
    let lines = places.iter().copied().flatten().flat_map(|text| text.lines()).map(|line| between_ends(runs(line)));
    lines.flat_map(|line| line.array_windows().copied().collect::<Vec<_>>()).collect()
}

/// Those runs of a changed line that the rendering has only beside others, as in another branch of the template.
fn strays<'a>(runs: impl Iterator<Item = &'a str>, neighbours: &HashSet<[&str; 2]>) -> Vec<&'a str> {
    let is_stray = |&&[before, run, after]: &&[&str; 3]| {
        !neighbours.contains(&[before, run]) && !neighbours.contains(&[run, after])
    };
    between_ends(runs).array_windows().filter(is_stray).map(|[_, run, _]| *run).collect()
}

/// The highest count of each run, given the texts that several objects have in one place.
fn highest_counts(places: &[&Vec<String>]) -> Counts {
    let mut highest = Counts::new();
    for (run, count) in places.iter().flat_map(|texts| counts(texts)) {
        highest.entry(run).and_modify(|it| *it = count.max(*it)).or_insert(count);
    }
    highest
}

fn counts(texts: &[String]) -> Counts {
    let mut counts = Counts::new();
    texts.iter().flat_map(|text| runs(text)).for_each(|run| *counts.entry(run.into()).or_default() += 1);
    counts
}

fn texts_by_place(object: &Value) -> HashMap<Place, Vec<String>> {
    let mut texts = HashMap::from([(Place::new(), held_by(object))]);
    // Its schema is large, and has no password.
    if text(&object["kind"]) != "CustomResourceDefinition" {
        collect(object, &mut Place::new(), &mut texts);
    }
    texts
}

fn collect(tree: &Value, place: &mut Place, texts: &mut HashMap<Place, Vec<String>>) {
    match tree {
        Value::Object(fields) => {
            let is_data = place.last().is_some_and(|key| key == "data");
            let is_naming = |key: &str, field: &Value| field.is_string() && !is_data && NAMING_FIELDS.contains(&key);
            for (key, field) in fields.iter().filter(|(key, field)| !is_naming(key, field)) {
                place.push(key.clone());
                collect(field, place, texts);
                place.pop();
            }
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, place, texts)),
        _ => texts.entry(place.clone()).or_default().extend(json::scalars(tree)),
    }
}

/// Each longest stretch of a line whose runs are all surplus.
fn spans(line: &str, is_surplus: &impl Fn(&str) -> bool) -> Vec<Range<usize>> {
    let offset = |run: &str| run.as_ptr().addr() - line.as_ptr().addr();
    let runs: Vec<_> = runs(line).map(|run| (run, is_surplus(run))).collect();
    let series = runs.chunk_by(|(_, one), (_, other)| one == other).filter_map(|it| it.first().zip(it.last()));
    let series = series.filter(|((_, is_surplus), _)| *is_surplus);
    series.map(|((first, _), (last, _))| offset(first)..offset(last) + last.len()).collect()
}

/// The span, its words, and the span without what the template has joined to it, such as the option in `-padmin`. That
/// is found as the start or the end that it shares with one of the `replacements`, which the rendering has instead.
fn parts<'a>(span: &'a str, replacements: &[&String]) -> Vec<&'a str> {
    let words: Vec<_> = span.split(|it: char| it.is_whitespace() || SEPARATORS.contains(it)).collect();
    let others = || replacements.iter().filter(|run| !words.contains(&run.as_str()));
    let is_same = |(one, other): &(u8, u8)| one == other;
    let starts = others().map(|run| span.bytes().zip(run.bytes()).take_while(is_same).count());
    let ends = others().map(|run| span.bytes().rev().zip(run.bytes().rev()).take_while(is_same).count());
    // The new password may begin or end like the old one.
    let without_start = (1..=starts.max().unwrap_or(0)).filter_map(|length| span.get(length..));
    let without_end = (1..=ends.max().unwrap_or(0)).filter_map(|length| span.get(..span.len() - length));
    let unjoined = without_start.chain(without_end).filter(|rest| rest.len() > span.len() / 2);
    unjoined
        .chain(words)
        .chain(span.split_whitespace())
        .chain([span])
        .filter(|part| part.len() >= super::SHORTEST_SECRET)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_rendering_lacks_in_the_same_place_is_found() {
        for (real, public, expected) in [
            (json!({"a": "login as root"}), json!({}), "login login as root root"),
            (
                json!({"a": "log in with admin now", "b": "admin"}),
                json!({"a": "log in with  now", "b": "admin"}),
                "admin",
            ),
            (json!({"a": "user admin\npass admin"}), json!({"a": "user admin\npass "}), "admin"),
            (json!({"a": ["--user=root", "-padmin"]}), json!({"a": ["-p", "--user=root"]}), "admin padmin"),
            (
                json!({"a": "pg://root:my-own-phrase@db"}),
                json!({"a": "pg://:@db"}),
                "my-own-phrase root root:my-own-phrase root:my-own-phrase@",
            ),
            (json!({"a": "mysql -padmin"}), json!({"a": "mysql -pZq7vK2"}), "admin padmin"),
            (json!({"a": "login admin now"}), json!({"a": "no admin account"}), "admin login login admin now"),
            (json!({"a": "--pass (admin)."}), json!({"a": "--pass ."}), "(admin (admin) admin admin)"),
            (json!({"a": "login !@#$ ---- now"}), json!({"a": "login  ---- now"}), "!@#$"),
            (json!({"pin": 4821, "name": "admin"}), json!({}), "4821 admin"),
            (json!({"a": "the same"}), json!({"a": "the same", "b": "more"}), ""),
        ] {
            let [real, public] = [real, public].map(|data| json!({"kind": "ConfigMap", "data": data}));
            let found: BTreeSet<_> = surplus([&real], &[public]).into_iter().map(|it| it.text).collect();
            assert_eq!(Vec::from_iter(found).join(" "), expected);
        }
    }

    #[test]
    fn an_object_with_a_random_name_is_not_compared_with_another_that_has_kept_its_name() {
        let job = |name: &str, word: &str| json!({"kind": "Job", "metadata": {"name": name}, "args": ["run", word]});
        let real = [job("migrate-a", "admin"), job("seed", "admin")];
        let found = surplus(&real, &[job("migrate-b", ""), job("seed", "admin")]);
        assert_eq!(Vec::from_iter(found), [Surplus { key: "args".into(), text: "admin".into() }]);
    }
}
