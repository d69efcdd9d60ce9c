//! The code blocks of the README and the manual, for the tests that keep them true.

use crate::source;

/// One fenced block.
pub struct CodeBlock {
    /// Its page and the number of its first line, for messages.
    pub place: String,
    /// What follows the opening fence, such as `yaml`.
    pub language: String,
    /// Its lines, each with its line feed.
    pub text: String,
}

impl CodeBlock {
    /// Those of one page, in order. `page` is relative to the repository.
    pub fn all_of(page: &str) -> Vec<Self> {
        let content = std::fs::read_to_string(source(page)).unwrap();
        let (mut lines, mut blocks) = (content.lines().enumerate(), Vec::new());
        while let Some((number, fence)) = lines.find(|(_, line)| line.trim_start().starts_with("```")) {
            let inside = lines.by_ref().map(|(_, line)| line).take_while(|line| line.trim() != "```");
            blocks.push(Self {
                place: format!("{page}:{}", number + 2),
                language: fence.trim().trim_start_matches('`').into(),
                text: inside.map(|line| format!("{line}\n")).collect(),
            });
        }
        blocks
    }
}
