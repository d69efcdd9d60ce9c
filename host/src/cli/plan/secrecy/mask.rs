//! The values, objects and messages of one change, as they may be shown.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use shturval_api::ObjectRef;
use shturval_policy::release::ReleaseName;
use shturval_util::json::{self, Values, text};
use shturval_util::secrets::{MASK, Words, mask_words, runs};

use super::guesses::Guesses;
use super::known::Known;
use super::message::{self, Sources};
use super::plain::{self, ChartText};
use super::veil::{self, CHANGED, Counterparts, Veil};

/// One side of a change, with its public form.
#[derive(Clone, Default)]
pub struct Revision {
    /// Its number in the release's history.
    pub number: u32,
    pub chart: Arc<ChartText>,
    pub values: Values,
    pub public_values: Values,
    /// With the chart's hooks.
    pub objects: Vec<Value>,
    /// None if the chart is not at hand, or cannot be rendered without secrets.
    pub public_objects: Option<Vec<Value>>,
    /// See [`Veil::is_restored`].
    pub is_restored: bool,
}

/// Masks a change from one revision to another.
pub struct Mask {
    sides: [Side; 2],
    known: Known,
    guesses: Guesses,
    release: ReleaseName,
}

struct Side {
    revision: Revision,
    /// By the key of an object: its position, and that of its public form.
    pairs: HashMap<[String; 4], (usize, usize)>,
}

impl Side {
    fn new(revision: Revision, namespace: &str) -> Self {
        let keys = |objects: &[Value]| -> HashMap<_, _> {
            objects.iter().enumerate().map(|(position, it)| (ObjectRef::of(it).key(namespace), position)).collect()
        };
        let (real, mut public) =
            (keys(&revision.objects), keys(revision.public_objects.as_deref().unwrap_or_default()));
        let (mut pairs, mut unpaired) = (HashMap::new(), Vec::new());
        for (key, position) in real {
            match public.remove(&key) {
                Some(other) => drop(pairs.insert(key, (position, other))),
                None => unpaired.push((key, position)),
            }
        }
        // Their names have a secret or a number in them, or their namespace has been taken out.
        // The best matches go first, so that an object without a public form does not take another's.
        unpaired.sort_by_cached_key(|(key, _)| (Reverse(closest(key, &public)), key.clone()));
        for (key, position) in unpaired {
            let other = closest(&key, &public).and_then(|(_, other)| public.remove(&other));
            pairs.extend(other.map(|other| (key, (position, other))));
        }
        Self { revision, pairs }
    }

    /// The object with this key as it is declared, and its public form. Both are null if it has none.
    fn forms(&self, key: &[String; 4]) -> [&Value; 2] {
        let Revision { objects, public_objects, .. } = &self.revision;
        let forms = self.pairs.get(key).zip(public_objects.as_ref());
        forms.map_or([&Value::Null; 2], |((own, other), public)| [&objects[*own], &public[*other]])
    }

    /// The words of its public values, of the names of its public objects, and of its release and revision.
    fn public_words(&self, release: &ReleaseName) -> Words {
        let Revision { number, public_values, public_objects, .. } = &self.revision;
        let names = public_objects.iter().flatten().map(|object| &object["metadata"]["name"]);
        let mut words = Words::of(public_values.values().chain(names));
        words.add(public_values.keys().chain([&release.namespace, &release.name, &number.to_string()]));
        words
    }
}

/// Of the `others` of its kind, the key whose name has the longest beginning in common with this one's, and that length.
fn closest(key: &[String; 4], others: &HashMap<[String; 4], usize>) -> Option<(usize, [String; 4])> {
    let likeness = |other: &[String; 4]| key[3].chars().zip(other[3].chars()).take_while(|(a, b)| a == b).count();
    let same_kind = others.iter().filter(|(other, _)| other[..2] == key[..2]);
    let best = same_kind.max_by_key(|(other, position)| (likeness(other), **position));
    best.map(|(other, _)| (likeness(other), other.clone()))
}

impl Mask {
    /// For the `revisions` before and after.
    pub fn new(release: &ReleaseName, revisions: [Revision; 2], known: Known) -> Self {
        let namespace = &release.namespace;
        let values = revisions.each_ref().map(|revision| &revision.public_values);
        let objects: Vec<_> = revisions.iter().flat_map(|revision| revision.public_objects.iter().flatten()).collect();
        let guesses = Guesses::new(&values, &objects, namespace);
        let sides = revisions.map(|revision| Side::new(revision, namespace));
        Self { sides, known, guesses, release: release.clone() }
    }

    /// The values before and after.
    pub fn values(&self) -> [&Values; 2] {
        self.sides.each_ref().map(|side| &side.revision.values)
    }

    /// The `value` that one side has at this path, as it may be shown.
    pub fn value(&self, side: usize, value: &Value, path: &[&str]) -> Value {
        let (revision, nothing) = (&self.sides[side].revision, &Value::Null);
        let root = path.first().and_then(|key| revision.public_values.get(*key));
        let public = path.iter().skip(1).fold(root.unwrap_or(nothing), |map, key| &map[key]);
        let veil = Veil { is_restored: false, ..self.veil(side) };
        let key = path.last().unwrap_or(&"");
        let mut shown = veil.over(value, Counterparts { declared: value, public, other: nothing, key });
        // Without the objects, there is no telling which text is bound for a Secret.
        if revision.public_objects.is_none() && revision.objects.is_empty() && !shown.is_number() {
            let places = Counterparts { declared: nothing, public: nothing, other: nothing, key };
            shown = Veil { known: &Known::anything(), ..veil }.over(&shown, places);
        }
        self.guesses.mask_value(&shown, path)
    }

    /// The path of a value, without the keys that only the real values have.
    pub fn path(&self, path: &[&str]) -> String {
        let roots =
            self.sides.each_ref().map(|side| path.first().and_then(|key| side.revision.public_values.get(*key)));
        let shown = |(depth, key): (usize, &&'_ str)| {
            let is_in = |root: &&Value| path[1..=depth].iter().try_fold(*root, |map, key| map.get(key)).is_some();
            if plain::is_short_key(key) || roots.iter().flatten().any(is_in) { key.to_string() } else { MASK.into() }
        };
        let keys: Vec<_> = path.iter().enumerate().map(shown).collect();
        json::dotted(&keys.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// An object before and after, as it may be shown once [`Self::text`] has been applied to its texts.
    pub fn objects(&self, real: [&Value; 2]) -> [Value; 2] {
        let key = ObjectRef::of(real[1]).key(&self.release.namespace);
        let forms = self.sides.each_ref().map(|side| side.forms(&key));
        let [mut before, after] = [0, 1].map(|side| {
            let ([declared, public], [_, other]) = (forms[side], forms[1 - side]);
            let mut shown = self.veil(side).over(real[side], Counterparts { declared, public, other, key: "" });
            for key in ["apiVersion", "kind"].into_iter().filter(|key| real[side].get(key).is_some()) {
                shown[key] = real[side][key].clone();
            }
            shown
        });
        veil::reconcile(real, &mut before, &after);
        [before, after]
    }

    /// The name of each object, and how it may be shown.
    pub fn names(&self) -> impl Iterator<Item = (String, String)> {
        self.sides.iter().enumerate().flat_map(move |(position, side)| {
            let public_words = side.public_words(&self.release);
            side.revision.objects.iter().filter_map(move |object| {
                let [_, public] = side.forms(&ObjectRef::of(object).key(&self.release.namespace));
                let [name, public] = [object, public].map(|object| text(&object["metadata"]["name"]));
                let shown = match public {
                    // Nothing tells which of its words a secret has given.
                    "" => {
                        let is_public = |run: &str| public_words.has(run) || side.revision.chart.has(run);
                        Some(plain::with_only(name, is_public)).filter(|shown| shown != name)?
                    }
                    _ => self.veil(position).over_text(name, public),
                };
                Some((name.into(), shown))
            })
        })
    }

    /// A text that has been made from public forms.
    pub fn text(&self, text: &str) -> String {
        self.guesses.mask_text(&text.replace(CHANGED, ""))
    }

    /// Why the API server refuses the `sent` object. It may quote that, or the `live` one.
    pub fn refusal(&self, message: &str, sent: &Value, live: Option<&Value>) -> String {
        let key = ObjectRef::of(sent).key(&self.release.namespace);
        let [[old, old_public], [new, new_public]] = self.sides.each_ref().map(|side| side.forms(&key));
        let identity = json!([sent["apiVersion"], sent["kind"], self.release.namespace]);
        let (mut real, public) = (Words::of([old, new]), Words::of([old_public, new_public, &identity]));
        let fields = live.into_iter().chain([sent]).flat_map(json::entries);
        fields.filter(|(key, _)| *key != "status").for_each(|(_, field)| message::add_doubtful(&mut real, field));
        self.text(&Sources { real, public, is_open: false, sent: [new, new_public] }.mask(message))
    }

    /// Why the chart cannot be rendered. The `public` form's error stands for it, if both are about the same places.
    pub fn failure(&self, error: &str, public: Option<&str>, has_secrets: bool) -> String {
        if let Some(public) = public.filter(|public| message::have_same_cause(error, public)) {
            // To compare the two errors would confirm a guess.
            let caveat = if has_secrets { "rendered without secrets and `lookup`: " } else { "" };
            return format!("{caveat}{}", self.text(public));
        }
        // It may quote what `lookup` has found. To show the words of the new values would confirm a guess at that.
        let [old, new] = &self.sides;
        let (real, mut public) = (Words::of(new.revision.values.values()), old.public_words(&self.release));
        public.add([new.revision.chart.text()]);
        let error =
            mask_words(&self.known.mask(error), |word| runs(word).any(|run| real.has(run)) && public.lack(word));
        self.text(&Sources { real, public, is_open: true, sent: [&Value::Null; 2] }.mask(&error))
    }

    fn veil(&self, side: usize) -> Veil<'_> {
        let Revision { number, is_restored, .. } = self.sides[side].revision;
        Veil { known: &self.known, number, is_restored }
    }
}
