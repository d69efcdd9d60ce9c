use std::collections::HashSet;

use shturval_tests::*;

pub const NAMESPACE: &str = "bench";

/// The chart in the folder `BENCH_CHART`, or else the tests' own, which then renders a Service too.
pub fn chart(version: &str) -> Chart {
    let chart = Chart::new("web", version);
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: '{{ .Release.Name }}'}, spec: {ports: [{port: 80}]}}";
    match std::env::var_os("BENCH_CHART") {
        Some(folder) => chart.folder(folder.as_ref()),
        None => chart.folder(&source("tests/charts/app")).file("templates/service.yaml", service),
    }
}

/// Zero replicas, in the words of either chart.
pub fn values(name: &str) -> Value {
    json!({"replicas": 0, "replicaCount": 0, "fullnameOverride": name})
}

pub fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("web-{number}")).collect()
}

pub struct Fleet {
    pub world: World,
    pub names: Vec<String>,
}

impl Fleet {
    pub fn start(count: usize, flags: &[&str]) -> Self {
        Self::named(names(count), flags)
    }

    pub fn named(names: Vec<String>, flags: &[&str]) -> Self {
        let world = World::start(flags);
        ["1.0.0", "1.1.0"].iter().for_each(|version| world.charts.add(&chart(version)));
        world.namespace(NAMESPACE);
        world.api.wait_for_reason("ShturvalRepoConfig", "charts", "Ready", "Ready");
        Self { world, names }
    }

    /// Applies every service, and returns when all are ready at this version.
    pub fn converge(&self, version: &str) {
        self.converge_with(version, |_| json!({}));
    }

    pub fn converge_with(&self, version: &str, more: impl Fn(usize) -> Value) {
        let (mut events, mut ready) = (self.world.api.watch("ShturvalServiceConfig"), HashSet::new());
        for (number, name) in self.names.iter().enumerate() {
            let spec =
                json!({"chart": "web", "version": version, "namespace": NAMESPACE, "customvalues": values(name)});
            self.world.service(name, with(spec, more(number)));
        }
        while ready.len() < self.names.len() {
            // The server drops a watch that falls behind.
            let Some(Value::Object(mut event)) = events.next() else {
                events = self.world.api.watch("ShturvalServiceConfig");
                continue;
            };
            let object = event.remove("object").unwrap();
            if object["status"]["ready"] == true && object["status"]["currentVersion"] == version {
                ready.insert(text(&object["metadata"]["name"]).to_owned());
            }
        }
    }
}
