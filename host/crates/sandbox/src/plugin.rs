//! A component with its settings and terms, and what happens around every call to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use shturval_api::{Blocker, Enforcement, FailurePolicy, Grants, Limits, PluginSpec, Reason, Service};
use shturval_metrics::METRICS;
use shturval_util::json::Values;
use shturval_util::units::Bytes;
use shturval_util::{digest, text};
use tokio::sync::{Notify, Semaphore, watch};
use wasmtime::component::Instance;
use wasmtime::{Store, Trap};

use super::bindings::{coverage, health, hooks, lifecycle, notify, types};
use crate::confinement::{Hidden, Precedents};
use crate::engine::{Compiled, Ticking};
use crate::grants::Access;
use crate::offload;
use crate::outside::Outside;
use crate::sandbox::Sandbox;

/// One slow plugin can take no more of the pool than this.
const MAX_CONCURRENT_CALLS: usize = 4;
/// A call that has been interrupted this often, and so has computed for a whole tick, moves to a thread of its own.
const SLOW_TICKS: u32 = 2;
/// What one call may hand to the host at once.
const MAX_OUTPUT: Bytes = Bytes::mib(64);

/// The service that a call is about.
#[derive(Clone)]
pub struct Subject<'a> {
    /// The plugin is told about it, and its grants hold in its namespace.
    pub service: &'a Service,
    /// What answers the plugin's requests during the call.
    pub outside: Arc<dyn Outside>,
}

/// A call that failed: the plugin reported an error, trapped, passed a limit, or gave bad output.
#[derive(Clone, Debug, thiserror::Error)]
#[error("plugin {plugin}: {cause}")]
pub struct CallError {
    /// The plugin's name.
    pub plugin: String,
    /// What went wrong, on one line of bounded length.
    pub cause: String,
    /// Whether it used up its time, which makes asking again costly.
    pub is_timeout: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("ran longer than its time limit of {0:?}")]
struct Timeout(Duration);

impl From<CallError> for Blocker {
    fn from(error: CallError) -> Self {
        Self::new(Reason::PluginFailed, error)
    }
}

/// A component that has accepted its settings. Every call runs in a fresh instance, so none sees another's state.
#[derive(Clone)]
pub struct Plugin {
    /// The name of its ShturvalPlugin, or of the built-in if it is a default.
    pub name: Arc<str>,
    /// Its code, shared with every plugin of the same digest.
    pub component: Arc<Compiled>,
    /// A fingerprint that changes with anything that can change an answer.
    pub id: String,
    /// Whether a failed call is an error, or is skipped. See [`Plugin::tolerate`].
    pub failure_policy: FailurePolicy,
    /// The function, service and cause of the last call that failed. Empty if none has.
    pub last_error: watch::Sender<String>,
    /// False if its verdicts are only shown.
    pub is_enforced: bool,
    /// How long a bad verdict has to last before it counts, after a good one.
    pub grace: Duration,
    /// The kinds that its settings are about, if it tells.
    pub coverage: Arc<[coverage::KindPattern]>,
    /// Set for one from files that nobody has vouched for. It then sees no secret, and reaches no more than these.
    pub precedents: Option<Arc<Precedents>>,
    pub(super) settings: Arc<String>,
    pub(super) grants: Arc<Grants>,
    pub(super) scope: health::Scope,
    pub(super) steps: hooks::Steps,
    pub(super) lifecycle_steps: lifecycle::Steps,
    /// Where its notifications go, if it exports `notify`.
    pub(super) receiver: Option<notify::Receiver>,
    /// Whether it is one of the three that every service gets.
    pub(super) is_default: bool,
    /// Whether its code is the operator's own.
    pub(super) is_builtin: bool,
    limits: Limits,
    turns: Arc<Semaphore>,
}

/// What a call can reach.
pub(super) enum Reach<'a> {
    Nothing(Option<&'a Service>),
    /// Its grants, with a clock that stands still.
    Frozen(&'a Subject<'a>),
    Full(&'a Subject<'a>),
}

/// The fresh instance in which one call runs, and the settings to pass to it as JSON.
pub(super) struct Call {
    pub store: Store<Sandbox>,
    pub instance: Instance,
    pub component: Arc<Compiled>,
    pub settings: Arc<String>,
}

pub(super) type Reply<'a, T> = BoxFuture<'a, wasmtime::Result<Result<T, types::Error>>>;

impl Plugin {
    /// Makes a plugin of a component, which gets to check its settings and say which calls it wants.
    pub async fn load(name: &str, spec: &PluginSpec, component: Arc<Compiled>) -> Result<Self, Blocker> {
        spec.allows(component.interfaces()).map_err(Reason::InvalidComponent.because())?;
        let mut plugin = Self {
            name: name.into(),
            component,
            id: String::new(),
            failure_policy: spec.failure_policy,
            last_error: watch::Sender::default(),
            is_enforced: true,
            grace: Duration::ZERO,
            coverage: Arc::default(),
            precedents: None,
            settings: Value::Object(spec.settings.clone()).to_string().into(),
            grants: Arc::default(),
            scope: health::Scope::empty(),
            steps: hooks::Steps::empty(),
            lifecycle_steps: lifecycle::Steps::empty(),
            receiver: None,
            is_default: false,
            is_builtin: spec.source.builtin.is_some(),
            limits: Limits::of(spec).map_err(Reason::InvalidSpec.because())?,
            turns: Arc::new(Semaphore::new(MAX_CONCURRENT_CALLS)),
        };
        plugin.take_settings().await.map_err(|error| Blocker::new(Reason::InvalidSettings, error.cause))?;
        Ok(plugin.under(spec))
    }

    /// The same component and settings under the grants, limits and policy of `spec`. A grant that is withdrawn must
    /// be gone even if the new version fails to load.
    pub fn under(&self, spec: &PluginSpec) -> Self {
        let terms =
            json!([self.name, self.component.digest, self.settings, spec.grants, spec.limits, spec.failure_policy]);
        Self {
            id: digest::fingerprint(&json!([terms, spec.enforcement, spec.grace])),
            is_enforced: spec.enforcement == Enforcement::Enforce,
            grace: spec.grace().unwrap_or(self.grace),
            failure_policy: spec.failure_policy,
            grants: Arc::new(spec.effective_grants()),
            limits: Limits::of(spec).unwrap_or(self.limits),
            ..self.clone()
        }
    }

    /// What makes its transforms differ from another's. A built-in's digest would change with the operator.
    pub fn identity(&self) -> Value {
        json!([self.name, if self.is_builtin { "" } else { &self.component.digest }, self.settings])
    }

    /// Applies the failure policy to a call's result. None if the call failed and the plugin may be skipped.
    pub fn tolerate<T>(&self, result: Result<T, CallError>) -> Result<Option<T>, CallError> {
        match result {
            Err(_) if self.failure_policy == FailurePolicy::Ignore => Ok(None),
            other => other.map(Some),
        }
    }

    /// Runs `invoke` in a fresh instance, and `check` on what it returns.
    pub(super) async fn call<Raw: Send + 'static, T>(
        &self,
        function: &'static str,
        reach: Reach<'_>,
        invoke: impl for<'c> FnOnce(&'c mut Call) -> Reply<'c, Raw> + Send + 'static,
        check: impl FnOnce(Raw) -> Result<T>,
    ) -> Result<T, CallError> {
        let sandbox = self.sandbox(reach);
        let (service, outside) =
            (sandbox.access.service.clone(), sandbox.outside.clone().filter(|_| !self.is_confined()));
        let _turn = self.turns.acquire().await;
        let ticking = self.component.start_call(self.is_default).await;
        let started = Instant::now();
        let result = self
            .run(sandbox, ticking, invoke)
            .await
            .and_then(|raw| check(raw).map_err(|error| error.context("bad output")));
        METRICS.plugin_ran(&self.name, function, result.is_ok(), started.elapsed());
        result.map_err(|error| {
            let cause = outside.iter().fold(format!("{error:#}"), |text, outside| outside.mask(text));
            let cause = text::one_line(&cause, shturval_api::condition::MAX_MESSAGE);
            let report = format!("{function} for {service}: {cause}");
            if !service.is_empty() && self.last_error.send_replace(report.clone()) != report {
                tracing::debug!(plugin = &*self.name, "{report}");
            }
            CallError { plugin: self.name.to_string(), cause, is_timeout: error.is::<Timeout>() }
        })
    }

    pub(super) fn access(&self, service: Option<&Service>) -> Access {
        Access::confined(self.grants.clone(), service, self.precedents.as_deref())
    }

    /// Whether it comes from files that nobody has vouched for.
    pub fn is_confined(&self) -> bool {
        self.precedents.is_some()
    }

    /// The values as a confined plugin may see them. None for any other plugin.
    pub(super) fn hidden_values(&self, subject: &Subject, values: &Values) -> Option<Hidden> {
        self.is_confined().then(|| Hidden::of_values(values.clone().into(), &*subject.outside))
    }

    /// The values as JSON, as this plugin may see them.
    pub(super) fn print_values(&self, subject: &Subject, values: &Values) -> String {
        let hidden = self.hidden_values(subject, values);
        hidden.map_or_else(|| serde_json::to_string(values).unwrap_or_default(), |it| it.shown.to_string())
    }

    fn sandbox(&self, reach: Reach) -> Sandbox {
        let is_frozen = !matches!(reach, Reach::Full(_));
        let (service, outside) = match reach {
            Reach::Nothing(service) => (service, None),
            Reach::Frozen(subject) | Reach::Full(subject) => (Some(subject.service), Some(subject.outside.clone())),
        };
        Sandbox {
            plugin: self.name.clone(),
            access: self.access(service),
            limits: self.limits,
            outside,
            is_frozen,
            usage: Default::default(),
        }
    }

    async fn run<Raw: Send + 'static>(
        &self,
        sandbox: Sandbox,
        ticking: Ticking,
        invoke: impl for<'c> FnOnce(&'c mut Call) -> Reply<'c, Raw> + Send + 'static,
    ) -> Result<Raw> {
        let (component, settings, is_slow) = (self.component.clone(), self.settings.clone(), Arc::<Notify>::default());
        let mut store = limited_store(&component, sandbox, is_slow.clone());
        let work = async move {
            let instance = match component.pre.instantiate_async(&mut store).await {
                Ok(instance) => instance,
                Err(error) => return Err(explain(&error, store.data())),
            };
            let mut call = Call { store, instance, component, settings };
            match invoke(&mut call).await {
                Ok(Ok(raw)) => Ok(raw),
                Ok(Err(types::Error::Failed(message))) => Err(anyhow!(message)),
                Ok(Err(types::Error::InvalidSettings(message))) => Err(anyhow!("settings: {message}")),
                Err(error) => Err(explain(&error, call.store.data())),
            }
        };
        // The epoch has to advance for as long as the instance lives, or its thread would never notice a time-out.
        let work = async move {
            let _ticking = ticking;
            work.await
        };
        // This also ends a call that is blocked in a host function, which an epoch would not.
        let timeout = self.limits.timeout;
        tokio::time::timeout(timeout, offload::run(work, is_slow)).await.map_err(|_| Timeout(timeout))??
    }
}

/// A store whose calls give way at every tick, and notify `is_slow` if they go on.
fn limited_store(component: &Compiled, sandbox: Sandbox, is_slow: Arc<Notify>) -> Store<Sandbox> {
    let (mut store, mut ticks) = (Store::new(component.pre.engine(), sandbox), 0);
    store.limiter(|sandbox| sandbox);
    store.set_hostcall_fuel(MAX_OUTPUT.0 as usize);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |_| {
        ticks += 1;
        if ticks == SLOW_TICKS {
            is_slow.notify_one();
        }
        Ok(wasmtime::UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    });
    store
}

fn explain(error: &wasmtime::Error, sandbox: &Sandbox) -> anyhow::Error {
    match (sandbox.last_words(), error.downcast_ref::<Trap>()) {
        _ if sandbox.usage.was_refused_memory => {
            anyhow!("needs more than its memory limit of {}", sandbox.limits.memory)
        }
        (Some(words), _) => anyhow!("{words}"),
        (None, Some(Trap::StackOverflow)) => anyhow!("recursed too deep: the stack is exhausted"),
        (None, Some(trap)) => anyhow!("trapped: {trap}"),
        (None, None) => anyhow!("{error:#}"),
    }
}
