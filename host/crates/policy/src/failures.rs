//! How often Helm has failed at the same inputs. What `atomic` has undone is counted in a label of the service, since
//! a failed install leaves no revision to note it on.

use kube::ResourceExt;
use serde_json::json;
use shturval_api::{Service, names};

use crate::marks;

/// The failures of Helm that some inputs are to blame for. One that was cut off is not among them.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Failures {
    /// A hash of the inputs.
    pub inputs: String,
    /// A hash of the annotation `force` as it was at the first failure.
    pub force: String,
    pub count: u32,
    /// Whether `atomic` has undone the last failure.
    pub is_undone: bool,
    /// Helm's error from the last failure. None after a restart.
    pub message: Option<String>,
}

impl Failures {
    /// What the label says, unless it was copied from another object or somebody has asked for a retry since.
    pub fn load(service: &Service) -> Option<Self> {
        let parts: Vec<_> = service.labels().get(names::FAILURES_LABEL)?.split('.').collect();
        let [count, inputs, force, owner, retry] = parts[..] else { return None };
        if owner != owner_hash(service) || marks::is_new(service, names::RETRY, retry) {
            return None;
        }
        Some(Self {
            inputs: inputs.into(),
            force: force.into(),
            count: count.parse().ok()?,
            is_undone: true,
            message: None,
        })
    }

    /// The value of the label. Other failures need none, because they end in a rejection or have no limit.
    pub fn label(&self, service: &Service) -> Option<String> {
        let Self { count, inputs, force, .. } = self;
        let retry = marks::retry_hash(service);
        self.is_undone.then(|| format!("{count}.{inputs}.{force}.{}.{retry}", owner_hash(service)))
    }
}

fn owner_hash(service: &Service) -> String {
    marks::hash(&json!(service.uid()))
}

#[cfg(test)]
mod tests {
    use shturval_api::rules::is_label_value;

    use super::*;
    use crate::fixtures::Case;

    #[test]
    fn the_label_counts_only_on_its_own_object_and_until_a_retry() {
        let [inputs, force] = [1, 2].map(|it| marks::hash(&json!(it)));
        let failures = Failures { inputs, force, count: u32::MAX, is_undone: true, message: None };
        let first = Case::new("").annotate(names::RETRY, "1");
        let label = failures.label(&first.snapshot.service).unwrap();
        assert!(is_label_value(&label), "{label}");
        for (what, case, label, counts) in [
            ("the same", first, &*label, true),
            ("a retry that is removed", Case::new(""), &label, true),
            ("a new retry", Case::new("").annotate(names::RETRY, "2"), &label, false),
            ("a copy", Case::new("").service(|it| it.metadata.uid = Some("other".into())), &label, false),
            ("other text", Case::new(""), "3.x", false),
        ] {
            let case = case.service(|it| _ = it.labels_mut().insert(names::FAILURES_LABEL.into(), label.into()));
            assert_eq!(Failures::load(&case.snapshot.service).as_ref(), counts.then_some(&failures), "{what}");
        }
    }
}
