//! The places in a release's values that have a secret. Hiding by place, unlike hiding by content, tells nobody whether
//! a text of theirs is the same as a secret.

use std::collections::BTreeSet;

use serde_json::Value;

use super::MASK;
use crate::json;

/// Paths of keys. The items of a list share its path, since they may move.
#[derive(Default)]
pub(super) struct Places(BTreeSet<Vec<String>>);

impl Places {
    /// Adds each place under `path` where the `real` tree has something else than the `public` one.
    pub fn add(&mut self, real: &Value, public: &Value, path: &mut Vec<String>) {
        match real {
            _ if json::same(real, public) => {}
            Value::Object(fields) => {
                for (key, field) in fields {
                    path.push(key.clone());
                    self.add(field, &public[key], path);
                    path.pop();
                }
            }
            Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| self.add(item, &public[at], path)),
            Value::String(_) | Value::Number(_) => drop(self.0.insert(path.clone())),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Masks each text and number in those places under `path`.
    pub fn mask(&self, value: &mut Value, path: &mut Vec<String>) {
        match value {
            Value::Object(fields) => {
                for (key, field) in fields {
                    path.push(key.clone());
                    self.mask(field, path);
                    path.pop();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item, path)),
            Value::String(_) | Value::Number(_) if self.0.contains(path) => *value = MASK.into(),
            _ => {}
        }
    }
}
