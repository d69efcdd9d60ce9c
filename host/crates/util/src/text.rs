//! Text as people save it, and text for people to read.

use std::io::Read;

use anyhow::{Result, bail, ensure};

use crate::units::Bytes;

/// Decodes UTF-8, or UTF-16 with a byte order mark, and turns CRLF into LF.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        bail!("line {line}: the text is not UTF-8 or UTF-16; save it as UTF-8");
    }
    Ok(text.replace("\r\n", "\n"))
}

/// Reads everything, unless there is more than `limit`.
pub fn read_at_most(reader: impl Read, limit: Bytes) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit.0 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit.0, "larger than the limit of {limit}");
    Ok(bytes)
}

/// One line of at most `limit` bytes, without control characters. A long text loses its middle: causes come last.
pub fn one_line(text: &str, limit: usize) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control()).filter(|word| !word.is_empty());
    let line = words.collect::<Vec<_>>().join(" ");
    if line.len() <= limit {
        return line;
    }
    let half = limit.saturating_sub(5) / 2;
    format!("{} … {}", head(&line, half).trim_end(), tail(&line, half).trim_start())
}

/// At most `limit` bytes from the start of a text. No word is cut, since a mask would miss the part of a password.
fn head(text: &str, limit: usize) -> &str {
    let (head, rest) = text.split_at(text.floor_char_boundary(limit));
    if rest.starts_with(char::is_alphanumeric) { head.trim_end_matches(char::is_alphanumeric) } else { head }
}

/// At most `limit` bytes from the end of a text, likewise in whole words.
pub fn tail(text: &str, limit: usize) -> &str {
    let (rest, tail) = text.split_at(text.ceil_char_boundary(text.len().saturating_sub(limit)));
    if rest.ends_with(char::is_alphanumeric) { tail.trim_start_matches(char::is_alphanumeric) } else { tail }
}

/// The first `most` items, and how many were left out.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>, most: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Where a text has this word, but for within a longer one, as `lookup` is in `lookups` or `dns_lookup`.
pub fn whole_words<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> {
    let is_in_word = |it: char| it.is_alphanumeric() || it == '_';
    let starts = text.match_indices(word).map(|(start, _)| start);
    starts.filter(move |start| {
        !text[..*start].ends_with(is_in_word) && !text[start + word.len()..].starts_with(is_in_word)
    })
}

/// A sentence ending that suggests the closest of `known`, or nothing if none is close.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&wrong.to_lowercase(), &name.to_lowercase());
    let scored = known.into_iter().filter(|_| wrong.len() < 256).map(|name| (likeness(name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= 0.6 => format!("; did you mean {name}?"),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_variants_read_alike() {
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for bytes in [
            "\u{feff}a: я\r\n".as_bytes().to_vec(),
            wide("\u{feff}a: я\r\n", u16::to_le_bytes),
            wide("\u{feff}a: я\n", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "a: я\n");
        }
        assert!(decode(b"a: 1\nb: \xe9\n").unwrap_err().to_string().starts_with("line 2"));
    }

    #[test]
    fn a_long_message_keeps_both_ends() {
        let line = one_line(&format!("start\n{}\x1b end", "я ".repeat(100)), 40);
        assert!(line.starts_with("start я") && line.ends_with("я end") && line.len() <= 40, "{line}");
    }

    #[test]
    fn no_word_is_cut_since_a_mask_would_miss_its_part() {
        assert_eq!(one_line("key=Hv3nB8sJd5T and then Zq7vK2mXw9Lp, end", 27), "key= … , end");
        assert_eq!(one_line("two three four five", 11), "two … ");
    }
}
