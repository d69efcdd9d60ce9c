//! Every decision of the operator, as functions of plain data.

pub mod crds;
pub mod deletion;
pub mod dependencies;
pub mod drift;
pub mod history;
pub mod release;
