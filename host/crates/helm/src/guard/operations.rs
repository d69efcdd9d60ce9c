//! The changes that the guard makes, each as the steps before Helm, Helm, and the steps after it.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures::FutureExt;
use serde_json::Value;
use shturval_api::{Version, names};
use shturval_policy::deletion::Purpose;
use shturval_policy::history::EndedRun;
use shturval_policy::release::{Release, State, UninstallMark, Verb};
use shturval_util::json::{self, Values};

use super::attempts::Attempts;
use super::state::Guard;
use super::survey::Candidate;
use super::{chart_hooks, marks, undo};
use crate::command::{Deployment, Target};
use crate::error::ErrorKind;
use crate::post_render::Transform;
use crate::release::{rewrite, stored_hooks};
use crate::set_state;

impl Guard<'_> {
    /// Installs or upgrades.
    pub async fn deploy(&mut self, deployment: Deployment<'_>, transform: Option<Transform<'_>>) -> Result<()> {
        self.call_off_uninstall().await?;
        let extra = deployment.target.extra.clone().with_implied_wait();
        undo::prepare(&extra).await;

        let (previous, mut attempts) = (self.newest_revision(), Attempts::new(extra));
        let result = match self.try_to_deploy(&deployment, transform, &mut attempts).boxed().await {
            Err(failure) if self.newest_revision() > previous => {
                // A revision that was in our Helm's way is not its own.
                self.has_failed_revision = ErrorKind::of(&failure) != ErrorKind::Unfinished
                    && self.history.newest.as_ref().is_some_and(|newest| newest.state != State::Deployed);
                let target = Target { extra: &attempts.extra_for_undo(), ..deployment.target };
                Err(self.undo(failure, deployment.verb, target, previous).await)
            }
            other => other,
        };
        let restored = self.take_back_stand_in(attempts.stand_in).await;
        self.conclude(result.and(restored), previous, &attempts.earlier, attempts.given_up).await
    }

    /// The manifest that [`Guard::deploy`] would apply.
    pub async fn render(&self, deployment: Deployment<'_>, transform: Option<Transform<'_>>) -> Result<String> {
        let Deployment { target, verb, .. } = deployment;
        let rendered = match self.helm.render(deployment.clone(), transform).await {
            // A dry run must not edit the stored manifest, and that of an install does not read it.
            Err(error) if ErrorKind::of(&error) == ErrorKind::UnservedStoredKind => {
                self.helm.render(Deployment { verb: Verb::Install, ..deployment }, transform).await?
            }
            other => other?,
        };
        if !target.extra.no_hooks {
            self.has_hooks_to_spare(&rendered.hooks, verb).await?;
        }
        self.with_keep_policies(rendered.manifest).await
    }

    /// The objects that would leave the release if `rendered` took its place. Nothing is changed.
    pub async fn preview(&self, rendered: &[Value], purpose: Purpose) -> Result<Vec<Candidate>> {
        self.survey(&self.inventory().await?, &self.identities(rendered.iter().cloned()), purpose).await
    }

    /// Goes back to the revision with this number.
    pub async fn roll_back(&mut self, target: Target<'_>, revision: u32) -> Result<()> {
        self.call_off_uninstall().await?;
        let wanted = self.storage().revision(revision, &self.history).await?;
        let earlier = self.inventory().await?;
        // An error may quote the values of any of these.
        let known = earlier.iter().chain([&wanted]).map(|revision| &revision.values).chain([target.values]);
        let values = &known.enumerate().map(|(index, values)| (index.to_string(), values.clone().into())).collect();
        let target = Target { values, ..target };
        self.refuse_objects_of_others(&wanted, &earlier).await?;
        let autoscaled = self.ready_objects(&earlier, target.extra).await?;
        let pinned = self.pin(&earlier, &self.identities(wanted.known_objects())).await?;
        self.spare_stored_hooks(wanted.revision, "rollback", Purpose::Change).await?;
        // A rollback takes no labels, but inherits those of the revision that it goes back to.
        self.label(wanted.revision, names::LEFTOVERS_LABEL, Some("true".into())).await?;

        let mut objects = self.stored_objects(wanted.revision).await?;
        self.keep_replicas(&mut objects, &autoscaled).await?;
        self.keep_one_way_changes(&mut objects).await?;
        let refusal = match target.extra.may_fall_back() {
            true => self.first_refusal(objects.iter().collect(), Verb::Upgrade, target).await?,
            false => None,
        };
        let extra = refusal.map_or(target.extra.clone(), |refusal| self.fall_back(&refusal, target.extra));
        let stand_in = self.store_objects(wanted.revision, objects).await?;

        let (previous, before) = (self.newest_revision(), self.history.newest.clone());
        let ran = self.helm.roll_back(Target { extra: &extra, ..target }, wanted.revision).await;
        // A rollback that fails has Helm call the revision before it superseded, as if that had worked.
        if ran.is_err() && before.is_some_and(|before| before.state == State::Failed) {
            let _ = set_state(self.cluster, &self.release.secret(previous), State::Failed).await;
        }
        let had_label = wanted.labels.get(names::LEFTOVERS_LABEL).cloned();
        let restored = self.label(wanted.revision, names::LEFTOVERS_LABEL, had_label).await;
        let result = self.verify(ran.and(restored), previous, &wanted.version, &wanted.values).await;
        self.unpin(pinned).await;
        let restored = self.take_back_stand_in(stand_in).await;
        self.conclude(result.and(restored), previous, &earlier, None).await
    }

    /// Runs the tests of the newest revision, if it has any. The inner error is a test that has failed, and the outer
    /// one says that they could not be run.
    pub async fn test(&mut self, target: Target<'_>) -> Result<Result<()>> {
        let secret = self.release.secret(self.newest_revision());
        self.spare_stored_hooks(self.newest_revision(), chart_hooks::TEST, Purpose::Change).await?;
        let before = chart_hooks::tests(stored_hooks(self.cluster, &secret).await?);
        if before.is_empty() {
            return Ok(Ok(()));
        }
        rewrite(self.cluster, &secret, chart_hooks::renew_tests).await?;
        let ran = self.helm.test(target).await;
        self.refresh().await?;
        let Err(failure) = ran else { return Ok(Ok(())) };
        let after = chart_hooks::tests(stored_hooks(self.cluster, &secret).await?);
        // Helm notes each test's last run. One from before says nothing about this run.
        let is_new = |run: &&Value| before.iter().all(|test| test["last_run"] != **run);
        let has_failed = after.iter().map(|test| &test["last_run"]).filter(is_new).any(|run| run["phase"] == "Failed");
        // It also calls a test failed that it could not create.
        let was_started = ErrorKind::of(&failure) != ErrorKind::TestNotStarted;
        if has_failed && was_started && !target.interrupt.is_cancelled() { Ok(Err(failure)) } else { Err(failure) }
    }

    /// Fails while another service's release cannot be read, since it may share objects with this one.
    /// Runs Helm's uninstall, which [`Guard::remaining`] and [`Guard::purge`] have to follow.
    /// `key` is the hooks' key for this uninstall, and is stored until then.
    pub async fn uninstall(&mut self, target: Target<'_>, purpose: Purpose, key: &str) -> Result<()> {
        if let Some(service) = self.neighbours.unreadable() {
            bail!(shturval_policy::schedule::unreadable_neighbour(&service).message);
        }
        self.rid_of_unserved_kinds(self.newest_revision()).await?;
        let candidates = self.survey(&self.inventory().await?, &HashSet::new(), purpose).await?;
        let doomed = candidates.iter().filter(|it| !it.is_kept()).map(|it| it.address.identity()).collect();
        let newest = self.newest_revision();
        let mark = |stored: &mut Value| {
            let manifest = marks::keep_all_but(json::text(&stored["manifest"]), &doomed, &self.release.namespace);
            json::map_at(stored, &[]).insert("manifest".into(), manifest.into());
        };
        rewrite(self.cluster, &self.release.secret(newest), mark).await?;
        self.spare_stored_hooks(newest, "delete", purpose).await?;
        let worked = self.history.deployed.as_ref().map_or(0, |deployed| deployed.revision);
        self.label(newest, names::UNINSTALL_LABEL, Some(UninstallMark { worked, key: key.into() }.label())).await?;

        let ran = self.helm.uninstall(target).await;
        ran.and(self.refresh().await)?;
        ensure!(self.history.current().is_none(), "Helm reported success, but the release is still there");
        candidates.iter().for_each(|candidate| self.tell(candidate));
        Ok(())
    }

    /// Helm refuses to work on a release that is `uninstalling`, and finishing that uninstall would destroy
    /// what is left.
    async fn call_off_uninstall(&mut self) -> Result<()> {
        if self.history.uninstalled().is_some() {
            return self.purge().await;
        }
        let Some(newest) = self.history.newest.as_ref().filter(|it| it.state == State::Uninstalling) else {
            return Ok(());
        };
        let state = if self.has_worked_last(newest) { State::Superseded } else { State::Failed };
        set_state(self.cluster, &self.release.secret(newest.revision), state).await?;
        self.refresh().await
    }

    /// Reads what Helm has stored. Its exit status alone is no proof that it got the inputs whole.
    pub(super) async fn verify(
        &mut self,
        ran: Result<()>,
        previous: u32,
        version: &str,
        values: &Values,
    ) -> Result<()> {
        // A revision that was in our Helm's way is not its own.
        if !ran.as_ref().is_err_and(|error| ErrorKind::of(error) == ErrorKind::Unfinished) {
            let run = EndedRun { previous, version: version.into(), values: values.clone() };
            self.history.ended_run = Some(Arc::new(run));
        }
        let refreshed = self.refresh().await;
        ran.and(refreshed)?;
        let stored = self.history.newest.as_ref().filter(|it| it.revision > previous && it.state == State::Deployed);
        let stored = stored.context("Helm reported success, but has stored no deployed revision")?;
        let revision = stored.revision;
        ensure!(
            Version::parse(&stored.version) == Version::parse(version),
            "Helm reported success, but revision {revision} has version {}, not {version}",
            stored.version
        );
        ensure!(
            json::same_values(&stored.values, values),
            "Helm reported success, but revision {revision} does not have the values that it was given"
        );
        Ok(())
    }

    /// A clean-up that fails does not fail the change: the release's label brings it back.
    async fn conclude(
        &mut self,
        result: Result<()>,
        previous: u32,
        earlier: &[Arc<Release>],
        given_up: Option<u32>,
    ) -> Result<()> {
        let mut cleaned = match result {
            Ok(()) => self.clean_up_after(earlier).await,
            Err(_) => self.fail_if_abandoned().await,
        };
        // A run that a remedy has followed would push the last good revision out of the history.
        if let Some(revision) = given_up.filter(|_| result.is_ok() && cleaned.is_ok()) {
            cleaned = self.delete_revisions(vec![revision]).await;
        }
        if self.newest_revision() > previous {
            cleaned = cleaned.and(self.prune_history().await);
        }
        if let Err(error) = cleaned {
            tracing::warn!(error = format!("{error:#}"), "the clean-up after Helm is not finished");
        }
        result
    }

    /// Our Helm is gone, so there is no point in waiting for a revision that it has left pending.
    async fn fail_if_abandoned(&mut self) -> Result<()> {
        if self.history.is_abandoned() {
            set_state(self.cluster, &self.release.secret(self.newest_revision()), State::Failed).await?;
            self.refresh().await?;
        }
        Ok(())
    }
}
