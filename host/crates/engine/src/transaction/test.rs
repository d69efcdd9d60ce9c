//! The tests of a chart.

use anyhow::Result;
use shturval_api::ExtraArgs;
use shturval_helm::Claim;
use shturval_policy::plan::{FaultKind, Operation, Phase, Progress};
use shturval_policy::release::Labels;

use super::draft::Draft;
use super::{Ending, Transaction};
use crate::apply::Journal;

impl Transaction<'_> {
    /// Runs the tests of the newest revision, if it has any. One that cannot even be made has not failed.
    pub async fn test(&mut self, extra: &ExtraArgs) -> Result<()> {
        let (mandate, mut stored) = (self.mandate, self.open(self.history.newest_number()).await?);
        let draft = Draft::new(self.sharing(), None, Operation::Test, extra)
            .with_hooks(&stored.payload.hooks, stored.payload.version)?;
        if draft.target.hooks.is_empty() {
            return Ok(());
        }
        self.note_start(Operation::Test);
        let progress = Progress { phase: Phase::Before, ..Progress::default() };
        let mut journal = Journal::new(&mandate.cluster, &mandate.tenure.writer, progress);
        let result = self.drive(&draft, &mut journal, None, Phase::Objects).await;

        draft.target.note_runs(&journal.progress, &mut stored.payload.hooks);
        stored.store(&mandate.cluster, &Labels::new(), Claim::default()).await?;
        self.absorb(&stored, None)?;
        self.ending = result.as_ref().is_err_and(|fault| fault.kind == FaultKind::Failed).then_some(Ending::Broken);
        Ok(result.map(drop)?)
    }
}
