//! Which number of replicas holds when both a chart and an autoscaler have one.

use serde_json::Value;
use shturval_api::{Address, group_of};

use crate::managers;

/// The JSON pointer of the number.
pub const POINTER: &str = "/spec/replicas";
/// What Kubernetes gives a workload that declares no number.
pub const DEFAULT: i64 = 1;

/// Of the replicas that go, no more than these are told apart.
pub const MAX_COUNTED: usize = 1000;

/// The number that an object has or declares.
pub fn of(object: &Value) -> Option<i64> {
    object.pointer(POINTER)?.as_i64()
}

/// Whether Helm's apply owns the number of a live object, which has its `managedFields`.
pub fn is_helms(live: &Value) -> bool {
    managers::is_applied_by_helm(live, "/f:spec/f:replicas")
}

/// Whether this HorizontalPodAutoscaler or KEDA ScaledObject targets the object at `address`.
/// Namespaces are not compared.
pub fn is_scaled_by(autoscaler: &Value, address: &Address) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let is_in_group = target["apiVersion"].as_str().is_none_or(|version| group_of(version) == address.kind.group());
    is_in_group
        && target["kind"].as_str().unwrap_or("Deployment") == address.kind.name
        && target["name"] == address.name
}

/// An autoscaled object's numbers.
#[derive(Clone, Copy, Debug)]
pub struct Replicas {
    /// What the revision that is being replaced declares.
    pub former: Option<i64>,
    /// What the cluster has.
    pub live: i64,
    /// Whether Helm's apply owns the field, and so resets it if it is left out.
    pub is_helms: bool,
}

impl Replicas {
    /// Whether the live number has to be written in place of `new`, which the new revision declares.
    pub fn outrank(self, new: Option<i64>) -> bool {
        let is_written = new.is_some() || self.former.is_some() || self.is_helms;
        let number = new.unwrap_or(DEFAULT);
        // Somebody wants more, or wants none, which also turns an autoscaler off.
        let is_asked_for = number != self.former.unwrap_or(DEFAULT) && (number > self.live || number == 0);
        is_written && !is_asked_for && number != self.live
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_autoscaler_wins_unless_the_change_asks_for_more_or_for_none() {
        for (former, new, live, is_helms, is_kept) in [
            (Some(1), Some(1), 4, false, true),
            (Some(3), Some(3), 2, false, true),
            (Some(1), Some(1), 0, false, true),
            (Some(1), Some(2), 4, false, true),
            (Some(3), None, 3, true, true),
            (None, None, 3, true, true),
            (None, None, 3, false, false),
            (Some(2), Some(2), 2, true, false),
            (Some(1), Some(6), 4, false, false),
            (Some(1), Some(0), 4, false, false),
            (Some(0), None, 0, true, false),
        ] {
            let replicas = Replicas { former, live, is_helms };
            assert_eq!(replicas.outrank(new), is_kept, "{replicas:?} to {new:?}");
        }
    }
}
