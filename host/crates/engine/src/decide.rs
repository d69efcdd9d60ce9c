//! From what is wanted and what Helm has stored to the next step. Nothing here does I/O.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use shturval_api::{Constraint, names};
use shturval_policy::history::History;
use shturval_policy::release::{Release, State};
use shturval_util::json::{self, Values};

/// Time for somebody's `helm uninstall` to end before we call it off.
const UNINSTALL_GRACE: Duration = Duration::from_secs(10);

pub struct Wanted<'a> {
    pub chart: &'a str,
    pub versions: &'a Constraint,
    /// The version that these very inputs settled on. Another one was put there by hand.
    pub pinned: Option<&'a str>,
    pub values: &'a Values,
    pub transforms: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub now: Timestamp,
    pub pending_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Settled,
    Install,
    /// With the reason.
    Upgrade(&'static str),
    /// Some Helm process may still be at work.
    Wait(Duration),
    /// To this revision, the last that worked.
    RollBack(u32),
    /// The pending revision has nothing to go back to.
    MarkFailed,
}

impl Wanted<'_> {
    /// The version to go on with. None if it has to be chosen from the repository.
    pub fn kept_version<'a>(&'a self, deployed: &'a Release) -> Option<&'a str> {
        let may_stay = deployed.chart == self.chart && self.versions.keeps(&deployed.version);
        self.pinned.or(may_stay.then_some(&deployed.version))
    }

    fn difference(&self, deployed: &Release) -> Option<&'static str> {
        if deployed.chart != self.chart {
            Some("the chart differs")
        } else if self.kept_version(deployed) != Some(&deployed.version) {
            Some("the version differs")
        } else if !json::same_values(&deployed.values, self.values) {
            Some("the values differ")
        } else {
            let transforms = deployed.labels.get(names::TRANSFORMS_LABEL).map(String::as_str);
            (transforms != self.transforms).then_some("the plugins that transform its objects differ")
        }
    }
}

pub fn decide(history: &History, wanted: &Wanted, Timing { now, pending_timeout }: Timing) -> Step {
    let Some(newest) = &history.newest else { return Step::Install };
    let age = Duration::try_from(now.duration_since(newest.since)).unwrap_or_default();
    let after =
        |patience: Duration, step| patience.checked_sub(age).filter(|left| !left.is_zero()).map_or(step, Step::Wait);
    match (newest.state, &history.deployed) {
        (State::Uninstalled, _) => Step::Install,
        (State::Uninstalling, None) => after(UNINSTALL_GRACE.min(pending_timeout), Step::Install),
        (State::Uninstalling, Some(_)) => {
            after(UNINSTALL_GRACE.min(pending_timeout), Step::Upgrade("an uninstall was not finished"))
        }
        (State::PendingUpgrade | State::PendingRollback, Some(deployed)) => {
            after(pending_timeout, Step::RollBack(deployed.revision))
        }
        (state, _) if state.is_pending() => after(pending_timeout, Step::MarkFailed),
        (State::Deployed, _) => wanted.difference(newest).map_or(Step::Settled, Step::Upgrade),
        // Install hooks and `.Release.IsInstall` have yet to succeed. An upgrade whose base was pruned is no such case.
        (State::Failed, None) if !["Upgrade", "Rollback"].iter().any(|verb| newest.description.starts_with(verb)) => {
            Step::Install
        }
        (State::Superseded, _) => Step::Upgrade("no revision is deployed"),
        _ => Step::Upgrade("the newest revision failed"),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn release(revision: u32, state: State) -> Release {
        let values = json!({"replicas": 2.0}).as_object().unwrap().clone();
        Release { revision, state, chart: "web".into(), version: "1.2.0".into(), values, ..Release::default() }
    }

    fn step(
        newest: Option<Release>,
        deployed: Option<Release>,
        version: &str,
        pinned: Option<&str>,
        age: Duration,
    ) -> Step {
        let history = History { records: Vec::new(), newest: newest.map(Arc::new), deployed: deployed.map(Arc::new) };
        let (versions, values) = (Constraint::parse(version).unwrap(), json!({"replicas": 2}));
        let wanted =
            Wanted { chart: "web", versions: &versions, pinned, values: values.as_object().unwrap(), transforms: None };
        decide(&history, &wanted, Timing { now: Timestamp::UNIX_EPOCH + age, pending_timeout: 5 * MINUTE })
    }

    #[test]
    fn a_deployed_release_changes_only_when_it_differs() {
        let good = || release(1, State::Deployed);
        let labels = [(names::TRANSFORMS_LABEL.into(), "abc".into())].into();
        for (situation, deployed, version, pinned, expected) in [
            ("the same", good(), "1.2.0", None, Step::Settled),
            ("a v prefix", good(), "v1.2.0", None, Step::Settled),
            ("within a range", good(), "^1.0", None, Step::Settled),
            ("any version", good(), "", None, Step::Settled),
            ("another version", good(), "1.3.0", None, Step::Upgrade("the version differs")),
            ("moved within the range by hand", good(), "^1.0", Some("1.1.0"), Step::Upgrade("the version differs")),
            ("another chart", Release { chart: "api".into(), ..good() }, "", None, Step::Upgrade("the chart differs")),
            ("other values", Release { values: Values::new(), ..good() }, "", None, Step::Upgrade("the values differ")),
            (
                "a plugin is gone",
                Release { labels, ..good() },
                "",
                None,
                Step::Upgrade("the plugins that transform its objects differ"),
            ),
        ] {
            assert_eq!(step(Some(deployed.clone()), Some(deployed), version, pinned, MINUTE), expected, "{situation}");
        }
    }

    #[test]
    fn every_state_that_helm_can_leave_has_a_way_out() {
        let (at, good) = (|state| Some(release(3, state)), || Some(release(1, State::Deployed)));
        let failed_upgrade = Release { description: "Upgrade \"web\" failed".into(), ..release(3, State::Failed) };
        for (situation, newest, deployed, age, expected) in [
            ("nothing", None, None, MINUTE, Step::Install),
            ("history kept", at(State::Uninstalled), None, MINUTE, Step::Install),
            ("a first install failed", at(State::Failed), None, MINUTE, Step::Install),
            ("an upgrade failed", at(State::Failed), good(), MINUTE, Step::Upgrade("the newest revision failed")),
            ("its base is gone", Some(failed_upgrade), None, MINUTE, Step::Upgrade("the newest revision failed")),
            ("at work", at(State::PendingUpgrade), good(), MINUTE, Step::Wait(4 * MINUTE)),
            ("a stale upgrade", at(State::PendingUpgrade), good(), 5 * MINUTE, Step::RollBack(1)),
            ("a stale rollback", at(State::PendingRollback), good(), 6 * MINUTE, Step::RollBack(1)),
            ("a stale install", at(State::PendingInstall), good(), 6 * MINUTE, Step::MarkFailed),
            ("uninstalling", at(State::Uninstalling), None, Duration::ZERO, Step::Wait(UNINSTALL_GRACE)),
            (
                "a stale uninstall",
                at(State::Uninstalling),
                good(),
                MINUTE,
                Step::Upgrade("an uninstall was not finished"),
            ),
            ("the same, of what never worked", at(State::Uninstalling), None, MINUTE, Step::Install),
            ("it was called off", at(State::Superseded), good(), MINUTE, Step::Upgrade("no revision is deployed")),
        ] {
            assert_eq!(step(newest, deployed, "1.2.0", None, age), expected, "{situation}");
        }
    }
}
