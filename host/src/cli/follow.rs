//! Waits for the operator's answer, for the commands that have asked it something.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::FutureExt;
use kube::{Api, CustomResourceExt};
use shturval_api::{Kind, Service};
use shturval_cluster::{Cluster, Lenient, Scope};
use shturval_util::units::parse_duration;
use tokio::sync::Notify;

use super::output::note;

/// One look for a burst of changes.
const PAUSE: Duration = Duration::from_millis(200);
/// For what the watch on the services does not show.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The time that an operator gets to see a request, if the CRD has no field in which it could say so.
const BLIND_WAIT: Duration = Duration::from_secs(5);

/// How long to wait.
#[derive(clap::Args)]
pub struct Patience {
    /// How long to wait
    #[arg(long, default_value = "10m", value_parser = parse_duration, value_name = "DURATION")]
    pub timeout: Duration,
}

/// What one look has found.
pub enum Step<T> {
    /// With what is awaited, for a person.
    Waiting(String),
    Done(T),
}

/// Looks again whenever a service changes, until `look` is done or the time is up. On a terminal, it shows each new
/// stage. A look that fails is only a stage, since the change that is awaited may be one to the network.
pub async fn until<T>(cluster: &Cluster, patience: &Patience, look: impl AsyncFn() -> Result<Step<T>>) -> Step<T> {
    let (changes, scope) = (Notify::new(), Scope::new(Kind::of::<Service>(false), ""));
    let watch = shturval_cluster::watch(cluster, &scope, Api::<Lenient<Service>>::all, |_| changes.notify_one());
    let looks = async {
        let (started, mut shown) = (Instant::now(), String::new());
        loop {
            changes.notified().now_or_never();
            let stage = match look().await {
                Ok(Step::Waiting(stage)) => stage,
                Ok(done) => return done,
                Err(error) => format!("{error:#}"),
            };
            if started.elapsed() >= patience.timeout {
                return Step::Waiting(stage);
            }
            if stage != shown && std::io::stderr().is_terminal() {
                note(&format!("{:>4}s  {stage}", started.elapsed().as_secs()));
            }
            shown = stage;
            let _ = tokio::time::timeout(LONGEST_PAUSE, changes.notified()).await;
            tokio::time::sleep(PAUSE).await;
        }
    };
    tokio::select! {
        step = looks => step,
        never = watch => match never {},
    }
}

/// Tells whether a status is the answer to a service's present spec and annotations.
pub struct Receipts {
    /// When the wait began, if the CRD prunes `status.observedRequests`.
    blind_since: Option<Instant>,
}

impl Receipts {
    pub async fn new(cluster: &Cluster) -> Self {
        let crd = cluster.get(&Kind::crd().at("", Service::crd_name())).await.ok().flatten();
        let is_pruned = crd.is_some_and(|crd| !crd["spec"].to_string().contains("observedRequests"));
        Self { blind_since: is_pruned.then(Instant::now) }
    }

    pub fn has_seen(&self, service: &Service) -> bool {
        service.current_status().is_some_and(|status| match self.blind_since {
            Some(since) => since.elapsed() >= BLIND_WAIT,
            None => status.observed_requests == service.requests(),
        })
    }
}

/// The stage of a service that the operator has yet to answer.
pub const UNSEEN: &str = "the operator has not seen the change yet";
