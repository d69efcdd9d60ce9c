//! The life of a new revision, which is the same for an install, an upgrade and a rollback: it is checked, stored as
//! pending, carried out, and stored as deployed or failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use shturval_api::{ExtraArgs, ObjectRef, names};
use shturval_helm::{Claim, Payload, StoredRevision, manifest};
use shturval_policy::plan::{self, Fault, FaultKind, Found, Live, Operation, Phase, Plan, Progress, Target, Write};
use shturval_policy::release::{Labels, Release, State};
use shturval_util::text;
use tokio::time::Instant;

use super::draft::{Draft, Trial};
use super::drive::Pauses;
use super::{Ending, Transaction};
use crate::apply::{Journal, fallback_notice};

/// Creation times are to the second. After this pause, whatever exists is older than the attempt's revision.
const CLOCK_TICK: Duration = Duration::from_secs(1);
/// A read that is younger than this is about as fresh as a new one would be on arrival.
const RECENT: Duration = Duration::from_millis(100);
/// In bytes, of the failure that `helm history` shows.
const MAX_DESCRIPTION: usize = 1024;

/// A revision that has not been stored yet.
pub(super) struct NewRevision<'a> {
    pub draft: Draft<'a>,
    pub payload: Payload,
    /// The labels besides Helm's own.
    pub labels: BTreeMap<String, String>,
    /// The revision that a rollback goes back to.
    pub rolls_back_to: Option<u32>,
    /// What has been asked for, and what has been done before it is planned.
    pub progress: Progress,
    /// What an approval has to be for, besides the losses of its plan.
    pub change: Value,
}

/// A plan to which the API server has no lasting objection.
pub(super) struct Checked {
    plan: Plan,
    progress: Progress,
}

impl<'a> Transaction<'a> {
    /// Plans the revision and tries its writes. Nothing is changed. `crds` are applied before it.
    pub(super) async fn check(&self, new: &mut NewRevision<'_>, crds: &[Value]) -> Result<Checked> {
        let (mut progress, draft) = (Progress::default(), &mut new.draft);
        self.redactor.note_target(&draft.target);
        // An install's hook may have made the Secret whose password an upgrade looks up.
        self.redactor.note_objects(new.payload.hook_objects().into_iter().map(Arc::new));
        let live = draft.survey(&progress).await;
        let is_amended = plan::keep_adopted(&mut draft.target, &live);
        if let Some(objects) = in_served_versions(&draft.target, &live, is_amended) {
            let edited = manifest::with_objects(&new.payload.manifest, objects)?;
            edited.into_iter().for_each(|edited| new.payload.manifest = edited);
        }
        let plan = draft.plan_from(&live, &progress);
        let coming: Vec<_> = crds.iter().flat_map(plan::defined_kinds).collect();
        let is_coming =
            |step: &&plan::Step| coming.contains(&(step.object.api_version.clone(), step.object.kind.clone()));
        if let Some(step) = plan.refusals().find(|step| !is_coming(step) || step.is_foreign()) {
            bail!("{}", step.reason);
        }
        // A first install has nothing to leave half changed.
        let is_install = draft.target.operation == Operation::Install;
        let replaces_password = |write: &Write| draft.target.kept_secrets.contains(&ObjectRef::at(&write.address));
        let is_tried = |write: &Write| !is_install || write.live.is_some() || replaces_password(write);
        let trials = draft.try_out(&plan, crds, is_tried).await;
        let refusals: Vec<_> = trials.iter().filter_map(Trial::refusal).collect();
        ensure!(refusals.is_empty(), "{}; nothing has been changed", text::listed(refusals, 3, "; "));
        if let Some(message) = plan.lack_of_approval(&self.pass.snapshot.service, &new.change) {
            return Err(FaultKind::Unapproved.because(message).into());
        }
        for trial in trials.iter().filter(|trial| trial.is_needless && !plan.has_early_hooks() && crds.is_empty()) {
            progress.written.extend(trial.position);
            progress.has_fallen_back |= trial.fallback.is_some();
            trial.fallback.iter().for_each(|why| self.notify(fallback_notice(&trial.write.address, why)));
        }
        Ok(Checked { plan: draft.plan_from(&live, &progress), progress })
    }

    /// Stores the revision and carries it out. Without `checked`, it is planned anew.
    pub(super) async fn revise(&mut self, mut new: NewRevision<'_>, checked: Option<Checked>) -> Result<()> {
        let Checked { plan, progress } = match checked {
            Some(checked) => checked,
            None => self.mandate.bound(self.check(&mut new, &[])).await?,
        };
        let NewRevision { mut draft, payload, labels, rolls_back_to, progress: begun, .. } = new;
        let Progress { written, has_fallen_back, .. } = progress;
        let (mandate, progress) =
            (self.mandate, Progress { is_first: !plan.finds_objects, written, has_fallen_back, ..begun });
        if self.history.progress_with_running_hook().is_some() {
            self.stop_newest_hook().await?;
        }
        let ExtraArgs { rollback_on_failure, cleanup_on_fail, .. } = draft.target.extra;
        if !progress.is_first && (rollback_on_failure || cleanup_on_fail) {
            tokio::time::sleep(CLOCK_TICK).await;
        }
        self.hold_shared_objects(&draft.target).await;
        let mut journal = Journal::new(&mandate.cluster, &mandate.tenure.writer, progress);
        let plan = self.drive(&draft, &mut journal, Some(plan), Phase::Before).await?;

        let stored = self.create(&draft.target, payload, labels, rolls_back_to, &journal.progress).await?;
        // A rollback's manifest may have been given other versions.
        let objects = match rolls_back_to {
            Some(_) => stored.release()?.objects,
            None => draft.target.objects.iter().map(|object| object.to_string().into()).collect(),
        };
        self.absorb(&stored, Some(objects))?;
        draft.target.began = self.history.newest.as_ref().map(|newest| newest.created);
        journal.revision = Some(stored);
        self.finish(&draft, journal, plan, true).await
    }

    /// Goes back to the revision with this number. The new one has its labels, with these changes.
    pub async fn roll_back(&mut self, number: u32, extra: &ExtraArgs, mut changes: Labels) -> Result<()> {
        self.note_start(Operation::Rollback);
        self.call_off_uninstall().await?;
        let goal = json!(number);
        if let Some(reopened) = self.reopen(&goal, Some(number), &changes, extra).await? {
            return Box::pin(self.resume(&reopened)).await;
        }
        let wanted = self.storage().revision(number, &self.history).await?;
        self.redactor.note_revision(&wanted);
        let payload = self.open(number).await?.payload;
        let draft = self.stored_draft(Operation::Rollback, &wanted, &payload, extra, None).await?;
        let mut labels = wanted.foreign_labels.clone();
        labels.extend(wanted.labels.clone());
        // The inputs that a rollback rejects have to keep their hash.
        let nulls = self.history.newest.as_ref().and_then(|newest| newest.labels.get(names::NULLS_LABEL).cloned());
        changes.insert(names::NULLS_LABEL.into(), nulls);
        let ended = [names::LEFTOVERS_LABEL, names::UNINSTALL_LABEL];
        labels.retain(|key, _| !changes.contains_key(key) && !ended.contains(&key.as_str()));
        labels.extend(changes.into_iter().filter_map(|(key, value)| Some((key, value?))));
        let progress = self.fresh_progress(&goal);
        let change = json!([goal, self.history.deployed.as_ref().map(|base| base.revision)]);
        let new = NewRevision { draft, payload, labels, rolls_back_to: Some(number), progress, change };
        Box::pin(self.revise(new, None)).await
    }

    /// The draft of a rollback to a revision, or of the rest of one that is `pending` with this progress.
    pub(super) async fn stored_draft(
        &self,
        operation: Operation,
        revision: &Release,
        payload: &Payload,
        extra: &ExtraArgs,
        pending: Option<&Progress>,
    ) -> Result<Draft<'a>> {
        if let Some(cause) = &revision.unreadable {
            bail!("revision {} cannot be applied: {cause}", revision.revision);
        }
        let objects = revision.parsed_objects().map(Arc::new).collect();
        let draft = Draft::new(self.sharing(), None, operation, extra).with_objects(objects, &revision.values);
        let draft = match pending {
            Some(progress) => draft.with_salted_hooks(&payload.hooks, revision.revision, &progress.salt)?,
            None => draft.with_hooks(&payload.hooks, self.history.newest_number().saturating_add(1))?,
        };
        draft.after_history(&self.history, pending.map(|_| revision.revision)).await
    }

    pub(super) async fn hold_shared_objects(&mut self, target: &Target) {
        // Taking more locks later could leave two releases waiting for each other.
        if self.held.is_empty() {
            self.held = self.sharing().lock_shared(&target.objects).await;
        }
    }

    async fn create(
        &mut self,
        target: &Target,
        mut payload: Payload,
        mut labels: BTreeMap<String, String>,
        rolls_back_to: Option<u32>,
        progress: &Progress,
    ) -> Result<StoredRevision> {
        let is_install = target.operation == Operation::Install;
        payload.info.retain(|key, _| key == "notes");
        set_pending(&mut payload, is_install, rolls_back_to);
        let earlier = self.history.current().filter(|it| !is_install && it.first_deployed.is_string());
        let first = earlier.map_or(&payload.info["last_deployed"], |it| &it.first_deployed).clone();
        payload.info.insert("first_deployed".into(), first);
        payload.set_server_side(target.extra.is_server_side());
        payload.version = self.history.newest_number().checked_add(1).context("the release has too many revisions")?;
        labels.insert(names::OPERATION_LABEL.into(), payload.operation_label(target.operation, rolls_back_to));

        self.confirm().await?;
        let claim = Claim { writer: Some(&self.mandate.tenure.writer), progress: Some(progress) };
        Ok(StoredRevision::create(&self.mandate.cluster, self.release(), payload, labels, claim).await?)
    }

    /// Makes sure that the history is still current, unless that is recent news. The number of the next revision being
    /// free is no proof, since old revisions are deleted, and a rejection by `atomic` makes no revision.
    pub(super) async fn confirm(&mut self) -> Result<()> {
        if self.confirmed.elapsed() > RECENT {
            let (now, records) = (Instant::now(), self.storage().probe(&self.history.records).await?);
            let has_new_rejection = records
                .iter()
                .zip(&self.history.records)
                .any(|(now, known)| now.marks.rejection != known.marks.rejection);
            if has_new_rejection || !shturval_policy::history::same_revisions(&records, &self.history.records) {
                return Err(FaultKind::Lost.because("somebody else has changed the release").into());
            }
            self.confirmed = now;
        }
        Ok(())
    }

    /// Carries out a pending revision, and stores what has come of it. `is_wanted` says that a passing fault is
    /// worth waiting out.
    pub(super) async fn finish(
        &mut self,
        draft: &Draft<'_>,
        mut journal: Journal<'_>,
        plan: Option<Plan>,
        is_wanted: bool,
    ) -> Result<()> {
        let target = &draft.target;
        let fault = self.drive(draft, &mut journal, plan, Phase::Done).await.err();
        let mut gives_way = false;
        if let Some(fault) = &fault {
            if fault.kind.is_handover() {
                return Err(fault.clone().into());
            }
            if is_wanted && self.stalls(fault, target, &mut journal).await {
                bail!("{fault}; revision {} goes on when that has passed", self.history.newest_number());
            }
            // The chart's hooks for a rollback may have to undo what a failed one has done.
            let is_undone = target.extra.rollback_on_failure && fault.kind == FaultKind::Failed;
            journal.progress.has_changed_nothing = !is_undone && draft.has_changed_nothing(&journal.progress);
            gives_way = Box::pin(self.gives_way(fault, target, &journal.progress)).await;
            journal.revision.iter().try_for_each(|stored| self.absorb(stored, None))?;
            // A hook that still runs is left to the next change, which may well be refused.
            if gives_way && journal.progress.running.is_empty() {
                return Err(Box::pin(self.discard_after(fault, &journal.progress)).await?.into());
            }
        }
        let may_be_discarded = journal.progress.has_changed_nothing && !target.extra.rollback_on_failure;
        let is_withdrawn = gives_way || fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Withdrawn);
        // As long as the change may come to nothing, a return to the rejected inputs must not deploy them.
        if !may_be_discarded && !is_withdrawn {
            self.end_rejection(&journal).await?;
        }
        let mut pauses = Pauses::new();
        while let Err(error) = self.conclude(target, &mut journal, fault.as_ref()).await {
            // The revision is still pending, so the next pass comes here again.
            pauses.after(crate::survey::fault_of(error)).await.inspect_err(|_| self.ending = Some(Ending::Stalled))?;
        }
        let result = match fault {
            Some(fault) if gives_way => return Err(FaultKind::Withdrawn.because(fault).into()),
            Some(fault) => Err(Box::pin(self.undo(fault, target, &journal.progress)).await),
            None => Ok(()),
        };
        if let Err(error) = self.prune_history().await {
            tracing::warn!(error = format!("{error:#}"), "old revisions stay until the next change");
        }
        result
    }

    /// Takes away the rejection that this change has come after.
    async fn end_rejection(&mut self, journal: &Journal<'_>) -> Result<()> {
        let Some(target) = self.history.rejection_ended_by_newest() else { return Ok(()) };
        journal.revision.iter().try_for_each(|stored| self.absorb(stored, None))?;
        let labelled = self.label(target, Labels::from([(names::REJECTED_LABEL.into(), None)])).await;
        // The revision is still pending, so the next pass comes here again.
        labelled.inspect_err(|_| self.ending = Some(Ending::Stalled))
    }

    /// As in Helm, the old revision is superseded first. A crash in between leaves the new one to be finished.
    async fn conclude(&mut self, target: &Target, journal: &mut Journal<'_>, fault: Option<&Fault>) -> Result<()> {
        let (progress, stored) = (&journal.progress, journal.revision.as_mut().context("no revision is stored")?);
        target.note_runs(progress, &mut stored.payload.hooks);
        stored.payload.set_server_side(target.extra.is_server_side() && !progress.has_fallen_back);
        let subject = match target.operation {
            Operation::Install => "Release",
            Operation::Rollback => "Rollback",
            _ => "Upgrade",
        };
        if let Some(fault) = fault {
            self.prepare_mask(&[&fault.message]).await;
            let description = format!("{subject} {:?} failed: {}", target.release.name, self.mask(&fault.message));
            stored.payload.set_state(State::Failed, Some(&text::one_line(&description, MAX_DESCRIPTION)));
        } else {
            self.supersede(stored.payload.version).await?;
            let description = match target.operation {
                Operation::Install => target.extra.description.as_deref().or(Some("Install complete")),
                Operation::Upgrade => target.extra.description.as_deref().or(Some("Upgrade complete")),
                _ => None,
            };
            stored.payload.set_state(State::Deployed, description);
        }
        let leftovers = (fault.is_none() && progress.has_leftovers).then(|| "true".into());
        // Only this process knows whether the failure rejects the rollout. Any other would try it again meanwhile.
        let is_on_trial = fault.is_some() && stored.record().marks.is_verifying();
        let owes_verdict = is_on_trial && !self.mandate.stopping.is_cancelled();
        let claim = Claim {
            writer: owes_verdict.then_some(&self.mandate.tenure.writer),
            progress: Some(progress).filter(|it| it.outlasts_change()),
        };
        stored.store(&self.mandate.cluster, &[(names::LEFTOVERS_LABEL.into(), leftovers)].into(), claim).await?;
        self.confirmed = Instant::now();
        self.absorb(stored, None)
    }

    /// Takes the state `deployed` from every revision before this one.
    pub(super) async fn supersede(&mut self, revision: u32) -> Result<()> {
        let deployed = self.history.records.iter().filter(|it| it.state == State::Deployed && it.revision < revision);
        for number in deployed.map(|record| record.revision).collect::<Vec<_>>() {
            self.set_state(number, State::Superseded).await?;
        }
        Ok(())
    }

    /// Changes the state of a revision, and ends any claim on it.
    pub async fn set_state(&mut self, revision: u32, state: State) -> Result<()> {
        let mut stored = self.open(revision).await?;
        stored.payload.set_state(state, None);
        stored.store(&self.mandate.cluster, &Labels::new(), Claim::default()).await?;
        self.absorb(&stored, None)
    }
}

/// Says as Helm would that the change of a revision begins now.
pub(super) fn set_pending(payload: &mut Payload, is_install: bool, rolls_back_to: Option<u32>) {
    let (state, description) = match rolls_back_to {
        Some(number) => (State::PendingRollback, format!("Rollback to {number}")),
        None if is_install => (State::PendingInstall, "Initial install underway".into()),
        None => (State::PendingUpgrade, "Preparing upgrade".into()),
    };
    payload.info.insert("last_deployed".into(), json!(Timestamp::now()));
    payload.set_state(state, Some(&description));
}

/// The objects to store, if they are not those of the manifest. Plain Helm can read only versions that are served.
fn in_served_versions(target: &Target, live: &Live, is_amended: bool) -> Option<Vec<Value>> {
    let served = || live.objects.iter().map(|found| Found::known(found).map(|it| &it.address.kind.api_version));
    let pairs = || target.objects.iter().zip(served());
    let is_outdated = pairs().any(|(object, served)| served.is_some_and(|served| object["apiVersion"] != *served));
    let in_version = |(object, served): (&Arc<Value>, Option<&String>)| {
        let mut object = Value::clone(object);
        served.into_iter().for_each(|served| object["apiVersion"] = served.clone().into());
        object
    };
    (is_amended || is_outdated).then(|| pairs().map(in_version).collect())
}
