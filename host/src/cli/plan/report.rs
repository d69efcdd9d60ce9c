//! The plan of one service, as JSON and as text.

use serde::Serialize;
use shturval_api::{Blocker, Mode, ObjectRef, Operation, Reason, Writes};
use shturval_engine::HookAnswers;

use super::diff::{ObjectChange, ValueChange};
use crate::cli::input::Item;
use crate::cli::output::{Colour, paint, plain};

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
    name: String,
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
    hooks: Vec<Hook>,
    /// What the hooks would write.
    writes: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Hook {
    plugin: String,
    decision: &'static str,
    reason: String,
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
                | Reason::Suspended
                | Reason::WaitingUninstallDependency
        );
        self.action = if is_refusal { PlannedAction::Refuse } else { PlannedAction::Error };
        (self.reason, self.message) = (Some(blocker.reason.to_string()), blocker.message);
    }

    /// The texts that may quote a value, besides the values and the diffs themselves.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let names = self.objects.iter_mut().map(|change| &mut change.object.name);
        [&mut self.message].into_iter().chain(&mut self.notes).chain(&mut self.writes).chain(names)
    }

    pub fn has_failed(&self) -> bool {
        self.action == PlannedAction::Error
    }

    fn headline(&self) -> String {
        let (from, to) =
            (self.current_version.as_deref().unwrap_or_default(), self.version.as_deref().unwrap_or_default());
        let operation = self.operation.map(|operation| format!("{operation} ")).unwrap_or_default();
        match self.action {
            PlannedAction::None if self.mode == Some(Mode::Manual) => paint(Colour::Dim, "no change (manual)"),
            PlannedAction::None => paint(Colour::Dim, "no change"),
            PlannedAction::Install => paint(Colour::Green, &format!("install {to}")),
            PlannedAction::Upgrade if from == to => {
                paint(Colour::Yellow, &format!("upgrade at {to}: {}", self.message))
            }
            PlannedAction::Upgrade => paint(Colour::Yellow, &format!("upgrade {from} -> {to}")),
            PlannedAction::Uninstall => paint(Colour::Red, &format!("uninstall {from}")),
            PlannedAction::Refuse => paint(Colour::Red, &format!("{operation}refused: {}", self.message)),
            PlannedAction::Error => paint(Colour::Red, &format!("{operation}would fail: {}", self.message)),
        }
    }

    fn text(&self) -> String {
        let mut lines = vec![format!("{}: {}", plain(&self.name), self.headline())];
        let hooks = self.hooks.iter().map(|hook| format!("hook {}: {} {}", hook.plugin, hook.decision, hook.reason));
        let (writes, notes) = (
            self.writes.iter().map(|write| format!("hook {write}")),
            self.notes.iter().map(|note| format!("note: {note}")),
        );
        lines.extend(hooks.chain(writes).chain(notes).map(|line| format!("  {}", plain(line.trim_end()))));
        lines.extend((!self.values.is_empty()).then(|| "  values:".into()));
        for ValueChange { path, from, to } in &self.values {
            lines.extend(
                [('-', from), ('+', to)]
                    .iter()
                    .filter_map(|(sign, value)| Some(diff_line(&format!("{sign} {path}: {}", value.as_ref()?)))),
            );
        }
        for ObjectChange { object, change, diff } in &self.objects {
            lines.push(plain(&format!("  {object}: {change}")));
            // A whole new object is too much to read, and is in the JSON.
            lines.extend(
                diff.lines()
                    .filter(|_| *change == "changed")
                    .skip(1)
                    .map(|line| diff_line(if line.starts_with("@@") { " ..." } else { line })),
            );
        }
        lines.join("\n") + "\n\n"
    }
}

fn diff_line(line: &str) -> String {
    let colour = match line.chars().next() {
        Some('+') => Colour::Green,
        Some('-') => Colour::Red,
        _ => Colour::Dim,
    };
    format!("    {}", paint(colour, line))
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

    fn text(&self) -> String {
        let headline = paint(Colour::Red, &format!("would not load: {}", self.message));
        format!("plugin {} ({}): {headline}\n\n", plain(&self.name), plain(&self.place))
    }
}

pub fn text(plans: &[Plan], broken: &[BrokenPlugin]) -> String {
    let labels = [
        (PlannedAction::Install, "to install"),
        (PlannedAction::Upgrade, "to upgrade"),
        (PlannedAction::Uninstall, "to uninstall"),
        (PlannedAction::Refuse, "refused"),
        (PlannedAction::Error, "failing"),
        (PlannedAction::None, "unchanged"),
    ];
    let counts =
        labels.iter().map(|(action, label)| (plans.iter().filter(|plan| plan.action == *action).count(), label));
    let counts = counts.chain([(broken.len(), &"of the plugins would not load")]);
    let summary: Vec<_> =
        counts.filter(|(count, _)| *count > 0).map(|(count, label)| format!("{count} {label}")).collect();
    broken.iter().map(BrokenPlugin::text).chain(plans.iter().map(Plan::text)).collect::<String>()
        + &if summary.is_empty() { "The files concern no service.".into() } else { summary.join(", ") }
}
