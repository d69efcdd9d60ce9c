//! Which texts Kubernetes and Helm take as names.

/// Helm's limit on a release name.
pub const MAX_NAME: usize = 53;

/// Whether Kubernetes accepts this as a label's value. Unlike there, the empty text does not count.
pub fn is_label_value(text: &str) -> bool {
    let is_edge = |it: char| it.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|it| is_edge(it) || "-_.".contains(it))
}

/// Whether Helm accepts this as the name of a release.
pub fn is_release_name(text: &str) -> bool {
    let is_part = |part: &str| is_label_value(part) && !part.contains(|it: char| it == '_' || it.is_ascii_uppercase());
    text.len() <= MAX_NAME && text.split('.').all(is_part)
}
