//! A plan for a terminal.

use super::diff::ValueChange;
use super::report::{Plan, PlannedAction, Report};
use crate::cli::output::{Colour, paint, plain};
use crate::cli::table::paragraphs;

pub fn of(report: &Report) -> String {
    let plugins = report.plugins.iter().map(|plugin| painted(Colour::Red, &plugin.headline()) + "\n");
    let remarks: String = report.remarks().map(|remark| paragraphs("", &remark)).collect();
    let remarks = (!remarks.is_empty()).then(|| remarks + "\n");
    plugins.chain(report.services.iter().map(service)).chain(remarks).collect::<String>() + &report.summary()
}

fn painted(colour: Colour, text: &str) -> String {
    paragraphs("", text).lines().map(|line| paint(colour, line) + "\n").collect()
}

pub fn service(plan: &Plan) -> String {
    let colour = match plan.action {
        PlannedAction::None if !plan.is_change() => Colour::Dim,
        PlannedAction::Install => Colour::Green,
        PlannedAction::None | PlannedAction::Upgrade => Colour::Yellow,
        PlannedAction::Uninstall | PlannedAction::Refuse | PlannedAction::Error => Colour::Red,
    };
    let cause = plan.cause().map(|cause| format!(": {cause}")).unwrap_or_default();
    let mut text = painted(colour, &format!("{}: {}{cause}", plan.name, plan.headline()));
    text.extend(plan.remarks().map(|remark| paragraphs("  ", &remark)));
    text.extend((!plan.values.is_empty()).then_some("  values:\n"));
    text.extend(plan.values.iter().flat_map(ValueChange::lines).map(|line| diff_line(&line)));
    for change in &plan.objects {
        text += &plain(&format!("  {}: {}\n", change.object, change.verb()));
        text.extend(change.lines().map(diff_line));
    }
    for (step, headline) in plan.steps.iter().filter_map(|step| Some((step, step.headline()?))) {
        text += &plain(&format!("  {headline}\n"));
        text.extend(step.lines().map(diff_line));
    }
    text + "\n"
}

fn diff_line(line: &str) -> String {
    let colour = match line.chars().next() {
        Some('+') => Colour::Green,
        Some('-') => Colour::Red,
        _ => Colour::Dim,
    };
    format!("    {}\n", paint(colour, line))
}
