//! Looks up the objects that an operation may delete, and asks `shturval_policy::deletion` about each.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use shturval_api::{Address, Identity, Reason, names};
use shturval_cluster::BriefMetadata;
use shturval_policy::deletion::{self, KeepReason, ObjectFacts, Purpose};
use shturval_policy::notices::Notice;
use shturval_policy::release::{Release, ReleaseName, State};
use shturval_util::json::text;

use super::cascade::{self, DataOwners};
use super::crd_users::CrdUsers;
use super::state::Guard;
use crate::appliers::Appliers;

/// Leaves room among the requests in flight for drift repairs.
pub(super) const READS_AT_ONCE: usize = 8;

/// An object that an operation may delete.
pub struct Candidate {
    /// As the last revision that has it declares it.
    pub declared: Value,
    /// Where it is, or would be, in the cluster.
    pub address: Address,
    /// None if it does not exist.
    pub(super) live: Option<BriefMetadata>,
    /// When the failed attempt that brought it into the release began. None if a revision that worked has it.
    attempted: Option<Timestamp>,
    is_hook: bool,
    pub(super) keep: Option<KeepReason>,
}

impl Candidate {
    pub(super) fn of_hook(self) -> Self {
        Self { is_hook: true, ..self }
    }

    /// Whether it was in the cluster when it was looked up, even if only waiting for its finalizers.
    pub fn exists(&self) -> bool {
        self.live.is_some()
    }

    /// Whether it has been deleted, and waits for its finalizers.
    pub(super) fn is_going(&self) -> bool {
        self.live.as_ref().is_some_and(BriefMetadata::is_deleted)
    }

    /// Whether the policy has found a reason not to delete it.
    pub fn is_kept(&self) -> bool {
        self.keep.is_some()
    }

    /// A message for the user, if the object stays although nobody has asked for that.
    pub fn notice(&self) -> Option<String> {
        let keep = self.keep.as_ref().filter(|keep| keep.is_news() && self.exists() && !self.is_going())?;
        Some(match keep {
            _ if self.is_hook => format!("the hook {} is not made anew, because {keep}", self.address),
            KeepReason::HoldsData | KeepReason::OwnsData(_) => {
                format!("{} is kept, because {keep}; delete it by hand if it is not needed", self.address)
            }
            _ => format!("{} is kept, because {keep}", self.address),
        })
    }

    pub(super) fn owner(&self) -> Option<ReleaseName> {
        self.live.as_ref().and_then(BriefMetadata::release)
    }

    pub(super) fn predates_attempt(&self) -> bool {
        self.live.as_ref().zip(self.attempted).is_some_and(|(live, attempted)| live.created() < attempted)
    }

    /// Whether the live object says `keep`, which is what an upgrade or rollback goes by.
    pub(super) fn says_keep(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.annotation(names::RESOURCE_POLICY) == Some("keep"))
    }

    /// Whether it is the guard that has made it say so.
    pub(super) fn is_pinned(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.annotation(names::PINNED).is_some())
    }
}

/// Helm's uninstall spares an object with any resource policy at all.
pub(super) fn resource_policy(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][names::RESOURCE_POLICY].as_str()
}

impl Guard<'_> {
    /// The objects that these revisions have and `staying` lacks, in the order in which they were applied.
    pub(super) async fn survey(
        &self,
        revisions: &[Arc<Release>],
        staying: &HashSet<Identity>,
        purpose: Purpose,
    ) -> Result<Vec<Candidate>> {
        let mut candidates = self.candidates(revisions, staying).await?;
        self.judge(&mut candidates, purpose).await?;
        Ok(candidates)
    }

    pub(super) fn tell(&self, candidate: &Candidate) {
        candidate.notice().into_iter().for_each(|message| self.notify(Notice::warning(Reason::ObjectKept, message)));
    }

    /// For `staying`.
    pub(super) fn identities(&self, objects: impl IntoIterator<Item = Value>) -> HashSet<Identity> {
        objects.into_iter().flat_map(|object| Identity::possible(&object, &self.release.namespace)).collect()
    }

    async fn candidates(&self, revisions: &[Arc<Release>], staying: &HashSet<Identity>) -> Result<Vec<Candidate>> {
        let (mut candidates, mut positions) = (Vec::<Candidate>::new(), HashMap::new());
        for revision in revisions {
            let has_worked =
                matches!(revision.state, State::Deployed | State::Superseded) || self.has_worked_last(revision);
            // An object with a generated name cannot be found again.
            for declared in revision.known_objects().filter(|it| !text(&it["metadata"]["name"]).is_empty()) {
                let Some(mut candidate) = self.candidate(declared).await? else { continue };
                let identity = candidate.address.identity();
                if staying.contains(&identity) {
                    continue;
                }
                let position = *positions.entry(identity).or_insert(candidates.len());
                let attempted = candidates.get(position).map_or(Some(revision.created), |known| known.attempted);
                candidate.attempted = attempted.filter(|_| !has_worked);
                match candidates.get_mut(position) {
                    Some(known) => *known = candidate,
                    None => candidates.push(candidate),
                }
            }
        }
        Ok(candidates)
    }

    /// Not judged yet. None if the cluster does not serve the object's kind.
    pub(super) async fn candidate(&self, declared: Value) -> Result<Option<Candidate>> {
        let address = self.cluster.locate(&declared, &self.release.namespace).await?;
        Ok(address.map(|address| Candidate {
            declared,
            address,
            live: None,
            attempted: None,
            is_hook: false,
            keep: None,
        }))
    }

    pub(super) async fn judge(&self, candidates: &mut [Candidate], purpose: Purpose) -> Result<()> {
        for batch in candidates.chunks_mut(READS_AT_ONCE) {
            futures::future::try_join_all(batch.iter_mut().map(|candidate| self.read_live(candidate))).await?;
        }
        let suspects = candidates.iter().filter(|it| it.exists() && !deletion::holds_data(&it.address.kind));
        let data_owners = match deletion::spares_data(purpose, self.prune) {
            true => cascade::data_owners(self.cluster, suspects.map(|it| &it.address).collect()).await?,
            false => DataOwners::new(),
        };
        for candidate in candidates {
            let mut facts = self.facts(candidate, purpose, &data_owners).await;
            // These cost requests, so they are found out only where they decide.
            if candidate.exists()
                && !candidate.is_going()
                && deletion::reason_to_keep(&facts, purpose, self.prune).is_none()
            {
                facts.applier = self.applier(candidate, purpose).await?;
                let content = cascade::kept_content(self.cluster, &candidate.address, self.release).await;
                facts.kept_content =
                    content.with_context(|| format!("cannot tell what would go with {}", candidate.address))?;
            }
            candidate.keep = deletion::reason_to_keep(&facts, purpose, self.prune);
        }
        Ok(())
    }

    async fn applier(&self, candidate: &Candidate, purpose: Purpose) -> Result<Option<String>> {
        let annotation = candidate.live.as_ref().and_then(|live| live.annotation(names::APPLIED_BY));
        let mut appliers = Appliers::parse(annotation.unwrap_or_default());
        if purpose == Purpose::Uninstall {
            appliers.remove(&self.service);
        }
        match appliers.last_existing(self.cluster).await? {
            None if deletion::is_crd(&candidate.address.kind) => {
                let read = || CrdUsers::read(self.cluster, self.release, &*self.neighbours);
                let users = self.crd_users.get_or_try_init(read).await?;
                Ok(users.of(&candidate.address.name, &appliers))
            }
            found => Ok(found),
        }
    }

    async fn read_live(&self, candidate: &mut Candidate) -> Result<()> {
        let live = self.cluster.metadata(&candidate.address).await;
        candidate.live = live.with_context(|| format!("cannot read {}", candidate.address))?;
        Ok(())
    }

    async fn facts(&self, candidate: &Candidate, purpose: Purpose, data_owners: &DataOwners) -> ObjectFacts {
        let Candidate { declared, address, live, .. } = candidate;
        let uid = live.as_ref().and_then(|live| live.uid.as_ref());
        let facts = ObjectFacts {
            is_own_namespace: deletion::is_namespace(&address.kind) && address.name == self.release.namespace,
            holds_data: deletion::holds_data(&address.kind),
            other_owner: candidate.owner().filter(|owner| owner != self.release).map(|owner| owner.name),
            dependent_data: uid.and_then(|uid| data_owners.get(uid)).cloned(),
            ..ObjectFacts::default()
        };
        // A hook's object comes back at once, so only what it held or whose it was can be lost.
        if candidate.is_hook {
            return facts;
        }
        let is_kept_by_chart = match purpose {
            Purpose::Change => {
                resource_policy(declared).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
            }
            Purpose::Uninstall => resource_policy(declared).is_some(),
        };
        ObjectFacts {
            other_claimant: self.neighbours.claimant(&address.identity()),
            is_shared: self.neighbours.is_shared(declared).await,
            has_keep_policy: is_kept_by_chart || (candidate.says_keep() && !candidate.is_pinned()),
            predates_attempt: candidate.predates_attempt(),
            unreadable_service: self.neighbours.unreadable(),
            ..facts
        }
    }
}
