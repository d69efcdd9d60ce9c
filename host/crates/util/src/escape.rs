//! How Go, and therefore Helm, escapes a text. No result has quotes around it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// For the query of a URL.
pub fn for_query(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED_IN_URLS).to_string().replace("%20", "+")
}

/// For JSON.
pub fn for_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// For JSON that may stand in HTML, which is Go's default.
pub fn for_go_json(text: &str) -> String {
    for_json(text).replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
}

/// As with `%q`.
pub fn for_go(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' | '\n' | '\r' | '\t' => letter.escape_default().to_string(),
        _ if letter.is_ascii_control() => format!("\\x{:02x}", u32::from(letter)),
        _ if !letter.is_ascii() && letter.escape_debug().len() > 1 => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.into(),
    };
    text.chars().map(escape).collect()
}
