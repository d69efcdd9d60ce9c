//! Reads the service's release, and tells the other services which objects it has.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use shturval_api::Service;
use shturval_helm::Storage;
use shturval_policy::history::History;
use shturval_policy::release::{Record, ReleaseName};

use super::ServiceActor;

pub struct Observed {
    pub release: ReleaseName,
    pub history: History,
    /// Set when the watch on Helm's Secrets may not have caught up.
    pub is_outdated: bool,
    is_first: bool,
    claimed: Option<Claimed>,
}

struct Claimed {
    revisions: Vec<(u32, Timestamp)>,
    count: usize,
    /// False if the kind of some object could not be looked up.
    is_whole: bool,
}

impl Observed {
    pub fn new(service: &Service) -> Self {
        let release = ReleaseName::new(service.location(), service.name());
        Self { release, history: History::default(), is_outdated: false, is_first: true, claimed: None }
    }
}

impl ServiceActor {
    pub(super) async fn observe(&mut self, service: &Service) -> Result<()> {
        let seen = self.locate(service).await;
        if seen.is_ok() {
            self.claim(service).await;
        } else if self.observed.claimed.is_none() {
            self.context.claims.mark_unreadable(&self.name);
            self.context.board.wake_waiting();
        }
        seen
    }

    /// The release stays where it is. Only a service without one follows its spec to another namespace.
    async fn locate(&mut self, service: &Service) -> Result<()> {
        self.read_history().await?;
        let wanted = &service.spec.namespace;
        if *wanted == self.observed.release.namespace || self.observed.history.is_present() || service.is_deleted() {
            return Ok(());
        }
        if !Storage::new(&self.context.cluster, &self.observed.release).history().await?.is_present() {
            self.observed = Observed {
                release: ReleaseName::new(wanted, &self.name),
                claimed: self.observed.claimed.take(),
                ..Observed::new(service)
            };
            self.read_history().await?;
        }
        Ok(())
    }

    async fn read_history(&mut self) -> Result<()> {
        let (cluster, observed) = (&self.context.cluster, &mut self.observed);
        let (indexed, known) = (self.context.releases.records(&observed.release), &observed.history.records);
        let records = match (observed.is_first, observed.is_outdated || indexed != *known) {
            (true, _) => indexed,
            (false, false) => return Ok(()),
            (false, true) => Storage::new(cluster, &observed.release).probe(newer(&indexed, known)).await?,
        };
        (observed.is_first, observed.is_outdated) = (false, true);
        observed.history = Storage::new(cluster, &observed.release).load_history(records, &observed.history).await?;
        observed.is_outdated = false;
        Ok(())
    }

    async fn claim(&mut self, service: &Service) {
        let (context, revisions) = (&self.context, self.observed.history.live_revisions());
        let key: Vec<_> = revisions.iter().map(|release| (release.revision, release.since)).collect();
        let old = self.observed.claimed.as_ref().filter(|claimed| claimed.revisions == key);
        if old.is_some_and(|old| old.is_whole) {
            return;
        }
        let (claims, is_whole) =
            self.context.sharing(service, &self.observed.release).claims_of(&self.observed.history).await;
        let count = claims.len();
        if old.is_none_or(|old| old.count != count) {
            context.claims.publish(&self.name, Some(claims)).iter().for_each(|other| context.services.wake(other));
            context.board.wake_waiting();
        }
        self.observed.claimed = Some(Claimed { revisions: key, count, is_whole });
    }
}

fn newer<'a>(a: &'a [Record], b: &'a [Record]) -> &'a [Record] {
    let age = |records: &[Record]| records.iter().map(|record| record.resource_version).max();
    if age(a) > age(b) { a } else { b }
}
