//! Finds and repairs drift in one object. A false repair is worse than a late one, so `compare` only names suspects,
//! and the API server has the last word: `repair` asks it, in a dry run, whether writing the object would change them.

mod compare;
mod desired;
mod repair;

pub use compare::suspects;
pub use desired::{Desired, injected_bundles, is_exempt, is_scaled_by};
pub use repair::{Method, confirm, last_foreign_writer, write};
