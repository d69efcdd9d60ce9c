//! `rollback`, `retry`, `approve`, `suspend` and `resume`. Each only sets an annotation, and waits for the operator's
//! answer.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use shturval_api::condition::{HEALTHY, INSTALL, PROGRESSING, READY};
use shturval_api::{Kind, Mode, Reason, Service, ServiceStatus, names};
use shturval_cluster::{Cluster, Connection, Lenient};
use shturval_policy::plan::Approval;
use shturval_policy::release::State;

use super::exit::Exit;
use super::follow::{self, Patience, Receipts, Step, UNSEEN};
use super::output::{note, plain, say};
use super::{inventory, plan};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take a service's release back to an earlier revision, and keep it there until the service is changed
    #[command(after_help = "Examples:\n  shturval-operator rollback cilium\n  shturval-operator rollback cilium 7")]
    Rollback {
        #[command(flatten)]
        common: Common,
        /// As `history` shows it [default: the last that worked before the current one]
        revision: Option<u32>,
    },
    /// Try a service's change again now, even if it was rejected
    #[command(after_help = "Example:\n  shturval-operator retry cilium --force")]
    Retry {
        #[command(flatten)]
        common: Common,
        /// Upgrade once, even if nothing differs
        #[arg(long)]
        force: bool,
    },
    /// Show the change that a service waits with, and let it do what going back could not undo
    #[command(after_help = "Example:\n  shturval-operator approve database")]
    Approve {
        #[command(flatten)]
        common: Common,
    },
    /// Stop all changes and repairs to a service, and go on judging its health
    #[command(after_help = "Example:\n  shturval-operator suspend cilium --reason 'incident 12'")]
    Suspend {
        #[command(flatten)]
        common: Common,
        /// Why, for those who find it suspended
        #[arg(long, default_value = "true", hide_default_value = true, value_name = "TEXT")]
        reason: String,
    },
    /// End a service's suspension
    #[command(after_help = "Example:\n  shturval-operator resume cilium")]
    Resume {
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Common {
    /// The service
    name: String,
    /// Only set the annotation
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(command: Command) -> Result<Exit> {
    let (Command::Rollback { common, .. }
    | Command::Retry { common, .. }
    | Command::Approve { common }
    | Command::Suspend { common, .. }
    | Command::Resume { common }) = &command;
    let (cluster, name) = (common.connection.open().await?, &common.name);
    let services = inventory::services(&cluster).await?;
    let (annotations, deed) = request(&command, &cluster, inventory::named(&services, name)?).await?;
    let address = Kind::of::<Service>(false).at("", name);
    let patch = json!({"metadata": {"annotations": annotations}});
    cluster.patch(&address, &patch).await.with_context(|| format!("cannot annotate service {name}"))?;
    say(&plain(&format!("{name}: {deed}")));
    if common.no_wait {
        return Ok(Exit::Fine);
    }

    let receipts = Receipts::new(&cluster).await;
    let approved = annotations[names::APPROVE].as_str();
    let look = async || {
        let Some(Lenient::<Service>(service)) = cluster.get_as(&address).await? else {
            return Ok(Step::Done(("the service is gone".into(), Exit::Fine)));
        };
        let status = service.status.as_ref().filter(|_| receipts.has_seen(&service));
        // The request may be seen a moment before the condition changes.
        let is_answered =
            |status: &&ServiceStatus| approved.is_none_or(|token| awaited(status).is_none_or(|it| it.token != token));
        Ok(status.filter(is_answered).map_or(Step::Waiting(UNSEEN.into()), |status| answer(&command, status)))
    };
    let (text, exit) = match follow::until(&cluster, &common.patience, look).await {
        Step::Done(result) => result,
        Step::Waiting(stage) => (
            format!("the request stands, but has no result after {:?}: {stage}", common.patience.timeout),
            Exit::Finding,
        ),
    };
    say(&plain(&format!("{name}: {text}")));
    Ok(exit)
}

/// The annotations to set, and what that does.
async fn request(command: &Command, cluster: &Cluster, service: &Service) -> Result<(Value, String)> {
    let token = Timestamp::now().to_string();
    Ok(match command {
        Command::Rollback { revision, .. } => {
            let target = rollback_target(cluster, service, *revision).await?;
            (json!({names::ROLLBACK_TO: format!("{target}/{token}")}), format!("asked to go back to revision {target}"))
        }
        Command::Retry { force: true, .. } => {
            require_auto(service)?;
            (json!({names::RETRY: token, names::FORCE: token}), "asked for an upgrade, even if nothing differs".into())
        }
        Command::Retry { force: false, .. } => (json!({names::RETRY: token}), "asked for another try".into()),
        Command::Approve { common } => {
            let approval = awaited_approval(service)?;
            match plan::of_service(cluster, &common.connection, service.name()).await {
                Ok(plan) => say(&plan),
                Err(error) => note(&format!("warning: the plan cannot be shown: {error:#}")),
            }
            (json!({names::APPROVE: approval.token}), format!("approved that the change will {}", approval.effects))
        }
        Command::Suspend { reason, .. } => {
            ensure!(reason != "false", "--reason: any text but false suspends a service");
            (json!({names::SUSPEND: reason}), "suspended; nothing is changed or repaired until `resume`".into())
        }
        Command::Resume { .. } => {
            let deed = if service.suspension().is_some() { "resumed" } else { "it was not suspended" };
            (json!({names::SUSPEND: null}), deed.into())
        }
    })
}

/// The operator says what it waits for, so that nothing else is approved, whatever this machine can see.
fn awaited_approval(service: &Service) -> Result<Approval> {
    let status = service.current_status().with_context(|| format!("{}: {UNSEEN}", service.name()))?;
    awaited(status).with_context(|| format!("{0} waits for no approval; see `status {0}`", service.name()))
}

fn awaited(status: &ServiceStatus) -> Option<Approval> {
    let waiting = status.conditions.failing(INSTALL).filter(|it| it.reason == Reason::ApprovalRequired.to_string());
    Approval::parse(&waiting?.message)
}

/// A request that cannot act now would do so much later, when nobody expects it.
fn require_auto(service: &Service) -> Result<()> {
    let (name, mode) = (service.name(), service.reported_mode());
    ensure!(mode == Mode::Auto, "the mode of {name} is {mode}, so the operator does not deploy its release");
    ensure!(!service.is_deleted(), "{name} is being deleted");
    Ok(())
}

async fn rollback_target(cluster: &Cluster, service: &Service, revision: Option<u32>) -> Result<u32> {
    require_auto(service)?;
    let (name, (_, history)) =
        (service.name(), inventory::release_of(cluster, service, &inventory::services(cluster).await?).await?);
    let target = revision.or(history.previous());
    let target =
        target.with_context(|| format!("{name} has no earlier revision that has worked; see `history {name}`"))?;
    let is_current = history.newest.as_ref().is_some_and(|it| it.revision == target && it.state == State::Deployed);
    ensure!(!is_current, "{name} is at revision {target} already; to keep it there, use `suspend {name}`");
    if let Some(refusal) = history.refusal_to_go_back(service, target) {
        bail!("{name}: {refusal}");
    }
    if history.records.iter().any(|record| record.revision == target && record.marks.is_verifying()) {
        note(&format!("warning: revision {target} has never passed its verification, and a rollback gets none"));
    }
    Ok(target)
}

/// What a status that has seen the request says of it. It is a finding only if the request was not carried out.
fn answer(command: &Command, status: &ServiceStatus) -> Step<(String, Exit)> {
    let Some(ready) = status.conditions.get(READY) else { return Step::Waiting(UNSEEN.into()) };
    let mut text = format!("{}: {}", ready.reason, ready.message);
    if let Some(unhealthy) = status.conditions.failing(HEALTHY).filter(|it| !ready.message.contains(&it.message)) {
        text += &format!("; {}", unhealthy.message);
    }
    let is_under_way = status.conditions.get(PROGRESSING).is_some_and(|it| it.holds());
    let is_carried_out = match (command, Reason::named(&ready.reason)) {
        (Command::Suspend { .. }, _) => true,
        // These may wait for a person.
        (_, Some(Reason::WaitingInstallDependency | Reason::WaitingUninstallDependency | Reason::HookWaiting)) => true,
        (_, Some(Reason::Suspended | Reason::ErrorRollbackService | Reason::ApprovalRequired)) => false,
        _ if is_under_way => return Step::Waiting(text),
        (Command::Rollback { .. }, reason) => reason == Some(Reason::RolloutRejected),
        _ => true,
    };
    Step::Done((text, Exit::finding_if(!is_carried_out)))
}
