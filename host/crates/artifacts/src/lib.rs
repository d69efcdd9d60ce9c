//! Downloads charts and plugins: repository indexes, OCI registries, signatures, and the cache of archives.

#![deny(missing_docs)]

mod cache;
mod chart;
mod credentials;
mod error;
mod http;
mod index;
mod indexed;
mod oci;
mod pull;
mod repository;
mod signature;
mod tls;

pub use self::cache::{Archive, ChartCache};
pub use self::chart::{ChartFile, ChartFolder};
pub use self::credentials::{Credentials, secret_key, secret_line};
pub use self::error::{FetchError, SignatureError};
pub use self::http::{Downloader, describe, read_body};
pub use self::oci::Registry;
pub use self::pull::Pull;
pub use self::repository::Repository;
pub use self::signature::Keys;
