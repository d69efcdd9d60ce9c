//! A plugin from files that nobody has vouched for. It is given no secret, since it could print one in any encoding,
//! and it reaches only what a plugin of the cluster already does.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use shturval_api::{Grants, Selector, Service};
use shturval_util::json;
use shturval_util::secrets::{self, Secrets};

use crate::outside::Outside;

/// The way out, at the end of each message about something that has been withheld.
pub const TRUST_ADVICE: &str = "give --trust-files if you trust the files";

/// The grants that the cluster's own plugins have, each with the services that it has them for.
#[derive(Default)]
pub struct Precedents(pub Vec<(Selector, Arc<Grants>)>);

impl Precedents {
    pub(super) fn of(&self, service: Option<&Service>) -> Vec<Arc<Grants>> {
        let holds = |(selector, _): &&(Selector, _)| service.is_some_and(|service| selector.matches(service));
        self.0.iter().filter(holds).map(|(_, grants)| grants.clone()).collect()
    }
}

/// What a confined plugin is given in the place of the `original`.
pub(super) struct Hidden {
    pub shown: Value,
    original: Value,
}

impl Hidden {
    pub fn of_values(original: Value, outside: &dyn Outside) -> Self {
        let mut shown = original.clone();
        outside.mask_values(&mut shown);
        Self { shown, original }
    }

    pub fn of_objects(original: Value, outside: &dyn Outside) -> Self {
        Self { shown: hide(&original, outside), original }
    }

    /// The plugin's answer, with the secrets back wherever it has changed nothing.
    pub fn restore<T: Into<Value> + DeserializeOwned>(&self, answer: T) -> serde_json::Result<T> {
        let mut answer = answer.into();
        json::restore(&mut answer, &self.shown, &self.original);
        serde_json::from_value(answer)
    }
}

/// An object or a list of objects, without what `outside` masks, and without what the Secrets among them hold.
pub(super) fn hide(value: &Value, outside: &dyn Outside) -> Value {
    let (mut hidden, held) = (value.clone(), Secrets::default());
    for object in hidden.as_array_mut().into_iter().flatten() {
        secrets::held_by(object).iter().flat_map(|text| secrets::passwords_in(text)).for_each(|it| held.add_whole(it));
        secrets::replace_data(object, "");
    }
    mask_scalars(&mut hidden, &|text| outside.mask(held.mask(text)));
    hidden
}

fn mask_scalars(value: &mut Value, mask: &impl Fn(&str) -> String) {
    // Masking is slow, and a large schema has no secret.
    let whole = value.to_string();
    if mask(&whole) == whole {
        return;
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask_scalars(item, mask)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_scalars(field, mask)),
        _ => *value = secrets::MASK.into(),
    }
}
