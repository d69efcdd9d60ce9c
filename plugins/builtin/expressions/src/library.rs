//! The functions and macros that an expression can use.

use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr};
use cel::extractors::This;
use cel::objects::OptionalValue;
use cel::parser::Macro;
use cel::{Context, DeclarationError, Env, ResolveResult, Value, extensions};
use chrono::{DateTime, FixedOffset};

/// No expression can spell this name.
const IN_UTC: &str = "@in_utc";

type List = Arc<Vec<Value>>;

pub fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib().with_optional_support(true);
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::lists)?;
    env.add_extension(extensions::math)?;
    env.add_extension(extensions::encoders)?;
    // The library keeps the offset that a time was written with, and `getHours()` would go by that.
    env.add_macro(Macro::global("timestamp", 1, |helper, _, arguments| {
        let call = |name: &str, args| Expr::Call(CallExpr { func_name: name.into(), target: None, args });
        let parsed = helper.next_expr(call("timestamp", std::mem::take(arguments)));
        Ok(Some(helper.next_expr(call(IN_UTC, vec![parsed]))))
    }))?;
    Ok(env)
}

/// Adds what Flux has and the library lacks.
pub fn add_functions(context: &mut Context) -> Result<(), DeclarationError> {
    let contains = |all: &List, some: &List| some.iter().all(|item| all.contains(item));
    context.add_function("sets.contains", move |a: List, b: List| contains(&a, &b))?;
    context.add_function("sets.equivalent", move |a: List, b: List| contains(&a, &b) && contains(&b, &a))?;
    context.add_function("sets.intersects", |a: List, b: List| a.iter().any(|item| b.contains(item)))?;
    context.add_function("first", |This(list): This<List>| optional(list.first()))?;
    context.add_function("last", |This(list): This<List>| optional(list.last()))?;
    context.add_function("optional.unwrap", unwrap)?;
    context.add_function("unwrapOpt", |This(list): This<List>| unwrap(list))?;
    context.add_function(IN_UTC, |time: DateTime<FixedOffset>| time.to_utc().fixed_offset())
}

fn optional(item: Option<&Value>) -> ResolveResult {
    Ok(Value::Opaque(Arc::new(item.cloned().map_or_else(OptionalValue::none, OptionalValue::of))))
}

/// The values of those optionals that have one.
fn unwrap(optionals: List) -> ResolveResult {
    let mut values = Vec::new();
    for item in optionals.iter() {
        values.extend(<&OptionalValue>::try_from(item)?.value().cloned());
    }
    Ok(values.into())
}
