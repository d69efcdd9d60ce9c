//! The annotation `drift-ignore` of a service: Flux's `driftDetection.ignore`, which needs no change to any object.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use kube::core::{Expression, Selector, SelectorExt};
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;
use shturval_util::json::{entries, text};
use shturval_util::yaml;

use crate::{Address, Service, names};

/// The fields of a release's objects that keep their live values.
#[derive(Default)]
pub struct IgnoreRules(Vec<Rule>);

struct Rule {
    paths: Vec<String>,
    /// For the group, the version, the kind, the namespace and the name.
    patterns: Vec<Regex>,
    labels: Selector,
    annotations: Selector,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    paths: Vec<String>,
    target: Option<Target>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Target {
    group: String,
    version: String,
    kind: String,
    namespace: String,
    name: String,
    label_selector: String,
    annotation_selector: String,
}

impl Service {
    /// The annotated rules. A malformed one is an error, because its fields would be repaired.
    pub fn ignore_rules(&self) -> Result<IgnoreRules, String> {
        let rules = self.annotation(names::DRIFT_IGNORE).map(IgnoreRules::parse).transpose();
        rules.map(Option::unwrap_or_default).map_err(|error| format!("annotation {}: {error:#}", names::DRIFT_IGNORE))
    }
}

impl IgnoreRules {
    /// Reads a list in YAML or JSON.
    pub fn parse(list: &str) -> Result<Self> {
        let written: Option<Vec<Written>> = serde_json::from_value(yaml::parse(list)?)?;
        let rule = |(index, written)| Rule::new(written).with_context(|| format!("rule {index}"));
        written.into_iter().flatten().enumerate().map(rule).collect::<Result<_>>().map(Self)
    }

    /// The JSON pointers that are ignored in a declared object. An empty one stands for all of it.
    pub fn pointers(&self, address: &Address, object: &Value) -> Vec<String> {
        self.0.iter().filter(|rule| rule.matches(address, object)).flat_map(|rule| rule.paths.clone()).collect()
    }
}

impl Rule {
    fn new(Written { paths, target }: Written) -> Result<Self> {
        ensure!(paths.iter().all(|path| path.is_empty() || path.starts_with('/')), "a path has to start with /");
        let Target { group, version, kind, namespace, name, label_selector, annotation_selector } =
            target.unwrap_or_default();
        let whole = |source: String| if source.is_empty() { source } else { format!("^(?:{source})$") };
        let patterns = [group, version, kind, namespace, name].map(|source| Regex::new(&whole(source)));
        Ok(Self {
            paths,
            patterns: patterns.into_iter().collect::<Result<_, _>>()?,
            labels: selector(&label_selector)?,
            annotations: selector(&annotation_selector)?,
        })
    }

    fn matches(&self, Address { kind, namespace, name }: &Address, object: &Value) -> bool {
        let version = kind.api_version.rsplit('/').next().unwrap_or_default();
        let parts = [kind.group(), version, &kind.name, namespace, name];
        let map = |field| entries(&object["metadata"][field]).map(|(key, it)| (key.clone(), text(it).into())).collect();
        self.patterns.iter().zip(parts).all(|(pattern, part)| pattern.is_match(part))
            && self.labels.matches(&map("labels"))
            && self.annotations.matches(&map("annotations"))
    }
}

/// One requirement of a selector, up to its comma.
static TERM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"^\s*(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([^)]*)\))?\s*(?:,|$)").ok()
});

/// Reads a selector as `kubectl get -l` does.
fn selector(mut rest: &str) -> Result<Selector> {
    let mut expressions = Vec::new();
    while !rest.trim().is_empty() {
        let found = TERM.as_ref().and_then(|term| term.captures(rest));
        let found = found.with_context(|| format!("{rest:?} is no selector"))?;
        let part = |index| found.get(index).map_or("", |it| it.as_str());
        let (key, set): (_, BTreeSet<_>) = (part(2).into(), part(6).split(',').map(|it| it.trim().into()).collect());
        expressions.push(match (part(1), part(3), part(5)) {
            ("", "", "") => Expression::Exists(key),
            (_, "", "") => Expression::DoesNotExist(key),
            ("", "!=", _) => Expression::NotEqual(key, part(4).into()),
            ("", _, "in") => Expression::In(key, set),
            ("", _, "notin") => Expression::NotIn(key, set),
            ("", _, _) => Expression::Equal(key, part(4).into()),
            _ => anyhow::bail!("{rest:?} is no selector"),
        });
        rest = &rest[part(0).len()..];
    }
    Ok(expressions.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use serde_json::json;

    use super::*;
    use crate::Kind;

    #[test]
    fn a_target_picks_objects_as_in_flux() {
        let address = Kind::of::<Deployment>(true).at("shop", "web");
        let object = json!({"metadata": {"labels": {"app": "web", "tier": "front"}, "annotations": {"a/b": "c"}}});
        for (target, expected) in [
            ("null", Ok(true)),
            ("{group: apps, version: v1, kind: 'Deployment|Job', namespace: shop, name: w.*}", Ok(true)),
            ("{name: we}", Ok(false)),
            ("{labelSelector: 'app=web, tier in (back, front),!gone,tier'}", Ok(true)),
            ("{labelSelector: 'app==web,tier notin (front)'}", Ok(false)),
            ("{annotationSelector: a/b!=c}", Ok(false)),
            ("{labelSelector: '!app=web'}", Err("is no selector")),
            ("{kind: '('}", Err("rule 0")),
            ("{kinds: Job}", Err("unknown field")),
        ] {
            let rules = IgnoreRules::parse(&format!("[{{paths: [/spec/replicas], target: {target}}}]"));
            match (rules, expected) {
                (Ok(rules), Ok(matches)) => {
                    assert_eq!(rules.pointers(&address, &object).len() == 1, matches, "{target}")
                }
                (Err(error), Err(cause)) => assert!(format!("{error:#}").contains(cause), "{target}: {error:#}"),
                _ => panic!("{target}"),
            }
        }
    }
}
