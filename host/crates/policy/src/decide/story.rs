//! For the tests of rollouts: one service over several passes, with a little model of Helm.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use shturval_api::{Blocker, Reason, names};

use super::tests::describe;
use crate::action::{Action, Change, Outcome, Recovery};
use crate::attempts::{Attempt, Attempts};
use crate::fixtures::Case;
use crate::history::{History, last_worked};
use crate::marks::Marks;
use crate::memory::Memory;
use crate::reading::Reading;
use crate::release::{Labels, Record, Release, State};

/// A service with `rollback: auto`, a time-out of 60 s and a soak of 20 s, whose first revision is healthy.
pub struct Story {
    pub case: Case,
    pub revisions: Vec<Release>,
    /// What each upgrade ends in.
    pub helm: State,
    pub fails_tests: bool,
    /// The changes that were made.
    pub log: Vec<String>,
}

pub fn degraded() -> Reading {
    Reading::Degraded("it is down (plugin p)".into())
}

pub fn progressing() -> Reading {
    Reading::Unhealthy("it is starting".into())
}

impl Story {
    pub fn new() -> Self {
        let case = Case::new("deployed").annotate(names::ROLLBACK, "auto");
        let case = case.annotate(names::ROLLOUT_TIMEOUT, "60s").annotate(names::ROLLOUT_SOAK, "20s");
        let revisions = vec![Release::clone(case.snapshot.history.newest.as_ref().unwrap())];
        Self { case, revisions, helm: State::Deployed, fails_tests: false, log: Vec::new() }
    }

    pub fn edit(self, edit: impl FnOnce(Case) -> Case) -> Self {
        Self { case: edit(self.case), ..self }
    }

    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.edit(|case| case.annotate(key, value))
    }

    pub fn replicas(self, count: u32) -> Self {
        self.edit(|case| case.service(|it| _ = it.spec.customvalues.insert("replicas".into(), count.into())))
    }

    /// Lets the first revision be seen, and upgrades it.
    pub fn upgrade(self) -> Self {
        self.healthy(1).replicas(3).run(Reading::Pending, 1)
    }

    /// The same, to the end of a rollback.
    pub fn rejected(self) -> Self {
        self.upgrade().run(degraded(), 70).healthy(1)
    }

    pub fn helm_ends(self, helm: State) -> Self {
        Self { helm, ..self }
    }

    pub fn restart(mut self) -> Self {
        let failures = self.case.attempts.failures_label(&self.case.snapshot.service);
        let labels = Labels::from([(names::FAILURES_LABEL.into(), failures)]);
        self.case = self.case.service(|it| relabel(it.metadata.labels.get_or_insert_default(), &labels));
        (self.case.memory, self.case.attempts) = (Memory::default(), Attempts::new(&self.case.snapshot.service));
        self.case.verification = Default::default();
        self
    }

    pub fn by_hand(mut self, replicas: u32) -> Self {
        let mut release =
            Release { rolled_back_to: None, is_rollback: false, ..self.revisions.last().unwrap().clone() };
        release.values.insert("replicas".into(), replicas.into());
        self.store(release, State::Deployed);
        self
    }

    pub fn healthy(self, seconds: u64) -> Self {
        self.run(Reading::Healthy, seconds)
    }

    /// One round of passes in each second.
    pub fn run(mut self, reading: Reading, seconds: u64) -> Self {
        self.case.reading = reading;
        for _ in 0..seconds {
            assert!((0..10).any(|_| !self.pass()), "the passes do not end: {:?}", self.log);
            self.case.clock += Duration::from_secs(1);
            self.case.timing.now += Duration::from_secs(1);
        }
        self
    }

    fn observe(&mut self) {
        let record = |it: &Release| Record {
            revision: it.revision,
            state: it.state,
            marks: Marks::parse(&it.labels, it.revision),
            ..Record::default()
        };
        let records: Vec<_> = self.revisions.iter().map(record).collect();
        let release = |record: &Record| Arc::new(self.revisions[record.revision as usize - 1].clone());
        let (newest, deployed) = (records.last().map(release), last_worked(&records).map(release));
        self.case.snapshot.history = History { records, newest, deployed, ..History::default() };
        self.case.verification.advance(&self.case.snapshot.history, self.case.clock);
    }

    /// Returns whether the next pass follows at once.
    fn pass(&mut self) -> bool {
        self.observe();
        let (decision, desired, case) = (self.case.decide(), self.case.desired(), &mut self.case);
        case.memory.note_decision(&case.snapshot, &desired.merge, &decision);
        case.attempts.note_decision(&decision);
        case.verification.note_reading(decision.rollout.reading.as_ref(), case.clock);
        for (revision, labels) in &decision.rollout.marks {
            relabel(&mut self.revisions[*revision as usize - 1].labels, labels);
        }
        let (Action::Change(change), []) = (&decision.action, &decision.rollout.marks[..]) else {
            return !decision.rollout.marks.is_empty();
        };
        case.memory.note_start(&case.snapshot, &desired.merge, change);
        self.log.push(describe(&decision.action).split(" to 1.").next().unwrap().replace(" ^1", ""));
        let outcome = self.execute(change);
        let outcome = self.case.verification.note_outcome(change, outcome, false);
        let (attempt, now) = (Attempt::new(&desired, None), self.case.clock);
        self.case.attempts.note_outcome(attempt, change, outcome, now) == Outcome::Changed
    }

    fn execute(&mut self, change: &Change) -> Outcome {
        match change {
            Change::Deploy(deploy) => {
                if let Some((revision, _)) = self.case.snapshot.history.rejection() {
                    self.revisions[revision as usize - 1].labels.remove(names::REJECTED_LABEL);
                }
                let values = self.case.desired().values.unwrap();
                let (chart, version, is_upgrade) = ("web".into(), "1.2.0".into(), deploy.difference.is_some());
                let mut release = Release { chart, version, values, is_upgrade, ..Release::default() };
                relabel(&mut release.labels, &deploy.stamp.labels(self.revisions.len() as u32 + 1));
                let worked = self.case.snapshot.history.deployed.clone();
                self.store(release, self.helm);
                if self.helm == State::Failed {
                    worked.filter(|_| deploy.extra.rollback_on_failure).inspect(|it| self.roll_back(it.revision));
                    return Outcome::Broken(Blocker::new(deploy.failure(), "a hook has failed"));
                }
            }
            Change::RollBack(rollback) => self.roll_back(rollback.target),
            Change::Recover(Recovery::RollBack(target, _)) => self.roll_back(*target),
            Change::Recover(Recovery::MarkFailed(_)) => self.revisions.last_mut().unwrap().state = State::Failed,
            Change::Recover(Recovery::Resume(_) | Recovery::Discard(_)) => {
                panic!("no revision of a story has progress")
            }
            Change::Test(..) if self.fails_tests => {
                return Outcome::Broken(Blocker::new(Reason::RolloutFailed, "pod smoke failed"));
            }
            Change::Test(..) => {}
            Change::Uninstall(_) | Change::FollowUp(_) => self.revisions.clear(),
        }
        Outcome::Changed
    }

    fn roll_back(&mut self, target: u32) {
        let copy = self.revisions[target as usize - 1].clone();
        self.store(Release { rolled_back_to: Some(target), is_rollback: true, ..copy }, State::Deployed);
    }

    fn store(&mut self, release: Release, state: State) {
        let replaced = self.revisions.iter_mut().filter(|it| it.state == State::Deployed && state == State::Deployed);
        replaced.for_each(|it| it.state = State::Superseded);
        let (revision, since) = (self.revisions.len() as u32 + 1, self.case.timing.now);
        self.revisions.push(Release { revision, state, since, ..release });
    }

    /// The message of what holds the service up.
    pub fn message(&mut self) -> String {
        self.observe();
        match self.case.decide().action {
            Action::Keep(keep) => keep.hold.map(|hold| hold.message).unwrap_or_default(),
            Action::Blocked(blocker) => blocker.message,
            other => panic!("{other:?}"),
        }
    }

    /// The changes, and then where the service stands.
    pub fn summary(mut self) -> String {
        self.observe();
        let decision = self.case.decide();
        let state = match &decision.action {
            Action::Keep(keep) => {
                let reasons = keep.hold.iter().chain(&keep.warnings).map(|it| it.reason.to_string());
                Some(reasons.collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty()).unwrap_or("ready".into())
            }
            other => describe(other),
        };
        let phase = decision.rollout.status.map(|it| format!(", {} {}", it.phase, it.revision)).unwrap_or_default();
        format!("{} => {state}{phase}", self.log.join(", ")).trim().into()
    }
}

fn relabel(stored: &mut BTreeMap<String, String>, labels: &Labels) {
    stored.retain(|key, _| !labels.contains_key(key));
    stored.extend(labels.clone().into_iter().filter_map(|(key, value)| Some((key, value?))));
}
