//! Why the cluster would not take the objects of an install or upgrade, and whether that is sure to stay so.

use std::collections::BTreeSet;

use shturval_api::{ObjectRef, namespace_of};
use shturval_cluster::ApiError;
use shturval_cluster::trial::Objection;
use shturval_engine::{Earlier, Pass, Write, kinds_defined_by};
use shturval_helm::redact;
use shturval_util::json::Values;
use shturval_util::text::listed;

/// One reason.
pub struct Obstacle {
    pub message: String,
    /// False if something may clear it in time.
    pub is_certain: bool,
}

/// What may yet clear the way.
pub struct Obstacles<'a> {
    pub pass: &'a Pass<'a>,
    pub earlier: &'a Earlier,
    pub awaits_dependency: bool,
    /// Whether a hook or Helm itself may delete an object before it is written.
    pub may_replace: bool,
}

impl Obstacles<'_> {
    pub async fn find(&self, writes: &[Write]) -> Vec<Obstacle> {
        let mut found = Vec::from_iter(self.unserved_kinds(writes).await);
        found.extend(writes.iter().filter_map(|write| self.objection(write, writes)));
        found
    }

    fn objection(&self, write: &Write, all: &[Write]) -> Option<Obstacle> {
        let object = ObjectRef::of(&write.after);
        let coming = || self.earlier.applied.iter().chain(all.iter().map(|write| &write.after));
        let refusal = |error| format!("the API server refuses {object}: {}", self.cause(error));
        let kind = (object.api_version.clone(), object.kind.clone());
        let changed = all.iter().filter(|it| it.before.as_ref() != Some(&it.after)).map(|it| &it.after);
        let gets_new_schema =
            self.earlier.applied.iter().chain(changed).any(|crd| kinds_defined_by(crd).contains(&kind));
        Some(match write.objection.as_ref()? {
            Objection::Invalid(error) | Objection::Immutable(error) if gets_new_schema => {
                Obstacle { message: format!("unless its new CRD allows it, {}", refusal(error)), is_certain: false }
            }
            Objection::Immutable(error) if self.may_replace => {
                Obstacle { message: format!("unless it is replaced first, {}", refusal(error)), is_certain: false }
            }
            Objection::Invalid(error) | Objection::Immutable(error) => {
                Obstacle { message: refusal(error), is_certain: true }
            }
            Objection::NoNamespace => {
                let home = &self.pass.snapshot.release.namespace;
                let namespace = namespace_of(&write.after, home);
                if namespace == home
                    || coming().any(|it| it["kind"] == "Namespace" && it["metadata"]["name"] == namespace)
                {
                    return None;
                }
                self.unless_a_dependency(format!("the namespace of {object} does not exist"))
            }
            Objection::Untried(_) => return None,
        })
    }

    /// Without the copy of the whole object that the API server puts in front of some causes.
    fn cause(&self, error: &ApiError) -> String {
        let quoted =
            error.message.split_once("patch: Invalid value: \"").and_then(|(_, rest)| rest.rsplit_once("\": "));
        redact::message(quoted.map_or(&error.message, |(_, cause)| cause), &Values::new(), &self.pass.secrets)
    }

    fn unless_a_dependency(&self, lack: String) -> Obstacle {
        let ending = match self.awaits_dependency {
            true => ", unless a dependency adds that",
            false => "; add a dependency on the service that brings it",
        };
        Obstacle { message: lack + ending, is_certain: !self.awaits_dependency }
    }

    async fn unserved_kinds(&self, writes: &[Write]) -> Option<Obstacle> {
        let objects = writes.iter().map(|write| ObjectRef::of(&write.after));
        let mut kinds: BTreeSet<_> = objects.map(|object| (object.api_version, object.kind)).collect();
        self.earlier.applied.iter().flat_map(kinds_defined_by).for_each(|kind| _ = kinds.remove(&kind));
        let mut unserved = Vec::new();
        for (version, kind) in kinds {
            let is_unserved = matches!(self.pass.engine.cluster.kind(&version, &kind).await, Ok(None));
            unserved.extend(is_unserved.then(|| format!("{kind} in {version}")));
        }
        (!unserved.is_empty())
            .then(|| self.unless_a_dependency(format!("the cluster serves no {}", listed(unserved, 5, ", "))))
    }
}

/// Says so if the API server has not judged every object.
pub fn doubt(writes: &[Write]) -> Option<String> {
    writes.iter().find_map(|write| match &write.objection {
        Some(Objection::Untried(error)) => Some(format!(
            "not every object could be checked with the API server, which answers {} for {}",
            if error.code == 403 { "\"forbidden\"".into() } else { error.code.to_string() },
            ObjectRef::of(&write.after)
        )),
        _ => None,
    })
}
