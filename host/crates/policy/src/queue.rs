//! Whose turn it is to run Helm.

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

/// The position in `waiting`, which is oldest first, of the change that may start beside those that are `running`.
pub fn next(waiting: &[Demand], running: &[Demand], limit: usize) -> Option<usize> {
    let fits = |demand: &Demand| match demand.is_exclusive {
        true => running.is_empty(),
        false => running.len() < limit + usize::from(demand.is_critical),
    };
    if running.iter().any(|demand| demand.is_exclusive) {
        return None;
    }
    match waiting.iter().any(|demand| demand.is_critical) {
        true => waiting.iter().position(|demand| demand.is_critical && fits(demand)),
        // Nobody passes the first, or an exclusive change might never start.
        false => waiting.first().filter(|first| fits(first)).map(|_| 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter for each: `o` is ordinary, `c` critical, `x` exclusive, and `X` both.
    fn demands(letters: &str) -> Vec<Demand> {
        letters.chars().map(|it| Demand { is_critical: "cX".contains(it), is_exclusive: "xX".contains(it) }).collect()
    }

    #[test]
    fn critical_changes_go_first_and_one_may_pass_the_limit() {
        for (waiting, running, expected) in [
            ("oo", "o", Some(0)),
            ("oo", "oo", None),
            ("occ", "o", Some(1)),
            ("oc", "oo", Some(1)),
            ("oc", "ooc", None),
            ("o", "oc", None),
            ("xo", "o", None),
            ("xo", "", Some(0)),
            ("oX", "o", None),
            ("Xc", "oo", Some(1)),
            ("c", "x", None),
        ] {
            assert_eq!(next(&demands(waiting), &demands(running), 2), expected, "{waiting} beside {running}");
        }
    }
}
