//! A HelmRelease's options for Helm's actions, as `extraargs` and the annotations of rollouts.
//!
//! Flux has them for each action, and a service has one set for all. So what holds for only one action is left.

use serde_json::Value;
use shturval_api::names;

use crate::cli::adopt::draft::Draft;
use crate::cli::adopt::fields::Fields;

/// The operator tries a failed change again without an uninstall, creates the namespace, waits by judging health, and
/// has one set of options for all actions.
pub const NEEDLESS: [&str; 15] = [
    "install.remediation",
    "install.strategy",
    "install.createNamespace",
    "install.disableWait",
    "install.disableTakeOwnership",
    "upgrade.strategy",
    "upgrade.disableWait",
    "upgrade.disableTakeOwnership",
    "rollback.timeout",
    "rollback.disableWait",
    "rollback.cleanupOnFail",
    "rollback.recreate",
    "uninstall.timeout",
    "uninstall.disableWait",
    "test.timeout",
];

pub fn carry(spec: &mut Fields, draft: &mut Draft) {
    let timeouts = ["upgrade.timeout", "timeout", "install.timeout"];
    let timeout = timeouts.iter().find_map(|path| spec.text(path));
    if let Some(timeout) = &timeout {
        timeouts.iter().for_each(|path| _ = spec.take_if(path, timeout.as_str()));
        draft.argument("timeout", timeout);
    }
    carry_switches(spec, draft);
    carry_crds(spec, draft);
    if carry_remediation(spec, draft) | carry_tests(spec, draft) {
        draft.annotate(names::ROLLBACK, "auto");
        timeout.inspect(|timeout| draft.annotate(names::ROLLOUT_TIMEOUT, timeout));
    }
}

fn carry_switches(spec: &mut Fields, draft: &mut Draft) {
    for (field, argument) in [
        ("disableHooks", "no-hooks"),
        ("disableOpenAPIValidation", "disable-openapi-validation"),
        ("disableSchemaValidation", "skip-schema-validation"),
    ] {
        let [install, upgrade] = ["install", "upgrade"].map(|action| format!("{action}.{field}"));
        // Hooks that either action needs have to run. A check that either skips has to be skipped.
        let is_on = match field {
            "disableHooks" => *spec.peek(&install) == true && *spec.peek(&upgrade) == true,
            _ => *spec.peek(&install) == true || *spec.peek(&upgrade) == true,
        };
        if is_on {
            draft.argument(argument, true);
        }
        for action in ["install", "upgrade", "rollback", "uninstall"] {
            spec.take_if(&format!("{action}.{field}"), is_on);
        }
    }
    for (field, argument) in [("force", "force"), ("cleanupOnFail", "cleanup-on-fail")] {
        let is_on = spec.flag(&format!("upgrade.{field}")) == Some(true);
        spec.take_if(&format!("rollback.{field}"), is_on);
        if is_on {
            draft.argument(argument, true);
        }
    }
    if spec.take_if("upgrade.serverSideApply", "disabled") {
        spec.take_if("install.serverSideApply", false);
        draft.argument("server-side", false);
    }
    for (path, default) in [
        ("install.serverSideApply", Value::from(true)),
        ("upgrade.serverSideApply", "enabled".into()),
        ("upgrade.serverSideApply", "auto".into()),
        ("upgrade.preserveValues", false.into()),
        ("uninstall.keepHistory", false.into()),
        ("uninstall.deletionPropagation", "background".into()),
    ] {
        spec.take_if(path, default);
    }
}

fn carry_crds(spec: &mut Fields, draft: &mut Draft) {
    let skips_at_first =
        spec.flag("install.skipCRDs").unwrap_or(false) | (spec.text("install.crds").as_deref() == Some("Skip"));
    match (skips_at_first, spec.text("upgrade.crds").as_deref()) {
        (true, None | Some("Skip")) => draft.argument("skip-crds", true),
        (_, Some("CreateReplace")) | (false, None) => {}
        _ => draft
            .warnings
            .push("not carried over: spec.upgrade.crds; the operator upgrades the chart's crds/ with it".into()),
    }
}

/// Returns whether Flux goes back after a failed upgrade.
fn carry_remediation(spec: &mut Fields, draft: &mut Draft) -> bool {
    let retries = spec.take_as("upgrade.remediation.retries", Value::as_i64).unwrap_or(0);
    let goes_back = spec.flag("upgrade.remediation.remediateLastFailure").unwrap_or(false) || retries != 0;
    spec.take_if("upgrade.remediation.strategy", "rollback");
    spec.take_if("upgrade.remediation.ignoreTestFailures", false);
    if retries != 0 {
        draft.warnings.push("spec.upgrade.remediation.retries: a failed upgrade goes back at once, and then waits for an edit or `retry`".into());
    }
    goes_back
}

/// Returns whether the tests have to pass. Those whose failures count for nothing are left, and named.
fn carry_tests(spec: &mut Fields, draft: &mut Draft) -> bool {
    spec.take_if("test.ignoreFailures", false);
    let is_ignored =
        ["test.ignoreFailures", "upgrade.remediation.ignoreTestFailures"].iter().any(|it| *spec.peek(it) == true);
    if spec.take_if("test.enable", false) || is_ignored || !spec.take_if("test.enable", true) {
        return false;
    }
    draft.annotate(names::ROLLOUT_TEST, "true");
    draft
        .warnings
        .push("spec.test: the tests run after each upgrade, and one that fails takes the upgrade back".into());
    true
}
