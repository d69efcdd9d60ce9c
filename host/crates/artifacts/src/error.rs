//! The failures that callers tell apart.

/// A download is not what its digest, name or version says.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Mismatch(pub String);

/// No trusted key has signed an artifact.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SignatureError(pub(crate) String);

/// Why a chart could not be fetched.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The list of versions could not be brought up to date.
    #[error("{0:#}")]
    Refresh(anyhow::Error),
    /// The chart or version does not exist, could not be downloaded, or is not what the repository says.
    #[error("{0:#}")]
    Chart(anyhow::Error),
    /// The repository has keys, and none of them has signed the chart.
    #[error("{0:#}")]
    Signature(anyhow::Error),
}

/// For the download of something signed: whatever else has arrived in its place is unsigned.
pub(crate) fn mismatch_as_unsigned(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<Mismatch>() {
        Some(mismatch) => SignatureError(format!("it is not what was signed: {mismatch}")).into(),
        None => error,
    }
}
