//! Checks that no service stays ready while its Deployment or its probe's server is broken.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use shturval_tests::*;

use crate::audit::Write;
use crate::cast::{Role, SERVICE, Trait};
use crate::stage::Stage;

/// The operator withdraws a verdict 20 seconds after it has lost a watch.
const LIMIT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Health {
    is_ready: bool,
    is_available: bool,
    /// For how long it has been ready and broken, without the times for which the operator is excused.
    wrong_for: Duration,
}

/// The services as the audit log has shown them, by name.
pub struct Readiness {
    services: HashMap<String, Health>,
    checked: Instant,
}

fn is_ready(service: &Value) -> bool {
    service["status"]["ready"] == true
}

fn is_available(deployment: &Value) -> bool {
    deployment["status"]["availableReplicas"] == 1 && deployment["status"]["unavailableReplicas"].is_null()
}

impl Readiness {
    pub fn new() -> Self {
        Self { services: HashMap::new(), checked: Instant::now() }
    }

    pub fn note(&mut self, write: &Write) {
        match write.resource {
            // The operator asks for a reply without the status. The controller's next write has it.
            _ if write.object["kind"] == "PartialObjectMetadata" => {}
            "shturvalserviceconfigs" => self.of(write.name).is_ready = is_ready(write.object),
            "deployments" => self.of(write.name).is_available = is_available(write.object),
            _ => {}
        }
    }

    fn of(&mut self, service: &str) -> &mut Health {
        self.services.entry(service.into()).or_default()
    }

    pub fn check(&mut self, stage: &Stage) {
        let passed = std::mem::replace(&mut self.checked, Instant::now()).elapsed();
        for role in stage.cast.iter().filter(|role| !role.has(Trait::Manual)) {
            let health = self.of(role.name);
            if !health.is_wrong(stage, role) {
                health.wrong_for = Duration::ZERO;
            } else if !stage.ledger.is_excused() {
                health.wrong_for += passed;
            }
            if health.wrong_for > LIMIT {
                health.confirm(stage, role);
            }
        }
    }
}

impl Health {
    fn is_wrong(&self, stage: &Stage, role: &Role) -> bool {
        let is_probe_failing = role.has(Trait::Probe) && stage.is_endpoint_down.load(Ordering::SeqCst);
        self.is_ready && (!self.is_available || is_probe_failing)
    }

    /// The log lacks the last writes of an API server that was killed.
    fn confirm(&mut self, stage: &Stage, role: &Role) {
        let service = stage.find(SERVICE, role.name).unwrap_or_default();
        let deployment = stage.find("Deployment", &role.own()).unwrap_or_default();
        *self = Self { is_ready: is_ready(&service), is_available: is_available(&deployment), ..Self::default() };
        if self.is_wrong(stage, role) {
            let details = format!("for {LIMIT:?}: {}", condition(&service, "Healthy"));
            stage.ledger.find("a broken service is ready", role.name, details);
        }
    }
}
