//! What the probes that make HTTP requests share.

/// What an HTTP status means for a probe.
pub fn describe(status: u16) -> String {
    let advice = match status {
        301..=303 | 307 | 308 => ", a redirect, which is not followed",
        401 | 403 => "; check the probe's secret",
        _ => "",
    };
    format!("the server answered {status}{advice}")
}
