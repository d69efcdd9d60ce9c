//! What a change is to bring about.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use shturval_api::{ExtraArgs, ObjectRef, PrunePolicy};

use super::hook::Hook;
use super::losses::Loss;
use super::progress::{Phase, Progress};
use crate::deletion::{self, Purpose};
use crate::release::{ReleaseName, Verb};

/// The kinds of change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Operation {
    /// As `helm install`.
    #[default]
    Install,
    /// As `helm upgrade`.
    Upgrade,
    /// As `helm rollback`.
    Rollback,
    /// As `helm uninstall`.
    Uninstall,
    /// As `helm test`.
    Test,
    /// Deletes what an earlier change has left, and does nothing else.
    CleanUp,
}

impl From<Verb> for Operation {
    fn from(verb: Verb) -> Self {
        if verb == Verb::Install { Self::Install } else { Self::Upgrade }
    }
}

impl Operation {
    /// Helm's command.
    pub fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Uninstall => "uninstall",
            Self::Test => "test",
            Self::CleanUp => "clean-up",
        }
    }

    /// The event whose hooks run in this phase.
    pub fn event(self, phase: Phase) -> Option<&'static str> {
        let [before, after] = match self {
            Self::Install => ["pre-install", "post-install"].map(Some),
            Self::Upgrade => ["pre-upgrade", "post-upgrade"].map(Some),
            Self::Rollback => ["pre-rollback", "post-rollback"].map(Some),
            Self::Uninstall => ["pre-delete", "post-delete"].map(Some),
            Self::Test => [Some("test"), None],
            Self::CleanUp => [None, None],
        };
        match phase {
            Phase::Before => before,
            Phase::After => after,
            Phase::Marks | Phase::Objects | Phase::Done => None,
        }
    }

    /// Whether it renders the chart anew, from what the service asks for.
    pub fn is_rendered(self) -> bool {
        matches!(self, Self::Install | Self::Upgrade)
    }

    /// Whether it makes a revision, and writes its objects.
    pub fn writes_objects(self) -> bool {
        matches!(self, Self::Install | Self::Upgrade | Self::Rollback)
    }
}

/// One change to one release.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// The release.
    pub release: ReleaseName,
    /// What is done to it.
    pub operation: Operation,
    /// The objects that it has afterwards, in the order of the manifest.
    pub objects: Vec<Arc<Value>>,
    /// The objects of the hooks that have one of the operation's events.
    pub hooks: Vec<ChartHook>,
    /// The Secrets among them that have been given the [password](crate::passwords) of an earlier install.
    pub kept_secrets: Vec<ObjectRef>,
    /// What its rendering has put at risk.
    pub losses: Vec<Loss>,
    /// The service's `extraargs`.
    pub extra: ExtraArgs,
    /// Every key of the user's values, at any depth.
    pub value_keys: Arc<BTreeSet<String>>,
    /// Why objects leave the release.
    pub purpose: Purpose,
    /// Whether those that hold data may go.
    pub prune: PrunePolicy,
    /// When the change began, once its revision is stored.
    pub began: Option<Timestamp>,
}

/// One object of a hook.
#[derive(Clone, Debug)]
pub struct ChartHook {
    /// The position of the hook among those of the revision.
    pub position: usize,
    /// Its events, weight and policies.
    pub hook: Hook,
    /// The object.
    pub object: Arc<Value>,
}

impl Target {
    /// Whether it may do nothing that going back could not undo.
    pub fn spares_data(&self) -> bool {
        deletion::spares_data(self.purpose, self.prune)
    }

    /// The hooks that run in a phase, in Helm's order, each with its position in `hooks`.
    pub fn hooks_of(&self, phase: Phase) -> Vec<(usize, &ChartHook)> {
        let are_off = self.extra.no_hooks && self.operation != Operation::Test;
        let Some(event) = self.operation.event(phase).filter(|_| !are_off) else { return Vec::new() };
        let mut due: Vec<_> = self.hooks.iter().enumerate().filter(|(_, it)| it.hook.is_for(event)).collect();
        due.sort_by_key(|(_, it)| (it.hook.weight, &it.hook.name));
        due
    }

    /// Writes each run into the `last_run` of the revision's `hooks`.
    pub fn note_runs(&self, progress: &Progress, hooks: &mut [Hook]) {
        for run in &progress.runs {
            let Some(hook) = self.hooks.get(run.hook).and_then(|it| hooks.get_mut(it.position)) else { continue };
            let phase = if run.failed { "Failed" } else { "Succeeded" };
            hook.note_run(match run.completed {
                Some(completed) => json!({"started_at": run.started, "completed_at": completed, "phase": phase}),
                None => json!({"started_at": run.started, "phase": "Unknown"}),
            });
        }
    }
}
