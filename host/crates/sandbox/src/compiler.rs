//! Compiles a component in a process of its own, which leaves the code in Wasmtime's cache for the operator to load.
//! A thread could not be stopped or limited, and its memory would stay with the operator.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use shturval_util::units::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::{Cache, CacheConfig, Config, Engine};

/// The hidden subcommand behind [`compile_input`].
pub const COMPILE_COMMAND: &str = "internal-compile";
/// Components up to this size have a queue of their own. The built-ins are, and so is one in Rust or JavaScript.
const SMALL: Bytes = Bytes::mib(4);
/// How many small components compile at once. Large ones go one by one, for the sake of memory.
const SMALL_AT_ONCE: usize = 4;
/// A whole Python takes 30 s of one core, and the Pod may get a tenth of one.
const MAX_TIME: Duration = Duration::from_secs(10 * 60);
/// A whole Python takes a fifth of it.
const MAX_MEMORY: Bytes = Bytes::mib(2048);
/// Each thread holds a function that it compiles, so a large node must not get one for each core.
const MAX_THREADS: usize = 4;
/// The niceness of a large compilation, so that it slows neither small ones nor repairs.
const LARGE_NICENESS: i32 = 10;
/// In bytes. Beyond this, Wasmtime evicts compiled code from the cache folder.
const MAX_DISK_CACHE: u64 = 256 << 20;
/// Wasmtime writes an entry under a name that ends in this, and cannot while a file of that name exists.
const UNFINISHED_ENTRY: &str = "wip-atomic-write-mod";
/// Such a file that is older than this has been left by a compiler that was killed.
const LONGEST_WRITE: Duration = Duration::from_secs(10);
/// What the compiler prints once the cache has the code.
const STORED: &str = "stored";

/// The compiler's process has failed, for a cause that need not be in the component.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CompilerError(String);

pub(super) fn open_cache(folder: &Path) -> Option<Cache> {
    let mut settings = CacheConfig::new();
    settings.with_directory(folder).with_files_total_size_soft_limit(MAX_DISK_CACHE);
    // Compressing a much-used entry again would take the operator more memory than all else.
    settings.with_optimized_compression_usage_counter_threshold(u64::MAX);
    Cache::new(settings).inspect_err(|error| tracing::warn!(%error, "compiled plugins are not cached")).ok()
}

/// The settings that decide what code is made. Both processes have to agree on them.
pub(super) fn config(cache: Option<Cache>) -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None).cache(cache);
    config
}

/// The queues for compiler processes.
pub(super) struct Compiler {
    own_binary: PathBuf,
    cache: PathBuf,
    small: Semaphore,
    large: Semaphore,
}

impl Compiler {
    pub fn new(cache: &Path) -> Result<Self> {
        let own_binary = std::env::current_exe().context("cannot find the operator's own binary")?;
        Ok(Self { own_binary, cache: cache.into(), small: Semaphore::new(SMALL_AT_ONCE), large: Semaphore::new(1) })
    }

    /// Puts the component's code into the cache. Dropping this ends the process.
    pub async fn fill_cache(&self, component: &[u8]) -> Result<()> {
        let _turn = if is_small(component) { &self.small } else { &self.large }.acquire().await;
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let mut command = Command::new(&self.own_binary);
        command.arg(COMPILE_COMMAND).arg(&self.cache).env("RAYON_NUM_THREADS", threads.to_string());
        // The limit on its memory also counts what the allocator has only reserved, which would be a gigabyte.
        command.env("MIMALLOC_ARENA_RESERVE", "64MiB");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child =
            command.spawn().map_err(|error| CompilerError(format!("cannot start the compiler: {error}")))?;
        let input = child.stdin.take();
        // If it exits without reading, its own error says more than a broken pipe.
        let feed = async move { input?.write_all(component).await.ok() };
        let ended = tokio::time::timeout(MAX_TIME, async { tokio::join!(child.wait_with_output(), feed).0 }).await;
        let output =
            ended.map_err(|_| CompilerError(format!("compiling takes longer than the limit of {MAX_TIME:?}")))??;
        self.interpret(&output, is_small(component))
    }

    fn interpret(&self, Output { status, stdout, stderr }: &Output, is_small: bool) -> Result<()> {
        let unstored = || format!("the compiled code cannot be stored in {}; is it full?", self.cache.display());
        let cause = match status.code() {
            Some(0) if stdout == STORED.as_bytes() => return Ok(()),
            // A full disk must not stop the built-ins, and this one has just been shown to keep within the limits.
            Some(0) if is_small => {
                tracing::warn!("{} The operator compiles the plugin itself", unstored());
                return Ok(());
            }
            Some(0) => unstored(),
            Some(_) => bail!("{}", String::from_utf8_lossy(stderr).trim().trim_start_matches("error: ")),
            None if status.signal() == Some(Signal::KILL.as_raw()) => {
                "the compiler was killed; the Pod may have too little memory".into()
            }
            None => format!("the compiler ended with {status}; its memory is limited to {MAX_MEMORY}"),
        };
        Err(CompilerError(cause).into())
    }
}

fn is_small(component: &[u8]) -> bool {
    component.len() as u64 <= SMALL.0
}

/// Compiles the component in this process, unless the cache has its code.
pub(super) fn compile(engine: &Engine, component: &[u8]) -> Result<Component> {
    Component::from_binary(engine, component).map_err(|error| anyhow!("it is not a valid component: {error:#}"))
}

/// Runs as the operator's child: compiles the component on standard input into the `cache` folder.
pub fn compile_input(cache: &Path) -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let limit = getrlimit(Resource::Data).current.unwrap_or(u64::MAX).min(MAX_MEMORY.0);
    setrlimit(Resource::Data, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    let mut component = Vec::new();
    std::io::stdin().read_to_end(&mut component)?;
    if !is_small(&component) {
        rustix::process::nice(LARGE_NICENESS)?;
    }
    remove_unfinished_entries(cache);
    let cache = open_cache(cache);
    compile(&Engine::new(&config(cache.clone()))?, &component)?;
    // Wasmtime passes over a write that fails. It counts a miss only once the entry is written.
    if cache.is_some_and(|cache| cache.cache_hits() + cache.cache_misses() > 0) {
        std::io::stdout().write_all(STORED.as_bytes())?;
    }
    Ok(())
}

fn remove_unfinished_entries(cache: &Path) {
    let children =
        |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_old = |path: &PathBuf| {
        let written = path.metadata().and_then(|metadata| metadata.modified());
        written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LONGEST_WRITE))
    };
    let entries = children(cache.join("modules")).flat_map(children);
    for path in entries.filter(|path| path.extension().is_some_and(|it| it == UNFINISHED_ENTRY)).filter(is_old) {
        let _ = std::fs::remove_file(path);
    }
}
