//! Delays between attempts at something that keeps failing.

use std::time::{Duration, Instant};

use shturval_api::Blocker;

const FIRST: Duration = Duration::from_secs(2);
/// No delay is longer, so that a fault that has been mended elsewhere is noticed within minutes.
pub const LONGEST: Duration = Duration::from_secs(5 * 60);

/// The delay after this many failures in a row.
pub fn delay(failures: u32) -> Duration {
    FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST)
}

/// The last failure of one attempt, which `K` identifies. Another attempt owes nothing to it.
#[derive(Debug)]
pub struct Backoff<K> {
    last: Option<Failure<K>>,
}

#[derive(Debug)]
struct Failure<K> {
    attempt: K,
    count: u32,
    until: Instant,
    blocker: Blocker,
}

impl<K> Default for Backoff<K> {
    fn default() -> Self {
        Self { last: None }
    }
}

impl<K: PartialEq> Backoff<K> {
    /// The last failure, with the time that is left, for as long as this attempt has to wait.
    pub fn hold(&self, attempt: &K, now: Instant) -> Option<Blocker> {
        let last = self.last.as_ref().filter(|last| last.attempt == *attempt && last.until > now)?;
        Some(last.blocker.clone().retry_in(last.until - now))
    }

    /// The last failure of this attempt, even if it may be made again.
    pub fn last(&self, attempt: &K) -> Option<&Blocker> {
        self.last.as_ref().filter(|last| last.attempt == *attempt).map(|last| &last.blocker)
    }

    /// Records a failure, and returns it with its delay. That is no shorter than one that it has already.
    pub fn fail(&mut self, attempt: K, blocker: Blocker, now: Instant) -> Blocker {
        let before = self.last.as_ref().filter(|last| last.attempt == attempt).map_or(0, |last| last.count);
        let count = before.saturating_add(1);
        let delay = delay(count).max(blocker.retry.unwrap_or_default());
        self.last =
            Some(Failure { attempt, count, until: now + delay, blocker: Blocker { retry: None, ..blocker.clone() } });
        blocker.retry_in(delay)
    }

    /// Forgets the failure.
    pub fn clear(&mut self) {
        self.last = None;
    }
}

#[cfg(test)]
mod tests {
    use shturval_api::Reason;

    use super::*;
    use crate::fixtures::start;

    #[test]
    fn delays_double_up_to_the_limit_and_another_attempt_starts_afresh() {
        let (mut backoff, now) = (Backoff::default(), start());
        let failure = || Blocker::new(Reason::PatchFailed, "no");
        let delays: Vec<_> = (0..40).map(|_| backoff.fail("a", failure(), now).retry.unwrap().as_secs()).collect();
        assert_eq!((&delays[..4], delays[39]), (&[2, 4, 8, 16][..], 300));
        assert_eq!(backoff.hold(&"a", now + FIRST), Some(failure().retry_in(LONGEST - FIRST)));
        assert_eq!((backoff.hold(&"a", now + LONGEST), backoff.hold(&"b", now)), (None, None));
        assert_eq!(backoff.fail("b", failure(), now).retry, Some(FIRST));
        assert_eq!(backoff.fail("b", failure().retry_in(LONGEST), now).retry, Some(LONGEST));
    }
}
