//! Logs, configured by the flags of controller-runtime's zap logger.

use std::io::IsTerminal;

use k8s_openapi::jiff::Timestamp;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::prelude::*;

#[derive(clap::Args, Debug)]
pub struct LogFlags {
    /// True is text at level debug, false is JSON at level info [default: text at level info]
    #[arg(long)]
    zap_devel: Option<bool>,
    /// The format of a log line
    #[arg(long, value_parser = ["console", "json"], value_name = "FORMAT")]
    zap_encoder: Option<String>,
    /// debug, info, warn, error or panic; a number above 0 is debug
    #[arg(long, value_parser = level, value_name = "LEVEL")]
    zap_log_level: Option<LevelFilter>,
    /// Accepted and ignored: errors carry their causes instead of stack traces
    #[arg(long, value_name = "LEVEL")]
    zap_stacktrace_level: Option<String>,
    /// The format of a log line's time
    #[arg(long, default_value = "rfc3339", value_parser = ["epoch", "millis", "nano", "nanos", "iso8601", "rfc3339", "rfc3339nano"], value_name = "FORMAT")]
    zap_time_encoding: String,
}

fn level(text: &str) -> Result<LevelFilter, String> {
    match text.to_ascii_lowercase().as_str() {
        "info" | "0" => Ok(LevelFilter::INFO),
        "warn" => Ok(LevelFilter::WARN),
        "error" | "panic" => Ok(LevelFilter::ERROR),
        other if other == "debug" || other.parse::<u8>().is_ok() => Ok(LevelFilter::DEBUG),
        _ => Err("must be debug, info, warn, error, panic or a number".into()),
    }
}

struct Clock(String);

impl FormatTime for Clock {
    fn format_time(&self, out: &mut Writer) -> std::fmt::Result {
        let now = Timestamp::now();
        match self.0.as_str() {
            "epoch" => write!(out, "{:.6}", now.as_duration().as_secs_f64()),
            "millis" => write!(out, "{}", now.as_millisecond()),
            "nano" | "nanos" => write!(out, "{}", now.as_nanosecond()),
            "rfc3339nano" => write!(out, "{now:.9}"),
            _ => write!(out, "{now:.3}"),
        }
    }
}

/// What the names of all our crates start with.
const OUR_CRATES: &str = "shturval_";

impl LogFlags {
    pub fn install(&self) {
        let level = self.zap_log_level.unwrap_or(if self.zap_devel == Some(true) {
            LevelFilter::DEBUG
        } else {
            LevelFilter::INFO
        });
        let is_json = self.zap_encoder.as_ref().map_or(self.zap_devel == Some(false), |encoder| encoder == "json");
        // Libraries stay silent at every level: they log requests and replies, which may hold secrets.
        let filter = Targets::new().with_target(OUR_CRATES, level);
        let format = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .with_timer(Clock(self.zap_time_encoding.clone()));
        let format = match is_json {
            true => format.json().flatten_event(true).with_span_list(false).boxed(),
            false => format.with_ansi(std::io::stderr().is_terminal() && crate::terminal::allows_colour()).boxed(),
        };
        tracing_subscriber::registry().with(format.with_filter(filter)).init();
    }
}
