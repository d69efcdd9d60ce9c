//! The API server as its administrator. An object is named by its kind and `namespace/name`, or `name` alone.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::Value;

use crate::{eventually, items, text};

#[derive(Clone)]
struct Resource {
    prefix: String,
    plural: String,
    is_namespaced: bool,
}

/// A blocking client of the API server, with every permission.
#[derive(Clone)]
pub struct Api {
    client: reqwest::blocking::Client,
    url: String,
    resources: Arc<Mutex<HashMap<String, Resource>>>,
}

/// The status code, which is 0 without an answer, and the message.
pub type Refusal = (u16, String);

impl Api {
    pub(crate) fn new(client: reqwest::blocking::Client, url: &str) -> Self {
        Self { client, url: url.into(), resources: Arc::default() }
    }

    /// A request to the API server that has no login yet.
    pub fn anonymous(&self, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// Sends any request. A reply that is not JSON comes back as a string.
    pub fn request(&self, method: Method, path: &str, content_type: &str, body: String) -> Result<Value, Refusal> {
        let request = self.anonymous(method, path).bearer_auth("admin");
        let reply =
            request.header("content-type", content_type).body(body).send().map_err(|error| (0, error.to_string()))?;
        let (status, body) = (reply.status(), reply.text().map_err(|error| (0, error.to_string()))?);
        let value = serde_json::from_str(&body).unwrap_or(Value::String(body));
        if status.is_success() { Ok(value) } else { Err((status.as_u16(), text(&value["message"]).into())) }
    }

    /// A GET of any path, which may have a query.
    pub fn read(&self, path: &str) -> Result<Value, Refusal> {
        self.request(Method::GET, path, "application/json", String::new())
    }

    fn resource(&self, kind: &str) -> Resource {
        eventually(&format!("the cluster serves {kind}"), || {
            let known = self.resources.lock().get(kind).cloned();
            known.ok_or_else(|| self.discover())
        })
    }

    /// Waits until every version of a new CRD can be discovered. Before that, a lesser one may pass for the preferred.
    pub fn await_versions(&self, crd: &Value) {
        let spec = &crd["spec"];
        for version in items(&spec["versions"]).iter().filter(|version| version["served"] == true) {
            let path = format!("/apis/{}/{}", text(&spec["group"]), text(&version["name"]));
            eventually(&format!("{path} has {}", spec["names"]["kind"]), || {
                let listed = self.read(&path).unwrap_or_default();
                items(&listed["resources"])
                    .iter()
                    .any(|it| it["kind"] == spec["names"]["kind"])
                    .then_some(())
                    .ok_or("no")
            });
        }
    }

    fn discover(&self) {
        let groups = self.read("/apis").unwrap_or_default();
        // A group lists its preferred version first.
        let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
        let prefixes = versions.map(|version| format!("/apis/{}", text(&version["groupVersion"])));
        for prefix in std::iter::once("/api/v1".into()).chain(prefixes) {
            for found in items(&self.read(&prefix).unwrap_or_default()["resources"])
                .iter()
                .filter(|it| !text(&it["name"]).contains('/'))
            {
                let resource = Resource {
                    prefix: prefix.clone(),
                    plural: text(&found["name"]).into(),
                    is_namespaced: found["namespaced"] == true,
                };
                self.resources.lock().entry(text(&found["kind"]).into()).or_insert(resource);
            }
        }
    }

    /// The URL path of an object. An empty name gives the collection.
    pub fn path(&self, kind: &str, name: &str) -> String {
        let Resource { prefix, plural, is_namespaced } = self.resource(kind);
        let (namespace, name) = name.split_once('/').unwrap_or(("", name));
        let scope =
            if is_namespaced && !namespace.is_empty() { format!("/namespaces/{namespace}") } else { String::new() };
        format!("{prefix}{scope}/{plural}/{name}").trim_end_matches('/').into()
    }

    /// The object, or none if it does not exist.
    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        match self.read(&self.path(kind, name)) {
            Err((404, _)) => None,
            other => Some(other.unwrap()),
        }
    }

    /// The object, which has to exist.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// The object's uid. None if the object is gone or going.
    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> Option<String> {
        let metadata = self.find(kind, name)?["metadata"].take();
        metadata["deletionTimestamp"].is_null().then(|| text(&metadata["uid"]).into())
    }

    /// The objects of a kind. An empty namespace means all of them. `query` is a URL query, already escaped.
    pub fn list(&self, kind: &str, namespace: &str, query: &str) -> Vec<Value> {
        items(&self.read(&format!("{}?{query}", self.path(kind, &format!("{namespace}/")))).unwrap()["items"]).into()
    }

    /// A server-side apply.
    pub fn try_apply(&self, object: &Value) -> Result<Value, Refusal> {
        let name = format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        let path = self.path(text(&object["kind"]), &name) + "?fieldManager=tests&force=true";
        self.request(Method::PATCH, &path, "application/apply-patch+yaml", object.to_string())
    }

    /// A server-side apply that has to succeed. Returns the stored object.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.try_apply(object).unwrap()
    }

    /// Patches an object as the field manager `meddler`.
    /// A list is a JSON patch, and a map a merge patch. `name` may end in a subresource.
    pub fn try_patch(&self, kind: &str, name: &str, patch: &Value) -> Result<Value, Refusal> {
        let content_type =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.request(Method::PATCH, &(self.path(kind, name) + "?fieldManager=meddler"), content_type, patch.to_string())
    }

    /// [`Api::try_patch`] that has to succeed. Returns the patched object.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.try_patch(kind, name, &patch).unwrap()
    }

    /// Deletes an object, without waiting for it to go.
    pub fn try_delete(&self, kind: &str, name: &str) -> Result<Value, Refusal> {
        let path = self.path(kind, name) + "?propagationPolicy=Background";
        self.request(Method::DELETE, &path, "application/json", String::new())
    }

    /// [`Api::try_delete`] for an object that has to exist.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.try_delete(kind, name).unwrap();
    }

    /// Waits until the field has this value, and returns the object.
    #[track_caller]
    pub fn wait(&self, kind: &str, name: &str, pointer: &str, expected: impl Into<Value>) -> Value {
        let expected = expected.into();
        eventually(&format!("{pointer} of {kind} {name} is {expected}"), || {
            let object = self.find(kind, name).unwrap_or_default();
            let found = object.pointer(pointer).cloned().unwrap_or_default();
            if found == expected && !object.is_null() {
                Ok(object)
            } else {
                Err(format!("{found}; status: {}", object["status"]))
            }
        })
    }

    /// Waits until a condition has this reason for the object's generation, and returns its message.
    #[track_caller]
    pub fn wait_for_reason(&self, kind: &str, name: &str, condition: &str, reason: &str) -> String {
        eventually(&format!("{condition} of {kind} {name} has reason {reason}"), || {
            let object = self.find(kind, name).unwrap_or_default();
            let found = crate::condition(&object, condition);
            let is_current = found["observedGeneration"] == object["metadata"]["generation"];
            if found["reason"] == reason && is_current {
                Ok(text(&found["message"]).into())
            } else {
                Err(object["status"].to_string())
            }
        })
    }

    /// Waits until the object no longer exists, finalizers and all.
    #[track_caller]
    pub fn wait_until_gone(&self, kind: &str, name: &str) {
        eventually(&format!("{kind} {name} is gone"), || {
            self.find(kind, name).map_or(Ok(()), |left| Err(left["status"].to_string()))
        });
    }

    /// Every object that exists, then every change, until the connection ends. Each has `type` and `object`.
    pub fn watch(&self, kind: &str) -> impl Iterator<Item = Value> + use<> {
        let request = self
            .client
            .get(format!("{}{}?watch=true&resourceVersion=0", self.url, self.path(kind, "")))
            .bearer_auth("admin");
        let lines = request
            .timeout(crate::PATIENCE * 30)
            .send()
            .ok()
            .into_iter()
            .flat_map(|reply| BufReader::new(reply).lines().map_while(Result::ok));
        lines.filter_map(|line| serde_json::from_str(&line).ok())
    }
}
