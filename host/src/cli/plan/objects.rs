//! Shows the objects that an install, an upgrade or a repair writes.

use serde_json::Value;
use shturval_api::{Blocker, ObjectRef, Operation, names};
use shturval_engine::{Earlier, Pass, PreparedDeploy, Preview, Write};
use shturval_policy::release::Release;
use shturval_util::text::listed;

use super::claims::OtherReleases;
use super::diff::{self, ObjectChange};
use super::mask::Mask;
use super::obstacles::{self, Obstacles};
use super::report::Plan;
use super::steps;

/// What an install or upgrade finds when its turn has come.
pub struct Surroundings<'a> {
    pub others: &'a OtherReleases<'a>,
    /// This change is added to it.
    pub earlier: &'a mut Earlier,
    /// Whether a dependency has yet to start, and may create more than its chart shows.
    pub awaits_dependency: bool,
}

pub async fn show_deploy(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    surroundings: Surroundings<'_>,
    plan: &mut Plan,
) -> Result<(), Blocker> {
    let (event, namespace) = (&prepared.event, &pass.snapshot.release.namespace);
    plan.begin(event.operation, Some(&event.version));
    let read_claims = surroundings.others.read_claims(pass.engine);
    let Preview { mut revision, crds, due_crds, answers, warnings } =
        shturval_engine::preview(pass, prepared, surroundings.earlier, read_claims).await?;
    plan.notes.extend(warnings);
    plan.show_hooks(&answers);

    let current = pass.snapshot.history.current().filter(|_| event.operation == Operation::Upgrade);
    let old = pass.engine.cluster.distinct(current.iter().flat_map(|it| it.parsed_objects()), namespace).await;
    let new = revision.as_ref().map_or(&[][..], |revision| &revision.objects);
    let writes = shturval_engine::writes(pass, &old, new, surroundings.earlier).await;
    let hooks = revision.as_ref().map(|revision| steps::hook_writes(&revision.plan)).unwrap_or_default();
    let objects = old.iter().chain(both_sides(&writes)).chain(both_sides(&hooks)).collect();
    let mask = Mask::new(pass, objects, revision.is_err()).await;
    current.inspect(|current| mask.note_replaced(&current.values, &event.values));
    plan.values = diff::values(current.map(|current| &current.values), &event.values, &mask);
    let revision = revision.as_mut().map_err(|error| Blocker::new(prepared.deploy.failure(), error))?;

    plan.objects = diff::objects(&old, &writes, namespace);
    steps::show_removals(&mut revision.plan, &crds, namespace, plan);
    steps::list(&revision.plan, &due_crds, current.is_some(), plan);
    for (crd, exists) in &due_crds {
        let object = ObjectRef::of(crd);
        if plan.objects.iter().all(|shown| shown.object != object) {
            plan.objects.push(ObjectChange::without_diff(object, if *exists { "changed" } else { "added" }));
        }
    }
    plan.notes.extend(obstacles::doubt(&writes, &revision.trials).into_iter().chain(argo_hooks(&writes)));

    let Surroundings { earlier, awaits_dependency, .. } = surroundings;
    let by_hooks = answers.decisions.iter().flat_map(|(_, answer)| &answer.writes.apply);
    earlier.apply(due_crds.iter().map(|(crd, _)| crd).chain(by_hooks), namespace);
    let may_replace = answers.decisions.iter().any(|(_, answer)| !answer.writes.delete.is_empty());
    let mut found = Obstacles { pass, earlier, awaits_dependency, may_replace }.find(revision);
    let changed = writes.iter().filter(|write| write.before.as_ref() != Some(&write.after));
    let home = serde_json::json!({"kind": "Namespace", "metadata": {"name": namespace}});
    earlier.apply(changed.map(|write| &write.after).chain([&home]), namespace);
    note_removals(earlier, &old, namespace, plan);

    let diffs = plan.objects.iter_mut().map(|it| &mut it.diff).chain(plan.steps.iter_mut().map(|it| &mut it.diff));
    let texts = diffs.chain(found.iter_mut().map(|it| &mut it.message));
    let all_writes: Vec<_> = writes.into_iter().chain(hooks).collect();
    mask.diffs(texts, current.iter().map(|current| &current.values).chain([&event.values]), &all_writes);
    let (certain, possible): (Vec<_>, Vec<_>) = found.into_iter().partition(|obstacle| obstacle.is_certain);
    plan.notes.extend(possible.into_iter().map(|obstacle| obstacle.message));
    certain.first().map_or(Ok(()), |obstacle| Err(Blocker::new(prepared.deploy.failure(), &obstacle.message)))
}

/// Lets later services have those of the `old` objects that the plan removes.
pub fn note_removals(earlier: &mut Earlier, old: &[Value], namespace: &str, plan: &Plan) {
    let is_removed =
        |object: &&Value| plan.objects.iter().any(|it| it.change == "removed" && it.object == ObjectRef::of(object));
    old.iter().filter(is_removed).for_each(|object| earlier.remove(object, namespace));
}

/// What Argo CD would run at a certain moment, such as a clean-up after the deletion, Helm applies at once.
fn argo_hooks(writes: &[Write]) -> Option<String> {
    let is_hook =
        |write: &&Write| write.before.is_none() && write.after["metadata"]["annotations"][names::ARGO_HOOK].is_string();
    let hooks = listed(writes.iter().filter(is_hook).map(|write| ObjectRef::of(&write.after)), 5, ", ");
    (!hooks.is_empty())
        .then(|| format!("these are hooks only to Argo CD, and are created like any other object: {hooks}"))
}

/// For a release that stays as it is, and whose drift is repaired from now on.
pub async fn show_repairs(pass: &Pass<'_>, release: &Release, plan: &mut Plan) {
    let writes = shturval_engine::repairs(pass, &release.parsed_objects().collect::<Vec<_>>()).await;
    plan.objects = diff::objects(&[], &writes, &pass.snapshot.release.namespace);
    plan.objects.iter_mut().filter(|it| it.change == "changed").for_each(|it| it.change = "repaired");
    if !plan.objects.is_empty() {
        let mask = Mask::new(pass, both_sides(&writes).collect(), false).await;
        mask.diffs(plan.objects.iter_mut().map(|object| &mut object.diff), [&release.values].into_iter(), &writes);
    }
    plan.notes.extend(obstacles::doubt(&writes, &[]));
}

fn both_sides(writes: &[Write]) -> impl Iterator<Item = &Value> {
    writes.iter().flat_map(|write| write.before.iter().chain([&write.after]))
}
