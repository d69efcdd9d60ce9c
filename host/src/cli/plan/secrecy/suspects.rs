//! The secrets to search for in the names of objects, when their revision cannot be rendered without secrets.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;
use shturval_engine::{Pass, Quoted, secret_texts, secret_texts_nearby};
use shturval_util::json::{self, Values};
use shturval_util::secrets::{SHORTEST_SECRET, passwords_in};

use super::plain::{pieces, runs};

/// The passwords in the cluster's Secrets, and the texts that only the real values have.
pub struct Suspects {
    /// In lower case, as in a name. None if the Secrets cannot be read, so that any word may be in one.
    texts: Option<BTreeSet<String>>,
    /// The words of the release's name and namespace, which a Secret often has too.
    own: HashSet<String>,
}

impl Suspects {
    /// For the `names` in such revisions, and their `values` with secrets and without. Reads nothing without names.
    pub async fn read(pass: &Pass<'_>, names: &[&str], values: &[[&Values; 2]]) -> Self {
        let release = &pass.snapshot.release;
        let own = runs(&release.name).chain(runs(&release.namespace)).map(String::from).collect();
        let texts = if names.is_empty() { Some(BTreeSet::new()) } else { texts_of(pass, names, values).await };
        Self { texts, own }
    }

    /// Finds the secrets that this name contains, and tells for each of its runs whether it is a part of one.
    pub fn in_name(&self, name: &str) -> impl Fn(&str) -> bool {
        let name = name.to_lowercase();
        let found: Vec<_> = self.texts.iter().flatten().filter(|text| name.contains(*text)).collect();
        move |run| {
            let lower = run.to_lowercase();
            let is_found = found.iter().flat_map(|text| runs(text)).any(|word| lower.contains(word));
            (is_found || self.texts.is_none()) && !self.own.contains(run)
        }
    }
}

async fn texts_of(pass: &Pass<'_>, names: &[&str], values: &[[&Values; 2]]) -> Option<BTreeSet<String>> {
    let (cluster, snapshot) = (&pass.engine.cluster, &pass.snapshot);
    let real: Vec<_> = values.iter().map(|[real, _]| *real).collect();
    let mut contents = secret_texts(cluster, snapshot).await?;
    contents.extend(secret_texts_nearby(cluster, &snapshot.release.namespace, &real).await?);
    let names = names.join(" ");
    let anywhere =
        Quoted::find(cluster, &snapshot.release.namespace, &format!("{names} {}", names.to_uppercase())).await;
    let passwords =
        contents.iter().flat_map(|text| passwords_in(text)).map(String::from).chain(anywhere.into_passwords());
    let private = values.iter().flat_map(|[real, public]| &pieces_of(real) - &pieces_of(public));
    Some(passwords.chain(private).filter(|text| text.len() >= SHORTEST_SECRET).map(|it| it.to_lowercase()).collect())
}

fn pieces_of(values: &Values) -> BTreeSet<String> {
    let texts = json::scalars(&Value::from(values.clone()));
    texts.iter().flat_map(|text| pieces(text)).map(String::from).collect()
}
