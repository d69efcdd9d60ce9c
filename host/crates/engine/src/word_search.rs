//! Finds the charts that a release's objects come from, in order to tell [their words](crate::public_words) from
//! secrets. Helm stores no subcharts, so a chart may have to be downloaded. That is put off until a message needs it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::future::join_all;
use serde_json::Value;
use shturval_artifacts::Archive;
use shturval_helm::StoredRevision;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::TRUST_ADVICE;
use shturval_util::json::Values;
use shturval_util::secrets::{PrivateWords, Secrets};

use crate::downloads::Downloads;
use crate::public_words::Inputs;

const LACKING: &str = "the deployed chart, or a Secret that it may have read, is not at hand";

/// A search for the private words in a service's objects, with what those objects have been made from.
pub(crate) struct WordSearch<'a> {
    pub downloads: &'a Downloads,
    pub snapshot: &'a Snapshot,
    pub revisions: &'a [Arc<Release>],
    /// The chart and the values that are being deployed.
    pub new: Option<&'a (Arc<Archive>, Values)>,
}

/// The words of those objects that no message may quote.
#[derive(Default)]
pub(crate) struct Unquotable {
    pub words: PrivateWords,
    /// Whether some may only count because a subchart or a Secret is not at hand.
    has_gaps: bool,
}

impl Unquotable {
    /// False if the whole charts might leave more of these messages readable.
    pub fn will_do_for(&self, messages: &[&str]) -> bool {
        !self.has_gaps || !messages.iter().any(|message| self.words.occur_in(message))
    }
}

impl WordSearch<'_> {
    /// The private words of the `objects`, as exactly as these messages need them. An `earlier` result stands unless a
    /// chart has arrived that they need.
    pub async fn run(
        &self,
        objects: impl Fn() -> Vec<Arc<Value>>,
        known: &Secrets,
        messages: &[&str],
        earlier: Option<Arc<Unquotable>>,
    ) -> Arc<Unquotable> {
        let found = match earlier {
            Some(found) => found,
            None => self.search(&objects(), known).await.into(),
        };
        if self.can_improve_on(&found, messages).await { self.search(&objects(), known).await.into() } else { found }
    }

    /// Asks for the missing charts if what has been `found` will not do for these messages. True if they are all there
    /// now, so that another search finds less.
    async fn can_improve_on(&self, found: &Unquotable, messages: &[&str]) -> bool {
        if found.will_do_for(messages) {
            return false;
        }
        let missing = || self.revisions.iter().filter(|revision| self.fetched(revision).is_empty());
        join_all(missing().map(|revision| self.downloads.ask(&self.snapshot.service, revision))).await;
        missing().next().is_none()
    }

    /// Searches the `objects`, by the charts that are at hand.
    async fn search(&self, objects: &[Arc<Value>], known: &Secrets) -> Unquotable {
        let (inputs, objects) = (self.inputs().await, || objects.iter().map(AsRef::as_ref));
        let has_gaps = inputs.has_gaps;
        let public = inputs.public_words(&self.downloads.cluster, self.snapshot, known).await;
        let Some(mut public) = public else { return Unquotable::default() };
        public.add_names(objects());
        Unquotable { words: public.private_in(objects(), known), has_gaps: has_gaps || public.lacks_secrets }
    }

    async fn inputs(&self) -> Inputs {
        let mut inputs = Inputs::default();
        let mut archives: Vec<_> = self.new.iter().map(|(archive, _)| archive.clone()).collect();
        self.new.iter().for_each(|(_, values)| inputs.add_values(values));
        for revision in self.revisions {
            inputs.add_values(&revision.values);
            // It may have been installed from an edited copy of the repository's chart.
            let secret = self.snapshot.release.secret(revision.revision);
            let stored = StoredRevision::fetch(&self.downloads.cluster, &secret).await;
            inputs.add_files(stored.and_then(|stored| stored.payload.chart_files()).unwrap_or_default());
            inputs.may_have_other_subcharts |= !revision.is_rendered_by_operator();
            let fetched = self.fetched(revision);
            inputs.has_gaps |= fetched.is_empty();
            archives.extend(fetched);
        }
        archives.sort_by(|one, other| one.path.cmp(&other.path));
        archives.dedup_by(|one, other| one.path == other.path);
        for archive in archives {
            inputs.add_archive(&archive).await;
        }
        inputs
    }

    fn fetched(&self, revision: &Release) -> Vec<Arc<Archive>> {
        self.downloads.fetched(&self.snapshot.service, revision)
    }
}

/// Masks the private words of the deployed objects in the `texts` of a command. Returns a note if it may have masked
/// too much.
pub async fn mask_private_words(
    downloads: &Downloads,
    snapshot: &Snapshot,
    known: &Secrets,
    texts: Vec<&mut String>,
) -> Option<String> {
    let messages: Vec<_> = texts.iter().map(|text| text.as_str()).filter(|text| !text.is_empty()).collect();
    if messages.is_empty() {
        return None;
    }
    let found = of_live_revisions(downloads, snapshot, known, &messages).await;
    let note = (!found.will_do_for(&messages)).then(|| format!("more words are masked than usual, because {LACKING}"));
    texts.into_iter().for_each(|text| *text = found.words.mask(text));
    note
}

/// Adds them to the `secrets`, for a plugin that is to see those objects and is not trusted. Fails if that may hide
/// ordinary words, and so falsify its answers. True if an object other than a Secret has some.
pub async fn add_private_words(downloads: &Downloads, snapshot: &Snapshot, secrets: &Secrets) -> Result<bool> {
    let revisions = snapshot.history.live_revisions();
    let objects: Vec<_> = revisions.iter().flat_map(|revision| &revision.objects).map(AsRef::as_ref).collect();
    let found = of_live_revisions(downloads, snapshot, secrets, &objects).await;
    ensure!(found.will_do_for(&objects), "{LACKING}; {TRUST_ADVICE}");
    secrets.add_words(&found.words)?;
    Ok(objects.iter().any(|object| !object.contains(r#""kind":"Secret""#) && found.words.occur_in(object)))
}

async fn of_live_revisions(
    downloads: &Downloads,
    snapshot: &Snapshot,
    known: &Secrets,
    messages: &[&str],
) -> Arc<Unquotable> {
    let revisions: &Vec<_> = &snapshot.history.live_revisions().into_iter().cloned().collect();
    let objects = || revisions.iter().flat_map(|revision| revision.parsed_objects()).map(Arc::new).collect();
    WordSearch { downloads, snapshot, revisions, new: None }.run(objects, known, messages, None).await
}
