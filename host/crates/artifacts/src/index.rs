//! A repository's `index.yaml`. Real ones reach tens of megabytes, so it goes to disk and is read entry by entry.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use granit_parser::{Event, Parser};
use reqwest::StatusCode;
use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use serde_json::Value;
use shturval_api::Version;
use shturval_util::units::Bytes;
use shturval_util::{json, yaml};
use url::Url;

use super::http::{copy_body, expect_success, shown};
use crate::http::{Downloader, Request};

/// Several times the size of a large real index.
const MAX_INDEX: Bytes = Bytes::mib(200);

/// One version of a chart. Its `url` may be relative to the index, and its `digest` may be empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub version: Box<str>,
    pub url: Box<str>,
    pub digest: Box<str>,
}

impl Entry {
    pub fn digest(&self) -> Option<&str> {
        Some(&*self.digest).filter(|digest| !digest.is_empty())
    }
}

type Charts = BTreeMap<String, Vec<Entry>>;

/// The versions of each chart, with the digest and ETag that tell whether the index has changed.
#[derive(Debug, Default)]
pub struct Index {
    pub charts: Charts,
    pub digest: String,
    etag: Option<HeaderValue>,
}

impl Index {
    /// Downloads and parses the index. None if it is the same as `known`.
    pub async fn fetch(downloader: &Downloader, url: &Url, known: &Self, scratch: &Path) -> Result<Option<Self>> {
        let mut request = Request::get(url, downloader.basic.as_deref().zip(Some(url)));
        request.headers.extend(known.etag.clone().map(|etag| (IF_NONE_MATCH, etag)));
        let reply = downloader.send(request).await?;
        if reply.status() == StatusCode::NOT_MODIFIED && known.etag.is_some() {
            return Ok(None);
        }
        let etag = reply.headers().get(ETAG).cloned();
        let mut file = shturval_util::folder::ensure(scratch)
            .and_then(tempfile::tempfile_in)
            .context("cannot create a temporary file")?;
        let digest = copy_body(expect_success(reply)?, &mut file, MAX_INDEX).await?;
        if digest == known.digest {
            return Ok(None);
        }
        file.rewind()?;
        let charts = tokio::task::spawn_blocking(|| parse(BufReader::new(file))).await?;
        Ok(Some(Self { charts: charts.with_context(|| format!("{} is not a chart index", shown(url)))?, digest, etag }))
    }
}

fn parse(mut input: impl BufRead) -> Result<Charts> {
    ensure!(
        !input.fill_buf()?.trim_ascii_start().starts_with(b"<"),
        "it is an HTML page; check the URL, and whether a login is needed"
    );
    let lines = input.split(b'\n').map_while(Result::ok);
    let characters = lines.flat_map(|line| String::from_utf8_lossy(&line).chars().chain(['\n']).collect::<Vec<_>>());
    // One stray control character in a description must not cost the whole repository.
    let characters = characters.filter(|it| *it != '\u{feff}' && (!it.is_control() || matches!(it, '\n' | '\t')));
    let mut reader =
        yaml::Reader::new(Parser::new_from_iter_with_options(characters, yaml::options()), yaml::Scalars::Text);
    loop {
        match reader.event()? {
            Event::StreamStart | Event::DocumentStart(..) => {}
            Event::MappingStart(..) => break,
            _ => bail!("it is not a YAML map"),
        }
    }
    let mut charts = None::<Charts>;
    while let Some(key) = reader.element()? {
        match reader.event()? {
            Event::MappingStart(..) if key == "entries" => {
                let charts = charts.get_or_insert_default();
                while let Some(name) = reader.element()? {
                    let mut entries = Vec::new();
                    match reader.event()? {
                        Event::SequenceStart(..) => {
                            while let Some(found) = reader.element()? {
                                entries.extend(entry(&found));
                            }
                        }
                        other => drop(reader.value(other)?),
                    }
                    entries.shrink_to_fit();
                    charts.extend((!entries.is_empty()).then(|| (json::text(&name).into(), entries)));
                }
            }
            other => {
                reader.value(other)?;
                charts = charts.or((key == "entries").then(Charts::new));
            }
        }
    }
    charts.context("it has no `entries`")
}

/// None for a malformed entry, which Helm skips too.
fn entry(found: &Value) -> Option<Entry> {
    let version = found["version"].as_str().filter(|version| Version::parse(version).is_some())?;
    Some(Entry {
        version: version.into(),
        url: found["urls"][0].as_str()?.into(),
        digest: json::text(&found["digest"]).into(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn malformed_entries_are_skipped() {
        let text = "\u{feff}entries:\r\n  a:\r\n  - {version: 1.10, urls: [a.tgz], description: \"\x01\"}\n  - 7\n  - {version: x, urls: [b]}\n  - {version: 2.0.0}\n  b: 3\n";
        let entry = Entry { version: "1.10".into(), url: "a.tgz".into(), digest: "".into() };
        assert_eq!(parse(text.as_bytes()).unwrap(), Charts::from([("a".into(), vec![entry])]));
    }

    #[test]
    fn what_is_no_index_says_what_it_is() {
        for (text, cause) in [
            ("\n<!DOCTYPE html>", "HTML"),
            ("", "not a YAML map"),
            ("a: 1", "no `entries`"),
            ("entries: {a: [", "line"),
        ] {
            assert!(parse(text.as_bytes()).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    proptest! {
        #![proptest_config(shturval_util::seeded!())]

        #[test]
        fn every_entry_is_found_in_yaml_and_json(charts in prop::collection::btree_map("[a-z]{1,4}", prop::collection::vec("[0-9]\\.[0-9]\\.[0-9]", 1..4), 0..4)) {
            let listed = |versions: &[String]| versions.iter().map(|it| json!({"version": it, "urls": ["u"]})).collect::<Value>();
            let index = json!({"apiVersion": "v1", "entries": charts.iter().map(|(name, it)| (name, listed(it))).collect::<Value>()});
            for text in [yaml::print(&index).unwrap(), index.to_string()] {
                let found = parse(text.as_bytes()).unwrap().into_iter();
                let found: BTreeMap<_, Vec<_>> = found.map(|(name, it)| (name, it.iter().map(|it| it.version.to_string()).collect())).collect();
                prop_assert_eq!(&found, &charts);
            }
        }
    }
}
