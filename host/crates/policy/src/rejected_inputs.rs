//! A service's own copy of a rejection, for when the release's Secrets are lost with the mark of it.

use serde_json::json;
use shturval_api::{Service, names};

use crate::desired::Merge;
use crate::history::History;
use crate::marks::{self, Cause};

/// Hashes of what was rejected. Unlike those in the mark, they are fit for a status: no password can be tried on them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RejectedInputs {
    /// Of the inputs, without the content of `valuesFrom`.
    inline: String,
    /// Of all inputs, salted with the uids of their Secrets.
    whole: String,
    /// Of that salt.
    salt: String,
    /// Of the annotations `retry` and `force` that have acted.
    retry: String,
    force: String,
}

impl RejectedInputs {
    /// For the release's rejection, which has to be in force for this merge.
    pub fn of(history: &History, merge: &Merge) -> Option<Self> {
        let (_, rejection) = history.rejection()?;
        let [inline, whole, salt] = hashes(merge, rejection.cause);
        Some(Self { inline, whole, salt, retry: rejection.retry.clone(), force: history.requests().force })
    }

    /// Whether these are the same inputs, and nobody has asked for another try.
    pub fn covers(&self, service: &Service, merge: &Merge) -> bool {
        // There is no telling whether a Secret that was made anew has the same content.
        let is_same =
            |[inline, whole, salt]: [String; 3]| whole == self.whole || (inline == self.inline && salt != self.salt);
        let is_asked =
            marks::is_new(service, names::RETRY, &self.retry) || marks::is_new(service, names::FORCE, &self.force);
        !is_asked && [Cause::Helm, Cause::Atomic].into_iter().any(|cause| is_same(hashes(merge, cause)))
    }

    /// Whether a Secret has been made anew since, so that other content would go unnoticed.
    pub fn is_in_doubt(&self, merge: &Merge) -> bool {
        let [.., salt] = hashes(merge, Cause::Helm);
        salt != self.salt
    }

    /// Reads what [`Self::text`] has written.
    pub fn parse(text: &str) -> Option<Self> {
        let [inline, whole, salt, retry, force] =
            text.split('.').map(String::from).collect::<Vec<_>>().try_into().ok()?;
        Some(Self { inline, whole, salt, retry, force })
    }

    pub fn text(self) -> String {
        [self.inline, self.whole, self.salt, self.retry, self.force].join(".")
    }
}

fn hashes(merge: &Merge, cause: Cause) -> [String; 3] {
    let arguments = (cause == Cause::Atomic).then_some(&merge.arguments);
    let inline = marks::hash(&json!([merge.terms, merge.merged.values, merge.layers.references(), arguments]));
    [inline, merge.layers.salted(merge.rejected_inputs(cause)), merge.layers.salted(marks::hash(&json!(null)))]
}
