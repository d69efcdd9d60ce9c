//! Whose turn it is to change a release.

use shturval_api::Service;

/// What a change asks of the queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    /// It goes before the others, and may take the one place beyond the limit.
    pub is_critical: bool,
    /// No other Helm may be running. The operator's own upgrade ends this process.
    pub is_exclusive: bool,
}

impl Demand {
    /// That of a change to this service's release.
    pub fn of(service: &Service) -> Self {
        Self { is_critical: service.spec.iscritical, is_exclusive: service.is_operator() }
    }
}

/// A change that waits or runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// What it asks.
    pub demand: Demand,
    /// Grows with each that joins the queue.
    pub number: u64,
}

/// The position in `waiting`, which is oldest first, of the change that may start beside those that are `running`.
pub fn next(waiting: &[Entry], running: &[Entry], limit: usize) -> Option<usize> {
    if running.iter().any(|entry| entry.demand.is_exclusive) {
        return None;
    }
    let fits = |Entry { demand, .. }: &Entry| match demand.is_exclusive {
        true => running.is_empty(),
        false => running.len() < limit + usize::from(demand.is_critical),
    };
    // Others pass an exclusive change only while it has to wait for an older one anyway, or it might never start.
    let is_next = |entry: &&Entry| entry.demand.is_exclusive && running.iter().all(|other| other.number > entry.number);
    let barrier = waiting.iter().find(is_next).map_or(u64::MAX, |entry| entry.number);
    let critical = waiting.iter().position(|entry| entry.demand.is_critical && fits(entry));
    critical.or_else(|| waiting.iter().position(|entry| entry.number <= barrier && fits(entry)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter for each, oldest first: `o` is ordinary, `c` critical, and `x` exclusive. A capital is running.
    fn entries(letters: &str, are_running: bool) -> Vec<Entry> {
        let entry = |(letter, number): (char, u64)| Entry {
            demand: Demand { is_critical: "cC".contains(letter), is_exclusive: "xX".contains(letter) },
            number,
        };
        letters.chars().zip(0..).filter(|(letter, _)| letter.is_uppercase() == are_running).map(entry).collect()
    }

    #[test]
    fn critical_changes_go_first_and_one_may_pass_the_limit() {
        for (queue, expected) in [
            ("Ooo", Some(0)),
            ("OOoo", None),
            ("Oocc", Some(1)),
            ("OOoc", Some(1)),
            ("OOCoc", None),
            ("OCo", None),
            ("Oxo", Some(1)),
            ("xOo", None),
            ("xOc", Some(1)),
            ("xo", Some(0)),
            ("Xc", None),
        ] {
            assert_eq!(next(&entries(queue, false), &entries(queue, true), 2), expected, "{queue}");
        }
    }
}
