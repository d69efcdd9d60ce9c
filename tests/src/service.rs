use serde_json::{Value, json};

use crate::{World, eventually, items, resource, text, with};

const KIND: &str = "ShturvalServiceConfig";
/// The reasons of a change that is queued or running.
const CHANGING: [&str; 4] = ["Installing", "Upgrading", "ReleaseRollback", "ServiceUninstalling"];

/// One service, whose namespace has its name.
pub struct Handle<'a> {
    pub world: &'a World,
    pub name: String,
}

impl World {
    pub fn service(&self, name: &str, spec: Value) -> Handle<'_> {
        self.api.apply(&Self::service_manifest(name, spec));
        self.handle(name)
    }

    /// The same with only these values, once it is ready.
    #[track_caller]
    pub fn installed(&self, name: &str, values: Value) -> Handle<'_> {
        let service = self.service(name, json!({"customvalues": values}));
        service.ready();
        service
    }

    pub fn handle(&self, name: &str) -> Handle<'_> {
        Handle { world: self, name: name.into() }
    }
}

impl Handle<'_> {
    pub fn object(&self) -> Value {
        self.world.api.get(KIND, &self.name)
    }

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

    /// One of our annotations, without its prefix.
    pub fn annotate(&self, key: &str, value: &str) -> &Self {
        self.world.api.patch(
            KIND,
            &self.name,
            json!({"metadata": {"annotations": {format!("ops.shturval.tech/{key}"): value}}}),
        );
        self
    }

    pub fn patch(&self, name: &str, spec: Value) {
        self.world.api.apply(&resource(
            "ShturvalServicePatch",
            name,
            with(json!({"shturvalServiceConfigName": self.name}), spec),
        ));
    }

    pub fn delete(&self) -> &Self {
        self.world.api.delete(KIND, &self.name);
        self
    }

    #[track_caller]
    pub fn gone(&self) {
        self.world.api.wait_until_gone(KIND, &self.name);
    }

    /// Returns the condition's message.
    #[track_caller]
    pub fn wait(&self, condition: &str, reason: &str) -> String {
        self.world.api.wait_for_reason(KIND, &self.name, condition, reason)
    }

    #[track_caller]
    pub fn wait_for_message(&self, kind: &str, reason: &str, part: &str) -> String {
        eventually(&format!("{kind} of {} says {part:?}", self.name), || {
            let message = self.wait(kind, reason);
            if message.contains(part) { Ok(message) } else { Err(message) }
        })
    }

    #[track_caller]
    pub fn ready(&self) -> &Self {
        self.wait("Ready", "Ready");
        self
    }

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
            // The generation is first reported before Helm starts.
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

    /// 0 if there is no release.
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
