//! Tells from the watches when the work of a pass has become pointless. `freshness` asks the API server instead.

use kube::ResourceExt;
use shturval_api::{Service, names};
use shturval_engine::Pass;
use shturval_policy::history::same_revisions;
use shturval_policy::release::{Record, ReleaseName};
use shturval_policy::snapshot::{Snapshot, Sources};
use shturval_sandbox::Selection;
use tokio::sync::Notify;

use crate::controller::actor::for_as_long_as;
use crate::controller::context::Context;

/// What the watches showed when a pass began, besides what its snapshot has.
pub struct Basis {
    /// These may lag behind the snapshot's.
    records: Vec<Record>,
    repository: Option<(Option<String>, Option<i64>)>,
}

impl Basis {
    pub fn new(context: &Context, service: &Service, release: &ReleaseName) -> Self {
        let repository = context.repos.get(&service.spec.reponame).map(|repo| (repo.uid(), repo.metadata.generation));
        Self { records: context.watches.releases.records(release), repository }
    }

    /// Abandons slow work, such as a download or a hook, as soon as what the pass rests on changes.
    pub async fn unless_outdated<T>(
        &self,
        context: &Context,
        wake: &Notify,
        Pass { snapshot, selection, .. }: &Pass<'_>,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let holds = || {
            let now = Self::new(context, &snapshot.service, &snapshot.release);
            let has_same_release =
                [&self.records, &snapshot.history.records].iter().any(|known| same_revisions(known, &now.records));
            has_same_release && now.repository == self.repository && is_unedited(context, snapshot, selection)
        };
        for_as_long_as(holds, wake, work).await
    }
}

/// Whether the service, its patches and its plugins are still what they were. Other tools' annotations do not count.
pub fn is_unedited(context: &Context, snapshot: &Snapshot, selection: &Selection) -> bool {
    let Some(service) = context.services.get(snapshot.service.name()) else { return false };
    Sources::of(&service, &context.patches_of(service.name())) == snapshot.sources()
        && service.labels() == snapshot.service.labels()
        && own_annotations(&service).eq(own_annotations(&snapshot.service))
        && context.selection(&service).id == selection.id
}

fn own_annotations(service: &Service) -> impl Iterator<Item = (&String, &String)> {
    service.annotations().iter().filter(|(key, _)| key.starts_with(names::GROUP) && *key != names::KEPT)
}
