//! Tells when other transform plugins would give the same objects, so that they need no revision.
//!
//! A release notes which plugins it was rendered through, and what they changed. Two renderings cannot simply be
//! compared, because many charts make up a password, a certificate or a name each time.

use std::collections::HashMap;

use serde_json::{Value, json};
use shturval_api::{Constraint, ExtraArgs, ObjectRef, names};
use shturval_util::digest;
use shturval_util::json;

use crate::action::{Decision, Deploy};
use crate::desired::Desired;
use crate::release::{Labels, Release};
use crate::snapshot::Snapshot;

/// What a post-renderer's input has and a stored manifest lacks, and what Flux adds to every object.
const BOOKKEEPING: [(&str, &str); 2] =
    [("annotations", "postrenderer.helm.sh/"), ("labels", "helm.toolkit.fluxcd.io/")];

/// What the users' transforms do to a revision's objects.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Nothing, and the operator has made the revision, so that its manifest is the chart's own.
    Untouched,
    /// Nothing. But whoever has made the revision may have had a post-renderer.
    Idle,
    /// They leave its manifest as it is, which may be because it has their changes already. A dry run has to tell.
    Unknown,
    /// With a hash of the changes.
    Changes(String),
}

impl Effect {
    /// What has been done to the rendered objects. It is never `Untouched` or `Unknown`.
    pub fn between(before: &[Value], after: &[Value]) -> Self {
        let key = |object: &Value| ObjectRef::of(object).to_string();
        let mut unpaired = HashMap::<_, Vec<_>>::new();
        after.iter().rev().for_each(|object| unpaired.entry(key(object)).or_default().push(object));
        // By its place, since an object's name may be made up.
        let change =
            |old| unpaired.get_mut(&key(old)).and_then(Vec::pop).map_or("removed".into(), |new| changes(old, new));
        let paired: Vec<_> = before.iter().map(change).enumerate().filter(|(_, change)| !change.is_null()).collect();
        let mut added: Vec<_> = unpaired.into_values().flatten().map(Value::to_string).collect();
        added.sort();
        if paired.is_empty() && added.is_empty() {
            Self::Idle
        } else {
            Self::Changes(digest::fingerprint(&json!([paired, added])))
        }
    }

    /// What a revision's labels say. None if it has had transforms, and there is no record of their effect.
    pub fn of(release: &Release) -> Option<Self> {
        let Some(label) = release.labels.get(names::EFFECT_LABEL) else {
            return (!release.labels.contains_key(names::TRANSFORMS_LABEL)).then_some(Self::Idle);
        };
        let named = [Self::Untouched, Self::Idle, Self::Unknown].into_iter().find(|effect| effect.label() == label);
        Some(named.unwrap_or_else(|| Self::Changes(label.clone())))
    }

    /// The same for a revision that the operator has just made.
    pub fn on_own_revision(self) -> Self {
        if self == Self::Idle { Self::Untouched } else { self }
    }

    fn label(&self) -> &str {
        match self {
            Self::Untouched => "none",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
            Self::Changes(hash) => hash,
        }
    }
}

/// What has changed, without anything that has not. Null if nothing has.
fn changes(old: &Value, new: &Value) -> Value {
    match (old, new) {
        _ if old == new => Value::Null,
        (Value::Object(old), Value::Object(new)) => {
            let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key, "removed".into()));
            let change = |(key, new)| (key, old.get(key).map_or_else(|| json!({"set": new}), |old| changes(old, new)));
            json!({"fields": new.iter().map(change).filter(|(_, it)| !it.is_null()).chain(removed).collect::<Value>()})
        }
        (Value::Array(old), Value::Array(new)) => {
            let entry = |(place, new): (usize, &Value)| {
                let namesake = || old.iter().position(|old| new["name"].is_string() && old["name"] == new["name"]);
                let origin = old.iter().position(|old| old == new).or_else(namesake).unwrap_or(place);
                old.get(origin).map_or_else(|| json!({"set": new}), |old| json!([origin, changes(old, new)]))
            };
            new.iter().enumerate().map(entry).collect()
        }
        _ => json!({"set": new}),
    }
}

/// Whether a new rendering has just the objects that are stored.
pub fn are_same(stored: Vec<Value>, rendered: Vec<Value>) -> bool {
    let [stored, rendered] = [stored, rendered].map(|mut objects| {
        objects.iter_mut().for_each(|object| {
            for (field, prefix) in BOOKKEEPING {
                json::map_at(object, &["metadata", field]).retain(|key, _| !key.starts_with(prefix));
            }
        });
        objects
    });
    Effect::between(&stored, &rendered) == Effect::Idle
}

/// The labels of a revision that these `plugins` give.
pub fn labels(plugins: Option<&str>, effect: Option<&Effect>) -> Labels {
    let labels = [(names::TRANSFORMS_LABEL, plugins), (names::EFFECT_LABEL, effect.map(Effect::label))];
    labels.map(|(key, value)| (key.into(), value.map(String::from))).into()
}

/// The labels by which a kept release takes on transforms that leave its manifest as it is.
pub fn upkeep(desired: &Desired, decision: &Decision) -> Labels {
    let Some(release) = decision.kept_as_desired().filter(|_| desired.has_idle_transforms) else {
        return Labels::new();
    };
    let plugins = desired.transforms.as_deref();
    let effect = Effect::of(release).filter(|effect| *effect == Effect::Untouched);
    labels(plugins, effect.or(plugins.map(|_| Effect::Unknown)).as_ref())
}

/// For a kept release on which the effect is unknown: its number, and the upgrade whose dry run shows that effect.
pub fn trial(Snapshot { service, .. }: &Snapshot, decision: &Decision) -> Option<(u32, Deploy)> {
    let release = decision.kept_as_desired().filter(|release| Effect::of(release) == Some(Effect::Unknown))?;
    let deploy = Deploy {
        difference: Some("it is only tried"),
        versions: Constraint::parse(&release.version).ok()?,
        extra: ExtraArgs::parse(&service.spec.extraargs).ok()?,
        stamp: Default::default(),
        follows_rejection: false,
        may_be_needless: true,
        undoes_rollback: false,
    };
    Some((release.revision, deploy))
}

#[cfg(test)]
mod tests {
    use shturval_util::yaml;

    use super::*;

    /// From one list of objects to another, in which `R` is something that the chart makes up.
    fn effect((before, after): (&str, &str), made_up: &str) -> Effect {
        let [before, after] = [before, after].map(|text| yaml::parse(&text.replace('R', made_up)).unwrap());
        Effect::between(json::items(&before), json::items(&after))
    }

    #[test]
    fn the_effect_is_the_change_alone_whatever_the_chart_makes_up() {
        let one = "[{metadata: {name: R}, env: [{name: a, value: R}, {name: b}], x: R}]";
        let two = "[{metadata: {name: a}}, {metadata: {name: b}}]";
        let edits = [
            (one, "[{metadata: {name: R}, env: [{name: c}, {name: a, value: R}, {name: b}], x: R}]"),
            (one, "[{metadata: {name: R}, env: [{name: b}, {name: a, value: R}], x: R}]"),
            (one, "[{metadata: {name: R}, env: [{name: a, value: R, y: 1}, {name: b}], x: R}]"),
            (one, "[{metadata: {name: R}, env: [{name: a, value: R}, {name: b, y: 1}], x: R}]"),
            (one, "[{metadata: {name: R}, env: [{name: a, value: R}], x: R}]"),
            (one, "[{metadata: {name: R}, env: [{name: a, value: R}, {name: b}], x: null}]"),
            (one, "[{metadata: {name: R}, env: [{name: a, value: R}, {name: b}]}]"),
            (two, "[{metadata: {name: a}, x: 1}, {metadata: {name: b}}]"),
            (two, "[{metadata: {name: a}}, {metadata: {name: b}, x: 1}]"),
            (two, "[{metadata: {name: a}}]"),
            (two, "[{metadata: {name: a}}, {metadata: {name: b}}, {metadata: {name: c}}]"),
        ];
        let mut seen = vec![Effect::Idle];
        for edit in edits {
            assert_eq!(effect(edit, "p"), effect(edit, "q"), "{edit:?}");
            assert!(!seen.contains(&effect(edit, "p")), "{edit:?}");
            seen.push(effect(edit, "p"));
        }
        assert_eq!(effect((two, "[{metadata: {name: b}}, {metadata: {name: a}}]"), ""), Effect::Idle);
    }
}
