//! The state of one call: its limits, and the host functions that it can reach.

use std::sync::Arc;
use std::time::Duration;

use shturval_api::Limits;
use shturval_util::text;
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxView, WasiView};

use super::bindings::access::{self, AccessError};
use super::bindings::probing::{self, Failure, HttpRequest, ObjectQuery, Observation, Target};
use super::bindings::{chart, clock, cluster, http, log, types};
use crate::grants::Access;
use crate::observe;
use crate::outside::Outside;
use crate::printed::Printed;

// A Python component, the largest kind seen, has about 20 core instances, 1 memory and 2 tables.
/// Core instances in one call.
pub const MAX_INSTANCES: u32 = 100;
/// Linear memories in one call.
pub const MAX_MEMORIES: u32 = 2;
/// Tables in one call.
pub const MAX_TABLES: u32 = 8;
/// Elements in one table. Tables do not count towards the memory limit, so they need their own.
pub const MAX_TABLE_ELEMENTS: usize = 100_000;
/// WASI handles that one call may hold. They take the host's memory, not the plugin's.
const MAX_WASI_RESOURCES: usize = 1000;
/// Lines that one call may log, so that a plugin cannot flood the operator's log.
const MAX_LOG_LINES: u32 = 20;
/// The length to which a log line, or a plugin's last words, are cut.
const MAX_LINE: usize = 1000;
/// The target of the lines that plugins log.
pub const PLUGIN_LOG: &str = module_path!();
const NO_REACH: &str = "a merge or a load can reach nothing, and neither can a plan";

/// The host's side of one call: whom it is about, and what it may reach and use.
pub struct Sandbox {
    pub plugin: Arc<str>,
    pub access: Access,
    pub limits: Limits,
    pub outside: Option<Arc<dyn Outside>>,
    /// For the calls whose result decides whether a release is upgraded.
    pub is_frozen: bool,
    pub usage: Usage,
}

/// What one call has used so far, and what can explain its failure.
#[derive(Default)]
pub struct Usage {
    memory: u64,
    log_lines: u32,
    /// Built on first use: Rust plugins import no WASI.
    wasi: Option<(WasiCtx, ResourceTable)>,
    pub was_refused_memory: bool,
    last_words: Option<String>,
    stdout: Printed,
    stderr: Printed,
}

impl ResourceLimiter for Sandbox {
    /// The limit is on all memories together.
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let total = self.usage.memory.saturating_add(desired.saturating_sub(current) as u64);
        let fits = total <= self.limits.memory.0;
        match fits {
            true => self.usage.memory = total,
            false => self.usage.was_refused_memory = true,
        }
        Ok(fits)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}

/// Asks the outside only when the plugin asks: a verdict that has read the time has to be made again.
struct WallClock(Option<Arc<dyn Outside>>);

impl HostWallClock for WallClock {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        self.0.as_ref().map_or(Duration::ZERO, |outside| outside.now())
    }
}

struct StoppedClock;

impl HostMonotonicClock for StoppedClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}

/// WASI with no files, environment or sockets.
impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (clock, is_frozen) = (self.clock(), self.is_frozen);
        let (ctx, table) = self.usage.wasi.get_or_insert_with(|| {
            let mut wasi = WasiCtx::builder();
            wasi.allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(1 << 20)
                .stdout(self.usage.stdout.clone())
                .stderr(self.usage.stderr.clone())
                .wall_clock(clock);
            if is_frozen {
                let repeating = || Deterministic::new((0..=u8::MAX).collect());
                wasi.monotonic_clock(StoppedClock)
                    .secure_random(repeating())
                    .insecure_random(repeating())
                    .insecure_random_seed(0);
            }
            let mut table = ResourceTable::new();
            table.set_max_capacity(MAX_WASI_RESOURCES);
            (wasi.build(), table)
        });
        WasiCtxView { ctx, table }
    }
}

fn unavailable(error: anyhow::Error) -> AccessError {
    AccessError::Unavailable(format!("{error:#}"))
}

impl Sandbox {
    fn clock(&self) -> WallClock {
        WallClock(self.outside.clone().filter(|_| !self.is_frozen))
    }

    /// Why the plugin has trapped, if it or its language's runtime has said so.
    pub fn last_words(&self) -> Option<String> {
        self.usage.last_words.clone().or_else(|| self.usage.stderr.exception())
    }

    fn log(&mut self, level: log::Level, message: String) {
        self.usage.log_lines = self.usage.log_lines.saturating_add(1);
        let (plugin, service) = (&*self.plugin, &self.access.service);
        if self.usage.log_lines > MAX_LOG_LINES {
            if self.usage.log_lines == MAX_LOG_LINES + 1 {
                tracing::warn!(
                    plugin,
                    service,
                    "the plugin logs more than {MAX_LOG_LINES} lines in one call; the rest is dropped"
                );
            }
            return;
        }
        let line = text::one_line(&self.mask(message), MAX_LINE);
        match level {
            log::Level::Debug => tracing::debug!(plugin, service, "{line}"),
            log::Level::Info => tracing::info!(plugin, service, "{line}"),
            log::Level::Warn => tracing::warn!(plugin, service, "{line}"),
            log::Level::Error => tracing::error!(plugin, service, "{line}"),
        }
    }

    /// The text without the service's secrets, which a confined plugin has not seen.
    fn mask(&self, text: String) -> String {
        self.outside.iter().filter(|_| !self.access.is_confined()).fold(text, |text, outside| outside.mask(text))
    }

    /// The plugin keeps some of its time, to make a verdict of a server that stalls.
    fn patience(&self) -> Duration {
        self.limits.timeout * 3 / 4
    }

    fn outside(&self) -> Result<Arc<dyn Outside>, AccessError> {
        self.outside.clone().ok_or_else(|| AccessError::Denied(NO_REACH.into()))
    }

    async fn read(&mut self, query: cluster::Query, name: Option<String>) -> Result<Vec<String>, AccessError> {
        let (outside, cluster::Query { api_version, kind, namespace, label_selector }) = (self.outside()?, query);
        let query = ObjectQuery { api_version, kind, name, label_selector };
        Ok(observe::read(&self.access, &*outside, &query, namespace.as_deref()).await?)
    }
}

/// However the call ends, what the plugin has printed goes to its log.
impl Drop for Sandbox {
    fn drop(&mut self) {
        for (level, stream) in
            [(log::Level::Info, self.usage.stdout.clone()), (log::Level::Warn, self.usage.stderr.clone())]
        {
            let (text, is_cut) = stream.beginning();
            let text = if text.is_empty() { text } else { self.mask(text) };
            let lines = text.lines().filter(|line| !line.trim().is_empty());
            let lines = lines.chain(is_cut.then_some("the rest of what the plugin has printed is dropped"));
            lines.take(MAX_LOG_LINES as usize + 1).for_each(|line| self.log(level, line.into()));
        }
    }
}

impl From<Failure> for AccessError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Denied(cause) => Self::Denied(cause),
            Failure::NotAsked(cause) | Failure::NoAnswer(cause) => Self::Unavailable(cause),
        }
    }
}

impl access::Host for Sandbox {}
impl types::Host for Sandbox {}

impl log::Host for Sandbox {
    async fn write(&mut self, level: log::Level, message: String) {
        self.log(level, message);
    }

    async fn last_words(&mut self, message: String) {
        self.usage.last_words = Some(text::one_line(&self.mask(message), MAX_LINE));
    }
}

impl clock::Host for Sandbox {
    async fn now_ms(&mut self) -> u64 {
        self.clock().now().as_millis() as u64
    }
}

impl chart::Host for Sandbox {
    async fn list_files(&mut self) -> Result<Vec<String>, AccessError> {
        let outside = self.outside()?;
        outside.chart_paths().await.map_err(unavailable)
    }

    async fn read_file(&mut self, path: String) -> Result<Vec<u8>, AccessError> {
        let outside = self.outside()?;
        outside.chart_file(&path).await.map_err(unavailable)?.map_err(|error| match error.kind() {
            std::io::ErrorKind::PermissionDenied => AccessError::Denied(format!("{path:?} is outside the chart")),
            _ => AccessError::NotFound(format!("the chart has no file {path:?}")),
        })
    }
}

impl cluster::Host for Sandbox {
    async fn get_object(&mut self, reference: types::ObjectRef) -> Result<Option<String>, AccessError> {
        let types::ObjectRef { api_version, kind, namespace, name } = reference;
        Ok(self
            .read(cluster::Query { api_version, kind, namespace, label_selector: String::new() }, Some(name))
            .await?
            .pop())
    }

    async fn list_objects(&mut self, query: cluster::Query) -> Result<Vec<String>, AccessError> {
        self.read(query, None).await
    }
}

impl http::Host for Sandbox {
    async fn get(&mut self, url: String, headers: Vec<(String, String)>) -> Result<http::Response, AccessError> {
        let outside = self.outside()?;
        self.access.check_url(&url).map_err(AccessError::Denied)?;
        let request = HttpRequest {
            url,
            method: "GET".into(),
            headers,
            body: Vec::new(),
            secret: None,
            insecure: false,
            wants_headers: true,
            wants_body: true,
            wants_duration: false,
        };
        let reply = outside.http(&request, &self.access.namespace, self.patience()).await?;
        if (300..400).contains(&reply.status) && reply.headers.iter().any(|(name, _)| name == "location") {
            let status = ::http::StatusCode::from_u16(reply.status).unwrap_or_default();
            let cause = format!("the server answered {status}, and redirects are not followed");
            return Err(AccessError::Unavailable(cause));
        }
        // Of a repeated header, this interface gives the last.
        let headers = std::collections::BTreeMap::from_iter(reply.headers).into_iter().collect();
        Ok(http::Response { status: reply.status, headers, body: reply.body })
    }
}

impl probing::Host for Sandbox {
    async fn observe(&mut self, target: Target) -> Observation {
        let (access, patience) = (self.access.clone(), self.patience());
        match (self.outside.clone(), target.validate()) {
            (None, _) => Observation::Failed(Failure::Denied(NO_REACH.into())),
            (_, Err(error)) => Observation::Failed(Failure::NotAsked(format!("{error:#}"))),
            (Some(outside), Ok(())) => observe::observe(&access, &*outside, &target, patience).await,
        }
    }
}
