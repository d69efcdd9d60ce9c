//! Events, sent in the background: no pass waits for one, and none fails for one.

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use shturval_api::{Kind, condition, names};
use shturval_cluster::Cluster;
use shturval_policy::notices::Notice;
use shturval_util::text;
use tokio::sync::mpsc;

const MAX_QUEUED: usize = 4096;
const MAX_MESSAGE: usize = 1024;
/// Where Kubernetes keeps the Events of cluster-scoped objects.
const NAMESPACE: &str = "default";

/// The queue of Events that have yet to be sent.
pub struct Events(mpsc::Sender<String>);

impl Events {
    pub fn start(cluster: Cluster) -> Self {
        let (sender, mut queue) = mpsc::channel::<String>(MAX_QUEUED);
        tokio::spawn(async move {
            let kind = Kind::of::<k8s_openapi::api::core::v1::Event>(true);
            while let Some(event) = queue.recv().await {
                if let Err(error) =
                    cluster.create(&kind, NAMESPACE, &serde_json::from_str::<Value>(&event).unwrap_or_default()).await
                {
                    tracing::debug!(%error, "an Event was lost");
                }
            }
        });
        Self(sender)
    }

    /// Logs it too.
    pub fn emit<K: Resource<DynamicType = ()>>(&self, object: &K, Notice { is_warning, reason, message, .. }: Notice) {
        let (message, now) = (text::one_line(&message, MAX_MESSAGE), condition::format_time(Timestamp::now()));
        match is_warning {
            true => tracing::warn!(%reason, "{message}"),
            false => tracing::info!(%reason, "{message}"),
        }
        let event = json!({
            "metadata": {"generateName": format!("{}-", object.name_any().chars().take(50).collect::<String>().trim_end_matches('.'))},
            "involvedObject": {"apiVersion": K::api_version(&()), "kind": K::kind(&()), "name": object.name_any(), "uid": object.uid()},
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason.to_string(),
            "message": message,
            "source": {"component": names::FIELD_MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let _ = self.0.try_send(event.to_string());
    }
}
