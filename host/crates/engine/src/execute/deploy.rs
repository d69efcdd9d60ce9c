//! An install or an upgrade: the chart's `crds/`, and Helm with the transforms.

use anyhow::anyhow;
use futures::FutureExt;
use serde_json::Value;
use shturval_api::{Blocker, Reason, names};
use shturval_helm::ErrorKind;
use shturval_helm::post_render::Transform;
use shturval_policy::action::{Deploy, Outcome};
use shturval_policy::backoff;
use shturval_policy::notices::Notice;
use shturval_policy::release::{Labels, Verb};
use shturval_policy::transforms::{self, Effect};
use shturval_sandbox::CallError;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::common::finish;
use super::hooks::{after_failure, notify_of_skipped};
use crate::adoption;
use crate::crds::Stage;
use crate::hooks::{HookAnswers, writes};
use crate::pass::Pass;
use crate::prepare::PreparedDeploy;
use crate::shared::Held;
use crate::tracker::Tracker;

pub(super) async fn run(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    tracker: &mut Tracker,
    interrupt: &CancellationToken,
) -> Result<Outcome, Blocker> {
    let (Pass { engine, snapshot, notify, .. }, deploy) = (pass, prepared.deploy);
    let mut widened = None;
    if let Some(crds) = prepared.crds(pass) {
        let applied = crds.apply(Stage::BeforeHelm).await.map_err(deploy.failure().because())?;
        applied.skipped.iter().for_each(|skipped| notify(Notice::warning(Reason::CrdSkipped, skipped)));
        widened = applied.is_partial.then_some(crds);
    }

    if let Some(revision) = deploy.ends_rejection {
        let ended = Labels::from([(names::REJECTED_LABEL.into(), None)]);
        tracker.set_labels(&engine.cluster, revision, &ended).await.map_err(deploy.failure().because())?;
    }
    if let Some(failure) = run_helm(pass, prepared, tracker, interrupt).await {
        return Ok(failure);
    }

    if let Some(crds) = widened
        && let Err(error) = crds.apply(Stage::AfterSuccess).await
    {
        notify(Notice::warning(Reason::CrdSkipped, error));
    }
    let (chart, version) = (&snapshot.service.spec.chart, &prepared.event.version);
    let done = match deploy.verb() {
        Verb::Install => Notice::normal(Reason::Installed, format!("installed {chart} {version}")),
        Verb::Upgrade => Notice::normal(Reason::Upgraded, format!("upgraded to {chart} {version}")),
    };
    let release = tracker.history().newest.as_ref().map(|newest| (newest.version.clone(), newest.revision));
    notify(Notice { release, ..done });
    if deploy.undoes_rollback {
        let name = snapshot.service.name();
        let message = format!(
            "a `helm rollback` has been undone, because the service asks for something else; to go back and stay \
             there, run `shturval-operator rollback {name} [REVISION]`"
        );
        notify(Notice::warning(Reason::RollbackUndone, message));
    }
    Ok(Outcome::Changed)
}

/// Returns the outcome if it is a failure.
async fn run_helm(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    tracker: &mut Tracker,
    interrupt: &CancellationToken,
) -> Option<Outcome> {
    let (hooks, held) = (&pass.hooks(prepared.chart.source()), &Mutex::<Held>::default());
    let effect = &Mutex::new(Effect::Idle);
    let transform = move |objects: Vec<Value>| {
        async move {
            let mut answers = HookAnswers::default();
            let objects = hooks.transform_objects(&prepared.transformers, objects, &mut answers).await?;
            let written = writes::apply(pass, answers.due_writes()).await;
            written.map_err(|failure| anyhow!(failure.message))?;
            notify_of_skipped(pass, &answers);
            *effect.lock().await = answers.effect();
            pass.sharing().take_over(&objects, &mut *held.lock().await).await?;
            Ok(objects)
        }
        .boxed()
    };
    let transform: Option<Transform> = if prepared.transformers.is_empty() { None } else { Some(&transform) };
    let mut extra = prepared.deploy.extra.clone();
    // They have been applied already.
    extra.skip_crds = true;

    let mut guard = pass.guard(tracker.history());
    let deployment = prepared.deployment(pass, &extra, interrupt);
    let deploy = async {
        let refusal = match guard.deploy(deployment.clone(), transform).await {
            // Helm checks the owners before it changes anything.
            Err(error) if ErrorKind::of(&error) == ErrorKind::NotOwned => error,
            other => return other,
        };
        let rendered = prepared.render(pass, &guard, transform, interrupt).await?;
        let adoptable = adoption::survey(pass, prepared, &rendered).await?;
        if adoptable.is_empty() {
            return Err(refusal);
        }
        adoption::adopt(pass, &adoptable).await?;
        guard.deploy(deployment, transform).await
    };
    let result = Box::pin(deploy).await;
    let is_broken = guard.has_failed_revision() && !interrupt.is_cancelled();
    finish(pass, guard, tracker);
    // The shared objects stay locked until the other services know that this release has them.
    let _ = tracker.refresh(pass.engine, &pass.snapshot.service).await;
    held.lock().await.clear();
    let Err(error) = result else {
        record_effect(pass, tracker, effect.lock().await.clone()).await;
        return None;
    };
    let failure = classify(error, prepared.deploy);
    after_failure(pass, prepared.chart.source(), &prepared.event, &failure).await;
    Some(if is_broken { Outcome::Broken(failure) } else { Outcome::Failed(failure) })
}

/// Without this label, the next change to the transform plugins may upgrade the release although it changes nothing.
async fn record_effect(pass: &Pass<'_>, tracker: &mut Tracker, effect: Effect) {
    let Some((plugins, newest)) = pass.selection.transforms().zip(tracker.history().records.last()) else { return };
    let (revision, labels) = (newest.revision, transforms::labels(Some(&plugins), Some(&effect.on_own_revision())));
    if let Err(error) = tracker.set_labels(&pass.engine.cluster, revision, &labels).await {
        tracing::warn!(%error, "cannot note on the release what its transforms have changed");
    }
}

fn classify(error: anyhow::Error, deploy: &Deploy) -> Blocker {
    let reason = if error.is::<CallError>() { Reason::ErrorRenderManifests } else { deploy.failure() };
    match ErrorKind::of(&error) {
        ErrorKind::TooLarge => Blocker::new(reason, error).retry_in(backoff::LONGEST),
        _ => Blocker::new(reason, error),
    }
}
