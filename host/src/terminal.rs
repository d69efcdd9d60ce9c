//! What the user's terminal wants, for the commands and the log alike.

/// Whether the environment leaves colour on.
pub fn allows_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// The columns of the terminal on standard output, unless `COLUMNS` says otherwise. A pipe has no limit.
pub fn width() -> usize {
    let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into());
    given.or_else(measured).filter(|columns| *columns > 0).unwrap_or(usize::MAX)
}
