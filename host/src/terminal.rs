//! What the user's terminal wants, for the commands and the log alike.

/// Whether the environment leaves colour on.
pub fn allows_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}
