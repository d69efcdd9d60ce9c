//! The API server, for objects of any kind: requests, discovery, shared watches, and the repair of one object.

#![deny(missing_docs)]

pub mod apply;
mod client;
mod connection;
mod discovery;
mod error;
mod lenient;
mod objects;
mod pool;
mod queries;
pub mod repair;
mod request;
pub mod trial;
mod watch;

pub use self::client::Cluster;
pub use self::connection::Connection;
pub use self::error::{ApiError, ApiResult, found};
pub use self::lenient::{BriefMetadata, Lenient};
pub use self::objects::{Interest, Live, Objects};
pub use self::queries::{Queries, Reads};
pub use self::request::{OPERATOR, Writer};
pub use self::watch::{Event, Scope, WatchState, watch};
