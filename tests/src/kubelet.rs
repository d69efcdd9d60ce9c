//! Reports on Pods as a kubelet would, and runs nothing. A Pod succeeds, unless its image or its annotation `outcome`
//! contains `broken`, which fails it, or `slow`, which leaves it pending.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Api, items, text};

/// The stand-in's thread, which ends once this is dropped and its watch has closed.
pub struct Kubelet {
    _alive: Arc<()>,
}

impl Kubelet {
    pub fn start(api: Api) -> Self {
        let alive = Arc::new(());
        let watched = Arc::downgrade(&alive);
        api.path("Pod", "");
        std::thread::spawn(move || {
            while watched.strong_count() > 0 {
                for pod in
                    api.watch("Pod").filter(|event| event["type"] != "DELETED").map(|mut event| event["object"].take())
                {
                    if let Some(status) = status(&pod).filter(|status| status["message"] != pod["status"]["message"]) {
                        let name = format!(
                            "{}/{}/status",
                            text(&pod["metadata"]["namespace"]),
                            text(&pod["metadata"]["name"])
                        );
                        let _ = api.try_patch("Pod", &name, &json!({"status": status}));
                    }
                }
                std::thread::sleep(std::time::Duration::from_millis(200));
            }
        });
        Self { _alive: alive }
    }
}

fn status(pod: &Value) -> Option<Value> {
    let containers = items(&pod["spec"]["containers"]);
    let outcome = pod["metadata"]["annotations"]["outcome"].as_str().or(containers.first()?["image"].as_str())?;
    let (is_broken, is_one_off) = (outcome.contains("broken"), pod["spec"]["restartPolicy"] != "Always");
    let (phase, state) = match (is_one_off, is_broken) {
        _ if outcome.contains("slow") => return None,
        (true, false) => ("Succeeded", json!({"terminated": {"exitCode": 0}})),
        (true, true) => ("Failed", json!({"terminated": {"exitCode": 1}})),
        (false, false) => ("Running", json!({"running": {}})),
        (false, true) => ("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}})),
    };
    let is_ready = !is_broken && !is_one_off;
    let container = |it: &Value| json!({"name": it["name"], "image": it["image"], "imageID": "", "ready": is_ready, "restartCount": 0, "state": state});
    Some(json!({
        "phase": phase,
        "message": if is_broken { "failed by the stand-in kubelet" } else { "passed by the stand-in kubelet" },
        "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": pod["metadata"]["creationTimestamp"]}],
        "containerStatuses": containers.iter().map(container).collect::<Value>(),
    }))
}
