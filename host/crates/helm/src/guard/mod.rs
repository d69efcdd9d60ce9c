//! The only way to Helm. Before each run the guard looks at every object that Helm might delete, and marks those that
//! have to stay. Afterwards it checks what Helm has stored, undoes a failure if asked to, and cleans up.
//!
//! `shturval_policy::deletion` decides, on the facts that `survey`, `cascade` and `crd_users` gather. `marks`,
//! `adopted` and `chart_hooks` tell Helm. `fields`, `autoscaled`, `client_side`, `going_back` and `stand_in` see to it
//! that a change comes out as the chart means it, and `attempts` takes a run of Helm through them.

mod adopted;
mod attempts;
mod autoscaled;
mod cascade;
mod chart_hooks;
mod clean_up;
mod client_side;
mod crd_users;
mod fields;
mod going_back;
mod marks;
mod neighbours;
mod operations;
mod stand_in;
mod state;
mod survey;
mod undo;

pub use self::autoscaled::will_be_autoscaled;
pub use self::chart_hooks::is_hook;
pub use self::neighbours::{Neighbour, Neighbours};
pub use self::state::Guard;
pub use self::survey::Candidate;
