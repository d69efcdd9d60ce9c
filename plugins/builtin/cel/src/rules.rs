//! One set of expressions, and the verdict that they give.

use serde::Deserialize;
use shturval_cel::{Evaluator, Failure};
use shturval_plugin_sdk::health::{Opinion, Status};
use shturval_plugin_sdk::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rules {
    #[serde(default)]
    pub api_version: String,
    #[serde(default)]
    pub kind: String,
    /// No opinion unless this is true.
    #[serde(default)]
    when: String,
    #[serde(default)]
    suspended: String,
    #[serde(default)]
    in_progress: String,
    #[serde(default)]
    failed: String,
    #[serde(default)]
    current: String,
    #[serde(default)]
    message: String,
}

impl Rules {
    /// In the order in which they are tried.
    fn tests(&self) -> [(&str, &str, Status); 4] {
        [
            ("suspended", &self.suspended, Status::Suspended),
            ("inProgress", &self.in_progress, Status::Progressing),
            ("failed", &self.failed, Status::Degraded),
            ("current", &self.current, Status::Healthy),
        ]
    }

    pub fn validate(&self, place: &str, evaluator: &Evaluator) -> Result<()> {
        if self.current.is_empty() {
            return Err(Error::invalid_settings(format!("{place}: `current` is required")));
        }
        let sources = self.tests().into_iter().map(|(key, source, _)| (key, source));
        for (key, source) in
            sources.chain([("when", &*self.when), ("message", &*self.message)]).filter(|(_, it)| !it.is_empty())
        {
            evaluator.check(source).map_err(|error| Error::invalid_settings(format!("{place}: {key}: {error}")))?;
        }
        Ok(())
    }

    pub fn applies(&self, place: &str, evaluator: &Evaluator) -> Result<bool> {
        match if self.when.is_empty() { Ok(true) } else { evaluator.holds(&self.when) } {
            Ok(applies) => Ok(applies),
            Err(Failure::Absent(_)) => Ok(false),
            Err(Failure::Other(error)) => Err(Error::failed(format!("{place}: when: {error}"))),
        }
    }

    pub fn judge(&self, place: &str, evaluator: &Evaluator, stale: bool) -> Result<Opinion> {
        // A message is a courtesy: one that cannot be worked out must not cost the verdict.
        let verdict = |status, otherwise: String| {
            let custom =
                Some(&self.message).filter(|source| !source.is_empty()).and_then(|source| evaluator.text(source));
            Ok(Opinion::new(status, custom.unwrap_or(otherwise)))
        };
        for (key, source, status) in self.tests() {
            // After `suspended`, because a suspended controller may never catch up.
            if stale && status != Status::Suspended {
                return Ok(Opinion::progressing("its controller has not seen the latest spec yet"));
            }
            if source.is_empty() {
                continue;
            }
            match evaluator.holds(source) {
                Ok(true) if status == Status::Healthy => return verdict(status, String::new()),
                Ok(true) => return verdict(status, format!("`{key}` is true")),
                Ok(false) => {}
                Err(Failure::Absent(_)) if status == Status::Suspended => {}
                // Flux keeps waiting too: a new object has no status yet.
                Err(Failure::Absent(field)) => {
                    return Ok(Opinion::progressing(format!(
                        "`{key}` needs the field {field}, which is not there yet"
                    )));
                }
                Err(Failure::Other(error)) => return Err(Error::failed(format!("{place}: {key}: {error}"))),
            }
        }
        verdict(Status::Progressing, "`current` is not true yet".into())
    }
}
