//! YAML as kubectl and Helm read it: YAML 1.1 scalars, merge keys, and the last of a repeated key.
//!
//! The serde crates follow YAML 1.2, where `yes` and `0644` mean something else, so trees are built here from the
//! events of a parser.

mod scalar;

use std::collections::{BTreeMap, HashMap};

use granit_parser::{Event, Options, Parser, ScalarStyle, ScanError, Span};
use serde_json::{Map, Value};

use crate::json;

/// The deepest nesting. It leaves room under serde_json's limit of 128, which trees meet on their way to a plugin.
const MAX_DEPTH: usize = 100;
/// The bytes that anchors and aliases may copy, counting each node as `NODE_WEIGHT` plus its text.
const MAX_COPIED: usize = 32 << 20;
/// A rough figure for the bytes that a node takes in memory, apart from its text.
const NODE_WEIGHT: usize = 64;
/// How deep line numbers are recorded: enough for every field of the custom resources.
const MAX_LOCATED_DEPTH: usize = 8;

/// Why a text cannot be read as YAML.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    /// The line of the fault, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

/// One YAML document, and where its fields are in the text.
#[derive(Clone, Debug, Default)]
pub struct Document {
    /// The content, with aliases and merge keys resolved.
    pub value: Value,
    /// Line numbers from 1, by JSON pointer. Deeply nested fields and list items that are not maps have none.
    pub lines: BTreeMap<String, usize>,
}

impl Document {
    /// The line of this pointer, or of the nearest thing around it.
    pub fn line(&self, mut pointer: &str) -> usize {
        loop {
            match (self.lines.get(pointer), pointer.rsplit_once('/')) {
                (Some(line), _) => return *line,
                (None, Some((parent, _))) => pointer = parent,
                (None, None) => return 1,
            }
        }
    }
}

/// Every document that is not empty.
pub fn documents(text: &str) -> Result<Vec<Document>, Error> {
    let mut reader = Reader::new(Parser::new_from_str_with_options(text, options()), Scalars::Typed);
    let mut found = Vec::new();
    loop {
        match reader.event()? {
            Event::StreamEnd => return Ok(found),
            Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => {}
            event => {
                reader.lines.insert(String::new(), reader.line);
                let value = reader.node(event, Some(""), 0)?;
                let lines = std::mem::take(&mut reader.lines);
                found.extend((!value.is_null()).then_some(Document { value, lines }));
            }
        }
    }
}

/// The first document, or null.
pub fn parse(text: &str) -> Result<Value, Error> {
    Ok(documents(text)?.into_iter().next().unwrap_or_default().value)
}

/// YAML that reads back the same under version 1.1 too.
pub fn print(value: &impl serde::Serialize) -> anyhow::Result<String> {
    let expected = serde_json::to_value(value)?;
    // Go's parser refuses a block that begins with a tab.
    let has_blocks = expected.to_string().contains("\\n")
        && !crate::json::scalars(&expected).iter().any(|it| it.trim_start_matches(['\n', ' ']).starts_with('\t'));
    let options = serde_saphyr::ser_options! { prefer_block_scalars: has_blocks };
    let text = serde_saphyr::to_string_with_options(value, options)?;
    // JSON is YAML, and leaves nothing to interpretation.
    Ok(if parse(&text).is_ok_and(|read| json::same(&read, &expected)) { text } else { as_json(&expected) + "\n" })
}

/// JSON that a YAML parser accepts: it rejects or folds some characters that JSON allows in strings.
pub fn as_json(value: &Value) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => text.push(character),
        }
    }
    text
}

/// The parser options that accept what Go's YAML library does. Use them for the events of a [`Reader`].
pub fn options() -> Options {
    let mut options = Options::default();
    options.emit_comments = false;
    options.strict_indentation = false;
    options.block_scalar_eof_without_line_feed = true;
    options
}

/// How a [`Reader`] interprets scalars.
#[derive(Clone, Copy, PartialEq)]
pub enum Scalars {
    /// By YAML 1.1's rules: an unquoted scalar may be a number, a boolean or null.
    Typed,
    /// Every scalar is a string, so that a version `1.10` stays what it is.
    Text,
}

struct Anchored {
    value: Value,
    weight: usize,
    depth: usize,
}

/// Builds trees from a stream of events, so that a large file can be read one piece at a time.
pub struct Reader<I> {
    events: I,
    scalars: Scalars,
    anchors: HashMap<usize, Anchored>,
    copied: usize,
    line: usize,
    lines: BTreeMap<String, usize>,
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> Reader<I> {
    /// A reader of a parser's events. The limit on what aliases copy applies to its whole life.
    pub fn new(events: I, scalars: Scalars) -> Self {
        Self { events, scalars, anchors: HashMap::new(), copied: 0, line: 1, lines: BTreeMap::new() }
    }

    /// The next event, or `StreamEnd` once there are no more.
    pub fn event(&mut self) -> Result<Event<'a>, Error> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err(Error { line: error.marker().line(), cause: error.info().to_string() }),
            None => Ok(Event::StreamEnd),
        }
    }

    /// The tree that begins with this event.
    pub fn value(&mut self, event: Event<'a>) -> Result<Value, Error> {
        self.node(event, None, 0)
    }

    /// The next key or item of the open collection, or none at its end.
    pub fn element(&mut self) -> Result<Option<Value>, Error> {
        match self.event()? {
            Event::MappingEnd | Event::SequenceEnd => Ok(None),
            event => self.value(event).map(Some),
        }
    }

    fn error(&self, cause: impl Into<String>) -> Error {
        Error { line: self.line, cause: cause.into() }
    }

    fn node(&mut self, event: Event<'a>, pointer: Option<&str>, depth: usize) -> Result<Value, Error> {
        self.check_depth(depth)?;
        let pointer = pointer.filter(|_| depth < MAX_LOCATED_DEPTH);
        let (value, anchor) = match event {
            Event::Scalar(text, _, anchor, _) if self.scalars == Scalars::Text => (text.as_ref().into(), anchor),
            Event::Scalar(text, style, anchor, tag) => {
                let tag = tag.as_ref().map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or("str".into()));
                let value = scalar::resolve(&text, style == ScalarStyle::Plain, tag.as_deref());
                (value.map_err(|cause| self.error(cause))?, anchor)
            }
            Event::SequenceStart(_, anchor, _) => (self.sequence(pointer, depth)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(pointer, depth)?, anchor),
            Event::Alias(anchor) => return self.alias(anchor, depth),
            _ => return Err(self.error("a value is missing")),
        };
        if anchor != 0 {
            let (weight, depth) = measure(&value);
            self.spend(weight)?;
            self.anchors.insert(anchor, Anchored { value: value.clone(), weight, depth });
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Error> {
        let anchored = self.anchors.get(&anchor).ok_or_else(|| self.error("an alias refers to what contains it"))?;
        self.check_depth(depth + anchored.depth)?;
        let (value, weight) = (anchored.value.clone(), anchored.weight);
        self.spend(weight).map(|()| value)
    }

    fn sequence(&mut self, pointer: Option<&str>, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            let event = self.event()?;
            if event == Event::SequenceEnd {
                return Ok(Value::Array(items));
            }
            // Only maps are located, or a long list of scalars would cost far more than its text.
            let is_map = matches!(event, Event::MappingStart(..));
            let child = self.locate(pointer.filter(|_| is_map), &items.len().to_string());
            items.push(self.node(event, child.as_deref(), depth + 1)?);
        }
    }

    fn mapping(&mut self, pointer: Option<&str>, depth: usize) -> Result<Value, Error> {
        let mut fields = Map::new();
        loop {
            let event = self.event()?;
            if event == Event::MappingEnd {
                return Ok(Value::Object(fields));
            }
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key = match self.node(event, None, depth + 1)? {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(self.error("a key must be a string, a number or a boolean")),
            };
            let child = self.locate(pointer, &key);
            let event = self.event()?;
            match self.node(event, child.as_deref(), depth + 1)? {
                value if !is_merge => drop(fields.insert(key, value)),
                Value::Object(merged) => fields.extend(merged),
                // The first of a list wins.
                Value::Array(list) if list.iter().all(Value::is_object) => {
                    fields.extend(list.iter().rev().flat_map(json::entries).map(|(key, it)| (key.clone(), it.clone())));
                }
                _ => return Err(self.error("`<<` needs a map or a list of maps")),
            }
        }
    }

    fn locate(&mut self, parent: Option<&str>, key: &str) -> Option<String> {
        let pointer = json::child(parent.filter(|parent| parent.len() < 256)?, key);
        self.lines.insert(pointer.clone(), self.line);
        Some(pointer)
    }

    fn check_depth(&self, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH { Err(self.error(format!("nested deeper than the limit of {MAX_DEPTH}"))) } else { Ok(()) }
    }

    fn spend(&mut self, weight: usize) -> Result<(), Error> {
        self.copied += weight;
        if self.copied > MAX_COPIED {
            return Err(self.error(format!("aliases expand to more than the limit of {} MiB", MAX_COPIED >> 20)));
        }
        Ok(())
    }
}

/// A tree's weight and depth.
fn measure(value: &Value) -> (usize, usize) {
    let children = json::items(value).iter().map(|item| (0, item));
    let children = children.chain(json::entries(value).map(|(key, field)| (NODE_WEIGHT + key.len(), field)));
    children.fold((NODE_WEIGHT + json::text(value).len(), 0), |(weight, depth), (key, child)| {
        let (child_weight, child_depth) = measure(child);
        (weight + key + child_weight, depth.max(child_depth + 1))
    })
}

#[cfg(test)]
mod tests;
