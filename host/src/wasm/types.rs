//! What plugins are told and what they answer, in the host's own types.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::Mode;
use crate::cluster::{Address, group_of};
use crate::json::{self, Values};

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

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    pub fn of(object: &Value) -> Self {
        Self {
            api_version: json::text(&object["apiVersion"]).into(),
            kind: json::text(&object["kind"]).into(),
            namespace: object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).map(String::from),
            name: json::text(&object["metadata"]["name"]).into(),
        }
    }

    /// Tells the objects of one manifest apart without asking the cluster. `namespace` is the release's.
    pub fn key(&self, namespace: &str) -> [String; 4] {
        let namespace = self.namespace.as_deref().unwrap_or(namespace);
        [&self.kind, group_of(&self.api_version), namespace, &self.name].map(String::from)
    }

    pub fn at(address: &Address) -> Self {
        Self {
            api_version: address.kind.api_version.clone(),
            kind: address.kind.name.clone(),
            namespace: Some(address.namespace.clone()).filter(|it| !it.is_empty()),
            name: address.name.clone(),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(out, "{} {namespace}/{}", self.kind, self.name),
            None => write!(out, "{} {}", self.kind, self.name),
        }
    }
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
pub struct Event {
    pub operation: Operation,
    pub key: String,
    pub version: String,
    pub values: Values,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Proceed,
    Wait { reason: String, retry: Option<Duration> },
    Refuse(String),
}

impl Decision {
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
