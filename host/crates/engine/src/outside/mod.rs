//! What answers a plugin's requests once its grants have allowed them.

mod canned;
mod certificate;
mod connect;
mod delivery;
mod http;
mod live;
mod login;
mod secrecy;

pub use self::canned::Canned;
pub use self::delivery::{Undelivered, deliver};
pub use self::live::{ChartSource, LiveCluster, Uses};
