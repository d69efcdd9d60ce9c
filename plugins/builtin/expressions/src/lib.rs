//! The CEL that the built-in plugins share: the standard library, the extensions that Flux enables, and `now`.

mod library;
mod references;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use cel::Value as CelValue;
use cel::parser::{Expression, PrattParser};
use cel::{Context, Env, ExecutionError};
use shturval_plugin_sdk::{Result, Value, Values, host};

pub use self::references::References;

/// The variable that every expression has.
pub const NOW: &str = "now";

/// Why an expression has no value.
pub enum Failure {
    /// It names a variable or a field that is not there.
    Absent(String),
    /// Anything else, for a person.
    Other(String),
}

/// Evaluates expressions over some variables.
pub struct Evaluator {
    env: Arc<Env>,
    context: Context<'static, 'static>,
    /// Whether it is only for expressions without calls.
    is_plain: bool,
}

impl Evaluator {
    /// One with no variables but `now`.
    pub fn new() -> Result<Self> {
        let env = Arc::new(library::environment()?);
        let mut context = Context::with_env(env.clone());
        library::add_functions(&mut context)?;
        Ok(Self { env, context, is_plain: false })
    }

    /// One for these expressions alone. Setting up the functions and the parser takes most of a call's time, and a
    /// plain comparison needs little of that.
    pub fn for_sources<'a>(sources: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        if sources.into_iter().any(|source| source.contains(['(', '?', '`'])) {
            return Self::new();
        }
        let env = Arc::new(Env::default());
        Ok(Self { context: Context::with_env(env.clone()), env, is_plain: true })
    }

    /// One in which each of these fields is a variable. `status: null` is a status that is not there yet.
    pub fn with(fields: &Values) -> Result<Self> {
        let mut evaluator = Self::new()?;
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            evaluator.set(name, convert(value));
        }
        Ok(evaluator)
    }

    /// Adds or replaces a variable.
    pub fn set(&mut self, name: &str, value: impl Into<CelValue>) {
        self.context.add_variable_from_value(name, value);
    }

    /// Finds what is wrong with an expression whatever its variables hold, and else says what it refers to.
    pub fn check(&self, source: &str) -> std::result::Result<References, String> {
        References::of(&self.compile(source)?, &self.context)
    }

    /// Parses an expression.
    pub fn compile(&self, source: &str) -> std::result::Result<Expression, String> {
        // The usual parser takes a millisecond to start. The other knows no macros of ours, nor of the extensions.
        let parsed = if self.is_plain { PrattParser::new().parse(source) } else { self.env.parser().parse(source) };
        parsed.map_err(|errors| match errors.errors.first() {
            Some(error) => format!("line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
            None => errors.to_string(),
        })
    }

    /// The value of an expression.
    pub fn value(&self, source: &str) -> std::result::Result<CelValue, Failure> {
        self.evaluate(&self.compile(source).map_err(Failure::Other)?)
    }

    /// The value of a condition.
    pub fn holds(&self, source: &str) -> std::result::Result<bool, Failure> {
        self.test(&self.compile(source).map_err(Failure::Other)?)
    }

    /// The same for a condition that is tried many times.
    pub fn test(&self, program: &Expression) -> std::result::Result<bool, Failure> {
        match self.evaluate(program)? {
            CelValue::Bool(answer) => Ok(answer),
            other => {
                Err(Failure::Other(format!("the result must be true or false, but has the type {}", other.type_of())))
            }
        }
    }

    /// The value of an expression, if it has one and that is a string.
    pub fn text(&self, source: &str) -> Option<String> {
        match self.evaluate(&self.compile(source).ok()?) {
            Ok(CelValue::String(text)) => Some(text.to_string()),
            _ => None,
        }
    }

    /// Tries an expression on the variables as examples of their types. Fails if it could work on no other values
    /// either. Returns its value, if it has one.
    pub fn try_types(&self, source: &str) -> std::result::Result<Option<CelValue>, String> {
        use ExecutionError::{NoSuchOverload, UnsupportedBinaryOperator, ValuesNotComparable};
        match self.execute(&self.compile(source)?) {
            Err(error @ (NoSuchOverload(_) | UnsupportedBinaryOperator(..) | ValuesNotComparable(..))) => {
                Err(describe(error))
            }
            other => Ok(other.ok()),
        }
    }

    fn execute(&self, program: &Expression) -> cel::ResolveResult {
        let mut context = self.context.new_inner_scope();
        // The operator calls a check that has read the clock again and again, so the others must not read it.
        if program.references().has_variable(NOW) && self.context.get_variable(NOW).is_none() {
            let now = chrono::DateTime::from_timestamp_millis(host::now().as_millis() as i64).unwrap_or_default();
            context.add_variable_from_value(NOW, CelValue::Timestamp(now.fixed_offset()));
        }
        context.resolve(program)
    }

    fn evaluate(&self, program: &Expression) -> std::result::Result<CelValue, Failure> {
        self.execute(program).map_err(|error| match error {
            ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name) => {
                Failure::Absent(name.to_string())
            }
            other => Failure::Other(describe(other)),
        })
    }
}

/// The library's own messages quote values, which may be secret, or a whole object.
fn describe(error: ExecutionError) -> String {
    use ExecutionError::*;
    match error {
        UnsupportedBinaryOperator(operator, a, b) => {
            format!("the operator '{operator}' does not take the types {} and {}", a.type_of(), b.type_of())
        }
        ValuesNotComparable(a, b) => format!("the types {} and {} cannot be compared", a.type_of(), b.type_of()),
        UnsupportedIndex(index, of) => format!("the type {} is no index of the type {}", index.type_of(), of.type_of()),
        NotSupportedAsMethod { method, target } => format!("the type {} has no method '{method}'", target.type_of()),
        UnsupportedTargetType { target } => format!("the type {} is of no use here", target.type_of()),
        UnsupportedKeyType(key) => format!("the type {} cannot be a key", key.type_of()),
        DuplicateKey(_) => "a map has the same key twice".into(),
        other => other.to_string(),
    }
}

/// Whole numbers become `int`, as in Kubernetes; serde's route would make them `uint`.
pub fn convert(value: &Value) -> CelValue {
    match value {
        Value::Null => CelValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), convert(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// A time, given in seconds since the Unix epoch.
pub fn timestamp(seconds: i64) -> chrono::DateTime<chrono::FixedOffset> {
    chrono::DateTime::from_timestamp(seconds, 0).unwrap_or_default().fixed_offset()
}

/// A length of time as a CEL value.
pub fn duration(length: Duration) -> CelValue {
    CelValue::Duration(chrono::TimeDelta::from_std(length).unwrap_or(chrono::TimeDelta::MAX))
}
