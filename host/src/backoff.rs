//! Delays between attempts at something that keeps failing.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_secs(2);
pub const LONGEST: Duration = Duration::from_secs(5 * 60);

/// The delay after this many failures in a row.
pub fn delay(failures: u32) -> Duration {
    FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST)
}

/// The last failure of one attempt. An attempt with other inputs owes nothing to it.
#[derive(Debug)]
pub struct Backoff<E> {
    last: Option<Failure<E>>,
}

#[derive(Debug)]
struct Failure<E> {
    inputs: String,
    count: u32,
    until: Instant,
    error: E,
}

impl<E> Default for Backoff<E> {
    fn default() -> Self {
        Self { last: None }
    }
}

impl<E> Backoff<E> {
    /// The last error and the time left, while this attempt has to wait.
    pub fn holding(&self, inputs: &str) -> Option<(&E, Duration)> {
        let last = self.last.as_ref().filter(|last| last.inputs == inputs)?;
        Some((&last.error, last.until.checked_duration_since(Instant::now())?))
    }

    /// The last error of this attempt, even if it may be made again.
    pub fn last(&self, inputs: &str) -> Option<&E> {
        self.last.as_ref().filter(|last| last.inputs == inputs).map(|last| &last.error)
    }

    /// Records a failure and returns the delay, which is no less than `at_least`.
    pub fn fail(&mut self, inputs: &str, error: E, at_least: Duration) -> Duration {
        let count =
            self.last.as_ref().filter(|last| last.inputs == inputs).map_or(1, |last| last.count.saturating_add(1));
        let delay = delay(count).max(at_least);
        self.last = Some(Failure { inputs: inputs.to_owned(), count, until: Instant::now() + delay, error });
        delay
    }

    pub fn clear(&mut self) {
        self.last = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_limit_and_other_inputs_start_afresh() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..40).map(|_| backoff.fail("a", (), Duration::ZERO).as_secs()).collect();
        assert_eq!((&delays[..4], delays[39]), (&[2, 4, 8, 16][..], 300));
        assert!(backoff.holding("a").is_some());
        assert!(backoff.holding("b").is_none());
        assert_eq!(backoff.fail("b", (), Duration::ZERO), FIRST);
    }
}
