//! The operator, with the model in place of its I/O. It calls the policy in the order in which the controller does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::{CustomResourceExt, Resource};
use serde_json::json;
use shturval_api::{Blocker, Patch, Reason, Service, Status, Verdict, names};
use shturval_policy::action::{Action, Change, Decision, FollowUp, Monitoring, Outcome, Recovery, Rollback};
use shturval_policy::attempts::{Attempt, Attempts};
use shturval_policy::decide::{Facts, decide, uninstall_event};
use shturval_policy::dependencies::{Fleet, Peer, PeerReport, is_sound};
use shturval_policy::desired::{Desired, HooksState, Merge};
use shturval_policy::findings::{Check, Findings, Health};
use shturval_policy::history::History;
use shturval_policy::memory::Memory;
use shturval_policy::provenance::{self, Upkeep};
use shturval_policy::reading::Reading;
use shturval_policy::release::{Release, ReleaseName, State, Verb};
use shturval_policy::schedule;
use shturval_policy::settling::Settling;
use shturval_policy::snapshot::{Snapshot, Sources};
use shturval_policy::summarize::{Summary, summarize};
use shturval_policy::verification::Verification;

use crate::cluster::Cluster;
use crate::{checks, helm};

const SETTLE_TIME: Duration = Duration::from_secs(1);
const PENDING_TIMEOUT: Duration = Duration::from_secs(30);
/// The names under which changes are counted.
pub const CHANGES: [&str; 12] = [
    "install",
    "upgrade",
    "test",
    "take back",
    "roll back",
    "mark failed",
    "resume",
    "uninstall",
    "after deploy",
    "finish uninstall",
    "purge",
    "after removal",
];

/// How the change of a pass goes, if it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Luck {
    Success,
    Failure,
    /// The operator dies halfway.
    Crash,
}

/// What the process knows. A crash loses all but the count.
#[derive(Default)]
pub struct Operator {
    /// By the service's uid.
    actors: BTreeMap<String, Actor>,
    reports: BTreeMap<String, PeerReport>,
    pub changes: BTreeMap<&'static str, u32>,
}

struct Actor {
    memory: Memory,
    attempts: Attempts,
    settling: Settling,
    verification: Verification,
}

/// What one pass has observed and decided.
struct Pass {
    snapshot: Snapshot,
    desired: Desired,
    decision: Decision,
}

impl Operator {
    pub fn crash(&mut self) -> String {
        (self.actors, self.reports) = Default::default();
        "the operator restarts".into()
    }

    /// Makes one pass over a service, and describes it.
    pub fn pass(&mut self, cluster: &mut Cluster, name: &str, luck: Luck) -> String {
        let Some(service) = cluster.services.get(name).cloned() else { return "does not exist".into() };
        let uid = service.metadata.uid.clone().unwrap();
        let mut actor = self.actors.remove(&uid).unwrap_or_else(|| Actor {
            memory: Memory::load(&service),
            attempts: Attempts::new(&service),
            settling: Settling::new(SETTLE_TIME),
            verification: Verification::default(),
        });
        let dependency = self.unsound_dependency(cluster, name);
        let pass = actor.decide(cluster, service, dependency.as_deref());
        if !pass.decision.rollout.marks.is_empty() {
            self.actors.insert(uid, actor);
            return self.write_marks(cluster, &pass, luck);
        }
        if let Upkeep::Relabel(labels) =
            provenance::upkeep(&pass.snapshot, &pass.desired.missing, &pass.decision, false)
            && let Some(current) = pass.snapshot.current()
        {
            helm::set_labels(cluster, name, current.revision, labels);
        }
        let outcome = match &pass.decision.action {
            Action::Postpone(delay) => Outcome::Postponed(*delay),
            Action::Blocked(blocker) => Outcome::Waiting(blocker.clone()),
            Action::Keep(keep) => keep.outcome(),
            Action::LeaveAlone | Action::ConfirmAbsent => Outcome::Settled,
            Action::RemoveFinalizer(keep) => return self.let_go(cluster, name, *keep),
            Action::Change(change) => match self.change(cluster, &mut actor, &pass, change, luck) {
                Some(outcome) => outcome,
                None => return format!("{}, and {}", name_of(change), self.crash()),
            },
        };
        if !matches!(outcome, Outcome::Changed | Outcome::Postponed(_)) {
            self.report(cluster, &actor, &pass, outcome.blocker(), false);
        }
        actor.settling.end_pass();
        self.actors.insert(uid, actor);
        match &pass.decision.action {
            Action::Change(change) => format!("{}: {outcome:?}", name_of(change)),
            _ => format!("{:?}: {outcome:?}", pass.decision.goal),
        }
    }

    /// A crash comes before the last of them.
    fn write_marks(&mut self, cluster: &mut Cluster, Pass { snapshot, decision, .. }: &Pass, luck: Luck) -> String {
        let marks = &decision.rollout.marks;
        for (revision, labels) in &marks[..marks.len() - usize::from(luck == Luck::Crash)] {
            checks::may_mark(cluster, snapshot.service.name(), *revision, labels);
            helm::set_labels(cluster, snapshot.service.name(), *revision, labels.clone());
        }
        format!("marks {marks:?} {}", if luck == Luck::Crash { self.crash() } else { String::new() })
    }

    /// None if the operator has died.
    fn change(
        &mut self,
        cluster: &mut Cluster,
        actor: &mut Actor,
        pass: &Pass,
        change: &Change,
        luck: Luck,
    ) -> Option<Outcome> {
        let (Pass { snapshot, desired, .. }, now) = (pass, cluster.instant());
        let attempt = Attempt::new(desired, None);
        if let Some(wait) = self.wait_for_peers(cluster, &snapshot.service, change) {
            return Some(Outcome::Waiting(wait));
        }
        if let Some(failure) = actor.attempts.hold(&attempt, now) {
            return Some(Outcome::Failed(failure));
        }
        let progress = Blocker::new(Reason::Upgrading, name_of(change));
        if !matches!(change, Change::FollowUp(_)) {
            actor.memory.note_start(snapshot, &desired.merge, change);
            if let Some((left, _)) = actor.settling.delay(cluster.last_edit, now) {
                return Some(Outcome::Waiting(progress.retry_in(left)));
            }
            actor.settling.end_wait();
        }
        self.report(cluster, actor, pass, Some(&progress), true);
        *self.changes.entry(name_of(change)).or_default() += 1;
        let outcome = execute(cluster, pass, change, luck)?;
        let is_excused = change.is_on_trial() && self.unsound_dependency(cluster, snapshot.service.name()).is_some();
        let outcome = actor.verification.note_outcome(change, outcome, is_excused);
        actor.memory.note_outcome(change, &outcome);
        Some(actor.attempts.note_outcome(attempt, change, outcome, now))
    }

    fn peer(&self, cluster: &Cluster, service: &Service) -> Peer {
        let sources = Sources::of(service, &cluster.patches_of(service.name()));
        Peer::new(service, &sources, self.reports.get(service.name()), cluster.history(service.name()).is_present())
    }

    fn unsound_dependency(&self, cluster: &Cluster, name: &str) -> Option<String> {
        let peer = |other: &Service| self.peer(cluster, other);
        let fleet = Fleet::new(cluster.services.values().map(Arc::as_ref), &peer);
        fleet.unsound_dependency(fleet.get(name)?).map(String::from)
    }

    fn wait_for_peers(&self, cluster: &Cluster, service: &Service, change: &Change) -> Option<Blocker> {
        if !schedule::depends_on_peers(change, service) {
            return None;
        }
        let peer = |other: &Service| self.peer(cluster, other);
        let fleet = Fleet::new(cluster.services.values().map(Arc::as_ref), &peer);
        let unreadable = cluster.unreadable.iter().find(|other| *other != service.name()).map(String::as_str);
        schedule::wait_to_prepare(change, service, &fleet)
            .or_else(|| schedule::wait_to_start(change, service, &fleet, unreadable))
    }

    fn report(
        &mut self,
        cluster: &mut Cluster,
        actor: &Actor,
        pass: &Pass,
        blocker: Option<&Blocker>,
        is_changing: bool,
    ) {
        let Pass { snapshot, desired, decision } = pass;
        let (name, now) = (snapshot.service.name(), cluster.wall_clock());
        let snapshot = &Snapshot { history: cluster.history(name), ..snapshot.clone() };
        let (findings, memory) = (&Findings { health: health(cluster, name), ..Findings::default() }, &actor.memory);
        let summary = Summary {
            snapshot,
            merge: Some(&desired.merge),
            decision,
            blocker,
            findings,
            memory,
            newest_version: None,
        };
        let status = Arc::make_mut(cluster.services.get_mut(name).unwrap()).status.get_or_insert_default();
        *status = summarize(status, &summary, now).0;
        let mode = memory.mode().unwrap_or(snapshot.service.mode());
        let has_release = is_changing || snapshot.history.is_present();
        let (is_ready, is_sound) = (status.ready, is_sound(status) && !is_changing);
        self.reports
            .insert(name.into(), PeerReport { sources: snapshot.sources(), is_ready, is_sound, mode, has_release });
        checks::is_honest(cluster, name);
    }

    fn let_go(&mut self, cluster: &mut Cluster, name: &str, keep: Option<&str>) -> String {
        if cluster.history(name).uninstalled().is_some() {
            helm::purge(cluster, name);
        }
        assert!(keep.is_some() || !cluster.history(name).is_present(), "{name} is let go, and leaves its release");
        cluster.services.remove(name);
        cluster.patches.retain(|_, patch| patch.target() != name);
        self.reports.remove(name);
        format!("let go: {keep:?}")
    }
}

impl Actor {
    fn decide(&mut self, cluster: &mut Cluster, service: Arc<Service>, dependency: Option<&str>) -> Pass {
        if self.attempts.is_retry_asked(&service) {
            (self.attempts, self.verification) = (Attempts::new(&service), Verification::default());
        }
        let snapshot = observe(cluster, service);
        self.settling.observe(&snapshot, &self.memory, false, cluster.instant());
        let desired = resolve(cluster, &snapshot);
        let timing = self.settling.timing(PENDING_TIMEOUT, cluster.instant(), cluster.wall_clock());
        self.verification.advance(&snapshot.history, cluster.instant());
        let reading =
            Reading::new(&health(cluster, snapshot.service.name()), dependency.filter(|_| snapshot.is_verifying()));
        let Self { memory, attempts, verification, .. } = &*self;
        let facts = Facts { snapshot: &snapshot, memory, attempts, verification, reading: Some(&reading), timing };
        let decision = decide(&facts, Ok(&desired));
        self.verification.note_reading(decision.rollout.reading.as_ref(), cluster.instant());
        checks::note_wishes(cluster, snapshot.service.name());
        self.memory.note_decision(&snapshot, &desired.merge, &decision);
        self.attempts.note_decision(&decision);
        if decision.monitoring == Monitoring::Follow {
            checks::may_touch(cluster, snapshot.service.name());
        }
        Pass { snapshot, desired, decision }
    }
}

fn health(cluster: &Cluster, name: &str) -> Health {
    let status = if cluster.is_healthy(name) { Status::Healthy } else { Status::Degraded };
    match cluster.history(name).deployed {
        Some(_) => Health::sum_up(Vec::new(), Some((&Verdict { status, message: String::new() }, "model"))),
        None => Health { check: Check::NotApplicable, ..Health::default() },
    }
}

fn observe(cluster: &mut Cluster, service: Arc<Service>) -> Snapshot {
    let name = service.name();
    // The work of the patches' own actors.
    for patch in cluster.patches.values_mut().filter(|patch| patch.target() == name) {
        Arc::make_mut(patch).metadata.owner_references = Some(Vec::from_iter(service.owner_ref(&())));
    }
    let unreadable = cluster.unreadable.contains(name).then(|| "it is damaged".to_owned());
    Snapshot {
        patches: cluster.patches_of(name),
        plugins: Vec::new(),
        layers: Default::default(),
        release: ReleaseName::new(name, name),
        barred: None,
        has_successor: false,
        history: if unreadable.is_some() { History::default() } else { cluster.history(name) },
        unreadable,
        is_crd_deleted: false,
        default_rollback: Default::default(),
        service,
    }
}

fn resolve(cluster: &Cluster, snapshot: &Snapshot) -> Desired {
    let merge = Merge::new(snapshot, [&[]; 2], cluster.merged(&snapshot.service), None);
    let hooks = match cluster.broken_hooks.contains(snapshot.service.name()) {
        true => HooksState::NotReady(Blocker::new(Reason::PluginNotReady, "the plugin is not loaded")),
        false => HooksState::Working,
    };
    let force = snapshot.service.annotation(names::FORCE).map(String::from);
    Desired {
        approval: None,
        values: Ok(merge.merged.values.clone()),
        transforms: None,
        has_idle_transforms: false,
        missing: provenance::missing(snapshot, &[(Patch::crd_name(), Default::default())].into()),
        edit_id: json!([snapshot.sources(), hooks == HooksState::Working, force]).to_string(),
        force,
        hooks,
        merge,
    }
}

/// None if the operator dies.
fn execute(
    cluster: &mut Cluster,
    Pass { snapshot, desired, .. }: &Pass,
    change: &Change,
    luck: Luck,
) -> Option<Outcome> {
    let name = snapshot.service.name();
    checks::may_touch(cluster, name);
    let failure = match change {
        Change::Deploy(deploy) => {
            let versions: Vec<_> = cluster.versions.iter().map(String::as_str).collect();
            let (version, values) =
                (versions[deploy.versions.choose(&versions).unwrap()].to_owned(), desired.values.clone().unwrap());
            checks::may_deploy(cluster, name, &version, &values);
            let mut labels = provenance::labels(snapshot);
            labels.insert(names::AFTER_HOOKS_LABEL.into(), Some("upgrade.key".into()));
            helm::call_off_uninstall(cluster, name);
            labels.extend(deploy.stamp.labels(helm::next_revision(cluster, name)));
            let labels = labels.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
            let state = if deploy.verb() == Verb::Install { State::PendingInstall } else { State::PendingUpgrade };
            helm::begin(cluster, name, Release { state, version, values, labels, ..Release::default() }, false);
            end_revision(cluster, name, luck);
            if luck == Luck::Failure {
                return Some(Outcome::Broken(Blocker::new(deploy.failure(), "bad luck")));
            }
            deploy.failure()
        }
        Change::Recover(Recovery::Resume(_)) => {
            end_revision(cluster, name, luck);
            if luck == Luck::Failure {
                return Some(Outcome::Broken(Blocker::new(Reason::ErrorUpdateService, "bad luck")));
            }
            Reason::ErrorUpdateService
        }
        Change::Test(..) if luck == Luck::Failure => {
            return Some(Outcome::Broken(Blocker::new(Reason::RolloutFailed, "bad luck")));
        }
        Change::Test(..) => Reason::RolloutVerifying,
        Change::RollBack(Rollback { target, .. }) | Change::Recover(Recovery::RollBack(target, _)) => {
            if let Change::RollBack(_) = change {
                checks::may_take_back(cluster, name, *target);
            }
            helm::begin_rollback(cluster, name, *target);
            end_revision(cluster, name, luck);
            Reason::ErrorRollbackService
        }
        Change::Uninstall(uninstall) => {
            checks::may_uninstall(cluster, name);
            helm::begin_uninstall(
                cluster,
                name,
                uninstall_event(snapshot, &uninstall.release.version, &uninstall.release.values).key,
            );
            if luck == Luck::Success {
                helm::end_uninstall(cluster, name);
            }
            Reason::ErrorRemoveService
        }
        _ if luck != Luck::Success => Reason::PluginFailed,
        Change::Recover(Recovery::Discard(_)) => panic!("no hook of the simulation outlasts its time-out"),
        Change::Recover(Recovery::MarkFailed(_)) => {
            helm::fail(cluster, name);
            return Some(Outcome::Changed);
        }
        Change::FollowUp(follow_up) => {
            match follow_up {
                FollowUp::AfterDeploy(release, _) => {
                    helm::set_labels(cluster, name, release.revision, [(names::AFTER_HOOKS_LABEL.into(), None)].into())
                }
                FollowUp::Purge(_) => helm::purge(cluster, name),
                FollowUp::FinishUninstall { .. } | FollowUp::AfterRemoval(_) => {}
            }
            return Some(Outcome::Changed);
        }
    };
    match luck {
        Luck::Success => Some(Outcome::Changed),
        Luck::Failure => Some(Outcome::Failed(Blocker::new(failure, "bad luck"))),
        Luck::Crash => None,
    }
}

fn end_revision(cluster: &mut Cluster, name: &str, luck: Luck) {
    if let Some(target) = cluster.history(name).rejection_ended_by_newest().filter(|_| luck != Luck::Crash) {
        helm::set_labels(cluster, name, target, [(names::REJECTED_LABEL.into(), None)].into());
    }
    match luck {
        Luck::Success => helm::succeed(cluster, name),
        Luck::Failure => helm::fail(cluster, name),
        Luck::Crash => {}
    }
}

fn name_of(change: &Change) -> &'static str {
    match change {
        Change::Deploy(deploy) => deploy.verb().name(),
        Change::Test(..) => "test",
        Change::RollBack(_) => "take back",
        Change::Recover(Recovery::RollBack(..)) => "roll back",
        Change::Recover(Recovery::MarkFailed(_)) => "mark failed",
        Change::Recover(Recovery::Discard(_)) => "discard",
        Change::Recover(Recovery::Resume(_)) => "resume",
        Change::Uninstall(_) => "uninstall",
        Change::FollowUp(FollowUp::AfterDeploy(..)) => "after deploy",
        Change::FollowUp(FollowUp::FinishUninstall { .. }) => "finish uninstall",
        Change::FollowUp(FollowUp::Purge(_)) => "purge",
        Change::FollowUp(FollowUp::AfterRemoval(_)) => "after removal",
    }
}
