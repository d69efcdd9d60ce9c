//! One entry of `probes`, as users write it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use shturval_plugin_sdk::Value;
use shturval_plugin_sdk::checks::Status;

const KINDS: &str = "http, prometheus, tcp, certificate and objects";
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// The interface counts milliseconds in 32 bits.
const LONGEST_DURATION: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A probe whose entry has the right shape. The operator checks its name, addresses and times against its limits.
pub struct Probe {
    pub name: String,
    pub every: Duration,
    pub timeout: Duration,
    pub kind: Kind,
    pub healthy: Option<String>,
    pub message: Option<String>,
    pub when_empty: Option<Status>,
}

/// What a probe looks at.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Kind {
    Http(Http),
    Prometheus(Prometheus),
    Tcp { address: String },
    Certificate { secret: Option<String>, address: Option<String> },
    Objects(Objects),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http {
    pub url: String,
    pub method: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub body: String,
    pub secret: Option<String>,
    #[serde(default)]
    pub insecure: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prometheus {
    pub url: String,
    pub query: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub secret: Option<String>,
    #[serde(default)]
    pub insecure: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Objects {
    pub api_version: String,
    pub kind: String,
    pub name: Option<String>,
    pub labels: Option<String>,
}

impl Probe {
    /// The error starts with the field that is wrong.
    pub fn read(entry: &Value) -> Result<Self, String> {
        let mut fields = entry.as_object().ok_or("it must be a map")?.clone();
        fields.retain(|_, value| !value.is_null());
        let mut text = |key: &str| match fields.remove(key) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            // YAML makes these of `healthy: true` and `every: 30`.
            Some(plain @ (Value::Bool(_) | Value::Number(_))) if key != "name" => Ok(Some(plain.to_string())),
            Some(_) => Err(format!("{key}: it must be a string")),
        };
        let name = text("name")?.ok_or("`name` is required")?;
        let every = text("every")?.map_or(Ok(DEFAULT_INTERVAL), |text| duration("every", &text))?;
        let timeout = text("timeout")?.map_or(Ok(DEFAULT_TIMEOUT), |text| duration("timeout", &text))?;
        let (healthy, message) = (text("healthy")?, text("message")?);
        let when_empty = text("whenEmpty")?.as_deref().map(status).transpose()?;

        if let Some(key) = fields.keys().find(|key| !KINDS.split([' ', ',']).any(|kind| kind == *key)) {
            return Err(match key.as_str() {
                "for" | "enforcement" | "failurePolicy" => format!("`{key}` belongs in `spec`, beside `settings`"),
                _ => {
                    format!("there is no key `{key}`, only name, every, timeout, healthy, message, whenEmpty, {KINDS}")
                }
            });
        }
        let keys = fields.keys().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ");
        let kind = match fields.len() {
            0 => Err(format!("give one of {KINDS}")),
            1 => Kind::deserialize(Value::Object(fields)).map_err(|error| format!("{keys}: {error}")),
            _ => Err(format!("it has {keys}, but takes one of {KINDS}")),
        }?;
        let is_query = matches!(kind, Kind::Prometheus(_) | Kind::Objects(_));
        if is_query && healthy.is_none() {
            return Err("`healthy` is required".into());
        }
        if !is_query && when_empty.is_some() {
            return Err("whenEmpty: it is only for prometheus and objects".into());
        }
        Ok(Self { name, every, timeout, kind, healthy, message, when_empty })
    }
}

fn duration(key: &str, text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    parsed
        .filter(|duration| *duration <= LONGEST_DURATION)
        .ok_or_else(|| format!("{key}: {text:?} is not a duration such as 30s or 1h30m, of at most 720h"))
}

fn status(text: &str) -> Result<Status, String> {
    let found = Status::ALL.into_iter().find(|status| status.name() == text);
    found.ok_or_else(|| format!("whenEmpty: {text:?} is none of {}", Status::ALL.map(Status::name).join(", ")))
}
