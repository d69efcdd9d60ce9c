//! The pause after a round of faults, in which every service has to come right.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use fastrand::Rng;
use shturval_tests::*;

use crate::cast::{Folder, Role, SERVICE, Trait};
use crate::stage::{Stage, Stored};
use crate::user;

/// Longer than the longest delay after a failure.
pub const LONGEST_RECOVERY: Duration = Duration::from_secs(330);
/// Between the retries of one calm. The first retry may still meet a silent connection, or be taken for the rejection
/// before it. The last outwaits the controller manager, whose watches may take a minute to reconnect.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(60)];

/// Polls until `probe` succeeds, or has failed for so long in a calm.
pub fn wait_out(
    stage: &Stage,
    patience: Duration,
    mut probe: impl FnMut() -> Result<(), String>,
) -> Result<(), String> {
    let mut calm_since = Instant::now();
    loop {
        let result = probe();
        if !stage.is_calm.load(Ordering::SeqCst) {
            calm_since = Instant::now();
        }
        if result.is_ok() || calm_since.elapsed() > patience {
            return result;
        }
        std::thread::sleep(Duration::from_millis(300));
    }
}

/// Takes bad edits back, and waits for all services. Returns whether they have all come right.
pub fn converge(stage: &Stage, random: &mut Rng) -> bool {
    let stored = |role: &Role| stage.folders[role.name].lock();
    stage.cast.iter().for_each(|role| correct(stage, role, &mut stored(role), random));
    let mut look = |role| {
        retry_if_due(stage, role, &mut stored(role), random);
        check(stage, role, &stored(role).folder)
    };
    let all = || stage.cast.iter().map(&mut look).fold(Ok(()), Result::and);
    let has_converged = wait_out(stage, LONGEST_RECOVERY, all).is_ok();
    for role in stage.cast.iter().filter(|_| !has_converged) {
        if let Err(state) = check(stage, role, &stored(role).folder) {
            stage.ledger.find("a service does not converge", role.name, state);
        }
    }
    has_converged
}

fn correct(stage: &Stage, role: &Role, stored: &mut Stored, random: &mut Rng) {
    stored.retries.clear();
    let mut folder = stored.folder.clone();
    let Some(spec) = &mut folder.spec else { return };
    spec.is_bad = false;
    if role.has(Trait::Critical) {
        spec.mode = "auto";
    }
    if folder != stored.folder {
        user::request(stage, role, stored, &folder, random);
    }
}

/// A good upgrade is rightly rejected if Helm or its Pods have failed. And a service that is restored just after its
/// patch was deleted rightly asks about that patch. Nothing else gets a retry, which could hide that it is stuck.
fn retry_if_due(stage: &Stage, role: &Role, stored: &mut Stored, random: &mut Rng) {
    let service = stage.find(SERVICE, role.name).unwrap_or_default();
    let mut folder = stored.folder.clone();
    let Some(spec) = &mut folder.spec else { return };
    let has_waited = |last: &Instant| RETRY_PAUSES.get(stored.retries.len() - 1).is_some_and(|it| last.elapsed() > *it);
    let may_retry = stored.retries.last().is_none_or(has_waited);
    let misses_patch = folder.patch.is_none() && service["status"].to_string().contains("PatchesMissing");
    if (is_rejected(&service) || misses_patch) && may_retry {
        spec.retries += 1;
        stored.retries.push(Instant::now());
        user::request(stage, role, stored, &folder, random);
    }
}

/// Whether the operator has nothing more to do about the service's spec.
pub fn is_at_rest(stage: &Stage, role: &Role) -> bool {
    let Some(service) = stage.find(SERVICE, role.name) else { return true };
    let status = &service["status"];
    let has_ended = status["ready"] == true || status["currentMode"] == "absent" || is_rejected(&service);
    has_ended && status["observedGeneration"] == service["metadata"]["generation"]
}

/// Whether the operator has given up on the service's spec.
pub fn is_rejected(service: &Value) -> bool {
    let install = condition(service, "Install");
    install["observedGeneration"] == service["metadata"]["generation"]
        && ["RolloutRejected", "RetriesExhausted"].contains(&text(&install["reason"]))
}

/// Fails with what is there, unless the service is as its folder says.
pub fn check(stage: &Stage, role: &Role, folder: &Folder) -> Result<(), String> {
    let status = stage.find(SERVICE, role.name).unwrap_or_default()["status"].take();
    let secrets = stage.list("Secret", role.name, "owner%3Dhelm");
    let labels = secrets.iter().map(|secret| &secret["metadata"]["labels"]);
    let mut history: Vec<(u32, _)> =
        labels.map(|it| (text(&it["version"]).parse().unwrap(), text(&it["status"]))).collect();
    history.sort();
    let rendered = stage.find("ConfigMap", &role.own()).unwrap_or_default()["data"].take();
    let is_ready = status["ready"] == true && history.last().is_some_and(|(_, state)| *state == "deployed");
    let is_right = match folder.content(role) {
        Some(wanted) => {
            let values: Value = serde_json::from_str(text(&rendered["values"])).unwrap_or_default();
            let has_values = ["serial", "site", "password"].iter().all(|key| values[key] == wanted.values[key]);
            let has_claim = || stage.find("PersistentVolumeClaim", &format!("{}/data", role.name)).is_some();
            let has_data = folder.spec.as_ref().is_some_and(|spec| !spec.renders_data) || has_claim();
            is_ready && has_values && has_data && rendered["version"] == wanted.version
        }
        None if role.has(Trait::Manual) => is_ready,
        None => history.is_empty() && rendered.is_null() && stage.find("Deployment", &role.own()).is_none(),
    };
    if is_right { Ok(()) } else { Err(format!("{history:?} {rendered} {}", status["conditions"])) }
}
