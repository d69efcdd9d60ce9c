//! Checks a probe's expressions against the variables that its kind has.

use std::collections::HashMap;
use std::time::Duration;

use shturval_cel::{CelValue, Evaluator, NOW, References};

use crate::settings::{Kind, Probe};

pub const RESPONSE: &str = "response";
const RESPONSE_FIELDS: [&str; 5] = ["status", "json", "body", "headers", "duration"];
const NUMBERS: [&str; 2] = ["value", "response.status"];

fn variables(kind: &Kind) -> &'static [&'static str] {
    match kind {
        Kind::Http(_) => &[RESPONSE, NOW],
        Kind::Prometheus(_) => &["value", "labels", NOW],
        Kind::Tcp { .. } => &[NOW],
        Kind::Certificate { .. } => &["notAfter", "notBefore", "subject", "issuer", "dnsNames", NOW],
        Kind::Objects(_) => &["objects", NOW],
    }
}

/// An evaluator with an example of each variable whose type is known.
pub fn with_examples() -> shturval_plugin_sdk::Result<Evaluator> {
    let mut evaluator = Evaluator::new()?;
    let duration = shturval_cel::duration(Duration::ZERO);
    evaluator.set(RESPONSE, HashMap::from([("status", 200.into()), ("body", "".into()), ("duration", duration)]));
    evaluator.set("value", 1.0);
    ["notAfter", "notBefore"].into_iter().for_each(|name| evaluator.set(name, shturval_cel::timestamp(0)));
    ["subject", "issuer"].into_iter().for_each(|name| evaluator.set(name, ""));
    ["dnsNames", "objects"].into_iter().for_each(|name| evaluator.set(name, Vec::<CelValue>::new()));
    Ok(evaluator)
}

/// What `healthy` and `message` each refer to. `evaluator` is from [`with_examples`].
pub fn check(probe: &Probe, evaluator: &Evaluator) -> Result<[References; 2], String> {
    let check = |source: &Option<String>, is_its_type| match source {
        Some(source) => check_one(source, variables(&probe.kind), is_its_type, evaluator),
        None => Ok(References::default()),
    };
    let healthy = check(&probe.healthy, |value| matches!(value, CelValue::Bool(_)));
    let message = check(&probe.message, |value| matches!(value, CelValue::String(_)));
    let hint = "a plain text needs quotes of its own, as in \"'it is down'\", and a number needs string()";
    Ok([
        healthy.map_err(|error| format!("healthy: {error}"))?,
        message.map_err(|error| format!("message: {error}; {hint}"))?,
    ])
}

fn check_one(
    source: &str,
    known: &[&str],
    is_its_type: fn(&CelValue) -> bool,
    evaluator: &Evaluator,
) -> Result<References, String> {
    let mut found = evaluator.check(source)?;
    found.doomed_call.take().map_or(Ok(()), Err)?;
    for path in &found.paths {
        let name = path[0].as_str();
        if !known.contains(&name) {
            return Err(format!("there is no variable `{name}`, only {}", known.join(", ")));
        }
        if let Some(field) = path.get(1).filter(|it| name == RESPONSE && !RESPONSE_FIELDS.contains(&it.as_str())) {
            return Err(format!("`response` has no field `{field}`, only {}", RESPONSE_FIELDS.join(", ")));
        }
    }
    if let Some(name) = found.compared_with_text.iter().map(|path| path.join(".")).find(|it| NUMBERS.contains(&&**it)) {
        return Err(format!("`{name}` is a number, and never equal to a text; leave the quotes out"));
    }
    // What stands in for a missing value need not have that value's type.
    if source.contains("orValue") {
        return Ok(found);
    }
    let advice = match known[0] {
        "value" => "; `value` is a double, so write 100.0 for 100",
        _ if source.contains("duration") || source.contains(NOW) => "; write a length of time as duration('1s')",
        _ => "",
    };
    match evaluator.try_types(source).map_err(|error| error + advice)?.filter(|value| !is_its_type(value)) {
        Some(value) => Err(format!("its result cannot be of the type {}", value.type_of())),
        None => Ok(found),
    }
}

/// The paths in a JSON reply that an expression reads. None if it may read the body in another way.
pub fn json_paths(used: &References) -> Option<Vec<Vec<String>>> {
    let in_json = used.paths.iter().filter(|path| path[0] == RESPONSE && path.get(1).is_some_and(|it| it == "json"));
    (!used.may_read(RESPONSE, "body")).then(|| in_json.map(|path| path[2..].to_vec()).collect())
}
