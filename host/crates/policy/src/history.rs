//! A release's revisions, and which of them still matter.

use std::collections::BTreeMap;
use std::sync::Arc;

use shturval_api::{Service, names};
use shturval_util::json::Values;
use shturval_util::text;

use crate::marks::{Rejection, Requests};
use crate::plan::Progress;
use crate::release::{Record, Release, State};

/// A release as it was read at one moment.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Oldest first.
    pub records: Vec<Record>,
    /// The revision with the highest number.
    pub newest: Option<Arc<Release>>,
    /// The last revision that worked, which may be the newest.
    pub deployed: Option<Arc<Release>>,
    /// The values of every revision that has had some from a Secret, by its number.
    pub secret_values: BTreeMap<u32, Arc<Values>>,
    /// What is known of the operator's process that the newest revision names. None if it names none.
    pub writer: Option<Writer>,
}

/// Whether the process that has begun a change may still be at work on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    /// It renews its Lease.
    Alive,
    /// It has ended or lost its Lease, or it is this very process and has put the change aside.
    Gone,
    /// It has no Lease, so there is no telling.
    Unknown,
}

impl History {
    /// The number of the newest revision. 0 if there is none.
    pub fn newest_number(&self) -> u32 {
        self.records.last().map_or(0, |newest| newest.revision)
    }

    /// The newest revision, if the operator has begun it and not finished it.
    pub fn own_pending(&self) -> Option<&Arc<Release>> {
        self.newest.as_ref().filter(|newest| newest.state.is_pending() && self.writer.is_some())
    }

    /// How far the newest revision had come, if it has failed and has left a hook running.
    pub fn progress_with_running_hook(&self) -> Option<Progress> {
        self.records.last().and_then(Progress::after_failure).filter(|progress| !progress.running.is_empty())
    }

    /// The deployed revision, if the release is just as that has made it: any later ones have only run hooks.
    pub fn untouched_revision(&self) -> Option<u32> {
        let (newest, deployed) = (self.records.last()?, self.records.iter().rfind(|it| it.state != State::Failed)?);
        let base = || Progress::after_failure(newest).filter(|it| it.has_changed_nothing)?.base;
        let is_untouched = newest.revision == deployed.revision || base() == Some(deployed.revision);
        (is_untouched && deployed.state == State::Deployed).then_some(deployed.revision)
    }

    /// Takes in a revision that has just been written.
    pub fn put(&mut self, record: Record, release: Arc<Release>) {
        self.records.retain(|known| known.revision != record.revision);
        self.records.insert(self.records.partition_point(|known| known.revision < record.revision), record);
        let worked = last_worked(&self.records);
        for (slot, record) in [(&mut self.newest, self.records.last()), (&mut self.deployed, worked)] {
            if record.is_some_and(|record| record.revision == release.revision) {
                *slot = Some(release.clone());
            }
        }
        if release.labels.contains_key(names::SECRET_VALUES_LABEL) {
            self.secret_values.insert(release.revision, release.values.clone().into());
        }
    }

    /// The revision that stands for the release. None if there is no release.
    pub fn current(&self) -> Option<&Arc<Release>> {
        let newest = self.newest.as_ref().filter(|newest| newest.state != State::Uninstalled)?;
        self.deployed.as_ref().or(Some(newest))
    }

    /// Once the operator has deleted a release's objects, and until that uninstall is over: the revision that stood for the
    /// release, and the key of the hooks.
    pub fn uninstalled(&self) -> Option<(&Arc<Release>, &str)> {
        let mark = self.records.last().filter(|newest| newest.state == State::Uninstalled)?.uninstall.as_ref()?;
        Some((self.deployed.as_ref().or(self.newest.as_ref())?, &mark.key))
    }

    /// Whether there is a release, or one whose objects may still be going.
    pub fn is_present(&self) -> bool {
        self.records.last().is_some_and(Record::is_present)
    }

    /// The release as it will be once a pending revision has been recovered from, and its hooks have run.
    pub fn with_nothing_under_way(mut self) -> Self {
        let state = self.newest.as_ref().map(|newest| newest.state);
        // An install has passed no dry run, so it may be one more attempt that fails.
        let follows_another = matches!(state, Some(State::PendingUpgrade | State::PendingRollback));
        // A change of the operator's own is finished, and another tool's is undone.
        if follows_another && self.records.last().is_some_and(|it| it.writer.is_some()) {
            self.newest.iter_mut().for_each(|newest| Arc::make_mut(newest).state = State::Deployed);
            self.deployed = self.newest.clone();
        } else if follows_another && self.deployed.is_some() {
            self.newest = self.deployed.clone();
            self.newest.iter_mut().for_each(|newest| Arc::make_mut(newest).state = State::Deployed);
        }
        if let Some(newest) = self.newest.as_mut().map(Arc::make_mut) {
            newest.labels.remove(names::AFTER_HOOKS_LABEL);
            if newest.state.is_pending() {
                newest.state = State::Failed;
            }
        }
        self
    }

    /// The records of the release as it is now, without those of one that has been uninstalled.
    pub fn own_records(&self) -> &[Record] {
        if self.current().is_some() { since_uninstall(&self.records) } else { &[] }
    }

    /// The revision that a failed rollout goes back to.
    pub fn last_verified(&self) -> Option<&Record> {
        self.own_records().iter().rfind(|record| record.marks.is_verified() && record.has_worked())
    }

    /// The last rejection, which may no longer be in force, with the number of the revision to go back to.
    pub fn rejection(&self) -> Option<(u32, &Rejection)> {
        self.own_records().iter().rev().find_map(|record| Some((record.revision, record.marks.rejection.as_ref()?)))
    }

    /// The revision with a rejection that the newest one ends, by being a later install or upgrade.
    pub fn rejection_ended_by_newest(&self) -> Option<u32> {
        let (newest, (target, rejection)) = (self.newest.as_ref()?, self.rejection()?);
        (newest.revision > rejection.revision && !newest.is_rollback).then_some(target)
    }

    /// The requests that have acted. An upgrade that has not succeeded has carried out none.
    pub fn requests(&self) -> Requests {
        let records = self.records.iter().filter(|record| record.state != State::Failed && !record.state.is_pending());
        let labelled = records.filter_map(|record| record.marks.requests.as_ref());
        labelled.max_by_key(|requests| requests.serial).cloned().unwrap_or_default()
    }

    /// The revision that a rollback goes to if none is named: the last that worked before the one that is in force. A
    /// rollback is in force as its target, and what has never passed its verification is a last resort.
    pub fn previous(&self) -> Option<u32> {
        let newest = self.newest.as_ref()?;
        let in_force = newest.rolled_back_to.filter(|_| newest.state == State::Deployed).unwrap_or(newest.revision);
        let earlier = self.own_records().iter().filter(|record| record.revision < in_force && record.has_worked());
        earlier.max_by_key(|record| (!record.marks.is_verifying(), record.revision)).map(|record| record.revision)
    }

    /// The revision that the newest one has replaced, for its `after` hooks.
    pub fn replaced(&self) -> Option<u32> {
        let (newest, earlier) = (self.newest.as_ref()?, self.own_records().split_last()?.1);
        let rejected = self.rejection().filter(|_| newest.is_rollback).map(|(_, rejection)| rejection.revision);
        rejected.or_else(|| Some(earlier.iter().rfind(|record| record.has_worked())?.revision))
    }

    /// Why the service's release cannot go back to this revision.
    pub fn refusal_to_go_back(&self, service: &Service, target: u32) -> Option<String> {
        if service.is_operator() {
            return Some("the operator never rolls its own release back; change its spec instead".into());
        }
        let choices: Vec<_> = self.own_records().iter().filter(|it| it.has_worked()).map(|it| it.revision).collect();
        match text::listed(choices.iter().rev(), 10, ", ") {
            _ if choices.contains(&target) => None,
            none if none.is_empty() => Some("the release has no revision that has worked".into()),
            choices => Some(format!("revision {target} is not among those that were deployed and are kept: {choices}")),
        }
    }

    /// The revisions that a rollback may yet need, which are never pruned.
    pub fn rollback_targets(&self) -> Vec<u32> {
        let verified = self.last_verified().map(|record| record.revision);
        verified.into_iter().chain(self.rejection().map(|(target, _)| target)).collect()
    }

    /// The revisions that the release stands by: the last that worked, and the newest.
    pub fn live_revisions(&self) -> Vec<&Arc<Release>> {
        let mut revisions: Vec<_> =
            self.current().into_iter().chain(self.current().and(self.newest.as_ref())).collect();
        revisions.dedup_by_key(|release| release.revision);
        revisions
    }
}

/// Whether no change has been made between two readings. Our own labels on the revisions may differ.
pub fn same_revisions(a: &[Record], b: &[Record]) -> bool {
    let stage = |record: &Record| (record.revision, record.state, record.modified);
    a.iter().map(stage).eq(b.iter().map(stage))
}

/// The records that came after the last finished uninstall.
fn since_uninstall(records: &[Record]) -> &[Record] {
    let is_end = |(index, record): &(usize, &Record)| {
        record.state == State::Uninstalled && (index + 1 < records.len() || !record.is_present())
    };
    &records[records.iter().enumerate().rfind(is_end).map_or(0, |(index, _)| index + 1)..]
}

/// The last revision that worked.
pub fn last_worked(records: &[Record]) -> Option<&Record> {
    let records = since_uninstall(records);
    if let Some(mark) = &records.last()?.uninstall {
        return records.iter().find(|record| record.revision == mark.worked);
    }
    // Somebody else's uninstall has overwritten the state. In doubt the revision has worked, and so has data.
    [State::Deployed, State::Uninstalling, State::Superseded]
        .into_iter()
        .find_map(|state| records.iter().rfind(|record| record.state == state))
}

/// The revisions that may still have objects in the cluster: those from the last that worked and has
/// cleaned up after those before it.
pub fn with_objects(records: &[Record]) -> &[Record] {
    let records = since_uninstall(records);
    let mut before = records;
    while let Some(worked) = last_worked(before) {
        before = &before[..before.partition_point(|record| record.revision < worked.revision)];
        if !worked.has_leftovers {
            return &records[before.len()..];
        }
    }
    records
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Case, records};

    #[test]
    fn the_revisions_that_matter_follow_from_their_states() {
        for (states, worked, with_objects_left) in [
            ("", None, &[][..]),
            ("superseded deployed", Some(2), &[2]),
            ("superseded deployed failed pending-upgrade", Some(2), &[2, 3, 4]),
            ("failed failed", None, &[1, 2]),
            ("deployed superseded failed", Some(1), &[1, 2, 3]),
            ("superseded superseded failed deployed+", Some(4), &[2, 3, 4]),
            ("failed deployed+", Some(2), &[1, 2]),
            ("superseded uninstalling", Some(2), &[2]),
            ("deployed uninstalling", Some(1), &[1, 2]),
            ("uninstalling@0", None, &[1]),
            ("superseded superseded uninstalled@2", Some(2), &[2, 3]),
            ("superseded uninstalled", None, &[]),
            ("superseded uninstalled@1 failed", None, &[3]),
        ] {
            let records = records(states);
            let found: Vec<_> = with_objects(&records).iter().map(|record| record.revision).collect();
            assert_eq!(
                (last_worked(&records).map(|it| it.revision), &found[..]),
                (worked, with_objects_left),
                "{states}"
            );
        }
    }

    #[test]
    fn a_forecast_takes_recovery_as_done_and_the_hooks_as_run() {
        for (states, state, revision) in [
            ("deployed", State::Deployed, 1),
            ("pending-install", State::Failed, 1),
            ("deployed pending-upgrade", State::Deployed, 1),
            ("failed pending-upgrade", State::Failed, 2),
        ] {
            let history = Case::new(states).label(names::AFTER_HOOKS_LABEL, "install.key").snapshot.history;
            let newest = history.with_nothing_under_way().newest.unwrap();
            assert_eq!((newest.state, newest.revision, newest.labels.len()), (state, revision, 0), "{states}");
        }
    }

    #[test]
    fn a_forecast_counts_on_the_operators_own_upgrade_but_not_on_its_install() {
        for (states, state) in [("deployed pending-upgrade", State::Deployed), ("pending-install", State::Failed)] {
            let mut history = Case::new(states).snapshot.history;
            history.records.last_mut().unwrap().writer = Some("operator".into());
            let (number, newest) = (history.newest_number(), history.with_nothing_under_way().newest.unwrap());
            assert_eq!((newest.state, newest.revision), (state, number), "{states}");
        }
    }
}
