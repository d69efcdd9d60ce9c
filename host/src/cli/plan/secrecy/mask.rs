//! The values, objects and messages of one change, as they may be shown.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;
use shturval_api::ObjectRef;
use shturval_util::json::{Values, text};
use shturval_util::secrets::MASK;

use super::guesses::Guesses;
use super::known::Known;
use super::plain;
use super::veil::{self, CHANGED, Counterparts, Veil};

/// How the API server quotes the value of a field.
static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"(value: ")((?:[^"\\]|\\.)*)""#).ok());

/// One side of a change, with its public form.
#[derive(Clone, Default)]
pub struct Revision {
    /// Its number in the release's history.
    pub number: u32,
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
    namespace: String,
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
        unpaired.sort();
        for (key, position) in unpaired {
            let likeness =
                |other: &[String; 4]| key[3].chars().zip(other[3].chars()).take_while(|(a, b)| a == b).count();
            let same_kind = public.iter().filter(|(other, _)| other[..2] == key[..2]);
            let closest = same_kind.max_by_key(|(other, at)| (likeness(other), **at)).map(|(other, _)| other.clone());
            pairs.extend(closest.and_then(|other| public.remove(&other)).map(|other| (key, (position, other))));
        }
        Self { revision, pairs }
    }

    /// The object with this key as it is declared, and its public form. Both are null if it has none.
    fn forms(&self, key: &[String; 4]) -> [&Value; 2] {
        let Revision { objects, public_objects, .. } = &self.revision;
        let forms = self.pairs.get(key).zip(public_objects.as_ref());
        forms.map_or([&Value::Null; 2], |((own, other), public)| [&objects[*own], &public[*other]])
    }
}

impl Mask {
    /// For the `revisions` before and after, of a release in this namespace.
    pub fn new(revisions: [Revision; 2], known: Known, namespace: &str) -> Self {
        let values = revisions.each_ref().map(|revision| &revision.public_values);
        let objects: Vec<_> = revisions.iter().flat_map(|revision| revision.public_objects.iter().flatten()).collect();
        let guesses = Guesses::new(&values, &objects, namespace);
        let sides = revisions.map(|revision| Side::new(revision, namespace));
        Self { sides, known, guesses, namespace: namespace.into() }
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
        let mut shown = veil.over(value, Counterparts { declared: value, public, other: nothing });
        // Without the objects, there is no telling which text is bound for a Secret.
        if revision.public_objects.is_none() {
            let known = if revision.objects.is_empty() { &Known::anything() } else { &self.known };
            let places = Counterparts { declared: nothing, public: nothing, other: nothing };
            let hidden = Veil { known, ..veil }.over(&shown, places);
            shown = if shown.is_number() { shown } else { hidden };
        }
        self.guesses.mask_value(&shown, path)
    }

    /// An object before and after, as it may be shown once [`Self::text`] has been applied to its texts.
    pub fn objects(&self, real: [&Value; 2]) -> [Value; 2] {
        let key = ObjectRef::of(real[1]).key(&self.namespace);
        let forms = self.sides.each_ref().map(|side| side.forms(&key));
        let [mut before, after] = [0, 1].map(|side| {
            let ([declared, public], [_, other]) = (forms[side], forms[1 - side]);
            let mut shown = self.veil(side).over(real[side], Counterparts { declared, public, other });
            for key in ["apiVersion", "kind"].into_iter().filter(|key| real[side].get(key).is_some()) {
                shown[key] = real[side][key].clone();
            }
            shown
        });
        veil::reconcile(real, &mut before, &after);
        [before, after]
    }

    /// The name of each object that has a public form, and how it may be shown.
    pub fn names(&self) -> impl Iterator<Item = (String, String)> {
        self.sides.iter().enumerate().flat_map(move |(position, side)| {
            side.pairs.keys().map(move |key| {
                let [name, public] = side.forms(key).map(|object| text(&object["metadata"]["name"]));
                (name.into(), self.veil(position).over_text(name, public))
            })
        })
    }

    /// Whether the new form of an object has nothing to hide.
    pub fn is_public(&self, object: &ObjectRef) -> bool {
        let [declared, public] = self.sides[1].forms(&object.key(&self.namespace));
        !public.is_null() && declared == public
    }

    /// A text that has been made from public forms.
    pub fn text(&self, text: &str) -> String {
        self.guesses.mask_text(&text.replace(CHANGED, ""))
    }

    /// A message that may quote secrets.
    pub fn message(&self, message: &str) -> String {
        let blank =
            |found: &Captures| format!("{}{}\"", &found[1], if plain::is_plain(&found[2]) { &found[2] } else { MASK });
        let message = QUOTED.as_ref().map_or(message.into(), |pattern| pattern.replace_all(message, blank));
        self.text(&self.known.mask(&message))
    }

    fn veil(&self, side: usize) -> Veil<'_> {
        let Revision { number, is_restored, .. } = self.sides[side].revision;
        Veil { known: &self.known, number, is_restored }
    }
}
