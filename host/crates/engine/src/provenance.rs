//! Which service, patches and plugins a release was built with. It is recorded in the release's labels, so that it
//! outlives the service's object, and a restore that has lost a patch can be told from a patch that was deleted.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;
use shturval_api::{Blocker, Kind, Mode, Patch, Reason, Service, ShturvalPlugin, names};
use shturval_cluster::{ApiResult, Cluster};
use shturval_policy::release::{Labels, Release};
use shturval_util::{digest, text};

use crate::situation::Situation;

const PATCH: &str = "patch";
const PLUGIN: &str = "plugin";
const MAX_LABEL_VALUE: usize = 63;

/// A patch, or a plugin that can change a release. Its label is `PREFIX-ID-CREATED: KIND.NAME`.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    /// A hash of the kind and the name, which may be too long for a label.
    pub id: String,
    kind: String,
    /// Cut to fit.
    name: String,
    /// By the API server's clock.
    created: Timestamp,
}

impl Input {
    fn new(kind: &str, metadata: &ObjectMeta) -> Self {
        let name = metadata.name.as_deref().unwrap_or_default();
        let shown = &name[..name.floor_char_boundary(MAX_LABEL_VALUE - kind.len() - 1)];
        Self {
            id: short_hash(json!([kind, name])),
            kind: kind.into(),
            name: shown.trim_end_matches(['-', '.']).into(),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
        }
    }

    fn label(&self) -> (String, Option<String>) {
        let key = format!("{}{}-{}", names::INPUT_LABEL_PREFIX, self.id, self.created.as_second());
        (key, Some(format!("{}.{}", self.kind, self.name)))
    }

    fn parse(key: &str, value: &str) -> Option<Self> {
        let (id, created) = key.strip_prefix(names::INPUT_LABEL_PREFIX)?.split_once('-')?;
        let (kind, name) = value.split_once('.')?;
        let created = Timestamp::from_second(created.parse().ok()?).ok()?;
        Some(Self { id: id.into(), kind: kind.into(), name: name.into(), created })
    }

    /// A CRD that is younger than one of its objects has been deleted in between.
    async fn went_with_its_crd(&self, cluster: &Cluster) -> ApiResult<bool> {
        let name = if self.kind == PATCH { Patch::crd_name() } else { ShturvalPlugin::crd_name() };
        let crd = cluster.metadata(&Kind::crd().at("", name)).await?;
        Ok(crd.is_none_or(|crd| crd.is_deleted() || crd.created() > self.created))
    }
}

fn short_hash(value: serde_json::Value) -> String {
    digest::fingerprint(&value)[..16].into()
}

/// What a change would be built with now.
pub fn inputs(situation: &Situation) -> Vec<Input> {
    let patches = situation.patches.iter().map(|patch| Input::new(PATCH, &patch.metadata));
    let plugins = situation.selection.selected.iter().filter(|(_, may_change_releases)| *may_change_releases);
    patches.chain(plugins.map(|(plugin, _)| Input::new(PLUGIN, &plugin.metadata))).collect()
}

/// What the release was built with.
pub fn recorded(release: &Release) -> Vec<Input> {
    release.labels.iter().filter_map(|(key, value)| Input::parse(key, value)).collect()
}

/// Those of `earlier` that the service no longer has. A plugin that has turned out to judge health only is still there.
pub fn gone(situation: &Situation, mut earlier: Vec<Input>) -> Vec<Input> {
    let plugins = situation.selection.selected.iter().map(|(plugin, _)| Input::new(PLUGIN, &plugin.metadata));
    let present: BTreeSet<_> = inputs(situation).into_iter().chain(plugins).map(|input| input.id).collect();
    earlier.retain(|input| !present.contains(&input.id));
    earlier
}

/// The record for a new revision.
pub fn labels(situation: &Situation) -> Labels {
    let service = (names::SERVICE_UID_LABEL.into(), situation.service.uid());
    inputs(situation).iter().map(Input::label).chain([service]).collect()
}

/// Whether the release was last built or taken over by this very object, and not by an earlier one of its name.
pub fn belongs_to(release: &Release, service: &Service) -> bool {
    service.uid().is_some_and(|uid| release.labels.get(names::SERVICE_UID_LABEL) == Some(&uid))
}

/// The changes that bring a release's record up to date, if it is as the present inputs want it.
pub fn update(situation: &Situation, release: &Release, mode: Mode) -> Labels {
    let is_part = |key: &&String| {
        key.starts_with(names::INPUT_LABEL_PREFIX) || [names::HELD_LABEL, names::MANUAL_LABEL].contains(&key.as_str())
    };
    let mut changes: Labels = release.labels.keys().filter(is_part).map(|key| (key.clone(), None)).collect();
    // With no inputs there is nothing to miss, and so nothing to write.
    if !changes.is_empty() || !inputs(situation).is_empty() {
        changes.extend(labels(situation));
        changes.extend((mode == Mode::Manual).then(|| (names::MANUAL_LABEL.into(), Some("true".into()))));
    }
    changes.retain(|key, value| release.labels.get(key) != value.as_ref());
    changes
}

/// Whether a patch had made the release's service manual. Without that patch, not even drift may be repaired.
pub fn was_manual(release: &Release) -> bool {
    release.labels.contains_key(names::MANUAL_LABEL)
}

/// What a release lacks of its inputs.
pub enum Missing {
    Nothing,
    /// Somebody has deleted them, or has said to go on without them.
    OnPurpose,
    /// The release must not change. When that is first noticed, there are labels to add to it.
    Awaited(Blocker, Labels),
}

pub async fn missing(situation: &Situation, release: &Release, cluster: &Cluster) -> ApiResult<Missing> {
    let (service, gone) = (&situation.service, gone(situation, recorded(release)));
    if gone.is_empty() {
        return Ok(Missing::Nothing);
    }
    let now = Hold::of(service);
    let then = release.labels.get(names::HELD_LABEL).and_then(|label| Hold::parse(label));
    let then = then.filter(|then| then.service == now.service);
    if then.as_ref().is_some_and(|then| then.is_lifted_by(&now)) {
        return Ok(Missing::OnPurpose);
    }
    let mut awaited = Vec::new();
    for input in gone {
        if !belongs_to(release, service) || input.went_with_its_crd(cluster).await? {
            awaited.push(format!("{} {}", input.kind, input.name));
        }
    }
    if awaited.is_empty() {
        return Ok(Missing::OnPurpose);
    }
    awaited.sort();
    let message = format!(
        "the release stays as it is, because it was built with what is missing now: {}; bring that back, or go on \
         without it by editing the spec or giving the annotation {} a new value",
        text::listed(awaited, 10, ", "),
        names::RETRY,
    );
    let labels = then.is_none().then(|| (names::HELD_LABEL.into(), Some(now.label())));
    Ok(Missing::Awaited(Blocker::new(Reason::PatchesMissing, message), labels.into_iter().collect()))
}

/// The service as it was when an input was first missed. A `retry` that came back with the backup does not count.
struct Hold {
    /// A hash of its uid.
    service: String,
    generation: String,
    /// A hash of the annotation, or `none`.
    retry: String,
}

impl Hold {
    const NO_RETRY: &str = "none";

    fn of(service: &Service) -> Self {
        Self {
            service: short_hash(json!(service.uid())),
            generation: service.generation().to_string(),
            retry: service.retry_token().map_or(Self::NO_RETRY.into(), |token| short_hash(json!(token))),
        }
    }

    fn parse(label: &str) -> Option<Self> {
        let [service, generation, retry] = label.split('.').map(String::from).collect::<Vec<_>>().try_into().ok()?;
        Some(Self { service, generation, retry })
    }

    fn label(&self) -> String {
        format!("{}.{}.{}", self.service, self.generation, self.retry)
    }

    fn is_lifted_by(&self, now: &Self) -> bool {
        now.generation != self.generation || (now.retry != self.retry && now.retry != Self::NO_RETRY)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use shturval_api::rules::is_label_value;

    #[test]
    fn a_hold_is_lifted_by_an_edit_or_a_new_retry() {
        let hold = |label| Hold::parse(label).unwrap();
        for (then, now, is_lifted) in [
            ("s.1.none", "s.1.none", false),
            ("s.1.old", "s.1.old", false),
            ("s.1.old", "s.1.none", false),
            ("s.1.none", "s.2.none", true),
            ("s.1.none", "s.1.new", true),
            ("s.1.old", "s.1.new", true),
        ] {
            assert_eq!(hold(then).is_lifted_by(&hold(now)), is_lifted, "{then} -> {now}");
        }
    }

    proptest! {
        #![proptest_config(shturval_util::seeded!())]

        #[test]
        fn any_name_fits_a_label_and_reads_back(name in "[a-z]([a-z.-]{0,251}[a-z])?") {
            let input = Input::new(PLUGIN, &ObjectMeta { name: Some(name), ..ObjectMeta::default() });
            let (key, value) = input.label();
            let value = value.unwrap();
            prop_assert!(is_label_value(&value) && is_label_value(key.split_once('/').unwrap().1));
            prop_assert_eq!(Input::parse(&key, &value), Some(input));
        }
    }
}
