//! How a request fails.

use shturval_policy::plan::{Fault, FaultKind};

/// The answer of the API server to a request that failed, or the lack of one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    /// The API server's own words, or why there was no usable answer.
    pub message: String,
}

impl ApiError {
    /// A request that got no answer, or none that can be used.
    pub(crate) fn unanswered(message: String) -> Self {
        Self { code: 0, message }
    }

    /// Whether the API server has too much to do.
    pub(crate) fn is_throttling(&self) -> bool {
        self.code == 429
    }

    /// Whether the same request may work in a moment. A webhook that does not answer gives a 500.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 409 | 429 | 500..) && !self.is_too_large() && !self.defies_apply()
    }

    /// The error as the fault of a step.
    pub fn fault(self) -> Fault {
        if self.is_passing() { FaultKind::Passing } else { FaultKind::Refused }.because(self)
    }

    /// Whether the object would not fit into etcd. Only the API server's own limit has a code; etcd's and gRPC's do not.
    pub fn is_too_large(&self) -> bool {
        self.code == 413
            || ["request is too large", "message larger than max"].iter().any(|it| self.message.contains(it))
    }

    /// Whether server-side apply cannot fit the object to its schema, as with a list that repeats a key, or to that of
    /// the version that was applied last. The server gives this no code of its own.
    pub(crate) fn defies_apply(&self) -> bool {
        ["failed to create typed", "smd typed", "failed to prune fields"].iter().any(|it| self.message.contains(it))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => {
                let cause = anyhow::Error::from(other).root_cause().to_string();
                Self::unanswered(format!("no answer from the API server: {cause}"))
            }
        }
    }
}

/// The outcome of a request to the API server.
pub type ApiResult<T> = Result<T, ApiError>;

/// Turns "not found" into none.
pub fn found<T>(result: ApiResult<T>) -> ApiResult<Option<T>> {
    match result {
        Err(error) if error.code == 404 => Ok(None),
        other => other.map(Some),
    }
}
