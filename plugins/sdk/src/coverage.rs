//! Lets a health plugin say which kinds its settings are about, so that the operator can warn when no release has one.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
pub use wit::KindPattern;

use crate::bindings::coverage::exports::shturval::plugin::coverage as wit;
use crate::glue::{Reply, call};

/// An optional companion of [`crate::health::Health`].
pub trait Coverage: DeserializeOwned {
    /// One pattern for each entry of the settings that picks objects by their kind.
    fn kinds(&self) -> Vec<KindPattern>;
}

/// Exports a type that implements [`Coverage`].
#[macro_export]
macro_rules! export_coverage {
    ($plugin:ty) => {
        type ExportedCoverage = $crate::coverage::Export<$plugin>;
        $crate::bindings::coverage::raw_export_coverage!(ExportedCoverage);
    };
}

#[doc(hidden)]
pub struct Export<P>(PhantomData<P>);

impl<P: Coverage> wit::Guest for Export<P> {
    fn kinds(settings: String) -> Reply<Vec<KindPattern>> {
        call(&settings, |plugin: P| Ok(plugin.kinds()))
    }
}
