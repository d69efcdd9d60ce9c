//! The CEL dialect: the standard library with the extensions that Flux enables.

use std::collections::HashMap;
use std::sync::Arc;

use cel::{Context, Env, ExecutionError, Program, extensions};
use shturval_plugin_sdk::{Result, Value, Values};

pub enum Failure {
    /// The expression names a field that the object does not have.
    Absent(String),
    Other(String),
}

pub struct Scope {
    env: Arc<Env>,
    context: Context<'static, 'static>,
}

type List = Arc<Vec<cel::Value>>;

impl Scope {
    pub fn new(variables: &Values) -> Result<Self> {
        let mut env = Env::stdlib().with_optional_support(true);
        env.add_extension(extensions::strings)?;
        env.add_extension(extensions::lists)?;
        env.add_extension(extensions::math)?;
        env.add_extension(extensions::encoders)?;
        let env = Arc::new(env);
        let mut context = Context::with_env(env.clone());
        let contains = |all: &List, some: &List| some.iter().all(|item| all.contains(item));
        context.add_function("sets.contains", move |a: List, b: List| contains(&a, &b))?;
        context.add_function("sets.equivalent", move |a: List, b: List| contains(&a, &b) && contains(&b, &a))?;
        context.add_function("sets.intersects", |a: List, b: List| a.iter().any(|item| b.contains(item)))?;
        // `status: null` is a status that is not there yet.
        for (name, value) in variables.iter().filter(|(_, value)| !value.is_null()) {
            context.add_variable_from_value(name, convert(value));
        }
        Ok(Self { env, context })
    }

    pub fn compile(&self, source: &str) -> std::result::Result<Program, String> {
        let program = self.env.compile(source).map_err(|errors| match errors.errors.first() {
            Some(error) => format!("line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
            None => errors.to_string(),
        })?;
        // A macro that is understood is gone after parsing. One that is left would pass for a missing field.
        let macros =
            ["all", "exists", "exists_one", "existsOne", "map", "filter", "bind", "transformList", "transformMap"];
        let leftover = macros.into_iter().find(|name| program.references().has_function(name));
        leftover.map_or(Ok(program), |name| Err(format!("this form of `{name}` is not supported")))
    }

    pub fn holds(&self, source: &str) -> std::result::Result<bool, Failure> {
        match self.evaluate(source)? {
            cel::Value::Bool(answer) => Ok(answer),
            other => {
                Err(Failure::Other(format!("the result must be true or false, but has the type {}", other.type_of())))
            }
        }
    }

    pub fn text(&self, source: &str) -> Option<String> {
        match self.evaluate(source) {
            Ok(cel::Value::String(text)) => Some(text.to_string()),
            _ => None,
        }
    }

    fn evaluate(&self, source: &str) -> std::result::Result<cel::Value, Failure> {
        let program = self.compile(source).map_err(Failure::Other)?;
        program.execute(&self.context).map_err(|error| match error {
            ExecutionError::NoSuchKey(field) => Failure::Absent(field.to_string()),
            ExecutionError::UndeclaredReference(name) if !program.references().has_function(name.as_str()) => {
                Failure::Absent(name.to_string())
            }
            other => Failure::Other(other.to_string()),
        })
    }
}

/// Whole numbers become `int`, as in Kubernetes; serde's route would make them `uint`.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), convert(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
