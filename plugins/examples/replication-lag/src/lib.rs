//! A named check that compares two servers: the replica may be only so far behind the primary.

use std::time::Duration;

use shturval_plugin_sdk::checks::{Check, Checks, Status, Verdict};
use shturval_plugin_sdk::probing::{self, HttpRequest, Observation, Target};
use shturval_plugin_sdk::{Result, Service, export_checks};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Replication {
    /// Each of the two URLs answers with a position, as a plain number.
    primary: String,
    replica: String,
    /// The operator logs in with it. The plugin never sees what it holds.
    secret: Option<String>,
    longest_lag: u64,
    period_seconds: Option<u64>,
}

impl Replication {
    fn target(&self, url: &str) -> Target {
        Target::Http(HttpRequest { secret: self.secret.clone(), ..HttpRequest::get(url) })
    }
}

/// Fails with the verdict on a server that gives none.
fn position(observation: Observation) -> std::result::Result<u64, Verdict> {
    let number = match observation {
        Observation::Failed(failure) => return Err(failure.into()),
        Observation::Http(reply) if reply.is_success() => String::from_utf8_lossy(&reply.body).trim().parse().ok(),
        _ => None,
    };
    number.ok_or_else(|| Verdict::new(Status::Degraded, "a server gives no position"))
}

impl Checks for Replication {
    fn plan(&self, _: &Service) -> Result<Vec<Check>> {
        let period = Duration::from_secs(self.period_seconds.unwrap_or(30));
        Ok(vec![Check::new("lag", self.target(&self.replica)).every(period)])
    }

    fn judge(&self, _: &Service, _: &str, replica: Observation) -> Result<Verdict> {
        let lag = || {
            let replica = position(replica)?;
            Ok(position(probing::observe(&self.target(&self.primary)))?.saturating_sub(replica))
        };
        Ok(match lag() {
            Ok(lag) => {
                let status = if lag <= self.longest_lag { Status::Healthy } else { Status::Degraded };
                Verdict::new(status, format!("the replica is {lag} behind"))
            }
            Err(verdict) => verdict,
        })
    }
}

export_checks!(Replication);
