//! Health checks written in CEL. An entry of Flux's `healthCheckExprs` works unchanged.

mod rules;

use rules::Rules;
use serde::Deserialize;
use shturval_cel::Evaluator;
use shturval_plugin_sdk::coverage::{Coverage, KindPattern};
use shturval_plugin_sdk::health::{Health, Judged, Opinion, Scope};
use shturval_plugin_sdk::{
    Error, Result, Service, Value, Values, defaults, export_coverage, export_health, group_and_kind, group_of, json,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cel {
    #[serde(default)]
    checks: Vec<Rules>,
    service: Option<Rules>,
}

impl Cel {
    /// The most specific check: group and kind, then the whole group, then any group.
    fn check_for(&self, object: &Value) -> Option<(usize, &Rules)> {
        let (group, kind) = group_and_kind(object);
        let matches = |(_, check): &(usize, &Rules)| {
            (check.api_version == "*" || check.group() == group) && (check.kind.is_empty() || check.kind == kind)
        };
        let vagueness = |(_, check): &(usize, &Rules)| (check.api_version == "*", check.kind.is_empty());
        self.checks.iter().enumerate().filter(matches).min_by_key(vagueness)
    }
}

impl Rules {
    fn group(&self) -> &str {
        // A bare group has a dot, which a version of the core group never has.
        let is_bare_group = self.api_version.contains('.') && !self.api_version.contains('/');
        if is_bare_group { &self.api_version } else { group_of(&self.api_version) }
    }

    fn place(&self, index: usize) -> String {
        format!("checks[{index}] ({})", format!("{} {}", self.api_version, self.kind).trim())
    }
}

impl Health for Cel {
    fn validate(&self) -> Result<()> {
        if self.checks.is_empty() && self.service.is_none() {
            return Err(Error::invalid_settings("give `checks`, `service` or both"));
        }
        let evaluator = Evaluator::new()?;
        for (index, check) in self.checks.iter().enumerate() {
            if check.api_version.is_empty() {
                return Err(Error::invalid_settings(format!("checks[{index}]: `apiVersion` is required")));
            }
            check.validate(&check.place(index), &evaluator)?;
        }
        match &self.service {
            Some(rules) if !rules.api_version.is_empty() || !rules.kind.is_empty() => {
                Err(Error::invalid_settings("service: it sees all objects, so it takes no `apiVersion` or `kind`"))
            }
            Some(rules) => rules.validate("service", &evaluator),
            None => Ok(()),
        }
    }

    fn scope(&self) -> Scope {
        let mut scope = Scope::empty();
        scope.set(Scope::OBJECTS, !self.checks.is_empty());
        scope.set(Scope::SERVICE, self.service.is_some());
        scope
    }

    fn check_object(&self, _: &Service, object: &Value) -> Result<Opinion> {
        let (Some((index, check)), Some(fields)) = (self.check_for(object), object.as_object()) else {
            return Ok(Opinion::none());
        };
        let (place, evaluator) = (check.place(index), Evaluator::with(fields)?);
        if !check.applies(&place, &evaluator)? {
            return Ok(Opinion::none());
        }
        if let Some(opinion) = defaults::health::deletion(object) {
            return Ok(opinion);
        }
        let generations =
            object["metadata"]["generation"].as_i64().zip(object["status"]["observedGeneration"].as_i64());
        check.judge(&place, &evaluator, generations.is_some_and(|(latest, observed)| latest != observed))
    }

    fn check_service(&self, service: &Service, objects: &[Judged]) -> Result<Opinion> {
        let Some(rules) = &self.service else { return Ok(Opinion::none()) };
        let variables = Values::from_iter([
            ("objects".into(), objects.iter().map(with_health).collect::<Result<_>>()?),
            ("service".into(), json!({"name": service.name, "namespace": service.namespace, "chart": service.chart})),
        ]);
        let evaluator = Evaluator::with(&variables)?;
        if rules.applies("service", &evaluator)? {
            rules.judge("service", &evaluator, false)
        } else {
            Ok(Opinion::none())
        }
    }
}

impl Coverage for Cel {
    fn kinds(&self) -> Vec<KindPattern> {
        let pattern = |(index, check): (usize, &Rules)| KindPattern {
            place: format!("checks[{index}]"),
            group: if check.api_version == "*" { "*" } else { check.group() }.into(),
            kind: if check.kind.is_empty() { "*" } else { &check.kind }.into(),
        };
        self.checks.iter().enumerate().map(pattern).collect()
    }
}

/// The object with its verdict as the field `health`. A missing object keeps just its identity.
fn with_health(judged: &Judged) -> Result<Value> {
    let named = &judged.reference;
    let mut object = judged.parse()?.unwrap_or_else(|| {
        json!({"apiVersion": named.api_version, "kind": named.kind, "metadata": {"name": named.name, "namespace": named.namespace}})
    });
    object["health"] = match &judged.verdict {
        Some(verdict) => json!({"status": verdict.status.name(), "message": verdict.message}),
        None => json!({"status": "None", "message": ""}),
    };
    Ok(object)
}

export_health!(Cel);
export_coverage!(Cel);
