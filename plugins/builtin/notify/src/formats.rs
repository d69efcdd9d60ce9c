//! The messages that need no `body`.

use jiff::{SignedDuration, Timestamp};
use shturval_plugin_sdk::notify::{Event, Message, Phase};
use shturval_plugin_sdk::{Result, Service, Value, json};

/// An alert resolves by itself after this long without a reminder. It outlasts a restart of the operator.
const ALERT_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

fn time(event: &Event) -> Result<Timestamp> {
    Ok(Timestamp::from_millisecond(event.time_ms.try_into()?)?)
}

/// The format `json`, which is also what `body` sees as `event`.
pub fn fields(service: &str, event: &Event) -> Result<Value> {
    Ok(json!({
        "service": service,
        "reason": event.reason,
        "type": if event.warning { "Warning" } else { "Normal" },
        "message": event.message,
        "time": format!("{:.0}", time(event)?),
        "version": event.version,
        "revision": event.revision,
        "repeats": event.repeats,
    }))
}

/// For an incoming webhook.
pub fn slack(service: &Service, event: &Event) -> Message {
    let sign = if event.warning { ":warning:" } else { ":white_check_mark:" };
    let repeats =
        if event.repeats > 0 { format!(" ({} times)", event.repeats.saturating_add(1)) } else { String::new() };
    // Slack would take `<!channel>` in a plugin's verdict for a mention.
    let message = event.message.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    Message::json(&json!({"text": format!("{sign} *{}*: {}{repeats}\n{message}", service.name, event.reason)}))
}

/// None for a recovery, since each alert is resolved by its own end.
pub fn alert(service: &Service, event: &Event) -> Result<Option<Message>> {
    if event.recovery {
        return Ok(None);
    }
    let now = time(event)?;
    let end = if event.phase == Phase::Ended { now } else { now.checked_add(ALERT_LIFETIME)? };
    let severity = match (event.warning, service.critical) {
        (true, true) => "critical",
        (true, false) => "warning",
        (false, _) => "info",
    };
    // The labels are what makes it the same alert, so nothing that changes while it stands is among them.
    let alert = json!({
        "labels": {"alertname": event.reason, "service": service.name, "namespace": service.namespace, "severity": severity},
        "annotations": {"summary": event.message, "version": event.version, "revision": event.revision.to_string()},
        "startsAt": now.to_string(),
        "endsAt": end.to_string(),
    });
    Ok(Some(Message { path: "/api/v2/alerts".into(), ..Message::json(&json!([alert])) }))
}
