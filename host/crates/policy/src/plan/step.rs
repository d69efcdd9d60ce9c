//! A plan, as plain data.

use serde_json::Value;
use shturval_api::{Address, KeptObject, ObjectRef, Service, names};

use super::fault::{Fault, FaultKind};
use super::hook::runs_to_completion;
use super::losses::{Approval, Loss};
use super::progress::Phase;
use super::readiness::Strategy;
use super::write::Write;
use crate::deletion::KeepReason;
use crate::notices::Notice;

/// The steps of one change.
#[derive(Debug, Default)]
pub struct Plan {
    /// In order. None begins unless those before it have succeeded.
    pub stages: Vec<Stage>,
    /// Whether something may be there that the release has not made: an object that it takes over, or the data of a hook.
    pub finds_objects: bool,
    /// What it would destroy for good.
    pub losses: Vec<Loss>,
    /// The objects that leave the release, and that only `prune: all` would delete.
    pub spared: Vec<KeptObject>,
}

/// Steps that are all tried, even if one of them fails.
#[derive(Debug)]
pub struct Stage {
    /// The part of the change that it belongs to.
    pub phase: Phase,
    /// In order. Neighbours of the same kind may be carried out at once.
    pub steps: Vec<Step>,
}

/// One thing to do about one object.
#[derive(Clone, Debug)]
pub struct Step {
    /// The object.
    pub object: ObjectRef,
    /// What is done.
    pub action: Action,
    /// Why, for a person.
    pub reason: String,
    /// What the user is told when it has been done.
    pub notice: Option<Notice>,
}

/// What a step does.
#[derive(Clone, Debug)]
pub enum Action {
    /// Makes the object of a hook, and waits for its end.
    Hook(Box<HookStep>),
    /// Writes the object that has this position in the target.
    Apply(usize, Box<Write>),
    /// Applies these marks of ownership in the operator's own name.
    Adopt(Address, Value),
    /// Takes off a temporary `keep`, by this merge patch. That may fail.
    Unpin(Address, Value),
    /// Waits for the object, until the change's time-out.
    Wait(Address, Until),
    /// The object cannot be dealt with, so the step fails.
    Blocked(Obstacle),
    /// Deletes the object.
    Delete(Deletion),
    /// Leaves the object in the cluster.
    Keep(KeepReason),
}

/// The run of a hook.
#[derive(Clone, Debug)]
pub struct HookStep {
    /// Its position in the target.
    pub hook: usize,
    /// Its object. What is there is read when the hook's turn has come.
    pub write: Write,
    /// Whether an object that is there is deleted first.
    pub renews: bool,
    /// Whether it is a Secret whose password is kept. That is deleted only if it cannot be updated.
    pub has_password: bool,
    /// Whether an earlier run has to end before that, because the chart has not asked for its deletion.
    pub awaits_earlier_run: bool,
    /// Whether it is left running if it outlasts the time-out, because another attempt may follow.
    pub may_run_on: bool,
    /// What is deleted if it fails.
    pub clean_up: Vec<Address>,
}

/// What is waited for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    /// The API server returns it.
    Readable,
    /// It is ready by these rules.
    Ready(Strategy),
    /// It no longer exists.
    Gone,
}

/// What stands in the way of an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The object at this address is somebody else's.
    Foreign(Address),
    /// The cluster does not serve its kind, and nothing in the change adds that.
    Unserved,
    /// A fault of this kind, which another step may cure.
    Fault(FaultKind),
}

/// The deletion of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Deletion {
    /// Where it is.
    pub address: Address,
    /// The object that has been judged. None for that of a hook, which is deleted whichever it is.
    pub uid: Option<String>,
    /// Whether the change goes on if it fails. It is then tried again later.
    pub can_wait: bool,
}

impl Step {
    pub(super) fn at(address: &Address, action: Action, reason: impl Into<String>) -> Self {
        Self { object: ObjectRef::at(address), action, reason: reason.into(), notice: None }
    }

    /// The object of a hook that this step deletes without its having been judged.
    pub fn deleted_hook(&self) -> Option<&Address> {
        if let Action::Delete(Deletion { address, uid: None, .. }) = &self.action { Some(address) } else { None }
    }

    /// `reason` is a whole sentence that names the object.
    pub(super) fn blocked(object: &Value, obstacle: Obstacle, reason: String) -> Self {
        Self { object: ObjectRef::of(object), action: Action::Blocked(obstacle), reason, notice: None }
    }

    pub(super) fn unreadable(object: &Value, fault: &Fault) -> Self {
        Self::blocked(object, Obstacle::Fault(fault.kind), fault.message.clone())
    }

    /// The action in one word, as `plan` prints it.
    pub fn verb(&self) -> &'static str {
        match self.action {
            Action::Hook(_) => "hook",
            Action::Apply(..) | Action::Adopt(..) | Action::Unpin(..) => "apply",
            Action::Wait(..) | Action::Blocked(_) => "wait",
            Action::Delete(_) => "delete",
            Action::Keep(_) => "keep",
        }
    }

    /// Whether it runs a hook's Job or Pod, which may take long.
    pub fn runs_a_job(&self) -> bool {
        matches!(&self.action, Action::Hook(hook) if runs_to_completion(&hook.write.object))
    }

    /// Whether it fails because the object is somebody else's.
    pub fn is_foreign(&self) -> bool {
        matches!(self.action, Action::Blocked(Obstacle::Foreign(_)))
    }

    /// The write that it makes, if it is that of an object or a hook.
    pub fn write(&self) -> Option<&Write> {
        match &self.action {
            Action::Apply(_, write) => Some(write),
            Action::Hook(hook) => Some(&hook.write),
            _ => None,
        }
    }
}

impl Plan {
    pub(super) fn add(&mut self, phase: Phase, steps: Vec<Step>) {
        self.stages.extend((!steps.is_empty()).then_some(Stage { phase, steps }));
    }

    /// All steps, in order.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    /// Why it has to wait as this `change` of this service. None if going back would undo it, or if it is approved.
    pub fn lack_of_approval(&self, service: &Service, change: &Value) -> Option<String> {
        let approval = Approval::of(&self.losses, service.name(), change)?;
        (service.annotation(names::APPROVE) != Some(&approval.token)).then(|| approval.message(service.name()))
    }

    /// Whether a hook runs before the objects are written.
    pub fn has_early_hooks(&self) -> bool {
        self.stages.iter().any(|stage| stage.phase == Phase::Before)
    }

    /// The steps that are sure to fail, so that the change had better not begin.
    pub fn refusals(&self) -> impl Iterator<Item = &Step> {
        self.steps().filter(|step| matches!(step.action, Action::Blocked(Obstacle::Foreign(_) | Obstacle::Unserved)))
    }
}
