//! Plugins that combine a service with its patches.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::bindings::merge::exports::shturval::plugin::merge as wit;
use crate::glue::{Reply, call};
use crate::{Mode, Result, Service, Values};

pub trait Merge: DeserializeOwned {
    /// Checks the settings beyond their shape, when the plugin loads.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// `mode` and `values` are the service's own. `patches` are sorted by order, then by name.
    fn merge(&self, service: &Service, mode: Mode, values: Values, patches: Vec<Patch>) -> Result<Merged>;
}

/// One ShturvalServicePatch.
#[derive(Clone, Debug, Default)]
pub struct Patch {
    pub name: String,
    pub order: i64,
    pub mode: Option<Mode>,
    pub values: Values,
    pub labels: Vec<(String, String)>,
    pub annotations: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merged {
    pub mode: Mode,
    /// The patch that decided the mode, if any did.
    pub mode_set_by: Option<String>,
    pub values: Values,
    /// The names of the patches that were used, in order.
    pub applied: Vec<String>,
}

/// Exports a type that implements [`Merge`].
#[macro_export]
macro_rules! export_merge {
    ($plugin:ty) => {
        type ExportedMerge = $crate::merge::Export<$plugin>;
        $crate::bindings::merge::raw_export_merge!(ExportedMerge);
    };
}

#[doc(hidden)]
pub struct Export<P>(PhantomData<P>);

impl<P: Merge> wit::Guest for Export<P> {
    fn load(settings: String) -> Reply<()> {
        call(&settings, |plugin: P| plugin.validate())
    }

    fn merge(
        settings: String,
        service: Service,
        mode: Mode,
        values: String,
        patches: Vec<wit::Patch>,
    ) -> Reply<wit::Merged> {
        call(&settings, |plugin: P| {
            let patches = patches.into_iter().map(|wit::Patch { name, order, mode, values, labels, annotations }| {
                Ok(Patch { name, order, mode, values: serde_json::from_str(&values)?, labels, annotations })
            });
            let Merged { mode, mode_set_by, values, applied } =
                plugin.merge(&service, mode, serde_json::from_str(&values)?, patches.collect::<Result<_>>()?)?;
            Ok(wit::Merged { mode, mode_set_by, values: serde_json::to_string(&values)?, applied })
        })
    }
}
