//! One change to one release, from its plan to its record.
//!
//! Each operation says what its [`Target`](shturval_policy::plan::Target) is, and how its revision is stored before and
//! afterwards. In between, `drive` is the same for all of them: it surveys, plans and executes until nothing is left.

mod clean_up;
mod deploy;
mod draft;
mod drive;
mod kept;
mod mandate;
mod resume;
mod revise;
mod test;
mod undo;
mod uninstall;
mod withdrawal;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use shturval_api::{Blocker, Reason};
use shturval_helm::{Storage, StoredRevision};
use shturval_metrics::METRICS;
use shturval_policy::action::Outcome;
use shturval_policy::backoff;
use shturval_policy::history::History;
use shturval_policy::notices::Notice;
use shturval_policy::plan::{Fault, FaultKind, Operation};
use shturval_policy::release::{Record, ReleaseName};
use shturval_policy::schedule::CATCH_UP;
use shturval_util::text;
use tokio::time::Instant;

use crate::live_secrets;
use crate::pass::Pass;
use crate::redactor::Redactor;
use crate::shared::{Held, Sharing};
use crate::tracker::Tracker;

pub(crate) use self::draft::Draft;
pub use self::draft::Trial;
pub use self::kept::Pruning;
pub use self::mandate::{Authority, Mandate};

/// A chart with dozens of CRDs must not crowd out the service's other Events.
const MAX_NOTICES: usize = 10;

/// The work on one release.
pub(crate) struct Transaction<'a> {
    pass: &'a Pass<'a>,
    mandate: &'a Mandate,
    /// The release, as this transaction has last read or written it.
    history: History,
    /// When the API server has last said that nobody else has changed it.
    confirmed: Instant,
    redactor: Redactor,
    notices: Mutex<Vec<Notice>>,
    /// The shared objects that it writes.
    held: Held,
    /// How it has left a revision that it has not finished.
    ending: Option<Ending>,
    /// The operation that is under way, and since when, for the metrics.
    running: Option<(Operation, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The revision has failed through its own fault. It may have been undone since.
    Broken,
    /// A passing fault holds it up. It is still under way, and a later pass goes on with it.
    Stalled,
}

/// Why a transaction has not succeeded.
pub(crate) struct Setback {
    /// Without secrets.
    message: String,
    kind: Option<FaultKind>,
    ending: Option<Ending>,
}

impl std::fmt::Display for Setback {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl Setback {
    /// Whether the change has come to an end, and is not just to go on later or elsewhere.
    pub fn is_final(&self) -> bool {
        !self.kind.is_some_and(FaultKind::is_handover) && self.ending != Some(Ending::Stalled)
    }

    /// Whether the change has given way to an edit, which is no failure.
    pub fn is_withdrawal(&self) -> bool {
        self.kind == Some(FaultKind::Withdrawn)
    }

    /// What has come of the change. `describe` makes the condition of the message.
    pub fn outcome(self, describe: impl FnOnce(String) -> Blocker) -> Outcome {
        if self.kind == Some(FaultKind::Outdated) {
            return Outcome::Postponed(Duration::ZERO);
        }
        if self.kind == Some(FaultKind::Lost) {
            tracing::warn!("the change is given up: {}", self.message);
            return Outcome::Postponed(CATCH_UP);
        }
        if self.kind == Some(FaultKind::Unapproved) {
            return Outcome::Failed(Blocker::new(Reason::ApprovalRequired, self.message));
        }
        let mut blocker = describe(self.message);
        if self.kind == Some(FaultKind::Overdue) {
            // The next attempt only waits, and must not miss the hook's end.
            blocker = blocker.retry_in(Duration::ZERO);
        }
        match (blocker, self.ending) {
            (blocker, Some(Ending::Broken)) => Outcome::Broken(blocker),
            (blocker, _) if self.kind == Some(FaultKind::TooLarge) => {
                Outcome::Failed(blocker.retry_in(backoff::LONGEST))
            }
            (blocker, _) => Outcome::Failed(blocker),
        }
    }
}

impl<'a> Transaction<'a> {
    /// The tracker's history has to be current.
    pub fn begin(pass: &'a Pass<'a>, mandate: &'a Mandate, tracker: &Tracker) -> Self {
        let (history, redactor) = (tracker.history().clone(), Redactor::default());
        history.live_revisions().into_iter().for_each(|revision| redactor.note_revision(revision));
        let (notices, held) = Default::default();
        Self {
            pass,
            mandate,
            history,
            confirmed: mandate.granted,
            redactor,
            notices,
            held,
            ending: None,
            running: None,
        }
    }

    /// Hands the history to the tracker, and tells the user what has been done.
    pub async fn end<T>(mut self, result: Result<T>, tracker: &mut Tracker) -> Result<T, Setback> {
        let kind = result.as_ref().err().and_then(|error| error.downcast_ref::<Fault>()).map(|fault| fault.kind);
        let result = result.map_err(|error| format!("{error:#}"));
        let notices = self.notices.lock().clone();
        if result.is_err() || notices.iter().any(|notice| notice.is_warning) {
            let messages = notices.iter().map(|notice| &notice.message).chain(result.as_ref().err());
            self.prepare_mask(&messages.map(String::as_str).collect::<Vec<_>>()).await;
        }
        self.publish_notices();
        let result = result.map_err(|error| Setback { message: self.mask(&error), kind, ending: self.ending });
        if result.as_ref().err().is_none_or(Setback::is_final) {
            self.note_end(result.is_ok());
        }
        // After a failure, there is no telling whether the last write has arrived.
        tracker.absorb(self.history, result.is_ok());
        // The shared objects stay locked until the other services know that this release has them.
        if !self.held.is_empty() {
            let _ = tracker.refresh(self.pass.engine, &self.pass.snapshot.service).await;
        }
        result
    }

    fn note_start(&mut self, operation: Operation) {
        self.running = Some((operation, Instant::now()));
    }

    fn note_end(&mut self, is_ok: bool) {
        if let Some((operation, started)) = self.running.take() {
            METRICS.helm_ran(operation.name(), is_ok, started.elapsed());
        }
    }

    fn publish_notices(&self) {
        let notices = std::mem::take(&mut *self.notices.lock());
        let notices = notices.into_iter().map(|notice| Notice { message: self.mask(&notice.message), ..notice });
        let mut notices: Vec<_> = notices.collect();
        for reason in [Reason::ObjectKept, Reason::ClientSideApply, Reason::ObjectAdopted] {
            let mut count = 0;
            let is_excess = |notice: &mut Notice| {
                notice.reason == reason && {
                    count += 1;
                    count > MAX_NOTICES
                }
            };
            let excess: Vec<_> = notices.extract_if(.., is_excess).collect();
            let message = text::listed(excess.iter().map(|notice| &notice.message), 5, "; ");
            notices.extend(excess.into_iter().next().map(|first| Notice { message, ..first }));
        }
        notices.into_iter().for_each(self.pass.notify);
    }

    fn notify(&self, notice: Notice) {
        let mut notices = self.notices.lock();
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    /// Reads what it takes to mask these messages.
    async fn prepare_mask(&self, messages: &[&str]) {
        let secrets = live_secrets::of_release(&self.pass.engine.cluster, self.release(), &self.history.records).await;
        Box::pin(self.redactor.prepare(self.pass, &secrets.unwrap_or_default(), messages)).await;
    }

    fn mask(&self, message: &str) -> String {
        self.redactor.mask(message, &self.pass.secrets)
    }

    fn release(&self) -> &'a ReleaseName {
        &self.pass.snapshot.release
    }

    fn sharing(&self) -> Sharing<'a> {
        Sharing { cluster: &self.mandate.cluster, ..self.pass.sharing() }
    }

    fn storage(&self) -> Storage<'a> {
        Storage::new(&self.mandate.cluster, self.release())
    }

    /// Reads a revision in order to write it. Fails if somebody else has got there first.
    async fn open(&self, revision: u32) -> Result<StoredRevision> {
        let stored = StoredRevision::fetch(&self.mandate.cluster, &self.release().secret(revision)).await?;
        let standing = |record: &Record| (record.revision, record.state, record.writer.clone());
        if !self.history.records.iter().any(|known| standing(known) == standing(&stored.record())) {
            return Err(FaultKind::Lost.because(format!("somebody else has changed revision {revision}")).into());
        }
        Ok(stored)
    }

    /// Takes in a revision that has just been written. A new one comes with its objects.
    fn absorb(&mut self, stored: &StoredRevision, manifest: Option<Vec<Box<str>>>) -> Result<()> {
        let (record, mut release) = (stored.record(), stored.release_without_objects()?);
        let loaded = [&self.history.newest, &self.history.deployed];
        let known = loaded.into_iter().flatten().find(|known| known.revision == record.revision);
        match (manifest, known) {
            (Some(objects), _) => release.objects = objects,
            (None, Some(known)) => {
                (release.objects, release.outlines) = (known.objects.clone(), known.outlines.clone());
                release.unreadable.clone_from(&known.unreadable);
            }
            (None, None) => {}
        }
        self.history.put(record, Arc::new(release));
        Ok(())
    }

    /// Brings what follows from the records up to date, which rarely needs a read.
    async fn settle_history(&mut self) -> Result<()> {
        self.history = self.storage().load_history(self.history.records.clone(), &self.history).await?;
        Ok(())
    }
}
