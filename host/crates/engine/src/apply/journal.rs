//! Keeps the progress of a change on its revision.

use shturval_cluster::Cluster;
use shturval_helm::{Claim, StoredRevision};
use shturval_policy::plan::{Fault, Progress};

/// What has been done for one change, and where that is noted.
pub(crate) struct Journal<'a> {
    pub progress: Progress,
    /// None for a change that another process would simply begin again.
    pub revision: Option<StoredRevision>,
    cluster: &'a Cluster,
    writer: &'a str,
    /// The progress, as it was last written.
    noted: Progress,
}

impl<'a> Journal<'a> {
    /// `progress` is what the revision says, if there is one.
    pub fn new(cluster: &'a Cluster, writer: &'a str, progress: Progress) -> Self {
        Self { noted: progress.clone(), progress, revision: None, cluster, writer }
    }

    /// Writes the progress if a hook has moved on, or the phase after one, or if a Job has been made. Any other step
    /// can be repeated without harm.
    pub async fn flush(&mut self) -> Result<(), Fault> {
        let (noted, now) = (&self.noted, &self.progress);
        let is_noted = (&noted.runs, &noted.made, noted.stalled_since) == (&now.runs, &now.made, now.stalled_since)
            && (noted.phase == now.phase || !now.has_reached_hooks);
        if is_noted { Ok(()) } else { self.write().await }
    }

    /// Writes the progress, and names this process as the writer.
    pub async fn write(&mut self) -> Result<(), Fault> {
        if let Some(revision) = &mut self.revision {
            revision.note(self.cluster, Claim { writer: Some(self.writer), progress: Some(&self.progress) }).await?;
        }
        self.noted = self.progress.clone();
        Ok(())
    }
}
