//! What a plan may show. It often ends up in a comment, or in the log of a CI job.
//!
//! A search for the known secrets would miss what a chart computes from one, and its masks would tell which of a
//! thousand guesses in the files is right. So a text is judged by where it comes from. `stand_ins` takes the secrets out
//! of the inputs, the chart is rendered from those too, and `veil` masks whatever has come out differently. Of a text
//! that nothing vouches for, only the `plain` parts are shown. Last, `guesses` masks the files' own passwords.

mod fields;
mod guesses;
mod known;
mod mask;
mod message;
mod plain;
mod revisions;
mod stand_ins;
mod veil;

pub use self::known::Known;
pub use self::mask::{Mask, Revision};
pub use self::plain::ChartText;
pub use self::revisions::{Origin, Revisions, note_secret_places};
