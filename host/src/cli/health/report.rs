//! What `health` says about a service, as JSON and as text.

use std::collections::BTreeMap;

use serde::Serialize;
use shturval_api::condition::HEALTHY;
use shturval_api::{CheckStatus, ObjectRef, Service, Status, group_of, qualified};
use shturval_engine::health::Assessment;
use shturval_policy::checks::Line;
use shturval_sandbox::TRUST_ADVICE;
use shturval_util::secrets::Secrets;

use super::checks::Origin;
use crate::cli::output::{Colour, paint, plain};
use crate::cli::table::{paragraphs, table};

/// A check's own message could have anything that it has read.
const WITHHELD: &str = "is not run, because no plugin of the cluster uses its address or Secret in that way";
/// The status of what has no verdict.
const NONE: &str = "None";

/// Everything that was found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    name: String,
    /// The worst of the verdicts that count.
    pub status: Status,
    /// The verdict of a plugin that judges the objects together. It stands in for theirs.
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<Judgement>,
    objects: Vec<ObjectLine>,
    checks: Vec<CheckLine>,
    unjudged: Vec<Unjudged>,
    /// What matches nothing, or does not load.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// What the manifests of `--plugin` would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
}

#[derive(Serialize)]
struct Judgement {
    status: String,
    message: String,
    plugin: String,
    #[serde(skip)]
    colour: Colour,
}

#[derive(Serialize)]
struct ObjectLine {
    #[serde(flatten)]
    reference: ObjectRef,
    #[serde(flatten)]
    judgement: Judgement,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CheckLine {
    #[serde(flatten)]
    shown: CheckStatus,
    /// Whether this is the operator's last result, and none of this command's.
    from_operator: bool,
    #[serde(skip)]
    is_skipped: bool,
}

/// A custom kind that counts as fine, because no plugin judges it.
#[derive(Serialize)]
struct Unjudged {
    kind: String,
    recipe: Option<&'static str>,
}

/// A verdict that other plugins would change.
#[derive(Serialize)]
pub struct Change {
    what: String,
    from: String,
    to: String,
}

impl std::fmt::Display for Change {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}: {} -> {}", self.what, self.from, self.to)
    }
}

fn colour(status: Status) -> Colour {
    match status {
        Status::Healthy | Status::Suspended => Colour::Green,
        Status::Progressing => Colour::Yellow,
        _ => Colour::Red,
    }
}

impl Judgement {
    fn of(Assessment { verdict, plugin, .. }: &Assessment) -> Self {
        let plugin = plugin.as_deref().unwrap_or_default().into();
        match verdict {
            Some(it) => {
                Self { status: it.status.to_string(), message: it.message.clone(), plugin, colour: colour(it.status) }
            }
            None => Self { status: NONE.into(), message: String::new(), plugin, colour: Colour::Dim },
        }
    }

    fn row(&self, what: String) -> ([String; 4], Option<Colour>) {
        ([what, self.status.clone(), self.plugin.clone(), self.message.clone()], Some(self.colour))
    }
}

impl CheckLine {
    fn judgement(&self) -> Judgement {
        let CheckStatus { plugin, status, message, enforced, tolerated_since, .. } = &self.shown;
        let remarks = [
            (!enforced, "observed"),
            (self.is_skipped && *status == Status::Unknown, "ignored"),
            (tolerated_since.is_some(), "tolerated"),
            (self.from_operator, "last result"),
        ];
        let remarks: Vec<_> = remarks.iter().filter_map(|(applies, word)| applies.then_some(*word)).collect();
        let ending = if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join(", ")) };
        Judgement {
            status: format!("{status}{ending}"),
            message: message.clone(),
            plugin: plugin.clone(),
            colour: colour(*status),
        }
    }
}

impl Report {
    /// A line for each check that has not been run, because its plugin is confined.
    pub fn withheld(&self) -> Vec<String> {
        let checks = self.checks.iter().map(|line| &line.shown).filter(|it| it.message.contains(TRUST_ADVICE));
        checks.map(|it| format!("check {} of plugin {} {WITHHELD}; {TRUST_ADVICE}", it.name, it.plugin)).collect()
    }

    /// Takes the `secrets` out of the texts that name objects. What plugins say is masked as they say it.
    pub fn mask(&mut self, secrets: &Secrets) {
        let changes = self.changes.iter_mut().flatten().map(|change| &mut change.what);
        // A mask in the name of a check would only confirm a guess.
        let changes = changes.filter(|what| !what.starts_with("check "));
        secrets.mask_all(changes.chain(&mut self.notes).chain(&mut self.warnings));
        secrets.mask_names(self.objects.iter_mut().map(|line| &mut line.reference.name));
    }

    /// What the plugins and checks have said.
    pub fn messages_mut(&mut self) -> Vec<&mut String> {
        let verdicts = self.objects.iter_mut().map(|line| &mut line.judgement).chain(&mut self.service);
        let checks = self.checks.iter_mut().map(|line| &mut line.shown.message);
        verdicts.map(|verdict| &mut verdict.message).chain(checks).collect()
    }

    pub fn new(name: &str) -> Self {
        let (objects, checks, unjudged, warnings, notes) = Default::default();
        let (name, status) = (name.into(), Status::Healthy);
        Self { name, status, service: None, objects, checks, unjudged, warnings, notes, changes: None }
    }

    fn weigh(&mut self, status: Option<Status>) {
        self.status = self.status.max(status.unwrap_or(Status::Healthy));
    }

    /// A plugin that does not load. If it `is_needed`, there is no telling how the service is.
    pub fn add_failure(&mut self, message: String, is_needed: bool) {
        self.weigh(is_needed.then_some(Status::Unknown));
        self.warnings.push(message);
    }

    pub fn add_object(&mut self, reference: &ObjectRef, assessment: &Assessment, counts: bool) {
        self.weigh(assessment.verdict.as_ref().filter(|_| counts).map(|verdict| verdict.status));
        self.objects.push(ObjectLine { reference: reference.clone(), judgement: Judgement::of(assessment) });
    }

    pub fn add_whole(&mut self, assessment: &Assessment) {
        self.weigh(assessment.verdict.as_ref().map(|verdict| verdict.status));
        self.service = assessment.verdict.is_some().then(|| Judgement::of(assessment));
    }

    pub fn add_check(&mut self, line: Line, origin: Option<Origin>) {
        self.weigh(line.weight());
        if let Some(Origin { cause, is_operator }) = &origin {
            let instead = if *is_operator { "; this is the operator's last result" } else { "" };
            self.notes.push(format!("check {}: {cause}{instead}", line.shown.name));
        }
        self.checks.push(CheckLine {
            is_skipped: line.is_skipped,
            shown: line.shown,
            from_operator: origin.is_some_and(|it| it.is_operator),
        });
    }

    pub fn add_unjudged(&mut self, object: &ObjectRef, recipe: Option<&'static str>) {
        let kind = qualified(group_of(&object.api_version), &object.kind);
        if !self.unjudged.iter().any(|known| known.kind == kind) {
            self.unjudged.push(Unjudged { kind, recipe });
        }
    }

    /// Says so if the operator has come to another conclusion.
    pub fn compare_with_operator(&mut self, service: &Service) {
        match service.status.as_ref().and_then(|status| status.conditions.get(HEALTHY)) {
            Some(stored) if stored.holds() == self.status.allows_readiness() => {}
            Some(stored) => self.notes.push(format!("the operator last said otherwise: {}", stored.message)),
            None => self.notes.push("the operator does not judge this service at present; see `status`".into()),
        }
    }

    /// The status of everything, by what it is.
    fn statuses(&self) -> BTreeMap<String, String> {
        let objects = self.objects.iter().map(|it| (it.reference.to_string(), it.judgement.status.clone()));
        let check = |CheckLine { shown, .. }: &CheckLine| {
            let status = format!("{}{}", shown.status, if shown.enforced { "" } else { " (observed)" });
            (format!("check {} of plugin {}", shown.name, shown.plugin), status)
        };
        let service = (format!("service {}", self.name), self.status.to_string());
        objects.chain(self.checks.iter().map(check)).chain([service]).collect()
    }

    /// The same, with what differs from the report under the plugins that the cluster has.
    pub fn compared_with(mut self, before: &Self) -> Self {
        let (old, new) = (before.statuses(), self.statuses());
        let everything = new.keys().chain(old.keys().filter(|what| !new.contains_key(*what)));
        let change = |what: &String| {
            let [from, to] = [&old, &new].map(|statuses| statuses.get(what).cloned().unwrap_or(NONE.into()));
            (from != to).then(|| Change { what: what.clone(), from, to })
        };
        self.changes = Some(everything.filter_map(change).collect());
        self
    }

    pub fn text(&self) -> String {
        let tense = if self.changes.is_some() { "would be" } else { "is" };
        let mut text =
            format!("{} {tense} {}\n", plain(&self.name), paint(colour(self.status), &self.status.to_string()));
        let objects = self.objects.iter().map(|it| it.judgement.row(it.reference.to_string()));
        let objects = objects.chain(self.service.iter().map(|whole| whole.row("all of them together".into())));
        let checks = self.checks.iter().map(|it| it.judgement().row(it.shown.name.clone()));
        for (title, mut rows) in [("OBJECT", objects.collect::<Vec<_>>()), ("CHECK", checks.collect())] {
            if !rows.is_empty() {
                rows.insert(0, ([title, "STATUS", "PLUGIN", "MESSAGE"].map(String::from), None));
                text += &format!("\n{}", table(&rows, 1, 3));
            }
        }
        let unjudged = self.unjudged.iter().map(|Unjudged { kind, recipe }| match recipe {
            Some(recipe) => {
                format!("nobody judges {kind}: `shturval-operator plugin recipe {recipe} | kubectl apply -f -`")
            }
            None => {
                format!("nobody judges {kind}, and there is no recipe for it: if it has a health, write a `cel` check")
            }
        });
        let warnings = unjudged.chain(self.warnings.iter().cloned()).map(|warning| format!("warning: {warning}"));
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        let changes = self.changes.iter().flatten().map(|change| format!("change: {change}"));
        let no_change = self.changes.iter().filter(|it| it.is_empty()).map(|_| "no verdict would change".to_owned());
        let remarks: Vec<_> = warnings.chain(notes).chain(changes).chain(no_change).collect();
        if remarks.is_empty() { text } else { format!("{text}\n{}", paragraphs("", &remarks.join("\n"))) }
    }
}
