//! A HelmRelease's post-renderers and common metadata, as settings of the built-in `patch`.

use anyhow::Result;
use serde_json::{Value, json};
use shturval_api::Builtin;
use shturval_util::yaml;

use crate::cli::adopt::draft::Draft;
use crate::cli::adopt::fields::Fields;

/// Each becomes a plugin, in the order in which Flux applies them.
pub fn carry(spec: &mut Fields, draft: &mut Draft) -> Result<()> {
    for mut renderer in spec.entries("postRenderers") {
        let mut patches = renderer.list("kustomize.patches");
        // The API versions before v2 have a field for each kind of patch.
        for patch in renderer.list("kustomize.patchesStrategicMerge") {
            patches.push(json!({"patch": as_text(&patch)?}));
        }
        for entry in renderer.list("kustomize.patchesJson6902") {
            patches.push(json!({"patch": as_text(&entry["patch"])?, "target": entry["target"]}));
        }
        add(draft, patches, renderer.list("kustomize.images"));
        draft.name_the_rest(&renderer, &[], &[""]);
    }
    let parts = ["labels", "annotations"].into_iter();
    let mut metadata: Value =
        parts.filter_map(|part| Some((part, spec.map(&format!("commonMetadata.{part}"))?))).collect();
    if metadata != json!({}) {
        // With a target, the patch's own name and kind do not count.
        metadata["name"] = "any".into();
        let patch = yaml::print(&json!({"apiVersion": "v1", "kind": "Any", "metadata": metadata}))?;
        add(draft, vec![json!({"patch": patch, "target": {"name": ".*"}})], Vec::new());
    }
    spec.take_if("postRenderStrategy", "combined");
    Ok(())
}

fn as_text(patch: &Value) -> Result<String> {
    patch.as_str().map_or_else(|| yaml::print(patch), |text| Ok(text.into()))
}

fn add(draft: &mut Draft, patches: Vec<Value>, images: Vec<Value>) {
    let settings: Value =
        [("patches", patches), ("images", images)].into_iter().filter(|(_, list)| !list.is_empty()).collect();
    draft.plugins.extend((settings != json!({})).then_some((Builtin::Patch, settings)));
}
