//! Printing that survives a closed pipe, and keeps users' text from steering the terminal.

use std::io::{IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::terminal::allows_colour;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Output {
    /// The output format
    #[arg(short = 'o', long = "output", value_enum, default_value = "text")]
    format: Format,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    /// Prints `data` as JSON, or else what `text` makes.
    pub fn print(&self, data: &impl serde::Serialize, text: impl FnOnce() -> Result<String>) -> Result<()> {
        say(&if self.is_json() { serde_json::to_string_pretty(data)? } else { text()? });
        Ok(())
    }
}

/// Prints whole lines. Returns false if nobody reads any more.
pub fn try_say(text: &str) -> bool {
    let ending = if text.ends_with('\n') || text.is_empty() { "" } else { "\n" };
    write!(std::io::stdout(), "{text}{ending}").is_ok()
}

pub fn say(text: &str) {
    try_say(text);
}

/// Prints to standard error: for the person, beside the output.
pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", plain(text));
}

/// The text with every control character replaced, other than line feeds and tabs.
pub fn plain(text: &str) -> String {
    text.replace(|it: char| it.is_control() && it != '\n' && it != '\t', "\u{fffd}")
}

/// A style of text. Each value is its ANSI code.
#[derive(Clone, Copy)]
pub enum Colour {
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

pub fn paint(colour: Colour, text: &str) -> String {
    if std::io::stdout().is_terminal() && allows_colour() {
        format!("\x1b[{}m{}\x1b[0m", colour as u8, plain(text))
    } else {
        plain(text)
    }
}

/// The objects as YAML documents.
pub fn documents(objects: &[serde_json::Value]) -> Result<String> {
    objects.iter().map(|object| Ok(format!("---\n{}", shturval_util::yaml::print(object)?))).collect()
}

pub fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    let write = || path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, content));
    write().with_context(|| format!("cannot write {}", path.display()))
}
