//! Downloads charts and plugins: repository indexes, OCI registries, and the cache of verified archives.

#![deny(missing_docs)]

mod cache;
mod chart;
mod credentials;
mod http;
mod index;
mod oci;
mod repository;

pub use self::cache::{Archive, ChartCache};
pub use self::chart::{ChartFile, ChartFolder};
pub use self::credentials::Credentials;
pub use self::http::{Downloader, describe, read_body};
pub use self::oci::Registry;
pub use self::repository::{FetchError, Repository};
