//! One row for each rule of the decision.

use shturval_api::{Reason, names};

use super::*;
use crate::action::{Change, Deploy, FollowUp, Outcome, Recovery};
use crate::desired::HooksState;
use crate::fixtures::{Case, Edit, MINUTE};
use crate::history::Writer;

pub(super) fn describe(action: &Action) -> String {
    match action {
        Action::Blocked(blocker) => blocker.reason.to_string(),
        Action::Keep(keep) => {
            let warnings: String = keep.warnings.iter().map(|warning| format!(", {}", warning.reason)).collect();
            format!("keep {}{warnings}", format!("{:?}", keep.comparison).split('(').next().unwrap())
        }
        Action::RemoveFinalizer(keep) => format!("let go: {}", keep.unwrap_or("it is gone")),
        Action::Change(Change::Deploy(Deploy { difference, versions, .. })) => match difference {
            Some(difference) => format!("upgrade to {versions}: {difference}").replace('"', ""),
            None => format!("install {versions}").replace('"', ""),
        },
        Action::Change(Change::Recover(Recovery::RollBack(revision, _))) => format!("roll back to {revision}"),
        Action::Change(Change::Recover(Recovery::Discard(revision))) => format!("discard {revision}"),
        Action::Change(Change::Recover(Recovery::MarkFailed(revision))) => format!("mark {revision} failed"),
        Action::Change(Change::Recover(Recovery::Resume(it))) => {
            format!("resume {}{}", it.revision.revision, if it.is_wanted { "" } else { ", unwanted" })
        }
        Action::Change(Change::RollBack(rollback)) => format!("go back to {}", rollback.target),
        Action::Change(Change::Test(..)) => "test".into(),
        Action::Change(Change::Uninstall(_)) => "uninstall".into(),
        Action::Change(Change::FollowUp(FollowUp::AfterDeploy(_, event))) => {
            format!("after {} {}", event.operation, event.key)
        }
        Action::Change(Change::FollowUp(FollowUp::FinishUninstall { event, waits_for_objects })) => {
            format!("finish {}{}", event.key, if *waits_for_objects { ", waiting" } else { "" })
        }
        Action::Change(Change::FollowUp(FollowUp::Purge(_))) => "purge".into(),
        Action::Change(Change::FollowUp(FollowUp::AfterRemoval(event))) => {
            format!("after removal of {}", event.version)
        }
        Action::Postpone(_) | Action::LeaveAlone | Action::ConfirmAbsent => format!("{action:?}"),
    }
}

/// Each row changes a service whose one revision is deployed as it should be.
fn check(rows: &[(&str, Edit, &str)]) {
    for (what, edit, expected) in rows {
        assert_eq!(describe(&edit(Case::new("deployed")).decide().action), *expected, "{what}");
    }
}

fn moved_by_hand(case: Case) -> Case {
    case.passed().release(|release| release.version = "1.3.0".into())
}

/// Flux has installed the tag `1.0.0_7`.
fn by_flux(case: Case) -> Case {
    case.version("1.0.0+7").release(|it| {
        it.version = "1.0.0+0123456789ab".into();
        it.objects.push(r#"{"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "web"}}}"#.into());
    })
}

#[test]
fn a_deployed_release_changes_only_when_it_differs() {
    check(&[
        ("within a range", |it| it, "keep Same"),
        ("the same version", |it| it.version("1.2.0"), "keep Same"),
        ("a v prefix", |it| it.version("v1.2.0"), "keep Same"),
        ("any version", |it| it.version(""), "keep Same"),
        ("another version", |it| it.version("1.3.0"), "upgrade to 1.3.0: the version differs"),
        ("another chart", |it| it.release(|it| it.chart = "api".into()), "upgrade to ^1: the chart differs"),
        ("other values", Case::other_values, "upgrade to 1.2.0: the values differ"),
        (
            "a plugin is gone",
            |it| it.label(names::TRANSFORMS_LABEL, "abc"),
            "upgrade to 1.2.0: the plugins that transform its objects differ",
        ),
        ("an argument is ignored", |it| it.extra_arg("set", "a"), "keep Same, ExtraArgIgnored"),
    ]);
}

#[test]
fn what_was_done_by_hand_is_put_back_unless_the_drift_policy_leaves_it() {
    check(&[
        ("another version", moved_by_hand, "upgrade to 1.2.0: the version differs"),
        ("under warn", |it| moved_by_hand(it).annotate(names::DRIFT, "warn"), "keep Tolerated"),
        ("under ignore", |it| moved_by_hand(it).annotate(names::DRIFT, "ignore"), "keep Tolerated"),
        (
            "and then an edit",
            |it| moved_by_hand(it).annotate(names::DRIFT, "warn").other_values(),
            "upgrade to 1.3.0: the values differ",
        ),
        ("an uninstall", |it| it.passed().history(""), "install 1.2.0"),
        ("an uninstall, and an edit", |it| it.passed().history("").other_values(), "install 1.2.0"),
        ("an uninstall, and another range", |it| it.passed().history("").version("^2"), "install ^2"),
        (
            "an uninstall, and another chart",
            |it| it.passed().history("").service(|it| it.spec.chart = "api".into()),
            "install ^1",
        ),
    ]);
}

#[test]
fn every_state_that_helm_can_leave_has_a_way_out() {
    fn failed_rollback() -> Outcome {
        Outcome::Failed(Blocker::new(Reason::ErrorRollbackService, "a hook has failed"))
    }
    check(&[
        ("nothing", |it| it.history(""), "install ^1"),
        ("history kept", |it| it.history("uninstalled"), "install ^1"),
        ("a first install failed", |it| it.history("failed"), "install ^1"),
        ("an upgrade failed", |it| it.history("deployed failed"), "upgrade to 1.2.0: the newest revision failed"),
        (
            "its base is gone",
            |it| it.history("failed").release(|it| it.is_upgrade = true),
            "upgrade to ^1: the newest revision failed",
        ),
        ("at work", |it| it.history("deployed pending-upgrade"), "ReleasePending"),
        ("ours, cut off", |it| it.history("deployed pending-upgrade").written_by(Writer::Gone), "resume 2"),
        (
            "ours, and no longer wanted",
            |it| it.history("deployed pending-upgrade").other_values().written_by(Writer::Gone),
            "resume 2, unwanted",
        ),
        (
            "another operator's, however old",
            |it| it.history("deployed pending-upgrade").written_by(Writer::Alive).after(60 * MINUTE),
            "ReleasePending",
        ),
        ("without a Lease", |it| it.history("deployed pending-upgrade").written_by(Writer::Unknown), "ReleasePending"),
        (
            "without a Lease, and stale",
            |it| it.history("deployed pending-upgrade").written_by(Writer::Unknown).after(5 * MINUTE),
            "resume 2",
        ),
        ("a stale upgrade", |it| it.history("deployed pending-upgrade").after(5 * MINUTE), "roll back to 1"),
        ("a stale rollback", |it| it.history("deployed failed pending-rollback").after(6 * MINUTE), "roll back to 1"),
        (
            "the rollback has failed",
            |it| it.history("deployed pending-rollback").after(6 * MINUTE).tried(failed_rollback()),
            "mark 2 failed",
        ),
        ("a stale install", |it| it.history("deployed pending-install").after(6 * MINUTE), "mark 2 failed"),
        ("nothing to go back to", |it| it.history("failed pending-upgrade").after(6 * MINUTE), "mark 2 failed"),
        ("uninstalling", |it| it.history("uninstalling").after(Duration::ZERO), "ReleasePending"),
        ("a stale uninstall", |it| it.history("uninstalling"), "upgrade to 1.2.0: an uninstall was not finished"),
        ("the same, of what never worked", |it| it.history("uninstalling@0"), "install ^1"),
        ("it was called off", |it| it.history("superseded"), "upgrade to 1.2.0: no revision is deployed"),
    ]);
    let Action::Blocked(wait) = Case::new("pending-install").decide().action else { panic!("it does not wait") };
    assert_eq!(wait.retry, Some(4 * MINUTE));
}

#[test]
fn nothing_is_deployed_from_a_spec_or_a_release_that_is_in_doubt() {
    check(&[
        ("an invalid version", |it| it.version("latest"), "ErrConvertParams"),
        ("an invalid argument", |it| it.extra_arg("wait", "maybe"), "ErrConvertParams"),
        ("another namespace", |it| it.service(|it| it.spec.namespace = "away".into()), "NamespaceChangeRefused"),
        ("a build that Flux's digest hides", by_flux, "keep Same"),
        ("another release name", |it| it.annotate(names::WANTED_RELEASE, "other"), "ReleaseNameChangeRefused"),
        ("an invalid release name", |it| it.annotate(names::WANTED_RELEASE, "Web"), "ErrConvertParams"),
        ("an unreadable release", |it| it.history("").unreadable(), "ErrCheckSscStatus"),
        ("a missing patch", |it| it.other_values().input_missing(), "PatchesMissing"),
        ("one that had no effect", Case::input_missing, "keep Same, PatchesMissing"),
        ("one that made it manual", |it| it.input_missing().label(names::MANUAL_LABEL, "true"), "PatchesMissing"),
        (
            "recovery goes on",
            |it| it.input_missing().history("deployed pending-upgrade").after(9 * MINUTE),
            "roll back to 1",
        ),
    ]);
}

#[test]
fn a_plugin_that_is_out_of_order_causes_no_upgrade() {
    fn skipped(case: Case) -> Case {
        Case { hooks: HooksState::Skipped("plugin p fails".into()), ..case.release(|it| it.values.clear()) }
    }
    fn upgraded(case: Case, times: usize) -> Case {
        (0..times).fold(case.other_values(), |case, _| case.tried(Outcome::Changed))
    }
    check(&[
        ("it is not loaded", |it| it.passed().hooks_not_ready(), "keep Unverified"),
        ("and there is an edit", |it| it.passed().other_values().hooks_not_ready(), "PluginNotReady"),
        ("or a failed revision", |it| it.passed().history("deployed failed").hooks_not_ready(), "PluginNotReady"),
        ("it is skipped", |it| skipped(it.passed()), "keep Unverified"),
        ("and the service is new", skipped, "upgrade to 1.2.0: the values differ"),
        (
            "it fails",
            |it| Case { transform_failure: Some(Blocker::new(Reason::PluginFailed, "")), ..it },
            "PluginFailed",
        ),
        ("its values have changed twice", |it| upgraded(it, 2), "upgrade to 1.2.0: the values differ"),
        ("three times", |it| upgraded(it, 3).passed(), "keep Unstable"),
        ("and then there is an edit", |it| upgraded(it, 3).version("1.2.0"), "upgrade to 1.2.0: the values differ"),
    ]);
}

#[test]
fn the_hooks_of_one_revision_run_before_the_next_is_made() {
    fn owing(case: Case) -> Case {
        case.label(names::AFTER_HOOKS_LABEL, "install.key")
    }
    check(&[
        ("they are owed", owing, "after install key"),
        ("an upgrade is due too", |it| owing(it).other_values(), "after install key"),
        ("the plugin is not loaded", |it| owing(it.passed()).hooks_not_ready(), "keep Unverified"),
        ("the revision has failed", |it| owing(it.history("failed")), "install ^1"),
    ]);
}

#[test]
fn an_uninstall_goes_through_its_stages() {
    fn absent(case: Case) -> Case {
        case.mode(Mode::Absent)
    }
    check(&[
        ("it is asked for", absent, "uninstall"),
        ("by a patch", |it| it.patched(Some(Mode::Absent)), "uninstall"),
        ("the version plays no part", |it| absent(it).version("latest"), "uninstall"),
        ("the arguments do", |it| absent(it).extra_arg("wait", "maybe"), "ErrorConvertParams"),
        (
            "so does the deletion policy",
            |it| it.deleted().annotate(names::DELETION_POLICY, "orphan"),
            "ErrorConvertParams",
        ),
        (
            "of the operator itself",
            |it| absent(it).service(|it| it.metadata.name = Some(names::OWN_SERVICE.into())),
            "ServiceIsCritical",
        ),
        ("a patch is missing", |it| absent(it).input_missing(), "PatchesMissing"),
        ("a hook is not loaded", |it| absent(it).hooks_not_ready(), "PluginNotReady"),
        ("the release is unreadable", |it| it.deleted().history("").unreadable(), "ErrorCheckSscStatus"),
        ("Helm was cut off", |it| absent(it).history("uninstalling@1"), "uninstall"),
        ("Helm has ended", |it| absent(it).history("uninstalled@1"), "finish key, waiting"),
        (
            "under Delete",
            |it| it.deleted().annotate(names::DELETION_POLICY, "Delete").history("uninstalled@1"),
            "finish key",
        ),
        ("the hooks have run", |it| absent(it).history("uninstalled@1").tried(Outcome::Changed), "purge"),
        ("somebody else was first", |it| absent(it.passed()).history(""), "after removal of 1.2.0"),
        ("their hooks have run", |it| absent(it.passed()).history("").tried(Outcome::Changed), "ConfirmAbsent"),
        ("there never was a release", |it| absent(it).history(""), "ConfirmAbsent"),
    ]);
}

#[test]
fn a_deleted_service_keeps_its_release_if_there_is_any_reason_to() {
    fn crd_deleted(mut case: Case) -> Case {
        case.snapshot.is_crd_deleted = true;
        case.deleted()
    }
    check(&[
        ("none", Case::deleted, "uninstall"),
        ("it has no release", |it| it.deleted().history(""), "let go: it is gone"),
        (
            "Orphan",
            |it| it.deleted().unreadable().annotate(names::DELETION_POLICY, "Orphan"),
            "let go: the deletion policy is Orphan",
        ),
        ("manual", |it| it.deleted().mode(Mode::Manual), "let go: the mode is manual"),
        ("a patch says so", |it| it.deleted().patched(Some(Mode::Manual)), "let go: a patch sets the mode to manual"),
        (
            "that patch went first",
            |it| it.patched(Some(Mode::Manual)).passed().unpatched().deleted(),
            "let go: the mode is manual",
        ),
        ("its CRD is deleted", crd_deleted, "let go: the service was only deleted along with its CRD"),
    ]);
}

#[test]
fn drift_is_repaired_only_while_the_mode_is_known_to_be_auto() {
    fn loading(mut case: Case) -> Case {
        case.timing.plugins_loading = Some(MINUTE);
        case
    }
    fn manual_patch_goes(case: Case) -> Case {
        let mut case = case.patched(Some(Mode::Manual)).passed().unpatched();
        case.timing.input_gone = Some(MINUTE);
        case
    }
    fn critical(case: Case) -> Case {
        case.service(|it| it.spec.iscritical = true)
    }
    use Monitoring::{Follow, JudgeOnly, Pause, RepairOnly, Stop};
    // With a merge that works, and with one that fails.
    let rows: [(&str, Edit, Goal, [Monitoring; 2]); 15] = [
        ("settled", Case::passed, Goal::Installed, [Follow, Follow]),
        ("new", |it| it, Goal::Installed, [Follow, Pause]),
        ("unreadable", |it| it.passed().unreadable(), Goal::Installed, [Pause, Pause]),
        ("manual", |it| it.passed().mode(Mode::Manual), Goal::Manual, [Stop, Pause]),
        ("deleted", |it| it.passed().deleted(), Goal::Uninstalled, [Stop, Pause]),
        ("no longer manual", |it| it.mode(Mode::Manual).passed().mode(Mode::Auto), Goal::Installed, [Follow, Pause]),
        (
            "and due for an upgrade",
            |it| it.mode(Mode::Manual).passed().mode(Mode::Auto).other_values().passed(),
            Goal::Installed,
            [JudgeOnly, Pause],
        ),
        ("critical and deleted", |it| critical(it.passed()).deleted(), Goal::Uninstalled, [Follow, Follow]),
        ("critical and absent", |it| critical(it).mode(Mode::Absent).passed(), Goal::Uninstalled, [Follow, Follow]),
        ("without a release", |it| critical(it).history("").mode(Mode::Absent), Goal::Uninstalled, [Stop, Pause]),
        (
            "after manual",
            |it| critical(it).mode(Mode::Manual).passed().mode(Mode::Absent).passed(),
            Goal::Uninstalled,
            [Stop, Pause],
        ),
        ("a plugin loads", |it| loading(it.passed()), Goal::Unknown, [RepairOnly, RepairOnly]),
        ("it loads for a new service", loading, Goal::Unknown, [Pause, Pause]),
        ("a manual patch goes", manual_patch_goes, Goal::Unknown, [Pause, Pause]),
        (
            "a restore lacks it",
            |it| it.input_missing().label(names::MANUAL_LABEL, "true"),
            Goal::Installed,
            [Stop, Pause],
        ),
    ];
    for (what, edit, goal, monitoring) in rows {
        let case = edit(Case::new("deployed"));
        let (merged, failed) = (case.decide(), decide(&case.facts(), Err(&Blocker::new(Reason::PatchFailed, ""))));
        assert_eq!(
            (merged.goal, failed.goal, [merged.monitoring, failed.monitoring]),
            (goal, Goal::Unknown, monitoring),
            "{what}"
        );
    }
}
