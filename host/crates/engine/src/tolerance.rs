//! The verdicts on objects that do not count, because their plugin is observed or its `for` has yet to pass.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use shturval_api::{ServiceStatus, Status, Verdict};
use shturval_policy::checks::Line;
use shturval_policy::grace::Grace;
use shturval_sandbox::{Plugin, Selection};
use shturval_util::units::sooner;

use crate::health::{self, Assessment, Remark};

/// The name under which `status.checks` lists such a plugin.
const OBJECTS: &str = "objects";

/// What each such plugin has said about one object before, by its name.
#[derive(Default)]
pub struct Tolerance(BTreeMap<Arc<str>, Past>);

struct Past {
    grace: Grace,
    /// Its last good opinion, which stands while a bad one is tolerated. None leaves the object to the next plugin.
    standing: Option<Verdict>,
}

/// The remarks of one round.
pub struct Remarks<'a> {
    stored: Option<&'a ServiceStatus>,
    now: Timestamp,
    /// The worst of each plugin, with since when it is tolerated.
    worst: BTreeMap<Arc<str>, (Verdict, Option<Timestamp>)>,
    /// When the first that is tolerated begins to count.
    pub recheck: Option<Duration>,
}

impl<'a> Remarks<'a> {
    /// `stored` is the status from before a restart.
    pub fn new(stored: Option<&'a ServiceStatus>) -> Self {
        Self { stored, now: Timestamp::now(), worst: BTreeMap::new(), recheck: None }
    }

    /// Notes the remarks in an assessment of `what`, and takes those that are tolerated out of its verdict.
    pub fn weigh(&mut self, what: &dyn Display, assessment: &mut Assessment, Tolerance(pasts): &mut Tolerance) {
        let others = assessment.fallback.as_ref().map(|(verdict, _)| verdict.status);
        for Remark { plugin, grace, verdict, .. } in &assessment.remarks {
            let past = pasts.entry(plugin.clone()).or_insert_with(|| Past {
                grace: self.stored.map(|stored| Grace::recall(stored, plugin, OBJECTS)).unwrap_or_default(),
                standing: Some(Verdict { status: Status::Healthy, message: String::new() }),
            });
            let status = verdict.as_ref().map_or(Status::Healthy, |it| it.status);
            // An object on which nobody had an opinion, and that is now on its way, has never been good.
            if past.standing.is_none() && others.is_none() && status == Status::Progressing {
                past.grace = Grace::None;
            }
            let since = past.grace.review(status, *grace, self.now);
            // Silence is good only where the other plugins find nothing wrong.
            if verdict.is_none() && others.is_some_and(|status| !status.allows_readiness()) {
                past.grace = Grace::None;
            }
            if since.is_none() {
                past.standing.clone_from(verdict);
            }
            self.recheck = sooner(self.recheck, past.grace.left(*grace, self.now));
            if let Some(Verdict { status, message }) = verdict {
                let message = if message.is_empty() { what.to_string() } else { format!("{what}: {message}") };
                self.note(plugin, Verdict { status: *status, message }, since);
            }
        }
        assessment.settle(|remark| pasts.get(&remark.plugin)?.standing.clone());
    }

    fn note(&mut self, plugin: &Arc<str>, verdict: Verdict, since: Option<Timestamp>) {
        // One that counts goes before one that is tolerated.
        let rank = |(verdict, since): &(Verdict, Option<Timestamp>)| {
            (!verdict.status.allows_readiness(), std::cmp::Reverse(*since), verdict.status)
        };
        let new = (verdict, since);
        if self.worst.get(plugin).is_none_or(|old| rank(old) < rank(&new)) {
            self.worst.insert(plugin.clone(), new);
        }
    }

    /// One line for each plugin. It adds nothing to the verdicts on the objects.
    pub fn lines(mut self, selection: &Selection) -> Vec<Line> {
        let is_listed =
            |it: &&Arc<Plugin>| !health::counts_at_once(it) && (it.judges_objects() || it.judges_services());
        let line = |plugin: &Arc<Plugin>| {
            let silent = Verdict { status: Status::Healthy, message: "it has judged no object".into() };
            let (verdict, since) = self.worst.remove(&plugin.name).unwrap_or((silent, None));
            Line { is_skipped: true, ..health::line(plugin, OBJECTS, &verdict).tolerated_since(since) }
        };
        selection.plugins.iter().filter(is_listed).map(line).collect()
    }
}
