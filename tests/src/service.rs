//! What a test does to one service, and what it waits for.

use serde_json::{Value, json};

use crate::{World, eventually, items, resource, text, with};

const KIND: &str = "ShturvalServiceConfig";
/// The reasons of a change that is queued or running.
const CHANGING: [&str; 4] = ["Installing", "Upgrading", "ReleaseRollback", "ServiceUninstalling"];

/// One service, whose namespace has its name.
pub struct Handle<'a> {
    /// The cluster that the service is in.
    pub world: &'a World,
    /// The name of the service, and of its release.
    pub name: String,
}

impl World {
    /// Applies [`World::service_manifest`], and does not wait.
    pub fn service(&self, name: &str, spec: Value) -> Handle<'_> {
        let service = self.handle(name);
        self.api.apply(&Self::service_manifest(name, spec));
        service
    }

    /// The same with only these values, once it is ready.
    #[track_caller]
    pub fn installed(&self, name: &str, values: Value) -> Handle<'_> {
        let service = self.service(name, json!({"customvalues": values}));
        service.ready();
        service
    }

    /// A handle on a service of this name, which need not exist.
    pub fn handle(&self, name: &str) -> Handle<'_> {
        self.claim("service", name);
        Handle { world: self, name: name.into() }
    }
}

impl Handle<'_> {
    /// The ShturvalServiceConfig as it is now.
    pub fn object(&self) -> Value {
        self.world.api.get(KIND, &self.name)
    }

    /// Its status as it is now, or null if it has none yet.
    pub fn status(&self) -> Value {
        self.object()["status"].take()
    }

    /// `namespace/name` of an object in its namespace.
    pub fn at(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    /// The same for the chart's own objects.
    pub fn own(&self) -> String {
        self.at(&self.name)
    }

    /// A merge patch on its spec.
    #[track_caller]
    pub fn set(&self, spec: Value) -> &Self {
        self.world.api.patch(KIND, &self.name, json!({"spec": spec}));
        self
    }

    /// Replaces its values whole.
    pub fn set_values(&self, values: Value) -> &Self {
        self.world.api.patch(KIND, &self.name, json!([{"op": "add", "path": "/spec/customvalues", "value": values}]));
        self
    }

    /// Sets one of our annotations. `key` is without its prefix.
    pub fn annotate(&self, key: &str, value: &str) -> &Self {
        self.world.api.patch(
            KIND,
            &self.name,
            json!({"metadata": {"annotations": {format!("ops.shturval.tech/{key}"): value}}}),
        );
        self
    }

    /// Turns `rollback: auto` on with these times, and waits until the present revision counts as verified.
    #[track_caller]
    pub fn verify_upgrades(&self, timeout: &str, soak: &str) -> &Self {
        self.annotate("rollout-timeout", timeout).annotate("rollout-soak", soak).annotate("rollback", "auto");
        self.rollout_is("Verified", self.revision())
    }

    /// Waits until `status.rollout` has this phase, for this revision.
    #[track_caller]
    pub fn rollout_is(&self, phase: &str, revision: u64) -> &Self {
        eventually(&format!("revision {revision} of {} is {phase}", self.name), || {
            let status = self.status();
            let is_it = status["rollout"]["phase"] == phase && status["rollout"]["revision"] == revision;
            if is_it { Ok(()) } else { Err(status.to_string()) }
        });
        self
    }

    /// Applies a ShturvalServicePatch of this name that targets the service.
    pub fn patch(&self, name: &str, spec: Value) {
        self.world.api.apply(&resource(
            "ShturvalServicePatch",
            name,
            with(json!({"shturvalServiceConfigName": self.name}), spec),
        ));
    }

    /// Deletes the service, and does not wait.
    pub fn delete(&self) -> &Self {
        self.world.api.delete(KIND, &self.name);
        self
    }

    /// Waits until the service no longer exists.
    #[track_caller]
    pub fn gone(&self) {
        self.world.api.wait_until_gone(KIND, &self.name);
    }

    /// Waits until a condition has this reason for the service's generation, and returns its message.
    #[track_caller]
    pub fn wait(&self, condition: &str, reason: &str) -> String {
        self.world.api.wait_for_reason(KIND, &self.name, condition, reason)
    }

    /// The same, until the message also contains `part`. `kind` is the condition's type.
    #[track_caller]
    pub fn wait_for_message(&self, kind: &str, reason: &str, part: &str) -> String {
        eventually(&format!("{kind} of {} says {part:?}", self.name), || {
            let message = self.wait(kind, reason);
            if message.contains(part) { Ok(message) } else { Err(message) }
        })
    }

    /// Waits until `status.checks` has a check of this name with this status, and returns its entry.
    #[track_caller]
    pub fn check_is(&self, name: &str, status: &str) -> Value {
        eventually(&format!("check {name} of {} is {status}", self.name), || {
            let found = self.status();
            let check = items(&found["checks"]).iter().find(|it| it["name"] == name && it["status"] == status);
            check.cloned().ok_or_else(|| format!("{} {}", found["checks"], found["conditions"]))
        })
    }

    /// Applies a Secret with this `stringData` in its namespace.
    pub fn secret(&self, name: &str, data: Value) {
        let metadata = json!({"namespace": self.name, "name": name});
        self.world.api.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    }

    /// Waits until the service is ready at its current generation.
    #[track_caller]
    pub fn ready(&self) -> &Self {
        self.wait("Ready", "Ready");
        self
    }

    /// Waits until its status reports this Helm revision, and it is ready.
    #[track_caller]
    pub fn ready_at(&self, revision: u64) -> &Self {
        self.world.api.wait(KIND, &self.name, "/status/revision", revision);
        self.ready()
    }

    /// Waits for a whole pass that began after this call, and for the end of any change that it starts, so that a test
    /// can say that something did not happen.
    #[track_caller]
    pub fn pass(&self) -> &Self {
        let description = format!("generation {}", self.object()["metadata"]["generation"]);
        self.set(json!({"extraargs": {"description": description}}));
        eventually(&format!("a pass over {} has ended", self.name), || {
            let object = self.object();
            let is_seen = object["status"]["observedGeneration"] == object["metadata"]["generation"];
            // The generation is first reported before the change starts.
            let conditions = items(&object["status"]["conditions"]);
            let is_changing = conditions.iter().any(|condition| CHANGING.contains(&text(&condition["reason"])));
            if is_seen && !is_changing { Ok(()) } else { Err(object["status"].to_string()) }
        });
        self
    }

    /// The state of each revision that Helm has stored, oldest first.
    pub fn history(&self) -> Vec<(u64, String)> {
        let secrets = self.world.api.list("Secret", "", &format!("labelSelector=owner%3Dhelm,name%3D{}", self.name));
        let labels = secrets.iter().map(|secret| &secret["metadata"]["labels"]);
        let mut history: Vec<_> =
            labels.map(|labels| (text(&labels["version"]).parse().unwrap(), text(&labels["status"]).into())).collect();
        history.sort();
        history
    }

    /// The newest revision that Helm has stored. 0 if there is no release.
    pub fn revision(&self) -> u64 {
        self.history().last().map_or(0, |(revision, _)| *revision)
    }

    /// The values that the app chart's templates saw.
    pub fn rendered(&self) -> Value {
        serde_json::from_str(text(&self.world.api.get("ConfigMap", &self.own())["data"]["values"])).unwrap()
    }

    /// Waits for an Event, and returns the messages of all with this reason.
    #[track_caller]
    pub fn event(&self, reason: &str) -> String {
        eventually(&format!("{} has an Event {reason}", self.name), || {
            Some(self.events(reason).join("\n")).filter(|it| !it.is_empty()).ok_or("none")
        })
    }

    /// Waits for an Event with this reason that says this.
    #[track_caller]
    pub fn told(&self, reason: &str, part: &str) -> &Self {
        eventually(&format!("{} has an Event {reason} that says {part:?}", self.name), || {
            let messages = self.events(reason);
            if messages.iter().any(|message| message.contains(part)) { Ok(()) } else { Err(messages) }
        });
        self
    }

    /// The messages of the Events so far that have this reason. Does not wait.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let events = self.world.api.list(
            "Event",
            "default",
            &format!("fieldSelector=involvedObject.name%3D{},reason%3D{reason}", self.name),
        );
        events.iter().map(|event| text(&event["message"]).into()).collect()
    }

    /// Helm by hand, on its release.
    pub fn helm(&self, verb: &str, more: &[&str]) -> std::process::Command {
        let mut command = self.world.command("helm", &verb.split(' ').collect::<Vec<_>>());
        command.args([&self.name, "--namespace", &self.name]).args(more);
        command
    }
}
