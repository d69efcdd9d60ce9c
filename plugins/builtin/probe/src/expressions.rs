//! Checks a probe's expressions against the variables that its kind has.

use shturval_cel::{Evaluator, NOW, References};

use crate::settings::{Kind, Probe};

pub const RESPONSE: &str = "response";
const RESPONSE_FIELDS: [&str; 5] = ["status", "json", "body", "headers", "duration"];

fn variables(kind: &Kind) -> &'static [&'static str] {
    match kind {
        Kind::Http(_) => &[RESPONSE, NOW],
        Kind::Prometheus(_) => &["value", "labels", NOW],
        Kind::Tcp { .. } => &[NOW],
        Kind::Certificate { .. } => &["notAfter", "notBefore", "subject", "issuer", "dnsNames", NOW],
        Kind::Objects(_) => &["objects", NOW],
    }
}

/// What `healthy` and `message` refer to together.
pub fn check(probe: &Probe, evaluator: &Evaluator) -> Result<References, String> {
    let (known, mut all) = (variables(&probe.kind), References::default());
    for (key, source) in [("healthy", &probe.healthy), ("message", &probe.message)] {
        let Some(source) = source else { continue };
        let hint = if key == "message" { "; a plain text needs quotes of its own, as in \"'it is down'\"" } else { "" };
        let found = evaluator.check(source).map_err(|error| format!("{key}: {error}{hint}"))?;
        for (name, field) in &found.variables {
            if !known.contains(&name.as_str()) {
                return Err(format!("{key}: there is no variable `{name}`, only {}{hint}", known.join(", ")));
            }
            if let Some(field) = field.as_deref().filter(|it| name == RESPONSE && !RESPONSE_FIELDS.contains(it)) {
                return Err(format!("{key}: `response` has no field `{field}`, only {}", RESPONSE_FIELDS.join(", ")));
            }
        }
        all.variables.extend(found.variables);
    }
    Ok(all)
}
