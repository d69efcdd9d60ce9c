//! A service in the making, with all that has to be said about it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use shturval_api::{Builtin, IgnoreRules, ServiceSpec, names};
use shturval_policy::release::ReleaseName;
use shturval_util::json::entries;
use shturval_util::yaml;

use super::fields::Fields;

/// The labels and annotations that tools keep for themselves.
const BOOKKEEPING: [&str; 5] = [
    "kubectl.kubernetes.io/",
    "kustomize.toolkit.fluxcd.io/name",
    "reconcile.fluxcd.io/",
    "argocd.argoproj.io/tracking-id",
    "app.kubernetes.io/instance",
];

/// From here on, Helm prints a float with an exponent.
const LARGE: u64 = 1_000_000;

/// The repository of a chart.
#[derive(Clone, Default, PartialEq)]
pub struct Source {
    /// It gets a number if another has it too.
    pub name: String,
    /// None for one that has to exist already.
    pub spec: Option<Value>,
}

impl Source {
    /// One that is named after its address.
    pub fn at(url: &str, spec: Value) -> Self {
        let place = url.rsplit("://").next().and_then(|rest| rest.rsplit('@').next()).unwrap_or_default();
        Self { name: place.into(), spec: Some(spec) }
    }
}

/// The namespace and the name of a HelmRelease, an Application or a release.
pub type Key = (String, String);

/// What is known of a service before it has a name.
#[derive(Default)]
pub struct Draft {
    /// What it is made from, for a person.
    pub origin: String,
    pub key: Key,
    /// What its service is called, unless another is.
    pub name: String,
    pub release: ReleaseName,
    pub source: Source,
    /// Without its repository, namespace and dependencies.
    pub spec: ServiceSpec,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Each built-in with its settings, in order.
    pub plugins: Vec<(Builtin, Value)>,
    pub dependencies: Vec<Key>,
    /// What the release's own Secrets hold.
    pub in_secrets: BTreeSet<String>,
    /// What is lost, or works otherwise.
    pub warnings: Vec<String>,
    /// The same where it could change the release. The service is then suspended.
    pub holds: Vec<String>,
    /// The fields that the operator has no use for.
    pub needless: Vec<String>,
}

/// What could not be made into a service at all.
pub struct LeftOut {
    /// None for a whole file.
    pub name: Option<String>,
    pub origin: String,
    pub cause: String,
}

/// All that has been found.
#[derive(Default)]
pub struct Drafts {
    pub services: Vec<Draft>,
    pub left_out: Vec<LeftOut>,
    /// The names of services that exist, and of releases that are not adopted now but may be later.
    pub taken: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl Drafts {
    pub fn add(&mut self, name: &str, origin: String, draft: anyhow::Result<Draft>) {
        match draft {
            Ok(draft) => self.services.push(Draft { origin, ..draft }),
            Err(error) => self.left_out.push(LeftOut { name: Some(name.into()), origin, cause: format!("{error:#}") }),
        }
    }
}

impl Draft {
    pub fn new(key: Key, release: ReleaseName) -> Self {
        Self { name: key.1.clone(), key, release, ..Self::default() }
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.annotations.insert(key.into(), value.into());
    }

    /// Sets one of `extraargs`.
    pub fn argument(&mut self, key: &str, value: impl ToString) {
        self.spec.extraargs.insert(key.into(), value.to_string());
    }

    /// For a value that Helm has got by `--set`. From a file, as here, it takes every number for a float.
    pub fn check_number(&mut self, place: &str, value: &Value) {
        if value.as_i64().is_some_and(|number| number.unsigned_abs() >= LARGE) {
            self.warnings.push(format!(
                "the chart may render the number at {place} with an exponent from now on; if so, quote it"
            ));
        }
    }

    /// Has drift reported where it would be repaired, because it cannot be told from what others may write.
    pub fn spare_drift(&mut self, cause: &str) {
        self.annotations.entry(names::DRIFT.into()).or_insert("warn".into());
        self.warnings.push(format!("not carried over: {cause}; so no drift is repaired"));
    }

    /// Sets the rules that are in the form of the annotation `drift-ignore`.
    pub fn ignore(&mut self, field: &str, rules: Vec<Value>) -> anyhow::Result<()> {
        let mut valid = Vec::new();
        for rule in rules {
            match IgnoreRules::parse(&yaml::print(&[&rule])?) {
                Ok(_) => valid.push(rule),
                Err(error) => self.spare_drift(&format!("a rule of {field} ({})", error.root_cause())),
            }
        }
        if !valid.is_empty() {
            self.annotate(names::DRIFT_IGNORE, &yaml::print(&valid)?);
        }
        Ok(())
    }

    /// Carries the object's own labels over, and names its annotations.
    pub fn take_metadata(&mut self, metadata: &Value) {
        let own =
            |field| entries(&metadata[field]).filter(|(key, _)| !BOOKKEEPING.iter().any(|it| key.starts_with(it)));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        for (key, value) in own("labels").map(|(key, value)| (key.clone(), text(value))) {
            if value.is_empty() || shturval_api::rules::is_label_value(&value) {
                self.labels.insert(key, value);
            } else {
                self.warnings.push(format!("not carried over: the label {key}, whose value is invalid"));
            }
        }
        let annotations: Vec<_> = own("annotations").map(|(key, _)| key.as_str()).collect();
        if !annotations.is_empty() {
            self.warnings.push(format!("not carried over: the annotations {}", annotations.join(", ")));
        }
    }

    /// Names all that nobody has taken. A field that begins like one of `shaping` could change the release.
    pub fn name_the_rest(&mut self, fields: &Fields, needless: &[&str], shaping: &[&str]) {
        let is_among = |field: &String, known: &[&str]| known.iter().any(|it| field.starts_with(it));
        let (idle, lost): (Vec<_>, Vec<_>) = fields.rest().into_iter().partition(|field| is_among(field, needless));
        let (held, lost): (Vec<_>, Vec<_>) = lost.into_iter().partition(|field| is_among(field, shaping));
        let placed = |list: Vec<String>| list.into_iter().map(|field| fields.name(&field)).collect::<Vec<_>>();
        let idle = needless.iter().filter(|start| idle.iter().any(|field| field.starts_with(**start)));
        self.needless.extend(idle.map(|start| fields.name(start)));
        for (remarks, list) in [(&mut self.holds, held), (&mut self.warnings, lost)] {
            remarks.extend((!list.is_empty()).then(|| format!("not carried over: {}", placed(list).join(", "))));
        }
    }
}
