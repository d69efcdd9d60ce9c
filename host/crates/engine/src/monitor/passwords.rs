//! The passwords that a chart has made up or looked up. An object's status or the refusal of a repair may quote them.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use shturval_cluster::Cluster;
use shturval_policy::release::ReleaseName;
use shturval_util::secrets::{Secrets, embedded, held_by, random_words};

use super::view::View;
use crate::public_words::Inputs;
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

/// Whether a text has a word like a password that the release's objects have too.
pub(super) fn may_quote_password(text: &str, view: &View) -> bool {
    let is_declared = |word: &str| view.release.objects.iter().any(|object| object.contains(word));
    random_words(text).chain(embedded(text)).any(is_declared)
}

/// Masks what these texts quote from the release's objects, unless that comes from its chart or its values.
pub(super) async fn mask_looked_up(cluster: &Cluster, view: &View, known: &Secrets, texts: Vec<&mut String>) {
    let release = &view.assignment.snapshot.release;
    let inputs = Inputs::stored(cluster, release, &[view.release.revision]).await.with_values([&view.release.values]);
    let Some(mut public) = inputs.public_words(release, known) else { return };
    let objects: Vec<_> = view.release.parsed_objects().collect();
    public.add_names(objects.iter());
    texts.into_iter().for_each(|text| *text = public.mask(text, objects.iter(), known));
}
