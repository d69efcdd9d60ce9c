//! What a plan says, which is also its JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use shturval_api::{Blocker, Mode, ObjectRef, Operation, Reason, Writes};
use shturval_engine::HookAnswers;
use shturval_util::secrets::Secrets;
use shturval_util::text::whole_words;

use super::diff::{self, ObjectChange, ValueChange};
use super::secrecy::Mask;
use crate::cli::applying::Pruned;
use crate::cli::health;
use crate::cli::input::Item;

/// What the operator would do about a service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PlannedAction {
    #[default]
    None,
    Install,
    Upgrade,
    Uninstall,
    /// The operator would not make the change.
    Refuse,
    /// The operator would fail.
    Error,
}

/// What `plan` says about one service.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub name: String,
    pub action: PlannedAction,
    /// The change that is made, refused or failed.
    operation: Option<Operation>,
    pub mode: Option<Mode>,
    /// The reason that the service's condition would get, for a refusal or an error.
    reason: Option<String>,
    pub message: String,
    pub current_version: Option<String>,
    version: Option<String>,
    pub values: Vec<ValueChange>,
    pub objects: Vec<ObjectChange>,
    /// What the operator would do, in order.
    pub steps: Vec<ShownStep>,
    hooks: Vec<Hook>,
    /// What the hooks would write.
    writes: Vec<String>,
    pub notes: Vec<String>,
    /// What its changed health plugins would say of the present objects.
    pub verdicts: Vec<health::Change>,
    /// How the objects that have a public form may be named.
    #[serde(skip)]
    shown_names: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Hook {
    plugin: String,
    decision: &'static str,
    reason: String,
}

/// One step of a change.
#[derive(Serialize)]
pub struct ShownStep {
    /// `hook`, `apply`, `wait`, `delete` or `keep`.
    pub action: &'static str,
    #[serde(flatten)]
    pub object: ObjectRef,
    pub reason: String,
    /// For a hook of an upgrade: how it differs from that of the deployed revision. Unified, without headers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

impl ShownStep {
    /// What a person is told. Only a hook has a line: any other step shows among the objects.
    pub fn headline(&self) -> Option<String> {
        (self.action == "hook").then(|| format!("{}: run, because {}", self.object, self.reason))
    }

    /// The lines of its diff.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        diff::lines(&self.diff)
    }
}

impl Plan {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Notes the change. `version` is the one that it would bring.
    pub fn begin(&mut self, operation: Operation, version: Option<&str>) {
        self.action = match operation {
            Operation::Install => PlannedAction::Install,
            Operation::Upgrade | Operation::Rollback => PlannedAction::Upgrade,
            Operation::Uninstall => PlannedAction::Uninstall,
        };
        (self.operation, self.version) = (Some(operation), version.map(String::from));
    }

    /// Shows what the hooks have answered.
    pub fn show_hooks(&mut self, answers: &HookAnswers) {
        answers.writes.iter().for_each(|(plugin, writes)| self.show_writes(plugin, writes));
        for (plugin, answer) in &answers.decisions {
            let (decision, reason) = answer.decision.parts();
            self.hooks.push(Hook { plugin: plugin.to_string(), decision, reason: reason.into() });
            match answer.held_back() {
                Some(why) => self.notes.push(format!("hook {plugin}: {why}")),
                None => self.show_writes(plugin, &answer.writes),
            }
        }
        self.notes.extend(answers.skipped.iter().map(|error| format!("skipped: {error}")));
    }

    fn show_writes(&mut self, plugin: &str, Writes { apply, delete }: &Writes) {
        self.writes.extend(apply.iter().map(|object| format!("{plugin} would apply {}", ObjectRef::of(object))));
        self.writes.extend(delete.iter().map(|object| format!("{plugin} would delete {object}")));
    }

    pub fn stop(&mut self, blocker: Blocker) {
        let is_refusal = matches!(
            blocker.reason,
            Reason::HookRefused
                | Reason::ServiceIsCritical
                | Reason::NamespaceChangeRefused
                | Reason::ReleaseNameChangeRefused
                | Reason::PatchesMissing
                | Reason::ApprovalRequired
                | Reason::Suspended
                | Reason::WaitingUninstallDependency
        );
        self.action = if is_refusal { PlannedAction::Refuse } else { PlannedAction::Error };
        (self.reason, self.message) = (Some(blocker.reason.to_string()), blocker.message);
    }

    /// Shows the values that change, and notes how the objects may be named.
    pub fn show_values_and_names(&mut self, mask: &Mask) {
        self.values = diff::values(mask);
        self.shown_names.extend(mask.names());
    }

    /// Masks the names of its objects wherever they stand. One that has no public form is searched for the `secrets`.
    pub fn mask_names(&mut self, secrets: &Secrets) {
        let objects =
            self.objects.iter().map(|change| &change.object).chain(self.steps.iter().map(|step| &step.object));
        for ObjectRef { name, .. } in objects {
            self.shown_names.entry(name.clone()).or_insert_with(|| secrets.mask(name));
        }
        let mut masked: Vec<_> = std::mem::take(&mut self.shown_names).into_iter().filter(|it| it.0 != it.1).collect();
        // One may be a part of another.
        masked.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        for text in self.texts_mut() {
            masked.iter().for_each(|(name, shown)| *text = replace_name(text, name, shown));
        }
    }

    /// Whether a hook would write anything.
    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// The texts that may quote a value, besides the values and the diffs themselves.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let reasons = self.hooks.iter_mut().map(|hook| &mut hook.reason);
        let names = self.objects.iter_mut().map(|change| &mut change.object.name);
        let steps = self.steps.iter_mut().flat_map(|step| [&mut step.object.name, &mut step.reason]);
        [&mut self.message]
            .into_iter()
            .chain(&mut self.notes)
            .chain(&mut self.writes)
            .chain(reasons)
            .chain(names)
            .chain(steps)
    }

    /// Whether the webhook would not even let the files be applied.
    fn is_inadmissible(&self) -> bool {
        let reason = self.reason.as_deref().and_then(Reason::named);
        matches!(reason, Some(Reason::NamespaceChangeRefused | Reason::ReleaseNameChangeRefused))
    }

    pub fn has_failed(&self) -> bool {
        self.action == PlannedAction::Error
    }

    /// Whether the operator would do or say anything else than it does now.
    pub fn is_change(&self) -> bool {
        self.action != PlannedAction::None || !self.objects.is_empty() || !self.verdicts.is_empty()
    }

    /// What happens, in a few words. The `cause` says why.
    pub fn headline(&self) -> String {
        let (from, to) =
            (self.current_version.as_deref().unwrap_or_default(), self.version.as_deref().unwrap_or_default());
        let operation = self.operation.map(|operation| format!("{operation} ")).unwrap_or_default();
        match self.action {
            PlannedAction::None if !self.objects.is_empty() => "no new revision, but drift is repaired".into(),
            PlannedAction::None if !self.verdicts.is_empty() => "no new revision, but other verdicts".into(),
            PlannedAction::None if self.mode == Some(Mode::Manual) => "no change (manual)".into(),
            PlannedAction::None => "no change".into(),
            PlannedAction::Install => format!("install {to}"),
            PlannedAction::Upgrade if self.operation == Some(Operation::Rollback) => format!("rollback to {to}"),
            PlannedAction::Upgrade if from == to => format!("upgrade at {to}"),
            PlannedAction::Upgrade => format!("upgrade {from} -> {to}"),
            PlannedAction::Uninstall => format!("uninstall {from}"),
            PlannedAction::Refuse if self.reason == Some(Reason::ApprovalRequired.to_string()) => {
                format!("{operation}needs an approval")
            }
            PlannedAction::Refuse => format!("{operation}refused"),
            PlannedAction::Error => format!("{operation}would fail"),
        }
    }

    /// The message, unless the headline says it all.
    pub fn cause(&self) -> Option<&str> {
        let is_wanted = match self.action {
            PlannedAction::Upgrade => self.current_version == self.version,
            action => matches!(action, PlannedAction::Refuse | PlannedAction::Error),
        };
        is_wanted.then_some(&self.message)
    }

    /// What the hooks say, the notes and the verdicts, a line for each.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let hooks = self.hooks.iter().map(|hook| format!("hook {}: {} {}", hook.plugin, hook.decision, hook.reason));
        let writes = self.writes.iter().map(|write| format!("hook {write}"));
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        let verdicts = self.verdicts.iter().map(|change| format!("health of {change}"));
        hooks.chain(writes).chain(notes).chain(verdicts).map(|line| line.trim_end().into())
    }
}

/// A plugin in the files that would not load.
#[derive(Serialize)]
pub struct BrokenPlugin {
    pub name: String,
    place: String,
    reason: String,
    message: String,
}

impl BrokenPlugin {
    pub fn new(item: &Item, Blocker { reason, message, .. }: Blocker) -> Self {
        Self { name: item.name().into(), place: item.place(""), reason: reason.to_string(), message }
    }

    pub fn headline(&self) -> String {
        format!("plugin {} ({}): would not load: {}", self.name, self.place, self.message)
    }
}

/// All that `plan` says.
#[derive(Serialize)]
pub struct Report {
    pub services: Vec<Plan>,
    pub plugins: Vec<BrokenPlugin>,
    pub deleted: Vec<Pruned>,
    pub warnings: Vec<String>,
}

impl Report {
    pub fn has_failure(&self) -> bool {
        !self.plugins.is_empty() || self.services.iter().any(|plan| plan.has_failed() || plan.is_inadmissible())
    }

    pub fn has_change(&self) -> bool {
        self.services.iter().any(Plan::is_change)
    }

    /// The deletions and the warnings, a line for each.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let deleted = self.deleted.iter().map(|Pruned { kind, name }| format!("{kind} {name} would be deleted"));
        deleted.chain(self.warnings.iter().map(|warning| format!("warning: {warning}")))
    }

    /// How many services come to each action.
    pub fn summary(&self) -> String {
        let count = |is_it: &dyn Fn(&Plan) -> bool| self.services.iter().filter(|plan| is_it(plan)).count();
        let counts = [
            (count(&|plan| plan.action == PlannedAction::Install), "to install"),
            (count(&|plan| plan.action == PlannedAction::Upgrade), "to upgrade"),
            (count(&|plan| plan.action == PlannedAction::Uninstall), "to uninstall"),
            (count(&|plan| plan.action == PlannedAction::Refuse), "refused"),
            (count(&Plan::has_failed), "failing"),
            (count(&|plan| plan.action == PlannedAction::None && plan.is_change()), "to change without a revision"),
            (count(&|plan| !plan.is_change()), "unchanged"),
            (self.plugins.len(), "of the plugins would not load"),
        ];
        let parts: Vec<_> =
            counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}")).collect();
        if parts.is_empty() { "The files concern no service.".into() } else { parts.join(", ") }
    }
}

/// The text with another name, where this one is no part of a longer one.
fn replace_name(text: &str, name: &str, shown: &str) -> String {
    let (mut replaced, mut end) = (String::new(), 0);
    let is_whole = |start: &usize| !text[..*start].ends_with('-') && !text[start + name.len()..].starts_with('-');
    for start in whole_words(text, name).filter(is_whole) {
        replaced += &text[end..start];
        replaced += shown;
        end = start + name.len();
    }
    replaced + &text[end..]
}
