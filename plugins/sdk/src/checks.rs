//! Plugins that add named checks to a service. The operator looks at each check's target on a schedule, and the plugin
//! judges what it has found.

use std::marker::PhantomData;
use std::time::Duration;

use serde::de::DeserializeOwned;
pub use wit::Check;

use crate::bindings::checks::exports::shturval::plugin::checks as wit;
use crate::glue::{Reply, call, millis};
pub use crate::health::{Status, Verdict};
use crate::probing::{Failure, Observation, Target};
use crate::{Result, Service, Value};

/// Verdicts here are added to those of the service's objects, and the worst wins.
pub trait Checks: DeserializeOwned {
    /// Checks the settings beyond their shape, when the plugin loads.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Lists the checks of a service. It can reach nothing.
    fn plan(&self, service: &Service) -> Result<Vec<Check>>;

    /// Judges what was found for the check of this name. It is not called again while that stays the same.
    fn judge(&self, service: &Service, name: &str, observation: Observation) -> Result<Verdict>;
}

impl Check {
    /// A check that polls its target every 30 seconds, and gives it 5.
    pub fn new(name: impl Into<String>, target: Target) -> Self {
        Self { name: name.into(), target, every_ms: 30_000, timeout_ms: 5000, settings: None, decisive: None }
    }

    /// How often to poll. At least a second.
    pub fn every(self, interval: Duration) -> Self {
        Self { every_ms: millis(interval), ..self }
    }

    /// How long the target may take. At most a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: millis(timeout), ..self }
    }

    /// Promises that, of a reply's JSON body, only the values at these paths decide the status. [`Checks::judge`] is not
    /// called for a change to any other. In a list, `*` is every item and a number is one.
    pub fn decided_by(self, paths: Vec<Vec<String>>) -> Self {
        Self { decisive: Some(paths), ..self }
    }

    /// Has [`Checks::judge`] called with these settings in place of the plugin's.
    pub fn with_settings(self, settings: &Value) -> Self {
        Self { settings: Some(settings.to_string()), ..self }
    }
}

impl Verdict {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

/// A target that does not answer is degraded. If it could not be asked, there is no telling.
impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        let status = if matches!(failure, Failure::NoAnswer(_)) { Status::Degraded } else { Status::Unknown };
        Self::new(status, failure.message())
    }
}

/// Exports a type that implements [`Checks`].
#[macro_export]
macro_rules! export_checks {
    ($plugin:ty) => {
        type ExportedChecks = $crate::checks::Export<$plugin>;
        $crate::bindings::checks::raw_export_checks!(ExportedChecks);
    };
}

#[doc(hidden)]
pub struct Export<P>(PhantomData<P>);

impl<P: Checks> wit::Guest for Export<P> {
    fn load(settings: String) -> Reply<()> {
        call(&settings, |plugin: P| plugin.validate())
    }

    fn plan(settings: String, service: Service) -> Reply<Vec<Check>> {
        call(&settings, |plugin: P| plugin.plan(&service))
    }

    fn judge(settings: String, service: Service, name: String, observation: Observation) -> Reply<wit::Verdict> {
        let Verdict { status, message } = call(&settings, |plugin: P| plugin.judge(&service, &name, observation))?;
        let status = match status {
            Status::Healthy => wit::Status::Healthy,
            Status::Suspended => wit::Status::Suspended,
            Status::Progressing => wit::Status::Progressing,
            Status::Missing => wit::Status::Missing,
            Status::Degraded => wit::Status::Degraded,
            Status::Unknown => wit::Status::Unknown,
        };
        Ok(wit::Verdict { status, message })
    }
}
