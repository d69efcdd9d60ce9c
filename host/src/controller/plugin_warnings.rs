//! The warnings in a plugin's status: what it names that can never match, or matches nothing now.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shturval_api::{Enforcement, Interface, Kind, PluginSpec, Service, rules};
use shturval_engine::advice::{self, Wanted};
use shturval_sandbox::Plugin;
use shturval_util::text::{self, did_you_mean};

use super::context::Context;

const MAX_LISTED: usize = 20;
const MAX_LENGTH: usize = 500;
/// A plugin is woken for each release that changes, and looks at all of them no more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Nothing announces that a kind has come to be served, unless one of the releases has brought it.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(30);

/// What has been found out about one plugin.
#[derive(Default)]
pub(super) struct Warnings {
    /// The plugin and generation that all of this is about.
    about: (String, Option<i64>),
    /// When the releases were looked at, and the entries of the settings that match nothing in them.
    unmatched: Option<(Instant, Vec<String>)>,
    wanted: Option<Vec<Wanted>>,
    /// When the cluster was asked, and the kinds that it does not serve. Those stand if it did not answer.
    unserved: (Option<Instant>, Option<Vec<String>>),
    served: Option<Vec<Arc<Kind>>>,
}

impl Warnings {
    /// `selected` are the plugin's services. None while there is no telling. Also returns when to ask again.
    pub async fn of(
        &mut self,
        context: &Context,
        (spec, generation): (&PluginSpec, Option<i64>),
        plugin: &Plugin,
        selected: &[Arc<Service>],
    ) -> (Option<Vec<String>>, Option<Duration>) {
        if self.about != (plugin.id.clone(), generation) {
            *self = Self { about: (plugin.id.clone(), generation), ..Self::default() };
        }
        if !plugin.coverage.is_empty() && !context.has_all_claims() {
            return (None, Some(SHORTEST_INTERVAL));
        }
        let mut warnings: Vec<_> = rules::plugin_grants(spec).iter().map(ToString::to_string).collect();
        let is_tempered = spec.enforcement == Enforcement::Observe || spec.grace.is_some();
        if is_tempered && !plugin.component.interfaces().contains(&Interface::Health) {
            warnings.push("`enforcement` and `for` are only for health plugins, and do not hold this one back".into());
        }
        warnings.extend(missing_services(context, spec));
        let again = self.look_at_releases(context, plugin, selected);
        warnings.extend(self.unmatched.iter().flat_map(|(_, found)| found.clone()));
        let again = again.or(self.ask_the_cluster(context, spec, plugin, selected).await);
        warnings.extend(self.unserved.1.iter().flatten().cloned());
        (Some(warnings.iter().take(MAX_LISTED).map(|warning| text::one_line(warning, MAX_LENGTH)).collect()), again)
    }

    fn look_at_releases(&mut self, context: &Context, plugin: &Plugin, selected: &[Arc<Service>]) -> Option<Duration> {
        let too_soon = self.unmatched.as_ref().and_then(|(when, _)| SHORTEST_INTERVAL.checked_sub(when.elapsed()));
        if too_soon.is_none() && !plugin.coverage.is_empty() {
            let kinds = context.engine.claims.kinds(selected.iter().map(|service| service.name()));
            let found = advice::unmatched(plugin, &kinds, "the releases of the selected services");
            self.unmatched = Some((Instant::now(), if kinds.is_empty() { Vec::new() } else { found }));
        }
        too_soon
    }

    async fn ask_the_cluster(
        &mut self,
        context: &Context,
        spec: &PluginSpec,
        plugin: &Plugin,
        selected: &[Arc<Service>],
    ) -> Option<Duration> {
        let (asked, found) = &mut self.unserved;
        let is_fine = |found: &Option<Vec<String>>| found.as_ref().is_some_and(Vec::is_empty);
        if !is_fine(found) && asked.is_none_or(|when| when.elapsed() >= DISCOVERY_INTERVAL) {
            let service = selected.first().cloned().unwrap_or_else(|| Arc::new(Service::example(None)));
            let wanted = match &mut self.wanted {
                Some(wanted) => wanted,
                unknown => unknown.insert(advice::wanted(spec, plugin, &service).await),
            };
            *found = advice::unserved(&context.engine.cluster, wanted, &mut self.served).await.ok().or(found.take());
            *asked = Some(Instant::now());
        }
        asked.filter(|_| !is_fine(found)).map(|when| DISCOVERY_INTERVAL.saturating_sub(when.elapsed()))
    }
}

fn missing_services(context: &Context, spec: &PluginSpec) -> Vec<String> {
    let missing = spec.selector.services.iter().flatten().filter(|name| context.services.get(name).is_none());
    let warn = |name: &String| {
        let services = context.services.all();
        let hint = did_you_mean(name, services.iter().map(|service| service.name()));
        format!("spec.selector.services: there is no service {name} yet{hint}")
    };
    missing.take(MAX_LISTED).map(warn).collect()
}
