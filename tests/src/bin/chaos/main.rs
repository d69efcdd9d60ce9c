//! Changes services at random while things break, and checks the operator throughout from the audit log.
//! Arguments: the seed and the number of faults. The seed fixes the choices, but what they hit depends on timing.

mod audit;
mod calm;
mod cast;
mod faults;
mod ledger;
mod permissions;
mod readiness;
mod revisions;
mod stage;
mod user;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Scope;
use std::time::Duration;

use fastrand::Rng;
use shturval_tests::*;

use self::cast::{Folder, PASSWORD, Trait};
use self::faults::{FAULTS, Fault, Strike};
use self::stage::Stage;

/// After so many faults, every service has to come right.
const ROUND: usize = 100;
/// For so many faults, a third of the kinds are left out. Some harm needs time, which a restart would cut short.
const MOOD: usize = 34;
/// Edits come in bursts, with a pause in which they settle.
const FAULTS_PER_BURST: usize = 5;
/// What the operator logs after a panic of its own. A plugin's is worded differently.
const PANIC: &str = " panicked and is ";
/// The user's object of the CRD.
const THING: &str = "precious";

fn main() -> ExitCode {
    let arguments: Vec<usize> = std::env::args().skip(1).map(|number| number.parse().unwrap()).collect();
    let [seed, faults] = arguments[..] else { panic!("usage: chaos SEED FAULTS") };
    let (stage, is_over) = (&Stage::start(), &AtomicBool::new(false));
    let has_ended = std::thread::scope(|scope| {
        scope.spawn(|| audit::follow(stage, is_over));
        let ended = catch_unwind(AssertUnwindSafe(|| play(stage, &mut Rng::with_seed(seed as u64), faults)));
        is_over.store(true, Ordering::SeqCst);
        ended.is_ok()
    });

    check_log(stage);

    let (ledger, folder) = (&stage.ledger, keep_logs(stage, seed));
    println!("seed {seed}: {:?}\nthe operator has made {:?}", ledger.faults.lock(), ledger.seen.lock());
    if has_ended && ledger.findings.lock().is_empty() {
        println!("chaos result: ok. {} faults, and no finding", count(stage));
        return ExitCode::SUCCESS;
    }
    println!("chaos result: FAILED. {} faults, {:?}; the logs are in {folder}", count(stage), ledger.findings.lock());
    ExitCode::FAILURE
}

fn count(stage: &Stage) -> usize {
    stage.ledger.faults.lock().values().sum()
}

fn play(stage: &Stage, random: &mut Rng, faults: usize) {
    install(stage, random);
    while count(stage) < faults {
        let goal = faults.min(count(stage) + ROUND);
        stage.is_calm.store(false, Ordering::SeqCst);
        std::thread::scope(|scope| {
            round(stage, scope, random, goal);
            stage.ledger.note("", "the calm begins");
            stage.is_calm.store(true, Ordering::SeqCst);
        });
        if !calm::converge(stage, random) {
            return;
        }
    }
    check_shutdown(stage);
}

/// Brings all services up, and gives the CRD an object.
fn install(stage: &Stage, random: &mut Rng) {
    stage.is_calm.store(true, Ordering::SeqCst);
    for role in &stage.cast {
        user::request(stage, role, &mut stage.folders[role.name].lock(), &Folder::first(role), random);
    }
    assert!(calm::converge(stage, random), "the services have not come up");
    stage.apply(&json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": THING}}));
    for role in stage.cast.iter().filter(|role| role.has(Trait::Manual)) {
        let mut folder = Folder::first(role);
        folder.spec.iter_mut().for_each(|spec| spec.mode = "manual");
        user::request(stage, role, &mut stage.folders[role.name].lock(), &folder, random);
    }
}

/// Edits and strikes until the run has had `goal` faults.
fn round<'a>(stage: &'a Stage, scope: &'a Scope<'a, '_>, random: &mut Rng, goal: usize) {
    while count(stage) < goal {
        let kinds: Vec<_> = FAULTS.iter().filter(|_| random.usize(..3) > 0).collect();
        let lots: Vec<_> = kinds.iter().flat_map(|kind| std::iter::repeat_n(*kind, kind.weight)).collect();
        for step in (0..MOOD).take_while(|_| count(stage) < goal) {
            if step % FAULTS_PER_BURST == 0 {
                edit(stage, scope, random);
            }
            random.choice(&lots).into_iter().for_each(|fault| strike(stage, scope, fault, random.fork()));
            std::thread::sleep(Duration::from_millis(random.u64(..300)));
        }
    }
}

/// Changes most of the services that are at rest, and few of the others, so that most changes run their course.
fn edit<'a>(stage: &'a Stage, scope: &'a Scope<'a, '_>, random: &mut Rng) {
    for role in &stage.cast {
        let mut random = random.fork();
        let percent = match role.has(Trait::Critical) {
            // Its dependents wait while it changes.
            true => 15,
            false if calm::is_at_rest(stage, role) => 70,
            false => 10,
        };
        if random.usize(..100) < percent {
            let change =
                move |mut stored: parking_lot::MutexGuard<_>| user::change(stage, role, &mut stored, &mut random);
            scope.spawn(move || stage.folders[role.name].try_lock().map(change));
        }
    }
    // Until the edits have been sent and nearly settled.
    std::thread::sleep(Duration::from_secs(1));
}

/// Returns once the fault has hit or missed. What it has broken may stay so for longer.
fn strike<'a>(stage: &'a Stage, scope: &'a Scope<'a, '_>, fault: &'static Fault, mut random: Rng) {
    let (landed, landing) = std::sync::mpsc::channel();
    scope.spawn(move || (fault.strike)(&Strike { stage, landed, name: fault.name }, &mut random));
    let _ = landing.recv();
}

/// The operator has to end cleanly, leave nothing behind, and have lost nothing.
fn check_shutdown(stage: &Stage) {
    let (ledger, mut operator) = (&stage.ledger, stage.world.operator());
    operator.process.terminate();
    let status = eventually("the operator has ended", || operator.process.exit_status().ok_or("running"));
    if !status.success() {
        ledger.find("the operator fails to stop", "", status);
    }
    for helm in stage.helms.lock().iter().filter(|id| faults::is_helm(**id)) {
        ledger.find("a Helm process is left", "", helm);
    }
    let files = ["", "shturval"].iter().flat_map(|folder| std::fs::read_dir(operator.home.join(folder))).flatten();
    let mut left: BTreeSet<_> = files.flatten().map(|file| file.file_name().into_string().unwrap()).collect();
    left.retain(|name| !["repositories.yaml", "shturval", "charts", "compiled"].contains(&name.as_str()));
    if !left.is_empty() {
        ledger.find("temporary files are left", "", format!("{left:?}"));
    }
    if stage.find("Thing", THING).is_none() {
        ledger.find("a user's object is lost", "things", THING);
    }
}

fn check_log(stage: &Stage) {
    let log = stage.world.operator().process.log() + &stage.twin_log();
    for (part, kind) in [(PANIC, "the operator panics"), (PASSWORD, "a password is shown")] {
        log.lines().find(|line| line.contains(part)).into_iter().for_each(|line| stage.ledger.find(kind, "", line));
    }
}

/// Returns the folder that they are in.
fn keep_logs(stage: &Stage, seed: usize) -> String {
    let folder = source(&format!("target/chaos/{seed}"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("journal.log"), stage.ledger.journal()).unwrap();
    std::fs::write(folder.join("operator.log"), stage.world.operator().process.log()).unwrap();
    std::fs::write(folder.join("twin.log"), stage.twin_log()).unwrap();
    std::fs::copy(stage.world.audit_log(), folder.join("audit.log")).unwrap();
    folder.display().to_string()
}
