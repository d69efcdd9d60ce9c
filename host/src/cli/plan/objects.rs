//! Shows the objects that an install, an upgrade or a repair writes.

use serde_json::Value;
use shturval_api::{Blocker, ObjectRef, Operation, Reason, names};
use shturval_engine::{Earlier, Inconclusive, Pass, PreparedDeploy, PreparedRollback, Preview, PublicInputs, Write};
use shturval_policy::release::Release;
use shturval_util::text::listed;

use super::claims::OtherReleases;
use super::diff::{self, ObjectChange};
use super::obstacles::{self, Obstacle, Obstacles};
use super::report::Plan;
use super::scope::Scope;
use super::secrecy::{ChartText, Known, Mask, Revision, Revisions};
use super::steps;

/// What an install or upgrade finds when its turn has come.
pub struct Surroundings<'a> {
    pub scope: &'a Scope<'a>,
    pub others: &'a OtherReleases<'a>,
    pub revisions: Revisions<'a>,
    /// This change is added to it.
    pub earlier: &'a mut Earlier,
    /// Whether a dependency has yet to start, and may create more than its chart shows.
    pub awaits_dependency: bool,
}

pub async fn show_deploy(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    Surroundings { scope, others, mut revisions, earlier, awaits_dependency }: Surroundings<'_>,
    plan: &mut Plan,
) -> Result<(), Blocker> {
    let (event, namespace) = (&prepared.event, &pass.snapshot.release.namespace);
    plan.begin(event.operation, Some(&event.version));
    let current = pass.snapshot.history.current().filter(|_| event.operation == Operation::Upgrade);
    let all_values: Vec<_> = current.iter().map(|current| &current.values).chain([&event.values]).collect();
    let may_look_up = prepared.may_look_up().await;
    let known = Known::read(pass, &all_values, may_look_up).await;
    let public_values = revisions.new_values(prepared).await;
    let stored = match current {
        Some(current) => Some(revisions.stored(current, [&event.values, &public_values], &known).await),
        None => None,
    };
    let inputs = PublicInputs {
        values: &public_values,
        deployed: stored.as_ref().and_then(|stored| stored.inputs()),
        capabilities: revisions.capabilities,
        distrust: scope.distrust.of_rendering(&pass.snapshot, prepared),
    };
    let Preview { mut revision, mut public, crds, due_crds, answers, warnings } =
        shturval_engine::preview(pass, prepared, earlier, &inputs, others.read_claims(pass.sharing())).await?;
    plan.notes.extend(warnings);
    plan.show_hooks(&answers);

    let old = pass.engine.cluster.distinct(current.iter().flat_map(|it| it.parsed_objects()), namespace).await;
    let new = revision.as_ref().map_or(&[][..], |revision| &revision.objects);
    let writes = shturval_engine::writes(pass, &old, new, earlier).await;
    let hooks = revision.as_ref().map(|revision| steps::hook_writes(&revision.plan)).unwrap_or_default();
    let live = revision.iter().flat_map(|it| it.plan.steps()).filter_map(|step| step.write()?.live.as_deref());
    known.learn(&sides_of(&writes).chain(sides_of(&hooks)).chain(live).collect::<Vec<_>>());

    let is_trusted = inputs.distrust.is_none();
    if is_trusted && public.new.is_err() && !pass.secrets.is_empty() {
        public = revisions.with_settings(prepared, current.map(AsRef::as_ref), &known).await;
    }
    let public_error = public.new.as_ref().err().map(|error| format!("{error:#}"));
    let old_objects = old.iter().chain(hooks.iter().flat_map(|hook| &hook.before)).cloned().collect();
    let before = stored.as_ref().map(|stored| stored.side(old_objects, public.deployed)).unwrap_or_default();
    let after = Revision {
        number: pass.snapshot.history.newest_number().saturating_add(1),
        chart: ChartText::of(Some(prepared.chart.archive())).await.into(),
        values: event.values.clone(),
        public_values: public_values.clone(),
        objects: new.iter().chain(hooks.iter().map(|hook| &hook.after)).cloned().collect(),
        public_objects: public.new.ok(),
        is_restored: !is_trusted,
    };
    let doubt = secrecy_note(current.map(|_| &before), &after).filter(|_| revision.is_ok());
    let mask = Mask::new(&pass.snapshot.release, [before, after], known);
    plan.notes.extend(doubt);
    plan.show_values_and_names(&mask);
    let revision = match &mut revision {
        Ok(revision) => revision,
        Err(error) => {
            let own = format!("{error:#}");
            let has_secrets = may_look_up || !pass.secrets.is_empty();
            let message =
                if is_trusted { mask.failure(&own, public_error.as_deref(), has_secrets) } else { mask.text(&own) };
            plan.notes.extend(error.is::<Inconclusive>().then(|| message.clone()));
            return error.is::<Inconclusive>().then_some(()).ok_or(Blocker::new(prepared.deploy.failure(), message));
        }
    };

    plan.objects = diff::objects(&old, &writes, namespace, &mask);
    steps::show_removals(&mut revision.plan, &crds, namespace, plan);
    steps::list(&revision.plan, &due_crds, current.and(Some(&mask)), plan);
    show_crds(&due_crds, plan);
    plan.notes.extend(obstacles::doubt(&writes, &revision.trials).into_iter().chain(argo_hooks(&writes)));

    let by_hooks = answers.decisions.iter().flat_map(|(_, answer)| &answer.writes.apply);
    earlier.apply(due_crds.iter().map(|(crd, _)| crd).chain(by_hooks), namespace);
    let may_replace = answers.decisions.iter().any(|(_, answer)| !answer.writes.delete.is_empty());
    let found = Obstacles { pass, mask: &mask, earlier, awaits_dependency, may_replace }.find(revision);
    let changed = writes.iter().filter(|write| write.before.as_ref() != Some(&write.after));
    let home = serde_json::json!({"kind": "Namespace", "metadata": {"name": namespace}});
    earlier.apply(changed.map(|write| &write.after).chain([&home]), namespace);
    note_removals(earlier, &old, namespace, plan);

    show_obstacles(found, prepared.deploy.failure(), plan)?;
    revision.lack_of_approval.as_ref().map_or(Ok(()), |message| Err(Blocker::new(Reason::ApprovalRequired, message)))
}

/// Adds those of a chart's `crds/` that would be written, each with whether it exists.
fn show_crds(due_crds: &[(Value, bool)], plan: &mut Plan) {
    for (crd, exists) in due_crds {
        let object = ObjectRef::of(crd);
        if plan.objects.iter().all(|shown| shown.object != object) {
            plan.objects.push(ObjectChange::without_diff(object, if *exists { "changed" } else { "added" }));
        }
    }
}

/// Notes those that may go away, and fails with this reason for any other.
fn show_obstacles(found: Vec<Obstacle>, reason: Reason, plan: &mut Plan) -> Result<(), Blocker> {
    let (certain, possible): (Vec<_>, Vec<_>) = found.into_iter().partition(|obstacle| obstacle.is_certain);
    plan.notes.extend(possible.into_iter().map(|obstacle| obstacle.message));
    certain.first().map_or(Ok(()), |obstacle| Err(Blocker::new(reason, &obstacle.message)))
}

/// For the rollback that the operator is about to make.
pub async fn show_rollback(
    pass: &Pass<'_>,
    PreparedRollback { rollback, target, .. }: &PreparedRollback<'_>,
    others: &OtherReleases<'_>,
    mut revisions: Revisions<'_>,
    plan: &mut Plan,
) -> anyhow::Result<()> {
    plan.begin(Operation::Rollback, Some(&target.version));
    plan.message.clone_from(&rollback.verdict);
    let (namespace, newest) = (&pass.snapshot.release.namespace, pass.snapshot.history.newest.as_ref());
    let old = pass.engine.cluster.distinct(newest.iter().flat_map(|it| it.parsed_objects()), namespace).await;
    let new: Vec<_> = target.parsed_objects().collect();
    let writes = shturval_engine::writes(pass, &old, &new, &Earlier::default()).await;
    let values: Vec<_> = newest.into_iter().chain([target]).map(|revision| &revision.values).collect();
    let known = Known::read(pass, &values, true).await;
    known.learn(&sides_of(&writes).collect::<Vec<_>>());
    let before = match newest {
        Some(newest) => revisions.rendered(newest, &known).await,
        None => Revision::default(),
    };
    let mask = Mask::new(&pass.snapshot.release, [before, revisions.rendered(target, &known).await], known);
    plan.show_values_and_names(&mask);
    plan.objects = diff::objects(&old, &writes, namespace, &mask);
    let read_claims = others.read_claims(pass.sharing());
    let mut steps = shturval_engine::preview_rollback(pass, target, &rollback.extra, read_claims).await?;
    steps::show_removals(&mut steps, &[], namespace, plan);
    steps::list(&steps, &[], None, plan);
    Ok(())
}

/// Has the plan mask the names of a release's objects, which a chart may have made of a secret.
pub async fn hide_names(pass: &Pass<'_>, release: &Release, mut revisions: Revisions<'_>, plan: &mut Plan) {
    let known = Known::read(pass, &[&release.values], false).await;
    let revision = revisions.rendered(release, &known).await;
    plan.notes.extend(names_note(&revision));
    plan.show_values_and_names(&Mask::new(&pass.snapshot.release, [revision.clone(), revision], known));
}

/// Each object as it is, and as it would be.
fn sides_of(writes: &[Write]) -> impl Iterator<Item = &Value> {
    writes.iter().flat_map(|write| write.before.iter().chain([&write.after]))
}

/// Says why a diff has more masks than usual.
fn secrecy_note(before: Option<&Revision>, after: &Revision) -> Option<String> {
    let (chart, side) = match (before.is_some_and(|before| before.public_objects.is_none()), &after.public_objects) {
        (_, None) => ("the chart", "new"),
        (true, _) => ("the deployed chart", "present"),
        _ => return None,
    };
    Some(format!("{chart} could not be rendered without secrets, so only the plain parts of {side} texts are shown"))
}

/// The same for a revision that no other follows.
fn names_note(revision: &Revision) -> Option<String> {
    let note = "the deployed chart could not be rendered without secrets, so parts of names and texts may be masked";
    revision.public_objects.is_none().then(|| note.into())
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
pub async fn show_repairs(pass: &Pass<'_>, release: &Release, mut revisions: Revisions<'_>, plan: &mut Plan) {
    let writes = shturval_engine::repairs(pass, &release.parsed_objects().collect::<Vec<_>>()).await;
    if writes.iter().any(|write| write.before.as_ref() != Some(&write.after)) {
        let (known, namespace) = (Known::read(pass, &[&release.values], true).await, &pass.snapshot.release.namespace);
        known.learn(&sides_of(&writes).collect::<Vec<_>>());
        let revision = revisions.rendered(release, &known).await;
        plan.notes.extend(names_note(&revision));
        let mask = Mask::new(&pass.snapshot.release, [revision.clone(), revision], known);
        plan.show_values_and_names(&mask);
        plan.objects = diff::objects(&[], &writes, namespace, &mask);
        plan.objects.iter_mut().filter(|it| it.change == "changed").for_each(|it| it.change = "repaired");
    }
    plan.notes.extend(obstacles::doubt(&writes, &[]));
}
