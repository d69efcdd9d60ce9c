//! What notify plugins are told about a service: each of its Events, when a warning still stands or has ended, and when
//! it is ready again.

use k8s_openapi::jiff::Timestamp;
use shturval_api::condition::{Conditions, READY};
use shturval_api::{Reason, ServiceStatus};

use crate::notices::{self, Notice};

/// Where a warning is in its life. Anything else only happens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// It has just happened, or begun.
    Happened,
    /// It still stands.
    Ongoing,
    /// It no longer does.
    Ended,
}

/// One thing to tell.
#[derive(Clone, Debug, PartialEq)]
pub struct Bulletin {
    /// What it is about.
    pub notice: Notice,
    /// Whether it begins, goes on or ends.
    pub phase: Phase,
    /// Whether the service is ready again after a warning.
    pub is_recovery: bool,
    /// Whether it comes from a condition, and so is the same news whatever its message says.
    pub is_state: bool,
    /// When.
    pub time: Timestamp,
    /// The chart version at that time.
    pub version: String,
    /// The revision at that time, or 0.
    pub revision: u32,
    /// How many earlier ones it stands for.
    pub repeats: u32,
}

/// What has been told of one service.
#[derive(Default)]
pub struct Herald {
    conditions: Conditions,
    version: String,
    revision: u32,
    /// Whether it has been unready with a warning since it was last ready.
    is_troubled: bool,
}

impl Herald {
    /// Takes in a new status, and returns what is news in it.
    pub fn update(&mut self, status: &ServiceStatus, now: Timestamp) -> Vec<Bulletin> {
        let old = std::mem::replace(&mut self.conditions, status.conditions.clone());
        self.version.clone_from(&status.current_version);
        self.revision = status.revision.and_then(|revision| revision.try_into().ok()).unwrap_or_default();
        let (before, after) = (notices::warnings(&old), notices::warnings(&self.conditions));
        let lacks = |all: &[Notice], one: &Notice| all.iter().all(|it| it.reason != one.reason);
        let ended = before.iter().filter(|it| lacks(&after, it)).map(|it| (it.clone(), Phase::Ended));
        let begun = after.iter().filter(|it| lacks(&before, it)).cloned();
        let others = notices::transitions(&old, &self.conditions).into_iter();
        let others = others.filter(|it| !it.is_warning && it.reason != Reason::Ready);
        let all = ended.chain(begun.chain(others).map(|notice| (notice, Phase::Happened)));
        let mut news: Vec<_> = all.map(|(notice, phase)| self.bulletin(notice, phase, now)).collect();

        if let Some(message) = ready_message(&self.conditions).filter(|_| ready_message(&old).is_none()) {
            let ready = self.bulletin(Notice::normal(Reason::Ready, message), Phase::Happened, now);
            news.push(Bulletin { is_recovery: self.is_troubled, ..ready });
        }
        self.is_troubled = !status.ready && (self.is_troubled || !after.is_empty());
        news
    }

    /// The warnings that stand, each in this phase.
    pub fn standing(&self, phase: Phase, now: Timestamp) -> Vec<Bulletin> {
        notices::warnings(&self.conditions).into_iter().map(|notice| self.bulletin(notice, phase, now)).collect()
    }

    /// For an Event that is in no condition.
    pub fn event(&self, notice: Notice, now: Timestamp) -> Bulletin {
        Bulletin { is_state: false, ..self.bulletin(notice, Phase::Happened, now) }
    }

    fn bulletin(&self, notice: Notice, phase: Phase, time: Timestamp) -> Bulletin {
        let (version, revision) = notice.release.clone().unwrap_or((self.version.clone(), self.revision));
        Bulletin { notice, phase, is_recovery: false, is_state: true, time, version, revision, repeats: 0 }
    }
}

fn ready_message(conditions: &Conditions) -> Option<&str> {
    conditions.get(READY).filter(|ready| ready.reason == Reason::Ready.to_string()).map(|ready| &*ready.message)
}

#[cfg(test)]
mod tests {
    use shturval_api::condition::{INSTALL, Stamp};

    use super::*;

    #[test]
    fn a_warning_begins_stands_and_ends_and_only_then_is_ready_a_recovery() {
        let (mut herald, now) = (Herald::default(), Timestamp::UNIX_EPOCH);
        let describe = |all: Vec<Bulletin>| {
            let describe =
                |it: Bulletin| format!("{} {:?}{}", it.notice.reason, it.phase, ["", "!"][it.is_recovery as usize]);
            all.into_iter().map(describe).collect::<Vec<_>>().join(", ")
        };
        for (reason, news, standing) in [
            (Reason::Installing, "", ""),
            (Reason::Ready, "Ready Happened", ""),
            (Reason::RolloutVerifying, "RolloutVerifying Happened", ""),
            (Reason::RolloutRejected, "RolloutRejected Happened", "RolloutRejected Ongoing"),
            (Reason::RolloutRejected, "", "RolloutRejected Ongoing"),
            (Reason::Upgrading, "RolloutRejected Ended", ""),
            (Reason::Ready, "Ready Happened!", ""),
            (Reason::Ready, "", ""),
        ] {
            let mut status = ServiceStatus { ready: reason == Reason::Ready, ..ServiceStatus::default() };
            for kind in [INSTALL, READY] {
                status.conditions.set(kind, status.ready, reason, "", Stamp { generation: 1, time: now });
            }
            assert_eq!(describe(herald.update(&status, now)), news, "{reason}");
            assert_eq!(describe(herald.standing(Phase::Ongoing, now)), standing, "{reason}");
        }
    }
}
