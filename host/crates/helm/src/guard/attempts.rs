//! Runs Helm's install or upgrade, and runs it again once something that was only in Helm's way has been cleared.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Error, Result};
use futures::FutureExt;
use serde_json::Value;
use shturval_api::{ExtraArgs, names};
use shturval_policy::release::{Release, State, Verb};

use super::autoscaled::Autoscaled;
use super::chart_hooks;
use super::client_side::ApplyRefused;
use super::stand_in::StandIn;
use super::state::Guard;
use crate::command::{Deployment, Target};
use crate::error::ErrorKind;
use crate::manifest;
use crate::post_render::Transform;

/// What the runs of one change have come to.
pub(super) struct Attempts {
    /// The arguments of the last run.
    pub extra: ExtraArgs,
    /// The revisions that the last run has found.
    pub earlier: Vec<Arc<Release>>,
    /// Set once the stored manifest has been rid of kinds that are no longer served.
    pub stand_in: Option<StandIn>,
    /// The failed revision that a client-side run has followed.
    pub given_up: Option<u32>,
}

impl Attempts {
    pub fn new(extra: ExtraArgs) -> Self {
        Self { extra, earlier: Vec::new(), stand_in: None, given_up: None }
    }

    /// The arguments for a rollback. An object of another version may have other fields, and client-side it would
    /// lose the live ones for them without a word.
    pub fn extra_for_undo(&self) -> ExtraArgs {
        match self.stand_in.as_ref().is_some_and(StandIn::has_other_versions) {
            true => self.extra.clone().on_server_side(),
            false => self.extra.clone(),
        }
    }
}

impl Guard<'_> {
    /// Each remedy is tried once.
    pub(super) async fn try_to_deploy(
        &mut self,
        deployment: &Deployment<'_>,
        transform: Option<Transform<'_>>,
        attempts: &mut Attempts,
    ) -> Result<()> {
        loop {
            attempts.earlier = self.inventory().await?;
            let (previous, target) = (self.newest_revision(), Target { extra: &attempts.extra, ..deployment.target });
            let result = self.attempt(Deployment { target, ..deployment.clone() }, transform, &attempts.earlier).await;
            let Err(failure) = result else { return Ok(()) };
            if target.interrupt.is_cancelled() || !self.remedy(&failure, deployment, previous, attempts).await? {
                return Err(failure);
            }
        }
    }

    /// Returns whether it is worth running Helm again.
    async fn remedy(
        &mut self,
        failure: &Error,
        Deployment { verb, target, .. }: &Deployment<'_>,
        previous: u32,
        attempts: &mut Attempts,
    ) -> Result<bool> {
        if ErrorKind::of(failure) == ErrorKind::UnservedStoredKind && attempts.stand_in.is_none() {
            attempts.stand_in = self.rid_of_unserved_kinds(self.base_revision()).await?;
            return Ok(attempts.stand_in.is_some());
        }
        if !attempts.extra.may_fall_back() {
            return Ok(false);
        }
        let refusal = match failure.downcast_ref::<ApplyRefused>() {
            Some(foreseen) => Some(foreseen.clone()),
            None if self.newest_revision() > previous && ErrorKind::of(failure).is_from_apply() => {
                self.refusal_of_revision(self.newest_revision(), *verb, *target).await?
            }
            None => None,
        };
        let Some(refusal) = refusal else { return Ok(false) };
        attempts.given_up = Some(self.newest_revision()).filter(|newest| *newest > previous);
        attempts.extra = self.fall_back(&refusal, &attempts.extra);
        Ok(true)
    }

    /// The revision whose manifest Helm's upgrade starts from.
    fn base_revision(&self) -> u32 {
        let deployed = self.history.records.iter().rfind(|record| record.state == State::Deployed);
        deployed.map_or(self.newest_revision(), |record| record.revision)
    }

    async fn attempt(
        &mut self,
        mut deployment: Deployment<'_>,
        transform: Option<Transform<'_>>,
        earlier: &[Arc<Release>],
    ) -> Result<()> {
        let Deployment { target, verb, archive, .. } = deployment;
        let autoscaled = self.ready_objects(earlier, target.extra).await?;
        let pinned = if verb == Verb::Upgrade { self.pin(earlier, &HashSet::new()).await? } else { Vec::new() };
        // Helm prunes by the deployed revision alone, and passes over what is pinned only for now. Client-side, it
        // also leaves the keys that have left a Secret's `stringData`.
        let is_plain = earlier.iter().all(|it| it.state == State::Deployed)
            && self.neighbours.unreadable().is_none()
            && target.extra.is_server_side();
        let has_leftovers = !is_plain && !earlier.is_empty();
        deployment.labels.insert(names::LEFTOVERS_LABEL.into(), has_leftovers.then(|| "true".into()));
        deployment.labels.extend(deployment.stamp.labels(self.newest_revision().saturating_add(1)));
        // An upgrade inherits every label that it does not remove.
        for inherited in self.history.newest.iter().flat_map(|newest| newest.labels.keys()) {
            deployment.labels.entry(inherited.clone()).or_default();
        }

        let previous = self.newest_revision();
        let ran = self.run(deployment, transform, &autoscaled).await;
        let result = self.verify(ran, previous, &archive.version, target.values).await;
        self.unpin(pinned).await;
        let result = result.and(self.store_declared_replicas(previous, &autoscaled).await);
        result.and(self.store_keep_policies(previous).await)
    }

    /// Only a post-renderer can change what Helm applies, and it also reformats the manifest. So where one may be
    /// needed, a dry run first finds out whether it is.
    async fn run(
        &self,
        deployment: Deployment<'_>,
        transform: Option<Transform<'_>>,
        autoscaled: &Autoscaled,
    ) -> Result<()> {
        let Deployment { target, verb, archive, .. } = deployment;
        let wants_trial = self.wants_trial(target.extra);
        let has_odd_hooks = async || {
            anyhow::Ok(!target.extra.no_hooks && chart_hooks::may_need_guarding(&archive.files().await?, target.values))
        };
        let mut needs_objects = transform.is_some();
        if !needs_objects && (wants_trial || !autoscaled.is_empty() || has_odd_hooks().await?) {
            let rendered = self.helm.render(deployment.clone(), None).await?;
            let mut objects = manifest::readable_objects(&rendered.manifest);
            needs_objects = self.keep_replicas(&mut objects, autoscaled).await?;
            if !target.extra.no_hooks {
                needs_objects |= self.has_hooks_to_spare(&rendered.hooks, verb).await?;
            }
            if wants_trial {
                objects.extend(rendered.hooks.iter().map(chart_hooks::object_of));
                self.try_applying(&objects, verb, target).await?;
            }
        }
        let guarded = move |mut objects: Vec<Value>| {
            let transformed = async move {
                if let Some(transform) = transform {
                    objects = transform(objects).await?;
                    if wants_trial {
                        self.try_applying(&objects, verb, target).await?;
                    }
                }
                self.keep_replicas(&mut objects, autoscaled).await?;
                self.spare_rendered_hooks(objects, verb, target).await
            };
            transformed.boxed()
        };
        let has_history = self.newest_revision() > 0;
        self.helm.deploy(deployment, if needs_objects { Some(&guarded) } else { None }, has_history).await
    }
}
