//! What may be deleted. Nothing here does I/O.

use std::fmt;

use serde_json::Value;
use shturval_api::{Kind, PrunePolicy};

use crate::holding;

/// Why objects are about to leave a release.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// An install, upgrade, rollback, recovery or clean-up.
    #[default]
    Change,
    /// An uninstall that somebody asked for.
    Uninstall,
}

/// What is known about an object that may be about to leave a release.
#[derive(Clone, Debug, Default)]
pub struct ObjectFacts {
    /// Whether it is the Namespace that the release is in.
    pub is_own_namespace: bool,
    /// Whether its kind holds data. See [`holds_data`].
    pub holds_data: bool,
    /// The finalizer by which a controller may delete what it stands for.
    pub finalizer: Option<String>,
    /// A key of it that somebody has filled.
    pub filled_key: Option<String>,
    /// An object with data, if it is a Secret that may be the key to that.
    pub nearby_data: Option<String>,
    /// The sync option by which Argo CD would not delete it for this purpose.
    pub sync_option: Option<String>,
    /// The release that the live object names, if that is another one.
    pub other_owner: Option<String>,
    /// Another service whose release has it too.
    pub other_claimant: Option<String>,
    /// Whether it is marked as an object that several releases may render.
    pub is_shared: bool,
    /// Whether the chart or a person has told Helm to keep it.
    pub has_keep_policy: bool,
    /// Whether it existed before the failed attempt that brought it into the release.
    pub predates_attempt: bool,
    /// An object that holds data, and that Kubernetes would delete along with it.
    pub dependent_data: Option<String>,
    /// Why there is no telling whether it has such a dependent.
    pub possible_data: Option<String>,
    /// A service whose chart has it in `crds/`.
    pub applier: Option<String>,
    /// A service whose chart cannot be had, and may have it there.
    pub possible_applier: Option<String>,
    /// Why it has to stay for what is in it, or of its kind.
    pub kept_content: Option<KeepReason>,
    /// Another service whose release cannot be read, and so may have it too.
    pub unreadable_service: Option<String>,
}

impl ObjectFacts {
    /// Those that a live object of this kind has by itself.
    pub fn of(kind: &Kind, live: &Value) -> Self {
        Self { holds_data: holds_data(kind), finalizer: holding::finalizer(live).map(String::from), ..Self::default() }
    }
}

impl Purpose {
    /// The option among these of Argo CD's that forbids a deletion.
    pub fn forbidding_option(self, sync_options: &str) -> Option<&str> {
        holding::sync_option(sync_options, if self == Self::Uninstall { "Delete" } else { "Prune" })
    }
}

/// Why an object stays in the cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum KeepReason {
    /// It is the Namespace that the release is in.
    OwnNamespace,
    /// It is a volume, claim, Namespace or CRD, and this operation spares data.
    HoldsData,
    /// Kubernetes would delete this dependent object, which holds data, along with it.
    OwnsData(String),
    /// It is a custom resource with this finalizer, and this operation spares data.
    Finalizer(String),
    /// Somebody has filled this key of it, and this operation spares data.
    Filled(String),
    /// It is a Secret beside this object, which holds data, and this operation spares data.
    BesideData(String),
    /// It has this sync option of Argo CD's.
    SyncOption(String),
    /// The live object names this other release as its owner.
    OwnedBy(String),
    /// It is marked as an object that several releases may render.
    Shared,
    /// The chart or a person has set `helm.sh/resource-policy: keep` on it.
    Policy,
    /// The release of this other service has it too.
    ClaimedBy(String),
    /// It existed before the failed attempt that brought it into the release.
    PredatesAttempt,
    /// The chart of this service has it in `crds/`.
    AppliedBy(String),
    /// The chart of this service cannot be had, and may have it there.
    MayBeAppliedBy(String),
    /// It is a Namespace or CRD, and this object, which is another release's or says `keep`, would go with it.
    Contains(String),
    /// The release of this service cannot be read, and may have it too. It stays only until that can be read.
    InDoubt(String),
    /// It or its content cannot be read, for this reason. It stays only until it can.
    Unreadable(String),
}

impl KeepReason {
    /// Whether the user should be told. An annotation that asks for it is reason enough.
    pub fn is_news(&self) -> bool {
        !matches!(self, Self::Shared | Self::Policy)
    }

    /// Whether the object is judged again later, and may go then.
    pub fn is_for_now(&self) -> bool {
        matches!(self, Self::InDoubt(_) | Self::Unreadable(_))
    }
}

impl fmt::Display for KeepReason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OwnNamespace => write!(out, "it is the release's own namespace"),
            Self::HoldsData => write!(out, "it may hold data"),
            Self::Finalizer(name) => write!(out, "its finalizer {name} may delete data"),
            Self::Filled(key) => write!(out, "no revision has what its key {key} holds"),
            Self::BesideData(object) => write!(out, "it may be the key to the data of {object}"),
            Self::SyncOption(option) => write!(out, "it has the sync option {option}"),
            Self::MayBeAppliedBy(service) => {
                write!(out, "the chart of service {service} cannot be downloaded, and may have it in crds/")
            }
            Self::OwnedBy(release) => write!(out, "release {release} owns it"),
            Self::Shared => write!(out, "it is shared"),
            Self::Policy => write!(out, "its resource policy says so"),
            Self::ClaimedBy(service) => write!(out, "the release of service {service} has it too"),
            Self::PredatesAttempt => write!(out, "it was there before the attempt that failed"),
            Self::AppliedBy(service) => write!(out, "the chart of service {service} has it in crds/"),
            Self::OwnsData(object) | Self::Contains(object) => write!(out, "{object} would go with it"),
            Self::Unreadable(cause) => write!(out, "{cause}"),
            Self::InDoubt(service) => {
                write!(out, "the release of service {service} cannot be read, and may have it too")
            }
        }
    }
}

/// Whether this is the core kind `Namespace`.
pub fn is_namespace(kind: &Kind) -> bool {
    kind.group().is_empty() && kind.name == "Namespace"
}

/// Whether this is the kind `CustomResourceDefinition`, in any version.
pub fn is_crd(kind: &Kind) -> bool {
    kind.group() == "apiextensions.k8s.io" && kind.name == "CustomResourceDefinition"
}

/// Whether this is `PersistentVolumeClaim` or `PersistentVolume`.
pub fn is_storage(kind: &Kind) -> bool {
    kind.group().is_empty() && matches!(&*kind.name, "PersistentVolumeClaim" | "PersistentVolume")
}

/// Whether deleting an object of this kind destroys something that no chart can render again.
pub fn holds_data(kind: &Kind) -> bool {
    is_storage(kind) || is_namespace(kind) || is_crd(kind)
}

/// Whether this operation has to spare what holds data.
pub fn spares_data(purpose: Purpose, prune: PrunePolicy) -> bool {
    purpose == Purpose::Change && prune == PrunePolicy::Safe
}

/// The first reason why an object that leaves a release must stay in the cluster. None if it may be deleted.
pub fn reason_to_keep(facts: &ObjectFacts, purpose: Purpose, prune: PrunePolicy) -> Option<KeepReason> {
    let spares_data = spares_data(purpose, prune);
    let reasons = [
        facts.is_own_namespace.then_some(KeepReason::OwnNamespace),
        facts.is_shared.then_some(KeepReason::Shared),
        facts.other_owner.clone().map(KeepReason::OwnedBy),
        (facts.holds_data && spares_data).then_some(KeepReason::HoldsData),
        facts.has_keep_policy.then_some(KeepReason::Policy),
        facts.other_claimant.clone().map(KeepReason::ClaimedBy),
        facts.dependent_data.clone().filter(|_| spares_data).map(KeepReason::OwnsData),
        facts.finalizer.clone().filter(|_| spares_data).map(KeepReason::Finalizer),
        facts.sync_option.clone().filter(|_| spares_data || purpose == Purpose::Uninstall).map(KeepReason::SyncOption),
        (facts.predates_attempt && purpose == Purpose::Change).then_some(KeepReason::PredatesAttempt),
        facts.applier.clone().map(KeepReason::AppliedBy),
        facts.possible_applier.clone().map(KeepReason::MayBeAppliedBy),
        facts.kept_content.clone(),
        facts.filled_key.clone().filter(|_| spares_data).map(KeepReason::Filled),
        facts.nearby_data.clone().filter(|_| spares_data).map(KeepReason::BesideData),
        facts.possible_data.clone().filter(|_| spares_data).map(KeepReason::Unreadable),
        facts.unreadable_service.clone().map(KeepReason::InDoubt),
    ];
    reasons.into_iter().flatten().next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fact_keeps_an_object_from_the_operations_that_it_should() {
        let (plain, other) = (ObjectFacts::default, || Some("other".to_owned()));
        // By a change, by a change with `prune: all`, and by an uninstall.
        for (facts, is_kept) in [
            (plain(), [false, false, false]),
            (ObjectFacts { holds_data: true, ..plain() }, [true, false, false]),
            (ObjectFacts { dependent_data: other(), ..plain() }, [true, false, false]),
            (ObjectFacts { possible_data: other(), ..plain() }, [true, false, false]),
            (ObjectFacts { finalizer: other(), ..plain() }, [true, false, false]),
            (ObjectFacts { filled_key: other(), ..plain() }, [true, false, false]),
            (ObjectFacts { nearby_data: other(), ..plain() }, [true, false, false]),
            (ObjectFacts { sync_option: other(), ..plain() }, [true, false, true]),
            (ObjectFacts { possible_applier: other(), ..plain() }, [true, true, true]),
            (ObjectFacts { predates_attempt: true, ..plain() }, [true, true, false]),
            (ObjectFacts { is_own_namespace: true, holds_data: true, ..plain() }, [true, true, true]),
            (ObjectFacts { other_owner: other(), ..plain() }, [true, true, true]),
            (ObjectFacts { other_claimant: other(), ..plain() }, [true, true, true]),
            (ObjectFacts { is_shared: true, ..plain() }, [true, true, true]),
            (ObjectFacts { has_keep_policy: true, ..plain() }, [true, true, true]),
            (ObjectFacts { applier: other(), ..plain() }, [true, true, true]),
            (ObjectFacts { kept_content: other().map(KeepReason::Contains), ..plain() }, [true, true, true]),
            (ObjectFacts { unreadable_service: other(), ..plain() }, [true, true, true]),
        ] {
            let operations = [
                (Purpose::Change, PrunePolicy::Safe),
                (Purpose::Change, PrunePolicy::All),
                (Purpose::Uninstall, PrunePolicy::Safe),
            ];
            let found = operations.map(|(purpose, prune)| reason_to_keep(&facts, purpose, prune).is_some());
            assert_eq!(found, is_kept, "{facts:?}");
        }
    }

    #[test]
    fn doubt_is_the_reason_only_where_there_is_no_lasting_one() {
        let facts =
            ObjectFacts { holds_data: true, unreadable_service: Some("other".into()), ..ObjectFacts::default() };
        let reason = |prune| reason_to_keep(&facts, Purpose::Change, prune);
        assert_eq!(reason(PrunePolicy::Safe), Some(KeepReason::HoldsData));
        assert_eq!(reason(PrunePolicy::All), Some(KeepReason::InDoubt("other".into())));
    }
}
