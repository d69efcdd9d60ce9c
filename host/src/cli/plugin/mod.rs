//! The commands for plugin authors.

mod build;
mod cases;
mod check;
mod component;
mod event_case;
mod import;
mod package;
mod scaffold;

use anyhow::Result;

use super::exit::Exit;
use super::recipes;

#[derive(clap::Subcommand)]
pub enum Command {
    New(scaffold::Arguments),
    Build(build::Arguments),
    Test(cases::Arguments),
    Check(check::Arguments),
    Inspect(package::Inspect),
    Manifest(package::Manifest),
    Push(package::Push),
    Import(import::Arguments),
    Recipe(recipes::Arguments),
}

pub async fn run(command: Command) -> Result<Exit> {
    match command {
        Command::New(arguments) => scaffold::run(&arguments),
        Command::Build(arguments) => build::run(&arguments),
        Command::Test(arguments) => cases::run(arguments).await,
        Command::Check(arguments) => check::run(arguments).await,
        Command::Inspect(arguments) => arguments.run().await,
        Command::Manifest(arguments) => arguments.run().await,
        Command::Push(arguments) => arguments.run().await,
        Command::Import(arguments) => import::run(&arguments),
        Command::Recipe(arguments) => recipes::run(&arguments),
    }
}
