//! Shows the objects that an install, an upgrade or a repair writes, and whether the cluster would take them.

use std::collections::BTreeSet;

use serde_json::Value;
use shturval_api::{Blocker, ObjectRef, Operation};
use shturval_engine::{Pass, PreparedDeploy, Preview, Write, kinds_defined_by};
use shturval_helm::{ErrorKind, redact};
use shturval_policy::deletion::Purpose;
use shturval_policy::release::Release;
use shturval_util::text::listed;

use super::diff::{self, ObjectChange};
use super::dropped::DroppedObjects;
use super::mask::Mask;
use super::report::Plan;

/// What an install or upgrade finds when its turn has come.
pub struct Surroundings<'a> {
    pub dropped: &'a DroppedObjects<'a>,
    /// The CRDs that earlier changes apply. This one's are added.
    pub crds: &'a mut Vec<Value>,
    /// Whether a dependency has yet to start, and may create more.
    pub may_get_crds: bool,
}

pub async fn show_deploy(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    surroundings: Surroundings<'_>,
    plan: &mut Plan,
) -> Result<(), Blocker> {
    let (event, namespace) = (&prepared.event, &pass.snapshot.release.namespace);
    let failed = |error| Blocker::new(prepared.deploy.failure(), error);
    plan.begin(event.operation, Some(&event.version));
    let Preview { rendered, conflict, crds, due_crds, answers, warnings } =
        shturval_engine::preview(pass, prepared, surroundings.crds).await?;
    plan.notes.extend(warnings);
    plan.show_hooks(&answers);

    let current = pass.snapshot.history.current().filter(|_| event.operation == Operation::Upgrade);
    let old: Vec<_> = current.iter().flat_map(|current| current.parsed_objects()).collect();
    let writes = shturval_engine::writes(pass, &old, rendered.as_deref().unwrap_or_default()).await;
    let mask = Mask::new(old.iter().chain(both_sides(&writes)), &pass.secrets, rendered.is_err());
    current.inspect(|current| mask.note_replaced(&current.values, &event.values));
    plan.values = diff::values(current.map(|current| &current.values), &event.values, &mask);
    let new = match rendered {
        Ok(new) => new,
        // The operator recovers from it first, which a dry run cannot.
        Err(error) if ErrorKind::of(&error) == ErrorKind::Unfinished => {
            plan.notes.push("the objects cannot be shown until the release's last operation has ended".into());
            return Ok(());
        }
        Err(error) => return Err(failed(error)),
    };

    plan.objects = diff::objects(&old, &writes, namespace);
    let diffs = plan.objects.iter_mut().map(|object| &mut object.diff);
    mask.diffs(diffs, current.iter().map(|current| &current.values).chain([&event.values]), &writes);
    plan.notes.extend(doubt(&writes));
    surroundings.dropped.show(pass, &new, &crds, Purpose::Change, plan).await.map_err(failed)?;
    for (crd, exists) in due_crds {
        let object = ObjectRef::of(&crd);
        if plan.objects.iter().all(|shown| shown.object != object) {
            plan.objects.push(ObjectChange::without_diff(object, if exists { "changed" } else { "added" }));
        }
    }
    conflict.map(failed).map_or(Ok(()), Err)?;

    let by_hooks = answers.decisions.iter().flat_map(|(_, answer)| &answer.writes.apply);
    surroundings.crds.extend(crds.iter().chain(by_hooks).cloned());
    let unserved = unserved_kinds(pass, &new, surroundings.crds).await;
    // Helm looks every kind up before it applies anything, so these CRDs serve only later changes.
    surroundings.crds.extend(new.into_iter().filter(|object| !kinds_defined_by(object).is_empty()));
    match unserved {
        Some(kinds) if surroundings.may_get_crds => plan.notes.push(format!("{kinds}, unless a dependency adds that")),
        Some(kinds) => return Err(failed(anyhow::anyhow!("{kinds}; add a dependency on the service with the CRD"))),
        None => {}
    }

    let Some((object, refusal)) = writes.iter().find_map(|it| Some((&it.after, it.refusal.as_ref()?))) else {
        return Ok(());
    };
    let cause = redact::message(&refusal.to_string(), &event.values, &pass.secrets);
    let message = format!("the API server refuses {}: {cause}", ObjectRef::of(object));
    let has_deletions = answers.decisions.iter().any(|(_, answer)| !answer.writes.delete.is_empty());
    if has_deletions || prepared.deploy.extra.force_replace || current.is_some_and(|it| it.has_pre_upgrade_hooks) {
        plan.notes.push(format!("unless it is replaced first, {message}"));
        return Ok(());
    }
    Err(failed(anyhow::anyhow!(message)))
}

/// For a release that stays as it is, and whose drift is repaired from now on.
pub async fn show_repairs(pass: &Pass<'_>, release: &Release, plan: &mut Plan) {
    let writes = shturval_engine::repairs(pass, &release.parsed_objects().collect::<Vec<_>>()).await;
    plan.objects = diff::objects(&[], &writes, &pass.snapshot.release.namespace);
    plan.objects.iter_mut().filter(|it| it.change == "changed").for_each(|it| it.change = "repaired");
    let diffs = plan.objects.iter_mut().map(|object| &mut object.diff);
    Mask::new(both_sides(&writes), &pass.secrets, false).diffs(diffs, [&release.values].into_iter(), &writes);
    plan.notes.extend(doubt(&writes));
}

fn both_sides(writes: &[Write]) -> impl Iterator<Item = &Value> {
    writes.iter().flat_map(|write| write.before.iter().chain([&write.after]))
}

fn doubt(writes: &[Write]) -> Option<String> {
    let error = writes.iter().find_map(|write| write.doubt.as_ref())?;
    Some(format!("not every object could be compared with the cluster: {error}"))
}

/// Says which kinds of these objects neither the cluster nor one of the `crds` has. None if all are there.
async fn unserved_kinds(pass: &Pass<'_>, objects: &[Value], crds: &[Value]) -> Option<String> {
    let mut kinds: BTreeSet<_> = objects.iter().map(ObjectRef::of).map(|it| (it.api_version, it.kind)).collect();
    crds.iter().flat_map(kinds_defined_by).for_each(|kind| _ = kinds.remove(&kind));
    let mut unserved = Vec::new();
    for (version, kind) in kinds {
        let is_unserved = matches!(pass.engine.cluster.kind(&version, &kind).await, Ok(None));
        unserved.extend(is_unserved.then(|| format!("{kind} in {version}")));
    }
    (!unserved.is_empty()).then(|| format!("the cluster serves no {}", listed(unserved, 5, ", ")))
}
