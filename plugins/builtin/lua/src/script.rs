//! Runs one script as Argo CD does: the object in the global `obj`, a table with `status` and `message` out.

use omnilua::{Function, Lua, LuaVersion, Value as LuaValue, Variadic};
use shturval_plugin_sdk::Value;
use shturval_plugin_sdk::health::{Opinion, Status};

use crate::os;

pub struct Script {
    lua: Lua,
    body: Function,
}

impl Script {
    /// Argo CD's Lua is 5.1 plus `goto`. A script that 5.1 rejects is tried as 5.2, which added it.
    pub fn compile(source: &str) -> Result<Self, String> {
        let source = source.trim_start_matches('\u{feff}');
        let compile = |version| {
            let lua = Lua::try_new_versioned(version)?;
            let body = lua.load(source).set_name("=script").into_function()?;
            Ok(Self { lua, body })
        };
        compile(LuaVersion::V51).or_else(|_: omnilua::Error| compile(LuaVersion::V52)).map_err(describe)
    }

    pub fn run(&self, object: &Value) -> Result<Opinion, String> {
        match self.results(object).map_err(describe)?.pop() {
            None | Some(LuaValue::Nil) => Ok(Opinion::none()),
            Some(LuaValue::Table(table)) => {
                let text = |key| match table.raw_get(key).map_err(describe)? {
                    LuaValue::Nil => Ok(None),
                    LuaValue::String(text) => {
                        Ok(Some(String::from_utf8_lossy(&text.as_bytes().map_err(describe)?).into()))
                    }
                    _ => Err(format!("`{key}` in the result must be a string")),
                };
                Ok(opinion(text("status")?, text("message")?))
            }
            Some(_) => Err("the script must return a table".into()),
        }
    }

    fn results(&self, object: &Value) -> omnilua::Result<Vec<LuaValue>> {
        self.lua.globals().set("os", os::library(&self.lua)?)?;
        self.lua.load(include_str!("prelude.lua")).set_name("=prelude").exec()?;
        self.lua.globals().set("obj", convert(&self.lua, object)?)?;
        Ok(self.body.call::<_, Variadic<LuaValue>>(())?.into_vec())
    }
}

fn opinion(status: Option<String>, message: Option<String>) -> Opinion {
    if status.is_none() && message.is_none() {
        return Opinion::none();
    }
    let status = status.unwrap_or_default();
    match Status::ALL.into_iter().find(|known| known.name() == status) {
        Some(status) => Opinion::new(status, message.unwrap_or_default()),
        None => Opinion::unknown(format!("the script returned the invalid status {status:?}")),
    }
}

/// Every number is a float, and a null is left out, of a list too.
fn convert(lua: &Lua, value: &Value) -> omnilua::Result<LuaValue> {
    Ok(match value {
        Value::Null => LuaValue::Nil,
        Value::Bool(flag) => LuaValue::Boolean(*flag),
        Value::Number(number) => LuaValue::Number(number.as_f64().unwrap_or(f64::NAN)),
        Value::String(text) => LuaValue::String(lua.create_string(text)?),
        Value::Array(items) => {
            let table = lua.create_table()?;
            for (index, item) in (1_i64..).zip(items.iter().filter(|item| !item.is_null())) {
                table.raw_set(index, convert(lua, item)?)?;
            }
            LuaValue::Table(table)
        }
        Value::Object(fields) => {
            let table = lua.create_table()?;
            for (key, field) in fields {
                table.raw_set(key.as_str(), convert(lua, field)?)?;
            }
            LuaValue::Table(table)
        }
    })
}

fn describe(error: omnilua::Error) -> String {
    let text = error.to_string();
    text.split_once("script:").map_or(text.clone(), |(_, place_and_cause)| format!("line {place_and_cause}"))
}
