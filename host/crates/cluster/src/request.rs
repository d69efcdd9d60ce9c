//! What kube's request builder has to be told, and what it must not be given.

use kube::core::params::{PatchParams, PostParams};
use kube::core::{DynamicObject, Request, Resource};
use shturval_api::{Kind, names};

/// No object, namespace or API version has this name.
const NO_NAME: &str = "_";

/// Who writes, and whether for real.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    /// The field manager.
    pub manager: &'a str,
    /// Whether the server only says what the result would be.
    pub dry_run: bool,
}

/// A real write in the operator's own name.
pub const OPERATOR: Writer = Writer { manager: names::FIELD_MANAGER, dry_run: false };

impl Writer<'_> {
    /// A write in Helm's name.
    pub fn helm(dry_run: bool) -> Self {
        Self { manager: names::HELM_MANAGER, dry_run }
    }

    pub(crate) fn patching(self) -> PatchParams {
        PatchParams { field_manager: Some(self.manager.into()), dry_run: self.dry_run, ..PatchParams::default() }
    }

    pub(crate) fn posting(self) -> PostParams {
        PostParams { field_manager: Some(self.manager.into()), dry_run: self.dry_run }
    }
}

/// Has a create or an update refuse an unknown field, and not drop it. kube has that option only for patches.
pub(crate) fn strictly(mut request: http::Request<Vec<u8>>) -> http::Request<Vec<u8>> {
    if let Ok(uri) = format!("{}&fieldValidation=Strict", request.uri()).parse() {
        *request.uri_mut() = uri;
    }
    request
}

/// The builder of requests about objects of this kind. An empty namespace means all of them.
pub(crate) fn collection(kind: &Kind, namespace: &str) -> Request {
    let namespace = (kind.namespaced && !namespace.is_empty()).then(|| plain_word(namespace));
    Request::new(DynamicObject::url_path(&kind.resource(), namespace))
}

/// A namespace, group or version for the builder, which puts it into the path as it is.
pub(crate) fn plain_word(word: &str) -> &str {
    let is_plain = word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
    if is_plain { word } else { NO_NAME }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(namespace: &str, name: &str) -> Option<String> {
        Some(collection(&Kind::secret(), namespace).get(name, &Default::default()).ok()?.uri().to_string())
    }

    #[test]
    fn a_name_cannot_leave_its_segment() {
        assert_eq!(path("a", "x y?z").unwrap(), "/api/v1/namespaces/a/secrets/x%20y%3Fz");
        for name in ["", "..", "../../b/secrets/c", "x/status"] {
            assert_eq!(path("a", name), None, "{name}");
        }
        for namespace in ["..", "b/secrets/c?", "b%2Fc", "b c"] {
            assert_eq!(path(namespace, "x").unwrap(), "/api/v1/namespaces/_/secrets/x");
        }
    }
}
