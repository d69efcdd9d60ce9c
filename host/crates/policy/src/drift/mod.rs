//! What counts as drift in one object. A false repair is worse than a late one, so this only names suspects. The API
//! server has the last word, in a dry run.

mod additions;
mod compare;
mod declared;
mod restraint;

pub use self::additions::additions;
pub use self::compare::{is_built_in, suspects};
pub use self::declared::{Declared, ignored_fields, injected_bundles, is_exempt, is_webhook_configuration};
pub use self::restraint::{Claim, Fight, conflict, reason_not_to_look};
