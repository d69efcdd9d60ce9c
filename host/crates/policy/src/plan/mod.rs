//! The steps of a change, as one pure function of what the release is to have ([`Target`]), what its revisions have had
//! ([`Inventory`]), and what the cluster has now ([`Live`]).
//!
//! The order is Helm's: the hooks before, the writes, the deletions, the wait, and the hooks after. Given how far a
//! change has come, [`plan`] returns only what is left. So going on after a hook, a fault or a crash is one more plan.

mod applies;
mod fault;
mod filled;
mod hook;
mod hook_steps;
mod inventory;
mod live;
mod losses;
mod one_way;
pub mod order;
mod progress;
pub mod readiness;
mod recreation;
mod refusals;
mod removals;
#[cfg(test)]
mod reversal_tests;
mod step;
mod target;
#[cfg(test)]
mod tests;
mod three_way;
mod unknown_fields;
mod withdrawal;
mod write;

pub use self::applies::{keep_adopted, needs_autoscalers, needs_ownership, retain_schema};
pub use self::fault::{Fault, FaultKind};
pub use self::filled::{is_lasting_secret, replaced_keys};
pub use self::hook::{EVENTS as HOOK_EVENTS, Hook, is_hook, name_generated, runs_to_completion};
pub use self::hook_steps::stop;
pub use self::inventory::{Former, Inventory};
pub use self::live::{Found, HookObject, Leaving, Live, Ownership, Sighting};
pub use self::losses::{Approval, Loss, of_write as loss_of_write};
pub use self::progress::{HookRun, Phase, Progress};
pub use self::recreation::is_outdated;
pub use self::refusals::{Objection, ObjectionKind, defined_kinds, is_already_allocated, may_be_cured};
pub use self::removals::{facts_of_leaving, outstanding};
pub use self::step::{Action, Deletion, HookStep, Obstacle, Plan, Stage, Step, Until};
pub use self::target::{ChartHook, Operation, Target};
pub use self::unknown_fields::value_keys;
pub use self::withdrawal::has_changed_nothing;
pub use self::write::{Method, Write};

/// The steps that are left of a change that has come this far.
pub fn plan(target: &Target, inventory: &Inventory, live: &Live, progress: &Progress) -> Plan {
    let mut plan = Plan { finds_objects: applies::finds_objects(inventory, live), ..Plan::default() };
    if progress.phase == Phase::Marks {
        plan.add(Phase::Marks, applies::marks(target, inventory, live));
    }
    if progress.phase <= Phase::Before {
        hook_steps::add(&mut plan, Phase::Before, target, inventory, live, progress);
    }
    if progress.phase <= Phase::Objects {
        let (writes, deletions) = (applies::writes(target, inventory, live, progress), removals::steps(target, live));
        plan.losses.extend(applies::losses(target, &writes));
        plan.spared = removals::spared(target, live);
        let waits = [applies::waits(target, live, progress), removals::waits(target, &deletions)].concat();
        let stages = recreation::steps(target, inventory, live, progress).into_iter().chain([writes, deletions, waits]);
        stages.for_each(|steps| plan.add(Phase::Objects, steps));
    }
    if progress.phase <= Phase::After {
        hook_steps::add(&mut plan, Phase::After, target, inventory, live, progress);
    }
    // Once every object has been written, the hooks that follow still run.
    if progress.is_withdrawn && progress.phase <= Phase::Objects {
        withdrawal::cut_short(&mut plan, target, progress);
    }
    plan
}
