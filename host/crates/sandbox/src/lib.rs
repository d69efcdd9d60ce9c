//! Runs plugins. `engine` compiles a component, and `plugin` calls it in a fresh `sandbox` that reaches the `outside`
//! only within its `grants`. `selection` says which plugins a service gets.
//!
//! This crate is handed bytes and capabilities. It fetches nothing itself.

#![deny(missing_docs)]

mod bindings;
pub mod builtin;
mod calls;
mod checks;
mod compiler;
mod confinement;
mod decisive;
mod engine;
mod grants;
mod hooks;
mod lifecycle;
mod notify;
mod observe;
mod offload;
mod outside;
mod plugin;
mod preamble;
mod printed;
mod sandbox;
mod selection;
mod targets;

pub use self::bindings::coverage::KindPattern;
pub use self::bindings::notify::{Event, Message, Phase, Receiver};
pub use self::bindings::probing::{Certificate, Failure, HttpRequest, HttpResponse, ObjectQuery, Observation, Target};
pub use self::checks::NamedCheck;
pub use self::compiler::{COMPILE_COMMAND, CompilerError, compile_input};
pub use self::confinement::{Precedents, TRUST_ADVICE};
pub use self::engine::{Compiled, Runtime};
pub use self::outside::{Looking, Outside, Selected};
pub use self::plugin::{CallError, Plugin, Subject};
pub use self::sandbox::PLUGIN_LOG;
pub use self::selection::{Candidate, Defaults, Load, Selection};
