//! How healthy something is.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The health of an object or a service. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Status {
    /// It works.
    Healthy,
    /// It is paused on purpose.
    Suspended,
    /// It may yet become healthy.
    Progressing,
    /// The release declares it, and the cluster lacks it.
    Missing,
    /// It has failed.
    Degraded,
    /// There is no telling, as when a health check fails.
    Unknown,
}

impl Status {
    /// Whether a service can be ready with this status: only `Healthy` and `Suspended` allow it.
    pub fn allows_readiness(self) -> bool {
        self <= Self::Suspended
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// A health status with its explanation.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    /// How healthy the object or service is.
    pub status: Status,
    /// For a person: what is wrong, or what is awaited.
    pub message: String,
}
