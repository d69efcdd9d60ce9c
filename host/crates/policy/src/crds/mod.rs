//! What replacing one CRD by another would lose, and what it has to keep. Nothing here does I/O.

mod compare;
mod retention;

pub use self::compare::{covering, dropped_storage, first_loss, served_versions, widened};
pub use self::retention::{Stored, make_room, retain, versions_at_risk};
