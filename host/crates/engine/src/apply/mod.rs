//! Carries out the steps of a plan. It knows nothing of installs, rollbacks or uninstalls.

mod hook;
mod journal;
mod logs;
mod orphans;
mod wait;

use std::time::Duration;

use futures::StreamExt;
use shturval_api::{Address, Reason};
use shturval_cluster::{ApiResult, Cluster, OPERATOR, Precondition, write};
use shturval_policy::notices::Notice;
use shturval_policy::plan::{Action, Deletion, Fault, FaultKind, Obstacle, Stage, Step, Until, Write, readiness};
use shturval_policy::release::ReleaseName;
use shturval_util::text;
use tokio::time::Instant;

pub(crate) use self::journal::Journal;

/// How many steps are under way at once. Their requests queue, but a wait holds a watch.
const AT_ONCE: usize = 64;
/// How many faults of one stage a message has room for.
const MAX_FAULTS_SHOWN: usize = 3;

/// What the steps of one change have in common.
pub(crate) struct Executor<'a> {
    pub cluster: &'a Cluster,
    pub release: &'a ReleaseName,
    /// For each hook, and for the wait.
    pub timeout: Duration,
    /// Whether data has to outlast the deletion of a hook that owns it.
    pub spares_data: bool,
    /// Tells the user. It masks the message.
    pub notify: Box<dyn Fn(Notice) + Send + Sync + 'a>,
    /// Masks what a Pod has logged.
    pub mask: Box<dyn Fn(&str) -> String + Send + Sync + 'a>,
}

/// What a step has to add to the progress of its change.
enum Effect {
    None,
    Written { position: usize, is_one_off: bool, has_fallen_back: bool },
    Leftover,
}

impl Executor<'_> {
    /// Tries every step of the stage, even after one has failed: a later one may be its cure.
    pub async fn run(&self, stage: &Stage, journal: &mut Journal<'_>) -> Result<(), Fault> {
        if let [step @ Step { action: Action::Hook(hook), .. }] = &stage.steps[..] {
            step.notice.iter().cloned().for_each(&self.notify);
            return self.run_hook(hook, stage.phase, journal).await;
        }
        // A hook's object may be deleted now, and with it the only sign that the hook has run.
        journal.flush().await?;
        self.orphan_data(stage.steps.iter().filter_map(Step::deleted_hook).collect()).await?;
        let (deadline, mut faults) = (Instant::now() + self.timeout, Vec::new());
        for batch in stage.steps.chunk_by(may_overlap) {
            let steps: Vec<_> = batch.iter().map(|step| self.step(step, deadline)).collect();
            let results: Vec<_> = futures::stream::iter(steps).buffer_unordered(AT_ONCE).collect().await;
            // What has failed for the moment may be the namespace or the CRD of these objects.
            let is_in_doubt = faults.iter().any(|fault: &Fault| fault.kind == FaultKind::Passing);
            for result in results {
                match result {
                    Ok(Effect::None) => {}
                    Ok(Effect::Written { has_fallen_back: true, .. }) if is_in_doubt => {}
                    Err(fault) if fault.kind == FaultKind::Refused && is_in_doubt => {}
                    Ok(Effect::Written { position, is_one_off, has_fallen_back }) => {
                        journal.progress.written.insert(position);
                        journal.progress.made.extend(is_one_off.then_some(position));
                        journal.progress.has_fallen_back |= has_fallen_back;
                    }
                    Ok(Effect::Leftover) => journal.progress.has_leftovers = true,
                    Err(fault) => faults.push(fault),
                }
            }
            faults.extend(journal.flush().await.err());
        }
        gravest(faults).map_or(Ok(()), Err)
    }

    async fn step(&self, step: &Step, deadline: Instant) -> Result<Effect, Fault> {
        let effect = match &step.action {
            Action::Apply(position, write) => {
                let has_fallen_back = self.write(write).await?;
                Effect::Written { position: *position, is_one_off: write.is_one_off(), has_fallen_back }
            }
            Action::Adopt(address, marks) => {
                let applied = self.cluster.apply(address, marks, OPERATOR).await;
                applied
                    .map(|_| Effect::None)
                    .map_err(|error| error.fault().during(format!("cannot adopt {address}")))?
            }
            Action::Unpin(address, patch) => {
                if let Err(error) = self.cluster.patch(address, patch).await {
                    tracing::warn!(code = error.code, "the pin on {address} stays until the next change");
                }
                Effect::None
            }
            Action::Wait(address, until) => self.wait(address, *until, deadline).await.map(|()| Effect::None)?,
            Action::Delete(deletion) => self.delete(deletion).await?,
            Action::Keep(reason) if reason.is_for_now() => Effect::Leftover,
            Action::Keep(_) | Action::Hook(_) => Effect::None,
            Action::Blocked(Obstacle::Fault(kind)) => return Err(kind.because(&step.reason)),
            Action::Blocked(_) => return Err(FaultKind::Refused.because(&step.reason)),
        };
        step.notice.iter().cloned().for_each(&self.notify);
        Ok(effect)
    }

    /// Returns whether it had to be written another way.
    async fn write(&self, write: &Write) -> Result<bool, Fault> {
        let written = write::send(self.cluster, write, false).await;
        let written = written.map_err(|error| error.fault().during(format!("cannot write {}", write.address)))?;
        written.fallback.iter().for_each(|why| (self.notify)(fallback_notice(&write.address, why)));
        Ok(written.fallback.is_some())
    }

    async fn delete(&self, Deletion { address, uid, can_wait }: &Deletion) -> Result<Effect, Fault> {
        match self.delete_as_found(address, uid.as_deref()).await {
            Ok(true) => Ok(Effect::None),
            Ok(false) => Ok(Effect::Leftover),
            Err(error) if *can_wait => {
                let message = format!("{address} is kept for now, because it cannot be deleted: {error}");
                (self.notify)(Notice::warning(Reason::ObjectKept, message));
                Ok(Effect::Leftover)
            }
            Err(error) => Err(error.fault().during(format!("cannot delete {address}"))),
        }
    }

    /// Deletes the object that a fresh read finds. Returns false instead if that is not the one that has been `judged`,
    /// or if it has been marked since.
    async fn delete_as_found(&self, address: &Address, judged: Option<&str>) -> ApiResult<bool> {
        let Some(live) = self.cluster.metadata(address).await?.filter(|live| !live.is_deleted()) else {
            return Ok(true);
        };
        let uid = live.uid.as_deref().unwrap_or_default();
        let is_claimed = live.says_keep() || live.release().is_some_and(|owner| owner != *self.release);
        if judged.is_some_and(|judged| judged != uid || is_claimed) {
            return Ok(false);
        }
        match self.is_running_job(address).await? {
            // The next Job must not start while the Pods of this one are still at work.
            true => self.cluster.delete_in_foreground(address, Some(uid)).await?,
            false => self.cluster.delete_if(address, Precondition::Uid(uid)).await?,
        }
        Ok(true)
    }

    async fn is_running_job(&self, address: &Address) -> ApiResult<bool> {
        let is_job = (address.kind.group(), &*address.kind.name) == ("batch", "Job");
        Ok(is_job && self.cluster.get(address).await?.is_some_and(|job| readiness::is_running(&job)))
    }
}

/// The Warning about an object that has not been written by server-side apply.
pub(crate) fn fallback_notice(address: &Address, why: &str) -> Notice {
    Notice::warning(Reason::ClientSideApply, format!("{address} is written client-side: {why}"))
}

/// As in Helm, objects of one kind do not wait for each other.
fn may_overlap(a: &Step, b: &Step) -> bool {
    let is_long = |step: &Step| matches!(step.action, Action::Wait(_, Until::Ready(_) | Until::Gone));
    a.object.kind == b.object.kind || (is_long(a) && is_long(b))
}

/// The faults of the gravest kind, as one.
fn gravest(mut faults: Vec<Fault>) -> Option<Fault> {
    let kind = faults.iter().map(|fault| fault.kind).max()?;
    faults.retain(|fault| fault.kind == kind);
    // They come in the order in which they have ended, and a status must not change for that.
    faults.sort_by(|a, b| a.message.cmp(&b.message));
    Some(kind.because(text::listed(faults, MAX_FAULTS_SHOWN, "; ")))
}
