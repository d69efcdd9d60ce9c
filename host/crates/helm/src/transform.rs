//! Lets plugins change a rendering. They get what a post-renderer would, and what they return is split into hooks and
//! manifest as Helm would do it.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::Value;
use shturval_api::ObjectRef;
use shturval_policy::plan::{Hook, is_hook, order};
use shturval_util::json::text;
use shturval_util::yaml;

use crate::manifest;
use crate::payload::Payload;

/// The objects and hooks of a rendering, in the order of their templates.
pub struct Documents(Vec<Document>);

struct Document {
    /// The template that has rendered it.
    path: String,
    /// None if the object shares its text with others.
    text: Option<String>,
    object: Value,
}

impl Documents {
    /// Fails if any cannot be read.
    pub fn of(payload: &Payload) -> Result<Self> {
        let of_manifest = manifest::documents(&payload.manifest).map(manifest::split_source).map(|it| (it, "\n"));
        let of_hooks = payload.hooks.iter().map(|hook| ((hook.path.as_str(), hook.manifest.as_str()), ""));
        let mut documents = Vec::new();
        for ((path, text), end) in of_manifest.chain(of_hooks) {
            let objects = manifest::rendered_objects(&format!("# Source: {path}\n{text}{end}"))?;
            let text = (objects.len() == 1).then_some(text);
            let document = |object| Document { path: path.into(), text: text.map(String::from), object };
            documents.extend(objects.into_iter().map(document));
        }
        documents.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Self(documents))
    }

    /// What the plugins are given.
    pub fn objects(&self) -> Vec<Value> {
        self.0.iter().map(|document| document.object.clone()).collect()
    }

    /// The path of the template of each object.
    pub fn templates(&self) -> Vec<String> {
        self.0.iter().map(|document| document.path.clone()).collect()
    }

    /// Makes these objects the payload's. One that has come back unchanged keeps its text.
    pub fn replace(self, objects: Vec<Value>, payload: &mut Payload) -> Result<()> {
        if self.0.iter().map(|document| &document.object).eq(&objects) {
            return Ok(());
        }
        let by_name: HashMap<_, _> = self.0.iter().map(|it| (ObjectRef::of(&it.object).to_string(), it)).collect();
        let mut documents = Vec::new();
        for (position, object) in objects.into_iter().enumerate() {
            let original = by_name.get(&ObjectRef::of(&object).to_string());
            let path =
                original.map_or_else(|| format!("generated-by-postrender-{position}.yaml"), |it| it.path.clone());
            let text = original.filter(|it| it.object == object).and_then(|it| it.text.clone());
            documents.push((path, text.map_or_else(|| yaml::print(&object), Ok)?, object));
        }
        documents.sort_by_cached_key(|(path, _, object)| (order::of_install(text(&object["kind"])), path.clone()));
        let (hooks, others): (Vec<_>, Vec<_>) = documents.into_iter().partition(|(.., object)| is_hook(object));
        payload.hooks = hooks.into_iter().filter_map(|(path, text, object)| Hook::of(&object, &path, text)).collect();
        payload.manifest = others.iter().map(|(path, text, _)| manifest::document(path, text)).collect();
        Ok(())
    }
}
