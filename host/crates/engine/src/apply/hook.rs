//! Runs one hook of a chart, once, however often the change is cut off.
//!
//! The old object goes first. Then the journal says that the hook has begun, and only then is the new one made. So
//! whoever finds that note knows that an object of this name is the one to wait for, even if it has come and gone.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use shturval_api::{Address, ObjectRef};
use shturval_cluster::ApiError;
use shturval_policy::passwords;
use shturval_policy::plan::readiness::{self, Readiness};
use shturval_policy::plan::{Fault, FaultKind, HookRun, HookStep, Phase, Progress, Until, Write, runs_to_completion};
use tokio::time::Instant;

use super::{Executor, Journal};

impl Executor<'_> {
    pub(super) async fn run_hook(&self, step: &HookStep, phase: Phase, journal: &mut Journal<'_>) -> Result<(), Fault> {
        let is_resumed = journal.progress.run(step.hook, phase).is_some();
        if !is_resumed {
            journal.progress.has_reached_hooks = true;
            self.make_way(step, &mut journal.progress).await?;
            let since = self.present_version(&step.write).await?;
            journal.progress.runs.push(HookRun { since, ..HookRun::new(step.hook, phase, Timestamp::now()) });
        }
        journal.flush().await?;
        let result = self.make_and_await(step, is_resumed, journal).await;
        let fault_kind = result.as_ref().err().map(|fault| fault.kind);
        if matches!(fault_kind, Some(FaultKind::Passing | FaultKind::Lost | FaultKind::Overdue)) {
            return result;
        }
        journal.progress.running.clear();
        // A hook that has begun is the last, until it has ended.
        if let Some(run) = journal.progress.runs.last_mut() {
            (run.completed, run.failed) = (Some(Timestamp::now()), result.is_err());
        }
        if fault_kind == Some(FaultKind::Failed) {
            self.clean_up(&step.clean_up).await;
        }
        result
    }

    async fn clean_up(&self, hooks: &[Address]) {
        if self.orphan_data(hooks.iter().collect()).await.is_err() {
            return tracing::warn!("the objects of a failed hook stay, because they may own data");
        }
        for address in hooks {
            if let Err(error) = self.delete_as_found(address, None).await {
                tracing::warn!(code = error.code, "cannot delete {address} after a hook has failed");
            }
        }
    }

    async fn make_way(&self, step: &HookStep, progress: &mut Progress) -> Result<(), Fault> {
        let address = &step.write.address;
        let failed = |error: ApiError| error.fault().during(format!("cannot replace the hook {address}"));
        let Some(old) = self.cluster.metadata(address).await.map_err(failed)? else { return Ok(()) };
        if step.awaits_earlier_run {
            self.await_earlier_run(address).await?;
        }
        // A password is safest where it is.
        let secret = if step.has_password { self.cluster.get(address).await.map_err(failed)? } else { None };
        if step.renews && !secret.is_some_and(|live| passwords::can_be_updated(&live, &step.write.object)) {
            self.orphan_data(vec![address]).await?;
            progress.last_cleared = Some(step.hook);
            self.delete_as_found(address, None).await.map_err(failed)?;
        } else if !old.is_deleted() {
            return Ok(());
        }
        self.wait(address, Until::Gone, Instant::now() + self.timeout).await
    }

    /// It may be the hook of another release, since hooks have no marks.
    async fn await_earlier_run(&self, address: &Address) -> Result<(), Fault> {
        let judge = |object: Option<&Value>| (!object.is_some_and(readiness::is_running)).then_some(());
        let ended = tokio::time::timeout(self.timeout, self.cluster.await_object(address, None, judge)).await;
        let refusal = format!("an earlier run of the hook {address} has not ended, and its delete policy keeps it");
        ended.map_err(|_| FaultKind::Inconclusive.because(refusal))
    }

    async fn present_version(&self, Write { address, object, .. }: &Write) -> Result<String, Fault> {
        let version =
            if runs_to_completion(object) { self.cluster.present_version(address).await } else { Ok("".into()) };
        version.map_err(|error| error.fault().during(format!("cannot read the hook {address}")))
    }

    async fn make_and_await(&self, step: &HookStep, is_resumed: bool, journal: &mut Journal<'_>) -> Result<(), Fault> {
        let Write { address, object, .. } = &step.write;
        let Progress { runs, running, .. } = &mut journal.progress;
        let (true, Some(run)) = (runs_to_completion(object), runs.last_mut()) else {
            return self.make(step, is_resumed).await;
        };
        let since = run.since.clone();
        if !run.is_made {
            let companions = step.clean_up.iter().filter(|companion| *companion != address);
            *running = [address].into_iter().chain(companions).map(ObjectRef::at).collect();
            let unreadable = |error: ApiError| error.fault().during(format!("cannot read the hook {address}"));
            if !is_resumed || !self.cluster.has_existed(address, &since).await.map_err(unreadable)? {
                self.make(step, false).await?;
            }
            run.is_made = true;
            journal.flush().await?;
        }
        let result = self.await_end(step, since).await;
        if result.as_ref().is_err_and(|fault| fault.kind == FaultKind::Overdue) {
            self.renew_version(address, &mut journal.progress).await;
        }
        result.map_err(|fault| fault.during(format!("the hook {address}")))
    }

    /// The API server forgets old versions, and the next attempt would miss the end of a Job that is removed at once.
    async fn renew_version(&self, address: &Address, progress: &mut Progress) {
        if let (Some(run), Ok(version)) = (progress.runs.last_mut(), self.cluster.present_version(address).await)
            && matches!(self.cluster.metadata(address).await, Ok(Some(_)))
        {
            run.since = version;
        }
    }

    async fn make(&self, step: &HookStep, may_be_made: bool) -> Result<(), Fault> {
        let HookStep { write, renews, has_password, .. } = step;
        let may_be_there = may_be_made || !renews || *has_password;
        let live = if may_be_there { self.cluster.get(&write.address).await } else { Ok(None) };
        let live = live.map_err(|error| error.fault().during(format!("cannot read the hook {}", write.address)))?;
        self.write(&Write { live: live.map(Into::into), ..write.clone() }).await.map(drop)
    }

    async fn await_end(&self, step: &HookStep, since: String) -> Result<(), Fault> {
        let (address, mut last_seen) = (&step.write.address, Value::Null);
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
            Err(_) => match self.overdue(address, format!("it has not finished in {:?}", self.timeout)).await {
                Fault { kind: FaultKind::Failed, message } if step.may_run_on => FaultKind::Overdue
                    .because(format!("{message}; another attempt waits for it, and an edit or a retry ends it")),
                fault => fault,
            },
        };
        let logged = if fault.kind.is_revisions() { self.last_words(&last_seen).await } else { None };
        Err(Fault { message: fault.message + &logged.unwrap_or_default(), ..fault })
    }
}
