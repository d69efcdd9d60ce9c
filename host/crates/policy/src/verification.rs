//! The clock of a rollout: for how long the newest revision has been healthy, and for how long it has not.
//!
//! It runs only from one pass that verifies the revision to the next. So time in which nobody was looking, as during a
//! restart, counts neither for the revision nor against it.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use shturval_api::RolloutSettings;

use crate::action::{Change, Outcome};
use crate::history::History;
use crate::marks::{Cause, Stage};
use crate::reading::Reading;

/// The longest time between two passes while the clock runs.
pub const TICK: Duration = Duration::from_secs(5);
/// Of a longer gap between two passes, only this much counts.
const LONGEST_GAP: Duration = Duration::from_secs(10);
/// How long `Degraded` has to last. A dependency that is its cause shows its own ill health within this time.
const CONFIRMATION: Duration = Duration::from_secs(2);

/// What is to be done about a revision that is being verified.
#[derive(Debug, PartialEq)]
pub(crate) enum Judgement {
    /// Look again after this long.
    Wait(Duration),
    RunTests,
    Pass,
    /// With the details.
    Fail(Cause, String),
}

/// What this process has seen of one revision.
#[derive(Debug, Default)]
pub struct Verification {
    /// Its number, and when it was made.
    revision: Option<(u32, Timestamp)>,
    /// What the last pass has read, and when. None while the clock stands.
    running: Option<(Reading, Instant)>,
    /// In all.
    unhealthy: Duration,
    /// Without a break. None unless the soak has begun.
    healthy: Option<Duration>,
    /// Without a break.
    degraded: Duration,
    /// None until the tests have run.
    tests: Option<Result<(), String>>,
}

impl Verification {
    /// Brings the clock up to `now`, before a decision. Another revision starts it anew.
    pub fn advance(&mut self, history: &History, now: Instant) {
        let revision = history.newest.as_ref().map(|newest| (newest.revision, newest.since));
        if revision != self.revision {
            *self = Self { revision, ..Self::default() };
        }
        if let Some(Stage::Verifying { spent }) = history.records.last().and_then(|newest| newest.marks.stage.as_ref())
        {
            self.unhealthy = self.unhealthy.max(*spent);
        }
        let Some((reading, since)) = self.running.take() else { return };
        let elapsed = now.saturating_duration_since(since).min(LONGEST_GAP);
        match reading {
            Reading::Healthy => self.healthy = self.healthy.map(|time| time + elapsed),
            Reading::Unhealthy(_) => self.unhealthy += elapsed,
            Reading::Degraded(_) => {
                self.unhealthy += elapsed;
                self.degraded += elapsed;
            }
            Reading::Pending | Reading::Unknown(_) | Reading::Excused(_) => {}
        }
    }

    /// Lets the clock run on what a decision has read. Without a reading, it stands.
    pub fn note_reading(&mut self, reading: Option<&Reading>, now: Instant) {
        let Some(reading) = reading else { return };
        match reading {
            Reading::Healthy => self.healthy = self.healthy.or(Some(Duration::ZERO)),
            Reading::Unhealthy(_) => self.healthy = None,
            Reading::Degraded(_) => self.healthy = self.healthy.map(|_| Duration::ZERO),
            Reading::Excused(_) => (self.healthy, self.tests) = (None, self.tests.take().filter(Result::is_ok)),
            Reading::Pending | Reading::Unknown(_) => {}
        }
        if !matches!(reading, Reading::Degraded(_) | Reading::Pending) {
            self.degraded = Duration::ZERO;
        }
        self.running = Some((reading.clone(), now));
    }

    /// Takes in what has come of a change. Tests that have run are a success of the pass, whatever they say. A failure
    /// that `is_excused`, because something else may be its cause, is only one to try again.
    pub fn note_outcome(&mut self, change: &Change, outcome: Outcome, is_excused: bool) -> Outcome {
        self.tests = Some(match (outcome, change) {
            (Outcome::Broken(failure), _) if is_excused => return Outcome::Failed(failure),
            (Outcome::Broken(failure), Change::Test(..)) => Err(failure.message),
            (Outcome::Changed, Change::Test(..)) => Ok(()),
            (outcome, _) => return outcome,
        });
        Outcome::Changed
    }

    /// How much of the time-out is used up, in whole quarters. That is worth keeping, so that an operator that keeps
    /// restarting still comes to a verdict.
    pub(crate) fn spent(&self, timeout: Duration) -> Duration {
        let quarters = (1..4).map(|count| Duration::from_secs((timeout * count / 4).as_secs()));
        quarters.filter(|time| *time <= self.unhealthy).max().unwrap_or_default()
    }

    pub(crate) fn judge(&self, reading: &Reading, settings: &RolloutSettings) -> Judgement {
        let left = |whole: Duration, spent: Duration| whole.checked_sub(spent).filter(|left| !left.is_zero());
        let wait = |left: Duration| Judgement::Wait(left.min(TICK));
        match (reading, &self.tests) {
            (Reading::Pending | Reading::Unknown(_) | Reading::Excused(_), _) => wait(TICK),
            (_, Some(Err(failure))) if settings.runs_tests => Judgement::Fail(Cause::Tests, failure.clone()),
            (Reading::Healthy, None) if settings.runs_tests => Judgement::RunTests,
            (Reading::Healthy, _) => {
                left(settings.soak, self.healthy.unwrap_or_default()).map_or(Judgement::Pass, wait)
            }
            (Reading::Degraded(why), _) if self.healthy.is_some() => {
                left(CONFIRMATION, self.degraded).map_or_else(|| Judgement::Fail(Cause::Degraded, why.clone()), wait)
            }
            (Reading::Unhealthy(why) | Reading::Degraded(why), _) => left(settings.timeout, self.unhealthy)
                .map_or_else(|| Judgement::Fail(Cause::Timeout, why.clone()), wait),
        }
    }
}
