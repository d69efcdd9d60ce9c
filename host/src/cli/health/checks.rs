//! Runs a live service's named checks once. For what this machine cannot reach, the operator's last result stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use shturval_api::{Status, Verdict};
use shturval_engine::health::{self, PLAN};
use shturval_policy::checks::Line;
use shturval_policy::grace::Grace;
use shturval_sandbox::{Failure, NamedCheck, Observation, Plugin, Selection, Subject, Target};

use super::live::LiveService;

/// Checks in flight. Each holds a socket.
const MAX_AT_ONCE: usize = 100;

/// What has come of one check.
pub struct Outcome {
    pub plugin: Arc<Plugin>,
    /// None if the plugin's checks could not be planned.
    pub check: Option<NamedCheck>,
    pub line: Line,
    pub origin: Option<Origin>,
    /// Set if the check matches no object.
    pub warning: Option<String>,
}

/// What this machine has found.
#[derive(Default)]
struct Look {
    /// None if the target is not tried.
    verdict: Option<Verdict>,
    /// Why the operator may know better.
    doubt: Option<String>,
    warning: Option<String>,
}

/// Why a check has no result of this command's own.
#[derive(Clone)]
pub struct Origin {
    pub cause: String,
    /// Whether the operator's last result is shown instead.
    pub is_operator: bool,
}

/// `known` are the outcomes under the plugins that the cluster has, if others are being tried.
pub async fn run_all(live: &LiveService, selection: &Selection, known: Option<&[Outcome]>) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    let mut planned = Vec::new();
    for plugin in selection.plugins.iter().filter(|plugin| plugin.has_checks()) {
        match plugin.plan(&live.service).await {
            Ok(checks) => planned.extend(checks.into_iter().map(|check| (plugin, check))),
            Err(error) => {
                let line = health::line(plugin, PLAN, &health::unknown(error));
                outcomes.push(Outcome { plugin: plugin.clone(), check: None, line, origin: None, warning: None });
            }
        }
    }
    let runs = futures::stream::iter(planned).map(|(plugin, check)| run(live, plugin, check, known));
    outcomes.extend(runs.buffered(MAX_AT_ONCE).collect::<Vec<_>>().await);
    outcomes
}

async fn run(live: &LiveService, plugin: &Arc<Plugin>, check: NamedCheck, known: Option<&[Outcome]>) -> Outcome {
    let is_same = |it: &&Outcome| {
        it.plugin.name == plugin.name && it.check.as_ref() == Some(&check) && it.plugin.judges_like(plugin, &check)
    };
    let lines = live.stored().filter(|_| known.is_none()).map_or(&[][..], |stored| &stored.checks);
    let stored = lines.iter().find(|line| line.is_about(&plugin.name, &check.name));
    let (verdict, origin, warning) = match known.unwrap_or_default().iter().find(is_same) {
        Some(Outcome { line: Line { shown, .. }, origin, warning, .. }) => {
            (Verdict { status: shown.status, message: shown.message.clone() }, origin.clone(), warning.clone())
        }
        None => {
            let Look { verdict, doubt, warning } = look(live, plugin, &check).await;
            let stored = stored.filter(|_| doubt.is_some());
            let origin = doubt.map(|cause| Origin { cause, is_operator: stored.is_some() });
            let stored = stored.map(|line| Verdict { status: line.status, message: line.message.clone() });
            let advice = "it was not run; the operator can try it safely with `enforcement: Observe`";
            (stored.or(verdict).unwrap_or(Verdict { status: Status::Unknown, message: advice.into() }), origin, warning)
        }
    };
    let mut grace = live.stored().map(|it| Grace::recall(it, &plugin.name, &check.name)).unwrap_or_default();
    let since = grace.review(verdict.status, plugin.grace, Timestamp::now());
    let line = health::line(plugin, &check.name, &verdict).tolerated_since(since);
    Outcome { plugin: plugin.clone(), check: Some(check), line, origin, warning }
}

async fn look(live: &LiveService, plugin: &Plugin, check: &NamedCheck) -> Look {
    let address = check.target.address().unwrap_or_default();
    let (place, is_in_a_pod) =
        (Place::of(&address, &live.namespaces), std::env::var_os("KUBERNETES_SERVICE_HOST").is_some());
    if place == Place::Cluster && !is_in_a_pod {
        return Look { doubt: Some(format!("only the cluster reaches {address}")), ..Look::default() };
    }
    let outside = live.outside();
    let subject = Subject { service: &live.service, outside: outside.clone() };
    let found = Arc::new(plugin.observe(&subject, check).await);
    let verdict = plugin.judge(&subject, check, found.clone()).await.unwrap_or_else(health::unknown);
    let doubt = match &*found {
        Observation::Failed(Failure::NoAnswer(cause)) if place == Place::Elsewhere => Some(cause),
        Observation::Failed(Failure::NotAsked(cause)) if cause.contains("is forbidden") => Some(cause),
        _ if check.target == Target::None && outside.take_uses().network && !verdict.status.allows_readiness() => {
            Some(&verdict.message)
        }
        _ => None,
    };
    let doubt = doubt.map(|cause| format!("from this machine: {cause}"));
    let warning = match (&check.target, &*found) {
        (Target::Objects(query), Observation::Objects(objects)) if objects.is_empty() => {
            Some(format!("plugin {}: check {} matches no {}", plugin.name, check.name, query.kind))
        }
        _ => None,
    };
    Look { verdict: Some(verdict), doubt, warning }
}

/// Who can reach an address, as far as its name tells.
#[derive(Debug, PartialEq)]
enum Place {
    /// This machine, or there is no address.
    Here,
    Cluster,
    Elsewhere,
}

impl Place {
    /// `web.shop` may be a Service in one of these namespaces, and somebody else's server outside the cluster.
    fn of(address: &str, namespaces: &BTreeSet<String>) -> Self {
        let Some((host, _)) = shturval_api::urls::parse_address(address) else { return Self::Here };
        let host = host.trim_end_matches('.');
        match host.trim_matches(['[', ']']).parse::<std::net::IpAddr>() {
            Ok(ip) if ip.is_loopback() => Self::Here,
            Err(_) if host == "localhost" => Self::Here,
            Err(_) if !host.contains('.') || host.split('.').skip(1).any(|label| label == "svc") => Self::Cluster,
            Err(_) if host.rsplit_once('.').is_some_and(|(_, last)| namespaces.contains(last)) => Self::Cluster,
            _ => Self::Elsewhere,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_services_are_left_to_the_cluster() {
        for (addresses, place) in [
            ("127.0.0.1:80 [::1]:80 localhost:80", Place::Here),
            ("shop:80 web.shop:80 kafka.svc:80 shop.shop.svc:443 db-0.db.shop.svc.cluster.local.:5432", Place::Cluster),
            ("10.0.0.1:80 shop.example:443 svc.example:443", Place::Elsewhere),
        ] {
            addresses
                .split(' ')
                .for_each(|address| assert_eq!(Place::of(address, &["shop".into()].into()), place, "{address}"));
        }
    }
}
