//! The [search for private words](crate::word_search), as a command makes it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::TRUST_ADVICE;
use shturval_util::secrets::Secrets;

use crate::deployed_charts::{DeployedCharts, PATIENTLY};
use crate::live_secrets;
use crate::word_search::{Unquotable, WordSearch};

/// Masks the private words of the deployed objects in the `texts` of a command. Returns a note if it may have masked
/// too much.
pub async fn mask_private_words(
    charts: &DeployedCharts,
    snapshot: &Snapshot,
    known: &Secrets,
    texts: Vec<&mut String>,
) -> Result<Option<String>> {
    let messages: Vec<_> = texts.iter().map(|text| text.as_str()).collect();
    let found = of_live_revisions(charts, snapshot, known, &messages).await?;
    let obstacle = (!found.will_do_for(&messages)).then(|| charts.obstacle(snapshot));
    let note = obstacle.map(|obstacle| format!("more words are masked than usual, because {obstacle}"));
    found.mask_verdicts(&charts.cluster, &snapshot.release.namespace, texts).await;
    Ok(note)
}

/// Adds them to the `secrets`, for a plugin that is to see those objects and is not trusted. Fails if that may hide
/// ordinary words, and so falsify its answers. True if an object other than a Secret has some.
pub async fn add_private_words(charts: &DeployedCharts, snapshot: &Snapshot, secrets: &Secrets) -> Result<bool> {
    let revisions = snapshot.history.live_revisions();
    let objects: Vec<_> = revisions.iter().flat_map(|revision| &revision.objects).map(AsRef::as_ref).collect();
    let found = of_live_revisions(charts, snapshot, secrets, &objects).await?;
    ensure!(found.will_do_for(&objects), "{}; {TRUST_ADVICE}", charts.obstacle(snapshot));
    secrets.add_words(&found.words)?;
    Ok(objects.iter().any(|object| !object.contains(r#""kind":"Secret""#) && found.words.occur_in(object)))
}

async fn of_live_revisions(
    charts: &DeployedCharts,
    snapshot: &Snapshot,
    known: &Secrets,
    messages: &[&str],
) -> Result<Arc<Unquotable>> {
    let passwords = &live_secrets::possible_passwords(&live_secrets::of_snapshot(&charts.cluster, snapshot).await?);
    let revisions: &Vec<_> = &snapshot.history.live_revisions().into_iter().cloned().collect();
    let objects = || revisions.iter().flat_map(|revision| revision.parsed_objects()).map(Arc::new).collect();
    let search = WordSearch { charts, snapshot, revisions, new: None, known, passwords, patience: PATIENTLY };
    Ok(search.run(objects, messages, None).await)
}
