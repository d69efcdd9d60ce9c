//! The words that a chart which is not trusted gets in the place of secret values.

use serde_json::Value;
use shturval_util::json::{self, Values};
use shturval_util::secrets::Secrets;

/// How each begins. With its number it is valid base64, and no YAML parser takes it for anything but a string.
const PREFIX: &str = "masked0";

/// Gives equal secrets the same word, and different ones different words.
pub(super) struct StandIns {
    secrets: Secrets,
    replaced: Vec<Value>,
}

impl StandIns {
    pub fn new(secrets: &Secrets) -> Self {
        Self { secrets: secrets.only_whole(), replaced: Vec::new() }
    }

    /// How many different secrets have been replaced so far.
    pub fn count(&self) -> usize {
        self.replaced.len()
    }

    /// The values with a word for each string or number that has a secret.
    pub fn replace(&mut self, values: &Values) -> Values {
        let mut values = values.clone();
        values.values_mut().for_each(|value| self.replace_in(value));
        values
    }

    fn replace_in(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => return items.iter_mut().for_each(|item| self.replace_in(item)),
            Value::Object(fields) => return fields.values_mut().for_each(|field| self.replace_in(field)),
            _ => {}
        }
        let mut masked = value.clone();
        self.secrets.mask_tree(&mut masked);
        if masked != *value {
            let number = self.replaced.iter().position(|known| known == value).unwrap_or(self.replaced.len());
            self.replaced.extend((number == self.replaced.len()).then(|| value.clone()));
            *value = format!("{PREFIX}{number:09}").into();
        }
    }
}

/// Whether a rendered object has one, so that the API server's word on it says nothing about the real one.
pub(super) fn are_in(object: &Value) -> bool {
    json::scalars(object).iter().any(|text| text.contains(PREFIX))
}
