//! The passwords that a chart makes up when it is installed.
//!
//! Helm runs a `pre-install` hook once, so a chart may put a random password there and trust it to last. But an install
//! is repeated after a failure, and by then the first password may be the only one that opens the data.

use std::collections::BTreeSet;

use serde_json::Value;
use shturval_api::{Address, Reason};
use shturval_util::json::{self, entries, items, map_at};
use shturval_util::text;

use super::live::{Found, Live};
use super::target::{ChartHook, GeneratedKeys, Operation, Target};
use crate::deletion;
use crate::notices::Notice;

/// The hooks that an install must not simply make anew, with their positions.
pub fn made_once(target: &Target) -> impl Iterator<Item = (usize, &ChartHook)> {
    let is_due = target.operation == Operation::Install && deletion::spares_data(target.purpose, target.prune);
    target.hooks.iter().enumerate().filter(move |(_, ChartHook { hook, object, .. })| {
        // A certificate opens no data, and the next attempt may have to mend the names in it.
        let may_have_password = object["kind"] == "Secret" && object["type"] != "kubernetes.io/tls";
        is_due && may_have_password && !hook.is_for("pre-upgrade") && !hook.is_for("post-upgrade")
    })
}

/// Compares those hooks with the objects of a second rendering.
pub fn generated_keys(target: &Target, again: &[Value]) -> GeneratedKeys {
    let place =
        |object: &Value| ["/kind", "/metadata/namespace", "/metadata/name"].map(|it| object.pointer(it).cloned());
    let compare = |(index, ChartHook { object, .. }): (usize, &ChartHook)| {
        let other = again.iter().find(|other| place(other) == place(object))?;
        let differing = |field| entries(&object[field]).filter(move |(key, value)| other[field][key] != **value);
        let keys: BTreeSet<_> = ["data", "stringData"].into_iter().flat_map(differing).map(|it| it.0.clone()).collect();
        (!keys.is_empty()).then_some((index, keys))
    };
    made_once(target).filter_map(compare).collect()
}

/// The keys that the Secret of this hook keeps if it is there, and the Warning about that. None without any data.
pub(super) fn kept_keys(
    target: &Target,
    index: usize,
    address: &Address,
    live: &Live,
) -> Option<(Vec<String>, Notice)> {
    let (keys, holder) = (target.generated_keys.get(&index)?, data_holder(target, live)?);
    let message = format!(
        "the hook {address} keeps what the chart has made up for {}, which may be the password to the data of \
         {holder}; delete the Secret to have it made anew",
        text::listed(keys, 5, ", ")
    );
    Some((keys.iter().cloned().collect(), Notice::warning(Reason::ObjectKept, message)))
}

/// A claim, a volume or a StatefulSet with claims that is there. A Job or a controller may have made the claim.
fn data_holder(target: &Target, live: &Live) -> Option<String> {
    let holder = |address: &Address, object: &Value| {
        let has_claims = !items(&object["spec"]["volumeClaimTemplates"]).is_empty();
        (has_claims || deletion::is_storage(&address.kind)).then(|| address.to_string())
    };
    let of_hook = |(index, hook): (usize, &ChartHook)| {
        let found = live.hooks.get(&index)?.known().filter(|found| found.facts.is_some())?;
        holder(&found.address, &hook.object)
    };
    let of_manifest =
        live.objects.iter().filter_map(Found::known).find_map(|it| holder(&it.address, it.live.as_ref()?));
    of_manifest.or_else(|| target.hooks.iter().enumerate().find_map(of_hook)).or_else(|| live.nearby_claim.clone())
}

/// Gives a Secret the content that the live one has under these keys.
pub fn keep_keys(secret: &mut Value, live: &Value, keys: &[String]) {
    for (key, content) in entries(&live["data"]).filter(|(key, _)| keys.contains(key)) {
        json::remove(secret, &format!("/stringData/{key}"));
        map_at(secret, &["data"]).insert(key.clone(), content.clone());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shturval_api::PrunePolicy;

    use super::*;
    use crate::plan::Hook;

    fn secret(events: &str, kind: &str, random: &str) -> Value {
        let metadata = json!({"name": "db", "annotations": {"helm.sh/hook": events}});
        let (data, text) = (json!({"key": random, "user": "YQ=="}), json!({"password": random, "host": "db"}));
        json!({"apiVersion": "v1", "kind": "Secret", "type": kind, "metadata": metadata, "data": data, "stringData": text})
    }

    #[test]
    fn only_what_an_install_makes_up_for_good_counts() {
        for (operation, prune, events, kind, counts) in [
            (Operation::Install, PrunePolicy::Safe, "pre-install", "Opaque", true),
            (Operation::Install, PrunePolicy::Safe, "post-install", "kubernetes.io/basic-auth", true),
            (Operation::Install, PrunePolicy::Safe, "pre-install", "kubernetes.io/tls", false),
            (Operation::Install, PrunePolicy::Safe, "pre-install,pre-upgrade", "Opaque", false),
            (Operation::Install, PrunePolicy::All, "pre-install", "Opaque", false),
            (Operation::Rollback, PrunePolicy::Safe, "pre-rollback", "Opaque", false),
        ] {
            let object = secret(events, kind, "first");
            let hook = Hook::of(&object, "a hook", String::new()).unwrap();
            let hooks = vec![ChartHook { position: 0, hook, object: object.into() }];
            let target = Target { operation, prune, hooks, ..Target::default() };
            let found = generated_keys(&target, &[secret(events, kind, "second")]);
            assert_eq!(json!(found), if counts { json!({"0": ["key", "password"]}) } else { json!({}) }, "{events}");
            assert!(generated_keys(&target, &[secret(events, kind, "first")]).is_empty());
        }
    }

    #[test]
    fn a_key_is_kept_only_if_the_live_secret_has_it() {
        let mut secret = secret("pre-install", "Opaque", "new");
        let live = json!({"data": {"password": "old", "host": "old", "user": "old"}});
        keep_keys(&mut secret, &live, &["key".into(), "password".into()]);
        assert_eq!(secret["data"], json!({"key": "new", "password": "old", "user": "YQ=="}));
        assert_eq!(secret["stringData"], json!({"host": "db"}));
    }
}
