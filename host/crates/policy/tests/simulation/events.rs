//! What users and the world do to the cluster.

use std::sync::Arc;

use fastrand::Rng;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use shturval_api::condition::READY;
use shturval_api::{Mode, Patch, Reason, names};
use shturval_policy::release::{Release, State};

use crate::cluster::{Cluster, SERVICES};
use crate::helm;

/// Lets one thing happen to this service, and describes it.
pub fn happen(cluster: &mut Cluster, name: &str, random: &mut Rng) -> String {
    // Nobody edits a service in the middle of its restore.
    if let Some(patch) = restore_patch(cluster, name) {
        return format!("patch {patch} is restored");
    }
    let Some(service) = cluster.services.get(name).cloned() else {
        cluster.create_service(name);
        return "is created".into();
    };
    // Faults end sooner than they begin, or little would ever get done.
    if cluster.unreadable.remove(name) || cluster.broken_hooks.remove(name) || cluster.outages.remove(name) {
        return "its fault ends".into();
    }
    if service.suspension().is_some() && random.bool() {
        cluster.annotate(name, names::SUSPEND, "false");
        return "is resumed".into();
    }
    if random.u8(..3) == 0 {
        return steer_rollout(cluster, name, random);
    }
    let mode = [Mode::Auto, Mode::Auto, Mode::Auto, Mode::Auto, Mode::Manual, Mode::Absent][random.usize(..6)];
    match random.u8(0..32) {
        0..6 => {
            let (key, is_on) = (["claim", "config", "common"][random.usize(..3)], random.bool());
            cluster.edit(name, |service| _ = service.spec.customvalues.insert(key.into(), is_on.into()));
            format!("{key} is set to {is_on}")
        }
        6..8 => {
            let version = ["", "^1", "1.0.0", "1.1.0", ">=1.1"][random.usize(..5)];
            cluster.edit(name, |service| service.spec.version = version.into());
            format!("the version is set to {version:?}")
        }
        8..13 => {
            cluster.edit(name, |service| service.spec.mode = Some(mode));
            format!("the mode is set to {mode}")
        }
        13..16 => {
            let key = format!("{name}-{}", random.u8(..2));
            let mut patch = Patch { metadata: cluster.new_metadata(&key), spec: Default::default(), status: None };
            patch.spec.shturval_service_config_name = name.into();
            patch.spec.mode = Some(mode).filter(|mode| *mode != Mode::Auto);
            patch.spec.customvalues.insert(key.clone(), random.u8(..2).into());
            let step = format!("patch {key} is applied, with mode {:?}", patch.spec.mode);
            cluster.patches.insert(key, Arc::new(patch));
            step
        }
        16..19 => {
            let key = format!("{name}-{}", random.u8(..2));
            cluster.last_edit = cluster.instant();
            cluster.patches.remove(&key);
            format!("patch {key} is deleted")
        }
        19 => {
            let now = cluster.wall_clock();
            cluster.edit(name, |service| service.metadata.deletion_timestamp = Some(Time(now)));
            "is deleted".into()
        }
        20..24 if !service.is_deleted() => restore(cluster, name),
        24..26 => upgrade_by_hand(cluster, name, random),
        26 => {
            helm::purge(cluster, name);
            "is uninstalled by hand".into()
        }
        27 => {
            cluster.versions.push(format!("1.{}.0", cluster.versions.len()));
            "a version is published".into()
        }
        28 => {
            cluster.unreadable.insert(name.into());
            "its release is damaged".into()
        }
        29 => {
            cluster.broken_hooks.insert(name.into());
            "its plugin breaks".into()
        }
        _ => lift_hold(cluster, name).into(),
    }
}

fn steer_rollout(cluster: &mut Cluster, name: &str, random: &mut Rng) -> String {
    let (token, previous) = (format!("{:?}", cluster.uptime), cluster.history(name).previous().unwrap_or(1));
    let (key, value) = match random.u8(0..16) {
        0..8 => {
            let is_bad = cluster.services[name].spec.customvalues.get("bad").is_none_or(|bad| bad != true);
            cluster.edit(name, |service| _ = service.spec.customvalues.insert("bad".into(), is_bad.into()));
            return format!("bad is set to {is_bad}");
        }
        8 => {
            cluster.outages.insert(name.into());
            return "has an outage".into();
        }
        9 => (names::ROLLBACK, ["auto", "auto", "off"][random.usize(..3)].into()),
        10 => (names::ROLLOUT_TEST, random.bool().to_string()),
        11 => (names::SUSPEND, "true".into()),
        12 => (names::FORCE, token),
        13 => (names::ROLLBACK_TO, format!("{previous}/{token}")),
        _ => (names::RETRY, token),
    };
    cluster.annotate(name, key, &value);
    format!("{key} is set to {value}")
}

/// The service comes back as a new object without a status, and its patches later.
fn restore(cluster: &mut Cluster, name: &str) -> String {
    let mut service = (*cluster.services[name]).clone();
    let annotations = service.metadata.annotations.take();
    (service.metadata, service.status) = (cluster.new_metadata(name), None);
    service.metadata.annotations = annotations;
    cluster.services.insert(name.into(), Arc::new(service));
    cluster.in_backup.extend(cluster.patches_of(name));
    cluster.patches.retain(|_, patch| patch.target() != name);
    "is restored without its patches".into()
}

fn restore_patch(cluster: &mut Cluster, name: &str) -> Option<String> {
    let position = cluster.in_backup.iter().position(|patch| patch.target() == name)?;
    let mut patch = Arc::unwrap_or_clone(cluster.in_backup.remove(position));
    let key = patch.name_any();
    patch.metadata = cluster.new_metadata(&key);
    cluster.patches.insert(key.clone(), Arc::new(patch));
    Some(key)
}

fn upgrade_by_hand(cluster: &mut Cluster, name: &str, random: &mut Rng) -> String {
    let Some(deployed) = cluster.history(name).newest.filter(|newest| newest.state == State::Deployed) else {
        return "has nothing to upgrade by hand".into();
    };
    let mut release = Release { state: State::PendingUpgrade, rolled_back_to: None, ..(*deployed).clone() };
    release.version = cluster.versions[random.usize(..cluster.versions.len())].clone();
    release.values.extend(random.bool().then(|| ("by-hand".into(), true.into())));
    let step = format!("is upgraded by hand to {}", release.version);
    helm::begin(cluster, name, release, true);
    helm::succeed(cluster, name);
    step
}

/// Tells a service that waits for a patch, which nobody is going to bring back, to go on without it.
pub fn lift_hold(cluster: &mut Cluster, name: &str) -> &'static str {
    let token = format!("{:?}", cluster.uptime);
    let Some(service) = cluster.services.get(name) else { return "does not exist" };
    let ready = service.status.as_ref().and_then(|status| status.conditions.get(READY));
    if ready.is_none_or(|ready| ready.reason != Reason::PatchesMissing.to_string()) {
        return "has no hold to lift";
    }
    cluster.annotate(name, names::RETRY, &token);
    "its hold is lifted"
}

pub fn end_faults(cluster: &mut Cluster) {
    cluster.unreadable.clear();
    cluster.broken_hooks.clear();
    cluster.outages.clear();
    for name in SERVICES {
        cluster.annotate(name, names::SUSPEND, "false");
        while restore_patch(cluster, name).is_some() {}
    }
}
