//! Checks each revision that is stored against what was asked for, and against those before it.

use std::collections::{BTreeMap, HashMap};

use shturval_tests::*;

use crate::audit::Write;
use crate::cast::{Content, Role, Trait};
use crate::stage::Stage;

struct Revision {
    content: Content,
    /// The request that it was made for. None for a rollback.
    request: Option<usize>,
    state: String,
    is_deleted: bool,
}

#[derive(Default)]
struct Release {
    revisions: BTreeMap<u32, Revision>,
    /// What a rollout has rejected, each with the request for it.
    rejected: Vec<(Content, usize)>,
    /// Whether the chart's hook has run since the newest revision was stored.
    has_migrated: bool,
}

/// The releases as the audit log has shown them, by name.
#[derive(Default)]
pub struct Revisions(HashMap<&'static str, Release>);

impl Revisions {
    pub fn check(&mut self, stage: &Stage, write: &Write) {
        let Some(role) = stage.cast.iter().find(|role| role.name == write.namespace) else { return };
        if (write.resource, write.name, write.is_creation) == ("jobs", "pre-upgrade", true) {
            return self.0.entry(role.name).or_default().note_migration(stage, role);
        }
        let number = write.name.strip_prefix(&format!("sh.helm.release.v1.{}.v", role.name));
        let Some(number) = number.and_then(|number| number.parse().ok()) else { return };
        let release = self.0.entry(role.name).or_default();
        let labels = &write.object["metadata"]["labels"];
        match write.verb {
            "create" => release.add(stage, role, number, content(write.sent), text(&labels["status"])),
            "delete" => release.revisions.get_mut(&number).into_iter().for_each(|it| it.is_deleted = true),
            _ => {
                release.set_state(stage, role, number, text(&labels["status"]));
                release.note_rejection(stage, role, text(&labels["ops.shturval.tech/rejected"]), number);
            }
        }
    }
}

impl Release {
    fn add(&mut self, stage: &Stage, role: &Role, number: u32, content: Content, state: &str) {
        let (ledger, is_rollback) = (&stage.ledger, state == "pending-rollback");
        ledger.note(role.name, format!("revision {number} is {state}: {content}"));
        ledger.count(if is_rollback { "rollbacks" } else { "installs and upgrades" });
        let request = ledger.request_for(role.name, &content).filter(|_| !is_rollback);
        let previous = self.revisions.get(&(number - 1)).filter(|it| !it.is_deleted && it.state == "deployed");
        let fault = match request {
            _ if !ledger.was_ever_asked(role.name, &content) => Some("a revision has values that nobody asked for"),
            _ if is_rollback => None,
            None => Some("a revision has values that are long outdated"),
            Some(request) if self.rejected.contains(&(content.clone(), request)) => {
                Some("a rejected input is deployed again")
            }
            Some(_) if previous.is_some_and(|previous| previous.content == content) => Some("an upgrade is needless"),
            Some(_) => None,
        };
        fault.into_iter().for_each(|kind| ledger.find(kind, role.name, format!("revision {number}")));
        self.revisions.insert(number, Revision { content, request, state: state.into(), is_deleted: false });
        self.has_migrated = false;
    }

    fn note_migration(&mut self, stage: &Stage, role: &Role) {
        stage.ledger.note(role.name, "its hook runs");
        stage.ledger.count("chart hooks");
        if std::mem::replace(&mut self.has_migrated, true) {
            stage.ledger.find("a hook runs twice for one revision", role.name, "pre-upgrade");
        }
    }

    fn set_state(&mut self, stage: &Stage, role: &Role, number: u32, state: &str) {
        let Some(revision) = self.revisions.get_mut(&number).filter(|it| it.state != state) else { return };
        revision.state = state.into();
        stage.ledger.note(role.name, format!("revision {number} is {state}"));
        if state == "uninstalling" {
            stage.ledger.count("uninstalls");
            if !role.has(Trait::Leaves) || !stage.ledger.is_uninstall_asked(role.name) {
                stage.ledger.find("a release is uninstalled unasked", role.name, format!("revision {number}"));
            }
        }
    }

    /// The label is `TARGET.REJECTED.…`, and counts only on its target.
    fn note_rejection(&mut self, stage: &Stage, role: &Role, label: &str, number: u32) {
        let rejected = label.strip_prefix(&format!("{number}.")).and_then(|rest| rest.split('.').next()?.parse().ok());
        let Some(Revision { content, request: Some(request), .. }) = rejected.and_then(|it| self.revisions.get(&it))
        else {
            return;
        };
        let rejection = (content.clone(), *request);
        if !self.rejected.contains(&rejection) {
            stage.ledger.note(role.name, format!("is rejected: {label}"));
            stage.ledger.count("rejections");
            self.rejected.push(rejection);
        }
    }
}

fn content(secret: &Value) -> Content {
    let mut release = stored_release(secret);
    Content { version: text(&release["chart"]["metadata"]["version"]).into(), values: release["config"].take() }
}
