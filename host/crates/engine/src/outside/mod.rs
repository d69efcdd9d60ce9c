//! What answers a plugin's requests once its grants have allowed them.

mod canned;
mod live;

pub use self::canned::Canned;
pub use self::live::{ChartSource, LiveCluster};
