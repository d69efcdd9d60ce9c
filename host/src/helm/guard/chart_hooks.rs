//! Helm deletes the object of a chart's hook before it creates it, whatever the object's resource policy says. A
//! claim or Namespace that is a hook would be emptied by every run.

use anyhow::Result;
use serde_json::{Value, json};

use super::rules::{self, Purpose};
use super::{Candidate, Guard};
use crate::helm::{Target, Verb, manifest, release};
use crate::json::{Values, items, map_at, text};
use crate::repo::ChartFile;

const HOOK: &str = "helm.sh/hook";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
/// Helm falls back on deleting only if a hook has no policy, and ignores one that it does not know.
const NO_DELETION: &str = "keep";

/// Whether the chart may render a hook that holds data. Only then is it worth a post-renderer, which costs a process
/// and reformats the manifest.
pub fn may_hold_data(files: &[ChartFile], values: &Values) -> bool {
    let (mut everywhere, mut templates) = (Mentions::of(&json!(values).to_string()), Vec::new());
    for file in files.iter().filter(|file| !file.path.ends_with(".md") && !file.path.starts_with("crds/")) {
        let mentions = Mentions::of(&String::from_utf8_lossy(&file.content));
        // Helpers, values and other files can end up in any template.
        match file.path.contains("templates/") && !file.path.contains("/_") {
            true => templates.push(mentions),
            false => everywhere = everywhere.with(mentions),
        }
    }
    templates.into_iter().map(|own| own.with(everywhere)).any(|mentions| mentions.hook && mentions.data_kind)
}

#[derive(Clone, Copy)]
struct Mentions {
    hook: bool,
    data_kind: bool,
}

impl Mentions {
    fn of(source: &str) -> Self {
        let has = |word: &str, is_followed_by: fn(&str) -> bool| {
            source.match_indices(word).any(|(index, _)| {
                let rest = source[index + word.len()..].trim_start_matches(['\\', '"', '\'', ':', ' ']);
                is_followed_by(rest) && !is_commented(&source[..index])
            })
        };
        Self {
            hook: has(HOOK, |rest| !rest.starts_with("test") && !rest.starts_with('-')),
            // Helm itself never deletes a hook that is a CRD.
            data_kind: has("kind", |rest| rest.starts_with("PersistentVolume") || rest.starts_with("Namespace")),
        }
    }

    fn with(self, other: Self) -> Self {
        Self { hook: self.hook || other.hook, data_kind: self.data_kind || other.data_kind }
    }
}

fn is_commented(before: &str) -> bool {
    before.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with('#'))
}

impl Guard<'_> {
    /// The hook's object, if it holds data, exists and has to stay.
    async fn hook_to_spare(&self, object: &Value, purpose: Purpose) -> Result<Option<Candidate>> {
        // Any other kind may be one that the cluster does not serve yet.
        if object["apiVersion"] != "v1" {
            return Ok(None);
        }
        let candidate = self.candidate(object.clone()).await?.filter(|it| rules::holds_data(&it.address.kind));
        let mut candidates: Vec<_> = candidate.into_iter().collect();
        self.judge(&mut candidates, purpose).await?;
        Ok(candidates.pop().filter(|candidate| candidate.exists() && candidate.is_kept()))
    }

    /// For an install or upgrade, as the last step of the post-renderer.
    pub(super) async fn spare_rendered_hooks(
        &self,
        objects: Vec<Value>,
        verb: Verb,
        target: Target<'_>,
    ) -> Result<Vec<Value>> {
        let stage = if verb == Verb::Install { "-install" } else { "-upgrade" };
        let mut result = Vec::new();
        for mut object in objects {
            if text(&object["metadata"]["annotations"][HOOK]).to_lowercase().contains(stage)
                && let Some(spared) = self.hook_to_spare(&object, Purpose::Change).await?
            {
                self.tell(&spared);
                // Without server-side apply, Helm can only create a hook's object.
                if !target.extra.is_server_side() {
                    continue;
                }
                map_at(&mut object, &["metadata", "annotations"]).insert(DELETE_POLICY.into(), NO_DELETION.into());
            }
            result.push(object);
        }
        Ok(result)
    }

    /// For a rollback or uninstall, which runs the hooks that are stored with this revision. A hook is taken off the
    /// events that end in `stage`.
    pub(super) async fn spare_stored_hooks(&self, revision: u32, stage: &str, purpose: Purpose) -> Result<()> {
        let (secret, mut spared) = (self.release.secret(revision), Vec::new());
        let is_due = |event: &Value| text(event).ends_with(stage);
        for hook in release::stored_hooks(self.cluster, &secret).await? {
            let object = manifest::objects(text(&hook["manifest"])).unwrap_or_default().pop().unwrap_or_default();
            if items(&hook["events"]).iter().any(is_due)
                && let Some(candidate) = self.hook_to_spare(&object, purpose).await?
            {
                self.tell(&candidate);
                spared.push(hook);
            }
        }
        if spared.is_empty() {
            return Ok(());
        }
        let edit = |stored: &mut Value| {
            let hooks = stored.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten();
            for hook in hooks.filter(|hook| spared.contains(hook)) {
                let events = hook.get_mut("events").and_then(Value::as_array_mut);
                events.into_iter().for_each(|events| events.retain(|event| !is_due(event)));
            }
        };
        release::rewrite(self.cluster, &secret, edit).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_is_suspect_if_a_hook_and_a_kind_that_holds_data_can_meet() {
        let (claim, hook) = ("kind: PersistentVolumeClaim\n", "\"helm.sh/hook\": pre-install\n");
        let both = format!("{claim}{hook}");
        for (files, values, is_suspect) in [
            (vec![("templates/a.yaml", &*both)], json!({}), true),
            (vec![("templates/a.yaml", claim), ("templates/_helpers.tpl", hook)], json!({}), true),
            (vec![("templates/a.yaml", claim)], json!({"annotations": {HOOK: "pre-upgrade"}}), true),
            (vec![("charts/b/templates/a.yaml", hook)], json!({"objects": [{"kind": "Namespace"}]}), true),
            (vec![("templates/a.yaml", claim), ("templates/b.yaml", hook)], json!({}), false),
            (vec![("templates/a.yaml", claim), ("values.yaml", "  # helm.sh/hook: pre-install")], json!({}), false),
            (vec![("templates/a.yaml", claim), ("templates/_test.tpl", "helm.sh/hook: test")], json!({}), false),
            (vec![("templates/a.yaml", hook), ("README.md", claim)], json!({}), false),
        ] {
            let chart: Vec<_> = files
                .iter()
                .map(|(path, text)| ChartFile { path: path.to_string(), content: text.as_bytes().into() })
                .collect();
            assert_eq!(may_hold_data(&chart, values.as_object().unwrap()), is_suspect, "{files:?} {values}");
        }
    }
}
