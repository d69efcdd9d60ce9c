//! Works out whether a release has to change, and everything about the change short of making it.

use std::sync::Arc;

use serde_json::json;
use shturval_api::{
    Blocker, Constraint, DriftPolicy, ExtraArgs, HookEvent, Interface, Operation, Reason, ServiceStatus, names, rules,
};
use shturval_artifacts::{Archive, ChartCache, FetchError, Repository};
use shturval_policy::history::History;
use shturval_policy::release::{Labels, State, Verb};
use shturval_sandbox::Plugin;
use shturval_util::digest;
use shturval_util::json::Values;

use super::decide::decide;
use super::provenance;
use crate::decide::{Step, Timing, Wanted};
use crate::hooks::Said;
use crate::intent::{Intent, Sources};
use crate::outside::ChartSource;
use crate::situation::Situation;

/// What is known about a service whose mode is auto.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub situation: &'a Situation,
    pub status: &'a ServiceStatus,
    pub intent: &'a Intent,
    pub history: &'a History,
}

pub struct Goal {
    pub step: Step,
    pub extra: ExtraArgs,
    /// How the release was changed by hand, if the drift policy leaves it so.
    pub tolerated: Option<&'static str>,
    /// Why the release is left as it is without a full comparison.
    pub unverified: Option<String>,
    versions: Constraint,
    /// After the transforms. None if those need a chart that has yet to be fetched.
    values: Option<(Values, Said)>,
}

pub struct Change {
    pub verb: Verb,
    pub archive: Arc<Archive>,
    pub event: HookEvent,
    pub said: Said,
    pub transformers: Vec<Arc<Plugin>>,
    pub labels: Labels,
    pub pass_credentials: bool,
}

fn reason(error: anyhow::Error) -> Blocker {
    Blocker::new(Reason::ErrConvertParams, error)
}

impl Inputs<'_> {
    /// Needs no repository.
    pub async fn goal(&self, timing: Timing) -> Result<Goal, Blocker> {
        let Self { situation: situation @ Situation { service, selection, .. }, status, intent, history } = *self;
        if situation.release.namespace != service.spec.namespace {
            return Err(Blocker::new(
                Reason::NamespaceChangeRefused,
                rules::refused_move(&situation.release.namespace, &service.spec.namespace),
            ));
        }
        let extra = ExtraArgs::parse(&service.spec.extraargs).map_err(reason)?;
        let extra = if service.is_operator() { extra.without_waiting() } else { extra };
        let range = Constraint::parse(&service.spec.version).map_err(|error| reason(error.context("spec.version")))?;
        let is_unchanged = status.settled_inputs == intent.inputs && !status.current_version.is_empty();
        let is_deployed = history.newest.as_ref().is_some_and(|newest| newest.state == State::Deployed);
        let mut goal = Goal {
            step: Step::Settled,
            extra,
            tolerated: None,
            unverified: None,
            versions: range.clone(),
            values: None,
        };
        if let Err(gap) = selection.require(Interface::Hooks) {
            return if is_unchanged && is_deployed {
                Ok(Goal { unverified: Some(gap.message), ..goal })
            } else {
                Err(gap)
            };
        }

        let transforms = selection.transforms();
        let pinned = is_unchanged.then_some(status.current_version.as_str());
        let wanted = Wanted {
            chart: &service.spec.chart,
            versions: &range,
            pinned,
            values: &intent.merged.values,
            transforms: transforms.as_deref(),
        };
        // A version that has never worked is not worth keeping.
        let current = history.current().filter(|_| history.deployed.is_some());
        // A release that was removed by hand may have left data, so it comes back at the version that it had.
        let is_same_chart = status.current_chart.is_empty() || status.current_chart == service.spec.chart;
        let last =
            Some(status.current_version.as_str()).filter(|last| !last.is_empty() && is_same_chart && range.keeps(last));
        let kept = current.map_or(pinned.or(last), |current| wanted.kept_version(current));
        if let Some(version) = kept {
            goal.versions = Constraint::parse(version).map_err(reason)?;
        }
        if let Some(current) = current.filter(|current| kept == Some(&current.version)) {
            goal.values = Some(self.values(situation.stored_chart(current)).await?);
        }
        let values = goal.values.as_ref().map_or(wanted.values, |(values, _)| values);
        goal.step = decide(history, &Wanted { values, ..wanted }, timing);

        // With the same inputs, a difference comes from a plugin that is out of order or from somebody's hand.
        if let Step::Upgrade(difference) = goal.step
            && is_unchanged
            && is_deployed
        {
            let failure = goal.values.as_ref().and_then(|(_, said)| said.skipped.first()).map(ToString::to_string);
            goal.unverified = selection.skipped(Interface::Hooks).map(String::from).or(failure);
            goal.tolerated =
                (goal.unverified.is_none() && service.drift_policy() != Ok(DriftPolicy::Correct)).then_some(difference);
            if goal.unverified.is_some() || goal.tolerated.is_some() {
                goal.step = Step::Settled;
            }
        }
        Ok(goal)
    }

    async fn values(&self, chart: ChartSource) -> Result<(Values, Said), Blocker> {
        let mut said = Said::default();
        Ok((self.situation.hooks(chart).transform_values(self.intent.merged.values.clone(), &mut said).await?, said))
    }

    /// Asks the hooks, but leaves it to the caller to heed them.
    pub async fn change(&self, goal: &Goal, archive: Arc<Archive>) -> Result<Change, Blocker> {
        let (values, mut said) = match &goal.values {
            Some(known) => known.clone(),
            None => self.values(ChartSource::Archive(archive.clone())).await?,
        };
        let (verb, operation) = if goal.verb() == Verb::Upgrade {
            (Verb::Upgrade, Operation::Upgrade)
        } else {
            (Verb::Install, Operation::Install)
        };
        let base = self
            .history
            .deployed
            .as_ref()
            .filter(|_| verb == Verb::Upgrade)
            .map(|deployed| (deployed.revision, deployed.since));
        let transforms = self.situation.selection.transforms();
        let key =
            digest::fingerprint(&json!([self.situation.sources, operation, base, archive.version, values, transforms]));
        let event = HookEvent { operation, key, version: archive.version.clone(), values };
        let hooks = self.situation.hooks(ChartSource::Archive(archive.clone()));
        hooks.before(&event, &mut said).await?;
        let transformers = hooks.transformers(&event.values, &mut said).await?;
        let follow_up = self
            .situation
            .selection
            .plugins
            .iter()
            .any(|plugin| plugin.follows_up())
            .then(|| format!("{operation}.{}", event.key));
        let mut labels = provenance::labels(self.situation);
        labels.extend([(names::TRANSFORMS_LABEL.into(), transforms), (names::AFTER_HOOKS_LABEL.into(), follow_up)]);
        Ok(Change { verb, archive, event, said, transformers, labels, pass_credentials: goal.extra.pass_credentials })
    }
}

impl Goal {
    pub fn verb(&self) -> Verb {
        if matches!(self.step, Step::Upgrade(_) | Step::RollBack(_)) { Verb::Upgrade } else { Verb::Install }
    }

    /// The reason that a failure of this change gets.
    pub fn failure(&self) -> Reason {
        if self.verb() == Verb::Upgrade { Reason::ErrorUpdateService } else { Reason::ErrorInstallService }
    }

    pub async fn fetch(
        &self,
        repository: &Repository,
        cache: &ChartCache,
        chart: &str,
    ) -> Result<Arc<Archive>, Blocker> {
        repository.fetch(cache, chart, &self.versions, self.extra.pass_credentials).await.map_err(|error| match error {
            FetchError::Refresh(_) => Blocker::new(Reason::RepositoryNotUpdated, error),
            FetchError::Chart(_) => Blocker::new(self.failure(), error),
        })
    }
}

/// What the hooks know an uninstall by.
pub fn uninstall_key(sources: &Sources) -> String {
    digest::fingerprint(&json!([sources, Operation::Uninstall]))
}

pub fn uninstall_event(key: &str, version: &str, values: &Values) -> HookEvent {
    HookEvent { operation: Operation::Uninstall, key: key.into(), version: version.into(), values: values.clone() }
}
