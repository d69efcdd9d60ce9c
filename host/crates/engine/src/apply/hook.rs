//! Runs one hook of a chart, once, however often the change is cut off.
//!
//! The old object goes first. Then the journal says that the hook has begun, and only then is the new one made. So
//! whoever finds that note knows that an object of this name is the one to wait for.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use shturval_api::Address;
use shturval_policy::plan::readiness::{self, Readiness};
use shturval_policy::plan::{Created, Fault, FaultKind, HookRun, HookStep, Phase, Until, Write, runs_to_completion};
use shturval_util::json::text;
use tokio::time::Instant;

use super::{Executor, Journal};

impl Executor<'_> {
    pub(super) async fn run_hook(&self, step: &HookStep, phase: Phase, journal: &mut Journal<'_>) -> Result<(), Fault> {
        let is_resumed = journal.progress.run(step.hook, phase).is_some();
        if !is_resumed {
            self.make_way(step).await?;
            journal.progress.runs.push(HookRun::new(step.hook, phase, Timestamp::now()));
        }
        journal.flush().await?;
        let result = self.make_and_await(step, is_resumed, journal).await;
        if result.as_ref().is_err_and(|fault| matches!(fault.kind, FaultKind::Passing | FaultKind::Lost)) {
            return result;
        }
        // A hook that has begun is the last, until it has ended.
        if let Some(run) = journal.progress.runs.last_mut() {
            (run.completed, run.failed) = (Some(Timestamp::now()), result.is_err());
        }
        if result.as_ref().is_err_and(|fault| fault.kind == FaultKind::Failed) {
            for address in step.clean_up.iter().filter(|address| !address.name.is_empty()) {
                if let Err(error) = self.delete_as_found(address, None).await {
                    tracing::warn!(code = error.code, "cannot delete {address} after a hook has failed");
                }
            }
        }
        result
    }

    async fn make_way(&self, HookStep { write: Write { address, .. }, renews, .. }: &HookStep) -> Result<(), Fault> {
        let failed =
            |error: shturval_cluster::ApiError| error.fault().during(format!("cannot replace the hook {address}"));
        if address.name.is_empty() {
            return Ok(());
        }
        let Some(old) = self.cluster.metadata(address).await.map_err(failed)? else { return Ok(()) };
        if *renews {
            self.delete_as_found(address, None).await.map_err(failed)?;
        } else if !old.is_deleted() {
            return Ok(());
        }
        self.wait(address, Until::Gone, Instant::now() + self.timeout).await
    }

    async fn make_and_await(&self, step: &HookStep, is_resumed: bool, journal: &mut Journal<'_>) -> Result<(), Fault> {
        let known = journal.progress.runs.last().and_then(|run| run.created.clone());
        let created = match known {
            Some(created) => created,
            None => {
                let object = self.make(step, is_resumed).await?;
                if !runs_to_completion(&step.write.object) {
                    return Ok(());
                }
                let [name, version] = ["name", "resourceVersion"].map(|key| text(&object["metadata"][key]).into());
                let created = Created { name, version };
                journal.progress.runs.last_mut().into_iter().for_each(|run| run.created = Some(created.clone()));
                journal.flush().await?;
                created
            }
        };
        let address = Address { name: created.name, ..step.write.address.clone() };
        self.await_end(&address, created.version).await.map_err(|fault| fault.during(format!("the hook {address}")))
    }

    async fn make(&self, HookStep { write, renews, .. }: &HookStep, is_resumed: bool) -> Result<Value, Fault> {
        let address = &write.address;
        let may_exist = (is_resumed || !renews) && !address.name.is_empty();
        let live = if may_exist { self.cluster.get(address).await } else { Ok(None) };
        match live.map_err(|error| error.fault().during(format!("cannot read the hook {address}")))? {
            Some(running) if is_resumed && runs_to_completion(&running) => Ok(running),
            live => Ok(self.write(&Write { live: live.map(Into::into), ..write.clone() }).await?.0),
        }
    }

    async fn await_end(&self, address: &Address, since: String) -> Result<(), Fault> {
        let mut last_seen = Value::Null;
        let judge = |object: Option<&Value>| {
            let Some(object) = object else {
                return Some(Err(FaultKind::Inconclusive.because("it has been deleted, and its result is unknown")));
            };
            last_seen = object.clone();
            match readiness::of_hook(object) {
                Readiness::Ready => Some(Ok(())),
                Readiness::Waiting(_) => None,
                Readiness::Failed(why) => Some(Err(FaultKind::Failed.because(format!("it has failed: {why}")))),
            }
        };
        let ended = tokio::time::timeout(self.timeout, self.cluster.await_object(address, Some(since), judge)).await;
        let fault = match ended {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(fault)) => fault,
            Err(_) => self.overdue(address, format!("it has not finished in {:?}", self.timeout)).await,
        };
        let logged = if fault.kind == FaultKind::Failed { self.last_words(&last_seen).await } else { None };
        Err(Fault { message: fault.message + &logged.unwrap_or_default(), ..fault })
    }
}
