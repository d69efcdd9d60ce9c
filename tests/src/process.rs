//! Processes and folders that do not outlive the run, however it ends.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::{Pid, Signal, kill_process};

/// Waits for its input to close, which happens even if we are killed.
const JANITOR: &str = r#"cat >/dev/null
for pid in $(ls "$1/pids"); do kill -KILL "$pid"; done
for try in 1 2 3 4 5; do rm -rf "$1" && break; sleep 1; done"#;

/// A temporary folder. When it is dropped, or the tests die, its daemons are killed and it is removed.
pub struct Workspace {
    /// The folder, under the system's temporary one.
    pub path: PathBuf,
    janitor: Child,
}

impl Default for Workspace {
    fn default() -> Self {
        let path = tempfile::Builder::new().prefix("shturval-").tempdir().unwrap().keep();
        std::fs::create_dir(path.join("pids")).unwrap();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "janitor"]).arg(&path).process_group(0);
        Self {
            janitor: janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
            path,
        }
    }
}

impl Workspace {
    /// Writes a file, and any folders that it needs, in the workspace. Returns the file's path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// Starts a daemon. Its output is appended to `NAME.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Daemon {
        let log = self.path.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).process_group(0);
        let child =
            command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}; `make` installs the tools"));
        let mark = self.write(&format!("pids/{}", child.id()), "").into();
        Daemon { child, log, mark }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}

/// A process in the background, which is killed when this is dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
    mark: PathBuf,
}

impl Daemon {
    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far, after the output of any earlier daemon of the same name.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into()
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    /// Freezes the process, as a node that is short of memory may, or lets it go on.
    pub fn set_paused(&self, is_paused: bool) {
        kill_process(Pid::from_child(&self.child), if is_paused { Signal::STOP } else { Signal::CONT }).unwrap();
    }

    /// How it ended, or none if it still runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap().inspect(|_| drop(std::fs::remove_file(&self.mark)))
    }

    /// Sends SIGKILL unless it has ended, and waits for it to go.
    pub fn kill(&mut self) {
        let _ = (self.child.kill(), self.child.wait(), std::fs::remove_file(&self.mark));
    }

    /// The process ids of its children, on Linux.
    pub fn children(&self) -> Vec<u32> {
        let parent = |process: &Path| {
            std::fs::read_to_string(process.join("stat")).ok()?.rsplit(") ").next()?.split(' ').nth(1)?.parse().ok()
        };
        let own =
            std::fs::read_dir("/proc").unwrap().flatten().filter(|entry| parent(&entry.path()) == Some(self.id()));
        own.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A free port, from below the range that the kernel hands out, so that nothing takes it before its server starts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    loop {
        let port =
            10_000 + ((std::process::id() * 397 + u32::from(NEXT.fetch_add(1, Ordering::SeqCst))) % 20_000) as u16;
        if std::net::TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// The outcome of a command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit status, or -1 if a signal ended it.
    pub code: i32,
    /// Its standard output, with anything that is not UTF-8 replaced.
    pub stdout: String,
    /// Its standard error, with anything that is not UTF-8 replaced.
    pub stderr: String,
}

impl Ran {
    /// Its output, if it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Its output as one JSON value, whatever its exit status.
    #[track_caller]
    pub fn json(&self) -> crate::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {self:?}"))
    }

    /// Its output as one JSON value for each line.
    pub fn json_lines(&self) -> Vec<crate::Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Runs a command to its end, with `input` on standard input. A status other than 0 does not panic.
pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
