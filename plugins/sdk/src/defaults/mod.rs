//! The rules of the three default plugins, as functions, for plugins that extend them.

pub mod health;
pub mod hooks;
pub mod merge;
