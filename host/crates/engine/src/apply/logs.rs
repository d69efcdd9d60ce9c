//! What the Pod of a failed hook has last logged. It is often all that says why, and the Pod may be deleted next.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use serde_json::Value;
use shturval_api::Kind;
use shturval_helm::redact;
use shturval_policy::pods::Workload;
use shturval_util::json::{entries, items, text};
use shturval_util::secrets::{Secrets, held_by};

use super::Executor;

/// More is read than is shown, so that a secret of several lines is recognised whole.
const LINES_READ: i64 = 50;
const LINES_SHOWN: usize = 5;
/// In bytes.
const MAX_SHOWN: usize = 600;
/// A node that does not answer must not hold the failure up.
const TIMEOUT: Duration = Duration::from_secs(5);

impl Executor<'_> {
    /// The end of the message about a hook's Job or Pod. None if there is no log, or no telling what to mask in it.
    pub(super) async fn last_words(&self, hook: &Value) -> Option<String> {
        tokio::time::timeout(TIMEOUT, self.read_log(hook)).await.ok()?
    }

    async fn read_log(&self, hook: &Value) -> Option<String> {
        let (kind, namespace) = (Kind::of::<Pod>(true), text(&hook["metadata"]["namespace"]));
        let pods: Vec<Value> = match Workload::of(hook) {
            Some(job) => {
                self.cluster.list(&kind, namespace, &ListParams::default().labels(&job.selector())).await.ok()?
            }
            None => vec![hook.clone()],
        };
        let pod = pods.iter().max_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]))?;
        let address = kind.at(namespace, text(&pod["metadata"]["name"]));
        let log = self.cluster.log_tail(&address, guilty_container(pod)?, LINES_READ).await.ok()?;

        let secrets = Secrets::default();
        for name in secret_names(&pod["spec"]) {
            let secret = self.cluster.get(&Kind::secret().at(namespace, name)).await.ok()?.unwrap_or_default();
            held_by(&secret).iter().for_each(|text| secrets.add(text));
        }
        let masked = redact::message(&(self.mask)(&log), pod["spec"].as_object()?, &secrets);
        Some(format!("; {address} has logged: {}", tail(&masked)?))
    }
}

/// The container that has failed, or else one that still runs.
fn guilty_container(pod: &Value) -> Option<&str> {
    let statuses =
        || ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|it| items(&pod["status"][it]));
    let has_failed = |status: &&Value| {
        ["state", "lastState"]
            .iter()
            .any(|it| status[it]["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0))
    };
    statuses().find(has_failed).or_else(|| statuses().find(|status| status["state"]["running"].is_object()))?["name"]
        .as_str()
}

/// The Secrets that a Pod's variables and volumes come from.
fn secret_names(spec: &Value) -> BTreeSet<&str> {
    let own = entries(spec).filter(|(key, _)| ["secret", "secretRef", "secretKeyRef"].contains(&key.as_str()));
    let own = own.filter_map(|(_, source)| source["secretName"].as_str().or(source["name"].as_str()));
    let nested = entries(spec).map(|(_, field)| field).chain(items(spec)).flat_map(secret_names);
    own.chain(nested).collect()
}

/// The last lines, as one.
fn tail(log: &str) -> Option<String> {
    let lines: Vec<_> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let joined = lines[lines.len().saturating_sub(LINES_SHOWN)..].join(" | ");
    let shown = shturval_util::text::tail(&joined, MAX_SHOWN);
    (!shown.is_empty()).then(|| shturval_util::text::one_line(shown, MAX_SHOWN))
}
