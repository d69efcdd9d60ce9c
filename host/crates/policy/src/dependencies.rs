//! Who waits for whom, on the way up and on the way down.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use shturval_api::condition::{HEALTHY, SYNC, UNINSTALL};
use shturval_api::{Blocker, Mode, Reason, RollbackPolicy, RolloutPhase, Service, ServiceStatus};
use shturval_util::text::listed;

use crate::snapshot::Sources;

/// What matters about another service.
#[derive(Clone, Copy)]
pub struct Peer {
    /// Whether it [`serves`] its dependents, with its current spec and patches.
    pub is_ready: bool,
    /// Whether it was last seen to be [`is_sound`].
    pub is_sound: bool,
    /// After its patches.
    pub mode: Mode,
    /// False until its current patches have been merged, which may yet make it leave.
    pub is_mode_known: bool,
    /// Or is about to have one.
    pub has_release: bool,
}

/// What a service's last pass has concluded.
#[derive(Clone, PartialEq)]
pub struct PeerReport {
    /// What the conclusion was drawn from.
    pub sources: Sources,
    /// Whether it [`serves`] its dependents.
    pub is_ready: bool,
    /// Whether it [`is_sound`].
    pub is_sound: bool,
    /// Its mode after its patches.
    pub mode: Mode,
    /// Whether it has a release, is about to have one, or has objects that are still going.
    pub has_release: bool,
}

/// Whether a service with this status satisfies its dependents: it is ready, or only its uninstall is refused.
pub fn serves(status: &ServiceStatus) -> bool {
    let failure = |kind| status.conditions.failing(kind).and_then(|condition| Reason::named(&condition.reason));
    let is_healthy = status.conditions.get(HEALTHY).is_some_and(|healthy| healthy.holds());
    let is_deployed = !matches!(failure(SYNC), Some(Reason::ErrorUpdateService | Reason::ReleasePending));
    status.ready || (failure(UNINSTALL) == Some(Reason::ServiceIsCritical) && is_healthy && is_deployed)
}

/// Whether a service with this status can be no cause of its dependents' ill health: it is healthy or not looked at,
/// and its release is not changing. One whose change waits, or has been taken back, is. One with a bad verdict that
/// does not count yet is not.
pub fn is_sound(status: &ServiceStatus) -> bool {
    let is_healthy = status.conditions.get(HEALTHY).is_some_and(|healthy| healthy.holds());
    let is_verifying = status.rollout.as_ref().is_some_and(|rollout| rollout.phase == RolloutPhase::Verifying);
    let is_ailing = status.checks.iter().any(|check| check.is_about_to_count());
    !is_ailing && (status.ready || (is_healthy && !is_verifying))
}

impl Peer {
    /// A report counts only if it was made from the present `sources`. `is_stored` says that Helm has a release.
    pub fn new(service: &Service, sources: &Sources, report: Option<&PeerReport>, is_stored: bool) -> Self {
        let current = report.filter(|report| report.sources == *sources);
        // Until it has been looked at, a service that may be leaving counts as leaving.
        let stored_mode = service.status.as_ref().and_then(|status| status.applied_mode);
        let assumed_mode = stored_mode.filter(|_| service.mode() != Mode::Absent).unwrap_or(service.mode());
        Self {
            is_ready: current.is_some_and(|report| report.is_ready),
            is_sound: report.is_some_and(|report| report.is_sound),
            mode: current.map_or(assumed_mode, |report| report.mode),
            is_mode_known: current.is_some(),
            has_release: is_stored || report.is_some_and(|report| report.has_release),
        }
    }
}

/// All services, with their dependencies on each other.
pub struct Fleet<'a> {
    services: BTreeMap<&'a str, &'a Service>,
    peer: &'a dyn Fn(&Service) -> Peer,
    default_rollback: RollbackPolicy,
}

impl<'a> Fleet<'a> {
    /// `peer` tells the state of a service, and is asked only about those that matter.
    pub fn new(services: impl IntoIterator<Item = &'a Service>, peer: &'a dyn Fn(&Service) -> Peer) -> Self {
        let services = services.into_iter().map(|service| (service.name(), service)).collect();
        Self { services, peer, default_rollback: RollbackPolicy::Off }
    }

    /// The same under the operator's flag `--rollback`.
    pub fn with_default_rollback(self, default_rollback: RollbackPolicy) -> Self {
        Self { default_rollback, ..self }
    }

    /// The service of this name.
    pub fn get(&self, name: &str) -> Option<&'a Service> {
        self.services.get(name).copied()
    }

    /// The services of a class, other than `dependent`.
    pub fn providers(&self, class: &str, dependent: &Service) -> Vec<&'a Service> {
        self.services
            .values()
            .copied()
            .filter(|it| it.spec.serviceclass == class && it.name() != dependent.name())
            .collect()
    }

    fn is_leaving(&self, service: &Service) -> bool {
        let peer = (self.peer)(service);
        let is_refused = service.is_protected() && peer.is_ready;
        (service.is_deleted() || peer.mode == Mode::Absent) && !is_refused
    }

    fn satisfies(&self, service: &Service) -> bool {
        (self.peer)(service).is_ready && !self.is_leaving(service)
    }

    /// The services that keep this one from being installed. Any one provider of a class would do.
    pub fn unready(&self, service: &Service) -> Vec<&'a Service> {
        let named = service.spec.dependency.iter().filter_map(|name| self.get(name)).filter(|it| !self.satisfies(it));
        let classes = service.spec.dependencyclass.iter().map(|class| self.providers(class, service));
        named.chain(classes.filter(|providers| !providers.iter().any(|it| self.satisfies(it))).flatten()).collect()
    }

    /// A service with rollouts that is not ready, and on which this one depends through others. A bad change has to
    /// stop there even if those in between have nothing to change, and so stay ready.
    pub fn distant_hold(&self, service: &Service) -> Option<&'a Service> {
        // Each need is a list of the services that can meet it.
        let needs = |it: &Service| {
            let named = it.spec.dependency.iter().map(|name| Vec::from_iter(self.get(name)));
            let mut needs: Vec<_> =
                named.chain(it.spec.dependencyclass.iter().map(|class| self.providers(class, it))).collect();
            needs
                .iter_mut()
                .for_each(|any| any.retain(|other| (self.peer)(other).has_release && !self.is_leaving(other)));
            needs
        };
        let names = |name: &str| self.get(name).map(needs).into_iter().flatten().flatten().map(Service::name).collect();
        let mut behind = reachable(self.get(service.name())?.name(), names);
        behind.remove(service.name());
        let behind: Vec<_> = behind.into_iter().filter_map(|name| self.get(name)).collect();

        // By name: the service that holds it up, which may be itself.
        let origins = behind.iter().filter(|it| self.has_rollouts(it) && !(self.peer)(it).is_ready);
        let mut held: BTreeMap<_, _> = origins.map(|origin| (origin.name(), *origin)).collect();
        let holder = |it: &Service, held: &BTreeMap<&str, &'a Service>| {
            let is_held = |any: &&Vec<&Service>| any.iter().all(|other| held.contains_key(other.name()));
            needs(it).iter().filter(is_held).find_map(|any| Some(held[any.first()?.name()]))
        };
        while !held.is_empty() {
            let others = behind.iter().filter(|it| !held.contains_key(it.name()));
            let more: Vec<_> = others.filter_map(|it| Some((it.name(), holder(it, &held)?))).collect();
            if more.is_empty() {
                break;
            }
            held.extend(more);
        }
        holder(service, &held)
    }

    fn has_rollouts(&self, service: &Service) -> bool {
        let is_reported = service.status.as_ref().is_some_and(|status| status.rollout.is_some());
        is_reported || service.rollout_settings(self.default_rollback) != Ok(None)
    }

    /// The dependencies, direct or not, that may be to blame if the service is unhealthy. One sound provider of a class
    /// is enough, and one without a release has nothing that could fail.
    pub fn foundations(&self, service: &'a Service) -> Vec<&'a str> {
        let has_release = |name: &&str| self.get(name).is_some_and(|it| (self.peer)(it).has_release);
        let needs = |service: &'a Service| -> Vec<&'a str> {
            let provider = |class: &String| {
                let names = self.providers(class, service).into_iter().map(Service::name);
                names.filter(has_release).min_by_key(|name| !self.is_sound(name))
            };
            let named = service.spec.dependency.iter().map(String::as_str);
            named.chain(service.spec.dependencyclass.iter().filter_map(provider)).collect()
        };
        let behind = reachable(service.name(), |name| self.get(name).map(needs).unwrap_or_default());
        behind.into_iter().filter(|name| *name != service.name()).filter(has_release).collect()
    }

    /// One of those that is in trouble.
    pub fn unsound_dependency(&self, service: &'a Service) -> Option<&'a str> {
        self.foundations(service).into_iter().find(|name| !self.is_sound(name))
    }

    fn is_sound(&self, name: &str) -> bool {
        self.get(name).is_some_and(|service| (self.peer)(service).is_sound)
    }

    /// What an install or upgrade of the service has to wait for.
    pub fn install_blocker(&self, service: &Service) -> Option<Blocker> {
        let describe = |other: &Service| match (other.is_deleted(), (self.peer)(other).mode) {
            (true, _) => format!("{} (being deleted)", other.name()),
            (_, Mode::Absent) => format!("{} (absent)", other.name()),
            _ => other.name().into(),
        };
        let mut awaited = Vec::new();
        for name in &service.spec.dependency {
            match self.get(name) {
                None => awaited.push(format!("{name} (no such service)")),
                Some(other) => awaited.extend((!self.satisfies(other)).then(|| describe(other))),
            }
        }
        for class in &service.spec.dependencyclass {
            match &self.providers(class, service)[..] {
                [] => awaited.push(format!("class {class} (no other service has it)")),
                providers if providers.iter().any(|it| self.satisfies(it)) => {}
                providers => awaited
                    .push(format!("class {class} [{}]", listed(providers.iter().map(|it| describe(it)), 5, " or "))),
            }
        }
        if awaited.is_empty() {
            let message =
                format!("waiting for {}, on which its dependencies depend", self.distant_hold(service)?.name());
            return Some(Blocker::new(Reason::WaitingInstallDependency, message));
        }
        // A class with another provider that may yet come is no cycle.
        let needs = |name: &str| {
            let Some(service) = self.get(name) else { return Vec::new() };
            let is_only_hope = |other: &&Service| {
                let rivals = || {
                    self.providers(&other.spec.serviceclass, service)
                        .into_iter()
                        .filter(|it| !self.is_leaving(it))
                        .count()
                };
                service.spec.dependency.iter().any(|name| name == other.name()) || rivals() == 1
            };
            self.unready(service).into_iter().filter(is_only_hope).map(Service::name).collect()
        };
        let cycle =
            find_cycle(service.name(), needs).map(|cycle| format!("; these form a cycle: {}", cycle.join(" -> ")));
        Some(Blocker::new(
            Reason::WaitingInstallDependency,
            format!("waiting for {}{}", listed(awaited, 10, ", "), cycle.unwrap_or_default()),
        ))
    }

    /// The services whose releases need this one.
    pub fn dependents(&self, service: &Service) -> Vec<&'a Service> {
        let class = &service.spec.serviceclass;
        let stays = |it: &&Service| (self.peer)(it).is_mode_known && !self.is_leaving(it);
        let needs_it = |other: &&Service| {
            let has_another = || self.providers(class, other).iter().any(|it| it.name() != service.name() && stays(it));
            other.spec.dependency.iter().any(|name| name == service.name())
                || (!class.is_empty() && other.spec.dependencyclass.contains(class) && !has_another())
        };
        self.services
            .values()
            .copied()
            .filter(|it| it.name() != service.name())
            .filter(needs_it)
            .filter(|it| (self.peer)(it).has_release)
            .collect()
    }

    /// What an uninstall of the service has to wait for.
    pub fn uninstall_blocker(&self, service: &Service) -> Option<Blocker> {
        let direct = self.dependents(service);
        if direct.is_empty() || self.is_in_deadlock(service) {
            return None;
        }
        let names = listed(direct.iter().map(|it| it.name()), 10, ", ");
        Some(Blocker::new(
            Reason::WaitingUninstallDependency,
            format!("waiting for the releases that depend on it: {names}"),
        ))
    }

    /// Whether all that this service waits for is leaving too, and waits for it in turn.
    fn is_in_deadlock(&self, service: &Service) -> bool {
        let dependents = |name: &str| {
            self.get(name).map_or(Vec::new(), |it| self.dependents(it).into_iter().map(Service::name).collect())
        };
        let will_go = |name: &&str| self.get(name).is_some_and(|it| self.is_leaving(it) && !it.spec.iscritical);
        let behind = reachable(service.name(), dependents);
        behind.contains(service.name())
            && behind.iter().all(will_go)
            && behind.iter().all(|other| reachable(other, dependents).contains(service.name()))
    }
}

/// Each name that can be reached in one step or more, with the name before it.
fn search<'a>(start: &'a str, next: impl Fn(&str) -> Vec<&'a str>) -> BTreeMap<&'a str, &'a str> {
    let (mut before, mut queue) = (BTreeMap::new(), VecDeque::from([start]));
    while let Some(current) = queue.pop_front() {
        for name in next(current) {
            before.entry(name).or_insert_with(|| {
                queue.push_back(name);
                current
            });
        }
    }
    before
}

fn reachable<'a>(start: &'a str, next: impl Fn(&str) -> Vec<&'a str>) -> BTreeSet<&'a str> {
    search(start, next).into_keys().collect()
}

/// The shortest way from `start` back to it, with both ends.
pub fn find_cycle<'a>(start: &'a str, next: impl Fn(&str) -> Vec<&'a str>) -> Option<Vec<&'a str>> {
    let before = search(start, next);
    let mut cycle = vec![start, before.get(start)?];
    while let Some(previous) = cycle.last().filter(|name| **name != start).and_then(|name| before.get(name)) {
        cycle.push(previous);
    }
    cycle.reverse();
    Some(cycle)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each service is `name[:class] state needs…`, where a need that starts with `@` is a class. The first is asked.
    fn ask(fleet: &str, question: fn(&Fleet, &Service) -> Option<Blocker>) -> String {
        let parse = |text: &str| {
            let words: Vec<_> = text.split_whitespace().collect();
            let (name, class) = words[0].split_once(':').unwrap_or((words[0], ""));
            let mut service = Service::new(name, Default::default());
            (service.spec.serviceclass, service.spec.chart) = (class.into(), words[1].into());
            service.spec.dependency =
                words[2..].iter().filter(|it| !it.starts_with('@')).map(|it| it.to_string()).collect();
            service.spec.dependencyclass =
                words[2..].iter().filter_map(|it| it.strip_prefix('@')).map(String::from).collect();
            let rollback = (words[1] == "verifying").then(|| (shturval_api::names::ROLLBACK.into(), "auto".into()));
            service.metadata.annotations = Some(rollback.into_iter().collect());
            service
        };
        let services: Vec<_> = fleet.split(',').map(parse).collect();
        let peer = |service: &Service| {
            let state = service.spec.chart.as_str();
            let mode = if matches!(state, "leaving" | "gone") { Mode::Absent } else { Mode::Auto };
            let has_release = matches!(state, "ready" | "leaving" | "unseen" | "verifying");
            Peer {
                is_ready: state == "ready",
                is_sound: state == "ready",
                mode,
                is_mode_known: state != "unseen",
                has_release,
            }
        };
        question(&Fleet::new(&services, &peer), &services[0]).map(|blocker| blocker.message).unwrap_or_default()
    }

    #[test]
    fn an_install_waits_for_names_and_classes() {
        for (fleet, expected) in [
            ("a new b @net, b ready, c:net ready, d:net new", ""),
            ("a new b c, b new", "waiting for b, c (no such service)"),
            ("a new b, b gone", "waiting for b (absent)"),
            ("a:net ready @net", "waiting for class net (no other service has it)"),
            ("a new b, b new @x, c:x new a", "waiting for b; these form a cycle: a -> b -> c -> a"),
            ("a new @x, b:x new a, c:x new", "waiting for class x [b or c]"),
            ("a new b, b ready c, c unseen", ""),
            ("a new b, b ready c, c ready d, d verifying", "waiting for d, on which its dependencies depend"),
            ("a new b, b ready @x, c:x verifying, d:x gone", "waiting for c, on which its dependencies depend"),
            ("a new b, b ready @x, c:x verifying, d:x ready", ""),
            ("a new @x, b:x ready d, c:x ready, d verifying", ""),
            ("a verifying b, b ready a", ""),
        ] {
            assert_eq!(ask(fleet, |fleet, service| fleet.install_blocker(service)), expected, "{fleet}");
        }
    }

    #[test]
    fn an_uninstall_waits_for_releases_that_need_it() {
        for (fleet, blockers) in [
            ("a leaving, b ready a", "b"),
            ("a leaving, b leaving a", "b"),
            ("a leaving, b gone a, c new a", ""),
            ("a:net leaving, b ready @net, c:net ready", ""),
            ("a:net leaving, b ready @net, c:net leaving", "b"),
            ("a:net leaving, b ready @net, c:net unseen", "b"),
            ("a:net leaving, b:net ready @net", "b"),
            ("a leaving b, b leaving a", ""),
            ("a leaving b, b ready a", "b"),
            ("a leaving b, b leaving a, c ready b", "b"),
        ] {
            let message = ask(fleet, |fleet, service| fleet.uninstall_blocker(service));
            assert_eq!(message.rsplit(": ").next(), Some(blockers), "{fleet}");
        }
    }

    #[test]
    fn a_report_counts_only_for_the_spec_and_patches_that_it_was_made_from() {
        let service = Service::new("a", Default::default());
        let sources = Sources::of(&service, &[]);
        let report =
            |sources| PeerReport { sources, is_ready: true, is_sound: true, mode: Mode::Manual, has_release: true };
        for (what, report, is_stored, expected) in [
            ("a current one", Some(report(sources.clone())), false, (true, Mode::Manual, true, true)),
            ("an old one", Some(report(Sources::default())), false, (false, Mode::Auto, false, true)),
            ("none, after a restart", None, true, (false, Mode::Auto, false, true)),
            ("none, and no release", None, false, (false, Mode::Auto, false, false)),
        ] {
            let peer = Peer::new(&service, &sources, report.as_ref(), is_stored);
            assert_eq!((peer.is_ready, peer.mode, peer.is_mode_known, peer.has_release), expected, "{what}");
        }
    }
}
