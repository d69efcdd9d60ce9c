//! What a user does to one service. Each function is given its manifests, locked.

use std::time::Duration;

use fastrand::Rng;
use shturval_tests::*;

use crate::calm::{self, LONGEST_RECOVERY};
use crate::cast::{self, Folder, PATCH, Role, SERVICE, Trait};
use crate::stage::{Stage, Stored};

/// A half-applied folder that stands this long may be deployed. It is a little less than `--settle-time`.
const SETTLING: Duration = Duration::from_millis(900);

#[derive(Clone, Copy, Debug)]
enum File {
    Service,
    Patch,
    Secret,
}

/// Edits the service's folder and applies it, or deletes the service.
pub fn change(stage: &Stage, role: &Role, stored: &mut Stored, random: &mut Rng) {
    if role.has(Trait::Leaves) && stored.folder.spec.is_some() && random.usize(..6) == 0 {
        stage.ledger.note(role.name, "is deleted");
        stage.ledger.ask(role, &Folder::default(), stage.next_serial(), Duration::ZERO);
        return remove(stage, role, stored);
    }
    let folder = stored.folder.edited(role, stage.next_serial(), random);
    request(stage, role, stored, &folder, random);
}

/// Applies a folder as something new.
pub fn request(stage: &Stage, role: &Role, stored: &mut Stored, folder: &Folder, random: &mut Rng) {
    stored.request = stage.next_serial();
    apply(stage, role, stored, folder, random);
}

/// Tells the checks that nothing records a rejection any more.
pub fn allow_another_try(stage: &Stage, role: &Role, stored: &mut Stored) {
    stored.request = stage.next_serial();
    stage.ledger.ask(role, &stored.folder, stored.request, Duration::ZERO);
    stage.ledger.confirm(role);
}

/// Sends the files that differ, in any order.
fn apply(stage: &Stage, role: &Role, stored: &mut Stored, folder: &Folder, random: &mut Rng) {
    let mut files = [File::Service, File::Patch, File::Secret];
    random.shuffle(&mut files);
    stage.ledger.note(role.name, format!("is applied in the order {files:?}: {folder:?}"));
    for file in files {
        let mut next = stored.folder.clone();
        match file {
            File::Service => next.spec.clone_from(&folder.spec),
            File::Patch => next.patch = folder.patch,
            File::Secret => next.password = folder.password,
        }
        let gap = Duration::from_millis(random.choice([0, 10, 50, 500]).unwrap());
        if next != stored.folder {
            stage.ledger.ask(role, &next, stored.request, if next == *folder { Duration::ZERO } else { SETTLING });
            write(stage, role, file, &next);
            stage.ledger.confirm(role);
            stored.folder = next;
            std::thread::sleep(gap);
        }
    }
}

fn write(stage: &Stage, role: &Role, file: File, folder: &Folder) {
    match (file, folder) {
        (File::Service, Folder { spec: Some(spec), .. }) => stage.apply(&spec.manifest(role)),
        (File::Patch, Folder { patch: Some(site), .. }) => stage.apply(&cast::patch_manifest(role, *site)),
        (File::Patch, Folder { patch: None, .. }) => stage.delete(PATCH, role.name),
        (File::Secret, Folder { password: Some(number), .. }) => stage.apply(&cast::secret_manifest(role, *number)),
        _ => unreachable!("a folder keeps its service and its Secret"),
    }
}

/// Deletes the service, and then its patch, which the garbage collector would do later.
fn remove(stage: &Stage, role: &Role, stored: &mut Stored) {
    stage.delete(SERVICE, role.name);
    stage.ledger.confirm(role);
    let is_gone = || stage.find(SERVICE, role.name).map_or(Ok(()), |left| Err(left["status"].to_string()));
    if let Err(status) = calm::wait_out(stage, LONGEST_RECOVERY, is_gone) {
        stage.ledger.find("a deleted service stays", role.name, status);
        stage.patch(SERVICE, role.name, json!({"metadata": {"finalizers": null}}));
    }
    stage.delete(PATCH, role.name);
    (stored.folder.spec, stored.folder.patch) = (None, None);
}

/// Loses the service and its patch, but not the release, and applies the saved manifests.
pub fn restore(stage: &Stage, role: &Role, stored: &mut Stored, random: &mut Rng) {
    let saved = stored.folder.clone();
    if stage.list("Secret", role.name, "ops.shturval.tech%2Frejected").is_empty() {
        allow_another_try(stage, role, stored);
    }
    // Only a release that was built with the patch can tell that it is missing.
    let has_late_patch = saved.patch.is_some() && calm::check(stage, role, &saved).is_ok() && !saved.is_leaving();
    stage.patch(
        SERVICE,
        role.name,
        json!({"metadata": {"annotations": {"ops.shturval.tech/deletion-policy": "Orphan"}}}),
    );
    remove(stage, role, stored);
    if has_late_patch {
        stage.ledger.note(role.name, "is back without its patch");
        write(stage, role, File::Service, &saved);
        stored.folder.spec.clone_from(&saved.spec);
        stage.pause(Duration::from_secs(random.u64(1..15)));
    }
    apply(stage, role, stored, &saved, random);
}
