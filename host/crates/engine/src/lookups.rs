//! The Secrets that a chart's `lookup` may have found. Helm does not tell, so they are read off the chart's code.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;
use shturval_cluster::Cluster;
use shturval_helm::redact::{is_setting, passwords_of, promises_password};
use shturval_policy::release::ReleaseName;
use shturval_util::json::text;
use shturval_util::secrets::SHORTEST_SECRET;
use shturval_util::text::whole_words;

use crate::live_secrets;

/// A call that spells the namespace of a Secret, or that lists the namespaces. An empty one stands for all.
static SPELT_NAMESPACE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"lookup\s+"v1"\s+(?:"Secret"\s+"([^"]*)"|"Namespace"\s+""\s+"()")"#).ok());

/// Whether a template may read the cluster.
pub(crate) fn has_lookup(code: &str) -> bool {
    whole_words(code, "lookup").next().is_some()
}

/// Whether it may read a Secret there.
pub(crate) fn has_secret_lookup(code: &str) -> bool {
    code.contains("\"Secret\"") && has_lookup(code)
}

/// The texts in which a chart can have the names of what it looks up.
pub(crate) struct Lookups<'a> {
    /// The templates that [may look up a Secret](has_secret_lookup).
    pub code: Vec<&'a str>,
    /// The `values.yaml` of the chart and its subcharts.
    pub defaults: Vec<&'a str>,
    /// The texts in the release's values.
    pub values: &'a BTreeSet<String>,
}

impl Lookups<'_> {
    /// The passwords in those Secrets as they are now. None if they cannot be read.
    pub async fn passwords(&self, cluster: &Cluster, release: &ReleaseName) -> Option<Vec<String>> {
        if self.code.is_empty() {
            return Some(Vec::new());
        }
        let certain = self.spelt_namespaces()?.chain([&*release.namespace]).collect();
        let secrets = live_secrets::in_reach(cluster, certain, |namespace| self.spells(namespace)).await?;
        let takes_list = self.code.iter().any(|code| code.contains(".items"));
        // Any value of a neighbour's Secret would garble the messages, so there the key has to speak for it.
        let passwords = |secret: &Value| match takes_list || self.can_form(text(&secret["metadata"]["name"]), release) {
            true => passwords_of(secret, |key| !is_setting(key)),
            false => passwords_of(secret, promises_password),
        };
        Some(secrets.iter().flat_map(passwords).collect())
    }

    fn spelt_namespaces(&self) -> Option<impl Iterator<Item = &str>> {
        let pattern = SPELT_NAMESPACE.as_ref()?;
        let lines = self.code.iter().flat_map(|code| code.lines()).filter(|line| line.contains("lookup"));
        let calls = lines.flat_map(|line| pattern.captures_iter(line));
        Some(calls.filter_map(|call| call.get(1).or(call.get(2))).map(|namespace| namespace.as_str()))
    }

    fn spells(&self, name: &str) -> bool {
        let has_it = |text: &&str| whole_words(text, name).next().is_some();
        self.values.contains(name) || self.code.iter().chain(&self.defaults).any(has_it)
    }

    /// A chart often adds an ending to the name of its release, or to a value.
    fn can_form(&self, name: &str, release: &ReleaseName) -> bool {
        let mut stems = self.values.iter().filter(|value| value.len() >= SHORTEST_SECRET).chain([&release.name]);
        self.spells(name) || stems.any(|stem| name.starts_with(stem))
    }
}
