//! Certificates and private keys, wherever in a text they stand, and be it in base64.

use std::sync::LazyLock;

use regex_lite::Regex;
use shturval_util::base64_runs::{self, MAX_LAYERS};

static BLOCK: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("(?s)-----BEGIN .*?-----END ").ok());

/// A text, taken apart.
pub(super) struct Parts {
    pub blocks: Vec<String>,
    /// All that stands around them.
    pub rest: String,
}

impl Parts {
    pub fn of(content: &[u8]) -> Self {
        let mut parts = Self { blocks: Vec::new(), rest: String::from_utf8_lossy(content).into() };
        for block in (0..=MAX_LAYERS).filter_map(|_| BLOCK.as_ref()) {
            parts.blocks.extend(block.find_iter(&parts.rest).map(|found| found.as_str().into()));
            parts.rest =
                base64_runs::replace(&block.replace_all(&parts.rest, ""), |_, inner| Some(inner.into())).into();
        }
        parts
    }

    pub fn certificates(&self) -> impl Iterator<Item = &String> {
        self.blocks.iter().filter(|block| block.starts_with("-----BEGIN CERTIFICATE"))
    }
}
