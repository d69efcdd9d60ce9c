//! Prometheus metrics. Reconciles keep controller-runtime's names, which existing dashboards use.

#![deny(missing_docs)]

use std::collections::{HashMap, HashSet};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

/// The metrics of this process.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels = Vec<(&'static str, String)>;
type By<M> = Family<Labels, M, fn() -> M>;

/// Every series that the operator exports, with one method for each thing that it records.
pub struct Metrics {
    registry: Registry,
    reconciles: By<Counter>,
    reconcile_errors: By<Counter>,
    reconcile_panics: By<Counter>,
    reconcile_time: By<Histogram>,
    workers: By<Gauge>,
    webhook_requests: By<Counter>,
    leader: By<Gauge>,
    helm_operations: By<Counter>,
    helm_time: By<Histogram>,
    service_ready: By<Gauge>,
    service_gauges: [By<Gauge>; 6],
    /// By service: its series among those, each with the position of its family.
    service_series: Mutex<HashMap<String, HashSet<(usize, Labels)>>>,
    rollouts: By<Counter>,
    notifications: By<Counter>,
    drift_repairs: By<Counter>,
    plugin_ready: By<Gauge>,
    plugin_calls: By<Counter>,
    plugin_failures: By<Counter>,
    plugin_time: By<Histogram>,
}

/// How a pass, which is one reconcile of one object, ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PassResult {
    /// It returned without an error.
    Success,
    /// It returned an error.
    Error,
    /// It panicked, which also counts as an error.
    Panic,
}

/// What a service's status says, for the series that describe it.
pub struct ServiceState<'a> {
    /// The mode after its patches.
    pub mode: &'a str,
    /// The chart's name.
    pub chart: &'a str,
    /// The installed version, or empty.
    pub version: &'a str,
    /// A newer version in the repository, or empty.
    pub available_version: &'a str,
    /// The newest Helm revision.
    pub revision: Option<i64>,
    /// The verdict on its health.
    pub verdict: Option<&'a str>,
    /// The phase of its rollout.
    pub rollout: Option<&'a str>,
    /// Whether changes to it are held back.
    pub is_suspended: bool,
    /// Its named checks.
    pub checks: Vec<CheckState<'a>>,
}

/// The result of one named check.
pub struct CheckState<'a> {
    /// The plugin that runs it.
    pub plugin: &'a str,
    /// Its name.
    pub name: &'a str,
    /// Its verdict.
    pub status: String,
    /// False if it is only observed.
    pub is_enforced: bool,
}

/// The values of the label `result` of `shturval_rollouts_total`.
const ROLLOUT_RESULTS: [&str; 2] = ["verified", "rejected"];

/// Escaped here, because the encoder writes label values as they are.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    let escape = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    pairs.map(|(name, value)| (name, escape(value))).into()
}

fn result(is_ok: bool) -> &'static str {
    if is_ok { "success" } else { "error" }
}

fn family<M>(registry: &mut Registry, name: &str, help: &str, new: fn() -> M) -> By<M>
where
    By<M>: Metric + Clone,
{
    let family = By::new_with_constructor(new);
    registry.register(name, help, family.clone());
    family
}

impl ServiceState<'_> {
    /// Each with the position of its family in `service_gauges`, and its value.
    fn series(&self, service: &str) -> Vec<(usize, Labels, i64)> {
        let Self { mode, chart, version, available_version, .. } = *self;
        let info =
            labels([("mode", mode), ("chart", chart), ("version", version), ("available_version", available_version)]);
        let check = |CheckState { plugin, name, status, is_enforced }: &CheckState| {
            (
                labels([
                    ("plugin", plugin),
                    ("check", name),
                    ("status", status),
                    ("enforced", &is_enforced.to_string()),
                ]),
                1,
            )
        };
        let families = [
            vec![(info, 1)],
            Vec::from_iter(self.revision.map(|revision| (Labels::new(), revision))),
            vec![(Labels::new(), self.is_suspended.into())],
            Vec::from_iter(self.verdict.map(|status| (labels([("status", status)]), 1))),
            Vec::from_iter(self.rollout.map(|phase| (labels([("phase", phase)]), 1))),
            self.checks.iter().map(check).collect(),
        ];
        let all =
            families.into_iter().enumerate().flat_map(|(family, all)| all.into_iter().map(move |it| (family, it)));
        all.map(|(family, (more, value))| (family, [labels([("service", service)]), more].concat(), value)).collect()
    }
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::default();
        let all = &mut registry;
        let (counter, gauge) = (Counter::default as fn() -> _, Gauge::default as fn() -> _);
        let seconds = || Histogram::new(exponential_buckets(0.005, 3.0, 11));
        let microseconds = || Histogram::new(exponential_buckets(0.000_05, 3.0, 12));
        Self {
            reconciles: family(all, "controller_runtime_reconcile", "Passes over an object", counter),
            reconcile_errors: family(all, "controller_runtime_reconcile_errors", "Passes that failed", counter),
            reconcile_panics: family(all, "controller_runtime_reconcile_panics", "Passes that panicked", counter),
            reconcile_time: family(all, "controller_runtime_reconcile_time_seconds", "Time of a pass", seconds),
            workers: family(all, "controller_runtime_active_workers", "Passes in progress", gauge),
            webhook_requests: family(all, "controller_runtime_webhook_requests", "Webhook requests", counter),
            leader: family(all, "leader_election_master_status", "1 on the replica that runs the controllers", gauge),
            helm_operations: family(
                all,
                "shturval_helm_operations",
                "Changes to releases, and dry runs, that have ended",
                counter,
            ),
            helm_time: family(all, "shturval_helm_operation_seconds", "Time of a change or a dry run", seconds),
            service_ready: family(
                all,
                "shturval_service_ready",
                "1 if the service is ready; left out when absent",
                gauge,
            ),
            service_gauges: [
                ("shturval_service_info", "1, with the service's mode, chart and versions"),
                ("shturval_service_revision", "The newest Helm revision of the service"),
                ("shturval_service_suspended", "1 if the service is suspended"),
                ("shturval_service_health", "1, with the verdict on the service"),
                ("shturval_service_rollout", "1, with the phase of the service's rollout"),
                ("shturval_service_check", "1, with the verdict of one named check"),
            ]
            .map(|(name, help)| family(all, name, help, gauge)),
            service_series: Mutex::default(),
            rollouts: family(all, "shturval_rollouts", "Rollouts that have ended", counter),
            notifications: family(
                all,
                "shturval_notifications",
                "Tries at a notification, and those given up",
                counter,
            ),
            drift_repairs: family(all, "shturval_drift_repairs", "Objects that were put back", counter),
            plugin_ready: family(all, "shturval_plugin_ready", "1 if the plugin's current spec is loaded", gauge),
            plugin_calls: family(all, "shturval_plugin_calls", "Calls to a plugin", counter),
            plugin_failures: family(all, "shturval_plugin_call_failures", "Calls to a plugin that failed", counter),
            plugin_time: family(all, "shturval_plugin_call_seconds", "Time of a call, with its instance", microseconds),
            registry,
        }
    }

    /// All series, in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    /// Counts a pass as in progress, until [`Self::pass_ended`].
    pub fn pass_began(&self, controller: &str) {
        self.workers.get_or_create(&labels([("controller", controller)])).inc();
    }

    /// Records the result and duration of a pass, which is then no longer in progress.
    pub fn pass_ended(&self, controller: &str, outcome: PassResult, time: Duration) {
        let (key, is_ok) = (labels([("controller", controller)]), outcome == PassResult::Success);
        self.workers.get_or_create(&key).dec();
        self.reconciles.get_or_create(&labels([("controller", controller), ("result", result(is_ok))])).inc();
        self.reconcile_errors.get_or_create(&key).inc_by((!is_ok).into());
        self.reconcile_panics.get_or_create(&key).inc_by((outcome == PassResult::Panic).into());
        self.reconcile_time.get_or_create(&key).observe(time.as_secs_f64());
    }

    /// Counts a webhook request by its URL path and the HTTP status of the answer.
    pub fn webhook_answered(&self, path: &str, code: &str) {
        self.webhook_requests.get_or_create(&labels([("webhook", path), ("code", code)])).inc();
    }

    /// Records whether this replica holds the Lease of this name.
    pub fn leading(&self, lease: &str, is_leader: bool) {
        self.leader.get_or_create(&labels([("name", lease)])).set(is_leader.into());
    }

    /// Records a change or a dry run that has ended, and how long it ran.
    pub fn helm_ran(&self, operation: &str, is_ok: bool, time: Duration) {
        self.helm_operations.get_or_create(&labels([("operation", operation), ("result", result(is_ok))])).inc();
        self.helm_time.get_or_create(&labels([("operation", operation)])).observe(time.as_secs_f64());
    }

    /// Records whether a service is ready. None drops its series, including the count of repairs.
    pub fn service_is(&self, service: &str, ready: Option<bool>) {
        let key = labels([("service", service)]);
        match ready {
            Some(ready) => _ = self.service_ready.get_or_create(&key).set(ready.into()),
            None => _ = (self.service_ready.remove(&key), self.drift_repairs.remove(&key)),
        }
    }

    /// Replaces the series that describe a service. None drops them, and its count of rollouts.
    pub fn service_shows(&self, service: &str, state: Option<ServiceState>) {
        for result in ROLLOUT_RESULTS {
            let key = labels([("service", service), ("result", result)]);
            // A counter has to be seen at 0 for its first step to be an increase.
            match state {
                Some(_) => drop(self.rollouts.get_or_create(&key)),
                None => drop(self.rollouts.remove(&key)),
            }
        }
        let series = state.map(|state| state.series(service)).unwrap_or_default();
        let mut known = self.service_series.lock().unwrap_or_else(PoisonError::into_inner);
        for (family, key, value) in &series {
            self.service_gauges[*family].get_or_create(key).set(*value);
        }
        let new: HashSet<_> = series.into_iter().map(|(family, key, _)| (family, key)).collect();
        for (family, key) in known.remove(service).unwrap_or_default().difference(&new) {
            self.service_gauges[*family].remove(key);
        }
        known.extend((!new.is_empty()).then(|| (service.into(), new)));
    }

    /// Counts a rollout that has ended, in a verified revision or else in a rejection.
    pub fn rollout_ended(&self, service: &str, is_verified: bool) {
        let [verified, rejected] = ROLLOUT_RESULTS;
        let result = if is_verified { verified } else { rejected };
        self.rollouts.get_or_create(&labels([("service", service), ("result", result)])).inc();
    }

    /// Counts notifications that were `delivered`, have `failed` and are tried again, or were `dropped`.
    pub fn notifications_were(&self, plugin: &str, result: &str, count: u64) {
        self.notifications.get_or_create(&labels([("plugin", plugin), ("result", result)])).inc_by(count);
    }

    /// Counts one object of this service that was put back.
    pub fn drift_repaired(&self, service: &str) {
        self.drift_repairs.get_or_create(&labels([("service", service)])).inc();
    }

    /// Records whether a plugin's current spec is loaded. None drops that series, but not those of its calls.
    pub fn plugin_is(&self, plugin: &str, ready: Option<bool>) {
        let key = labels([("plugin", plugin)]);
        match ready {
            Some(ready) => _ = self.plugin_ready.get_or_create(&key).set(ready.into()),
            None => _ = self.plugin_ready.remove(&key),
        }
    }

    /// Records one call to a plugin's function, and how long it took.
    pub fn plugin_ran(&self, plugin: &str, function: &str, is_ok: bool, time: Duration) {
        let key = labels([("plugin", plugin), ("function", function)]);
        self.plugin_calls.get_or_create(&key).inc();
        self.plugin_failures.get_or_create(&key).inc_by((!is_ok).into());
        self.plugin_time.get_or_create(&labels([("plugin", plugin)])).observe(time.as_secs_f64());
    }
}
