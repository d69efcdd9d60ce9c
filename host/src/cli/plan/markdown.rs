//! A plan for a comment on a pull request. Names, values and messages stay text, and mention nobody.

use super::diff::ValueChange;
use super::report::{Plan, Report};
use crate::cli::output::plain;

/// In bytes. GitHub takes a comment of 65,536 characters.
const MAX_COMMENT: usize = 60_000;
/// Room for saying what has been left out.
const RESERVE: usize = 200;

pub fn of(report: &Report) -> String {
    let changed: Vec<_> = report.services.iter().filter(|plan| plan.is_change()).collect();
    let mut parts = vec![format!("### Plan: {}\n\n", report.summary())];
    parts.extend((!changed.is_empty()).then(|| "| Service | Change | Objects |\n|---|---|---|\n".into()));
    parts.extend(
        changed.iter().map(|it| format!("| {} | {} | {} |\n", code(&it.name), code(&it.headline()), it.objects.len())),
    );
    let remarks = report.plugins.iter().map(|plugin| plugin.headline()).chain(report.remarks());
    parts.extend(remarks.map(|remark| format!("\n- {}\n", code(&remark))));

    let mut text = String::new();
    let mut is_cut = !parts.into_iter().all(|part| append(&mut text, &part));
    let mut detailed: Vec<_> = report.services.iter().filter(|it| it.is_change() || !it.notes.is_empty()).collect();
    // What would fail matters most, and has to fit.
    detailed.sort_by_key(|plan| !plan.has_failed());
    for plan in detailed {
        if !append(&mut text, &details(plan, true)) {
            is_cut = true;
            append(&mut text, &details(plan, false));
        }
    }
    text + if is_cut {
        "\nSome details are left out, to fit a comment. The text and the JSON have them all.\n"
    } else {
        ""
    }
}

/// Returns whether there was room.
fn append(text: &mut String, part: &str) -> bool {
    let fits = text.len() + part.len() + RESERVE <= MAX_COMMENT;
    text.extend(fits.then_some(part));
    fits
}

fn details(plan: &Plan, has_diffs: bool) -> String {
    let mut lines: Vec<_> = plan.cause().map(String::from).into_iter().chain(plan.remarks()).collect();
    lines.iter_mut().for_each(|line| *line = format!("# {}", line.replace('\n', "\n# ")));
    if has_diffs && !plan.values.is_empty() {
        lines.push("@@ values @@".into());
        lines.extend(plan.values.iter().flat_map(ValueChange::lines));
    }
    for change in &plan.objects {
        lines.push(format!("@@ {}: {} @@", change.object, change.verb()));
        lines.extend(change.lines().filter(|_| has_diffs).map(String::from));
    }
    for (step, headline) in plan.steps.iter().filter_map(|step| Some((step, step.headline()?))) {
        lines.push(format!("@@ {headline} @@"));
        lines.extend(step.lines().filter(|_| has_diffs).map(String::from));
    }
    let body = plain(&lines.join("\n"));
    let (fence, open) = (backticks(&body, 3), if plan.has_failed() { " open" } else { "" });
    let title = one_line(&plan.name).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("\n<details{open}><summary><code>{title}</code></summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>\n")
}

/// A code span that also holds in a table.
fn code(text: &str) -> String {
    let (fence, text) = (backticks(text, 1), one_line(text).replace('|', "\u{a6}"));
    let space = if text.contains('`') { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

fn one_line(text: &str) -> String {
    shturval_util::text::one_line(text, usize::MAX)
}

/// A run that is longer than any in the text.
fn backticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|it| it != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::plan::report::PlannedAction;

    fn upgrade(name: &str, value: String) -> Plan {
        let mut plan = Plan::new(name);
        plan.action = PlannedAction::Upgrade;
        plan.values.push(ValueChange { path: "a".into(), from: None, to: Some(value.into()) });
        plan
    }

    fn markdown(services: Vec<Plan>) -> String {
        of(&Report { services, plugins: Vec::new(), deleted: Vec::new(), warnings: Vec::new() })
    }

    #[test]
    fn no_text_leaves_its_place() {
        let text = markdown(vec![upgrade("`a`|\n<b>", "````".into())]);
        assert!(text.contains("| `` `a`¦ <b> `` |") && text.contains("<code>`a`| &lt;b&gt;</code>"), "{text}");
        assert!(text.contains("\n`````diff\n") && text.contains("\"````\"\n`````\n"), "{text}");
    }

    #[test]
    fn a_large_plan_fits_a_comment_and_says_so() {
        let text = markdown((0..70).map(|index| upgrade(&format!("s{index}"), "x".repeat(5000))).collect());
        assert!(text.len() <= MAX_COMMENT && text.contains("| `s69` |") && text.contains("left out"));
    }
}
