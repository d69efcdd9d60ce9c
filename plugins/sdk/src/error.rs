use crate::bindings::shturval::plugin::types;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a call has no answer. Any error converts into it, so `?` works everywhere.
#[derive(Debug)]
pub struct Error(pub(crate) types::Error);

impl Error {
    pub fn failed(message: impl Into<String>) -> Self {
        Self(types::Error::Failed(message.into()))
    }

    pub fn invalid_settings(message: impl Into<String>) -> Self {
        Self(types::Error::InvalidSettings(message.into()))
    }

    pub fn message(&self) -> &str {
        let (types::Error::Failed(message) | types::Error::InvalidSettings(message)) = &self.0;
        message
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::failed(error.to_string())
    }
}
