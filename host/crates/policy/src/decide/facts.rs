//! What a decision rests on, besides what is desired.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use shturval_api::{Blocker, Reason};

use crate::action::RECHECK;
use crate::attempts::Attempts;
use crate::memory::Memory;
use crate::reading::Reading;
use crate::release::Release;
use crate::snapshot::Snapshot;
use crate::verification::Verification;

/// The state of a service.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    /// What is in the cluster.
    pub snapshot: &'a Snapshot,
    /// What earlier passes have stored.
    pub memory: &'a Memory,
    /// What this process has tried.
    pub attempts: &'a Attempts,
    /// What it has seen of the newest revision.
    pub verification: &'a Verification,
    /// What the service's health means for a rollout now. None for a forecast, which waits for no verdict.
    pub reading: Option<&'a Reading>,
    /// What time it is.
    pub timing: Timing,
}

/// The time, and the waits that are running.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// The wall clock, to compare with Helm's timestamps.
    pub now: Timestamp,
    /// How long a pending revision is taken for a Helm process at work.
    pub pending_timeout: Duration,
    /// How much longer a plugin may take to load before its services say so.
    pub plugins_loading: Option<Duration>,
    /// How much longer the inputs may be incomplete.
    pub caution: Option<Duration>,
    /// How much longer a patch or plugin that has just gone may come back.
    pub input_gone: Option<Duration>,
}

impl Timing {
    /// How much longer to wait for the operation on this revision, if it is given `patience` in all.
    pub(super) fn patience_left(&self, revision: &Release, patience: Duration) -> Option<Duration> {
        let age = Duration::try_from(self.now.duration_since(revision.since)).unwrap_or_default();
        patience.checked_sub(age).filter(|left| !left.is_zero())
    }
}

impl Snapshot {
    /// With the spelling of the reason that the condition has.
    pub(super) fn read_failure(&self, reason: Reason) -> Option<Blocker> {
        let cause = self.unreadable.as_ref()?;
        Some(Blocker::new(reason, format!("cannot read the release: {cause}")).retry_in(RECHECK))
    }
}
