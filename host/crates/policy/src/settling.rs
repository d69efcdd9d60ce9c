//! Objects that were applied together arrive one by one. A change waits until they have stopped coming, so that it
//! does not start on half of its inputs.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use crate::decide::Timing;
use crate::memory::Memory;
use crate::provenance::{self, Input};
use crate::snapshot::{Snapshot, Sources};

/// No change waits longer for others to stop, and the riskiest ones always wait this long.
const FULL_WAIT: Duration = Duration::from_secs(10);

/// A plugin that loads sooner than this causes no flicker in the statuses of its services.
const LOADING_GRACE: Duration = Duration::from_secs(5);

/// Why a change waits although nothing else is happening.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caution {
    /// Its patches may yet come, and the release may have been built with them.
    ReleaseJustFound,
    /// It may only be being replaced.
    InputGone,
}

impl std::fmt::Display for Caution {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let cause = match self {
            Self::ReleaseJustFound => "the release has only just been found",
            Self::InputGone => "a patch, a plugin or a source of values has just gone",
        };
        write!(out, "it waits {} s first, because {cause}", FULL_WAIT.as_secs())
    }
}

/// How long an edit has to last before a change that is under way gives way to it.
pub fn patience(settle_time: Duration, has_lost_input: bool) -> Duration {
    if has_lost_input && !settle_time.is_zero() { FULL_WAIT } else { settle_time }
}

/// One service's wait for its inputs.
#[derive(Default)]
pub struct Settling {
    /// How long nothing may be edited before a change starts. Zero turns the waits off.
    settle_time: Duration,
    /// With when it ends.
    caution: Option<(Caution, Instant)>,
    /// When the present change first had to wait.
    waiting_since: Option<Instant>,
    /// Whether this pass has asked.
    is_asked: bool,
    /// The patches and plugins of the last pass.
    inputs: Option<Vec<Input>>,
    /// The last edits to the service itself, its patches and what `valuesFrom` refers to.
    own_edits: Option<Burst>,
    had_release: bool,
    loading_since: Option<Instant>,
}

/// Edits that follow each other within the settle time.
struct Burst {
    /// What the last of them has left.
    state: (Sources, Option<String>),
    first: Instant,
    last: Instant,
}

impl Settling {
    /// For a service that has not been observed yet.
    pub fn new(settle_time: Duration) -> Self {
        Self { settle_time, ..Self::default() }
    }

    /// Notices what makes the next change wait its full time. `is_loading` is about the service's plugins.
    pub fn observe(&mut self, snapshot: &Snapshot, memory: &Memory, is_loading: bool, now: Instant) {
        let release = snapshot.history.current();
        let is_new = !std::mem::replace(&mut self.had_release, release.is_some());
        if is_new && !memory.was_settled() && release.is_some_and(|it| !provenance::belongs_to(it, &snapshot.service)) {
            self.take_care(Caution::ReleaseJustFound, now);
        }
        let earlier = self.inputs.replace(provenance::inputs(snapshot));
        let earlier = earlier.or_else(|| release.map(|release| provenance::recorded(release))).unwrap_or_default();
        if !provenance::gone(snapshot, earlier).is_empty() {
            self.take_care(Caution::InputGone, now);
        }
        self.note_own_state((snapshot.sources(), snapshot.layers.id()), now);
        self.loading_since = is_loading.then(|| self.loading_since.unwrap_or(now));
    }

    fn note_own_state(&mut self, state: (Sources, Option<String>), now: Instant) {
        if self.own_edits.as_ref().is_some_and(|burst| burst.state == state) {
            return;
        }
        let ongoing = self.own_edits.take().filter(|burst| now < burst.last + self.settle_time);
        let is_new = ongoing.is_none();
        self.own_edits = Some(Burst { state, first: ongoing.map_or(now, |burst| burst.first), last: now });
        // A wait that is over, as for a change in the queue, was for other inputs than these.
        self.waiting_since.take_if(|since| is_new && *since + FULL_WAIT <= now);
    }

    /// The times for a decision. `now` and `wall_clock` are the same moment.
    pub fn timing(&self, pending_timeout: Duration, now: Instant, wall_clock: Timestamp) -> Timing {
        let loading = self.loading_since.map(|since| now.saturating_duration_since(since));
        Timing {
            now: wall_clock,
            pending_timeout,
            plugins_loading: loading.and_then(|time| LOADING_GRACE.checked_sub(time)),
            caution: self.caution(now).map(|(_, left)| left),
            input_gone: self.caution(now).filter(|(caution, _)| *caution == Caution::InputGone).map(|(_, left)| left),
        }
    }

    fn take_care(&mut self, caution: Caution, now: Instant) {
        self.caution = Some((caution, now + FULL_WAIT));
    }

    /// The full wait that is in force, with what is left of it.
    fn caution(&self, now: Instant) -> Option<(Caution, Duration)> {
        let (caution, until) = self.caution.filter(|(_, until)| *until > now && !self.settle_time.is_zero())?;
        Some((caution, until - now))
    }

    /// How long the change still has to wait. `last_edit` is that of any service, patch or plugin.
    pub fn delay(&mut self, last_edit: Instant, now: Instant) -> Option<(Duration, Option<Caution>)> {
        self.is_asked = true;
        let caution = self.caution(now);
        let own_edits = self.own_edits.as_ref();
        let quiet_at = own_edits.map_or(last_edit, |burst| last_edit.max(burst.last)) + self.settle_time;
        // The time for the edits of others may be up just when its own folder is half applied.
        let own_quiet_at = own_edits.map_or(now, |burst| (burst.last + self.settle_time).min(burst.first + FULL_WAIT));
        if caution.is_none() && quiet_at <= now {
            self.waiting_since = None;
            return None;
        }
        let deadline = *self.waiting_since.get_or_insert(now) + FULL_WAIT;
        let until = caution.map_or(quiet_at.min(deadline), |(_, left)| now + left).max(own_quiet_at);
        (until > now).then(|| (until - now, caution.map(|(caution, _)| caution)))
    }

    /// The next change owes nothing to the wait of this one.
    pub fn end_wait(&mut self) {
        self.waiting_since = None;
    }

    /// A pass that has not asked has no change that could start.
    pub fn end_pass(&mut self) {
        if !std::mem::take(&mut self.is_asked) {
            self.end_wait();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Case, Edit};

    /// When a change that is wanted from 0 on starts. All times are in milliseconds.
    fn start(settle_time: u64, edits: &[u64], caution: Option<u64>) -> u64 {
        let (zero, mut settling) = (crate::fixtures::start(), Settling::new(Duration::from_millis(settle_time)));
        let at = |time| zero + Duration::from_millis(time);
        let may_start = |now: &u64| {
            if caution == Some(*now) {
                settling.take_care(Caution::InputGone, at(*now));
            }
            let last_edit = edits.iter().rfind(|edit| *edit <= now).unwrap();
            settling.delay(at(*last_edit), at(*now)).is_none()
        };
        (0..60_000).step_by(100).find(may_start).unwrap()
    }

    #[test]
    fn a_change_starts_once_edits_have_stopped_or_its_time_is_up() {
        let endless: Vec<_> = (0..60_000).step_by(500).collect();
        for (situation, settle_time, edits, caution, expected) in [
            ("one edit", 1000, &[0][..], None, 1000),
            ("a folder", 1000, &[0, 900, 1800], None, 2800),
            ("edits that never stop", 1000, &endless, None, 10_000),
            ("a settle time beyond the limit", 60_000, &[0], None, 10_000),
            ("with caution", 1000, &[0], Some(0), 10_000),
            ("with caution, and endless edits", 1000, &endless, Some(0), 10_000),
            ("caution during the wait", 1000, &[0, 500], Some(500), 10_500),
            ("turned off", 0, &endless, Some(0), 0),
        ] {
            assert_eq!(start(settle_time, edits, caution), expected, "{situation}");
        }
    }

    #[test]
    fn a_change_never_starts_in_the_middle_of_its_own_edits() {
        let endless: Vec<_> = (0..60_000).step_by(500).collect();
        for (situation, others, own, asked_from, expected) in [
            ("its folder comes as the time for others is up", &endless[..], &[0, 9900, 10_400][..], 0, 11_400),
            ("its folder comes while it is in the queue", &endless[..28], &[0, 12_000], 12_000, 14_500),
            ("its own edits never stop", &endless, &endless, 0, 10_000),
        ] {
            let (zero, mut settling) = (crate::fixtures::start(), Settling::new(Duration::from_secs(1)));
            let at = |time| zero + Duration::from_millis(time);
            let may_start = |now: &u64| {
                let last = |edits: &[u64]| *edits.iter().rfind(|edit| *edit <= now).unwrap();
                settling.note_own_state((Sources::default(), Some(last(own).to_string())), at(*now));
                settling.delay(at(last(others).max(last(own))), at(*now)).is_none() && *now >= asked_from
            };
            assert_eq!((0..60_000).step_by(100).find(may_start), Some(expected), "{situation}");
        }
    }

    #[test]
    fn a_release_that_is_found_or_an_input_that_goes_calls_for_caution() {
        let ours: Edit = |it| it.label(shturval_api::names::SERVICE_UID_LABEL, "uid");
        let cases: [(&str, Edit, Edit, Option<Caution>); 5] = [
            ("somebody's release", |it| it, |it| it, Some(Caution::ReleaseJustFound)),
            ("one that had settled", |it| it.passed(), |it| it, None),
            ("our own", ours, |it| it, None),
            ("a patch comes", ours, |it| it.patched(None), None),
            ("a patch goes", |it| it.passed().patched(None), |it| it.unpatched(), Some(Caution::InputGone)),
        ];
        for (what, first, second, expected) in cases {
            let (mut settling, now) = (Settling::new(Duration::from_secs(1)), crate::fixtures::start());
            let case = first(Case::new("deployed"));
            settling.observe(&case.snapshot, &case.memory, false, now);
            let case = second(case);
            settling.observe(&case.snapshot, &case.memory, false, now);
            assert_eq!(settling.caution(now).map(|(caution, _)| caution), expected, "{what}");
        }
    }
}
