//! What the tests of this crate build their cases from.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use shturval_api::{Blocker, Merged, Mode, Patch, Reason, Service, names};

use crate::action::{Action, Decision, Outcome};
use crate::attempts::{Attempt, Attempts};
use crate::decide::{Facts, Timing, decide};
use crate::desired::{Desired, HooksState, Merge};
use crate::history::{History, Writer, last_worked};
use crate::memory::Memory;
use crate::provenance::Missing;
use crate::reading::Reading;
use crate::release::{Record, Release, ReleaseName, UninstallMark};
use crate::snapshot::Snapshot;
use crate::verification::Verification;

pub const MINUTE: Duration = Duration::from_secs(60);

/// The moment from which a test counts its time.
#[expect(clippy::disallowed_methods, reason = "there is no other way to make an Instant")]
pub fn start() -> Instant {
    Instant::now()
}

/// States from revision 1 on. `+` marks leftovers, and `@N` our uninstall of a release that worked at N.
pub fn records(states: &str) -> Vec<Record> {
    let record = |(word, revision): (&str, u32)| {
        let (state, worked) = word.split_once('@').map_or((word, None), |(state, worked)| (state, Some(worked)));
        Record {
            revision,
            state: serde_json::from_value(state.trim_end_matches('+').into()).unwrap(),
            uninstall: worked.map(|worked| UninstallMark { worked: worked.parse().unwrap(), key: "key".into() }),
            has_leftovers: state.ends_with('+'),
            ..Record::default()
        }
    };
    states.split_whitespace().zip(1..).map(record).collect()
}

/// A change to a case.
pub type Edit = fn(Case) -> Case;

/// A service `web` that wants version `^1` of chart `web`. Each method changes one thing about it.
pub struct Case {
    pub snapshot: Snapshot,
    pub memory: Memory,
    pub attempts: Attempts,
    pub verification: Verification,
    pub reading: Reading,
    /// The time of the next pass.
    pub clock: Instant,
    pub timing: Timing,
    pub hooks: HooksState,
    pub missing: Missing,
    /// What the values transforms fail with.
    pub transform_failure: Option<Blocker>,
    /// The number of replicas that they set.
    pub transformed: Option<u32>,
}

impl Case {
    /// Its release has revisions in these [`records`] states, all a minute old, at 1.2.0 and with the service's values.
    pub fn new(states: &str) -> Self {
        let mut service = Service::new("web", Default::default());
        (service.metadata.uid, service.metadata.generation) = (Some("uid".into()), Some(1));
        (service.spec.chart, service.spec.namespace, service.spec.version) = ("web".into(), "home".into(), "^1".into());
        service.spec.customvalues.insert("replicas".into(), json!(2));
        let snapshot = Snapshot {
            service: Arc::new(service),
            patches: Vec::new(),
            plugins: Vec::new(),
            layers: Default::default(),
            release: ReleaseName::new("home", "web"),
            history: History::default(),
            unreadable: None,
            barred: None,
            has_successor: false,
            is_crd_deleted: false,
            default_rollback: Default::default(),
        };
        let timing = Timing { now: Timestamp::UNIX_EPOCH + MINUTE, pending_timeout: 5 * MINUTE, ..Timing::default() };
        let (memory, attempts) = Default::default();
        Self {
            snapshot,
            memory,
            attempts,
            verification: Verification::default(),
            reading: Reading::Healthy,
            clock: start(),
            timing,
            hooks: HooksState::Working,
            missing: Missing::Nothing,
            transform_failure: None,
            transformed: None,
        }
        .history(states)
    }

    pub fn history(mut self, states: &str) -> Self {
        let release = |record: &Record| {
            Arc::new(Release {
                revision: record.revision,
                state: record.state,
                chart: "web".into(),
                version: "1.2.0".into(),
                // Helm stores every number as a float.
                values: [("replicas".into(), json!(2.0))].into_iter().collect(),
                ..Release::default()
            })
        };
        let records = records(states);
        let (newest, deployed) = (records.last().map(release), last_worked(&records).map(release));
        self.snapshot.history = History { newest, deployed, records, ..History::default() };
        self
    }

    /// The newest revision names a process of the operator.
    pub fn written_by(mut self, writer: Writer) -> Self {
        self.snapshot.history.writer = Some(writer);
        self
    }

    /// Changes every revision.
    pub fn release(mut self, edit: impl Fn(&mut Release)) -> Self {
        let History { newest, deployed, .. } = &mut self.snapshot.history;
        [newest, deployed].into_iter().flatten().for_each(|release| edit(Arc::make_mut(release)));
        self
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.release(|release| drop(release.labels.insert(key.into(), value.into())))
    }

    pub fn service(mut self, edit: impl FnOnce(&mut Service)) -> Self {
        edit(Arc::make_mut(&mut self.snapshot.service));
        self
    }

    pub fn version(self, version: &str) -> Self {
        self.service(|service| service.spec.version = version.into())
    }

    pub fn mode(self, mode: Mode) -> Self {
        self.service(|service| service.spec.mode = Some(mode))
    }

    pub fn other_values(self) -> Self {
        self.service(|service| service.spec.customvalues.clear())
    }

    pub fn extra_arg(self, key: &str, value: &str) -> Self {
        self.service(|service| drop(service.spec.extraargs.insert(key.into(), value.into())))
    }

    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.service(|service| {
            drop(service.metadata.annotations.get_or_insert_default().insert(key.into(), value.into()))
        })
    }

    pub fn deleted(self) -> Self {
        self.service(|service| service.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH)))
    }

    /// Gives it one patch, `tuning`.
    pub fn patched(mut self, mode: Option<Mode>) -> Self {
        let mut patch = Patch::new("tuning", Default::default());
        patch.spec.mode = mode;
        self.snapshot.patches = vec![Arc::new(patch)];
        self
    }

    pub fn unpatched(mut self) -> Self {
        self.snapshot.patches.clear();
        self
    }

    pub fn unreadable(mut self) -> Self {
        self.snapshot.unreadable = Some("it is damaged".into());
        self
    }

    pub fn hooks_not_ready(self) -> Self {
        Self { hooks: HooksState::NotReady(Blocker::new(Reason::PluginNotReady, "plugin p is loading")), ..self }
    }

    pub fn input_missing(self) -> Self {
        Self { missing: Missing::Awaited(Blocker::new(Reason::PatchesMissing, "patch p is missing")), ..self }
    }

    pub fn after(mut self, time: Duration) -> Self {
        self.timing.now = Timestamp::UNIX_EPOCH + time;
        self
    }

    /// Makes a pass over it as it is, which its memory keeps.
    pub fn passed(mut self) -> Self {
        let decision = self.decide();
        self.memory.note_decision(&self.snapshot, &self.desired().merge, &decision);
        self.attempts.note_decision(&decision);
        self
    }

    /// The same, with the change that the pass decides on ending in this outcome.
    pub fn tried(self, outcome: Outcome) -> Self {
        let Action::Change(change) = self.decide().action else { panic!("there is no change to try") };
        let mut case = self.passed();
        let desired = case.desired();
        case.memory.note_start(&case.snapshot, &desired.merge, &change);
        case.memory.note_outcome(&change, &outcome);
        case.attempts.note_outcome(Attempt::new(&desired, None), &change, outcome, start());
        case
    }

    pub fn desired(&self) -> Desired {
        let Snapshot { service, patches, .. } = &self.snapshot;
        let mode = patches.iter().find_map(|patch| patch.spec.mode).unwrap_or(service.mode());
        let merged = Merged { mode, values: service.spec.customvalues.clone(), ..Merged::default() };
        let merge = Merge::new(&self.snapshot, [&[]; 2], merged, None);
        let mut values = merge.merged.values.clone();
        values.extend(self.transformed.map(|count| ("replicas".into(), count.into())));
        Desired {
            values: self.transform_failure.clone().map_or(Ok(values), Err),
            transforms: None,
            has_idle_transforms: false,
            hooks: self.hooks.clone(),
            missing: self.missing.clone(),
            edit_id: merge.inputs.clone(),
            force: service.annotation(names::FORCE).map(String::from),
            approval: service.annotation(names::APPROVE).map(String::from),
            merge,
        }
    }

    pub fn facts(&self) -> Facts<'_> {
        let Self { snapshot, memory, attempts, verification, reading, timing, .. } = self;
        Facts { snapshot, memory, attempts, verification, reading: Some(reading), timing: *timing }
    }

    pub fn decide(&self) -> Decision {
        decide(&self.facts(), Ok(&self.desired()))
    }
}
