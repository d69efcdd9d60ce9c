//! Helm deletes the object of a chart's hook before it creates it, whoever owns it and whatever its resource policy
//! says. A claim or Namespace that is a hook would be emptied by every run.

use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use shturval_api::ExtraArgs;
use shturval_artifacts::ChartFile;
use shturval_policy::deletion::{self, KeepReason, Purpose};
use shturval_policy::release::Verb;
use shturval_util::json::{Values, items, map_at, text};

use super::state::Guard;
use super::survey::Candidate;
use crate::command::Target;
use crate::{manifest, release};

/// The annotation that makes an object a hook, and lists its events.
const HOOK: &str = "helm.sh/hook";
/// The annotation that says when Helm deletes a hook's object.
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
/// Helm falls back on deleting only if a hook has no policy, and ignores one that it does not know.
const NO_DELETION: &str = "keep";
/// The policy that a hook has unless it names another.
const RENEWAL: &str = "before-hook-creation";
/// The event of a test. Charts from the time of Helm 2 say `test-success`.
pub const TEST: &str = "test";
/// These have to be made anew in order to run.
const RUNNING_KINDS: [&str; 2] = ["Job", "Pod"];

/// False if all of the chart's hooks are sure to be tests, Jobs or Pods. That spares most charts a dry run.
pub fn may_need_guarding(files: &[ChartFile], values: &Values) -> bool {
    let mut sources = files.iter().filter(|file| !file.path.ends_with(".md") && !file.path.starts_with("crds/"));
    json!(values).to_string().contains(HOOK) || sources.any(|file| is_suspect(&String::from_utf8_lossy(&file.content)))
}

fn is_suspect(source: &str) -> bool {
    let lines = || source.lines().filter(|line| !line.trim_start().starts_with('#'));
    let is_test =
        |events: &str| events.contains("test") && !["pre-", "post-", "{{"].iter().any(|it| events.contains(it));
    let mut annotations = lines().filter_map(|line| Some(line.split_once(HOOK)?.1));
    if !annotations.any(|rest| !rest.starts_with('-') && !is_test(rest)) {
        return false;
    }
    let kinds: Vec<_> = lines().filter_map(|line| line.strip_prefix("kind:")).map(str::trim).collect();
    // A named template can end up in any object.
    kinds.is_empty() || source.contains("define ") || kinds.iter().any(|kind| !RUNNING_KINDS.contains(kind))
}

/// Whether this is a hook of the operation, which is named as Helm's events end: `install`, `delete` and so on.
fn is_hook_of(object: &Value, operation: &str) -> bool {
    let event = if operation == TEST { TEST.into() } else { format!("-{operation}") };
    text(&object["metadata"]["annotations"][HOOK]).to_lowercase().contains(&event)
}

/// The tests among a revision's stored hooks.
pub fn tests(mut hooks: Vec<Value>) -> Vec<Value> {
    hooks.retain(|hook| items(&hook["events"]).contains(&TEST.into()));
    hooks
}

/// Has Helm make each test's Pod or Job anew, by an edit to a stored revision. A chart may keep one that has failed,
/// which would then fail the tests of every later revision.
pub fn renew_tests(stored: &mut Value) {
    for hook in stored.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten() {
        let is_due = items(&hook["events"]).contains(&TEST.into()) && RUNNING_KINDS.contains(&text(&hook["kind"]));
        let policies = hook.get_mut("delete_policies").and_then(Value::as_array_mut);
        if let Some(policies) = policies.filter(|it| is_due && !it.contains(&RENEWAL.into())) {
            policies.push(RENEWAL.into());
        }
    }
}

/// Whether a rendered object is one of the chart's hooks, and so no part of the release's manifest.
pub fn is_hook(object: &Value) -> bool {
    object["metadata"]["annotations"][HOOK].is_string()
}

/// Whether the operation writes this object: it is no hook, or one that is due.
pub fn is_applied_by(object: &Value, operation: &str, extra: &ExtraArgs) -> bool {
    !is_hook(object) || (!extra.no_hooks && is_hook_of(object, operation))
}

/// The object of a hook as Helm stores and prints it.
pub fn object_of(hook: &Value) -> Value {
    manifest::objects(text(&hook["manifest"])).unwrap_or_default().pop().unwrap_or_default()
}

impl Guard<'_> {
    /// The hook's object, if it exists and must not be deleted.
    async fn hook_to_spare(&self, object: &Value, operation: &str, purpose: Purpose) -> Result<Option<Candidate>> {
        if !is_hook_of(object, operation) || RUNNING_KINDS.contains(&text(&object["kind"])) {
            return Ok(None);
        }
        // Helm itself never deletes a hook that is a CRD.
        let candidate = self.candidate(object.clone()).await?.filter(|it| !deletion::is_crd(&it.address.kind));
        let mut candidates: Vec<_> = candidate.into_iter().map(Candidate::of_hook).collect();
        self.judge(&mut candidates, purpose).await?;
        let spared = candidates.pop().filter(|candidate| candidate.exists() && candidate.is_kept());
        spared.iter().for_each(|candidate| self.tell(candidate));
        Ok(spared)
    }

    /// The same for an install or upgrade, which must not write over another release's object either.
    async fn rendered_hook_to_spare(&self, object: &Value, verb: Verb) -> Result<Option<Candidate>> {
        let Some(spared) = self.hook_to_spare(object, verb.name(), Purpose::Change).await? else { return Ok(None) };
        if let Some(keep @ KeepReason::OwnedBy(_)) = &spared.keep {
            bail!("a hook of the chart would replace {}, but {keep}", spared.address);
        }
        // The operator has made the namespace itself.
        self.has_older_hooks.fetch_or(spared.keep != Some(KeepReason::OwnNamespace), Ordering::Relaxed);
        Ok(Some(spared))
    }

    /// Whether any of the hooks of a dry run has to be spared.
    pub(super) async fn has_hooks_to_spare(&self, hooks: &[Value], verb: Verb) -> Result<bool> {
        let mut has_any = false;
        for hook in hooks {
            has_any |= self.rendered_hook_to_spare(&object_of(hook), verb).await?.is_some();
        }
        Ok(has_any)
    }

    /// The last step of the post-renderer.
    pub(super) async fn spare_rendered_hooks(
        &self,
        objects: Vec<Value>,
        verb: Verb,
        target: Target<'_>,
    ) -> Result<Vec<Value>> {
        let mut result = Vec::new();
        for mut object in objects {
            if !target.extra.no_hooks
                && let Some(spared) = self.rendered_hook_to_spare(&object, verb).await?
            {
                // Helm can update a hook's object only by a server-side apply, and would fail on a claim that has
                // grown.
                if !target.extra.is_server_side() || deletion::is_storage(&spared.address.kind) {
                    continue;
                }
                map_at(&mut object, &["metadata", "annotations"]).insert(DELETE_POLICY.into(), NO_DELETION.into());
            }
            result.push(object);
        }
        Ok(result)
    }

    /// A rollback, test or uninstall runs the hooks that are stored with this revision.
    /// Those to spare are taken off its events.
    pub(super) async fn spare_stored_hooks(&self, revision: u32, operation: &str, purpose: Purpose) -> Result<()> {
        let (secret, mut spared) = (self.release.secret(revision), Vec::new());
        let is_due = |event: &Value| text(event).ends_with(operation);
        for hook in release::stored_hooks(self.cluster, &secret).await? {
            if items(&hook["events"]).iter().any(is_due)
                && self.hook_to_spare(&object_of(&hook), operation, purpose).await?.is_some()
            {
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
    fn a_chart_needs_guarding_unless_its_hooks_are_tests_jobs_or_pods() {
        for (path, source, needs_it) in [
            ("templates/a.yaml", "kind: PersistentVolumeClaim", false),
            ("templates/a.yaml", "kind: Secret\n  \"helm.sh/hook\": pre-install", true),
            ("templates/a.yaml", "kind: Secret\n  helm.sh/hook: test-success\n  helm.sh/hook-weight: 1", false),
            ("templates/a.yaml", "kind: Secret\n  helm.sh/hook: test,pre-upgrade", true),
            ("templates/a.yaml", "kind: {{ .Values.kind }}\n  helm.sh/hook: pre-install", true),
            ("templates/a.yaml", "kind: Job\n  helm.sh/hook: {{ .Values.when }}", false),
            ("templates/a.yaml", "kind: Job\n  helm.sh/hook: pre-install\n---\nkind: Role", true),
            ("templates/a.yaml", "kind: Job\n{{ define \"a\" }}\nhelm.sh/hook: pre-install", true),
            ("values.yaml", "annotations: {helm.sh/hook: pre-install}", true),
            ("values.yaml", "  # helm.sh/hook: pre-install", false),
            ("README.md", "helm.sh/hook: pre-install", false),
        ] {
            let files = [ChartFile { path: path.into(), content: source.into() }];
            assert_eq!(may_need_guarding(&files, &Values::new()), needs_it, "{source}");
        }
        assert!(may_need_guarding(&[], json!({"annotations": {HOOK: "pre-upgrade"}}).as_object().unwrap()));
    }
}
