//! The command line. Its commands use the operator's own code and plugins, so their answers are the operator's.

mod adopt;
mod applying;
mod exit;
mod explain;
mod follow;
mod health;
mod history;
mod input;
mod inventory;
mod output;
mod plan;
mod plugin;
mod prune;
mod recipes;
mod render;
mod requests;
mod status;
mod table;
mod validate;
mod wait;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use shturval_api::crds;

use self::exit::Exit;
use self::output::say;
use crate::operator;

const EXAMPLES: &str = "Examples:
  shturval-operator --leader-elect       Run the operator
  shturval-operator status cilium        Show what keeps a service from being ready
  shturval-operator health cilium        Show the verdict on each of its objects and checks
  shturval-operator plan -f services/    Show what applying a folder would do
  shturval-operator adopt -A --repo NAME Print manifests for the releases that Helm has made
  shturval-operator rollback cilium      Go back to the revision before, and stay there
  shturval-operator plugin new my-check  Start a health check

Exit status: 0 fine, 1 a finding, 2 could not run.";

/// Runs a cluster's services as Helm releases. Without a command, it runs the operator.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, args_conflicts_with_subcommands = true, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    operator: operator::Flags,
}

#[derive(Subcommand)]
enum Command {
    Status(status::Arguments),
    Health(health::Arguments),
    Explain(explain::Arguments),
    Plan(plan::Arguments),
    Render(render::Arguments),
    Validate(validate::Arguments),
    Adopt(adopt::Arguments),
    History(history::Arguments),
    Wait(wait::Arguments),
    Prune(prune::Arguments),
    #[command(flatten)]
    Request(requests::Command),
    /// Write, try and deploy plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the CustomResourceDefinitions
    #[command(after_help = "Example:\n  shturval-operator crds | kubectl apply --server-side -f -")]
    Crds {
        /// Write one file for each into this folder instead
        #[arg(long, value_name = "FOLDER")]
        out: Option<PathBuf>,
    },
    /// Print a completion script
    #[command(after_help = "Example:\n  source <(shturval-operator completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the arguments name, or else the operator.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // This runs for every plugin, so it skips all set-up.
    let (result, failure) = match &arguments[..] {
        [_, command, cache] if command == shturval_sandbox::COMPILE_COMMAND => {
            (shturval_sandbox::compile_input(Path::new(cache)).map(|()| Exit::Fine), 1)
        }
        _ => {
            let parsed = parse(arguments);
            let failure = if parsed.command.is_some() { 2 } else { 1 };
            (start(parsed), failure)
        }
    };
    match result {
        Ok(exit) => ExitCode::from(u8::from(exit == Exit::Finding)),
        Err(error) => {
            output::note(&format!("error: {error:#}"));
            ExitCode::from(failure)
        }
    }
}

fn parse(mut arguments: Vec<OsString>) -> Arguments {
    let name = arguments.first().and_then(|path| Path::new(path).file_name()).unwrap_or_default();
    let mut command = Arguments::command();
    let kubectl_plugin = name.to_string_lossy().strip_prefix("kubectl-").map(|name| format!("kubectl {name}"));
    match arguments.iter().skip(1).position(|word| command.find_subcommand(word).is_some()) {
        // As with kubectl, the cluster may be named before the command.
        Some(count)
            if count > 0
                && ["--kubeconfig", "--context"].iter().any(|it| arguments[1].to_string_lossy().starts_with(it)) =>
        {
            arguments[1..].rotate_left(count)
        }
        Some(0) => {}
        _ => arguments = arguments.into_iter().map(operator::with_double_dashes).collect(),
    }
    if let Some(name) = kubectl_plugin {
        // Nobody who types `kubectl ssc` means to start a second operator.
        command = command
            .bin_name(name)
            .subcommand_required(true)
            .arg_required_else_help(true)
            .mut_args(|arg| arg.hide(true));
    }
    Arguments::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
}

fn start(arguments: Arguments) -> Result<Exit> {
    let _ = crate::crypto::provider().install_default();
    // On a large node, a thread for each core would only cost memory.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .max_blocking_threads(8)
        // The undoing of a change runs inside that change, which comes close to the default of 2 MiB in a debug build.
        .thread_stack_size(8 << 20)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        match arguments.command {
            None => operator::run(arguments.operator).await.map(|()| Exit::Fine),
            Some(Command::Status(arguments)) => status::run(arguments).await,
            Some(Command::Health(arguments)) => health::run(arguments).await,
            Some(Command::Explain(arguments)) => explain::run(arguments).await,
            Some(Command::Plan(arguments)) => plan::run(arguments).await,
            Some(Command::Render(arguments)) => render::run(arguments).await,
            Some(Command::Adopt(arguments)) => adopt::run(arguments).await,
            Some(Command::Validate(arguments)) => validate::run(&arguments).await,
            Some(Command::History(arguments)) => history::run(arguments).await,
            Some(Command::Wait(arguments)) => wait::run(arguments).await,
            Some(Command::Prune(arguments)) => prune::run(arguments).await,
            Some(Command::Request(command)) => requests::run(command).await,
            Some(Command::Plugin(command)) => plugin::run(command).await,
            Some(Command::Crds { out }) => print_crds(out.as_deref()),
            Some(Command::Completions { shell }) => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), env!("CARGO_PKG_NAME"), &mut script);
                say(&String::from_utf8_lossy(&script));
                Ok(Exit::Fine)
            }
        }
    });
    // A compilation in progress cannot be interrupted, and is not worth waiting for.
    runtime.shutdown_background();
    result
}

fn print_crds(folder: Option<&Path>) -> Result<Exit> {
    for crd in &*crds::ALL {
        let (text, plural) = (crds::print(crd)?, shturval_util::json::text(&crd["spec"]["names"]["plural"]));
        match folder {
            Some(folder) => output::write_file(&folder.join(format!("{plural}.yaml")), text.as_bytes())?,
            None => say(&text),
        }
    }
    Ok(Exit::Fine)
}
