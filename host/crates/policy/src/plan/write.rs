//! The write of one object, in each of the forms that it may be sent in.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use shturval_api::{Address, ExtraArgs, names};
use shturval_util::json::{Values, entries, map_at};

use super::hook::runs_to_completion;
use super::inventory::Former;
use super::target::{Operation, Target};
use super::{three_way, unknown_fields};
use crate::release::ReleaseName;

/// How an object is sent to the API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// By server-side apply, and like `Merge` if only that objects.
    Apply,
    /// By server-side apply or not at all.
    ApplyOnly,
    /// As an update of the live object, merged here.
    Merge,
    /// As an update that keeps nothing of the live object.
    Replace,
}

impl Method {
    /// Whether it begins with a server-side apply.
    pub fn is_apply(self) -> bool {
        matches!(self, Self::Apply | Self::ApplyOnly)
    }

    fn of(extra: &ExtraArgs) -> Self {
        match (extra.force_replace, extra.client_side, extra.server_side_only) {
            (true, ..) => Self::Replace,
            (_, true, _) => Self::Merge,
            (.., true) => Self::ApplyOnly,
            _ => Self::Apply,
        }
    }
}

/// One object that is to be written in Helm's name.
#[derive(Clone, Debug)]
pub struct Write {
    /// Where it goes. The name is empty if the API server is to make one up.
    pub address: Address,
    /// The object as it is sent.
    pub object: Arc<Value>,
    /// As earlier revisions declare it.
    pub former: Former,
    /// What is there, with its `managedFields`.
    pub live: Option<Arc<Value>>,
    /// How it is sent.
    pub method: Method,
    /// For an object that has not changed: the fields that may have drifted. It is written only if one has.
    pub suspects: Vec<String>,
    /// An unknown field of one of these names may be the user's typo.
    pub value_keys: Arc<BTreeSet<String>>,
}

impl Write {
    /// The write of an object exactly as it is given.
    pub fn new(target: &Target, address: Address, object: Arc<Value>, former: Former) -> Self {
        let is_checked = target.operation != Operation::Rollback && !target.extra.disable_openapi_validation;
        let value_keys = if is_checked { target.value_keys.clone() } else { Arc::default() };
        Self {
            address,
            object,
            former,
            live: None,
            method: Method::of(&target.extra),
            suspects: Vec::new(),
            value_keys,
        }
    }

    /// Whether a second write could make a second object: a Job or Pod may have come and gone, and a name that the API
    /// server has made up is not known.
    pub fn is_one_off(&self) -> bool {
        self.live.is_none() && (runs_to_completion(&self.object) || self.address.name.is_empty())
    }

    /// The body of a create or an update.
    pub fn plain(&self) -> Value {
        let mut body = match self.live.as_ref().filter(|_| self.method != Method::Replace) {
            Some(live) => three_way::merge(&self.former.copies, &self.object, live),
            None => (*self.object).clone(),
        };
        let version = self.live.as_ref().map(|live| live["metadata"]["resourceVersion"].clone());
        map_at(&mut body, &["metadata"]).insert("resourceVersion".into(), version.into());
        body
    }

    /// Of the unknown fields that a strict write has named in its `refusal`, one that must not simply be dropped.
    pub fn typo(&self, refusal: &str) -> Option<String> {
        unknown_fields::typo(refusal, &self.object, self.former.worked.as_deref(), &self.value_keys)
    }

    /// The field set of the `data` that a Secret's `stringData` has become. An apply does not come to own that by itself,
    /// and so would not remove it.
    pub fn data_fields(&self, live: &Value) -> Option<Value> {
        let declared = self.former.copies.iter().flat_map(|copy| entries(&copy["stringData"]));
        let keys = declared.filter(|(key, _)| live["data"].get(key).is_some());
        let fields: Values = keys.map(|(key, _)| (format!("f:{key}"), json!({}))).collect();
        (live["kind"] == "Secret" && live["immutable"] != true && !fields.is_empty()).then(|| json!({"f:data": fields}))
    }
}

/// An object of a manifest in its place.
pub(super) fn placed(object: &Value, address: &Address) -> Value {
    let mut placed = object.clone();
    map_at(&mut placed, &[]).insert("apiVersion".into(), address.kind.api_version.clone().into());
    let metadata = map_at(&mut placed, &["metadata"]);
    metadata.remove("namespace");
    metadata.extend(address.kind.namespaced.then(|| ("namespace".into(), address.namespace.clone().into())));
    placed
}

/// The same with the marks by which Helm knows the objects of a release.
pub(super) fn marked(object: &Value, address: &Address, release: &ReleaseName) -> Value {
    let mut marked = placed(object, address);
    for (section, key, value) in [
        ("labels", names::MANAGED_BY, "Helm"),
        ("annotations", names::RELEASE_NAME, &release.name),
        ("annotations", names::RELEASE_NAMESPACE, &release.namespace),
    ] {
        let entries = map_at(&mut marked, &["metadata", section]);
        // Helm reads a null there as an empty text.
        entries.values_mut().filter(|it| it.is_null()).for_each(|it| *it = "".into());
        entries.insert(key.into(), value.into());
    }
    marked
}
