//! The call `event` of a table case, for plugins that notify.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use shturval_api::Service;
use shturval_sandbox::{Event, Message, Phase, Plugin};
use shturval_util::json::Values;

/// The fields of the WIT record, each of which may be left out.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EventCase {
    reason: String,
    warning: bool,
    recovery: bool,
    phase: PhaseName,
    message: String,
    time_ms: u64,
    version: String,
    revision: u32,
    repeats: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PhaseName {
    #[default]
    Happened,
    Ongoing,
    Ended,
}

impl EventCase {
    /// What the plugin would send. Fails if its grants would not let the operator send it.
    pub async fn ask(self, plugin: &Plugin, service: &Service) -> Result<Value> {
        let Self { reason, warning, recovery, phase, message, time_ms, version, revision, repeats } = self;
        let phase = match phase {
            PhaseName::Happened => Phase::Happened,
            PhaseName::Ongoing => Phase::Ongoing,
            PhaseName::Ended => Phase::Ended,
        };
        let event = Event { reason, warning, recovery, phase, message, time_ms, version, revision, repeats };
        let Some(Message { path, headers, body }) = plugin.compose(service, event).await? else {
            return Ok(json!({"sent": false}));
        };
        plugin.receiver(service)?;
        let headers: Values = headers.into_iter().map(|(name, value)| (name, value.into())).collect();
        let document = serde_json::from_slice::<Value>(&body).ok();
        let body = String::from_utf8_lossy(&body);
        Ok(json!({"sent": true, "path": path, "headers": headers, "body": body, "json": document}))
    }
}
