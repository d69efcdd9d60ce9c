//! The functions of `merge` and `health`: arguments go in as WIT types, and answers are checked on the way out.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use shturval_api::{Judged, Merged, Mode, ObjectRef, Opinion, Patch, Service, Status, Verdict, names};
use shturval_util::json::Values;
use shturval_util::text;
use shturval_util::units::Bytes;

use super::bindings::{health, merge, types};
use crate::grants::GroupKind;
use crate::plugin::{Call, CallError, Plugin, Reach, Subject};

/// A longer message is bad output. One within the limit is still cut to a line.
const MAX_MESSAGE: Bytes = Bytes(64 << 10);
/// Twice what the API server stores in one object.
const MAX_VALUES: Bytes = Bytes::mib(3);
/// The objects, or names of patches, in one answer. Far more than a real release has.
pub(super) const MAX_OBJECTS: usize = 20_000;
/// A plugin that always asks to be called again at once must not occupy a core.
const SHORTEST_DELAY: Duration = Duration::from_millis(250);

pub(super) type Answer<T> = Result<T, CallError>;

/// Calls one function of an interface. The arguments are moved into the call.
macro_rules! invoke {
    ($interface:ident . $function:ident ($($argument:expr),*)) => {
        move |call: &mut Call| Box::pin(async move {
            let indices = call.component.$interface.as_ref();
            let guest = indices.ok_or_else(|| wasmtime::Error::msg(concat!("does not export ", stringify!($interface))))?;
            guest.load(&mut call.store, &call.instance)?.$function(&mut call.store, &call.settings, $($argument),*).await
        })
    };
}
pub(super) use invoke;

impl Plugin {
    /// Why a hook waits or refuses, for a person. A confined one has seen no secret, so a mask would only confirm its
    /// guesses.
    pub(super) fn reason(&self, text: String, subject: &Subject) -> Result<String> {
        message(text, (!self.is_confined()).then_some(subject))
    }

    /// Has the component check its settings, and notes what it wants to be asked.
    pub(super) async fn take_settings(&mut self) -> Answer<()> {
        if self.merges() {
            self.call("load", Reach::Nothing(None), invoke!(merge.call_load()), Ok).await?;
        }
        if self.component.health.is_some() {
            self.scope = self.call("load", Reach::Nothing(None), invoke!(health.call_load()), Ok).await?;
        }
        if self.component.hooks.is_some() {
            self.steps = self.call("load", Reach::Nothing(None), invoke!(hooks.call_load()), Ok).await?;
        }
        if self.component.has_lifecycle() {
            self.lifecycle_steps = self.call("load", Reach::Nothing(None), invoke!(lifecycle.call_load()), Ok).await?;
        }
        if self.component.coverage.is_some() {
            self.coverage = self.call("kinds", Reach::Nothing(None), invoke!(coverage.call_kinds()), Ok).await?.into();
        }
        if self.component.notify.is_some() {
            self.load_receiver().await?;
        }
        if self.has_checks() {
            self.load_checks().await?;
        }
        Ok(())
    }

    /// Whether it exports `merge`, and so can combine a service's values with its patches.
    pub fn merges(&self) -> bool {
        self.component.merge.is_some()
    }

    /// Whether, with its settings, it judges the health of single objects.
    pub fn judges_objects(&self) -> bool {
        self.scope.contains(health::Scope::OBJECTS)
    }

    /// Whether, with its settings, it judges the health of a service as a whole.
    pub fn judges_services(&self) -> bool {
        self.scope.contains(health::Scope::SERVICE)
    }

    /// Merges the service's mode and values with those of `patches`, which are in order. The call can reach nothing.
    pub async fn merge(&self, service: &Service, patches: &[impl AsRef<Patch>]) -> Answer<Merged> {
        let patches: Vec<_> = patches.iter().map(|it| patch(it.as_ref())).collect();
        let (about, own_mode, values) = (describe(service), mode(service.mode()), print(&service.spec.customvalues));
        let check = |merged: merge::Merged| {
            let mut names = merged.applied.iter().chain(&merged.mode_set_by);
            ensure!(
                merged.applied.len() <= MAX_OBJECTS && names.all(|name| name.len() <= 253),
                "these are not the names of patches"
            );
            let mode = match merged.mode {
                types::Mode::Auto => Mode::Auto,
                types::Mode::Manual => Mode::Manual,
                types::Mode::Absent => Mode::Absent,
            };
            Ok(Merged {
                mode,
                mode_set_by: merged.mode_set_by,
                values: parse_values(&merged.values)?,
                applied: merged.applied,
            })
        };
        self.call(
            "merge",
            Reach::Nothing(Some(service)),
            invoke!(merge.call_merge(&about, own_mode, &values, &patches)),
            check,
        )
        .await
    }

    /// Judges one object's health. `object` is JSON: the live object if it `exists`, or else the declared one.
    pub async fn check_object(
        &self,
        subject: &Subject<'_>,
        reference: &ObjectRef,
        object: &str,
        exists: bool,
    ) -> Answer<Opinion> {
        let (about, object, reach) =
            (describe(subject.service), self.visible(subject, reference, object), Reach::Full(subject));
        let check = |answer| opinion(answer, subject);
        match exists {
            true => self.call("check-object", reach, invoke!(health.call_check_object(&about, &object)), check).await,
            false => {
                self.call("check-missing", reach, invoke!(health.call_check_missing(&about, &object)), check).await
            }
        }
    }

    /// Judges a service as a whole, given its objects and the verdict on each.
    pub async fn check_service(&self, subject: &Subject<'_>, objects: &[Judged<'_>]) -> Answer<Opinion> {
        let judged = |Judged { reference, object, verdict }: &Judged| {
            let ObjectRef { api_version, kind, namespace, name } = reference.clone();
            let verdict = verdict
                .clone()
                .map(|Verdict { status, message }| health::Verdict { status: STATUSES[status as usize].0, message });
            let object = object.map(|object| self.visible(subject, reference, object));
            health::Judged { reference: types::ObjectRef { api_version, kind, namespace, name }, object, verdict }
        };
        let (about, objects) = (describe(subject.service), objects.iter().map(judged).collect::<Vec<_>>());
        let check = |answer| opinion(answer, subject);
        self.call("check-service", Reach::Full(subject), invoke!(health.call_check_service(&about, &objects)), check)
            .await
    }

    /// The object as this plugin may see it.
    fn visible(&self, subject: &Subject, reference: &ObjectRef, object: &str) -> String {
        let kind = GroupKind::new(&reference.api_version, &reference.kind);
        let access = self.access(Some(subject.service));
        access.without_secrets(access.visible(kind, &reference.name, object), &*subject.outside)
    }
}

/// In the order of [`Status`].
const STATUSES: [(health::Status, Status); 6] = [
    (health::Status::Healthy, Status::Healthy),
    (health::Status::Suspended, Status::Suspended),
    (health::Status::Progressing, Status::Progressing),
    (health::Status::Missing, Status::Missing),
    (health::Status::Degraded, Status::Degraded),
    (health::Status::Unknown, Status::Unknown),
];

fn opinion(opinion: health::Opinion, subject: &Subject) -> Result<Opinion> {
    let verdict = |it: health::Verdict| {
        anyhow::Ok(Verdict { status: STATUSES[it.status as usize].1, message: message(it.message, Some(subject))? })
    };
    Ok(Opinion { verdict: opinion.verdict.map(verdict).transpose()?, recheck: opinion.recheck_after_ms.map(delay) })
}

pub(super) fn delay(milliseconds: u32) -> Duration {
    Duration::from_millis(milliseconds.into()).max(SHORTEST_DELAY)
}

/// A plugin's text for a person: on one line, and without the secrets of the `subject`.
pub(super) fn message(text: String, subject: Option<&Subject>) -> Result<String> {
    ensure!(text.len() as u64 <= MAX_MESSAGE.0, "the message is longer than the limit of {MAX_MESSAGE}");
    Ok(text::one_line(&subject.iter().fold(text, |text, subject| subject.outside.mask(text)), 1000))
}

pub(super) fn print(values: &Values) -> String {
    serde_json::to_string(values).unwrap_or_default()
}

pub(super) fn parse_values(text: &str) -> Result<Values> {
    ensure!(text.len() as u64 <= MAX_VALUES.0, "the values are larger than the limit of {MAX_VALUES}");
    // serde's message may quote them.
    serde_json::from_str(text).ok().context("the values are not a JSON object")
}

/// kubectl's annotation is left out: it repeats the values, which a health plugin is not given.
fn pairs(map: &BTreeMap<String, String>) -> Vec<(String, String)> {
    map.iter().filter(|(key, _)| *key != names::LAST_APPLIED).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn mode(mode: Mode) -> types::Mode {
    match mode {
        Mode::Auto => types::Mode::Auto,
        Mode::Manual => types::Mode::Manual,
        Mode::Absent => types::Mode::Absent,
    }
}

pub(super) fn describe(service: &Service) -> types::Service {
    types::Service {
        name: service.name().into(),
        namespace: service.location().into(),
        chart: service.spec.chart.clone(),
        version: service.spec.version.clone(),
        class: service.spec.serviceclass.clone(),
        critical: service.spec.iscritical,
        labels: pairs(service.labels()),
        annotations: pairs(service.annotations()),
    }
}

fn patch(patch: &Patch) -> merge::Patch {
    merge::Patch {
        name: patch.name_any(),
        order: patch.spec.patch_order,
        mode: patch.spec.mode.map(mode),
        values: print(&patch.spec.customvalues),
        labels: pairs(patch.labels()),
        annotations: pairs(patch.annotations()),
    }
}
