//! Shows the objects that an install, an upgrade or a repair writes.

use serde_json::Value;
use shturval_api::{Blocker, ObjectRef, Operation, Reason, names};
use shturval_engine::{Earlier, Inconclusive, Pass, PreparedDeploy, PreparedRollback, Preview, Write};
use shturval_policy::release::Release;
use shturval_util::text::listed;

use super::claims::OtherReleases;
use super::diff::{self, ObjectChange};
use super::mask::{Mask, Sources};
use super::obstacles::{self, Obstacles};
use super::report::Plan;
use super::scope::Scope;
use super::steps;

/// What an install or upgrade finds when its turn has come.
pub struct Surroundings<'a> {
    pub scope: &'a Scope<'a>,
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
    let read_claims = surroundings.others.read_claims(pass.sharing());
    let distrust = surroundings.scope.distrust.of_rendering(&pass.snapshot, &event.values);
    let Preview { mut revision, crds, due_crds, answers, warnings } =
        shturval_engine::preview(pass, prepared, surroundings.earlier, distrust, read_claims).await?;
    plan.notes.extend(warnings);
    plan.show_hooks(&answers);

    let current = pass.snapshot.history.current().filter(|_| event.operation == Operation::Upgrade);
    let old = pass.engine.cluster.distinct(current.iter().flat_map(|it| it.parsed_objects()), namespace).await;
    let new = revision.as_ref().map_or(&[][..], |revision| &revision.objects);
    let mut writes = shturval_engine::writes(pass, &old, new, surroundings.earlier).await;
    writes.iter_mut().for_each(|write| surroundings.scope.distrust.hide_taken_over(write));
    let hooks = revision.as_ref().map(|revision| steps::hook_writes(&revision.plan)).unwrap_or_default();
    let steps = revision.iter().flat_map(|revision| revision.plan.steps());
    let live = steps.filter_map(|step| step.write()?.live.as_deref());
    current.inspect(|current| Mask::note_replaced(&pass.secrets, &current.values, &event.values));
    let sources = Sources {
        existing: old.iter().chain(live).collect(),
        writes: writes.iter().chain(&hooks).collect(),
        values: current.iter().map(|current| &current.values).chain([&event.values]).collect(),
        may_look_up: prepared.may_look_up().await,
        hides_all_text: revision.is_err(),
    };
    let mask = Mask::new(pass, sources).await;
    plan.values = diff::values(current.map(|current| &current.values), &event.values, &mask);
    let revision = match &mut revision {
        Ok(revision) => revision,
        Err(error) => {
            let message = mask.text(&format!("{error:#}"));
            plan.notes.extend(error.is::<Inconclusive>().then(|| message.clone()));
            return error.is::<Inconclusive>().then_some(()).ok_or(Blocker::new(prepared.deploy.failure(), message));
        }
    };

    plan.objects = diff::objects(&old, &writes, namespace, &mask);
    steps::show_removals(&mut revision.plan, &crds, namespace, plan);
    steps::list(&revision.plan, &due_crds, current.and(Some(&mask)), plan);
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

    found.iter_mut().for_each(|obstacle| obstacle.message = mask.diff(&obstacle.message));
    let (certain, possible): (Vec<_>, Vec<_>) = found.into_iter().partition(|obstacle| obstacle.is_certain);
    plan.notes.extend(possible.into_iter().map(|obstacle| obstacle.message));
    let refusal = certain.first().map(|obstacle| Blocker::new(prepared.deploy.failure(), &obstacle.message));
    let wait = revision.lack_of_approval.as_ref().map(|message| Blocker::new(Reason::ApprovalRequired, message));
    refusal.or(wait).map_or(Ok(()), Err)
}

/// For the rollback that the operator is about to make.
pub async fn show_rollback(
    pass: &Pass<'_>,
    PreparedRollback { rollback, target, .. }: &PreparedRollback<'_>,
    others: &OtherReleases<'_>,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.begin(Operation::Rollback, Some(&target.version));
    plan.message.clone_from(&rollback.verdict);
    let (namespace, newest) = (&pass.snapshot.release.namespace, pass.snapshot.history.newest.as_ref());
    let old = pass.engine.cluster.distinct(newest.iter().flat_map(|it| it.parsed_objects()), namespace).await;
    let new: Vec<_> = target.parsed_objects().collect();
    let writes = shturval_engine::writes(pass, &old, &new, &Earlier::default()).await;
    let values = newest.into_iter().chain([target]).map(|revision| &revision.values).collect();
    let mask = Mask::new(pass, Sources::of_stored(&writes, values)).await;
    plan.values = diff::values(newest.map(|newest| &newest.values), &target.values, &mask);
    plan.objects = diff::objects(&old, &writes, namespace, &mask);
    let read_claims = others.read_claims(pass.sharing());
    let mut steps = shturval_engine::preview_rollback(pass, target, &rollback.extra, read_claims).await?;
    steps::show_removals(&mut steps, &[], namespace, plan);
    steps::list(&steps, &[], None, plan);
    Ok(())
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
    if writes.iter().any(|write| write.before.as_ref() != Some(&write.after)) {
        let sources = Sources::of_stored(&writes, vec![&release.values]);
        plan.objects = diff::objects(&[], &writes, &pass.snapshot.release.namespace, &Mask::new(pass, sources).await);
        plan.objects.iter_mut().filter(|it| it.change == "changed").for_each(|it| it.change = "repaired");
    }
    plan.notes.extend(obstacles::doubt(&writes, &[]));
}
