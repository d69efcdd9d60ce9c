//! What plugins are told and what they answer, in the host's own types.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shturval_util::json::Values;

use crate::object::ObjectRef;
use crate::service::Mode;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Merged {
    pub mode: Mode,
    pub mode_set_by: Option<String>,
    pub values: Values,
    pub applied: Vec<String>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Status {
    Healthy,
    Suspended,
    Progressing,
    Missing,
    Degraded,
    Unknown,
}

impl Status {
    pub fn allows_readiness(self) -> bool {
        self <= Self::Suspended
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub status: Status,
    pub message: String,
}

#[derive(Clone, Debug, Default)]
pub struct Opinion {
    pub verdict: Option<Verdict>,
    pub recheck: Option<Duration>,
}

pub struct Judged<'a> {
    pub reference: ObjectRef,
    /// As JSON. None if it does not exist.
    pub object: Option<&'a str>,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Install,
    Upgrade,
    Uninstall,
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug)]
pub struct HookEvent {
    pub operation: Operation,
    pub key: String,
    pub version: String,
    pub values: Values,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    Proceed,
    Wait { reason: String, retry: Option<Duration> },
    Refuse(String),
}

impl Gate {
    /// Its name and its reason.
    pub fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Proceed => ("proceed", ""),
            Self::Wait { reason, .. } => ("wait", reason),
            Self::Refuse(reason) => ("refuse", reason),
        }
    }
}

/// Already checked against the plugin's `write` grant.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Writes {
    pub apply: Vec<Value>,
    pub delete: Vec<ObjectRef>,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.apply.is_empty() && self.delete.is_empty()
    }
}
