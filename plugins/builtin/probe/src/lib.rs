//! Named checks of a service without a compiler: HTTP, Prometheus, TCP, certificates and objects, judged in CEL.

mod expressions;
mod judge;
mod prometheus;
mod reply;
mod settings;
mod target;

use std::collections::BTreeSet;

use serde::Deserialize;
use shturval_plugin_sdk::checks::{Check, Checks, Verdict};
use shturval_plugin_sdk::probing::Observation;
use shturval_plugin_sdk::{Error, Result, Service, Value, export_checks, json};

use self::settings::{Kind, Probe};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Probes {
    /// Each is read by itself, so that an error can say which one is wrong.
    probes: Vec<Value>,
}

/// Reads the entry at this index, and runs `step` on it.
fn with_probe<T>(
    (index, entry): (usize, &Value),
    step: impl FnOnce(Probe) -> std::result::Result<T, String>,
) -> Result<T> {
    Probe::read(entry).and_then(step).map_err(|cause| {
        let name = entry["name"].as_str().map(|name| format!(" ({name})")).unwrap_or_default();
        Error::invalid_settings(format!("probes[{index}]{name}: {cause}"))
    })
}

impl Checks for Probes {
    fn validate(&self) -> Result<()> {
        if self.probes.is_empty() {
            return Err(Error::invalid_settings("`probes` is empty"));
        }
        let (evaluator, mut names) = (expressions::with_examples()?, BTreeSet::new());
        self.probes.iter().enumerate().try_for_each(|entry| {
            with_probe(entry, |probe| match names.insert(probe.name.clone()) {
                true => expressions::check(&probe, &evaluator).map(drop),
                false => Err("an earlier probe has the same name".into()),
            })
        })
    }

    fn plan(&self, service: &Service) -> Result<Vec<Check>> {
        let evaluator = expressions::with_examples()?;
        let plan = |entry @ (_, settings): (usize, &Value)| {
            with_probe(entry, |probe| {
                let used @ [healthy, _] = &expressions::check(&probe, &evaluator)?;
                let check = Check::new(probe.name, target::of(&probe.kind, service, used)?);
                let decisive = match probe.kind {
                    Kind::Http(_) => expressions::json_paths(healthy),
                    Kind::Prometheus(_) => Some(prometheus::decisive_paths()),
                    _ => None,
                };
                let check = Check { decisive, ..check }.every(probe.every).timeout(probe.timeout);
                Ok(check.with_settings(&json!({"probes": [settings]})))
            })
        };
        self.probes.iter().enumerate().map(plan).collect()
    }

    fn judge(&self, service: &Service, name: &str, observation: Observation) -> Result<Verdict> {
        let entry = self.probes.iter().enumerate().find(|(_, entry)| entry["name"] == name);
        let entry = entry.ok_or_else(|| Error::failed(format!("there is no probe {name}")))?;
        let mut probe = with_probe(entry, Ok)?;
        for source in probe.healthy.iter_mut().chain(&mut probe.message) {
            *source = target::fill(source, service);
        }
        judge::verdict(&probe, observation)
    }
}

export_checks!(Probes);
