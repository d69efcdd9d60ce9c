//! What a change would do. It is planned and tried as the operator would, and nothing is written.

mod earlier;
mod live;
mod public;
mod rendering;

use anyhow::Result;
use serde_json::Value;
use shturval_api::{Blocker, ExtraArgs};
use shturval_helm::Storage;
use shturval_policy::plan::{self, Action, Operation, Plan, Progress};
use shturval_policy::release::Release;
use shturval_util::secrets::stand_ins;

use self::rendering::{Renderer, Rendering};
use crate::crds::Stage;
use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::prepare::PreparedDeploy;
use crate::transaction::{Draft, Trial};

pub use self::earlier::Earlier;
pub use self::live::{Write, repairs, writes};
pub use self::public::{PublicRevision, layered_values, public_values};
pub use self::rendering::{Inconclusive, PublicInputs, PublicObjects};

/// An install or upgrade, as far as it goes without a write.
pub struct Preview {
    /// The new revision, or why the chart could not be rendered.
    pub revision: Result<Forecast>,
    /// What the chart makes without secrets.
    pub public: PublicObjects,
    /// The objects of the chart's `crds/`.
    pub crds: Vec<Value>,
    /// Those of them that would be written, each with whether it exists.
    pub due_crds: Vec<(Value, bool)>,
    /// What the hooks have answered, including their transforms of the objects.
    pub answers: HookAnswers,
    /// What the operator would warn of.
    pub warnings: Vec<String>,
}

/// A revision that has been planned and tried.
pub struct Forecast {
    /// Its objects.
    pub objects: Vec<Value>,
    /// Its steps.
    pub plan: Plan,
    /// The dry run of each write.
    pub trials: Vec<Trial>,
    /// Why it would wait for an approval.
    pub lack_of_approval: Option<String>,
    /// Whether the chart has been told that this is revision 1, and that every API version of Helm's is served.
    pub is_mocked: bool,
}

/// Plans an install or upgrade. Fails if the chart's `crds/` cannot be read. `read_claims` has to make the engine know
/// the objects of the other services.
pub async fn preview(
    pass: &Pass<'_>,
    prepared: &PreparedDeploy<'_>,
    earlier: &Earlier,
    public: &PublicInputs<'_>,
    read_claims: impl Future<Output = ()>,
) -> Result<Preview, Blocker> {
    let (mut crds, mut due_crds, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let chart_crds = prepared.crds(pass, pass.sharing());
    if let Some(chart_crds) = &chart_crds {
        crds = chart_crds.objects().await.map_err(prepared.deploy.failure().because())?.into();
        match chart_crds.apply(Stage::DryRun).await {
            Ok(applied) => {
                (warnings, due_crds) = (applied.skipped, applied.due);
                warnings.extend(applied.kept.into_iter().map(|kept| kept.message));
            }
            Err(error) => warnings.push(format!("cannot check crds/: {error:#}")),
        }
    }

    let mut answers = prepared.answers.clone();
    let all_crds = crds.iter().chain(&earlier.applied).collect::<Vec<_>>();
    let renderer = Renderer { pass, prepared, public, answers: &mut answers, warnings: &mut warnings };
    let (rendering, public) = renderer.render(&all_crds).await;
    let forecast = async {
        let Rendering { objects, hooks, loss, is_exact, is_mocked } = rendering?;
        let draft =
            Draft::new(pass.sharing(), chart_crds.as_ref(), prepared.deploy.verb().into(), &prepared.deploy.extra);
        let draft = draft
            .with_objects(objects, &prepared.event.values)
            .with_hooks(&hooks, pass.snapshot.history.newest_number().saturating_add(1))?;
        // The operator may have pruned a revision since the history was read.
        let (known, storage) = (&pass.snapshot.history, Storage::new(&pass.engine.cluster, &pass.snapshot.release));
        let mut history = known.clone();
        let left = storage.probe(&known.records).await?;
        history.records.retain(|record| left.iter().any(|it| it.revision == record.revision));
        let mut draft = draft.after_history(&history, None).await?;
        draft.target.losses.extend(loss);
        let plan = plan_of(&mut draft, read_claims).await;
        let lack_of_approval = plan.lack_of_approval(&pass.snapshot.service, &prepared.change).filter(|_| is_exact);
        let doubts = plan.losses.iter().filter(|_| !is_exact);
        warnings.extend(doubts.map(|loss| format!("it may need an approval, because it may {}", loss.effect)));
        let coming: Vec<_> = due_crds.iter().map(|(crd, _)| crd).chain(&earlier.applied).cloned().collect();
        let trials = draft.try_out(&plan, &coming, |write| is_exact || !stand_ins::are_in(&write.object)).await;
        anyhow::Ok(Forecast {
            objects: draft.target.objects.iter().map(|it| Value::clone(it)).collect(),
            plan,
            trials,
            lack_of_approval,
            is_mocked,
        })
    };
    let revision = forecast.await;
    Ok(Preview { revision, public, crds, due_crds, answers, warnings })
}

/// Plans the uninstall of the release.
pub async fn preview_uninstall(
    pass: &Pass<'_>,
    extra: &ExtraArgs,
    read_claims: impl Future<Output = ()>,
) -> Result<Plan> {
    let history = &pass.snapshot.history;
    let hooks = pass.payload(history.newest_number()).await?.hooks;
    let draft =
        Draft::new(pass.sharing(), None, Operation::Uninstall, extra).with_hooks(&hooks, history.newest_number())?;
    Ok(plan_of(&mut draft.after_history(history, None).await?, read_claims).await)
}

/// Plans the rollback to this revision, but for its hooks.
pub async fn preview_rollback(
    pass: &Pass<'_>,
    revision: &Release,
    extra: &ExtraArgs,
    read_claims: impl Future<Output = ()>,
) -> Result<Plan> {
    let objects = revision.parsed_objects().map(Into::into).collect();
    let draft = Draft::new(pass.sharing(), None, Operation::Rollback, extra).with_objects(objects, &revision.values);
    Ok(plan_of(&mut draft.after_history(&pass.snapshot.history, None).await?, read_claims).await)
}

async fn plan_of(draft: &mut Draft<'_>, read_claims: impl Future<Output = ()>) -> Plan {
    let progress = Progress::default();
    let live = draft.survey(&progress).await;
    plan::keep_adopted(&mut draft.target, &live);
    let plan = draft.plan_from(&live, &progress);
    // Reading every other release takes a while, and can only make a difference to an object that would go.
    if !plan.steps().any(|step| matches!(&step.action, Action::Delete(deletion) if deletion.uid.is_some())) {
        return plan;
    }
    read_claims.await;
    draft.plan(&progress).await
}
