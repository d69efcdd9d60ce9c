//! `status`: the services as a dependency tree, or what blocks one of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use kube::Api;
use serde::Serialize;
use serde_json::json;
use shturval_api::condition::READY;
use shturval_api::{Kind, Mode, Reason, RolloutStatus, Service, UnhealthyObject};
use shturval_cluster::{Connection, Lenient, Scope};
use shturval_policy::dependencies::{Fleet, Peer, serves};
use shturval_util::text;
use tokio::sync::Notify;

use super::exit::Exit;
use super::inventory;
use super::output::{Colour, Output, note, paint, plain, table, try_say};

/// Deeper than this, the tree stops indenting.
const MAX_DEPTH: usize = 24;

/// Show the services as a dependency tree, or what blocks one of them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shturval-operator status --watch\n  shturval-operator status ingress -o json")]
pub struct Arguments {
    /// Follow this service's blockers to the root cause
    name: Option<String>,
    /// Print again whenever something changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct State {
    name: String,
    mode: Mode,
    ready: bool,
    reason: String,
    message: String,
    version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    available_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<RolloutStatus>,
    /// The text of the annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    suspended: Option<String>,
    /// By name, and the providers of its classes.
    depends_on: Vec<String>,
    unhealthy_objects: Vec<UnhealthyObject>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    blocked_by: Vec<State>,
}

fn peer(service: &Service) -> Peer {
    let status = service.status.as_ref();
    let is_ready = service.current_status().is_some_and(serves);
    let has_release = status.is_some_and(|it| !it.current_version.is_empty() || it.revision.is_some());
    let mode = service.reported_mode();
    Peer { is_ready, is_sound: is_ready, mode, is_mode_known: true, has_release }
}

pub fn with_fleet<T>(services: &BTreeMap<String, Arc<Service>>, body: impl FnOnce(&Fleet) -> T) -> T {
    body(&Fleet::new(services.values().map(Arc::as_ref), &peer))
}

impl State {
    fn new(service: &Service, fleet: &Fleet) -> Self {
        let (status, peer) = (service.status.clone().unwrap_or_default(), peer(service));
        let is_seen = service.current_status().is_some();
        let (reason, message) = match status.conditions.get(READY).or(status.conditions.0.iter().find(|it| !it.holds()))
        {
            _ if !is_seen => ("Pending".into(), "the operator has not seen the current spec yet".into()),
            Some(condition) => (condition.reason.clone(), condition.message.clone()),
            None => (if status.ready { "Ready" } else { "NotReady" }.into(), String::new()),
        };
        let providers = service
            .spec
            .dependencyclass
            .iter()
            .flat_map(|class| fleet.providers(class, service))
            .map(|it| it.name().to_owned());
        Self {
            name: service.name().into(),
            mode: peer.mode,
            ready: peer.is_ready,
            version: status.current_version,
            available_version: status.available_version,
            rollout: status.rollout,
            suspended: service.suspension().map(String::from),
            depends_on: service
                .spec
                .dependency
                .iter()
                .cloned()
                .chain(providers)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            unhealthy_objects: status.unhealthy_objects,
            blocked_by: Vec::new(),
            reason,
            message,
        }
    }

    /// Each service appears once, which also ends a cycle.
    fn with_blockers<'a>(service: &'a Service, fleet: &Fleet<'a>, seen: &mut BTreeSet<&'a str>, depth: usize) -> Self {
        let mut state = Self::new(service, fleet);
        seen.insert(service.name());
        let blockers = match Reason::named(&state.reason) {
            Some(Reason::WaitingInstallDependency) => {
                fleet.unready(service).into_iter().chain(fleet.distant_hold(service)).collect()
            }
            Some(Reason::WaitingUninstallDependency) => fleet.dependents(service),
            _ => Vec::new(),
        };
        for blocker in blockers {
            if !seen.contains(blocker.name()) && depth < 4 * MAX_DEPTH {
                state.blocked_by.push(Self::with_blockers(blocker, fleet, seen, depth + 1));
            }
        }
        state
    }

    fn is_as_wanted(&self) -> bool {
        self.ready || self.reason == Reason::Absent.to_string()
    }

    fn colour(&self) -> Colour {
        match Reason::named(&self.reason) {
            Some(Reason::Absent | Reason::Manual) => Colour::Dim,
            _ if self.ready => Colour::Green,
            Some(reason) if !reason.is_progress() => Colour::Red,
            _ => Colour::Yellow,
        }
    }

    /// What is worth knowing although it may hold nothing up.
    fn remarks(&self) -> impl Iterator<Item = String> {
        let suspended = self.suspended.as_ref().map(|note| match note.as_str() {
            "" | "true" => "suspended".into(),
            note => format!("suspended: {}", text::one_line(note, 60)),
        });
        let rollout = self.rollout.as_ref().filter(|rollout| !self.message.contains(&rollout.message));
        suspended.into_iter().chain(rollout.map(|rollout| rollout.message.clone()))
    }

    fn versions(&self) -> String {
        match self.available_version.as_str() {
            "" => self.version.clone(),
            newer => format!("{} ({newer} available)", self.version),
        }
    }

    fn chain(&self, depth: usize) -> String {
        let (indent, lead) =
            ("   ".repeat(depth), if depth == 0 { String::new() } else { format!("{}└─ ", "   ".repeat(depth - 1)) });
        let mut text = format!(
            "{lead}{}: {}\n{indent}{}\n",
            plain(&self.name),
            paint(self.colour(), &self.reason),
            plain(&self.message)
        );
        let newer = (!self.available_version.is_empty()).then(|| format!("version {}", self.versions()));
        text.extend(self.remarks().chain(newer).map(|remark| plain(&format!("{indent}{remark}\n"))));
        for UnhealthyObject { kind, name, status, message, plugin, .. } in self
            .unhealthy_objects
            .iter()
            .filter(|it| !self.message.contains(&it.message) || self.unhealthy_objects.len() > 1)
        {
            text += &plain(&format!("{indent}- {kind} {name} is {status}: {message} (plugin {plugin})\n"));
        }
        text + &self.blocked_by.iter().map(|blocker| blocker.chain(depth + 1)).collect::<String>()
    }
}

/// Each service goes under the dependency that comes up last.
fn tree(states: &[State]) -> String {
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
        let message = text::one_line(&parts.collect::<Vec<_>>().join("; "), 120);
        rows.push(([lead + &state.name, state.reason.clone(), state.versions(), message], Some(state.colour())));
        for (index, child) in children.get(&Some(&state.name)).into_iter().flatten().rev().enumerate() {
            let (branch, stem) = if index == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            stack.push((child, format!("{indent}{branch}"), format!("{indent}{stem}")));
        }
    }
    let ready = states.iter().filter(|state| state.ready).count();
    table(&rows, 1)
        + &format!("\n{ready} of {} ready", states.iter().filter(|state| state.ready || !state.is_as_wanted()).count())
}

fn render(arguments: &Arguments, services: &BTreeMap<String, Arc<Service>>) -> Result<(String, Exit)> {
    let as_json =
        |data| if arguments.watch { serde_json::to_string(&data) } else { serde_json::to_string_pretty(&data) };
    with_fleet(services, |fleet| match &arguments.name {
        Some(name) => {
            let service = fleet
                .get(inventory::named(services, name)?.name())
                .ok_or_else(|| anyhow::anyhow!("there is no service {name}"))?;
            let state = State::with_blockers(service, fleet, &mut BTreeSet::new(), 0);
            Ok((
                if arguments.output.is_json() { as_json(json!(state))? } else { state.chain(0) },
                Exit::finding_if(!state.is_as_wanted()),
            ))
        }
        None => {
            let states: Vec<_> = services.values().map(|service| State::new(service, fleet)).collect();
            let text = if arguments.output.is_json() { as_json(json!({"services": states}))? } else { tree(&states) };
            Ok((text, Exit::finding_if(!states.iter().all(State::is_as_wanted))))
        }
    })
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let cluster = arguments.connection.open().await?;
    let (mut shown, exit) = render(&arguments, &inventory::services(&cluster).await?)?;
    if !try_say(&shown) || !arguments.watch {
        return Ok(exit);
    }
    let separator = match (arguments.output.is_json(), std::io::stdout().is_terminal()) {
        (true, _) => "",
        (false, true) => "\x1b[H\x1b[2J",
        (false, false) => "\n",
    };
    let (changes, scope) = (Notify::new(), Scope::new(Kind::of::<Service>(false), ""));
    let watch = shturval_cluster::watch(&cluster, &scope, Api::<Lenient<Service>>::all, |_| changes.notify_one());
    let redraw = async {
        loop {
            changes.notified().await;
            // One picture for a burst of changes.
            tokio::time::sleep(Duration::from_millis(200)).await;
            changes.notified().now_or_never();
            match inventory::services(&cluster).await.and_then(|services| render(&arguments, &services)) {
                Ok((text, _)) if text == shown => {}
                Ok((text, _)) if try_say(&format!("{separator}{text}")) => shown = text,
                Ok(_) => break,
                Err(error) => note(&format!("{error:#}")),
            }
        }
    };
    tokio::select! {
        () = redraw => Ok(Exit::Fine),
        never = watch => match never {},
    }
}
