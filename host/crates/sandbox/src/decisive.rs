//! Tells whether two observations can differ in their verdicts. Most replies differ only in a time or a counter, and
//! a call to the plugin costs several times as much as the request.

use std::hash::{Hash, Hasher};

use serde_json::Value;

use crate::bindings::probing::{HttpResponse, Observation};
use crate::checks::NamedCheck;

impl NamedCheck {
    /// Hashes the parts of an observation that decide this check's status.
    pub fn hash_decisive(&self, found: &Observation, hasher: &mut impl Hasher) {
        let (Some(paths), Observation::Http(HttpResponse { status, headers, body, duration_us })) =
            (&self.decisive, found)
        else {
            return found.hash(hasher);
        };
        (status, headers, duration_us).hash(hasher);
        if paths.is_empty() {
            return;
        }
        match serde_json::from_slice(body) {
            Ok(json) => paths.iter().for_each(|path| hash_at(&json, path, hasher)),
            Err(_) => body.hash(hasher),
        }
    }
}

/// Where the path cannot be followed, it matters how far it has led, and to what.
fn hash_at(value: &Value, path: &[String], hasher: &mut impl Hasher) {
    (path.len(), std::mem::discriminant(value)).hash(hasher);
    let next = match (value, path) {
        (Value::Object(fields), [key, ..]) => fields.get(key),
        (Value::Array(items), [key, rest @ ..]) if key == "*" => {
            items.len().hash(hasher);
            return items.iter().for_each(|item| hash_at(item, rest, hasher));
        }
        (Value::Array(items), [key, ..]) if let Ok(index) = key.parse::<usize>() => items.get(index),
        _ => return value.to_string().hash(hasher),
    };
    match next {
        Some(next) => hash_at(next, &path[1..], hasher),
        None => "absent".hash(hasher),
    }
}

#[cfg(test)]
mod tests {
    use std::hash::DefaultHasher;

    use super::*;

    #[test]
    fn only_what_a_path_leads_to_makes_a_difference() {
        for (path, first, second, is_same) in [
            ("a.b", r#"{"a": {"b": 1, "c": 1}, "d": 1}"#, r#"{"a": {"b": 1, "c": 2}}"#, true),
            ("a.b", r#"{"a": {"b": 1}}"#, r#"{"a": {"b": 2}}"#, false),
            ("a.b", r#"{"a": {"b": {"c": 1}}}"#, r#"{"a": {"b": {"c": 2}}}"#, false),
            ("a.b", r#"{"a": {"b": null}}"#, r#"{"a": {}}"#, false),
            ("a.b", r#"{"a": {}}"#, "{}", false),
            ("a.b", r#"{"a": [1]}"#, r#"{"a": [2]}"#, false),
            ("*.1", "[[0, 5], [0, 6]]", "[[1, 5], [1, 6]]", true),
            ("*.1", "[[0, 5], [0, 6]]", "[[0, 5], [0, 7]]", false),
            ("*.1", "[[0, 5]]", "[[0, 5], []]", false),
            ("*.1", "[0, 5]", "[0, 6]", false),
        ] {
            let hash = |text: &str| {
                let (mut hasher, path) = (DefaultHasher::new(), path.split('.').map(String::from).collect::<Vec<_>>());
                hash_at(&serde_json::from_str(text).unwrap(), &path, &mut hasher);
                hasher.finish()
            };
            assert_eq!(hash(first) == hash(second), is_same, "{path} of {first} and {second}");
        }
    }
}
