//! Everything about a change short of making it: the chart, the final values, and what the hooks say.

mod chart;
mod deploy;
mod error_text;
mod errors;
mod needless;
mod passwords;
mod rollback;

use shturval_api::{Blocker, ExtraArgs, HookEvent, Reason};
use shturval_artifacts::Archive;
use shturval_policy::action::{Change, FollowUp, Recovery, Resume, Rollback, Uninstall};
use shturval_policy::decide::uninstall_event;
use shturval_policy::release::{Labels, Release, State};
use shturval_sandbox::Selection;

use crate::hooks::HookAnswers;
use crate::pass::Pass;
use crate::resolve::Resolved;

pub use self::chart::{Chart, ChartSupply, fetch};
pub use self::deploy::PreparedDeploy;
pub(crate) use self::deploy::Rendered;
pub use self::needless::find_effect;
pub use self::rollback::PreparedRollback;

/// A change that only has to be executed. Nothing has been written yet.
pub enum Prepared<'a> {
    /// An install or an upgrade.
    Deploy(Box<PreparedDeploy<'a>>),
    /// The start of an uninstall.
    Uninstall(PreparedUninstall<'a>),
    /// The way out of a pending revision.
    Recover(&'a Recovery),
    /// The way back from rejected inputs.
    RollBack(PreparedRollback<'a>),
    /// An upgrade that would change nothing. The revision with this number only gets these labels.
    Relabel(u32, Labels),
    /// The tests of this revision.
    Test(&'a Release, &'a ExtraArgs),
    /// It needs no preparation.
    FollowUp(&'a FollowUp),
}

/// An uninstall whose hooks have been asked.
pub struct PreparedUninstall<'a> {
    /// What was decided.
    pub uninstall: &'a Uninstall,
    /// What the hooks were told.
    pub event: HookEvent,
    /// What they have answered.
    pub answers: HookAnswers,
}

/// Prepares a change. The hooks are asked, and [`Prepared::hook_blocker`] says whether they allow it.
pub async fn prepare<'a>(
    pass: &Pass<'_>,
    resolved: &'a Resolved,
    change: &'a Change,
    supply: ChartSupply,
) -> Result<Prepared<'a>, Blocker> {
    Ok(match change {
        Change::Deploy(deploy) => {
            let mut prepared = deploy::prepare(pass, resolved, deploy, supply).await?;
            // First, so that no backup is made for nothing.
            if let Some((revision, labels)) = needless::labels_instead(pass, &prepared).await {
                return Ok(Prepared::Relabel(revision, labels));
            }
            pass.hooks(prepared.chart.source()).before(&prepared.event, &mut prepared.answers).await?;
            Prepared::Deploy(Box::new(prepared))
        }
        Change::Uninstall(uninstall) => {
            let release = &uninstall.release;
            let event = uninstall_event(&pass.snapshot, &release.version, &release.values);
            let mut answers = HookAnswers::default();
            pass.hooks(pass.stored_chart(release)).before(&event, &mut answers).await?;
            Prepared::Uninstall(PreparedUninstall { uninstall, event, answers })
        }
        Change::Recover(recovery) => Prepared::Recover(recovery),
        Change::RollBack(rollback) => Prepared::RollBack(rollback::prepare(pass, rollback).await?),
        Change::Test(release, extra) => Prepared::Test(release, extra),
        Change::FollowUp(follow_up) => Prepared::FollowUp(follow_up),
    })
}

impl Prepared<'_> {
    /// The refusal or the wait of a hook.
    pub fn hook_blocker(&self, selection: &Selection) -> Option<Blocker> {
        self.answers()?.blocker(selection)
    }

    /// Whether a hook waits for what its writes will bring about, and nothing else holds those back.
    pub fn has_writes_to_wait_for(&self, selection: &Selection) -> bool {
        self.hook_blocker(selection).is_some() && self.answers().is_some_and(|it| !it.due_writes().is_empty())
    }

    /// What the `before` hooks have answered. None for a change that has none.
    pub(crate) fn answers(&self) -> Option<&HookAnswers> {
        match self {
            Self::Deploy(prepared) => Some(&prepared.answers),
            Self::Uninstall(PreparedUninstall { answers, .. }) | Self::RollBack(PreparedRollback { answers, .. }) => {
                Some(answers)
            }
            Self::Recover(..) | Self::Relabel(..) | Self::Test(..) | Self::FollowUp(_) => None,
        }
    }

    /// What the status has to say before the change begins. None if it is not worth a status.
    pub fn announcement(&self) -> Option<Blocker> {
        let (reason, message) = match self {
            Self::Deploy(prepared) => {
                let Archive { name, version, .. } = &*prepared.chart.archive;
                match prepared.deploy.difference {
                    Some(difference) => (Reason::Upgrading, format!("upgrading to {name} {version}: {difference}")),
                    None => (Reason::Installing, format!("installing {name} {version}")),
                }
            }
            Self::Recover(Recovery::RollBack(revision, _)) => {
                (Reason::ReleaseRollback, format!("an operation was cut off; rolling back to revision {revision}"))
            }
            Self::Recover(Recovery::Resume(Resume { revision, .. })) => {
                let reason = match revision.state {
                    State::PendingInstall => Reason::Installing,
                    State::PendingRollback => Reason::ReleaseRollback,
                    _ => Reason::Upgrading,
                };
                (reason, format!("going on with revision {}, which was not finished", revision.revision))
            }
            Self::Recover(Recovery::Discard(revision)) => {
                (Reason::Upgrading, format!("giving up revision {revision}, once its hooks have no Pods running"))
            }
            Self::Recover(Recovery::MarkFailed(_)) => {
                (Reason::ReleaseRollback, "an operation was cut off; it is marked as failed and tried again".into())
            }
            Self::RollBack(PreparedRollback { rollback: Rollback { target, verdict, .. }, .. }) => {
                (Reason::ReleaseRollback, format!("rolling back to revision {target}, because {verdict}"))
            }
            Self::Test(release, _) => {
                (Reason::RolloutVerifying, format!("verifying revision {}: its tests are running", release.revision))
            }
            // Before a purge, the status stores that the `after` hooks have run. A restart would otherwise run them
            // again, without the release's values.
            Self::Uninstall(PreparedUninstall { uninstall: Uninstall { release, .. }, .. })
            | Self::FollowUp(FollowUp::Purge(release)) => {
                (Reason::ServiceUninstalling, format!("uninstalling {} {}", release.chart, release.version))
            }
            Self::FollowUp(_) | Self::Relabel(..) => return None,
        };
        Some(Blocker::new(reason, message))
    }
}
