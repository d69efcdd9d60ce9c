//! Health checks written in Lua. An Argo CD `health.lua` works unchanged.

mod os;
mod script;

use script::Script;
use serde::Deserialize;
use shturval_plugin_sdk::coverage::{Coverage, KindPattern};
use shturval_plugin_sdk::health::{Health, Opinion, Scope};
use shturval_plugin_sdk::{Error, Result, Service, Value, defaults, export_coverage, export_health, group_and_kind};
use wildmatch::WildMatch;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LuaChecks {
    checks: Vec<Check>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Check {
    #[serde(default)]
    group: String,
    kind: String,
    script: String,
}

impl Check {
    fn compile(&self, index: usize) -> std::result::Result<Script, String> {
        Script::compile(&self.script).map_err(|error| self.blame(index, &error))
    }

    fn blame(&self, index: usize, error: &str) -> String {
        format!("checks[{index}] ({}): {error}", format!("{}/{}", self.group, self.kind).trim_start_matches('/'))
    }
}

impl Health for LuaChecks {
    fn validate(&self) -> Result<()> {
        let mut checks = self.checks.iter().enumerate();
        checks.try_for_each(|(index, check)| check.compile(index).map(drop).map_err(Error::invalid_settings))
    }

    fn scope(&self) -> Scope {
        Scope::OBJECTS
    }

    fn check_object(&self, _: &Service, object: &Value) -> Result<Opinion> {
        let (group, kind) = group_and_kind(object);
        let fits = |pattern: &str, text: &str| WildMatch::new(pattern).matches(text);
        let matching = self.checks.iter().enumerate().filter(|(_, it)| fits(&it.group, group) && fits(&it.kind, kind));
        let Some((index, check)) = matching.min_by_key(|(_, check)| check.group != group || check.kind != kind) else {
            return Ok(Opinion::none());
        };
        if let Some(opinion) = defaults::health::deletion(object) {
            return Ok(opinion);
        }
        let script = check.compile(index).map_err(Error::failed)?;
        script.run(object).map_err(|error| Error::failed(check.blame(index, &error)))
    }
}

impl Coverage for LuaChecks {
    fn kinds(&self) -> Vec<KindPattern> {
        let pattern = |(index, check): (usize, &Check)| KindPattern {
            place: format!("checks[{index}]"),
            group: check.group.clone(),
            kind: check.kind.clone(),
        };
        self.checks.iter().enumerate().map(pattern).collect()
    }
}

export_health!(LuaChecks);
export_coverage!(LuaChecks);
