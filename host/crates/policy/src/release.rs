//! A Helm release and its revisions, as data.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use shturval_api::{Address, Installed, Kind, Service, names, resource_version};
use shturval_util::json::Values;

use crate::marks::Marks;

/// Which release is meant.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct ReleaseName {
    /// The namespace that holds the release's Secrets.
    pub namespace: String,
    /// The release's name.
    pub name: String,
}

impl ReleaseName {
    /// The release of this name in this namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The release that a service was last known to have, or else the one that it names.
    pub fn of(service: &Service) -> Self {
        Self::new(service.location(), service.release_name())
    }

    /// Whether this is [`ReleaseName::of`] the service.
    pub fn is_of(&self, service: &Service) -> bool {
        self.namespace == service.location() && self.name == service.release_name()
    }

    /// The release that a service names. None if Helm would refuse the name.
    pub fn wanted_by(service: &Service) -> Option<Self> {
        Some(Self::new(&service.spec.namespace, service.wanted_release_name().ok()?))
    }

    /// The labels by which a service is known to have this release.
    pub fn labels_for(&self, service: &Service) -> Labels {
        let name = Some(self.name.clone()).filter(|name| name != service.name());
        [(names::LOCATION_LABEL.into(), Some(self.namespace.clone())), (names::RELEASE_LABEL.into(), name)].into()
    }

    /// The service with those labels, for a command that writes none.
    pub fn noted_on(&self, service: &Service) -> Service {
        let mut noted = service.clone();
        for (key, value) in self.labels_for(service) {
            let labels = noted.metadata.labels.get_or_insert_default();
            labels.remove(&key);
            labels.extend(value.map(|value| (key, value)));
        }
        noted
    }

    /// The release that Helm's annotations on an object name.
    pub fn owning(object: &serde_json::Value) -> Option<Self> {
        let annotation = |key| object["metadata"]["annotations"][key].as_str();
        Some(Self::new(annotation(names::RELEASE_NAMESPACE)?, annotation(names::RELEASE_NAME)?))
    }

    /// The address of the Secret in which Helm stores this revision.
    pub fn secret(&self, revision: u32) -> Address {
        Kind::secret().at(&self.namespace, &format!("sh.helm.release.v1.{}.v{revision}", self.name))
    }
}

impl std::fmt::Display for ReleaseName {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}

/// Helm's status of one revision.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// It succeeded, and is the current one.
    Deployed,
    /// A later revision has replaced it.
    Superseded,
    /// Its install, upgrade or rollback failed.
    Failed,
    /// An uninstall has begun and not finished.
    Uninstalling,
    /// The release was uninstalled, and its history kept.
    Uninstalled,
    /// An install is running, or was cut off.
    PendingInstall,
    /// An upgrade is running, or was cut off.
    PendingUpgrade,
    /// A rollback is running, or was cut off.
    PendingRollback,
    /// Helm's own `unknown`, or a status that this operator does not know.
    #[default]
    #[serde(other)]
    Unknown,
}

impl std::fmt::Display for State {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        serde::Serialize::serialize(self, out)
    }
}

impl State {
    /// Whether an install, upgrade or rollback has begun and not finished. An uninstall does not count.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }
}

/// Changes to the labels of a revision. None removes one.
pub type Labels = BTreeMap<String, Option<String>>;

/// The parts of a stored revision that the operator goes by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Release {
    /// Its number in `helm history`, from 1.
    pub revision: u32,
    /// Helm's status of this revision.
    pub state: State,
    /// The name of the chart.
    pub chart: String,
    /// The version of the chart.
    pub version: String,
    /// The values that Helm was given, without the chart's defaults.
    pub values: Values,
    /// When the operation that gave it its state began.
    pub since: Timestamp,
    /// When its Secret was made, by the API server's clock. No object is written before that.
    pub created: Timestamp,
    /// When the release was first installed, as Helm has spelled it.
    pub first_deployed: Value,
    /// Whether an upgrade or a rollback has made it, and not an install.
    pub is_upgrade: bool,
    /// Whether a rollback has made it.
    pub is_rollback: bool,
    /// The revision that it goes back to, if it is a rollback that has not failed.
    pub rolled_back_to: Option<u32>,
    /// The labels that others have put on its Secret, which an upgrade inherits.
    pub foreign_labels: BTreeMap<String, String>,
    /// The labels of its Secret: only the operator's own, not Helm's.
    pub labels: BTreeMap<String, String>,
    /// The objects of its manifest, each as compact JSON.
    pub objects: Vec<Box<str>>,
    /// Why a part of the manifest is missing from `objects`. None if all of it could be read.
    pub unreadable: Option<String>,
    /// For each unreadable document, an outline that says which object it is. None if there is no telling.
    pub outlines: Vec<Option<Value>>,
}

impl Release {
    /// What it is made from, as hooks are told.
    pub fn installed(&self) -> Installed {
        Installed { version: self.version.clone(), values: self.values.clone() }
    }

    /// Whether Flux has made it, which labels every object of its releases.
    pub fn is_by_flux(&self) -> bool {
        self.objects.iter().any(|object| object.contains("helm.toolkit.fluxcd.io/name"))
    }

    /// Whether the operator has rendered it from a repository's chart. A rollback copies a manifest of any origin.
    pub fn is_rendered_by_operator(&self) -> bool {
        // Helm copies the label to its own revisions, so that has the number.
        let label = self.labels.get(names::OPERATION_LABEL);
        !self.is_rollback && label.is_some_and(|label| label.starts_with(&format!("{}.", self.revision)))
    }

    /// The readable objects of the manifest. They are parsed again on every call.
    pub fn parsed_objects(&self) -> impl Iterator<Item = Value> {
        self.objects.iter().map(|object| serde_json::from_str(object).unwrap_or_default())
    }

    /// [`Self::parsed_objects`], followed by the outlines of the objects that cannot be read whole.
    pub fn known_objects(&self) -> impl Iterator<Item = Value> {
        self.parsed_objects().chain(self.outlines.iter().flatten().cloned())
    }
}

/// What the labels of one revision's Secret say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Its number in `helm history`, from 1.
    pub revision: u32,
    /// Helm's status of this revision.
    pub state: State,
    /// When the release in the Secret was last written, to the second.
    pub modified: Timestamp,
    /// The Secret's resource version, which changes with every write.
    pub resource_version: u64,
    /// The operator's note of its uninstall. None unless the state is `Uninstalling` or `Uninstalled`.
    pub uninstall: Option<UninstallMark>,
    /// Whether objects that only earlier revisions had are still to be removed.
    pub has_leftovers: bool,
    /// Whether some of its values have come from a Secret.
    pub has_secrets: bool,
    /// The operator's process that has begun a change to it, and has not finished that or has to judge its failure.
    pub writer: Option<String>,
    /// How far its change had come, as JSON, if that has failed, and has left a hook running or changed nothing.
    pub progress: Option<String>,
    /// What rollouts have noted.
    pub marks: Marks,
}

impl Record {
    /// Whether Helm has deployed it, now or earlier, so that a rollback can go to it.
    pub fn has_worked(&self) -> bool {
        matches!(self.state, State::Deployed | State::Superseded)
    }

    /// Whether a release with this newest revision may have objects: it is installed, or they may still be going.
    pub fn is_present(&self) -> bool {
        self.state != State::Uninstalled || self.uninstall.is_some()
    }

    /// The record in the metadata of a Secret, and the release that it belongs to. None if it is no revision.
    pub fn of(secret: &ObjectMeta) -> Option<(ReleaseName, Self)> {
        let label = |name: &str| secret.labels.as_ref()?.get(name);
        let annotation = |name: &str| secret.annotations.as_ref()?.get(name);
        let state = serde_json::from_value(label("status")?.as_str().into()).ok()?;
        let uninstall = label(names::UNINSTALL_LABEL).and_then(|label| UninstallMark::parse(label));
        let revision = label("version")?.parse().ok()?;
        // Only a first revision's label is its own. An upgrade copies it from the revision before.
        let stamp = label("modifiedAt").filter(|_| revision == 1).and_then(|second| second.parse().ok());
        let record = Self {
            revision,
            state,
            modified: stamp
                .and_then(|second| Timestamp::from_second(second).ok())
                .unwrap_or_else(|| last_write(secret)),
            resource_version: resource_version(secret),
            uninstall: uninstall.filter(|_| matches!(state, State::Uninstalling | State::Uninstalled)),
            has_leftovers: label(names::LEFTOVERS_LABEL).is_some(),
            has_secrets: label(names::SECRET_VALUES_LABEL).is_some(),
            writer: annotation(names::WRITER).cloned(),
            progress: annotation(names::PROGRESS).filter(|_| state == State::Failed).cloned(),
            marks: Marks::parse(secret.labels.as_ref()?, revision),
        };
        let release = ReleaseName::new(secret.namespace.as_ref()?, label("name")?);
        // A copy that somebody made under another name is not a revision.
        (secret.name.as_ref()? == &release.secret(record.revision).name).then_some((release, record))
    }
}

/// When the Secret's data was last written, by the API server's clock.
fn last_write(secret: &ObjectMeta) -> Timestamp {
    let owners = secret.managed_fields.iter().flatten();
    let of_data = owners.filter(|owner| owner.fields_v1.as_ref().is_some_and(|fields| !fields.0["f:data"].is_null()));
    let times = of_data.filter_map(|owner| owner.time.as_ref()).chain(&secret.creation_timestamp);
    times.map(|time| time.0).max().unwrap_or_default()
}

/// What the operator notes on a release when it uninstalls it, which overwrites the newest revision's state.
#[derive(Clone, Debug, PartialEq)]
pub struct UninstallMark {
    /// The last revision that worked, or 0.
    pub worked: u32,
    /// What the hooks know this uninstall by.
    pub key: String,
}

impl UninstallMark {
    fn parse(label: &str) -> Option<Self> {
        let (worked, key) = label.split_once('.')?;
        Some(Self { worked: worked.parse().ok()?, key: key.into() })
    }

    /// The mark as the value of [`names::UNINSTALL_LABEL`].
    pub fn label(&self) -> String {
        format!("{}.{}", self.worked, self.key)
    }
}

/// Which of Helm's commands makes a new revision from a chart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    /// `helm install`.
    Install,
    /// `helm upgrade`.
    Upgrade,
}

impl Verb {
    /// Helm's command, which is also how the names of its hook events end, as in `pre-install`.
    pub fn name(self) -> &'static str {
        if self == Self::Upgrade { "upgrade" } else { "install" }
    }
}
