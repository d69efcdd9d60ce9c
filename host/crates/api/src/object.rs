//! The kinds and names of Kubernetes objects.

use std::fmt;
use std::sync::Arc;

use kube::core::ApiResource;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shturval_util::json::text;

/// A kind as the cluster serves it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Kind {
    /// `group/version`, or only the version for the core group.
    pub api_version: String,
    /// The kind itself, such as `Deployment`.
    pub name: String,
    /// The resource's name in request paths, such as `deployments`.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
}

/// The group of an `apiVersion`. Empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// A kind with its group as `kubectl` takes it, such as `Deployment.apps`.
pub fn qualified(group: &str, kind: &str) -> String {
    if group.is_empty() { kind.into() } else { format!("{kind}.{group}") }
}

impl Kind {
    /// A kind that needs no discovery.
    pub fn of<K: kube::Resource<DynamicType = ()>>(namespaced: bool) -> Arc<Self> {
        let (api_version, name, plural) = (K::api_version(&()).into(), K::kind(&()).into(), K::plural(&()).into());
        Arc::new(Self { api_version, name, plural, namespaced })
    }

    /// The kind `Secret`.
    pub fn secret() -> Arc<Self> {
        Self::of::<k8s_openapi::api::core::v1::Secret>(true)
    }

    /// The kind `CustomResourceDefinition`.
    pub fn crd() -> Arc<Self> {
        Self::of::<k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition>(false)
    }

    /// Its API group. Empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// The same kind as `kube` describes it, for untyped requests.
    pub fn resource(&self) -> ApiResource {
        ApiResource {
            group: self.group().into(),
            version: self.api_version.rsplit('/').next().unwrap_or_default().into(),
            api_version: self.api_version.clone(),
            kind: self.name.clone(),
            plural: self.plural.clone(),
        }
    }

    /// The address of one object of this kind.
    /// The namespace is dropped if the kind has none.
    pub fn at(self: &Arc<Self>, namespace: &str, name: &str) -> Address {
        Address {
            kind: self.clone(),
            namespace: if self.namespaced { namespace } else { "" }.into(),
            name: name.into(),
        }
    }
}

/// Where one object is.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Address {
    /// Its kind, in the API version through which it is reached.
    pub kind: Arc<Kind>,
    /// Its namespace. Empty for a cluster-scoped kind.
    pub namespace: String,
    /// Its `metadata.name`.
    pub name: String,
}

/// One object, whichever version of its API it is reached through.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Identity(String);

impl Identity {
    fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self(format!("{group}/{kind}/{namespace}/{name}"))
    }

    /// The group and the kind.
    pub fn group_and_kind(&self) -> (&str, &str) {
        let mut parts = self.0.split('/');
        (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
    }

    /// The two identities that an object of a manifest may have: with a namespace, and without.
    /// Only discovery can tell which is right.
    pub fn possible(object: &Value, default_namespace: &str) -> [Self; 2] {
        let (group, kind) = (group_of(text(&object["apiVersion"])), text(&object["kind"]));
        let name = text(&object["metadata"]["name"]);
        [namespace_of(object, default_namespace), ""].map(|namespace| Self::new(group, kind, namespace, name))
    }
}

/// The namespace that an object of a manifest names, or else `default`.
pub fn namespace_of<'a>(object: &'a Value, default: &'a str) -> &'a str {
    object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(default)
}

impl Address {
    /// What stays the same when the object is reached through another API version.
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

/// Names an object as a manifest does. Unlike an [`Address`], it needs no discovery.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// `group/version`, or only the version for the core group.
    pub api_version: String,
    /// Its kind, such as `Deployment`.
    pub kind: String,
    /// Its namespace. None if it is cluster-scoped, or if its manifest names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its `metadata.name`.
    pub name: String,
}

impl ObjectRef {
    /// Reads the reference from an object. An empty namespace counts as none.
    pub fn of(object: &Value) -> Self {
        Self {
            api_version: text(&object["apiVersion"]).into(),
            kind: text(&object["kind"]).into(),
            namespace: object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).map(String::from),
            name: text(&object["metadata"]["name"]).into(),
        }
    }

    /// Tells the objects of one manifest apart without asking the cluster. `namespace` is the release's.
    pub fn key(&self, namespace: &str) -> [String; 4] {
        let namespace = self.namespace.as_deref().unwrap_or(namespace);
        [&self.kind, group_of(&self.api_version), namespace, &self.name].map(String::from)
    }

    /// The reference to the object at this address.
    pub fn at(address: &Address) -> Self {
        Self {
            api_version: address.kind.api_version.clone(),
            kind: address.kind.name.clone(),
            namespace: Some(address.namespace.clone()).filter(|it| !it.is_empty()),
            name: address.name.clone(),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(out, "{} {namespace}/{}", self.kind, self.name),
            None => write!(out, "{} {}", self.kind, self.name),
        }
    }
}

/// The resource version as a number, or 0 if it is none. Within one kind it grows with every write.
pub fn resource_version(metadata: &kube::core::ObjectMeta) -> u64 {
    metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

/// Whether an object has our finalizer.
pub fn has_finalizer(object: &impl kube::Resource) -> bool {
    object.meta().finalizers.iter().flatten().any(|name| name == crate::names::FINALIZER)
}
