//! What every exported function does around the author's code.

use serde::de::DeserializeOwned;

use crate::bindings::shturval::plugin::{log, types};
use crate::{Error, Result};

pub(crate) type Reply<T> = std::result::Result<T, types::Error>;

pub(crate) fn call<P: DeserializeOwned, T>(settings: &str, body: impl FnOnce(P) -> Result<T>) -> Reply<T> {
    // A panic is a bare trap to the host, which would leave the author guessing.
    std::panic::set_hook(Box::new(|panic| log::last_words(&panic.to_string())));
    // Through a value, so that the message has no position in a text that the user never saw.
    let plugin = serde_json::from_str(settings).and_then(serde_json::from_value);
    plugin.map_err(|error| Error::invalid_settings(error.to_string())).and_then(body).map_err(|error| error.0)
}

pub(crate) fn millis(duration: std::time::Duration) -> u32 {
    u32::try_from(duration.as_millis()).unwrap_or(u32::MAX)
}
