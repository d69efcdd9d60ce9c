//! Finds the charts that a release's objects come from, in order to tell [their words](crate::public_words) from
//! secrets. A chart may have to be downloaded, since Helm stores no subcharts, and [rendered again](crate::lookups).
//! Both are put off until a message needs them.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use shturval_artifacts::Archive;
use shturval_cluster::Cluster;
use shturval_policy::release::Release;
use shturval_policy::snapshot::Snapshot;
use shturval_util::secrets::{Names, PrivateWords, Secrets, WeakPasswords, Words};

use crate::deployed_charts::DeployedCharts;
use crate::evidence::Evidence;
use crate::live_secrets::MAX_REVISIONS;
use crate::lookups::{LookedUp, Origin, Rendition, suspects};
use crate::old_pods::Commands;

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
    /// The release's names, if no search has been made, because every message was an everyday verdict.
    unsearched: Option<Names>,
    /// None if the release has no secrets, or if all its revisions have been searched.
    commands: Option<Commands>,
    /// All words of the objects, if one of them is a Secret. That may have held a password which nobody has read.
    own_words: Option<Words>,
    /// How many revisions lack their chart. The words of its subcharts count only for that reason.
    missing_charts: usize,
    /// What has yet to be rendered again, with the words that call for that.
    unchecked: Vec<(Arc<Rendition>, WeakPasswords)>,
}

impl Unquotable {
    /// False if a download or a rendering might leave more of these messages readable.
    pub fn will_do_for(&self, messages: &[&str]) -> bool {
        !self.needs_charts_for(messages) && self.unchecked_for(messages).is_empty()
    }

    /// Masks these verdicts in place. They may name Pods of the `namespace`.
    pub async fn mask_verdicts(&self, cluster: &Cluster, namespace: &str, mut texts: Vec<&mut String>) {
        if let Some(commands) = &self.commands {
            let messages: Vec<_> = texts.iter().map(|text| text.as_str()).collect();
            let in_old_pods = commands.of_other_pods(cluster, namespace, &messages).await;
            texts.iter_mut().for_each(|text| **text = in_old_pods.mask(text));
        }
        for text in texts {
            *text = self.words.mask(text);
            if let Some(own_words) = &self.own_words {
                *text = own_words.mask_likely_passwords(text);
            }
        }
    }

    fn needs_charts_for(&self, messages: &[&str]) -> bool {
        self.missing_charts > 0 && messages.iter().any(|message| self.words.occur_in(message))
    }

    fn unchecked_for(&self, messages: &[&str]) -> Vec<&Arc<Rendition>> {
        let is_quoted = |words: &WeakPasswords| messages.iter().any(|message| words.occur_in(message));
        self.unchecked.iter().filter(|(_, words)| is_quoted(words)).map(|(rendition, _)| rendition).collect()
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
        let search = async || Arc::new(self.search(&objects()).await);
        let unsearched = || Unquotable { unsearched: Some(self.names(&objects())), ..Unquotable::default() }.into();
        let mut found = earlier.unwrap_or_else(unsearched);
        if found.unsearched.as_ref().is_some_and(|names| !messages.iter().all(|it| names.explain_all_of(it))) {
            found = search().await;
        }
        if found.needs_charts_for(messages) {
            join_all(self.without_chart().map(|revision| self.download(revision))).await;
            if self.without_chart().count() < found.missing_charts {
                found = search().await;
            }
        }
        let renderings = join_all(found.unchecked_for(messages).into_iter().map(|it| self.render(it))).await;
        if renderings.contains(&true) { search().await } else { found }
    }

    async fn download(&self, revision: &Arc<Release>) {
        self.charts.download(self.snapshot.service.clone(), revision.clone()).await;
    }

    /// True if the result is there.
    async fn render(&self, rendition: &Arc<Rendition>) -> bool {
        let archive = match &rendition.origin {
            Origin::New { archive, .. } => Some(archive.clone()),
            Origin::Stored(revision) => {
                if self.fetched(revision).is_empty() {
                    self.download(revision).await;
                }
                self.fetched(revision).pop()
            }
        };
        if let Some(archive) = archive {
            self.charts.render(rendition.clone(), archive, self.patience).await;
        }
        self.charts.looked_up(rendition).is_some()
    }

    fn names(&self, objects: &[Arc<Value>]) -> Names {
        Names::of(objects.iter().map(AsRef::as_ref), [&self.snapshot.release.namespace, &self.snapshot.release.name])
    }

    /// Searches the `objects`, by the charts and renderings that are at hand.
    async fn search(&self, objects: &[Arc<Value>]) -> Unquotable {
        let names = self.names(objects);
        let mut weak = WeakPasswords::beside(names.clone());
        weak.add(self.passwords.iter().filter(|password| names.have(password)).chain(&self.known.also_public()));

        let has_secret = objects.iter().any(|object| object["kind"] == "Secret");
        let own_words = has_secret.then(|| Words::of(objects.iter().map(AsRef::as_ref)));
        let missing_charts = self.without_chart().count();
        let mut found = Unquotable { own_words, missing_charts, ..Unquotable::default() };
        let Evidence { inputs, current, former, has_unseen_code } =
            Evidence::gather(self.charts, self.snapshot, self.revisions, self.new).await;
        let may_have_looked_up = has_unseen_code || inputs.may_look_up_passwords();
        let Some(mut public) = inputs.public_words(self.snapshot, self.known) else {
            found.words.weak = weak;
            return found;
        };
        let objects: &Vec<_> = &objects.iter().chain(current.iter().flat_map(|it| &it.hooks)).cloned().collect();
        let all = || objects.iter().chain(former.iter().flat_map(|it| &it.objects)).map(AsRef::as_ref);
        public.add_names(all());
        found.words = public.private_in(all(), self.known);
        weak.add(public.evident_in(all()));
        let oldest = self.snapshot.history.records.iter().rev().take(MAX_REVISIONS).next_back();
        found.commands = oldest.is_some_and(|it| it.revision > 1).then(|| Commands::of(all(), names.clone()));

        if may_have_looked_up {
            let mut add = |rendition: &Arc<Rendition>, in_doubt: &dyn Fn() -> LookedUp| {
                if let Some(looked_up) = self.charts.looked_up(rendition) {
                    return weak.add(public.weak_in(&*looked_up));
                }
                let (in_doubt, mut words) = (in_doubt(), WeakPasswords::beside(names.clone()));
                weak.add(public.weak_in(&in_doubt));
                words.add(public.weak_in(&in_doubt));
                found.unchecked.push((rendition.clone(), words));
            };
            current.iter().for_each(|it| add(it, &|| suspects(&it.objects(), &[])));
            former.iter().for_each(|it| add(&it.rendition, &|| suspects(&it.objects, objects)));
        }
        found.words.weak = weak;
        found
    }

    fn without_chart(&self) -> impl Iterator<Item = &Arc<Release>> {
        self.revisions.iter().filter(|revision| self.fetched(revision).is_empty())
    }

    fn fetched(&self, revision: &Release) -> Vec<Arc<Archive>> {
        self.charts.fetched(&self.snapshot.service, revision)
    }
}
