//! The setting `body`: a CEL map over `event`, which is sent as JSON.

use shturval_cel::{CelValue, Evaluator, Failure, convert};
use shturval_plugin_sdk::notify::{Event, Phase};
use shturval_plugin_sdk::{Error, Result, Value, json};

use crate::formats;

const EVENT: &str = "event";

/// Finds the mistakes that no event is needed for.
pub fn check(source: &str) -> Result<()> {
    let (reason, message, version) = ("Ready".into(), "ready".into(), "1.0.0".into());
    let (warning, recovery, phase) = (false, true, Phase::Happened);
    let example = Event { reason, message, version, warning, recovery, phase, time_ms: 0, revision: 1, repeats: 0 };
    let fields = formats::fields("example", &example)?;
    let evaluator = evaluator(&fields)?;
    let check = || {
        let found = evaluator.check(source)?;
        found.doomed_call.map_or(Ok(()), Err)?;
        for path in found.paths {
            if path[0] != EVENT || path.get(1).is_some_and(|field| fields.get(field).is_none()) {
                let known: Vec<_> = fields.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
                return Err(format!("there is no `{}`; `{EVENT}` has {}", path.join("."), known.join(", ")));
            }
        }
        evaluator.try_types(source)?.as_ref().map(document).transpose().map(drop)
    };
    check().map_err(|cause| Error::invalid_settings(format!("body: {cause}")))
}

/// The document for an event with these fields.
pub fn evaluate(source: &str, fields: &Value) -> Result<Value> {
    let value = evaluator(fields)?.value(source).map_err(|failure| match failure {
        Failure::Absent(name) => format!("there is no `{name}`"),
        Failure::Other(cause) => cause,
    });
    value.and_then(|value| document(&value)).map_err(|cause| Error::failed(format!("body: {cause}")))
}

fn evaluator(fields: &Value) -> Result<Evaluator> {
    let mut evaluator = Evaluator::new()?;
    evaluator.set(EVENT, convert(fields));
    Ok(evaluator)
}

fn document(value: &CelValue) -> std::result::Result<Value, String> {
    match value {
        CelValue::Map(_) => to_json(value),
        other => {
            Err(format!("it must be a map such as {{'text': event.message}}, but has the type {}", other.type_of()))
        }
    }
}

fn to_json(value: &CelValue) -> std::result::Result<Value, String> {
    Ok(match value {
        CelValue::Null => Value::Null,
        CelValue::Bool(flag) => json!(flag),
        CelValue::Int(number) => json!(number),
        CelValue::UInt(number) => json!(number),
        CelValue::Float(number) => json!(number),
        CelValue::String(text) => json!(**text),
        CelValue::Timestamp(time) => json!(time.to_rfc3339()),
        CelValue::List(items) => items.iter().map(to_json).collect::<std::result::Result<_, _>>()?,
        CelValue::Map(map) => {
            let entries = map.map.iter().map(|(key, value)| Ok((key.to_string(), to_json(value)?)));
            Value::Object(entries.collect::<std::result::Result<_, String>>()?)
        }
        other => return Err(format!("JSON has no type {}", other.type_of())),
    })
}
