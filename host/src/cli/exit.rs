//! How a command ends.

/// Whether a command that could run has found something.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Fine,
    Finding,
}

impl Exit {
    pub fn finding_if(has_found: bool) -> Self {
        if has_found { Self::Finding } else { Self::Fine }
    }
}
