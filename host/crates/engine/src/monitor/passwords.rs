//! The passwords that a chart has made up. An object's status or the refusal of a repair may quote them.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use shturval_cluster::Cluster;
use shturval_policy::release::ReleaseName;
use shturval_util::secrets::{Secrets, held_by};

use super::view::View;
use crate::redactor::{hiding_passwords, stored_secrets};

/// Their mask, with the number of the assignment that it was made under. It is made only once there is a message.
#[derive(Default)]
pub(super) struct Passwords(Mutex<Option<(u64, Secrets)>>);

impl Passwords {
    pub async fn of(&self, cluster: &Cluster, view: &View) -> Secrets {
        if let Some((_, mask)) = self.0.lock().clone().filter(|(number, _)| *number == view.number) {
            return mask;
        }
        let snapshot = &view.assignment.snapshot;
        let stored = stored_secrets(cluster, &snapshot.release, &snapshot.history.records).await;
        let declared = view.objects.iter().filter(|object| object.reference.kind == "Secret");
        let mut texts: BTreeSet<_> = declared.flat_map(|it| held_by(&it.parse_declared(&view.release))).collect();
        texts.extend(stored.iter().flatten().cloned());
        let ReleaseName { namespace, name } = &snapshot.release;
        let names = view.objects.iter().map(|object| &object.reference.name).chain([namespace, name]);
        let mask = hiding_passwords(&texts, names.cloned().collect());
        *self.0.lock() = stored.map(|_| (view.number, mask.clone()));
        mask
    }

    /// Frees the memory of a service that has nothing to report.
    pub fn forget(&self) {
        self.0.lock().take();
    }
}
