//! Points every container image at a mirror, for clusters without a route to public registries.

use shturval_plugin_sdk::hooks::{Hooks, Steps, Writes};
use shturval_plugin_sdk::{Result, Service, Value, export_hooks};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Rewrite {
    /// Replaces the registry of each image, for example `mirror.example.com/cache`.
    registry: String,
}

impl Rewrite {
    fn image(&self, image: &str) -> String {
        let mirror = self.registry.trim_end_matches('/');
        match image.split_once('/') {
            _ if image.starts_with(&format!("{mirror}/")) => image.into(),
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => format!("{mirror}/{path}"),
            Some(_) => format!("{mirror}/{image}"),
            None => format!("{mirror}/library/{image}"),
        }
    }

    /// Finds Pod specs at any depth, so that CronJobs and custom resources are covered too.
    fn visit(&self, value: &mut Value, is_container: bool) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, is_container)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    match field {
                        Value::String(image) if is_container && key == "image" => *image = self.image(image),
                        _ => self.visit(field, key == "containers" || key == "initContainers"),
                    }
                }
            }
            _ => {}
        }
    }
}

impl Hooks for Rewrite {
    fn steps(&self) -> Steps {
        Steps::TRANSFORM_OBJECTS
    }

    fn transform_objects(&self, _: &Service, objects: &mut Vec<Value>, _: &mut Writes) -> Result<()> {
        objects.iter_mut().for_each(|object| self.visit(object, false));
        Ok(())
    }
}

export_hooks!(Rewrite);
