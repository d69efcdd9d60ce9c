//! What has to outlive the process, and what a release cannot say about itself.

use std::sync::Arc;

use shturval_api::condition::INSTALL;
use shturval_api::{Mode, RolloutPhase, Service, ServiceStatus};
use shturval_util::json::{self, Values};
use shturval_util::units::Bytes;

use crate::action::{Action, Change, Comparison, Decision, FollowUp, Goal, Keep, Monitoring, Outcome, Recovery};
use crate::desired::Merge;
use crate::rejected_inputs::RejectedInputs;
use crate::release::Release;
use crate::snapshot::Snapshot;

/// Larger values are left out of the status. With the spec, they could take the object past etcd's limit of 1.5 MiB.
pub const MAX_STORED_VALUES: Bytes = Bytes(512 << 10);
/// Ends the stored hash of the inputs if the values are left out, so that they are not taken for empty.
const WITHOUT_VALUES: &str = "-partial";

/// What the operator remembers about a service. It is stored in fields of the status, which the standard CRDs keep in
/// part, but is read from there only when the service is first seen.
///
/// Every pass calls [`Memory::note_decision`]. One that makes a change goes on to [`Memory::note_start`] before it
/// queues, and to [`Memory::note_outcome`] afterwards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    merge: LastMerge,
    /// The mode that was last carried out.
    reached: Option<Mode>,
    pin: Option<Pin>,
    /// The release that the service has, or had until somebody removed it. Its uninstall's `after` hooks are owed.
    installed: Option<ChartVersion>,
    /// A message that ends in why a revision was rejected. Its mark has no room for the details.
    rejection: String,
    /// The inputs that were last rejected, until others are deployed.
    rejected_inputs: Option<RejectedInputs>,
}

/// The result of the last merge.
#[derive(Clone, Debug, Default, PartialEq)]
struct LastMerge {
    /// Empty unless every merge plugin has worked on these inputs.
    inputs: String,
    mode: Option<Mode>,
    values: Arc<Values>,
    /// Whether the values were not stored, and have yet to be merged again.
    lacks_values: bool,
    patches: Vec<String>,
}

/// The version that some inputs have settled on. While they stay the same, another version was put there by hand.
#[derive(Clone, Debug, PartialEq)]
struct Pin {
    inputs: String,
    version: String,
}

#[derive(Clone, Debug, PartialEq)]
struct ChartVersion {
    /// Empty in a status of the standard operator, or of a CRD that prunes the field.
    chart: String,
    version: String,
}

impl ChartVersion {
    fn of(release: &Release) -> Self {
        Self { chart: release.chart.clone(), version: release.version.clone() }
    }
}

impl Memory {
    /// Reads what [`Memory::store`] has written.
    pub fn load(service: &Service) -> Self {
        let status = service.status.clone().unwrap_or_default();
        let version = Some(status.current_version).filter(|version| !version.is_empty());
        let settled = Some(status.settled_inputs).filter(|inputs| !inputs.is_empty());
        // The standard CRD prunes the rollout, but keeps the condition.
        let install = status.conditions.failing(INSTALL).map(|install| install.message.clone());
        Self {
            rejection: status.rollout.map(|rollout| rollout.message).or(install).unwrap_or_default(),
            rejected_inputs: RejectedInputs::parse(&status.rejected_inputs),
            merge: LastMerge {
                inputs: status.merged_inputs.trim_end_matches(WITHOUT_VALUES).into(),
                mode: status.applied_mode,
                values: status.applied_custom_values.into(),
                lacks_values: status.merged_inputs.ends_with(WITHOUT_VALUES),
                patches: status.applied_patches,
            },
            reached: status.current_mode,
            pin: settled.zip(version.clone()).map(|(inputs, version)| Pin { inputs, version }),
            installed: version.map(|version| ChartVersion { chart: status.current_chart, version }),
        }
    }

    /// Writes it into a status. A pinned version is always the installed one too, so one field holds both.
    pub fn store(&self, status: &mut ServiceStatus) {
        let Self { merge, reached, pin, installed, rejection: _, rejected_inputs } = self.clone();
        status.rejected_inputs = rejected_inputs.map(RejectedInputs::text).unwrap_or_default();
        (status.merged_inputs, status.applied_custom_values) = match self.stores_values() {
            true => (merge.inputs, Values::clone(&merge.values)),
            false => (merge.inputs + WITHOUT_VALUES, Values::new()),
        };
        status.applied_mode = merge.mode;
        status.applied_patches = merge.patches;
        status.current_mode = reached;
        status.settled_inputs = pin.map(|pin| pin.inputs).unwrap_or_default();
        (status.current_chart, status.current_version) = installed.map(|it| (it.chart, it.version)).unwrap_or_default();
    }

    /// Whether [`Memory::store`] writes the values.
    pub fn stores_values(&self) -> bool {
        let size = serde_json::to_vec(&self.merge.values).map_or(0, |bytes| bytes.len() as u64);
        !self.merge.lacks_values && size <= MAX_STORED_VALUES.0
    }

    /// The same without the values, for an object that has no room for them.
    pub fn without_values(&self) -> Self {
        let merge = LastMerge { values: Arc::default(), lacks_values: true, ..self.merge.clone() };
        Self { merge, ..self.clone() }
    }

    /// Whether the values of the last whole merge are not known.
    pub fn lacks_values(&self) -> bool {
        self.merge.lacks_values
    }

    /// The mode after the last merge.
    pub fn mode(&self) -> Option<Mode> {
        self.merge.mode
    }

    /// The values after the last merge.
    pub fn values(&self) -> &Values {
        &self.merge.values
    }

    /// Whether the service was last settled in mode auto.
    pub fn was_settled(&self) -> bool {
        self.reached == Some(Mode::Auto)
    }

    /// Whether the mode that was last carried out is manual.
    pub fn was_left_alone(&self) -> bool {
        self.reached == Some(Mode::Manual)
    }

    /// Whether this merge takes the service out of mode manual.
    pub fn leaves_manual(&self, merge: &Merge) -> bool {
        self.mode() == Some(Mode::Manual) && merge.merged.mode != Mode::Manual
    }

    /// The merge, or in its place the last whole one if a plugin was skipped and nothing has changed since.
    pub fn fall_back(&self, mut merge: Merge) -> Merge {
        if merge.skipped.is_some() && self.merge.inputs == merge.inputs {
            merge.merged.mode = self.merge.mode.unwrap_or(merge.merged.mode);
            merge.merged.applied = self.merge.patches.clone();
            if !self.merge.lacks_values {
                merge.merged.values = Values::clone(&self.merge.values);
            }
        }
        merge
    }

    /// The version that this very merge has settled on.
    pub fn pinned_version(&self, merge: &Merge) -> Option<&str> {
        let pin =
            self.pin.as_ref().filter(|pin| pin.inputs == merge.release_inputs() && !self.has_other_values(merge))?;
        Some(&pin.version)
    }

    /// The version that a release of this chart had before somebody removed it.
    pub fn removed_version(&self, chart: &str) -> Option<&str> {
        let installed = self.installed.as_ref().filter(|it| it.chart.is_empty() || it.chart == chart)?;
        Some(&installed.version)
    }

    /// The version of a release whose uninstall has yet to run its `after` hooks, once that release is gone.
    pub fn owed_after_hooks(&self) -> Option<&str> {
        Some(&self.installed.as_ref()?.version)
    }

    /// What was said of a rejection, from this beginning on.
    pub(crate) fn verdict(&self, beginning: &str) -> Option<&str> {
        self.rejection.find(beginning).map(|start| &self.rejection[start..])
    }

    /// Whether these very inputs were rejected, and nobody has asked for another try since.
    pub(crate) fn has_rejected(&self, service: &Service, merge: &Merge) -> bool {
        self.rejected_inputs.as_ref().is_some_and(|rejected| rejected.covers(service, merge))
    }

    /// Takes in a decision, and the merge that it rests on.
    pub fn note_decision(&mut self, snapshot: &Snapshot, merge: &Merge, decision: &Decision) {
        if decision.goal == Goal::Unknown {
            return;
        }
        let rejected = decision.rollout.status.as_ref().filter(|status| status.phase == RolloutPhase::Rejected);
        if let Some(status) = rejected {
            self.rejection.clone_from(&status.message);
        }
        let is_whole = merge.skipped.is_none() && merge.layers.failure().is_none();
        // A release that is just as desired also settles the doubt about a Secret that was made anew.
        let is_overcome = match &decision.action {
            Action::Keep(keep) if snapshot.history.rejection().is_none() => {
                let is_in_doubt = self.rejected_inputs.as_ref().is_some_and(|it| it.is_in_doubt(merge));
                (is_in_doubt && keep.comparison == Comparison::Same) || !self.has_rejected(&snapshot.service, merge)
            }
            // The process that began this change has not lived to forget them.
            Action::Change(Change::Recover(Recovery::Resume(_))) => {
                snapshot.history.rejection_ended_by_newest().is_some()
            }
            _ => false,
        };
        if rejected.is_some() && is_whole {
            self.rejected_inputs = RejectedInputs::of(&snapshot.history, merge);
        } else if decision.goal != Goal::Installed || is_overcome {
            self.rejected_inputs = None;
        }
        let is_let_go = decision.monitoring == Monitoring::Stop || decision.goal == Goal::Uninstalled;
        if self.has_other_values(merge) || is_let_go || rejected.is_some() {
            self.pin = None;
        }
        self.note_merge(merge);
        match &decision.action {
            Action::Keep(Keep { release, comparison: Comparison::Same, .. }) => {
                self.reached = Some(Mode::Auto);
                self.pin = Some(Pin { inputs: merge.release_inputs(), version: release.version.clone() });
                self.installed = Some(ChartVersion::of(release));
            }
            Action::Keep(Keep {
                comparison: Comparison::Unverified(_) | Comparison::Tolerated(_) | Comparison::Rejected,
                ..
            }) => {
                self.reached = Some(Mode::Auto);
            }
            Action::LeaveAlone => {
                self.reached = Some(Mode::Manual);
                self.installed.take_if(|_| snapshot.unreadable.is_none() && snapshot.history.current().is_none());
            }
            Action::ConfirmAbsent => self.reached = Some(Mode::Absent),
            _ => {}
        }
        match snapshot.current() {
            // Even a release that has never worked owes the hooks of its uninstall.
            Some(release) if decision.goal == Goal::Uninstalled => self.installed = Some(ChartVersion::of(release)),
            _ => self.note_deployed(snapshot),
        }
    }

    /// For a change that is about to take its turn. Until then, an edit that is taken back finds its pin again.
    pub fn note_start(&mut self, snapshot: &Snapshot, merge: &Merge, change: &Change) {
        if let Change::Deploy(_) = change {
            self.pin.take_if(|pin| pin.inputs != merge.release_inputs());
            self.note_deployed(snapshot);
        }
    }

    /// Takes in what has come of a change.
    pub fn note_outcome(&mut self, change: &Change, outcome: &Outcome) {
        if let (Change::FollowUp(FollowUp::FinishUninstall { .. } | FollowUp::AfterRemoval(_)), Outcome::Changed) =
            (change, outcome)
        {
            self.installed = None;
        }
        // An attempt that made no revision has changed nothing. Where a rejection is stored, that alone counts.
        let has_made_one = change.deployment().is_some() && matches!(outcome, Outcome::Changed | Outcome::Broken(_));
        if has_made_one || matches!(change, Change::Deploy(deploy) if deploy.follows_rejection) {
            self.rejected_inputs = None;
        }
    }

    /// A merge plugin may also go by labels, which are not among the inputs.
    fn has_other_values(&self, merge: &Merge) -> bool {
        self.merge.inputs == merge.inputs
            && !self.merge.lacks_values
            && !json::same_values(&self.merge.values, &merge.merged.values)
    }

    fn note_merge(&mut self, Merge { merged, inputs, skipped, .. }: &Merge) {
        let is_stand_in = skipped.is_some() && self.merge.inputs == *inputs;
        let is_whole = skipped.is_none() || is_stand_in;
        self.merge = LastMerge {
            inputs: if is_whole { inputs.clone() } else { String::new() },
            mode: Some(merged.mode),
            values: merged.values.clone().into(),
            lacks_values: is_stand_in && self.merge.lacks_values,
            patches: merged.applied.clone(),
        };
    }

    /// Under a pin, a version that was put there by hand is not noted: the pinned one is the one to go back to.
    fn note_deployed(&mut self, snapshot: &Snapshot) {
        if let Some(deployed) =
            snapshot.current().and(snapshot.history.deployed.as_ref()).filter(|_| self.pin.is_none())
        {
            self.installed = Some(ChartVersion::of(deployed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Case, Edit};

    #[test]
    fn each_decision_leaves_the_right_version_and_pin() {
        // What happens after a settled pass at 1.2.0, then the version that is remembered and whether it is pinned.
        let cases: [(&str, Edit, Option<&str>, bool); 9] = [
            ("nothing", |it| it.passed(), Some("1.2.0"), true),
            ("a version by hand", |it| it.release(|it| it.version = "1.3.0".into()).passed(), Some("1.2.0"), true),
            ("an edit that waits", |it| it.other_values().passed(), Some("1.2.0"), true),
            ("an edit that starts", |it| it.other_values().tried(Outcome::Changed), Some("1.2.0"), false),
            ("removal by hand", |it| it.history("").passed(), Some("1.2.0"), true),
            (
                "manual",
                |it| it.mode(Mode::Manual).release(|it| it.version = "1.3.0".into()).passed(),
                Some("1.3.0"),
                false,
            ),
            ("manual, and removed", |it| it.mode(Mode::Manual).history("").passed(), None, false),
            (
                "manual, and unreadable",
                |it| it.mode(Mode::Manual).history("").unreadable().passed(),
                Some("1.2.0"),
                false,
            ),
            (
                "the end of an uninstall",
                |it| it.mode(Mode::Absent).history("uninstalled@1").tried(Outcome::Changed),
                None,
                false,
            ),
        ];
        for (what, edit, version, is_pinned) in cases {
            let case = edit(Case::new("deployed").passed());
            assert_eq!((case.memory.owed_after_hooks(), case.memory.pin.is_some()), (version, is_pinned), "{what}");

            let mut service =
                Service { status: Some(ServiceStatus::default()), ..Service::new("web", Default::default()) };
            case.memory.store(service.status.as_mut().unwrap());
            assert_eq!(Memory::load(&service), case.memory, "{what}, after a restart");
        }
    }

    #[test]
    fn values_that_were_too_large_to_store_cost_neither_the_pin_nor_an_upgrade() {
        fn enlarge(values: &mut Values) {
            values.insert("large".into(), "x".repeat(600_000).into());
        }
        let large = Case::new("deployed").service(|it| enlarge(&mut it.spec.customvalues));
        let settled = large.release(|it| enlarge(&mut it.values)).passed();
        let mut status = ServiceStatus::default();
        settled.memory.store(&mut status);
        assert!(status.applied_custom_values.is_empty());

        let memory = Memory::load(&Service { status: Some(status), ..Service::new("web", Default::default()) });
        let mut restarted = Case { memory, ..settled };
        assert_eq!(restarted.memory.pinned_version(&restarted.desired().merge), Some("1.2.0"));
        // A merge plugin is skipped, and the default one gives other values.
        for _ in 0..2 {
            let mut desired = restarted.desired();
            (desired.merge.skipped, desired.merge.merged.values) = (Some("plugin p fails".into()), Values::new());
            desired.merge = restarted.memory.fall_back(desired.merge.clone());
            desired.values = Ok(desired.merge.merged.values.clone());
            let decision = crate::decide::decide(&restarted.facts(), Ok(&desired));
            assert!(matches!(decision.action, Action::Keep(Keep { comparison: Comparison::Unverified(_), .. })));
            restarted.memory.note_decision(&restarted.snapshot, &desired.merge, &decision);
        }
    }

    #[test]
    fn the_last_merge_stands_in_for_a_skipped_plugin_only_while_its_inputs_last() {
        let settled = Case::new("deployed").passed();
        let whole = settled.desired().merge;
        let merged = Default::default();
        let partial = Merge { merged, skipped: Some("plugin p fails".into()), ..whole.clone() };
        assert_eq!(settled.memory.fall_back(partial.clone()).merged.values, whole.merged.values);
        let edited = Merge { inputs: "other".into(), ..partial.clone() };
        assert!(settled.memory.fall_back(edited).merged.values.is_empty());
        // The plugin works, and gives other values for the same inputs.
        assert_eq!(settled.memory.pinned_version(&Merge { skipped: None, ..partial }), None);
    }
}
