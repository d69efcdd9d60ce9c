//! What the text of a chart tells about a password: how it may be written, and which templates can see it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;

/// A variable ends with its template, so only a change to a shared dictionary hands a value on to another.
static SHARES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"[\s(|{]set\s+[$.(]|[mM]erge(Overwrite)?\s+[$.][^}]*\bdict\s+\x22").ok());
static MAKES_UP: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\b(rand(Alpha|AlphaNum|Numeric|Ascii|Bytes|Int)|uuidv4|genPrivateKey)\b").ok());

/// The texts that a chart may have run as templates, by their paths from its root.
#[derive(Default)]
pub struct Sources(pub BTreeMap<String, String>);

impl Sources {
    /// False if the chart cannot have called this function.
    pub(super) fn mention(&self, function: &str) -> bool {
        self.0.values().any(|source| source.contains(function))
    }

    /// Whether other templates may know a password that this one has. Its path begins with the chart's name.
    pub(super) fn may_share(&self, template: &str) -> bool {
        let has = |pattern: &Option<Regex>, source: &String| pattern.as_ref().is_some_and(|it| it.is_match(source));
        match template.split_once('/').and_then(|(_, path)| self.0.get(path)) {
            Some(source) if has(&MAKES_UP, source) => has(&SHARES, source),
            // It has the password from elsewhere.
            _ => self.0.values().any(|source| has(&SHARES, source)),
        }
    }
}
