//! What the entries of `valuesFrom` hold, and how that is laid around the merged values.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use shturval_api::{Blocker, Patch, Reason, ReferentKind, Service, TargetPath, ValuesReference};
use shturval_util::json::{self, Values};
use shturval_util::{digest, text, yaml};

use crate::action::RECHECK;

/// One entry of `valuesFrom`, with what has been found there.
pub struct Layer {
    /// The entry, with its namespace filled in.
    pub reference: ValuesReference,
    /// The patch that has it. None if the service does.
    pub patch: Option<String>,
    /// Its place in that object's list.
    index: usize,
    /// None if it is optional and not there.
    content: Result<Option<Content>, Blocker>,
}

struct Content {
    /// The uid and the creation time of the object.
    metadata: ObjectMeta,
    /// A string for the target, or else a document.
    value: Value,
    target: Option<TargetPath>,
}

impl Layer {
    /// The entries of a service and then those of its patches, with nothing read yet.
    pub fn all_of(service: &Service, patches: &[Arc<Patch>]) -> Vec<Self> {
        let of_patches = patches.iter().map(|patch| (Some(patch.name_any()), &patch.spec.values_from));
        let mut layers = Vec::new();
        for (patch, entries) in [(None, &service.spec.values_from)].into_iter().chain(of_patches) {
            for (index, entry) in entries.iter().enumerate() {
                let reference = entry.within(&service.spec.namespace);
                layers.push(Self { reference, patch: patch.clone(), index, content: Ok(None) });
            }
        }
        layers
    }

    /// The same with its content. `object` is its Secret or ConfigMap, if that exists, or why it cannot be read.
    pub fn read(self, object: Result<Option<&Value>, &str>) -> Self {
        Self { content: self.content_of(object), ..self }
    }

    fn content_of(&self, object: Result<Option<&Value>, &str>) -> Result<Option<Content>, Blocker> {
        let (reference, name, key) = (&self.reference, self.reference.object(), self.reference.key());
        let owner = self.patch.as_ref().map(|patch| format!("patch {patch}: ")).unwrap_or_default();
        let fault = |reason, cause| Blocker::new(reason, format!("{owner}valuesFrom[{}]: {cause}", self.index));
        let invalid = |error: anyhow::Error| fault(Reason::ErrConvertParams, format!("{error:#}"));
        let missing = |cause| if reference.optional { Ok(None) } else { Err(fault(Reason::ValuesNotFound, cause)) };

        let target = reference.target().context("targetPath").map_err(invalid)?;
        let unreadable =
            |cause| fault(Reason::ValuesNotFound, format!("cannot read {name}: {cause}")).retry_in(RECHECK);
        let Some(object) = object.map_err(unreadable)? else { return missing(format!("{name} does not exist")) };
        let Some(bytes) = bytes_of(object, reference) else {
            let keys = ["data", "binaryData", "stringData"].into_iter().flat_map(|field| json::entries(&object[field]));
            let hint = text::did_you_mean(key, keys.map(|(key, _)| key.as_str()));
            return missing(format!("{name} has no key {key}{hint}"));
        };
        let value = bytes.and_then(|bytes| match target {
            Some(_) => String::from_utf8(bytes).ok().context("it is not UTF-8 text").map(Value::from),
            None => document(&bytes, reference.kind),
        });
        let value = value.with_context(|| format!("key {key} of {name}")).map_err(invalid)?;
        let identity = ["uid", "creationTimestamp"].map(|field| (field, object["metadata"][field].clone()));
        let metadata = serde_json::from_value(identity.into_iter().collect()).unwrap_or_default();
        Ok(Some(Content { metadata, value, target }))
    }

    fn content(&self) -> Option<&Content> {
        self.content.as_ref().ok()?.as_ref()
    }
}

/// The bytes of the entry's key. Only a manifest that has yet to be applied has `stringData`.
fn bytes_of(object: &Value, reference: &ValuesReference) -> Option<Result<Vec<u8>>> {
    let (plain, encoded) = match reference.kind {
        ReferentKind::Secret => ("stringData", "data"),
        ReferentKind::ConfigMap => ("data", "binaryData"),
    };
    let text = |field: &str| object[field][reference.key()].as_str();
    let decode = |encoded| BASE64_STANDARD.decode(encoded).ok().context("it is not base64");
    text(plain).map(|text| Ok(text.into())).or_else(|| text(encoded).map(decode))
}

/// Several documents are merged, as in a file that Helm is given.
fn document(bytes: &[u8], kind: ReferentKind) -> Result<Value> {
    let documents = yaml::documents(&text::decode(bytes)?).map_err(|error| match kind {
        // The cause may quote the text.
        ReferentKind::Secret => anyhow!("line {}: it is not valid YAML", error.line),
        ReferentKind::ConfigMap => error.into(),
    })?;
    let mut values = Values::new();
    for document in documents {
        let map = document.value.as_object().context("it holds no map of values; for one value, give a targetPath")?;
        json::overlay(&mut values, map);
    }
    Ok(values.into())
}

/// The entries of a service and its patches, in order. What they hold cannot be printed or serialised.
#[derive(Clone, Default)]
pub struct Layers {
    layers: Vec<Arc<Layer>>,
    /// Why there should be more of them.
    loss: Option<Blocker>,
}

impl std::fmt::Debug for Layers {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_list().entries(self.layers.iter().map(|layer| &layer.reference)).finish()
    }
}

impl FromIterator<Layer> for Layers {
    fn from_iter<I: IntoIterator<Item = Layer>>(layers: I) -> Self {
        Self { layers: layers.into_iter().map(Arc::new).collect(), loss: None }
    }
}

impl Layers {
    /// Those of the service and of the patches that a merge has `applied`. `loss` says that an object has lost its own.
    pub fn applied(&self, applied: &[String], loss: Option<Blocker>) -> Self {
        let of = |patch| self.layers.iter().filter(move |layer| layer.patch.as_ref() == patch).cloned();
        Self { layers: [None].into_iter().chain(applied.iter().map(Some)).flat_map(of).collect(), loss }
    }

    /// Why the values cannot be put together.
    pub fn failure(&self) -> Option<&Blocker> {
        self.loss.as_ref().or_else(|| self.layers.iter().find_map(|layer| layer.content.as_ref().err()))
    }

    /// The documents, then `inline` over them, and then the strings for a target over all that.
    pub fn lay_around(&self, inline: &Values) -> Values {
        let (contents, mut values) = (self.layers.iter().filter_map(|layer| layer.content()), Values::new());
        let documents = contents.clone().filter_map(|content| content.value.as_object());
        documents.chain([inline]).for_each(|document| json::overlay(&mut values, document));
        for Content { value, target, .. } in contents {
            target.iter().for_each(|target| target.set(&mut values, value.clone()));
        }
        values
    }

    /// The same with another content for each Secret, which `replace` makes of its present one.
    pub fn with_other_secrets(&self, mut replace: impl FnMut(&Value) -> Value) -> Self {
        let replaced = |layer: &Arc<Layer>| match layer.content() {
            Some(Content { metadata, value, target }) if layer.reference.kind == ReferentKind::Secret => {
                let content = Content { metadata: metadata.clone(), value: replace(value), target: target.clone() };
                let (reference, patch) = (layer.reference.clone(), layer.patch.clone());
                Arc::new(Layer { reference, patch, index: layer.index, content: Ok(Some(content)) })
            }
            _ => layer.clone(),
        };
        Self { layers: self.layers.iter().map(replaced).collect(), loss: self.loss.clone() }
    }

    /// A hash that changes with what they hold. None if there are none.
    pub fn id(&self) -> Option<String> {
        let contents = self.layers.iter().map(|layer| json!([layer.reference, layer.content().map(|it| &it.value)]));
        (!self.layers.is_empty()).then(|| self.salted(digest::fingerprint(&contents.collect())))
    }

    /// Makes a hash of values fit to be shown. Without the uids of the Secrets, nobody can try passwords against it.
    pub fn salted(&self, hash: String) -> String {
        let uids: Vec<_> = self.contents(ReferentKind::Secret).map(|content| &content.metadata.uid).collect();
        if uids.is_empty() { hash } else { digest::fingerprint(&json!([hash, uids]))[..hash.len()].into() }
    }

    /// The entries, without what has been found there.
    pub(crate) fn references(&self) -> Vec<&ValuesReference> {
        self.layers.iter().map(|layer| &layer.reference).collect()
    }

    /// Every text and number that the objects of this kind give.
    pub fn scalars(&self, kind: ReferentKind) -> BTreeSet<String> {
        self.contents(kind).flat_map(|content| json::scalars(&content.value)).collect()
    }

    /// The optional entries that are there, each with the metadata of its object.
    pub(crate) fn optional(&self) -> impl Iterator<Item = (&ValuesReference, &ObjectMeta)> {
        let optional = self.layers.iter().filter(|layer| layer.reference.optional);
        optional.filter_map(|layer| Some((&layer.reference, &layer.content()?.metadata)))
    }

    fn contents(&self, kind: ReferentKind) -> impl Iterator<Item = &Content> {
        self.layers.iter().filter(move |layer| layer.reference.kind == kind).filter_map(|layer| layer.content())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The layers of a service with these entries, and of a patch `tuning` with one, all of which find `object`.
    fn layers(entries: &str, object: Option<Value>) -> Layers {
        let (mut service, mut patch) = (Service::example(Some("home")), Patch::new("tuning", Default::default()));
        let mut entries: Vec<ValuesReference> = serde_json::from_value(yaml::parse(entries).unwrap()).unwrap();
        patch.spec.values_from = entries.split_off(entries.len().min(2));
        service.spec.values_from = entries;
        Layer::all_of(&service, &[patch.into()]).into_iter().map(|layer| layer.read(Ok(object.as_ref()))).collect()
    }

    #[test]
    fn documents_go_under_the_inline_values_and_strings_over_them() {
        let data = json!({"values.yaml": "{a: {x: 1, z: 1}, b: 1}", "one": " 01,=\r\n", "late": "b: 2\n---\nc: 2"});
        let entries = "[{kind: Secret, name: s, valuesKey: one, targetPath: c}, {kind: Secret, name: s}, \
                       {kind: Secret, name: s, valuesKey: late}]";
        let (all, inline) = (layers(entries, Some(json!({"stringData": data}))), json!({"a": {"x": 3}, "c": 3}));
        for (applied, b) in [(vec!["tuning".to_owned()], 2), (vec![], 1)] {
            let values = all.applied(&applied, None).lay_around(inline.as_object().unwrap());
            assert_eq!(json!(values), json!({"a": {"x": 3, "z": 1}, "b": b, "c": " 01,=\r\n"}));
        }
        assert!(!format!("{all:?}").contains("01,="));
    }

    #[test]
    fn a_fault_names_the_entry_and_quotes_no_secret() {
        let with = |bytes: &[u8]| Some(json!({"data": {"values.yaml": BASE64_STANDARD.encode(bytes)}}));
        for (fields, object, expected) in [
            ("", None, "ValuesNotFound valuesFrom[0]: Secret home/db does not exist"),
            ("optional: true", None, ""),
            ("valuesKey: values.yml", with(b""), "has no key values.yml; did you mean values.yaml?"),
            ("valuesKey: other, optional: true", with(b""), ""),
            ("", with(b"\xff\xfea\0:\0 \x001\0"), ""),
            ("optional: true", with(b"a: 1\nb: *hunter2"), "of Secret home/db: line 2: it is not valid YAML"),
            ("", with(b"hunter2"), "for one value, give a targetPath"),
            ("targetPath: a", with(b"hunter2\xff"), "it is not UTF-8 text"),
            ("targetPath: a..b", with(b"hunter2"), "ErrConvertParams valuesFrom[0]: targetPath: a key is empty"),
        ] {
            let layers = layers(&format!("[{{kind: Secret, name: db, {fields}}}]"), object);
            let found = layers.failure().map(|it| format!("{} {}", it.reason, it.message)).unwrap_or_default();
            assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{fields}: {found}");
            assert!(!found.contains("hunter2"), "{found}");
        }
    }

    #[test]
    fn the_id_follows_the_referenced_key_alone_and_cannot_be_made_without_the_uid() {
        let id = |uid: &str, password: &str, other: &str| {
            let secret = json!({"metadata": {"uid": uid}, "stringData": {"password": password, "other": other}});
            layers("[{kind: Secret, name: db, valuesKey: password, targetPath: a}]", Some(secret)).id()
        };
        assert_eq!(id("1", "a", "a"), id("1", "a", "b"));
        assert_ne!(id("1", "a", "a"), id("1", "b", "a"));
        assert_ne!(id("1", "a", "a"), id("2", "a", "a"));
        assert_eq!(Layers::default().id(), None);
    }
}
