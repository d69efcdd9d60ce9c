//! Why the cluster would not take the objects of an install or upgrade, and whether that is sure to stay so.

use std::collections::BTreeSet;

use shturval_api::ObjectRef;
use shturval_engine::{Earlier, Forecast, Pass, Trial, Write};
use shturval_helm::redact;
use shturval_policy::holding::is_built_in;
use shturval_policy::plan::{self, Action, Objection, ObjectionKind, defined_kinds};
use shturval_util::json::Values;
use shturval_util::text::listed;

use super::secrecy::Mask;

/// One reason.
pub struct Obstacle {
    pub message: String,
    /// False if something may clear it in time.
    pub is_certain: bool,
}

/// What may yet clear the way, besides the change's own steps.
pub struct Obstacles<'a> {
    pub pass: &'a Pass<'a>,
    pub mask: &'a Mask,
    pub earlier: &'a Earlier,
    pub awaits_dependency: bool,
    /// Whether a plugin may delete an object before it is written.
    pub may_replace: bool,
}

impl Obstacles<'_> {
    pub fn find(&self, Forecast { plan, trials, is_mocked, .. }: &Forecast) -> Vec<Obstacle> {
        let mut found: Vec<_> = plan.refusals().filter_map(|step| self.foreign_object(step)).collect();
        found.extend(self.unserved_kinds(plan, *is_mocked));
        found.extend(trials.iter().filter_map(|trial| self.objection(trial, *is_mocked)));
        found
    }

    fn foreign_object(&self, step: &plan::Step) -> Option<Obstacle> {
        let Action::Blocked(plan::Obstacle::Foreign(address)) = &step.action else { return None };
        (!self.earlier.removes(address)).then(|| Obstacle { message: step.reason.clone(), is_certain: true })
    }

    fn objection(
        &self,
        Trial { write, objection, may_be_cured, fallback, .. }: &Trial,
        is_mocked: bool,
    ) -> Option<Obstacle> {
        let (address, home) = (&write.address, &self.pass.snapshot.release.namespace);
        let object = ObjectRef::at(address);
        let object = ObjectRef { namespace: object.namespace.clone().filter(|it| it != home), ..object };
        let Some(Objection { kind, message }) = objection else {
            let message = format!("{object} is written client-side: {}", self.cause(write, fallback.as_ref()?));
            return Some(Obstacle { message, is_certain: false });
        };
        let condition = match kind {
            ObjectionKind::Untried(_) => return None,
            ObjectionKind::NoNamespace => {
                let is_it =
                    |it: &serde_json::Value| it["kind"] == "Namespace" && it["metadata"]["name"] == address.namespace;
                let is_coming = *may_be_cured || address.namespace == *home || self.earlier.applied.iter().any(is_it);
                return (!is_coming)
                    .then(|| self.unless_a_dependency(format!("the namespace of {object} does not exist")));
            }
            ObjectionKind::Immutable if write.former.copies.is_empty() && self.earlier.removes(address) => return None,
            ObjectionKind::Immutable if *may_be_cured || self.may_replace => "unless it is replaced first, ",
            ObjectionKind::Immutable if is_mocked && object.name.ends_with("-1") => {
                "unless it is named after its revision, "
            }
            ObjectionKind::InvalidForCrd if *may_be_cured => "unless its new CRD allows it, ",
            _ if *may_be_cured => "unless an earlier step allows it, ",
            _ => "",
        };
        let message = format!("{condition}the API server refuses {object}: {}", self.cause(write, message));
        Some(Obstacle { message, is_certain: condition.is_empty() })
    }

    /// Without the copy of the whole object that the API server puts in front of some causes.
    fn cause(&self, write: &plan::Write, message: &str) -> String {
        let quoted = message.split_once("patch: Invalid value: \"").and_then(|(_, rest)| rest.rsplit_once("\": "));
        let cause = redact::message(quoted.map_or(message, |(_, cause)| cause), &Values::new(), &Default::default());
        self.mask.refusal(&cause, &write.object, write.live.as_deref())
    }

    fn unless_a_dependency(&self, lack: String) -> Obstacle {
        let ending = match self.awaits_dependency {
            true => ", unless a dependency adds that",
            false => "; add a dependency on the service that brings it",
        };
        Obstacle { message: lack + ending, is_certain: !self.awaits_dependency }
    }

    fn unserved_kinds(&self, plan: &plan::Plan, is_mocked: bool) -> Option<Obstacle> {
        let unserved = plan.refusals().filter(|step| !step.is_foreign());
        let mut kinds: BTreeSet<_> =
            unserved.map(|it| (it.object.api_version.clone(), it.object.kind.clone())).collect();
        self.earlier.applied.iter().flat_map(defined_kinds).for_each(|kind| _ = kinds.remove(&kind));
        let names = listed(kinds.iter().map(|(version, kind)| format!("{kind} in {version}")), 5, ", ");
        let lack = (!kinds.is_empty()).then(|| format!("the cluster serves no {names}"))?;
        if is_mocked && kinds.iter().all(|(version, _)| is_built_in(version)) {
            let message = format!("{lack}; a chart that asks for the served versions will choose another");
            return Some(Obstacle { message, is_certain: false });
        }
        Some(self.unless_a_dependency(lack))
    }
}

/// Says so if the API server has not judged every object.
pub fn doubt(writes: &[Write], trials: &[Trial]) -> Option<String> {
    let unread = writes.iter().filter_map(|write| Some((write.unread?, ObjectRef::of(&write.after))));
    let untried = trials.iter().filter_map(|trial| match trial.objection.as_ref()?.kind {
        // It exists, or has just changed.
        ObjectionKind::Untried(409) => None,
        ObjectionKind::Untried(code) => Some((code, ObjectRef::at(&trial.write.address))),
        _ => None,
    });
    let (code, object) = unread.chain(untried).next()?;
    let answer = if code == 403 { "\"forbidden\"".into() } else { code.to_string() };
    Some(format!("not every object could be checked with the API server, which answers {answer} for {object}"))
}
