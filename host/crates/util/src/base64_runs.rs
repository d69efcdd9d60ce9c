//! Base64 inside other text, such as a header or a file of settings.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex_lite::{Captures, Regex};

/// How often a text may have been put through base64.
pub const MAX_LAYERS: usize = 3;

static RUN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("([A-Za-z0-9+/]{6,})={0,2}").ok());

/// Replaces each run that stands for text with what `edit` makes of the run and that text, if anything.
pub fn replace(text: &str, mut edit: impl FnMut(&str, &str) -> Option<String>) -> Cow<'_, str> {
    let Some(pattern) = &*RUN else { return text.into() };
    pattern.replace_all(text, |run: &Captures| {
        let inner = BASE64_STANDARD_NO_PAD.decode(&run[1]).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        inner.and_then(|inner| edit(&run[0], &inner)).unwrap_or_else(|| run[0].into())
    })
}

/// The text with all of them decoded.
pub fn decoded(text: &str) -> String {
    (0..MAX_LAYERS).fold(text.into(), |text, _| replace(&text, |_, inner| Some(inner.into())).into_owned())
}
