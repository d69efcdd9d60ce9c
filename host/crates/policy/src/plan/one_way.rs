//! The changes that Kubernetes never takes back. A rollback that asked for it would fail each time.

use serde_json::Value;
use shturval_util::json::{items, text};
use shturval_util::units::parse_quantity;

/// The kinds that can have such a change.
const KINDS: [&str; 2] = ["PersistentVolumeClaim", "CustomResourceDefinition"];
const SIZE: &str = "/spec/resources/requests/storage";

/// Edits an object of an earlier revision so that it can be applied over `live`. Returns what stays as it is, if
/// anything does.
pub(super) fn accommodate(earlier: &mut Value, live: &Value) -> Option<String> {
    if !KINDS.contains(&text(&earlier["kind"])) {
        return None;
    }
    let size = |object: &Value| match object.pointer(SIZE)? {
        Value::String(size) => parse_quantity(size),
        number => parse_quantity(&number.to_string()),
    };
    if size(earlier).is_some_and(|wanted| size(live) > Some(wanted)) {
        let grown = live.pointer(SIZE)?;
        earlier.pointer_mut(SIZE)?.clone_from(grown);
        return Some(format!("keeps its size of {}, because a claim cannot shrink", text(grown)));
    }
    let is_defined = |version: &Value| items(&earlier["spec"]["versions"]).iter().any(|it| it["name"] == *version);
    let stored = items(&live["status"]["storedVersions"]).iter().find(|version| !is_defined(version))?;
    earlier.get_mut("spec")?.clone_from(&live["spec"]);
    Some(format!("keeps its definition, because objects may be stored in version {}", text(stored)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_grown_claim_and_a_new_stored_version_stay() {
        let claim = |size: Value| json!({"kind": KINDS[0], "spec": {"resources": {"requests": {"storage": size}}}});
        let crd = |versions: &[&str], stored: &[&str]| {
            let versions: Value = versions.iter().map(|name| json!({"name": name})).collect();
            json!({"kind": KINDS[1], "spec": {"versions": versions}, "status": {"storedVersions": stored}})
        };
        for (earlier, live, stays) in [
            (claim(json!("1Gi")), claim(json!("2Gi")), true),
            (claim(json!(1000)), claim(json!("2k")), true),
            (claim(json!("1024Mi")), claim(json!("1Gi")), false),
            (claim(json!("2Gi")), claim(json!("1Gi")), false),
            (crd(&["v1"], &[]), crd(&["v1", "v2"], &["v1", "v2"]), true),
            (crd(&["v1"], &[]), crd(&["v1", "v2"], &["v1"]), false),
        ] {
            let mut edited = earlier.clone();
            assert_eq!(accommodate(&mut edited, &live).is_some(), stays, "{earlier} over {live}");
            assert_eq!(edited["spec"], if stays { &live } else { &earlier }["spec"]);
        }
    }
}
