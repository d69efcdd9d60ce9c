//! Every manifest in the README and the manual is valid.

use shturval_tests::*;

use crate::command;

/// Each `yaml` block and each here-document, with its place.
fn documents() -> Vec<(String, String)> {
    let pages = std::fs::read_dir(source("docs")).unwrap().flatten();
    let pages = pages.map(|page| format!("docs/{}", page.file_name().display())).chain(["README.md".into()]);
    let mut documents = Vec::new();
    for block in pages.flat_map(|page| CodeBlock::all_of(&page)) {
        let texts = match block.language.as_str() {
            "yaml" => vec![block.text.as_str()],
            _ => block.text.split("<<'EOF'\n").skip(1).filter_map(|rest| rest.split("EOF\n").next()).collect(),
        };
        assert!(!texts.is_empty() || !block.text.contains("kind: Shturval"), "{} is not read", block.place);
        documents.extend(texts.into_iter().map(|text| (block.place.clone(), text.into())));
    }
    documents
}

/// A whole object around a part of one. None for other YAML, such as a chart's values.
fn completed(part: Value) -> Option<Value> {
    let plugin = |spec| resource("ShturvalPlugin", "part", with(json!({"selector": {}}), spec));
    let settings_of = |builtin| plugin(json!({"source": {"builtin": builtin}, "settings": part}));
    let service = |spec| World::service_manifest("part", spec);
    let has = |key| part.get(key).is_some();
    Some(match () {
        () if has("rules") => settings_of("gate"),
        () if has("patches") => settings_of("patch"),
        () if has("jobs") => settings_of("job"),
        () if has("probes") => settings_of("probe"),
        () if has("checks") || has("service") => settings_of("cel"),
        () if has("limits") => with_spec(plugin(json!({"source": {"builtin": "default-health"}})), part),
        () if has("dependency") => service(part),
        () if part["metadata"]["name"].is_string() => with(service(json!({})), part),
        () => return None,
    })
}

fn with_spec(mut object: Value, fields: Value) -> Value {
    object["spec"] = with(object["spec"].take(), fields);
    object
}

#[test]
fn every_manifest_of_the_manual_is_valid() {
    let mut validated = 0;
    for (place, text) in documents() {
        let is_whole = text.lines().any(|line| line.starts_with("apiVersion:"));
        let manifest = if is_whole { Some(text) } else { completed(yaml(&text)).map(|object| object.to_string()) };
        let Some(manifest) = manifest else { continue };
        let ran = command(&["validate", "-f", "-"], manifest);
        assert!(ran.code == 0 && ran.stdout.contains("errors: 0, warnings: 0"), "{place}: {ran:?}");
        validated += 1;
    }
    assert!(validated > 20, "only {validated} manifests were found");
}
