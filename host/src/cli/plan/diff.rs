//! Differences in values and objects, with secrets masked.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use shturval_api::ObjectRef;
use shturval_engine::Write;
use shturval_util::json;
use shturval_util::secrets::{MASK, SECRET_FIELDS};
use shturval_util::yaml;

use super::excerpt;
use super::secrecy::Mask;

#[derive(Serialize)]
pub struct ValueChange {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
}

#[derive(Serialize)]
pub struct ObjectChange {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// `added`, `changed`, `removed`, `repaired`, or `kept` for one that leaves the release but not the cluster.
    pub change: &'static str,
    /// Whether it exists, and becomes the release's.
    #[serde(rename = "takenOver", skip_serializing_if = "std::ops::Not::not")]
    pub is_taken_over: bool,
    /// Unified, without headers.
    pub diff: String,
}

impl ObjectChange {
    pub fn without_diff(object: ObjectRef, change: &'static str) -> Self {
        Self { object, change, is_taken_over: false, diff: String::new() }
    }

    /// What happens to it, for a person.
    pub fn verb(&self) -> &'static str {
        if self.is_taken_over { "taken over" } else { self.change }
    }

    /// The lines that are worth reading. A whole new object is too much, and is in the JSON.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        lines(&self.diff).filter(|_| ["changed", "repaired"].contains(&self.change))
    }
}

/// A unified diff, for a person.
pub fn lines(diff: &str) -> impl Iterator<Item = &str> {
    diff.lines().skip(1).map(|line| if line.starts_with("@@") { " ..." } else { line })
}

impl ValueChange {
    /// As the lines of a diff.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let sides = [('-', &self.from), ('+', &self.to)].into_iter();
        sides.filter_map(|(sign, value)| Some(format!("{sign} {}: {}", self.path, value.as_ref()?)))
    }
}

/// The values that the `mask`'s change sets, replaces or removes.
pub fn values(mask: &Mask) -> Vec<ValueChange> {
    let [old, new] = mask.values().map(|values| json::leaves(values).into_iter().collect::<BTreeMap<_, _>>());
    let change = |path: &Vec<&str>| {
        let (from, to) = (old.get(path), new.get(path));
        (!from.zip(to).is_some_and(|(from, to)| json::same(from, to))).then(|| ValueChange {
            path: mask.path(path),
            from: from.map(|from| mask.value(0, from, path)),
            to: to.map(|to| mask.value(1, to, path)),
        })
    };
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
}

/// The removal of each of these objects.
pub fn removals(old: &[Value], namespace: &str) -> Vec<ObjectChange> {
    let distinct: BTreeMap<_, _> =
        old.iter().map(ObjectRef::of).map(|object| (object.key(namespace), object)).collect();
    distinct.into_values().map(|object| ObjectChange::without_diff(object, "removed")).collect()
}

/// The `writes` that change something, and the `old` objects that none of them is for.
pub fn objects(old: &[Value], writes: &[Write], namespace: &str, mask: &Mask) -> Vec<ObjectChange> {
    let removals = removals(old, namespace).into_iter();
    let mut changes: BTreeMap<_, _> = removals.map(|change| (change.object.key(namespace), Some(change))).collect();
    for Write { before, after, is_taken_over, .. } in writes {
        let (object, is_same) = (ObjectRef::of(after), before.as_ref().is_some_and(|before| json::same(before, after)));
        changes.insert(
            object.key(namespace),
            (!is_same || *is_taken_over).then(|| ObjectChange {
                change: if before.is_some() { "changed" } else { "added" },
                is_taken_over: *is_taken_over,
                diff: unified(before.as_ref().unwrap_or(&Value::Null), after, mask),
                object,
            }),
        );
    }
    changes.into_values().flatten().collect()
}

/// What differs, with the keys and names that say where it is.
pub fn unified(before: &Value, after: &Value, mask: &Mask) -> String {
    let mut sides = mask.objects([before, after]);
    mask_data(&mut sides[0], before, after, "before");
    mask_data(&mut sides[1], after, before, "after");
    let [before, after] = excerpt::of(&sides[0], &sides[1], &|text| mask.text(text)).map(|side| match side {
        Value::Null => String::new(),
        Value::Object(fields) if fields.is_empty() => String::new(),
        // A null is how an excerpt says that it has left all of a field out.
        side => yaml::print(&side).unwrap_or_default().replace(": null\n", ":\n"),
    });
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&before, &after);
    // All that is left is context, which is why it is one hunk.
    mask.text(&diff.unified_diff().context_radius(before.len() + after.len()).to_string())
}

/// Gives the `shown` form of a Secret a mask in each key, which says whether the `other` side has something else there.
fn mask_data(shown: &mut Value, object: &Value, other: &Value, side: &str) {
    for field in SECRET_FIELDS.into_iter().filter(|field| object["kind"] == "Secret" && object[field].is_object()) {
        let masked = |(key, value): (&String, &Value)| {
            let is_same = other[field].get(key).is_none_or(|other| other == value);
            (key.clone(), if is_same { MASK.into() } else { format!("{MASK} ({side})") })
        };
        shown[field] = json::entries(&object[field]).map(masked).collect();
    }
}
