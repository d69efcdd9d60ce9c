//! A chart's hook, as Helm stores it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shturval_api::{Kind, group_of};
use shturval_util::digest;
use shturval_util::json::{Values, text};

/// The annotation that makes an object a hook, and lists its events.
pub const EVENTS: &str = "helm.sh/hook";
const KNOWN_EVENTS: [&str; 9] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "pre-delete",
    "post-delete",
    "test",
];
/// By group and kind.
const JOB_AND_POD: [(&str, &str); 2] = [("batch", "Job"), ("", "Pod")];
/// In characters: what the API server keeps of a `generateName`.
const MAX_PREFIX: usize = 58;
/// The delete policy that a hook has unless it names another.
pub(super) const BEFORE_CREATION: &str = "before-hook-creation";
pub(super) const ON_SUCCESS: &str = "hook-succeeded";
pub(super) const ON_FAILURE: &str = "hook-failed";

/// One entry of a revision's `hooks`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Hook {
    /// The name of its object.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The kind of its object.
    pub kind: String,
    /// The template that has rendered it.
    pub path: String,
    /// Its object, as YAML.
    pub manifest: String,
    /// When it runs, such as `pre-upgrade`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    /// The times and the `phase` of its last run.
    pub last_run: Value,
    /// Lower runs first.
    #[serde(skip_serializing_if = "is_zero")]
    pub weight: i64,
    /// When its object is deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    /// What only Helm goes by.
    #[serde(flatten)]
    pub other_fields: Values,
}

fn is_zero(weight: &i64) -> bool {
    *weight == 0
}

impl Hook {
    /// Reads the annotations of a rendered object as Helm does. None if one of its events is unknown, for which Helm
    /// leaves the object out.
    pub fn of(object: &Value, path: &str, manifest: String) -> Option<Self> {
        let annotations = &object["metadata"]["annotations"];
        let words = |key: &str| -> Vec<String> {
            let list = annotations[key].as_str().into_iter().flat_map(|list| list.split(','));
            list.map(|word| word.trim().to_lowercase()).collect()
        };
        // Charts from the time of Helm 2 have another name for a test.
        let events: Vec<_> = words(EVENTS).iter().map(|event| event.replace("test-success", "test")).collect();
        let log_policies = Some(words("helm.sh/hook-output-log-policy")).filter(|it| !it.is_empty());
        events.iter().all(|event| KNOWN_EVENTS.contains(&event.as_str())).then(|| Self {
            name: text(&object["metadata"]["name"]).into(),
            kind: text(&object["kind"]).into(),
            path: path.into(),
            manifest,
            events,
            last_run: json!({"phase": ""}),
            weight: text(&annotations["helm.sh/hook-weight"]).parse().unwrap_or(0),
            delete_policies: words("helm.sh/hook-delete-policy"),
            other_fields: log_policies.map(|it| ("output_log_policies".into(), it.into())).into_iter().collect(),
        })
    }

    /// The same where only its events and policies matter.
    pub fn declared_by(object: &Value) -> Option<Self> {
        Self::of(object, "", String::new())
    }

    /// Whether it runs on this event.
    pub fn is_for(&self, event: &str) -> bool {
        self.events.iter().any(|own| own == event)
    }

    pub(super) fn has_policy(&self, policy: &str) -> bool {
        self.delete_policies.iter().any(|own| own == policy)
            || (self.delete_policies.is_empty() && policy == BEFORE_CREATION)
    }

    /// Helm spells the default policy out once a hook has run.
    pub(super) fn note_run(&mut self, last_run: Value) {
        self.last_run = last_run;
        if self.delete_policies.is_empty() {
            self.delete_policies.push(BEFORE_CREATION.into());
        }
    }
}

/// Whether a rendered object is one of the chart's hooks, and so no part of the release's manifest.
pub fn is_hook(object: &Value) -> bool {
    object["metadata"]["annotations"][EVENTS].is_string()
}

/// Gives a hook's object the name that the API server would make up, but the same one for the same `occasion`. So
/// whoever goes on with a change finds the object, even if its creation was never answered.
pub fn name_generated(object: &mut Value, occasion: &Value) {
    if text(&object["metadata"]["name"]).is_empty()
        && let Some(prefix) = object["metadata"]["generateName"].as_str()
    {
        let name = format!("{prefix:.MAX_PREFIX$}{:.5}", digest::fingerprint(occasion));
        object["metadata"]["name"] = name.into();
    }
}

/// Whether this is a Job or a Pod. As a hook it has to end well, whereas any other object only has to exist.
pub fn runs_to_completion(object: &Value) -> bool {
    JOB_AND_POD.contains(&(group_of(text(&object["apiVersion"])), text(&object["kind"])))
}

/// The same for a kind.
pub(super) fn is_job_or_pod(kind: &Kind) -> bool {
    JOB_AND_POD.contains(&(kind.group(), &kind.name))
}
