//! What the policy can decide, and what can come of it.

use std::sync::Arc;
use std::time::Duration;

use shturval_api::{Blocker, Constraint, ExtraArgs, HookEvent, Reason, RolloutStatus, Service, names};

use crate::marks::{Requests, Stage};
use crate::reading::Reading;
use crate::release::{Labels, Release, State, Verb};

/// How soon something that has failed is asked again, if it cannot announce its recovery.
pub const RECHECK: Duration = Duration::from_secs(10);

/// The answer of [`crate::decide::decide`].
/// The steps after it may delay the action or fail at it, but never replace it.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// Where the service is heading, which also says which condition reports the action.
    pub goal: Goal,
    /// The next thing to do.
    pub action: Action,
    /// What becomes of drift repair and health checks meanwhile.
    pub monitoring: Monitoring,
    /// What it means for the service's rollout.
    pub rollout: Rollout,
}

impl Decision {
    /// The release, if it is kept because it is what is desired.
    pub(crate) fn kept_as_desired(&self) -> Option<&Release> {
        match &self.action {
            Action::Keep(Keep { release, comparison: Comparison::Same, .. }) => Some(release),
            _ => None,
        }
    }

    /// Whether the last change is over, its hooks included, and no other is wanted.
    pub fn is_at_rest(&self, service: &Service) -> bool {
        match &self.action {
            _ if service.suspension().is_some() => false,
            Action::Keep(Keep { release, comparison, .. }) => {
                !matches!(comparison, Comparison::Unverified(_))
                    && !release.labels.contains_key(names::AFTER_HOOKS_LABEL)
            }
            other => matches!(other, Action::ConfirmAbsent | Action::RemoveFinalizer(None)),
        }
    }
}

/// The part of a decision that is about rollouts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollout {
    /// Labels for the revisions with these numbers, to be written in this order. If there are any, the action is only
    /// a forecast: the next pass decides again.
    pub marks: Vec<(u32, Labels)>,
    /// Whether those marks blame a revision for ill health or failed tests, which a dependency may have caused.
    pub is_blaming: bool,
    /// Whether to delete the [stuck Pods](crate::stuck_pods) of the release that is kept.
    pub replaces_pods: bool,
    /// For `status.rollout`.
    pub status: Option<RolloutStatus>,
    /// What the rollout's clock runs on until the next pass. None stops it.
    pub reading: Option<Reading>,
}

/// The state that a service's release should end up in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The patches have not been merged, or their result is not acted on yet.
    Unknown,
    /// It matches the spec.
    Installed,
    /// It is somebody else's to change.
    Manual,
    /// It is gone.
    Uninstalled,
}

/// What the monitor does about the release's objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Monitoring {
    /// It repairs drift and judges health.
    Follow,
    /// It repairs drift, and nothing is reported.
    RepairOnly,
    /// It judges health, and leaves the objects as they are.
    JudgeOnly,
    /// It does not look. Its last findings stand.
    Pause,
    /// It lets go of the objects, and its conditions are removed.
    Stop,
}

/// The next thing to do about a service.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Look again after this long, and report nothing yet.
    Postpone(Duration),
    /// Report why nothing can be done.
    Blocked(Blocker),
    /// Leave the release as it is.
    Keep(Keep),
    /// The mode is manual.
    LeaveAlone,
    /// There is no release, and there should be none.
    ConfirmAbsent,
    /// Let the deleted service go. With a reason, its release stays.
    RemoveFinalizer(Option<&'static str>),
    /// Write to the release or the cluster.
    Change(Change),
}

/// A release that needs no change.
#[derive(Clone, Debug, PartialEq)]
pub struct Keep {
    /// Its deployed revision.
    pub release: Arc<Release>,
    /// How it compares with what is desired.
    pub comparison: Comparison,
    /// What the user should know, although it holds nothing up.
    pub warnings: Vec<Blocker>,
    /// Why the service is not ready all the same.
    pub hold: Option<Blocker>,
}

impl Keep {
    /// What comes of keeping it.
    pub fn outcome(&self) -> Outcome {
        self.hold.clone().map_or(Outcome::Settled, Outcome::Waiting)
    }
}

/// Why a release is kept.
#[derive(Clone, Debug, PartialEq)]
pub enum Comparison {
    /// It is as desired.
    Same,
    /// Its inputs have not changed, and this plugin fault prevents a full comparison.
    Unverified(String),
    /// It was changed by hand in this way, and the drift policy leaves it so.
    Tolerated(&'static str),
    /// It differs in this way after every upgrade, so another would not help.
    Unstable(&'static str),
    /// What is desired has been rejected.
    Rejected,
}

/// An action that writes.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Install or upgrade.
    Deploy(Deploy),
    /// Go back to an earlier revision, because the inputs are rejected.
    RollBack(Rollback),
    /// Run the chart's Helm tests on this revision.
    Test(Arc<Release>, ExtraArgs),
    /// Get the release out of an operation that was cut off.
    Recover(Recovery),
    /// Run the chart's hooks for an uninstall, and delete the objects.
    Uninstall(Uninstall),
    /// Finish what an earlier change has begun. This needs no permit.
    FollowUp(FollowUp),
}

/// An install or an upgrade.
#[derive(Clone, Debug, PartialEq)]
pub struct Deploy {
    /// Why the release has to be upgraded. None for an install.
    pub difference: Option<&'static str>,
    /// The chart versions to choose from: the spec's, or just the one that has to stay.
    pub versions: Constraint,
    /// The arguments for Helm.
    pub extra: ExtraArgs,
    /// What the new revision is marked with.
    pub stamp: Stamp,
    /// Whether it comes after a rejection, which ends with it.
    pub follows_rejection: bool,
    /// Whether only the plugins that transform objects differ, so that it may turn out to change nothing.
    pub may_be_needless: bool,
    /// Whether it undoes somebody's `helm rollback`.
    pub undoes_rollback: bool,
}

impl Change {
    /// Whether its failure would fail a rollout.
    pub fn is_on_trial(&self) -> bool {
        match self {
            Self::Deploy(deploy) => deploy.stamp.is_rollout,
            Self::Recover(Recovery::Resume(resume)) => resume.is_rollout,
            other => matches!(other, Self::Test(..)),
        }
    }

    /// The verb and the arguments, if it installs or upgrades to what the service asks for.
    pub fn deployment(&self) -> Option<(Verb, &ExtraArgs)> {
        match self {
            Self::Deploy(deploy) => Some((deploy.verb(), &deploy.extra)),
            Self::Recover(Recovery::Resume(Resume { revision, extra, is_wanted: true, .. })) => match revision.state {
                State::PendingInstall => Some((Verb::Install, extra)),
                State::PendingUpgrade => Some((Verb::Upgrade, extra)),
                _ => None,
            },
            _ => None,
        }
    }
}

/// The marks of a new revision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamp {
    /// Whether it has to be verified.
    pub is_rollout: bool,
    /// The requests that will have acted with it.
    pub requests: Requests,
}

impl Stamp {
    /// The labels for the revision with this number.
    pub fn labels(&self, revision: u32) -> Labels {
        let stage = self.is_rollout.then(|| Stage::Verifying { spent: Duration::ZERO }.label(revision));
        stage.into_iter().chain([self.requests.label()]).collect()
    }
}

/// The way back from rejected inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Rollback {
    /// The revision to go to.
    pub target: u32,
    /// The revision that is taken back.
    pub rejected: u32,
    /// Which revision is rejected, and why.
    pub verdict: String,
    /// The arguments for Helm.
    pub extra: ExtraArgs,
}

impl Rollback {
    /// What the status says if it fails.
    pub fn failure(&self, cause: impl std::fmt::Display) -> Blocker {
        let Self { target, verdict, .. } = self;
        let message = format!("cannot roll back to revision {target}: {cause:#}; it is tried again, because {verdict}");
        Blocker::new(Reason::ErrorRollbackService, message)
    }
}

impl Deploy {
    /// Helm's command.
    pub fn verb(&self) -> Verb {
        if self.difference.is_some() { Verb::Upgrade } else { Verb::Install }
    }

    /// The reason that a failure of it gets.
    pub fn failure(&self) -> Reason {
        match self.verb() {
            Verb::Install => Reason::ErrorInstallService,
            Verb::Upgrade => Reason::ErrorUpdateService,
        }
    }
}

/// The way out of a revision that is not finished.
#[derive(Clone, Debug, PartialEq)]
pub enum Recovery {
    /// Go back to the last revision that worked, which has this number.
    RollBack(u32, ExtraArgs),
    /// Mark the revision with this number as failed, so that it can be tried again.
    MarkFailed(u32),
    /// Delete the failed revision with this number, which has only run hooks, and stop the one that still runs.
    Discard(u32),
    /// Go on with a change that the operator has begun.
    Resume(Resume),
}

/// A change that goes on in its revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Resume {
    /// The pending revision.
    pub revision: Arc<Release>,
    /// The arguments for the rest of it.
    pub extra: ExtraArgs,
    /// Whether it is still what the service asks for. If not, it gives way to that.
    pub is_wanted: bool,
    /// Whether it has to be verified.
    pub is_rollout: bool,
}

/// The start of an uninstall.
#[derive(Clone, Debug, PartialEq)]
pub struct Uninstall {
    /// The revision that stands for the release.
    pub release: Arc<Release>,
    /// The arguments for Helm.
    pub extra: ExtraArgs,
    /// Whether the releases that depend on it have to go first.
    pub waits_for_dependents: bool,
}

/// What is left to do after a change.
#[derive(Clone, Debug, PartialEq)]
pub enum FollowUp {
    /// Run the `after` hooks of the install, upgrade or rollback that made this revision, and take its label off.
    AfterDeploy(Arc<Release>, HookEvent),
    /// Remove what the uninstall has left, and run the `after` hooks.
    FinishUninstall {
        /// For the hooks.
        event: HookEvent,
        /// Whether the objects have to be gone first.
        waits_for_objects: bool,
    },
    /// Delete the revisions of this uninstalled release.
    Purge(Arc<Release>),
    /// Run the `after` hooks of a release that somebody else has uninstalled.
    AfterRemoval(HookEvent),
}

/// What has come of an action.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Something was written. The next pass starts at once, and observes the result.
    Changed,
    /// The service has reached its goal.
    Settled,
    /// The action waits for another service, a plugin, its turn or a person.
    Waiting(Blocker),
    /// The action was tried, and is tried again after a back-off.
    Failed(Blocker),
    /// The same, and the fault is in what was tried: its revision or a test has failed.
    Broken(Blocker),
    /// The watches have to catch up. Look again after this long, and report nothing yet.
    Postponed(Duration),
}

impl Outcome {
    /// What keeps the service from its goal, if that is to be reported.
    pub fn blocker(&self) -> Option<&Blocker> {
        match self {
            Self::Waiting(blocker) | Self::Failed(blocker) | Self::Broken(blocker) => Some(blocker),
            Self::Changed | Self::Settled | Self::Postponed(_) => None,
        }
    }

    /// Whether the change may still be waiting for what its hooks have begun.
    pub fn may_be_waiting_for_hooks(&self) -> bool {
        matches!(self, Self::Postponed(_) | Self::Waiting(Blocker { reason: Reason::HookWaiting, .. }))
    }

    /// When to make the next pass even if nothing changes.
    pub fn retry(&self) -> Option<Duration> {
        match self {
            Self::Changed => Some(Duration::ZERO),
            Self::Settled => None,
            Self::Waiting(blocker) | Self::Failed(blocker) | Self::Broken(blocker) => blocker.retry,
            Self::Postponed(delay) => Some(*delay),
        }
    }
}
