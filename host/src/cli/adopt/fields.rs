//! Another tool's object, from which each field is taken as it is carried over. So nothing can be dropped unseen.

use serde_json::Value;
use shturval_util::json::{self, Values};

/// What is left of a part of an object. A field of the wrong type is left too.
pub struct Fields {
    /// Where the part is, such as `spec`.
    place: String,
    rest: Value,
}

impl Fields {
    pub fn new(place: impl Into<String>, part: &Value) -> Self {
        Self { place: place.into(), rest: part.clone() }
    }

    /// A field that is still there. `path` has keys between dots.
    pub fn peek(&self, path: &str) -> &Value {
        path.split('.').fold(&self.rest, |value, key| &value[key])
    }

    /// Takes a field if `read` makes something of it.
    pub fn take_as<T>(&mut self, path: &str, read: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        let found = read(self.peek(path))?;
        json::remove(&mut self.rest, &format!("/{}", path.replace('.', "/")));
        Some(found)
    }

    /// Takes a field if it has this value, and returns whether it had.
    pub fn take_if(&mut self, path: &str, expected: impl Into<Value>) -> bool {
        self.take_as(path, |value| (*value == expected.into()).then_some(())).is_some()
    }

    /// None for an empty text too.
    pub fn text(&mut self, path: &str) -> Option<String> {
        self.take_as(path, |value| value.as_str().map(String::from)).filter(|text| !text.is_empty())
    }

    pub fn flag(&mut self, path: &str) -> Option<bool> {
        self.take_as(path, Value::as_bool)
    }

    pub fn list(&mut self, path: &str) -> Vec<Value> {
        self.take_as(path, |value| value.as_array().cloned()).unwrap_or_default()
    }

    pub fn map(&mut self, path: &str) -> Option<Values> {
        self.take_as(path, |value| value.as_object().cloned())
    }

    /// Takes a list, and gives each entry its own fields.
    pub fn entries(&mut self, path: &str) -> Vec<Self> {
        let entries = self.list(path).into_iter().enumerate();
        entries.map(|(index, rest)| Self { place: format!("{}[{index}]", self.name(path)), rest }).collect()
    }

    /// The paths of all that has not been taken.
    pub fn rest(&self) -> Vec<String> {
        let Some(rest) = self.rest.as_object() else {
            return Vec::from_iter((!self.rest.is_null()).then(String::new));
        };
        let is_set = |value: &Value| !value.is_null() && !value.is_object() && *value != Value::Array(Vec::new());
        json::leaves(rest).into_iter().filter(|(_, value)| is_set(value)).map(|(path, _)| json::dotted(&path)).collect()
    }

    /// A path as the user finds it in the object.
    pub fn name(&self, path: &str) -> String {
        format!("{}.{path}", self.place).trim_end_matches('.').into()
    }
}
