//! An uninstall. Its revisions stay as the list of the objects to wait for, until they are purged.

use anyhow::{Context, Result, bail};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use shturval_api::{ExtraArgs, names};
use shturval_helm::Claim;
use shturval_policy::deletion::Purpose;
use shturval_policy::plan::{FaultKind, Operation, Phase, Progress};
use shturval_policy::release::{Labels, State, UninstallMark};
use shturval_policy::schedule;

use super::Transaction;
use super::draft::Draft;
use crate::apply::Journal;

impl Transaction<'_> {
    /// Runs the chart's hooks and deletes the objects, or goes on with that. `key` is the plugins' key for this
    /// uninstall. Fails while another service's release cannot be read, since it may share objects with this one.
    pub async fn uninstall(&mut self, extra: &ExtraArgs, purpose: Purpose, key: &str) -> Result<()> {
        if let Some(service) = self.sharing().unreadable() {
            bail!(schedule::unreadable_neighbour(&service).message);
        }
        self.note_start(Operation::Uninstall);
        let (mandate, mut stored) = (self.mandate, self.open(self.history.newest_number()).await?);
        let mut draft = Draft::new(self.sharing(), None, Operation::Uninstall, extra)
            .with_hooks(&stored.payload.hooks, stored.payload.version)?;
        draft.target.purpose = purpose;
        let draft = draft.after_history(&self.history, None).await?;

        let goal = json!(Operation::Uninstall.name());
        let earlier = stored.progress().filter(|_| stored.payload.state() == State::Uninstalling);
        let earlier = earlier.filter(|it| it.running.is_empty() || self.repeats(&goal, it));
        if earlier.is_none() {
            self.stop_hook(&mut stored).await?;
        }
        let progress = earlier.unwrap_or(Progress { phase: Phase::Before, ..self.fresh_progress(&goal) });
        let worked = self.history.deployed.as_ref().map_or(0, |deployed| deployed.revision);
        let mark =
            Labels::from([(names::UNINSTALL_LABEL.into(), Some(UninstallMark { worked, key: key.into() }.label()))]);
        stored.payload.set_state(State::Uninstalling, Some("Deletion in progress (or silently failed)"));
        stored.payload.info.insert("deleted".into(), json!(Timestamp::now()));
        self.confirm().await?;
        stored
            .store(&mandate.cluster, &mark, Claim { writer: Some(&mandate.tenure.writer), progress: Some(&progress) })
            .await?;
        self.absorb(&stored, None)?;

        let mut journal = Journal::new(&mandate.cluster, &mandate.tenure.writer, progress);
        journal.revision = Some(stored);
        let result = self.drive(&draft, &mut journal, None, Phase::Done).await;
        if let Err(fault) = &result
            && (fault.kind == FaultKind::Lost || self.stalls(fault, &draft.target, &mut journal).await)
        {
            return Err(fault.clone().into());
        }

        let (mut stored, mut progress) = (journal.revision.context("no revision is stored")?, journal.progress);
        draft.target.note_runs(&progress, &mut stored.payload.hooks);
        progress.stalled_since = None;
        // As in Helm, the release is gone even if its last hooks fail.
        if progress.phase >= Phase::After {
            stored.payload.set_state(State::Uninstalled, Some("Uninstallation complete"));
        }
        // The next attempt runs the first hooks again only if they have failed.
        let goes_on =
            progress.phase == Phase::Objects || (progress.phase == Phase::Before && !progress.running.is_empty());
        let claim = Claim { writer: None, progress: goes_on.then_some(&progress) };
        stored.store(&mandate.cluster, &Labels::new(), claim).await?;
        self.absorb(&stored, None)?;
        if progress.phase >= Phase::After {
            self.supersede(stored.payload.version).await?;
        }
        Ok(result.map(drop)?)
    }

    /// Finishing an uninstall that is no longer wanted would destroy what is left.
    pub(super) async fn call_off_uninstall(&mut self) -> Result<()> {
        if self.history.uninstalled().is_some() {
            return self.purge().await;
        }
        let Some(newest) = self.history.newest.as_ref().filter(|it| it.state == State::Uninstalling) else {
            return Ok(());
        };
        let has_worked = self.history.deployed.as_ref().is_some_and(|it| it.revision == newest.revision);
        let (revision, state) = (newest.revision, if has_worked { State::Superseded } else { State::Failed });
        self.stop_newest_hook().await?;
        self.set_state(revision, state).await?;
        self.settle_history().await
    }
}
