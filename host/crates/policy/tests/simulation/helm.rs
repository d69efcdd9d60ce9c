//! The model of a release and its changes. What is deleted is the policy's to say.

use std::collections::BTreeSet;
use std::sync::Arc;

use shturval_api::{PrunePolicy, names};
use shturval_policy::deletion::{self, ObjectFacts, Purpose};
use shturval_policy::history::with_objects;
use shturval_policy::marks::Marks;
use shturval_policy::release::{Labels, Record, Release, State, UninstallMark};
use shturval_util::json::Values;

use crate::checks;
use crate::cluster::{Cluster, Revision};

/// The one object that any chart may render.
const COMMON: &str = "common";

pub fn holds_data(object: &str) -> bool {
    object.ends_with("/claim")
}

/// Each object that is switched on in the values.
fn render(name: &str, values: &Values) -> Vec<Box<str>> {
    let is_on = |key: &&str| values.get(*key).is_some_and(|value| value == true);
    let optional = ["claim", "config", COMMON].into_iter().filter(is_on);
    optional
        .chain(["deployment"])
        .map(|key| if key == COMMON { key.into() } else { format!("{name}/{key}").into() })
        .collect()
}

fn revisions<'a>(cluster: &'a mut Cluster, name: &str) -> &'a mut Vec<Revision> {
    cluster.releases.get_mut(name).unwrap()
}

fn set_state(revision: &mut Revision, state: State) {
    (revision.record.state, revision.record.writer) = (state, None);
    revision.record.uninstall.take_if(|_| !matches!(state, State::Uninstalling | State::Uninstalled));
    Arc::make_mut(&mut revision.release).state = state;
}

pub fn set_labels(cluster: &mut Cluster, name: &str, revision: u32, labels: Labels) {
    let revision = revisions(cluster, name).iter_mut().find(|it| it.record.revision == revision).unwrap();
    let stored = &mut Arc::make_mut(&mut revision.release).labels;
    stored.retain(|key, _| !labels.contains_key(key));
    stored.extend(labels.into_iter().filter_map(|(key, value)| Some((key, value?))));
    revision.record.marks = Marks::parse(stored, revision.record.revision);
}

pub fn next_revision(cluster: &Cluster, name: &str) -> u32 {
    cluster.releases[name].last().map_or(1, |newest| newest.record.revision + 1)
}

/// Begins a rollback, which copies its target with the labels.
pub fn begin_rollback(cluster: &mut Cluster, name: &str, target: u32) {
    call_off_uninstall(cluster, name);
    let wanted = cluster.releases[name].iter().find(|it| it.record.revision == target).unwrap().clone();
    let (state, rolled_back_to) = (State::PendingRollback, Some(target));
    let release = Release { state, is_rollback: true, rolled_back_to, ..(*wanted.release).clone() };
    begin(cluster, name, release, wanted.is_by_hand);
}

/// Stores a pending revision, and applies its objects.
pub fn begin(cluster: &mut Cluster, name: &str, mut release: Release, is_by_hand: bool) {
    release.revision = next_revision(cluster, name);
    release.chart = name.into();
    release.since = cluster.wall_clock();
    release.is_upgrade = release.state != State::PendingInstall;
    release.objects = render(name, &release.values);
    cluster.objects.extend(release.objects.iter().map(|object| (object.to_string(), name.into())));
    let marks = Marks::parse(&release.labels, release.revision);
    let writer = Some("operator".into());
    let record = Record { revision: release.revision, state: release.state, marks, writer, ..Record::default() };
    let force = cluster.services.get(name).and_then(|it| it.annotation(names::FORCE)).map(String::from);
    let force = force.filter(|_| !is_by_hand && release.state != State::PendingRollback);
    revisions(cluster, name).push(Revision { record, release: Arc::new(release), is_by_hand, force });
}

/// Makes a pending revision look like that of another tool, or of an earlier version of the operator.
pub fn forget_writer(cluster: &mut Cluster, name: &str) {
    revisions(cluster, name).last_mut().into_iter().for_each(|newest| newest.record.writer = None);
}

/// Ends the newest revision in a failure.
pub fn fail(cluster: &mut Cluster, name: &str) {
    set_state(revisions(cluster, name).last_mut().unwrap(), State::Failed);
}

/// Ends the newest revision in a success, and removes what only those before it had.
pub fn succeed(cluster: &mut Cluster, name: &str) {
    let newest = cluster.releases[name].last().unwrap().release.clone();
    let force = cluster.releases[name].last().unwrap().force.clone();
    cluster.forced.extend(force.map(|token| (name.into(), token)));
    let mut dropped = inventory(cluster, name);
    dropped.retain(|object| !newest.objects.contains(object));
    for revision in revisions(cluster, name) {
        if revision.record.revision == newest.revision {
            set_state(revision, State::Deployed);
        } else if revision.record.state == State::Deployed {
            set_state(revision, State::Superseded);
        }
    }
    delete(cluster, name, dropped, Purpose::Change);
    // Only these matter from now on, and the simulation stays fast.
    let targets = cluster.history(name).rollback_targets();
    revisions(cluster, name)
        .retain(|it| it.record.revision + 1 >= newest.revision || targets.contains(&it.record.revision));
}

/// What comes before an install or upgrade of a release that was being uninstalled.
pub fn call_off_uninstall(cluster: &mut Cluster, name: &str) {
    let history = cluster.history(name);
    if history.uninstalled().is_some() {
        return purge(cluster, name);
    }
    if let Some(newest) = revisions(cluster, name).last_mut().filter(|it| it.record.state == State::Uninstalling) {
        let has_worked = history.deployed.is_some_and(|worked| worked.revision == newest.record.revision);
        set_state(newest, if has_worked { State::Superseded } else { State::Failed });
    }
}

pub fn begin_uninstall(cluster: &mut Cluster, name: &str, key: String) {
    let (worked, now) = (cluster.history(name).deployed.map_or(0, |it| it.revision), cluster.wall_clock());
    let newest = revisions(cluster, name).last_mut().unwrap();
    set_state(newest, State::Uninstalling);
    newest.record.uninstall = Some(UninstallMark { worked, key });
    Arc::make_mut(&mut newest.release).since = now;
}

pub fn end_uninstall(cluster: &mut Cluster, name: &str) {
    delete(cluster, name, inventory(cluster, name), Purpose::Uninstall);
    set_state(revisions(cluster, name).last_mut().unwrap(), State::Uninstalled);
}

pub fn purge(cluster: &mut Cluster, name: &str) {
    revisions(cluster, name).clear();
}

/// Whether the newest revision says that its `after` hooks are still to run.
pub fn owes_hooks(cluster: &Cluster, name: &str) -> bool {
    cluster.releases[name].last().is_some_and(|newest| newest.release.labels.contains_key(names::AFTER_HOOKS_LABEL))
}

fn inventory(cluster: &Cluster, name: &str) -> BTreeSet<Box<str>> {
    let history = cluster.history(name);
    let live = with_objects(&history.records);
    let revisions = cluster.releases[name].iter().filter(|revision| live.contains(&revision.record));
    revisions.flat_map(|revision| revision.release.objects.clone()).collect()
}

fn delete(cluster: &mut Cluster, name: &str, objects: BTreeSet<Box<str>>, purpose: Purpose) {
    for object in objects {
        let has_it =
            |other: &&String| cluster.history(other).live_revisions().iter().any(|it| it.objects.contains(&object));
        let others = || cluster.services.keys().filter(|other| *other != name);
        let facts = ObjectFacts {
            holds_data: holds_data(&object),
            other_owner: cluster.objects.get(&*object).filter(|owner| *owner != name).cloned(),
            other_claimant: others().filter(|other| !cluster.unreadable.contains(*other)).find(has_it).cloned(),
            unreadable_service: others().find(|other| cluster.unreadable.contains(*other)).cloned(),
            ..ObjectFacts::default()
        };
        if deletion::reason_to_keep(&facts, purpose, PrunePolicy::Safe).is_none() {
            checks::may_delete(cluster, name, &object);
            cluster.objects.remove(&*object);
        }
    }
}
