//! How a step fails.

use std::fmt;

/// Why a step has not been carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// What follows from it.
    pub kind: FaultKind,
    /// It may quote a secret, and has to be masked before it is shown.
    pub message: String,
}

/// What a fault means for its change. Of several, the greatest decides.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum FaultKind {
    /// The same step may work in a moment.
    Passing,
    /// The change gives way to the one that the service now asks for.
    Withdrawn,
    /// The change ends, through no fault of its revision.
    Inconclusive,
    /// The change has not begun, because it needs an approval.
    Unapproved,
    /// The release does not fit its Secret, which no retry will change.
    TooLarge,
    /// The cluster does not take an object.
    Refused,
    /// A hook has outlasted the time-out, and is still running.
    Overdue,
    /// A hook has failed, or an object has not become ready.
    Failed,
    /// What the pass has read is too old. The next one goes on.
    Outdated,
    /// The change is no longer this process's, which writes nothing more for it.
    Lost,
}

impl FaultKind {
    /// A fault of this kind.
    pub fn because(self, message: impl fmt::Display) -> Fault {
        Fault { kind: self, message: format!("{message:#}") }
    }

    /// Whether the change is left as it is, for another pass or process.
    pub fn is_handover(self) -> bool {
        matches!(self, Self::Outdated | Self::Lost)
    }

    /// Whether the revision is to blame.
    pub fn is_revisions(self) -> bool {
        matches!(self, Self::Refused | Self::Overdue | Self::Failed)
    }
}

impl Fault {
    /// The same, with what was being done in front.
    pub fn during(self, activity: impl fmt::Display) -> Self {
        Self { message: format!("{activity}: {}", self.message), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
