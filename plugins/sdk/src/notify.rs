//! Plugins that tell others what happens to a service. The plugin writes the message, and the operator sends it.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
pub use wit::{Event, Message, Phase, Receiver, SecretRef, Subscription};

use crate::bindings::notify::exports::shturval::plugin::notify as wit;
use crate::glue::{Reply, call};
use crate::{Result, Service, Value};

/// It only observes: no service waits for it, or fails with it. Its calls can reach nothing.
pub trait Notify: DeserializeOwned {
    /// Checks the settings when the plugin loads, and says where the messages go.
    fn subscribe(&self) -> Result<Subscription>;

    /// What to send for an event. None if it is not to be told.
    fn compose(&self, service: &Service, event: &Event) -> Result<Option<Message>>;
}

impl Message {
    /// This document, for the receiver's address as it is.
    pub fn json(body: &Value) -> Self {
        let headers = vec![("content-type".into(), "application/json".into())];
        Self { path: String::new(), headers, body: body.to_string().into() }
    }
}

/// Exports a type that implements [`Notify`].
#[macro_export]
macro_rules! export_notify {
    ($plugin:ty) => {
        type ExportedNotify = $crate::notify::Export<$plugin>;
        $crate::bindings::notify::raw_export_notify!(ExportedNotify);
    };
}

#[doc(hidden)]
pub struct Export<P>(PhantomData<P>);

impl<P: Notify> wit::Guest for Export<P> {
    fn load(settings: String) -> Reply<Subscription> {
        call(&settings, |plugin: P| plugin.subscribe())
    }

    fn compose(settings: String, service: Service, event: Event) -> Reply<Option<Message>> {
        call(&settings, |plugin: P| plugin.compose(&service, &event))
    }
}
