//! Tells Helm what to keep. An upgrade or rollback spares an object whose live copy says `keep`, and an uninstall one
//! whose stored copy does.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shturval_api::{Address, Identity, PrunePolicy, names};
use shturval_cluster::found;
use shturval_policy::deletion::Purpose;
use shturval_policy::release::Release;
use shturval_util::json::map_at;
use shturval_util::yaml;

use super::state::Guard;
use super::survey::{Candidate, resource_policy};
use crate::manifest;

impl Guard<'_> {
    /// Before an upgrade or rollback. What an upgrade will drop is not known before Helm renders it, so every object
    /// that would have to stay is pinned. Returns those.
    pub(super) async fn pin(&self, revisions: &[Arc<Release>], staying: &HashSet<Identity>) -> Result<Vec<Candidate>> {
        for revision in revisions.iter().filter(|revision| revision.outlines.contains(&None)) {
            ensure!(
                self.prune == PrunePolicy::All,
                "revision {} has an object that may hold data, and that Helm may delete: {}; to go on, annotate the \
                 service {}: all",
                revision.revision,
                revision.unreadable.as_deref().unwrap_or_default(),
                names::PRUNE,
            );
        }
        let mut pinned = Vec::new();
        for candidate in self.survey(revisions, staying, Purpose::Change).await?.into_iter().filter(Candidate::exists) {
            match (candidate.is_kept(), candidate.says_keep()) {
                (true, true) if candidate.is_pinned() => pinned.push(candidate),
                (true, false) => {
                    self.set_policy(&candidate.address, Some("keep"), true).await?;
                    pinned.push(candidate);
                }
                // A run that was cut off has left this pin.
                (false, true) => {
                    self.set_policy(&candidate.address, resource_policy(&candidate.declared), false).await?
                }
                _ => {}
            }
        }
        Ok(pinned)
    }

    /// Once Helm has ended. A pin that stays does no harm, but would hide a `keep` that a person adds.
    pub(super) async fn unpin(&self, pinned: Vec<Candidate>) {
        if pinned.is_empty() {
            return;
        }
        // The new revision may have brought a policy of its own.
        let mut policies = HashMap::new();
        for object in self.history.newest.iter().flat_map(|newest| newest.known_objects()) {
            let policy = resource_policy(&object).map(String::from);
            policies.extend(
                Identity::possible(&object, &self.release.namespace).map(|identity| (identity, policy.clone())),
            );
        }
        // Another service's Helm may be counting on the same pin.
        for Candidate { address, declared, .. } in
            pinned.iter().filter(|it| self.neighbours.claimant(&it.address.identity()).is_none())
        {
            let policy = policies.get(&address.identity()).map_or(resource_policy(declared), Option::as_deref);
            if let Err(error) = self.set_policy(address, policy, false).await {
                tracing::warn!(error = format!("{error:#}"), "a pin stays until the next change");
            }
        }
    }

    async fn set_policy(&self, address: &Address, policy: Option<&str>, is_pin: bool) -> Result<()> {
        let annotations = json!({names::RESOURCE_POLICY: policy, names::PINNED: is_pin.then_some("true")});
        let patched = self.cluster.patch(address, &json!({"metadata": {"annotations": annotations}})).await;
        found(patched).with_context(|| format!("cannot set the resource policy of {address}"))?;
        Ok(())
    }
}

/// The manifest for an uninstall, in which everything but `doomed` says `keep`.
/// A document that needs no change keeps its text.
pub fn keep_all_but(manifest: &str, doomed: &HashSet<Identity>, namespace: &str) -> String {
    let needs_mark = |object: &Value| {
        resource_policy(object).is_none() && !Identity::possible(object, namespace).iter().any(|it| doomed.contains(it))
    };
    let (mut marked, mut is_changed) = (String::new(), false);
    for document in manifest::documents(manifest) {
        let whole = yaml::parse(document).ok().or_else(|| manifest::outline(document)).unwrap_or_default();
        // Helm looks for the policy on a list, and not on its items.
        let is_list = manifest::is_list(&whole);
        let objects = manifest::flatten(whole);
        if !is_list && !objects.iter().any(needs_mark) {
            marked += &format!("---\n{}\n", document.strip_suffix('\n').unwrap_or(document));
            continue;
        }
        is_changed = true;
        for mut object in objects {
            if needs_mark(&object) {
                map_at(&mut object, &["metadata", "annotations"]).insert(names::RESOURCE_POLICY.into(), "keep".into());
            }
            // Helm takes a manifest that starts with a brace for a stream of JSON.
            marked += &format!("---\n# Rewritten for the uninstall\n{}\n", yaml::as_json(&object));
        }
    }
    if is_changed { marked } else { manifest.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uninstall_is_left_only_the_doomed_objects() {
        let object = |name: &str| format!("{{apiVersion: v1, kind: A, metadata: {{name: {name}}}}}");
        let unreadable = "apiVersion: v1\nkind: A\nmetadata: {name: torn}\nspec: [";
        let list = format!("{{kind: List, items: [{}, {}]}}", object("goes"), object("listed"));
        let manifest = [&object("stays"), unreadable, &list].map(|it| format!("---\n{it}\n")).concat();
        let doomed = Identity::possible(&yaml::parse(&object("goes")).unwrap(), "home").into();
        let marked = manifest::all_objects(&keep_all_but(&manifest, &doomed, "home")).unwrap();
        let found: Vec<_> =
            marked.iter().map(|it| (it["metadata"]["name"].as_str().unwrap(), resource_policy(it).is_some())).collect();
        assert_eq!(found, [("stays", true), ("torn", true), ("goes", false), ("listed", true)]);

        let untouched = format!("---\n# Source: a\n{}\n", object("goes"));
        assert_eq!(keep_all_but(&untouched, &doomed, "home"), untouched);
    }
}
