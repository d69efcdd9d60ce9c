//! What one notify plugin has yet to send about one service. It keeps the order, so that the last word is the true one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::backoff;
use crate::herald::{Bulletin, Phase};

/// A repeat waits until this long after the last of its kind, and takes those that come meanwhile with it.
const FOLDING_TIME: Duration = Duration::from_secs(60);
/// A bulletin that could not be delivered in this time is given up.
pub const LIFETIME: Duration = Duration::from_secs(10 * 60);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Beyond this many, the oldest is given up.
const MAX_WAITING: usize = 100;

/// A bulletin on its way.
#[derive(Debug)]
pub struct Letter {
    /// What it says.
    pub bulletin: Bulletin,
    posted: Instant,
    due: Instant,
}

/// What to do next.
#[derive(Debug)]
pub enum Next {
    /// Send it, and then call [`Outbox::note_sent`] or [`Outbox::put_back`].
    Send(Letter),
    /// Nothing, for this long.
    Wait(Duration),
    /// Nothing until the next bulletin.
    Rest,
}

/// The queue.
#[derive(Default)]
pub struct Outbox {
    waiting: VecDeque<Letter>,
    /// What was sent within the folding time, and when.
    sent: Vec<(Bulletin, Instant)>,
    /// The failures in a row, and when the next try is due.
    failures: Option<(u32, Instant)>,
    /// How many bulletins were given up since the caller last reset it.
    pub dropped: u64,
}

fn is_repeat(a: &Bulletin, b: &Bulletin) -> bool {
    (a.notice.reason, a.notice.is_warning, a.phase, a.revision)
        == (b.notice.reason, b.notice.is_warning, b.phase, b.revision)
        && (a.is_state || a.notice.message == b.notice.message)
}

impl Outbox {
    /// Queues a bulletin. One that it repeats, and that still waits, is folded into it.
    pub fn post(&mut self, mut bulletin: Bulletin, now: Instant) {
        self.sent.retain(|(_, time)| *time + FOLDING_TIME > now);
        let earlier = self.waiting.iter().position(|letter| is_repeat(&letter.bulletin, &bulletin));
        if let Some(Letter { bulletin: earlier, .. }) = earlier.and_then(|position| self.waiting.remove(position)) {
            bulletin.repeats = earlier.repeats.saturating_add(1);
            bulletin.is_recovery |= earlier.is_recovery;
        }
        let last = self.sent.iter().rfind(|(sent, _)| is_repeat(sent, &bulletin) && bulletin.phase != Phase::Ongoing);
        let due = last.map_or(now, |(_, time)| *time + FOLDING_TIME);
        self.waiting.push_back(Letter { bulletin, posted: now, due });
    }

    /// The oldest letter, as soon as any is due: news does not wait behind a repeat.
    pub fn next(&mut self, now: Instant) -> Next {
        while self.waiting.len() > MAX_WAITING || self.waiting.front().is_some_and(|it| it.posted + LIFETIME <= now) {
            self.waiting.pop_front();
            self.dropped += 1;
        }
        let Some(due) = self.waiting.iter().map(|letter| letter.due).min() else { return Next::Rest };
        match self.failures.map_or(due, |(_, retry)| retry.max(due)) {
            due if due > now => Next::Wait(due - now),
            _ => self.waiting.pop_front().map_or(Next::Rest, Next::Send),
        }
    }

    /// For a letter that is done with, delivered or not.
    pub fn note_sent(&mut self, letter: Letter, now: Instant) {
        self.failures = None;
        self.sent.push((letter.bulletin, now));
    }

    /// For a letter that is to be tried again after a delay.
    pub fn put_back(&mut self, letter: Letter, now: Instant) {
        let count = self.failures.map_or(1, |(count, _)| count.saturating_add(1));
        self.failures = Some((count, now + backoff::delay(count).min(LONGEST_DELAY)));
        self.waiting.push_front(letter);
    }

    /// Whether nothing would be lost with it.
    pub fn is_idle(&self, now: Instant) -> bool {
        self.waiting.is_empty() && self.sent.iter().all(|(_, time)| *time + FOLDING_TIME <= now)
    }
}

#[cfg(test)]
mod tests {
    use shturval_api::Reason;

    use super::*;
    use crate::fixtures::start;
    use crate::herald::Herald;
    use crate::notices::Notice;

    fn state(reason: Reason, message: impl std::fmt::Display) -> Bulletin {
        Bulletin { is_state: true, ..Herald::default().event(Notice::warning(reason, message), Default::default()) }
    }

    /// Posts each bulletin at its second, to a receiver that is up from `up` on. Returns what arrives, and when.
    fn deliver(bulletins: &[(u64, Bulletin)], up: u64) -> (Vec<(u64, Reason, u32)>, Outbox) {
        let (start, mut outbox, mut arrived) = (start(), Outbox::default(), Vec::new());
        for second in 0..1000 {
            let now = start + Duration::from_secs(second);
            bulletins.iter().filter(|(time, _)| *time == second).for_each(|(_, it)| outbox.post(it.clone(), now));
            while let Next::Send(letter) = outbox.next(now) {
                if second < up {
                    outbox.put_back(letter, now);
                    continue;
                }
                arrived.push((second, letter.bulletin.notice.reason, letter.bulletin.repeats));
                outbox.note_sent(letter, now);
            }
        }
        (arrived, outbox)
    }

    #[test]
    fn a_service_that_flaps_is_told_of_once_a_minute_and_its_last_state_comes_last() {
        let (ill, well) = (Reason::ErrorServiceNotHealthy, Reason::Ready);
        let flapping: Vec<_> =
            (0..21).map(|second| (second, state([ill, well][second as usize % 2], second))).collect();
        assert_eq!(deliver(&flapping, 0).0, [(0, ill, 0), (1, well, 0), (60, well, 8), (60, ill, 9)]);
    }

    #[test]
    fn news_does_not_wait_behind_a_repeat_and_other_objects_are_no_repeats() {
        let (kept, rejected) = (Reason::ObjectKept, Reason::RolloutRejected);
        let about = |object| Bulletin { is_state: false, ..state(kept, object) };
        let bulletins = [(0, about("a")), (1, about("b")), (2, about("a")), (5, state(rejected, ""))];
        assert_eq!(deliver(&bulletins, 0).0, [(0, kept, 0), (1, kept, 0), (5, kept, 0), (5, rejected, 0)]);
    }

    #[test]
    fn a_receiver_that_is_down_is_tried_for_a_bounded_time() {
        let (reason, lifetime) = (Reason::RolloutRejected, LIFETIME.as_secs());
        let bulletins = [(0, state(reason, ""))];
        assert_eq!(deliver(&bulletins, 5).0, [(6, reason, 0)]);
        assert_eq!(deliver(&bulletins, lifetime - 30).0, [(lifetime - 30, reason, 0)]);
        let (arrived, outbox) = deliver(&bulletins, lifetime);
        assert_eq!((arrived, outbox.dropped), (vec![], 1));

        let about = |index| (0, Bulletin { is_state: false, ..state(reason, index) });
        let (arrived, outbox) = deliver(&Vec::from_iter((0..MAX_WAITING + 7).map(about)), 5);
        assert_eq!((arrived.len(), outbox.dropped), (MAX_WAITING, 7));
    }
}
