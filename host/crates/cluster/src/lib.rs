//! The API server, for objects of any kind: requests, discovery, shared watches, the write and the repair of one
//! object, and the Lease by which a process shows that it lives.

#![deny(missing_docs)]

mod apply;
mod awaiting;
mod client;
mod connection;
mod discovery;
mod error;
mod lenient;
mod objects;
mod pool;
mod presence;
mod queries;
pub mod repair;
mod request;
pub mod trial;
mod watch;
pub mod write;

pub use self::client::{Cluster, Precondition};
pub use self::connection::Connection;
pub use self::discovery::Discovered;
pub use self::error::{ApiError, ApiResult, found};
pub use self::lenient::{BriefMetadata, Lenient};
pub use self::objects::{Interest, Live, Objects};
pub use self::presence::{Presence, Tenure};
pub use self::queries::{Queries, Reads};
pub use self::request::{OPERATOR, Writer};
pub use self::watch::{Event, Scope, WatchState, watch};
