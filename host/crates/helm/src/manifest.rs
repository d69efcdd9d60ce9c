//! A release's manifest: YAML documents, as Helm joins and parses them.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use shturval_util::{json, yaml};

/// How the comment begins that names a document's template.
const SOURCE: &str = "# Source: ";

/// Splits at the lines that start with `---`, so that one document that cannot be read spoils no other.
pub fn documents(manifest: &str) -> impl Iterator<Item = &str> {
    let mut starts: Vec<_> = manifest.match_indices("\n---").map(|(index, _)| index + 1).collect();
    starts.insert(0, 0);
    let ends = starts.clone().into_iter().skip(1).chain([manifest.len()]);
    let texts = starts.into_iter().zip(ends).map(|(start, end)| &manifest[start..end]);
    texts.map(|text| text.strip_prefix("---").unwrap_or(text)).filter(|text| !text.trim().is_empty())
}

/// The objects of one document: none if it is empty, several if it is a list.
pub fn objects(document: &str) -> Result<Vec<Value>> {
    parse(document).map(flatten)
}

/// The objects of a manifest that is to be applied. Fails if a document has something else.
pub fn rendered_objects(manifest: &str) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for document in documents(manifest) {
        let parsed = parse(document)?;
        let has_kind = |object: &Value| object["kind"].is_string();
        let is_whole = has_kind(&parsed) && (!is_list(&parsed) || json::items(&parsed["items"]).iter().all(has_kind));
        ensure!(parsed.is_null() || is_whole, "{} has an object without a kind", source(document));
        all.extend(flatten(parsed));
    }
    Ok(all)
}

fn parse(document: &str) -> Result<Value> {
    // Helm stores a hook without its last line feed, and reads it with one. That may be a part of a block scalar.
    let terminated = if document.ends_with('\n') { Cow::from(document) } else { format!("{document}\n").into() };
    yaml::parse(&terminated).with_context(|| format!("cannot read {}", source(document)))
}

fn source(document: &str) -> &str {
    document.lines().find_map(|line| line.strip_prefix(SOURCE)).unwrap_or("a document")
}

/// The template that a document names in its first line, and the text after that.
pub(super) fn split_source(document: &str) -> (&str, &str) {
    let named = document.trim_start().strip_prefix(SOURCE).and_then(|rest| rest.split_once('\n'));
    let (path, text) = named.unwrap_or(("", document));
    (path, text.strip_suffix('\n').unwrap_or(text))
}

/// One document, as Helm puts it into a manifest.
pub(super) fn document(path: &str, text: &str) -> String {
    format!("---\n{SOURCE}{path}\n{text}\n")
}

/// What says which object a document is, for one that cannot be read whole.
pub fn outline(document: &str) -> Option<Value> {
    let mut is_wanted = false;
    let lines = document.lines().filter(|line| {
        if line.starts_with(|first: char| !first.is_whitespace() && first != '#') {
            is_wanted = ["apiVersion:", "kind:", "metadata:"].iter().any(|key| line.starts_with(key));
        }
        is_wanted
    });
    let outline = yaml::parse(&lines.collect::<Vec<_>>().join("\n")).ok()?;
    (outline["kind"].is_string() && outline["metadata"]["name"].is_string()).then_some(outline)
}

/// What says which objects a manifest has. For large ones, that is much faster than reading them whole.
pub fn outlines(manifest: &str) -> Result<Vec<Value>> {
    let of_one = |document| outline(document).filter(|it| !json::text(&it["kind"]).ends_with("List"));
    let all = documents(manifest).map(|it| of_one(it).map_or_else(|| objects(it), |outline| Ok(vec![outline])));
    Ok(all.collect::<Result<Vec<_>>>()?.concat())
}

/// The objects of all documents, in order. Fails if any document cannot be read.
pub fn all_objects(manifest: &str) -> Result<Vec<Value>> {
    documents(manifest).try_fold(Vec::new(), |mut all, document| {
        all.extend(objects(document)?);
        Ok(all)
    })
}

/// The objects of the documents that can be read, in order.
pub fn readable_objects(manifest: &str) -> Vec<Value> {
    documents(manifest).flat_map(|document| objects(document).unwrap_or_default()).collect()
}

/// The manifest with its [`readable_objects`] replaced one for one.
/// A document that does not change keeps its text. None if no document does.
pub fn with_objects(manifest: &str, replacements: impl IntoIterator<Item = Value>) -> Result<Option<String>> {
    let (mut replacements, mut edited, mut is_changed) = (replacements.into_iter(), String::new(), false);
    for document in documents(manifest) {
        let old = objects(document).unwrap_or_default();
        let new: Vec<_> = replacements.by_ref().take(old.len()).collect();
        if new == old {
            let text = document.strip_prefix('\n').unwrap_or(document);
            edited += &format!("---\n{}\n", text.strip_suffix('\n').unwrap_or(text));
            continue;
        }
        is_changed = true;
        let source = document.lines().find(|line| line.starts_with(SOURCE)).unwrap_or("#");
        for object in &new {
            edited += &format!("---\n{source}\n{}", yaml::print(object)?);
        }
    }
    Ok(is_changed.then_some(edited))
}

/// Whether this is a `List`, or a typed one such as `PodList`, whose `items` are the real objects.
pub fn is_list(value: &Value) -> bool {
    json::text(&value["kind"]).ends_with("List") && value.get("items").is_some()
}

/// The objects of a parsed document.
fn flatten(mut value: Value) -> Vec<Value> {
    if !is_list(&value) {
        return if value["kind"].is_string() { vec![value] } else { Vec::new() };
    }
    match value["items"].take() {
        Value::Array(items) => items.into_iter().flat_map(flatten).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_block_scalar_at_the_very_end_keeps_its_line_feed() {
        assert_eq!(rendered_objects("kind: Secret\nkey: |\n  END").unwrap()[0]["key"], "END\n");
    }

    #[test]
    fn lists_are_flattened_and_empty_documents_dropped() {
        let manifest = "---\n# Source: a\n---\nkind: List\nitems:\n- kind: A\n- kind: B\n--- # note\nkind: C\ntext: |\n  ---\n---\n";
        assert_eq!(
            all_objects(manifest).unwrap(),
            [json!({"kind": "A"}), json!({"kind": "B"}), json!({"kind": "C", "text": "---\n"})]
        );
    }

    #[test]
    fn a_document_that_cannot_be_read_still_says_which_object_it_is() {
        let document = "kind: A\nspec:\n  a: [\n# note\nmetadata:\n  name: a\napiVersion: v1\n";
        assert!(objects(document).is_err());
        assert_eq!(outline(document), Some(json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}})));
        assert_eq!(outline("{kind: A, ["), None);
    }

    #[test]
    fn only_the_documents_of_replaced_objects_change() {
        let (stays, torn) = ("---\n# Source: a\nkind:   A\n", "---\nkind: [\n");
        let manifest = format!("{stays}{torn}---\n# Source: b\nkind: List\nitems: [{{kind: B}}, {{kind: C}}]\n");
        assert_eq!(with_objects(&manifest, readable_objects(&manifest)).unwrap(), None);
        let edited = with_objects(&manifest, vec![json!({"kind": "A"}), json!({"kind": "B"}), json!({"kind": "D"})]);
        assert_eq!(
            edited.unwrap().unwrap(),
            format!("{stays}{torn}---\n# Source: b\nkind: B\n---\n# Source: b\nkind: D\n")
        );
    }

    proptest! {
        #![proptest_config(shturval_util::seeded!())]

        #[test]
        fn joined_objects_split_again(texts in prop::collection::vec("(---|\n| |a|#|: ){0,8}", 0..5)) {
            let expected: Vec<_> = texts.iter().map(|text| json!({"kind": "A", "text": text})).collect();
            let manifest: String = expected.iter().map(|it| format!("---\n{}", yaml::print(it).unwrap())).collect();
            prop_assert_eq!(all_objects(&manifest).unwrap(), expected);
        }

        #[test]
        fn any_text_gives_objects_or_an_error(manifest in "(---|\n| |kind|List|items|: |- |\\[|&a|\\*a|я){0,24}") {
            prop_assert!(all_objects(&manifest).map_or(true, |objects| objects.iter().all(|it| it["kind"].is_string())));
        }
    }
}
