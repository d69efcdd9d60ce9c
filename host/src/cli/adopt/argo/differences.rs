//! An Application's `ignoreDifferences`, as rules for the annotation `drift-ignore`.

use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;
use serde_json::{Value, json};
use shturval_util::json::{child, text};

use crate::cli::adopt::draft::Draft;
use crate::cli::adopt::fields::Fields;

/// One step of a jq path: `.key`, `["key"]`, `."key"` or `[0]`.
static STEP: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"^(?:\.(\w+)|\.?\["([^"\\]*)"\]|\."([^"\\]*)"|\.?\[(\d+)\])\??"#).ok());
/// What the operator leaves to an injector in any case.
const CA_BUNDLES: &str = ".webhooks[].clientConfig.caBundle";

pub fn carry(spec: &mut Fields, draft: &mut Draft) -> Result<()> {
    let mut rules = Vec::new();
    for mut entry in spec.entries("ignoreDifferences") {
        let mut paths = entry.list("jsonPointers");
        for expression in entry.list("jqPathExpressions").iter().map(text) {
            match pointer(expression) {
                Some(pointer) => paths.push(pointer.into()),
                None if expression.replace('?', "") == CA_BUNDLES => {
                    draft.needless.push(entry.name("jqPathExpressions"))
                }
                None => draft.spare_drift(&format!("{} {expression:?}", entry.name("jqPathExpressions"))),
            }
        }
        let glob =
            |text: String| regex_lite::escape(&text).replace(r"\*", ".*").replace(r"\?", ".").replace(r"\-", "-");
        // No group is the core group, and not any.
        let group = entry.text("group").unwrap_or_default();
        let group = if group.is_empty() { "^$".into() } else { glob(group) };
        let others =
            ["kind", "name", "namespace"].into_iter().filter_map(|field| Some((field, glob(entry.text(field)?))));
        let target: Value = others.chain([("group", group)]).collect();
        rules.extend((!paths.is_empty()).then(|| json!({"paths": paths, "target": target})));
        entry.rest().iter().for_each(|field| draft.spare_drift(&entry.name(field)));
    }
    draft.ignore("spec.ignoreDifferences", rules)
}

/// The JSON pointer of a jq expression that names one field.
fn pointer(expression: &str) -> Option<String> {
    let (mut rest, mut pointer) = (expression.trim(), String::new());
    while !rest.is_empty() || pointer.is_empty() {
        let step = STEP.as_ref()?.captures(rest)?;
        pointer = child(&pointer, step.iter().skip(1).flatten().next()?.as_str());
        rest = &rest[step[0].len()..];
    }
    Some(pointer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_path_is_a_pointer() {
        for (expression, expected) in [
            (".spec.replicas", Some("/spec/replicas")),
            (r#".metadata.annotations["a/b"]"#, Some("/metadata/annotations/a~1b")),
            (r#".data."tls.crt""#, Some("/data/tls.crt")),
            (".spec.ports[0]?.nodePort", Some("/spec/ports/0/nodePort")),
            (".spec.ports[].nodePort", None),
            (".spec | keys", None),
            ("", None),
        ] {
            assert_eq!(pointer(expression).as_deref(), expected, "{expression}");
        }
    }
}
