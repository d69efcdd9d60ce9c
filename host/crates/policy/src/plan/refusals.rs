//! Whether what the API server says in a dry run is its last word. The dry runs are made before the first step, so
//! they see a cluster that the steps will change.

use serde_json::Value;
use shturval_util::json::{items, text};

use super::hook::{is_hook, runs_to_completion};
use super::progress::Phase;
use super::step::{Action, Plan, Step};
use super::target::Target;
use super::write::Write;
use crate::drift;

/// The kinds by which the API server decides whether to admit other objects.
const ADMISSION_KINDS: [&str; 8] = [
    "LimitRange",
    "MutatingWebhookConfiguration",
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

/// Why a dry run has not gone through.
#[derive(Clone, Debug)]
pub struct Objection {
    /// What sort of objection it is.
    pub kind: ObjectionKind,
    /// The API server's words, which may quote a secret.
    pub message: String,
}

/// The sorts of objection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectionKind {
    /// The object of a built-in kind is invalid, whatever there is.
    Invalid,
    /// The same for a kind that a CRD defines.
    InvalidForCrd,
    /// The object that is there cannot be changed into it.
    Immutable,
    /// A policy, a quota or a webhook denies it.
    Denied,
    /// It is valid, but its namespace does not exist.
    NoNamespace,
    /// The API server has not judged it, and has answered with this status.
    Untried(u16),
}

/// The API version and the kind of all that a CRD serves. Nothing for any other object.
pub fn defined_kinds(crd: &Value) -> Vec<(String, String)> {
    let versions = items(&crd["spec"]["versions"]).iter().filter(|_| crd["kind"] == "CustomResourceDefinition");
    let (group, kind) = (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
    let served = versions.filter(|version| version["served"] != false);
    served.map(|version| (format!("{group}/{}", text(&version["name"])), kind.into())).collect()
}

/// Whether the write may go through when its turn has come. `crds` are applied before the plan.
pub fn may_be_cured(write: &Write, objection: &Objection, target: &Target, plan: &Plan, crds: &[Value]) -> bool {
    let Objection { kind, message } = objection;
    let others = || plan.steps().filter_map(Step::write).filter(|other| other.address != write.address);
    let early_steps = plan.stages.iter().filter(|stage| stage.phase == Phase::Before).flat_map(|stage| &stage.steps);
    let mut early_hooks = early_steps.filter_map(Step::write).take_while(|hook| hook.address != write.address);
    // There is no telling what a Job does. It may delete the object, or bring a new schema.
    let follows_a_job = early_hooks.any(|hook| runs_to_completion(&hook.object));
    let own_kind = (write.address.kind.api_version.clone(), write.address.kind.name.clone());
    let gets_new_schema =
        others().map(|other| &*other.object).chain(crds).any(|crd| defined_kinds(crd).contains(&own_kind));
    match kind {
        ObjectionKind::Untried(_) => true,
        _ if gets_new_schema => true,
        // Its own last run may be in the way, or what the steps before it remove.
        _ if is_hook(&write.object) && (is_already_allocated(message) || message.contains("exceeded quota")) => true,
        // Another Service may give its port or address up.
        _ if is_already_allocated(message) => {
            follows_a_job || others().any(|other| other.address.kind == write.address.kind && other.live.is_some())
        }
        ObjectionKind::Invalid => false,
        _ if follows_a_job => true,
        ObjectionKind::InvalidForCrd => false,
        ObjectionKind::Immutable => is_renewed(write, plan),
        ObjectionKind::NoNamespace => others()
            .any(|other| other.address.kind.name == "Namespace" && other.address.name == write.address.namespace),
        ObjectionKind::Denied => {
            others().any(changes_admission)
                || others().any(|other| is_named_in(message, other, write))
                || (is_denied_by_own_webhook(message, target) && others().next().is_some())
        }
    }
}

/// Whether a refusal is about a port or an address that some Service has.
pub fn is_already_allocated(message: &str) -> bool {
    message.contains("already allocated")
}

/// Whether a hook of the same name deletes the object first.
fn is_renewed(write: &Write, plan: &Plan) -> bool {
    plan.steps()
        .any(|it| matches!(&it.action, Action::Hook(hook) if hook.renews && hook.write.address == write.address))
}

/// Nearly every new version of a chart changes the labels of all its objects, which admits nothing.
fn changes_admission(other: &Write) -> bool {
    let kind = other.address.kind.name.as_str();
    let content = |object: &Value| {
        let fields = object.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata");
        fields.map(|(key, field)| (key.clone(), field.clone())).collect::<Value>()
    };
    let is_same = |former: &Value| kind != "Namespace" && content(former) == content(&other.object);
    ADMISSION_KINDS.contains(&kind) && !other.former.worked.as_deref().is_some_and(is_same)
}

/// A refusal names what is missing or in the way, such as a ServiceAccount, or an Ingress with the same host. Many
/// objects of a chart have one name, so that of the refused object counts only for one that does not exist yet.
fn is_named_in(message: &str, other: &Write, refused: &Write) -> bool {
    let name = other.address.name.as_str();
    let words = message.split(|it: char| !it.is_alphanumeric() && !"-.:".contains(it));
    let mentions = words.filter(|word| word.trim_end_matches(['.', ':']) == name).count();
    let is_ambiguous = name == refused.address.name || name == refused.address.namespace;
    if is_ambiguous { mentions > 1 && other.live.is_none() } else { mentions > 0 }
}

/// The change may be the very one that mends the webhook's server.
fn is_denied_by_own_webhook(message: &str, target: &Target) -> bool {
    let configurations = target.objects.iter().filter(|object| drift::is_webhook_configuration(object));
    let mut webhooks = configurations.flat_map(|configuration| items(&configuration["webhooks"]));
    webhooks.any(|webhook| message.contains(&format!("webhook \"{}\"", text(&webhook["name"]))))
}
