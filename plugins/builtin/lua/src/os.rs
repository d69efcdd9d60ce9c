//! The safe part of Lua's `os`: `time` and `date`. Local time is UTC.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use omnilua::{Lua, LuaError, Result, Table, Value};
use shturval_plugin_sdk::host;

pub fn library(lua: &Lua) -> Result<Table> {
    let os = lua.create_table()?;
    os.set("time", lua.create_function(|_, fields: Option<Table>| fields.as_ref().map_or_else(|| Ok(now()), time))?)?;
    let date = |lua: &Lua, (format, seconds): (Option<String>, Option<f64>)| {
        date(lua, format.as_deref().unwrap_or("%c"), seconds.unwrap_or_else(now))
    };
    os.set("date", lua.create_function(date)?)?;
    Ok(os)
}

fn now() -> f64 {
    host::now().as_secs() as f64
}

fn out_of_range(error: jiff::Error) -> omnilua::Error {
    LuaError::runtime(format_args!("os: {error}")).into()
}

/// Fields may be numeric strings, as `string.match` gives them, and may overflow into the next unit.
fn time(fields: &Table) -> Result<f64> {
    let field = |name: &str, default: i64| -> Result<i64> {
        Ok(match fields.get(name)? {
            Value::Integer(number) => number,
            Value::Number(number) => number as i64,
            Value::String(text) => text.to_str()?.trim().parse::<f64>().map_or(default, |number| number as i64),
            _ => default,
        })
    };
    let months = field("year", 1970)?.saturating_sub(1970).saturating_mul(12).saturating_add(field("month", 1)?);
    let start_of_month = Span::new()
        .try_months(months.saturating_sub(1))
        .and_then(|span| Date::constant(1970, 1, 1).checked_add(span)?.to_zoned(TimeZone::UTC))
        .map_err(out_of_range)?;
    let units = [("day", 1, 86_400.0), ("hour", 12, 3600.0), ("min", 0, 60.0), ("sec", 0, 1.0)];
    let before_day_one = start_of_month.timestamp().as_second() as f64 - 86_400.0;
    units
        .into_iter()
        .try_fold(before_day_one, |sum, (name, default, unit)| Ok(sum + field(name, default)? as f64 * unit))
}

fn date(lua: &Lua, format: &str, seconds: f64) -> Result<Value> {
    let moment = Timestamp::from_second(seconds as i64).map_err(out_of_range)?.to_zoned(TimeZone::UTC);
    let format = format.strip_prefix('!').unwrap_or(format);
    if !format.starts_with("*t") {
        let text = jiff::fmt::strtime::format(format, &moment).map_err(out_of_range)?;
        return Ok(Value::String(lua.create_string(text)?));
    }
    let table = lua.create_table()?;
    for (name, value) in [
        ("year", moment.year()),
        ("month", moment.month().into()),
        ("day", moment.day().into()),
        ("hour", moment.hour().into()),
        ("min", moment.minute().into()),
        ("sec", moment.second().into()),
        ("wday", moment.weekday().to_sunday_one_offset().into()),
        ("yday", moment.day_of_year()),
    ] {
        table.set(name, f64::from(value))?;
    }
    table.set("isdst", false)?;
    Ok(Value::Table(table))
}
