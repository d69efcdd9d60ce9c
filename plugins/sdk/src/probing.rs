//! Looks at servers, certificates and objects. The operator uses the Secrets, so the plugin never holds a credential.

pub use crate::bindings::shturval::plugin::probing::{
    Certificate, Failure, HttpRequest, HttpResponse, ObjectQuery, Observation, Target, observe,
};

impl HttpRequest {
    /// A GET request whose reply has its status and its body.
    pub fn get(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            method: "GET".into(),
            headers: Vec::new(),
            body: Vec::new(),
            secret: None,
            insecure: false,
            wants_headers: false,
            wants_body: true,
            wants_duration: false,
        }
    }
}

impl HttpResponse {
    /// Whether its status is one of the 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Failure {
    /// The cause, for a person.
    pub fn message(&self) -> &str {
        let (Self::Denied(message) | Self::NotAsked(message) | Self::NoAnswer(message)) = self;
        message
    }
}
