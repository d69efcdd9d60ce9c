//! The actor's side of the guard through which every change to a release passes.

use std::collections::BTreeSet;
use std::time::Duration;

use shturval_api::{Reason, Service, names};
use shturval_engine::shared::Sharing;
use shturval_engine::{Situation, health};
use shturval_helm::{Guard, Neighbours, Storage};
use shturval_policy::history::History;
use shturval_policy::release::{Release, ReleaseName};
use shturval_util::text;

use super::ServiceActor;
use crate::controller::Context;

/// A chart with dozens of CRDs must not crowd out the service's other Events.
const MAX_NOTICES: usize = 10;

impl Context {
    pub(super) fn sharing<'a>(&'a self, service: &'a Service, release: &'a ReleaseName) -> Sharing<'a> {
        Sharing { cluster: &self.cluster, claims: &self.claims, release, default_hooks: &self.defaults.hooks, service }
    }
}

impl ServiceActor {
    /// Its end goes to [`ServiceActor::absorb`].
    pub(super) fn guard<'a>(&'a self, Situation { service, release, .. }: &'a Situation) -> Guard<'a> {
        let (context, history) = (&self.context, self.observed.history.clone());
        Guard::new(&context.helm, &context.cluster, self.context.sharing(service, release), service, release, history)
    }

    pub(super) fn absorb(&mut self, situation: &Situation, (history, notices): (History, BTreeSet<String>)) {
        (self.observed.history, self.observed.is_outdated) = (history, true);
        let mut notices = notices.into_iter();
        let mut messages: Vec<_> = notices.by_ref().take(MAX_NOTICES).collect();
        messages.extend(Some(text::listed(notices, 5, "; ")).filter(|rest| !rest.is_empty()));
        for message in messages {
            self.context.events.emit(&*situation.service, true, Reason::ObjectKept, &message);
        }
    }

    /// Finishes the clean-up after a change, if the release says that there is one. It holds nothing else up.
    pub(super) async fn clean_up(&mut self, situation: &Situation, release: &Release) {
        if !release.labels.contains_key(names::LEFTOVERS_LABEL) {
            return;
        }
        let attempt = release.revision.to_string();
        let is_in_doubt = self.context.sharing(&situation.service, &situation.release).unreadable().is_some();
        let delay = self.clean_ups.holding(&attempt).map(|((), left)| left);
        if is_in_doubt || delay.is_some() || !self.context.has_all_claims() {
            return self.retry_in(delay.or(Some(health::RETRY)));
        }
        // Somebody's Helm may be bringing these very objects back.
        let known = &self.observed.history.records;
        if !Storage::new(&self.context.cluster, &situation.release).is_unchanged(known).await.unwrap_or(false) {
            self.observed.is_outdated = true;
            return self.retry_in(Some(super::permit::CATCH_UP));
        }
        let mut guard = self.guard(situation);
        let result = guard.clean_up().await;
        self.absorb(situation, guard.finish());
        if let Err(error) = result {
            let message = format!("what only an earlier revision had is kept for now: {error:#}");
            self.context.events.emit(&*situation.service, true, Reason::ObjectKept, &message);
            let delay = self.clean_ups.fail(&attempt, (), Duration::ZERO);
            self.retry_in(Some(delay));
        }
    }
}
