//! Which texts of a service are secret.
//!
//! A Secret has only its current content, but a revision keeps what it was made with. So a revision that has had values
//! from a Secret is labelled, and all of its values that no manifest shows are then taken for secret.

use std::collections::BTreeSet;

use shturval_api::{ReferentKind, names};
use shturval_util::json::{self, Values};
use shturval_util::secrets::{Names, Secrets};

use crate::marks::Label;
use crate::snapshot::Snapshot;

/// Brings the service's secrets up to date. `applied` are the values that its status shows.
pub fn renew(secrets: &Secrets, snapshot: &Snapshot, applied: &Values) {
    let Snapshot { service, patches, layers, history, .. } = snapshot;
    let known = layers.scalars(ReferentKind::Secret);
    let revisions = [&history.newest, &history.deployed].into_iter().flatten();
    let suspected: BTreeSet<_> = history.secret_values.values().flat_map(|values| scalars(values)).collect();

    let inline = patches.iter().map(|patch| &patch.spec.customvalues).chain([&service.spec.customvalues]);
    let mut public: BTreeSet<_> = inline.flat_map(scalars).collect();
    // A password that has just moved into a Secret is still in the status.
    public.extend(scalars(applied).filter(|text| !known.contains(text)));
    public.extend(layers.scalars(ReferentKind::ConfigMap));
    public.extend(
        [service.name(), service.release_name(), &service.spec.namespace, &service.spec.chart].map(String::from),
    );
    public.extend(revisions.map(|revision| revision.version.clone()));
    // Subcharts are named like these keys, and so are their objects.
    let keys = layers.lay_around(&service.spec.customvalues).into_iter().map(|(key, _)| key);
    public.extend(keys.filter(|key| !known.contains(key) && !suspected.contains(key)));
    secrets.renew(known, suspected, public);
    // Until there is a revision, those of a refused install stand.
    if history.current().is_some() {
        secrets.set_names(names_with(&secrets.ordinary_words(), snapshot));
    }
}

/// The names of those deployed objects that have one of these `words`. Only they are parsed.
fn names_with(words: &[String], snapshot: &Snapshot) -> Names {
    let objects = snapshot.history.live_revisions().into_iter().flat_map(|revision| &revision.objects);
    let with_word = objects.filter(|object| words.iter().any(|word| object.contains(word)));
    let parsed: Vec<_> = with_word.flat_map(|object| serde_json::from_str(object)).collect();
    Names::of(&parsed, [&snapshot.release.namespace, &snapshot.release.name])
}

/// The label for a revision with these values.
pub fn label(secrets: &Secrets, values: &Values) -> Label {
    let has_secrets = values.values().any(|value| secrets.occur_in(value));
    (names::SECRET_VALUES_LABEL.into(), has_secrets.then(|| "true".into()))
}

fn scalars(values: &Values) -> impl Iterator<Item = String> {
    values.values().flat_map(json::scalars)
}
