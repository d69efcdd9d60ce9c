use std::fmt;
use std::sync::Arc;

use kube::core::ApiResource;
use serde_json::Value;

use crate::json::text;

/// A kind as the cluster serves it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    /// A kind that needs no discovery.
    pub fn of<K: kube::Resource<DynamicType = ()>>(namespaced: bool) -> Arc<Self> {
        let (api_version, name, plural) = (K::api_version(&()).into(), K::kind(&()).into(), K::plural(&()).into());
        Arc::new(Self { api_version, name, plural, namespaced })
    }

    pub fn secret() -> Arc<Self> {
        Self::of::<k8s_openapi::api::core::v1::Secret>(true)
    }

    pub fn crd() -> Arc<Self> {
        Self::of::<k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition>(false)
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// The collection's path. An empty namespace means all of them.
    pub fn path(&self, namespace: &str) -> String {
        let scope = if self.namespaced && !namespace.is_empty() {
            format!("/namespaces/{}", segment(namespace))
        } else {
            String::new()
        };
        format!("{}{scope}/{}", api_path(&self.api_version), self.plural)
    }

    pub fn resource(&self) -> ApiResource {
        ApiResource {
            group: self.group().into(),
            version: self.api_version.rsplit('/').next().unwrap_or_default().into(),
            api_version: self.api_version.clone(),
            kind: self.name.clone(),
            plural: self.plural.clone(),
        }
    }

    /// The namespace is dropped if the kind has none.
    pub fn at(self: &Arc<Self>, namespace: &str, name: &str) -> Address {
        Address {
            kind: self.clone(),
            namespace: if self.namespaced { namespace } else { "" }.into(),
            name: name.into(),
        }
    }
}

pub(super) fn api_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

/// Keeps a name within its own segment of a path. The server decodes `%2F` before it routes, and an empty name would
/// address the whole collection, so such names become one that no object can have.
fn segment(name: &str) -> String {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return "%25".into();
    }
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

/// Where one object is.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Address {
    pub kind: Arc<Kind>,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

/// One object, whichever version of its API it is reached through.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Identity(String);

impl Identity {
    fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self(format!("{group}/{kind}/{namespace}/{name}"))
    }

    /// Without discovery, an object of a manifest has one of two: its kind has namespaces, or it has none.
    pub fn possible(object: &Value, default_namespace: &str) -> [Self; 2] {
        let (group, kind) = (group_of(text(&object["apiVersion"])), text(&object["kind"]));
        let name = text(&object["metadata"]["name"]);
        [namespace_of(object, default_namespace), ""].map(|namespace| Self::new(group, kind, namespace, name))
    }
}

pub(super) fn namespace_of<'a>(object: &'a Value, default: &'a str) -> &'a str {
    object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(default)
}

impl Address {
    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(&self.namespace), segment(&self.name))
    }

    pub fn identity(&self) -> Identity {
        Identity::new(self.kind.group(), &self.kind.name, &self.namespace, &self.name)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{} {}{}{}",
            self.kind.name,
            self.namespace,
            if self.namespace.is_empty() { "" } else { "/" },
            self.name
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_segment() {
        let path = |name| Kind::secret().at("a", name).path();
        assert_eq!(path("x y?z"), "/api/v1/namespaces/a/secrets/x%20y%3Fz");
        for name in ["", "..", "../../b/secrets/c", "x/status"] {
            assert_eq!(path(name), "/api/v1/namespaces/a/secrets/%25");
        }
    }
}
