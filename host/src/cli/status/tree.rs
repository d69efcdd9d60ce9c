//! `status` as text: the tree of all services, and the chain of what blocks one.

use std::collections::{BTreeMap, BTreeSet};

use shturval_api::UnhealthyObject;
use shturval_util::text;

use super::state::State;
use crate::cli::output::{paint, plain};
use crate::cli::table::{paragraphs, table};

/// Deeper than this, the tree stops indenting.
const MAX_DEPTH: usize = 24;

impl State {
    /// What is worth knowing although it may hold nothing up.
    fn remarks(&self) -> impl Iterator<Item = String> {
        let suspended = self.suspended.as_ref().map(|note| match note.as_str() {
            "" | "true" => "suspended".into(),
            note => format!("suspended: {}", text::one_line(note, usize::MAX)),
        });
        let rollout = self.rollout.as_ref().filter(|rollout| !self.message.contains(&rollout.message));
        let kept = (!self.kept_objects.is_empty()).then(|| format!("kept objects: {}", self.kept_objects.len()));
        suspended.into_iter().chain(rollout.map(|rollout| rollout.message.clone())).chain(kept)
    }

    fn versions(&self) -> String {
        match self.available_version.as_str() {
            "" => self.version.clone(),
            newer => format!("{} ({newer} available)", self.version),
        }
    }

    /// The service, and under it those that block it.
    pub fn chain(&self, depth: usize) -> String {
        let (indent, lead) =
            ("   ".repeat(depth), if depth == 0 { String::new() } else { format!("{}└─ ", "   ".repeat(depth - 1)) });
        let mut text = format!(
            "{lead}{}: {}\n{}",
            plain(&self.name),
            paint(self.colour(), &self.reason),
            paragraphs(&indent, &self.message)
        );
        let newer = (!self.available_version.is_empty()).then(|| format!("version {}", self.versions()));
        text.extend(self.remarks().chain(newer).map(|remark| paragraphs(&indent, &remark)));
        for UnhealthyObject { kind, name, status, message, plugin, .. } in self
            .unhealthy_objects
            .iter()
            .filter(|it| !self.message.contains(&it.message) || self.unhealthy_objects.len() > 1)
        {
            text += &paragraphs(&indent, &format!("- {kind} {name} is {status}: {message} (plugin {plugin})"));
        }
        for object in &self.kept_objects {
            text += &paragraphs(&indent, &format!("- {} is kept, because {}", object.reference(), object.reason));
        }
        text + &self.blocked_by.iter().map(|blocker| blocker.chain(depth + 1)).collect::<String>()
    }
}

/// Each service goes under the dependency that comes up last.
pub fn tree(states: &[State]) -> String {
    let (mut parents, mut children) = (BTreeMap::<&str, usize>::new(), BTreeMap::<Option<&str>, Vec<&State>>::new());
    let (mut left, known): (Vec<_>, BTreeSet<_>) =
        (states.iter().collect(), states.iter().map(|state| &state.name).collect());
    while !left.is_empty() {
        let is_due =
            |state: &&State| state.depends_on.iter().all(|name| parents.contains_key(&**name) || !known.contains(name));
        let (mut due, mut later): (Vec<_>, Vec<_>) = left.into_iter().partition(is_due);
        if due.is_empty() {
            due.push(later.remove(0));
        }
        for state in due {
            let parent = state
                .depends_on
                .iter()
                .filter_map(|name| Some((*parents.get(&**name)?, &**name)))
                .filter(|(depth, _)| *depth < MAX_DEPTH)
                .max();
            parents.insert(&state.name, parent.map_or(0, |(depth, _)| depth + 1));
            children.entry(parent.map(|(_, name)| name)).or_default().push(state);
        }
        left = later;
    }
    let mut rows = vec![(["SERVICE", "STATE", "VERSION", "MESSAGE"].map(String::from), None)];
    let mut stack: Vec<_> =
        children.get(&None).into_iter().flatten().rev().map(|state| (*state, String::new(), String::new())).collect();
    while let Some((state, lead, indent)) = stack.pop() {
        let parts = state.remarks().chain((!state.is_as_wanted()).then(|| state.message.clone()));
        let message = text::one_line(&parts.collect::<Vec<_>>().join("; "), usize::MAX);
        rows.push(([lead + &state.name, state.reason.clone(), state.versions(), message], Some(state.colour())));
        for (index, child) in children.get(&Some(&state.name)).into_iter().flatten().rev().enumerate() {
            let (branch, stem) = if index == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            stack.push((child, format!("{indent}{branch}"), format!("{indent}{stem}")));
        }
    }
    let ready = states.iter().filter(|state| state.ready).count();
    table(&rows, 1, 3)
        + &format!("\n{ready} of {} ready", states.iter().filter(|state| state.ready || !state.is_as_wanted()).count())
}
