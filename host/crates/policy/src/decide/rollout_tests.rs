//! One row for each rule of rollouts. A row tells a story of several passes.

use kube::ResourceExt;
use shturval_api::{Blocker, Mode, Reason, RollbackPolicy, names};

use super::story::{Story, degraded, progressing};
use crate::action::{Monitoring, Outcome};
use crate::fixtures::{Case, Edit, MINUTE};
use crate::reading::Reading;
use crate::release::State;

type Row = (&'static str, fn(Story) -> Story, &'static str);

fn check(rows: &[Row]) {
    for (what, story, expected) in rows {
        assert_eq!(story(Story::new()).summary(), *expected, "{what}");
    }
}

const VERIFYING: &str = "upgrade => RolloutVerifying, Verifying 2";
const VERIFIED: &str = "upgrade => ready, Verified 2";
const REJECTED: &str = "upgrade, go back to 1 => RolloutRejected, Rejected 2";

#[test]
fn an_upgrade_has_to_become_healthy_in_time_and_stay_so() {
    check(&[
        ("it is healthy when the option comes", |it| it.healthy(1), "=> ready, Verified 1"),
        ("it is not", |it| it.run(degraded(), 500), "=> ready"),
        ("during the soak", |it| it.upgrade().healthy(19), VERIFYING),
        ("after it", |it| it.upgrade().healthy(21), VERIFIED),
        ("it is slow", |it| it.upgrade().run(progressing(), 59).healthy(21), VERIFIED),
        ("it is Degraded at first", |it| it.upgrade().run(degraded(), 59).healthy(21), VERIFIED),
        ("it is too slow", |it| it.upgrade().run(progressing(), 61), REJECTED),
        ("it turns Degraded", |it| it.upgrade().healthy(15).run(degraded(), 3), REJECTED),
        ("only for a moment", |it| it.upgrade().healthy(15).run(degraded(), 1).healthy(19), VERIFYING),
        ("it starts again", |it| it.upgrade().healthy(15).run(progressing(), 1).healthy(19), VERIFYING),
        ("it flaps", |it| (0..7).fold(it.upgrade(), |it, _| it.healthy(10).run(progressing(), 10)), REJECTED),
        ("Helm fails", |it| it.helm_ends(State::Failed).upgrade().healthy(1), REJECTED),
        (
            "and atomic does not go back as well",
            |it| it.edit(|it| it.extra_arg("atomic", "")).helm_ends(State::Failed).upgrade().healthy(1),
            REJECTED,
        ),
        (
            "a transform gives other values for the same inputs",
            |it| it.healthy(1).edit(|it| Case { transformed: Some(7), ..it }).run(degraded(), 70),
            REJECTED,
        ),
        ("the option comes with the change", |it| it.replicas(3).healthy(1).run(degraded(), 9), REJECTED),
        ("that waits for a verdict", |it| it.replicas(3).run(Reading::Pending, 9), "=> Postpone(10s)"),
        (
            "the operator keeps restarting",
            |it| (0..4).fold(it.upgrade(), |it, _| it.run(degraded(), 17).restart()),
            REJECTED,
        ),
        ("a restart begins the soak anew", |it| it.upgrade().healthy(15).restart().healthy(15), VERIFYING),
    ]);
}

#[test]
fn the_tests_of_a_chart_count_only_if_they_are_asked_for() {
    fn failing(story: Story) -> Story {
        Story { fails_tests: true, ..story }
    }
    fn tested(story: Story) -> Story {
        story.annotate(names::ROLLOUT_TEST, "true")
    }
    check(&[
        ("they are not", |it| failing(it).upgrade().healthy(21), VERIFIED),
        ("they pass", |it| tested(it).upgrade().healthy(21), "upgrade, test => ready, Verified 2"),
        ("they wait for health", |it| tested(it).upgrade().run(progressing(), 9), VERIFYING),
        (
            "they fail",
            |it| failing(tested(it)).upgrade().healthy(1),
            "upgrade, test, go back to 1 => RolloutRejected, Rejected 2",
        ),
        (
            "in a first install",
            |it| Story { revisions: Vec::new(), ..failing(tested(it)) }.healthy(99),
            "install, test => RolloutFailed, Verifying 1",
        ),
    ]);
}

#[test]
fn some_things_are_never_rolled_back() {
    fn named_as_operator(case: Case) -> Case {
        case.annotate(names::WANTED_RELEASE, "web").service(|it| it.metadata.name = Some(names::OWN_SERVICE.into()))
    }
    check(&[
        (
            "without the option",
            |it| it.annotate(names::ROLLBACK, "off").upgrade().run(degraded(), 500),
            "upgrade => ready",
        ),
        (
            "once it is turned off",
            |it| it.upgrade().run(degraded(), 50).annotate(names::ROLLBACK, "off").run(degraded(), 500),
            "upgrade => ready",
        ),
        ("a first install", |it| Story { revisions: Vec::new(), ..it }.run(degraded(), 500), "install => ready"),
        ("a rollback", |it| it.upgrade().run(degraded(), 500), REJECTED),
        ("the operator itself", |it| it.edit(named_as_operator).upgrade().run(degraded(), 500), "upgrade => ready"),
        (
            "not even on request",
            |it| it.edit(named_as_operator).upgrade().annotate(names::ROLLBACK_TO, "1/a").healthy(1),
            "upgrade => RollbackRefused",
        ),
        (
            "ill health after the soak",
            |it| it.upgrade().healthy(21).run(degraded(), 500).restart().run(degraded(), 99),
            VERIFIED,
        ),
        (
            "without a verified revision",
            |it| it.run(degraded(), 1).replicas(3).run(degraded(), 500),
            "upgrade => RolloutFailed, Verifying 2",
        ),
        ("which may yet recover", |it| it.run(degraded(), 1).replicas(3).run(degraded(), 500).healthy(21), VERIFIED),
        (
            "to what was verified before mode manual",
            |it| {
                let manual = it.healthy(1).edit(|it| it.mode(Mode::Manual)).healthy(1).by_hand(7);
                manual.edit(|it| it.mode(Mode::Auto)).replicas(3).run(degraded(), 500)
            },
            "upgrade => RolloutFailed, Verifying 3",
        ),
        (
            "a newer spec replaces the rollout",
            |it| it.upgrade().run(degraded(), 59).replicas(4).run(degraded(), 59).healthy(21),
            "upgrade, upgrade => ready, Verified 3",
        ),
        (
            "and fails back to the verified one",
            |it| it.upgrade().run(degraded(), 59).replicas(4).run(degraded(), 61),
            "upgrade, upgrade, go back to 1 => RolloutRejected, Rejected 3",
        ),
        (
            "a return to the verified inputs",
            |it| it.upgrade().replicas(2).run(degraded(), 500),
            "upgrade, upgrade => ready",
        ),
        (
            "an upgrade that was cut off",
            |it| it.helm_ends(State::PendingUpgrade).upgrade().helm_ends(State::Deployed).restart().healthy(330),
            "upgrade, mark 2 failed, upgrade => ready, Verified 3",
        ),
    ]);
}

#[test]
fn the_clock_stops_while_there_is_no_telling_and_says_so() {
    let stopped: [(Edit, Reading, &str); 5] = [
        (|it| it, Reading::Unknown("plugin p has trapped".into()), "plugin p has trapped"),
        (|it| it, Reading::new(&Default::default(), Some("network")), "its dependency network"),
        (Case::hooks_not_ready, degraded(), "plugin p is loading"),
        (|it| it.annotate(names::SUSPEND, "true"), degraded(), "the service is suspended"),
        (|it| it.annotate(names::ROLLOUT_SOAK, "soon"), degraded(), "annotation ops.shturval.tech/rollout-soak"),
    ];
    for (edit, reading, cause) in stopped {
        let mut story = Story::new().upgrade().run(degraded(), 50).edit(edit).run(reading, 500);
        let message = story.message();
        assert!(message.contains(&format!("the clock is stopped, because {cause}")), "{message}");
        let mend = |case: Case| Case { hooks: crate::desired::HooksState::Working, ..case };
        let story = story.edit(mend).annotate(names::SUSPEND, "false").annotate(names::ROLLOUT_SOAK, "20s");
        let story = story.run(degraded(), 8);
        assert_eq!(story.log, ["upgrade"], "{cause}");
        assert_eq!(story.run(degraded(), 4).summary(), REJECTED, "{cause}");
    }
    // What a dependency has broken needs time to recover too.
    let excused = Story::new().upgrade().healthy(15).run(Reading::new(&Default::default(), Some("network")), 99);
    assert_eq!(excused.run(degraded(), 30).healthy(21).summary(), VERIFIED);
}

#[test]
fn rejected_inputs_are_not_tried_again_until_they_change_or_somebody_asks() {
    const AGAIN: &str = "upgrade, go back to 1, upgrade => ready, Verified 4";
    check(&[
        ("after a restart", |it| it.rejected().restart().healthy(500), REJECTED),
        ("without the option", |it| it.rejected().annotate(names::ROLLBACK, "off").healthy(9), REJECTED),
        (
            "an edit that changes no input",
            |it| it.rejected().edit(|it| it.patched(None).service(|it| it.spec.iscritical = true)).healthy(9),
            REJECTED,
        ),
        ("a plugin is out of order", |it| it.rejected().edit(Case::hooks_not_ready).healthy(9), REJECTED),
        ("other values", |it| it.rejected().replicas(4).healthy(21), AGAIN),
        ("other arguments", |it| it.rejected().edit(|it| it.extra_arg("no-hooks", "")).healthy(21), REJECTED),
        (
            "the edit is taken back",
            |it| it.rejected().replicas(2).healthy(1),
            "upgrade, go back to 1 => ready, Verified 3",
        ),
        ("and made again", |it| it.rejected().replicas(2).healthy(1).replicas(3).healthy(21), AGAIN),
        (
            "it was only gone for a moment",
            |it| {
                let mut story = it.rejected().replicas(2);
                story.case.timing.caution = Some(MINUTE);
                story.healthy(1).replicas(3).healthy(1)
            },
            REJECTED,
        ),
        ("retry", |it| it.rejected().annotate(names::RETRY, "1").healthy(21), AGAIN),
        ("one from before", |it| it.annotate(names::RETRY, "1").rejected().restart().healthy(9), REJECTED),
        ("force", |it| it.rejected().annotate(names::FORCE, "1").healthy(21), AGAIN),
        (
            "each acts once",
            |it| it.rejected().annotate(names::RETRY, "1").run(degraded(), 500).restart().healthy(9),
            "upgrade, go back to 1, upgrade, go back to 3 => RolloutRejected, Rejected 4",
        ),
        (
            "an upgrade by hand is drift",
            |it| it.rejected().by_hand(3).healthy(1),
            "upgrade, go back to 1, go back to 1 => RolloutRejected, Rejected 2",
        ),
        ("unless that is tolerated", |it| it.rejected().annotate(names::DRIFT, "warn").by_hand(3).healthy(1), REJECTED),
    ]);
    let mut story = Story::new().rejected();
    assert!(story.message().ends_with("revision 2 is rejected: it was not healthy in time: it is down (plugin p)"));
    assert_eq!(story.case.decide().monitoring, Monitoring::Follow);
    assert_eq!(story.case.snapshot.history.rollback_targets(), [3, 1]);
}

#[test]
fn each_value_of_force_and_rollback_to_acts_once() {
    fn off(story: Story) -> Story {
        story.annotate(names::ROLLBACK, "off")
    }
    fn back(story: Story, value: &str) -> Story {
        story.annotate(names::ROLLBACK_TO, value).healthy(1)
    }
    fn force(story: Story, value: &str) -> Story {
        story.annotate(names::FORCE, value).healthy(1)
    }
    check(&[
        ("force", |it| force(off(it), "a").restart().healthy(9), "upgrade => ready"),
        ("another value", |it| force(force(force(off(it), "a"), "b"), "a"), "upgrade, upgrade, upgrade => ready"),
        ("an install is enough", |it| force(Story { revisions: Vec::new(), ..off(it) }, "a"), "install => ready"),
        ("it is verified too", |it| force(it.healthy(1), "a").run(degraded(), 500).restart().healthy(9), REJECTED),
        ("rollback-to", |it| back(off(it).upgrade(), "1/a").restart().healthy(9), REJECTED),
        (
            "and then an edit",
            |it| back(off(it).upgrade(), "1/a").replicas(4).healthy(1).restart().healthy(1),
            "upgrade, go back to 1, upgrade => ready",
        ),
        (
            "and then another",
            |it| back(back(off(it).upgrade(), "1/a"), "2/b"),
            "upgrade, go back to 1, go back to 2 => RolloutRejected, Rejected 3",
        ),
        ("it repeats no force", |it| back(force(off(it), "a"), "1/a").healthy(9), REJECTED),
        (
            "what it has left is no longer one to go back to",
            |it| back(it.upgrade().healthy(21), "1/a").replicas(4).run(degraded(), 61),
            "upgrade, go back to 1, upgrade, go back to 3 => RolloutRejected, Rejected 4",
        ),
        ("no such revision", |it| back(off(it), "2/a"), "=> RollbackRefused"),
        (
            "it does not act once there is",
            |it| back(off(it), "2/a").upgrade().replicas(4).healthy(1),
            "upgrade, upgrade => ready",
        ),
    ]);
    assert_eq!(off(Story::new()).upgrade().healthy(1).case.snapshot.history.previous(), Some(1));
    assert_eq!(Story::new().rejected().case.snapshot.history.previous(), None);
    assert_eq!(Story::new().upgrade().replicas(4).healthy(21).case.snapshot.history.previous(), Some(1));
}

fn atomic(story: Story) -> Story {
    story.annotate(names::ROLLBACK, "off").edit(|it| it.extra_arg("atomic", "")).helm_ends(State::Failed)
}

#[test]
fn atomic_stops_after_three_failures_of_the_same_inputs() {
    check(&[
        (
            "an upgrade",
            |it| atomic(it).upgrade().healthy(9).restart().healthy(9),
            "upgrade, upgrade, upgrade => RetriesExhausted, Rejected 6",
        ),
        (
            "an install",
            |it| Story { revisions: Vec::new(), ..atomic(it) }.healthy(9),
            "install, install, install => RetriesExhausted",
        ),
        (
            "an upgrade with a restart after each failure",
            |it| (0..9).fold(atomic(it).upgrade(), |it, _| it.restart().healthy(1)),
            "upgrade, upgrade, upgrade => RetriesExhausted, Rejected 6",
        ),
        (
            "an install that was given up before a restart",
            |it| Story { revisions: Vec::new(), ..atomic(it) }.healthy(9).restart().healthy(9),
            "install, install, install => RetriesExhausted",
        ),
        (
            "until it is given more time",
            |it| {
                let exhausted = atomic(it).upgrade().healthy(9);
                exhausted.helm_ends(State::Deployed).edit(|it| it.extra_arg("timeout", "9m")).healthy(1)
            },
            "upgrade, upgrade, upgrade, upgrade => ready",
        ),
        (
            "until there is an edit",
            |it| atomic(it).upgrade().healthy(9).helm_ends(State::Deployed).replicas(4).healthy(1),
            "upgrade, upgrade, upgrade, upgrade => ready",
        ),
    ]);
}

#[test]
fn the_failures_of_an_install_count_only_against_the_same_install() {
    const TRIED_AGAIN: &str = "install, install, install, install => ready";
    fn given_up(story: Story) -> Story {
        let failed = Story { revisions: Vec::new(), ..atomic(story).replicas(3) }.healthy(9);
        Story { revisions: Vec::new(), ..failed }.helm_ends(State::Deployed).healthy(1)
    }
    fn and_back(story: Story, mode: Mode) -> Story {
        story.edit(|it| it.mode(mode)).healthy(1).restart().edit(|it| it.mode(Mode::Auto)).healthy(1)
    }
    check(&[
        ("not after mode manual", |it| and_back(given_up(it), Mode::Manual), TRIED_AGAIN),
        ("not after mode absent", |it| and_back(given_up(it), Mode::Absent), TRIED_AGAIN),
        (
            "not after an edit that failed before a revision",
            |it| {
                let failure = Outcome::Failed(Blocker::new(Reason::ErrorRenderManifests, "no"));
                given_up(it).replicas(4).edit(|it| it.tried(failure)).restart().replicas(3).healthy(1)
            },
            TRIED_AGAIN,
        ),
        (
            "not against an upgrade of what was installed by hand",
            |it| Story { revisions: Story::new().revisions, ..given_up(it) }.restart().healthy(1),
            "install, install, install, upgrade => ready",
        ),
        ("not after a new force", |it| given_up(it).restart().annotate(names::FORCE, "1").healthy(1), TRIED_AGAIN),
        (
            "still when force is removed",
            |it| {
                let forced = given_up(it.annotate(names::FORCE, "1"));
                forced.edit(|it| it.service(|it| _ = it.annotations_mut().remove(names::FORCE))).restart().healthy(1)
            },
            "install, install, install => RetriesExhausted",
        ),
    ]);
}

#[test]
fn a_suspended_service_is_only_judged() {
    fn suspended(story: Story) -> Story {
        story.healthy(1).annotate(names::SUSPEND, "incident")
    }
    check(&[
        ("nothing waits", |it| suspended(it).healthy(1), "=> ready, Verified 1"),
        ("an upgrade", |it| suspended(it).upgrade(), "=> Suspended, Verified 1"),
        ("force", |it| suspended(it).annotate(names::FORCE, "a").healthy(1), "=> Suspended, Verified 1"),
        ("an uninstall", |it| suspended(it).edit(Case::deleted).healthy(1), "=> Suspended"),
        (
            "a rollback",
            |it| suspended(it.upgrade()).annotate(names::ROLLBACK_TO, "1/a").healthy(1),
            "upgrade => Suspended, Rejected 2",
        ),
        (
            "it does not reject a fix that comes meanwhile",
            |it| {
                let asked = suspended(it.upgrade()).annotate(names::ROLLBACK_TO, "1/a").healthy(1);
                asked.replicas(4).healthy(1).annotate(names::SUSPEND, "false").healthy(21)
            },
            "upgrade, upgrade => ready, Verified 3",
        ),
        ("it is resumed", |it| suspended(it).upgrade().annotate(names::SUSPEND, "false").healthy(1), VERIFYING),
    ]);
    for edit in [|it| it, Case::other_values, Case::deleted] as [Edit; 3] {
        assert_eq!(suspended(Story::new()).edit(edit).case.decide().monitoring, Monitoring::JudgeOnly);
    }
}

#[test]
fn the_flag_is_the_default_and_a_misspelt_annotation_holds_changes_back() {
    fn by_flag(mut story: Story) -> Story {
        story.case.snapshot.default_rollback = RollbackPolicy::Auto;
        story.edit(|it| it.service(|it| _ = it.metadata.annotations.as_mut().unwrap().remove(names::ROLLBACK)))
    }
    check(&[
        ("the flag", |it| by_flag(it).rejected(), REJECTED),
        ("nothing is to change", |it| it.annotate(names::ROLLBACK, "on").healthy(1), "=> ErrConvertParams"),
        ("something is", |it| it.annotate(names::ROLLBACK, "on").upgrade(), "=> ErrConvertParams"),
    ]);
}
