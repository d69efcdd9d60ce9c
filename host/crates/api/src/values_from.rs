//! `spec.valuesFrom` of a service or a patch: Helm values that Secrets and ConfigMaps hold.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shturval_util::json::{self, Values};

/// The key that is read if an entry names none.
const DEFAULT_KEY: &str = "values.yaml";
/// The keys and indexes of a `targetPath`, as in Helm.
const MAX_STEPS: usize = 30;
/// The highest index in a `targetPath`. The list is filled up to it.
const MAX_INDEX: usize = 1000;

/// A key of a Secret or a ConfigMap that holds Helm values.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ValuesReference {
    /// Secret or ConfigMap.
    pub kind: ReferentKind,
    /// The name of the object.
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"), length(max = 253))]
    pub name: String,
    /// The namespace of the object. The service's, if unset.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(pattern(r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$"), length(max = 63))]
    pub namespace: String,
    /// The key to read. values.yaml, if unset.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(pattern(r"^[-._a-zA-Z0-9]*$"), length(max = 253))]
    pub values_key: String,
    /// Where the key's text goes, as one string over all other values: auth.password or env[0].value. If unset, the key holds a YAML document, which goes under the inline values.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 250))]
    pub target_path: String,
    /// Whether the entry is left out if the object or the key does not exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Accepted as in Flux, and of no effect: the text for a targetPath is always taken as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub literal: bool,
}

/// The kinds of object that can hold values.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub enum ReferentKind {
    /// Its values are never shown.
    #[schemars(description = "")]
    #[default]
    Secret,
    /// Its values are like inline ones.
    #[schemars(description = "")]
    ConfigMap,
}

impl fmt::Display for ReferentKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl ValuesReference {
    /// Whether a manifest is the object that it names. One that names no namespace may be applied to any.
    pub fn refers_to(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let is_kind = object["apiVersion"] == "v1" && object["kind"] == self.kind.to_string();
        let is_there = metadata["namespace"].as_str().is_none_or(|found| found == self.namespace);
        is_kind && metadata["name"] == self.name && is_there
    }

    /// The key to read.
    pub fn key(&self) -> &str {
        if self.values_key.is_empty() { DEFAULT_KEY } else { &self.values_key }
    }

    /// The same with its namespace filled in, for a service in `home`.
    pub fn within(&self, home: &str) -> Self {
        Self { namespace: if self.namespace.is_empty() { home } else { &self.namespace }.into(), ..self.clone() }
    }

    /// Where the key's text goes. None if the key holds a document.
    pub fn target(&self) -> Result<Option<TargetPath>> {
        (!self.target_path.is_empty()).then(|| TargetPath::parse(&self.target_path)).transpose()
    }

    /// The object, for a person.
    pub fn object(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// A place in the values, as `helm --set` writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct TargetPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    Index(usize),
}

impl TargetPath {
    /// Reads a path such as `env[0].value`.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut steps, mut rest) = (vec![Step::Key(String::new())], text.chars());
        while let Some(next) = rest.next() {
            match (next, steps.last_mut()) {
                ('.', _) => steps.push(Step::Key(String::new())),
                ('[', _) => {
                    let (digits, after) = rest.as_str().split_once(']').context("a [ is not closed")?;
                    let index = digits.parse().ok().filter(|index| *index <= MAX_INDEX);
                    steps.push(Step::Index(index.with_context(|| format!("an index must be from 0 to {MAX_INDEX}"))?));
                    rest = after.chars();
                }
                ('\\', Some(Step::Key(key))) => key.push(rest.next().context("it ends in a backslash")?),
                (letter, Some(Step::Key(key))) => key.push(letter),
                _ => bail!("only a dot or another index may follow an index"),
            }
        }
        ensure!(!steps.contains(&Step::Key(String::new())), r"a key is empty; write a dot inside a key as \.");
        ensure!(steps.len() <= MAX_STEPS, "it is deeper than the limit of {MAX_STEPS}");
        Ok(Self(steps))
    }

    /// Puts the value there. Whatever is in the way is replaced.
    pub fn set(&self, values: &mut Values, new: Value) {
        let mut root = Value::Object(std::mem::take(values));
        *self.0.iter().fold(&mut root, |parent, step| step.make_way(parent)) = new;
        *values = std::mem::take(json::map_at(&mut root, &[]));
    }
}

impl Step {
    fn make_way<'a>(&self, parent: &'a mut Value) -> &'a mut Value {
        match self {
            Self::Key(key) => json::map_at(parent, &[]).entry(key).or_insert(Value::Null),
            Self::Index(index) => {
                let mut items = json::items(parent).to_vec();
                items.resize(items.len().max(index + 1), Value::Null);
                *parent = items.into();
                &mut parent[*index]
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_target_path_is_read_as_helm_reads_it() {
        for (path, expected) in [
            ("a.c", Ok(json!({"a": {"b": 1, "c": "x"}, "env": [{"name": "N"}]}))),
            ("a.b.c", Ok(json!({"a": {"b": {"c": "x"}}, "env": [{"name": "N"}]}))),
            (r"a.tls\.crt", Ok(json!({"a": {"b": 1, "tls.crt": "x"}, "env": [{"name": "N"}]}))),
            ("env[0].value", Ok(json!({"a": {"b": 1}, "env": [{"name": "N", "value": "x"}]}))),
            ("a[1][0]", Ok(json!({"a": [null, ["x"]], "env": [{"name": "N"}]}))),
            ("a..b", Err("a key is empty")),
            ("[0]", Err("a key is empty")),
            ("a[0", Err("not closed")),
            ("a[-1]", Err("from 0 to 1000")),
            ("a[1001]", Err("from 0 to 1000")),
            ("a[0]b", Err("may follow")),
            (r"a\", Err("backslash")),
            (&["a"; 31].join("."), Err("limit of 30")),
        ] {
            let mut values = json!({"a": {"b": 1}, "env": [{"name": "N"}]}).as_object().unwrap().clone();
            match (TargetPath::parse(path), expected) {
                (Ok(target), Ok(expected)) => {
                    target.set(&mut values, "x".into());
                    assert_eq!(Value::Object(values), expected, "{path}");
                }
                (Err(error), Err(cause)) => assert!(error.to_string().contains(cause), "{path}: {error}"),
                (found, _) => panic!("{path}: {found:?}"),
            }
        }
    }
}
