//! Plugins that judge a release's objects, or the service as a whole.

use std::marker::PhantomData;
use std::time::Duration;

use serde::de::DeserializeOwned;
pub use wit::{Judged, Opinion, Scope, Status, Verdict};

use crate::bindings::health::exports::shturval::plugin::health as wit;
use crate::glue::{Reply, call, millis};
use crate::{Result, Service, Value};

/// Implement the checks that you need; the others have no opinion.
pub trait Health: DeserializeOwned {
    /// Checks the settings beyond their shape, when the plugin loads.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Narrow this to spare the operator calls that you never answer.
    fn scope(&self) -> Scope {
        Scope::all()
    }

    fn check_object(&self, _service: &Service, _object: &Value) -> Result<Opinion> {
        Ok(Opinion::none())
    }

    /// Judges an object that the release declares but the cluster lacks.
    fn check_missing(&self, _service: &Service, _declared: &Value) -> Result<Opinion> {
        Ok(Opinion::none())
    }

    /// An opinion here replaces "the worst object wins".
    fn check_service(&self, _service: &Service, _objects: &[Judged]) -> Result<Opinion> {
        Ok(Opinion::none())
    }
}

impl Opinion {
    /// Hands the question to the next plugin.
    pub fn none() -> Self {
        Self { verdict: None, recheck_after_ms: None }
    }

    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { verdict: Some(Verdict { status, message: message.into() }), recheck_after_ms: None }
    }

    pub fn healthy(message: impl Into<String>) -> Self {
        Self::new(Status::Healthy, message)
    }

    pub fn suspended(message: impl Into<String>) -> Self {
        Self::new(Status::Suspended, message)
    }

    pub fn progressing(message: impl Into<String>) -> Self {
        Self::new(Status::Progressing, message)
    }

    pub fn degraded(message: impl Into<String>) -> Self {
        Self::new(Status::Degraded, message)
    }

    pub fn unknown(message: impl Into<String>) -> Self {
        Self::new(Status::Unknown, message)
    }

    /// Asks to be called again after `delay` even if nothing changes.
    pub fn recheck_after(self, delay: Duration) -> Self {
        Self { recheck_after_ms: Some(millis(delay)), ..self }
    }
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Healthy, Self::Suspended, Self::Progressing, Self::Missing, Self::Degraded, Self::Unknown];

    /// The spelling in statuses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "Healthy",
            Self::Suspended => "Suspended",
            Self::Progressing => "Progressing",
            Self::Missing => "Missing",
            Self::Degraded => "Degraded",
            Self::Unknown => "Unknown",
        }
    }
}

impl Judged {
    /// The live object, parsed; none if it does not exist.
    pub fn parse(&self) -> Result<Option<Value>> {
        Ok(self.object.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub fn status(&self) -> Option<Status> {
        self.verdict.as_ref().map(|verdict| verdict.status)
    }
}

/// Exports a type that implements [`Health`].
#[macro_export]
macro_rules! export_health {
    ($plugin:ty) => {
        type ExportedHealth = $crate::health::Export<$plugin>;
        $crate::bindings::health::raw_export_health!(ExportedHealth);
    };
}

#[doc(hidden)]
pub struct Export<P>(PhantomData<P>);

impl<P: Health> wit::Guest for Export<P> {
    fn load(settings: String) -> Reply<Scope> {
        call(&settings, |plugin: P| plugin.validate().map(|()| plugin.scope()))
    }

    fn check_object(settings: String, service: Service, object: String) -> Reply<Opinion> {
        call(&settings, |plugin: P| {
            let object: Value = serde_json::from_str(&object)?;
            let opinion = plugin.check_object(&service, &object);
            // The instance is thrown away after this call; freeing the tree node by node would be wasted time.
            std::mem::forget(object);
            opinion
        })
    }

    fn check_missing(settings: String, service: Service, declared: String) -> Reply<Opinion> {
        call(&settings, |plugin: P| plugin.check_missing(&service, &serde_json::from_str(&declared)?))
    }

    fn check_service(settings: String, service: Service, objects: Vec<Judged>) -> Reply<Opinion> {
        call(&settings, |plugin: P| plugin.check_service(&service, &objects))
    }
}
