//! Finds the charts that a release's objects come from, in order to tell [their words](crate::public_words) from
//! secrets. A chart may have to be downloaded, since Helm stores no subcharts, and [rendered again](crate::lookups).
//! Both are put off until a message needs them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use serde_json::Value;
use shturval_artifacts::Archive;
use shturval_helm::StoredRevision;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_sandbox::TRUST_ADVICE;
use shturval_util::secrets::{Names, PrivateWords, Secrets, WeakPasswords};

use crate::deployed_charts::{DeployedCharts, PATIENTLY};
use crate::live_secrets;
use crate::lookups::{Origin, Rendition};
use crate::public_words::Inputs;

const LACKING: &str = "the deployed chart is not at hand, or Helm cannot render it without the cluster";

/// A search for the private words in a service's objects, with what those objects have been made from.
pub(crate) struct WordSearch<'a> {
    pub charts: &'a DeployedCharts,
    pub snapshot: &'a Snapshot,
    pub revisions: &'a [Arc<Release>],
    /// What is being deployed.
    pub new: Option<&'a Arc<Rendition>>,
    /// The secrets of the values and the plugins.
    pub known: &'a Secrets,
    /// What the release's own Secrets hold, other than settings. Their mask leaves those that are spelt like a name.
    pub passwords: &'a [String],
    /// How long to wait for a rendering.
    pub patience: Duration,
}

/// The words of those objects that no message may quote.
#[derive(Default)]
pub(crate) struct Unquotable {
    pub words: PrivateWords,
    /// How many revisions lack their chart. The words of its subcharts count only for that reason.
    missing_charts: usize,
    /// Those that have yet to be rendered again. All their words count until then.
    unchecked: Vec<Arc<Rendition>>,
}

impl Unquotable {
    /// False if a download or a rendering might leave more of these messages readable.
    pub fn will_do_for(&self, messages: &[&str]) -> bool {
        let is_exact = self.missing_charts == 0 && self.unchecked.is_empty();
        is_exact || !messages.iter().any(|message| self.words.occur_in(message))
    }
}

impl WordSearch<'_> {
    /// The private words of the `objects`, as exactly as these messages need them. An `earlier` result stands unless
    /// something has arrived that they need.
    pub async fn run(
        &self,
        objects: impl Fn() -> Vec<Arc<Value>>,
        messages: &[&str],
        earlier: Option<Arc<Unquotable>>,
    ) -> Arc<Unquotable> {
        let found = match earlier {
            Some(found) => found,
            None => self.search(&objects()).await.into(),
        };
        let can_improve = !found.will_do_for(messages) && self.fill_gaps(&found).await;
        if can_improve { self.search(&objects()).await.into() } else { found }
    }

    /// Asks for what was lacking when this was `found`. True if some of it is there now.
    async fn fill_gaps(&self, found: &Unquotable) -> bool {
        let download = |revision: &Arc<Release>| self.charts.download(self.snapshot.service.clone(), revision.clone());
        join_all(self.without_chart().map(download)).await;
        let render = |it: &Arc<Rendition>| Some(self.charts.render(it.clone(), self.archive_of(it)?, self.patience));
        join_all(found.unchecked.iter().filter_map(render)).await;
        self.without_chart().count() < found.missing_charts
            || found.unchecked.iter().any(|rendition| self.charts.looked_up(rendition).is_some())
    }

    /// Searches the `objects`, by the charts and renderings that are at hand.
    async fn search(&self, objects: &[Arc<Value>]) -> Unquotable {
        let (Self { snapshot, known, .. }, objects) = (self, || objects.iter().map(AsRef::as_ref));
        let names = Names::of(objects(), [&snapshot.release.namespace, &snapshot.release.name]);
        let named_passwords: Vec<_> = self.passwords.iter().filter(|password| names.have(password)).collect();
        let mut weak = WeakPasswords::beside(names);
        weak.add(named_passwords.into_iter().chain(&known.also_public()));

        let mut found = Unquotable { missing_charts: self.without_chart().count(), ..Unquotable::default() };
        let (inputs, renditions) = self.inputs().await;
        if let Some(mut public) = inputs.public_words(snapshot, known) {
            public.add_names(objects());
            found.words = public.private_in(objects(), known);
            for rendition in renditions {
                let looked_up = self.charts.looked_up(&rendition);
                found.unchecked.extend(looked_up.is_none().then(|| rendition.clone()));
                weak.add(public.weak_in(&*looked_up.unwrap_or_else(|| rendition.anything().into())));
            }
        }
        found.words.weak = weak;
        found
    }

    /// What the objects have been made from, and those renditions in which `lookup` may have had a part.
    async fn inputs(&self) -> (Inputs, Vec<Arc<Rendition>>) {
        let (mut inputs, mut archives) = (Inputs::default(), Vec::new());
        let mut renditions: Vec<_> = self.new.cloned().into_iter().collect();
        if let Some(Origin::New(archive, values)) = self.new.map(|new| &new.origin) {
            archives.push(archive.clone());
            inputs.add_values(values);
        }
        let mut has_unseen_code = false;
        for revision in self.revisions {
            inputs.add_values(&revision.values);
            // It may have been installed from an edited copy of the repository's chart.
            let secret = self.snapshot.release.secret(revision.revision);
            let payload = StoredRevision::fetch(&self.charts.cluster, &secret).await.ok().map(|stored| stored.payload);
            inputs.add_files(payload.iter().flat_map(|it| it.chart_files()).flatten().collect());
            let fetched = self.fetched(revision);
            inputs.has_gaps |= fetched.is_empty();
            inputs.may_have_other_subcharts |= !revision.is_rendered_by_operator();
            if fetched.is_empty() || !revision.is_rendered_by_operator() {
                has_unseen_code |= payload.as_ref().is_none_or(|payload| payload.may_have_subcharts());
            }
            archives.extend(fetched);
            let hooks = payload.iter().flat_map(|payload| payload.hook_objects()).collect();
            renditions.push(Rendition::stored(&self.snapshot.release, revision, hooks).into());
        }
        archives.sort_by(|one, other| one.path.cmp(&other.path));
        archives.dedup_by(|one, other| one.path == other.path);
        for archive in archives {
            inputs.add_archive(&archive).await;
        }
        let may_look_up = has_unseen_code || inputs.may_look_up_passwords();
        (inputs, if may_look_up { renditions } else { Vec::new() })
    }

    fn without_chart(&self) -> impl Iterator<Item = &Arc<Release>> {
        self.revisions.iter().filter(|revision| self.fetched(revision).is_empty())
    }

    fn archive_of(&self, rendition: &Rendition) -> Option<Arc<Archive>> {
        match &rendition.origin {
            Origin::Stored(revision) => self.fetched(revision).pop(),
            Origin::New(archive, _) => Some(archive.clone()),
        }
    }

    fn fetched(&self, revision: &Release) -> Vec<Arc<Archive>> {
        self.charts.fetched(&self.snapshot.service, revision)
    }
}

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
    let note = (!found.will_do_for(&messages)).then(|| format!("more words are masked than usual, because {LACKING}"));
    texts.into_iter().for_each(|text| *text = found.words.mask(text));
    Ok(note)
}

/// Adds them to the `secrets`, for a plugin that is to see those objects and is not trusted. Fails if that may hide
/// ordinary words, and so falsify its answers. True if an object other than a Secret has some.
pub async fn add_private_words(charts: &DeployedCharts, snapshot: &Snapshot, secrets: &Secrets) -> Result<bool> {
    let revisions = snapshot.history.live_revisions();
    let objects: Vec<_> = revisions.iter().flat_map(|revision| &revision.objects).map(AsRef::as_ref).collect();
    let found = of_live_revisions(charts, snapshot, secrets, &objects).await?;
    ensure!(found.will_do_for(&objects), "{LACKING}; {TRUST_ADVICE}");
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
