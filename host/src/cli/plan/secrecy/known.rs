//! The secrets that the cluster is known to have. They are searched for only in texts that nothing else vouches for.

use std::collections::BTreeSet;

use serde_json::Value;
use shturval_engine::{Pass, secret_texts, secret_texts_nearby};
use shturval_helm::redact::under_secret_keys;
use shturval_util::json::Values;
use shturval_util::secrets::{SHORTEST_SECRET, Secrets, held_by, is_switch, passwords_in, random_words};

const UNREADABLE: &str = "(not shown, because the Secrets that it may have cannot be read)";

/// What the release's Secrets hold or have held, what `valuesFrom` and the hooks have read, and what only the cluster's
/// values have.
pub struct Known(
    /// None if the Secrets cannot be read, so that any text may be in one.
    Option<Secrets>,
);

impl Known {
    /// If the chart `may_look_up`, the Secrets near the release count too.
    pub async fn read(pass: &Pass<'_>, values: &[&Values], may_look_up: bool) -> Self {
        let (cluster, snapshot) = (&pass.engine.cluster, &pass.snapshot);
        let home = &snapshot.release.namespace;
        let nearby = if may_look_up { secret_texts_nearby(cluster, home, values).await } else { Some(BTreeSet::new()) };
        let Some((own, nearby)) = secret_texts(cluster, snapshot).await.zip(nearby) else { return Self(None) };
        let secrets = pass.secrets.only_whole();
        let passwords = nearby.iter().flat_map(|text| passwords_in(text).into_iter().chain(random_words(text)));
        add_all(&secrets, secrets_in(&own).chain(passwords));
        Self(Some(secrets))
    }

    /// Adds what the Secrets among these objects hold, and what the others have under a key for a password.
    pub fn learn(&self, objects: &[&Value]) {
        let held = objects.iter().flat_map(|object| held_by(object)).collect();
        let under_keys = objects.iter().flat_map(|object| under_secret_keys(object, ""));
        let texts = secrets_in(&held).chain(under_keys);
        self.0.as_ref().inspect(|secrets| add_all(secrets, texts));
    }

    /// Takes any text for a secret.
    pub fn anything() -> Self {
        Self(None)
    }

    /// None at all.
    #[cfg(test)]
    pub fn nothing() -> Self {
        Self(Some(Secrets::default()))
    }

    /// A message without them.
    pub fn mask(&self, text: &str) -> String {
        self.0.as_ref().map_or(UNREADABLE.into(), |secrets| secrets.mask(text))
    }

    /// Whether the text is a secret, or has one.
    pub fn has_part_of(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|secrets| secrets.contains(text) || secrets.mask(text) != text)
    }
}

/// The passwords in these contents of Secrets, and each content of one line.
pub fn secrets_in(contents: &BTreeSet<String>) -> impl Iterator<Item = &str> {
    let lines = contents.iter().map(String::as_str).filter(|it| !it.contains('\n') && !is_switch(it));
    contents.iter().flat_map(|text| passwords_in(text).into_iter().chain(random_words(text))).chain(lines)
}

/// Adds those of the `texts` that are long enough to be told from other text.
pub fn add_all<'a>(secrets: &Secrets, texts: impl Iterator<Item = &'a str>) {
    texts.filter(|text| text.len() >= SHORTEST_SECRET).for_each(|text| secrets.add_whole(text));
}
