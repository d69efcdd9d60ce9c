//! A named check: the service is healthy while its queue is short enough.

use shturval_plugin_sdk::checks::{Check, Checks, Status, Verdict};
use shturval_plugin_sdk::probing::{HttpRequest, Observation, Target};
use shturval_plugin_sdk::{Result, Service, Value, export_checks, serde_json};

/// The ShturvalPlugin's `spec.settings`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// 100 if unset.
    longest: Option<u64>,
}

impl Checks for Settings {
    /// The operator polls the target. It needs the grant `--http '${name}.${namespace}.svc:80'`.
    fn plan(&self, service: &Service) -> Result<Vec<Check>> {
        let url = format!("http://{}.{}.svc/queue", service.name, service.namespace);
        Ok(vec![Check::new("queue", Target::Http(HttpRequest::get(url)))])
    }

    fn judge(&self, _service: &Service, _name: &str, observation: Observation) -> Result<Verdict> {
        let reply = match observation {
            Observation::Http(reply) if reply.is_success() => reply,
            Observation::Failed(failure) => return Ok(failure.into()),
            _ => return Ok(Verdict::new(Status::Degraded, "the server answers with an error")),
        };
        let queue: Value = serde_json::from_slice(&reply.body)?;
        let Some(length) = queue["length"].as_u64() else {
            return Ok(Verdict::new(Status::Unknown, "the reply has no length"));
        };
        let status = if length <= self.longest.unwrap_or(100) { Status::Healthy } else { Status::Degraded };
        Ok(Verdict::new(status, format!("jobs in the queue: {length}")))
    }
}

export_checks!(Settings);
