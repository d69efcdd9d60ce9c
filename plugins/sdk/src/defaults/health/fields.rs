//! Reads the fields that the rules quote.

use crate::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A condition's message, or else its reason.
pub fn explanation(condition: &Value) -> &str {
    Some(text(&condition["message"])).filter(|message| !message.is_empty()).unwrap_or(text(&condition["reason"]))
}
