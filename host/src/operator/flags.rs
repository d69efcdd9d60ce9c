//! The standard operator's flags, and ours.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, value_parser};
use shturval_api::RollbackPolicy;
use shturval_cluster::Connection;
use shturval_util::units::parse_duration;

use super::logging::LogFlags;

#[derive(Args, Debug)]
#[command(next_help_heading = "Operator options", mut_args = go_boolean)]
pub struct Flags {
    /// Where to serve metrics, such as :8443; 0 is off
    #[arg(long, default_value = "0", value_name = "ADDRESS")]
    pub metrics_bind_address: String,
    /// Serve metrics over HTTPS, to callers that the API server authorises
    #[arg(long, default_value = "true")]
    pub metrics_secure: std::primitive::bool,
    /// The folder of the metrics certificate [default: a self-signed one]
    #[arg(long, default_value = "", hide_default_value = true, value_name = "FOLDER")]
    pub metrics_cert_path: String,
    #[arg(long, default_value = "tls.crt", value_name = "FILE", help = "The certificate in that folder")]
    pub metrics_cert_name: String,
    #[arg(long, default_value = "tls.key", value_name = "FILE", help = "The key in that folder")]
    pub metrics_cert_key: String,
    /// Where to serve /healthz and /readyz; 0 is off
    #[arg(long, default_value = ":8081", value_name = "ADDRESS")]
    pub health_probe_bind_address: String,
    /// Where to serve the webhooks, unless ENABLE_WEBHOOKS is false
    #[arg(long, default_value = ":9443", value_name = "ADDRESS")]
    pub webhook_bind_address: String,
    /// The folder of the webhook certificate [default: /tmp/k8s-webhook-server/serving-certs]
    #[arg(long, default_value = "", hide_default_value = true, value_name = "FOLDER")]
    pub webhook_cert_path: String,
    #[arg(long, default_value = "tls.crt", value_name = "FILE", help = "The certificate in that folder")]
    pub webhook_cert_name: String,
    #[arg(long, default_value = "tls.key", value_name = "FILE", help = "The key in that folder")]
    pub webhook_cert_key: String,
    /// Offer HTTP/2 on the metrics and webhook servers
    #[arg(long, default_value = "false")]
    pub enable_http2: std::primitive::bool,
    /// Run the controllers only while holding the Lease
    #[arg(long, default_value = "false")]
    pub leader_elect: std::primitive::bool,
    /// The folder for repositories.yaml
    #[arg(long, default_value = "/helm", value_name = "FOLDER")]
    pub repo_config: PathBuf,
    /// The folder for charts, compiled plugins and temporary files
    #[arg(long, default_value = "/helm", value_name = "FOLDER")]
    pub repo_cache: PathBuf,
    /// How long a change waits for Helm, for each hook, and for its objects
    #[arg(long, default_value = "5m", value_parser = positive, value_name = "DURATION")]
    pub helm_timeout: Duration,
    /// How many releases are changed at once
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=1000), value_name = "COUNT")]
    pub max_concurrent_reconciles: u32,
    /// How many revisions of a release are kept
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=1000), value_name = "COUNT")]
    pub max_history: u32,
    /// With auto, verify each upgrade and take a bad one back, unless a service's annotation says otherwise
    #[arg(long, default_value = "off", num_args = 0..=1, default_missing_value = "auto", value_name = "off|auto")]
    #[arg(value_parser = rollback_policy)]
    pub rollback: RollbackPolicy,
    /// How long another tool may leave a release pending before it is rolled back
    #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
    pub pending_timeout: Duration,
    /// How long other releases stay unchanged after the operator's own has changed
    #[arg(long, default_value = "1m", value_parser = parse_duration, value_name = "DURATION")]
    pub self_update_pause: Duration,
    /// How long services, patches and plugins must stay unchanged before a release changes; 0 is off
    #[arg(long, default_value = "1s", value_parser = parse_duration, value_name = "DURATION")]
    pub settle_time: Duration,
    /// How often indexes are fetched and every object is looked at again
    #[arg(long, default_value = "10m", value_parser = positive, value_name = "DURATION")]
    pub resync_interval: Duration,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub log: LogFlags,
}

fn positive(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(!duration.is_zero(), "must be longer than 0");
    Ok(duration)
}

fn rollback_policy(text: &str) -> Result<RollbackPolicy> {
    Ok(serde_json::from_value(text.into())?)
}

/// `--flag` and `--flag=false`, as Go has them. The fields spell their type out so that clap takes a value for them.
fn go_boolean(arg: Arg) -> Arg {
    if !["metrics_secure", "enable_http2", "leader_elect", "zap_devel"].contains(&arg.get_id().as_str()) {
        return arg;
    }
    let arg = arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).default_missing_value("true");
    arg.value_parser(BoolishValueParser::new()).value_name("BOOL").hide_possible_values(true)
}

/// Go also takes a long flag with one dash.
pub fn with_double_dashes(argument: OsString) -> OsString {
    match argument.to_str().and_then(|text| text.strip_prefix('-')) {
        Some(name) if name.len() > 1 && name.starts_with(|it: char| it.is_ascii_lowercase()) => {
            format!("--{name}").into()
        }
        _ => argument,
    }
}
