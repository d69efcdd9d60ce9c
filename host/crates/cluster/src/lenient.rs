//! The API server stores values that nest deeper than serde_json reads. One such object must not fail the list or
//! the watch of all the others.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use kube::core::ObjectMeta;
use kube::core::object::HasSpec;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shturval_api::names;
use shturval_policy::release::ReleaseName;

/// One of our objects. If a field of its spec could not be read, an annotation says so.
#[derive(Clone, Debug)]
pub struct Lenient<K>(pub K);

/// An object's metadata without `managedFields`, which can be just as deep.
#[derive(Deserialize)]
pub(super) struct Brief {
    pub metadata: BriefMetadata,
}

/// The fields of an object's metadata that decisions rest on.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BriefMetadata {
    /// Unique among the objects of its kind in its namespace.
    pub name: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// Tells the object from an earlier one of the same name.
    pub uid: Option<String>,
    /// Counts changes to the spec. None for a kind that keeps no count.
    pub generation: Option<i64>,
    /// Empty if the object has none.
    pub labels: BTreeMap<String, String>,
    /// Empty if the object has none.
    pub annotations: BTreeMap<String, String>,
    /// When the API server first stored the object.
    pub creation_timestamp: Option<Time>,
    /// Set once the object has been deleted and only waits to go.
    pub deletion_timestamp: Option<Time>,
    /// The objects whose deletion the garbage collector passes on to this one.
    pub owner_references: Vec<OwnerReference>,
}

impl BriefMetadata {
    /// The uid and the generation, which together change when the object is made anew or its spec is edited.
    pub fn version(&self) -> (Option<String>, Option<i64>) {
        (self.uid.clone(), self.generation)
    }

    /// The value of one annotation, if the object has it.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// When the object was created, by the API server's clock, to the second. The Unix epoch if it does not say.
    pub fn created(&self) -> Timestamp {
        self.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
    }

    /// The release that Helm's annotations name.
    pub fn release(&self) -> Option<ReleaseName> {
        Some(ReleaseName::new(self.annotation(names::RELEASE_NAMESPACE)?, self.annotation(names::RELEASE_NAME)?))
    }

    /// Whether a chart or a person has told Helm to keep the object. A pin of the operator's does not count.
    pub fn says_keep(&self) -> bool {
        self.annotation(names::RESOURCE_POLICY) == Some("keep") && self.annotation(names::PINNED).is_none()
    }

    /// Whether the object has been deleted, and waits for its finalizers or its grace period.
    pub fn is_deleted(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

#[derive(Deserialize)]
struct Outline {
    metadata: BTreeMap<String, Box<RawValue>>,
    #[serde(default)]
    spec: BTreeMap<String, Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl<'de, K: DeserializeOwned + HasSpec<Spec: Default + Serialize>> Deserialize<'de> for Lenient<K> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(input)?;
        let salvage = |_| {
            let Outline { mut metadata, spec, status } = serde_json::from_str(raw.get())?;
            // They mirror the spec, depth and all.
            metadata.remove("managedFields");
            let mut metadata: ObjectMeta = serde_json::from_str(&serde_json::to_string(&metadata)?)?;
            let mut readable = serde_json::Map::new();
            for (field, value) in spec {
                // As deep as the field will be in the whole object.
                match serde_json::from_str::<Value>(&format!("[[{}]]", value.get())) {
                    Ok(mut value) => drop(readable.insert(field, value[0][0].take())),
                    Err(_) => {
                        let cause = format!("spec.{field} is nested deeper than the limit of 100");
                        metadata.annotations.get_or_insert_default().insert(names::UNREADABLE.into(), cause);
                    }
                }
            }
            let status = status.and_then(|status| serde_json::from_str::<Value>(status.get()).ok());
            serde_json::from_value(json!({"metadata": metadata, "spec": readable, "status": status})).or_else(|_| {
                // A laxer CRD than ours lets that through. The patch keeps its target, so that it stops that service.
                let mut spec = json!(K::Spec::default());
                let is_text = |(field, value): &(String, Value)| value.is_string() && spec[field].is_string();
                let texts: Vec<_> = readable.into_iter().filter(is_text).collect();
                shturval_util::json::map_at(&mut spec, &[]).extend(texts);
                let cause = "the spec lacks a required field, or has one of the wrong type";
                metadata.annotations.get_or_insert_default().insert(names::UNREADABLE.into(), cause.into());
                serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status}))
            })
        };
        serde_json::from_str(raw.get()).or_else(salvage).map(Self).map_err(D::Error::custom)
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Lenient<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}
