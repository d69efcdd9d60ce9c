//! What somebody has put into a Secret or ConfigMap of a release. No revision could bring that back.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_util::json::{self, child, entries, map_at};
use shturval_util::secrets;

use super::inventory::Former;
use crate::managers;

/// Kubernetes fills such a Secret, and does so again for a new one.
const SERVICE_ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";

/// Whether this is a Secret whose content is nobody's to make again.
pub fn is_lasting_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret" && object["type"] != SERVICE_ACCOUNT_TOKEN
}

/// The keys that are not empty. None unless it is a Secret or ConfigMap.
fn contents(object: &Value) -> BTreeMap<String, Vec<u8>> {
    let mut contents = BTreeMap::new();
    if is_lasting_secret(object) {
        contents = secrets::contents(object);
    } else if object["apiVersion"] == "v1" && object["kind"] == "ConfigMap" {
        let all = entries(&object["data"]).chain(entries(&object["binaryData"]));
        contents.extend(all.map(|(key, value)| (key.clone(), json::text(value).into())));
    }
    contents.retain(|_, content| !content.is_empty());
    contents
}

/// The keys of the live object whose content no revision has.
pub fn filled_keys(live: &Value, former: &Former) -> BTreeMap<String, Vec<u8>> {
    let (mut filled, declared) = (contents(live), former.copies.iter().map(|it| contents(it)).collect::<Vec<_>>());
    filled.retain(|key, content| {
        // An admission webhook may change what Helm writes, and a failed revision may have been pruned.
        let may_be_the_charts = former.has_gaps || declared.iter().any(|copy| copy.contains_key(key));
        let has_other_author = ["data", "binaryData", "stringData"]
            .iter()
            .any(|field| managers::has_other_author(live, &format!("/f:{field}/f:{key}")));
        declared.iter().all(|copy| copy.get(key) != Some(content)) && (has_other_author || !may_be_the_charts)
    });
    filled
}

/// Gives a Secret those filled keys that its write would empty, remove or merely reset. `replaces` says that the write
/// keeps nothing of the live object. Any other key is left out, so that it does not become Helm's. Returns whether the
/// Secret has been given any.
pub(super) fn carry_over(secret: &mut Value, live: &Value, former: &Former, replaces: bool) -> bool {
    let (given, mut filled) = (contents(secret), filled_keys(live, former));
    let earlier = former.worked.as_ref().map_or(&former.copies[..], std::slice::from_ref);
    let earlier: Vec<_> = earlier.iter().map(|copy| contents(copy)).collect();
    filled.retain(|key, _| {
        let is_charts = declares(secret, key) || former.copies.iter().any(|copy| declares(copy, key));
        let is_touched = replaces || is_charts || managers::is_owned_by_helm(live, &format!("/f:data/f:{key}"));
        // Whether an edit to an unchanged key stays is for the rules about drift to say.
        let is_changed = given.get(key).is_some_and(|new| earlier.iter().all(|copy| copy.get(key) != Some(new)));
        is_lasting_secret(live) && is_touched && !is_changed
    });
    filled.iter().for_each(|(key, content)| fill(secret, key.clone(), content));
    !filled.is_empty()
}

/// The filled keys to which a Secret gives other content. A certificate that the chart has made and somebody has
/// renewed does not count, and nor does its private key.
pub fn replaced_keys(secret: &Value, live: &Value, former: &Former) -> BTreeMap<String, Vec<u8>> {
    let (given, mut filled) = (contents(secret), filled_keys(live, former));
    let worked = former.worked.as_deref().map(contents).unwrap_or_default();
    let has_certificate = worked.values().any(|content| content.starts_with(b"-----BEGIN CERTIFICATE"));
    let is_renewed = |key: &String| has_certificate && worked.get(key).is_some_and(|it| it.starts_with(b"-----BEGIN "));
    filled.retain(|key, content| {
        is_lasting_secret(live) && given.get(key).is_some_and(|new| new != content) && !is_renewed(key)
    });
    filled
}

fn declares(secret: &Value, key: &str) -> bool {
    secret["data"].get(key).or(secret["stringData"].get(key)).is_some()
}

fn fill(secret: &mut Value, key: String, content: &[u8]) {
    json::remove(secret, &child("/stringData", &key));
    map_at(secret, &["data"]).insert(key, BASE64_STANDARD.encode(content).into());
}
