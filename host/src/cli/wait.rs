//! `wait`: until services are ready with what has been applied, as a pipeline needs it.

use std::sync::Arc;

use anyhow::Result;
use kube::ResourceExt;
use shturval_api::condition::{APPLIED, READY};
use shturval_api::{Patch, Reason, RolloutPhase, Service};
use shturval_cluster::{Cluster, Connection};
use shturval_util::text;

use super::exit::Exit;
use super::follow::{self, Patience, Receipts, Step, UNSEEN};
use super::inventory;
use super::output::{plain, say};

/// Wait until services are ready, or one of their changes is rejected
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubectl apply -f services/ && shturval-operator wait --timeout 30m")]
pub struct Arguments {
    /// The services [default: all]
    names: Vec<String>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

/// A service that is not as it should be.
struct Straggler {
    /// Whether its change has failed for good.
    is_rejected: bool,
    /// With its name.
    description: String,
}

fn straggler(service: &Service, patches: &[Arc<Patch>], receipts: &Receipts) -> Option<Straggler> {
    let straggler =
        |is_rejected, why: &str| Some(Straggler { is_rejected, description: format!("{}: {why}", service.name()) });
    let ready = service.status.as_ref().and_then(|status| status.conditions.get(READY));
    let Some(ready) = ready.filter(|_| receipts.has_seen(service)) else { return straggler(false, UNSEEN) };
    let is_applied = |patch: &Patch| {
        let applied = patch.status.as_ref().and_then(|status| status.conditions.get(APPLIED));
        applied.is_some_and(|it| {
            it.holds() && [Some(0), patch.metadata.generation].contains(&Some(it.observed_generation))
        })
    };
    let awaited = patches.iter().find(|patch| patch.target() == service.name() && !is_applied(patch));
    let mut merged = service.status.iter().flat_map(|status| &status.applied_patches);
    let has_lost_one =
        merged.any(|name| !patches.iter().any(|it| it.name_any() == *name && it.target() == service.name()));
    let rollout = service.status.as_ref().and_then(|status| status.rollout.as_ref());
    let has_rejection = rollout.is_some_and(|rollout| rollout.phase == RolloutPhase::Rejected);
    let why = format!("{}: {}", ready.reason, ready.message);
    match (Reason::named(&ready.reason), awaited) {
        (Some(Reason::PatchFailed), _) => straggler(false, &why),
        (_, Some(patch)) => straggler(false, &format!("patch {} is not applied yet", patch.name_any())),
        _ if has_lost_one => straggler(false, &format!("it has yet to go on without a deleted patch; {why}")),
        (Some(Reason::Absent), None) => None,
        _ if ready.holds() => None,
        (Some(Reason::RolloutRejected | Reason::RetriesExhausted | Reason::RolloutFailed), None) => {
            straggler(true, &why)
        }
        // The recovery from an operation that was cut off has an upgrade to fall back on.
        (Some(Reason::ErrorRollbackService), None) => straggler(has_rejection, &why),
        (_, None) => straggler(false, &why),
    }
}

/// Also returns how many services it has looked at.
async fn stragglers(cluster: &Cluster, names: &[String], receipts: &Receipts) -> Result<(Vec<Straggler>, usize)> {
    // The patches first: one says that it is applied only after its service's status has taken it in.
    let patches = cluster.all::<Patch>().await?;
    let mut services = inventory::services(cluster).await?;
    names.iter().try_for_each(|name| inventory::named(&services, name).map(drop))?;
    services.retain(|name, _| names.is_empty() || names.contains(name));
    Ok((services.values().filter_map(|service| straggler(service, &patches, receipts)).collect(), services.len()))
}

pub async fn run(Arguments { names, patience, connection }: Arguments) -> Result<Exit> {
    let cluster = connection.open().await?;
    let receipts = Receipts::new(&cluster).await;
    // A misspelt name is not worth waiting for.
    stragglers(&cluster, &names, &receipts).await?;
    let look = async || {
        let (left, count) = stragglers(&cluster, &names, &receipts).await?;
        let rejected: Vec<_> = left.iter().filter(|it| it.is_rejected).map(|it| it.description.as_str()).collect();
        let done = format!("{} of {count} as they should be", count - left.len());
        Ok(match &left[..] {
            [] => Step::Done((done, Exit::Fine)),
            _ if !rejected.is_empty() => Step::Done((rejected.join("\n"), Exit::Finding)),
            _ => Step::Waiting(format!("{done}; {}", text::listed(left.iter().map(|it| &it.description), 3, "; "))),
        })
    };
    let (text, exit) = match follow::until(&cluster, &patience, look).await {
        Step::Done(result) => result,
        Step::Waiting(stage) => (format!("timed out after {:?}: {stage}", patience.timeout), Exit::Finding),
    };
    say(&plain(&text));
    Ok(exit)
}
