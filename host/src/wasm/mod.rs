//! The plugin runtime. `source` fetches a component, `engine` compiles it, and `plugin` calls it in a fresh `sandbox`
//! that reaches the `outside` only within its `grants`. `selection` says which plugins a service gets.

mod bindings;
pub mod builtin;
mod calls;
mod engine;
mod grants;
mod limits;
mod outside;
mod plugin;
mod sandbox;
mod selection;
pub mod source;
mod types;

pub use engine::{Compiled, Runtime};
pub use grants::parse_address;
pub use limits::Limits;
pub use outside::{Canned, ChartSource, LiveCluster};
pub use plugin::{CallError, Plugin, Subject};
pub use selection::{Candidate, Defaults, Load, Selection};
pub use types::{Decision, Event, Judged, Merged, ObjectRef, Operation, Opinion, Status, Verdict, Writes};
